"""Checks that content shown on hover is available by keyboard, dismissible and hoverable."""

from typing import TypedDict

from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.sandbox import SandboxedPage
from cwac_mcp.audits.keyboard.controls import CONTROLS
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import Tab

HOVER = Script.from_sibling(__file__, "hover.js", CONTROLS)
HOVER_RULE_IDS = ("hover-only-content", "hover-content-not-dismissible", "hover-content-not-hoverable")
MAX_TRIGGERS = 6
OFFSCREEN_POINT = (-1.0, -1.0)


class _Popup(TypedDict):
    text: str
    covers: bool
    point: tuple[float, float] | None
    """Its nearest point to the trigger. None if it overlaps the trigger."""


class _KeyboardAccess(TypedDict):
    shown_on_focus: bool
    has_toggle: bool
    elsewhere: bool
    """Whether the popup's links or text are also elsewhere on the page."""
    trigger_is_link: bool


async def check_hover(page: SandboxedPage) -> None:
    """Hover over one of each kind of element that may show a popup, and report the popup's failures."""
    refs = await page.tab.call(HOVER, "cwac.hover.triggers", returns=list[int])
    for ref in page.apply_limit(refs, MAX_TRIGGERS, "kinds of element that react to hover", *HOVER_RULE_IDS):
        try:
            page.findings += await _check_trigger(page.tab, ref)
        finally:
            await page.tab.move_mouse(*OFFSCREEN_POINT)


async def _check_trigger(tab: Tab, ref: int) -> list[PendingFinding]:
    trigger_point = await tab.call(HOVER, "cwac.hover.aim", ref, returns=tuple[float, float] | None)
    if trigger_point is None:
        return []
    await tab.move_mouse(*trigger_point)
    popup = await tab.call(HOVER, "cwac.hover.appeared", returns=_Popup | None)
    if popup is None:
        return []
    is_hoverable = is_dismissible = True
    if popup["point"]:
        await tab.move_mouse(*popup["point"])
        is_hoverable = await _is_popup_shown(tab)
        await tab.move_mouse(*trigger_point)
    if popup["covers"] and await _is_popup_shown(tab):
        await tab.press_key("Escape")
        is_dismissible = not await _is_popup_shown(tab)
    await tab.move_mouse(*OFFSCREEN_POINT)
    if await _is_popup_shown(tab):  # It does not depend on hover.
        return []

    access = await tab.call(HOVER, "cwac.hover.byKeyboard", returns=_KeyboardAccess)
    findings, evidence = [], {"content": popup["text"]}
    if not (access["shown_on_focus"] or access["has_toggle"] or access["elsewhere"]):
        message = "Content appears when the pointer is over this, but not when it has focus"
        is_link = access["trigger_is_link"]
        question = "Does the page that this link leads to offer the same content?" if is_link else None
        findings.append(PendingFinding("hover-only-content", ref, message, evidence, question))
    if not is_dismissible:
        message = "What appears on hover covers other content, and Escape does not close it"
        findings.append(PendingFinding("hover-content-not-dismissible", ref, message, {**evidence, "keys": ["Escape"]}))
    if not is_hoverable:
        message = "What appears on hover goes away when the pointer moves onto it"
        findings.append(PendingFinding("hover-content-not-hoverable", ref, message, evidence))
    return findings


async def _is_popup_shown(tab: Tab) -> bool:
    return await tab.call(HOVER, "cwac.hover.stillShown", returns=bool)
