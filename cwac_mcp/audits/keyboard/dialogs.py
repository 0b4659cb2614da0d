"""Checks that a dialog opened from the keyboard takes focus, keeps it and returns it."""

from typing import TypedDict

from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.sandbox import SandboxedPage
from cwac_mcp.audits.keyboard.controls import CONTROLS
from cwac_mcp.browser.isolated_world import Script

DIALOGS = Script.from_sibling(__file__, "dialogs.js", CONTROLS)
DIALOG_RULE_IDS = ("dialog-focus-not-moved", "dialog-focus-not-held", "dialog-focus-not-returned")
MAX_DIALOGS = 4
MAX_STOPS = 15


class _OpenDialog(TypedDict):
    number: int
    modal: bool
    inside: bool
    stops: int


class _FocusState(TypedDict):
    """Whether the dialog is open, and where focus is in relation to it."""

    open: bool
    inside: bool
    behind: bool
    nowhere: bool
    nearOpener: bool


async def check_dialogs(page: SandboxedPage) -> None:
    """Open and close the dialog of each control that declares one, and report its focus handling."""
    opener_refs = await page.tab.call(DIALOGS, "cwac.dialogs.openers", returns=list[int])
    for opener_ref in page.apply_limit(opener_refs, MAX_DIALOGS, "dialogs", *DIALOG_RULE_IDS):
        if not await page.tab.call(DIALOGS, "cwac.dialogs.prepare", opener_ref, returns=bool):
            continue
        try:
            await page.tab.press_key("Enter")
            if dialog := await page.tab.call(DIALOGS, "cwac.dialogs.opened", returns=_OpenDialog | None):
                page.findings += await _check_open_dialog(page, dialog) + await _check_closing(page, dialog)
        finally:
            await page.tab.call(DIALOGS, "cwac.dialogs.putBack")
        if dialog is None:
            [opener] = await page.document.describe_elements([opener_ref])
            message = f"the dialog of {opener.target} did not open on a page whose requests are blocked"
            page.add_skip_gap(message, *DIALOG_RULE_IDS)


async def _check_open_dialog(page: SandboxedPage, dialog: _OpenDialog) -> list[PendingFinding]:
    """Report `dialog` if focus does not enter it, or if it is modal and Tab leaves it."""
    if dialog["stops"] and not dialog["inside"] and not (await _press_key(page, "Tab"))["inside"]:
        message = "When this dialog opens, focus stays outside it, and Tab does not lead into it"
        return [PendingFinding("dialog-focus-not-moved", dialog["number"], message, {"keys": ["Enter", "Tab"]})]
    if dialog["modal"] and 0 < dialog["stops"] <= MAX_STOPS:
        for press_count in range(1, dialog["stops"] + 3):
            if (await _press_key(page, "Tab"))["behind"]:
                message = "Tab moves to the page behind this modal dialog while it is open"
                keys = ["Enter", *["Tab"] * press_count]
                return [PendingFinding("dialog-focus-not-held", dialog["number"], message, {"keys": keys})]
    return []


async def _check_closing(page: SandboxedPage, dialog: _OpenDialog) -> list[PendingFinding]:
    """Close `dialog` with Escape or its close button, and report it if focus does not return to its opener."""
    await page.tab.call(DIALOGS, "cwac.dialogs.enter")
    key, state = "Escape", await _press_key(page, "Escape")
    if state["open"] and await page.tab.call(DIALOGS, "cwac.dialogs.focusCloser", returns=bool):
        key, state = "Enter", await _press_key(page, "Enter")
    # With no element focused, Tab continues from the dialog's position in the document, which may be the opener's.
    if state["open"] or state["nearOpener"] or (state["nowhere"] and (await _press_key(page, "Tab"))["nearOpener"]):
        return []
    message = "When this dialog closes, focus does not go back to the control that opened it"
    return [PendingFinding("dialog-focus-not-returned", dialog["number"], message, {"keys": ["Enter", key]})]


async def _press_key(page: SandboxedPage, key: str) -> _FocusState:
    """Press `key` and return the focus state. Any key but Tab waits for the dialog to close."""
    await page.tab.press_key(key)
    return await page.tab.call(DIALOGS, "cwac.dialogs.state", key != "Tab", returns=_FocusState)
