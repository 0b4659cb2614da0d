"""Closing a dialog with DuckDuckGo's autoconsent rules or its own controls, or hiding it if none is safe to use."""

from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import anyio

from cwac_mcp.audits.consent.dialog import CONTROLS, FRAME_TIMEOUT_SECONDS, Dialog, DialogPart
from cwac_mcp.browser.isolated_world import VENDOR_DIRECTORY, Script
from cwac_mcp.browser.request_filter import block_requests
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import PageError, PageReplacedError
from cwac_mcp.model.urls import split_url

BRIDGE = Script.from_sibling(__file__, "autoconsent_bridge.js")
AUTOCONSENT = Script(VENDOR_DIRECTORY / "autoconsent" / "autoconsent.playwright.js", dependencies=(BRIDGE,))
RULES = Script(VENDOR_DIRECTORY / "autoconsent" / "compact-rules.json")
TIMEOUT_SECONDS = 10
CONFIG = {
    "enablePrehide": False,
    # A cosmetic rule only hides the dialog, and leaves the page inert.
    "enableCosmeticRules": False,
    # The dialog is already open.
    "detectRetries": 0,
    "logs": {},
}
CLOSE_TIMEOUT_MS = 1500


@dataclass(frozen=True)
class _Message:
    """Either a request to evaluate `code` in the page's main world, or the final `outcome`."""

    id: str = ""
    code: str = ""
    outcome: Literal["succeeded", "failed", "no_rule"] | None = None


@lru_cache(maxsize=256)
def _get_unmatched_signatures(host: str) -> set[str]:
    """Return the mutable set of the signatures of the dialogs at `host` that no rule matches."""
    return set()


async def run_autoconsent(part: DialogPart, host: str, *, accept: bool) -> bool:
    """Opt out of the dialog that `part` belongs to, or opt in if `accept`. Return whether a rule completed.

    Trying every rule is slow, so a dialog of `host` that matches none is not tried again on later pages.
    """
    world, unmatched_signatures = part.world, _get_unmatched_signatures(host)
    if part.content["signature"] in unmatched_signatures:
        return False
    config = CONFIG | {"autoAction": "optIn" if accept else "optOut"}
    with anyio.move_on_after(TIMEOUT_SECONDS):
        message = await world.call(AUTOCONSENT, "cwac.autoconsent.start", config, RULES.source, returns=_Message)
        while message.outcome is None:
            value = await world.call_in_page(f"!!{message.code}") is True
            message = await world.call(
                AUTOCONSENT, "cwac.autoconsent.resolveRequest", message.id, value, returns=_Message
            )
        if message.outcome == "no_rule":
            unmatched_signatures.add(part.content["signature"])
        return message.outcome == "succeeded"
    return False


async def dismiss_dialog(tab: Tab, dialog: Dialog, *, accept: bool) -> bool:
    """Close or hide `dialog`, and return whether the page behind it is one that a visitor can reach.

    Optional cookies are accepted only if `accept`. The page may be reloading on return, so wait for it next.
    """
    try:
        return await _Dismissal(tab, dialog, accept and dialog.is_consent).dismiss()
    except PageReplacedError:
        return True


class _Dismissal:
    def __init__(self, tab: Tab, dialog: Dialog, accept: bool) -> None:
        self._tab = tab
        self._dialog = dialog
        self._accept = accept
        self._was_pressed = False

    async def dismiss(self) -> bool:
        """Dismiss the dialog with navigation blocked. Only a cookie dialog may submit a form or write to a server."""
        dialog, may_write = self._dialog, self._dialog.is_about_cookies
        # `history.back()` to another document cannot be cancelled.
        await self._tab.send_command("Page.resetNavigationHistory")
        async with AsyncExitStack() as stack:
            writes = block_requests(self._tab, lambda method, _: method != "GET")
            request_filter = None if may_write else await stack.enter_async_context(writes)
            permissions = {"mayAccept": self._accept, "mayWrite": may_write}
            await self._call_in_parts("cwac.dialogControls.beginGuard", permissions)
            is_answered = await self._answer_dialog()
            # A banner may stay open to confirm the answer, so only a blocking dialog is waited for.
            is_closed = await self._wait_until_closed(CLOSE_TIMEOUT_MS if is_answered and dialog.is_blocking else 0)
            await self._call_in_parts("cwac.dialogControls.endGuard")
        if is_closed:
            return True
        was_blocked = await dialog.call_predicate(CONTROLS, "cwac.dialogControls.wasBlocked")
        was_blocked |= request_filter is not None and request_filter.has_blocked
        await dialog.hide()
        has_unused_exit = not self._was_pressed and bool(dialog.control_kinds & {"accept", "acknowledge", "close"})
        return not dialog.is_blocking or is_answered or was_blocked or has_unused_exit

    async def _answer_dialog(self) -> bool:
        """Try each safe way to close the dialog, cheapest first, and return whether one had an effect."""
        dialog = self._dialog
        if not dialog.is_consent:
            return await self._press_control("close") or await self._press_escape() or await self._run_rules()
        if not dialog.is_about_cookies:  # "Decline" may refuse the terms of an account.
            return await self._run_rules()
        if self._accept:
            return (
                await self._press_control("accept")
                or await self._run_rules()
                or await self._press_control("acknowledge", "close")
            )
        if await self._press_control("reject") or await self._run_rules():
            return True
        # Where closing is the only choice, the site may count it as consent.
        return "accept" in dialog.control_kinds and (await self._press_control("close") or await self._press_escape())

    async def _press_control(self, *kinds: str) -> bool:
        """Press the first control of one of `kinds`, and return whether it disappeared."""
        matches = ((part, kind) for kind in kinds for part in self._dialog.parts if kind in part.content["kinds"])
        if (match := next(matches, None)) is None:
            return False
        part, kind = match
        self._was_pressed = True
        arguments = (CONTROLS, "cwac.dialogControls.pressControl", part.index, kind)
        if part.index is not None:
            return await part.world.call(*arguments, CLOSE_TIMEOUT_MS, returns=bool)
        with anyio.move_on_after(FRAME_TIMEOUT_SECONDS), suppress(PageError):  # The click may remove the frame.
            await part.world.call(*arguments, 0, returns=bool)
        return await self._wait_until_closed(CLOSE_TIMEOUT_MS)

    async def _press_escape(self) -> bool:
        if not self._dialog.is_blocking and self._dialog.is_consent:
            return False
        await self._tab.press_key("Escape")
        return await self._wait_until_closed(CLOSE_TIMEOUT_MS // 2)

    async def _run_rules(self) -> bool:
        """Run autoconsent in the page and then in the dialog's frames, until one of its rules completes."""
        for part in self._dialog.parts:
            try:
                is_done = await run_autoconsent(part, split_url(self._tab.url).host, accept=self._accept)
            except PageError:
                if part.index is not None:
                    raise
                is_done = await self._wait_until_closed(CLOSE_TIMEOUT_MS)
            if is_done:
                return True
        return False

    async def _wait_until_closed(self, timeout_ms: int) -> bool:
        return await self._dialog.call_predicate(CONTROLS, "cwac.dialogControls.waitUntilClosed", timeout_ms)

    async def _call_in_parts(self, function: str, *args: object) -> None:
        for part in self._dialog.parts:
            with anyio.move_on_after(FRAME_TIMEOUT_SECONDS), suppress(PageError):
                await part.world.call(CONTROLS, function, *args)
