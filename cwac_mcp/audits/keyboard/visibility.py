"""Checks for invisible focus: a missing indicator, an invisible element, or a fixed element that covers it."""

from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.indicator import find_missing_indicators, is_focus_visible
from cwac_mcp.audits.focus.sandbox import STOPS, SandboxedPage
from cwac_mcp.audits.focus.traversal import TabStop, TabTraversal, press_key
from cwac_mcp.browser.isolated_world import Script

VISIBILITY = Script.from_sibling(__file__, "visibility.js", STOPS)
INDICATOR_RULE_IDS = ("focus-not-visible", "focus-on-invisible", "focus-obscured")
MAX_BARS = 3


async def check_indicators(page: SandboxedPage, traversal: TabTraversal) -> None:
    """Report the stops of `traversal` whose focus is invisible, or is hidden from screen readers."""
    for stop in await find_missing_indicators(page, traversal.stops, INDICATOR_RULE_IDS):
        if stop.cover is None or await _is_cover_opaque(page, stop):
            page.findings.append(await _build_visibility_finding(page, stop, "Tab"))
    if hidden_refs := [stop.number for stop in traversal.stops if stop.aria_hidden]:
        refs = await page.tab.call(VISIBILITY, "cwac.visibility.leftOpenByAxe", hidden_refs, returns=list[int])
        message = "Focus stays on this element, which aria-hidden takes away from screen readers"
        for ref in refs:
            finding = PendingFinding("focus-on-aria-hidden", ref, message, {"keys": ["Tab"]}, None, "aria-hidden-focus")
            page.findings.append(finding)


async def check_sticky_bars(page: SandboxedPage) -> None:
    """Scroll a stop under each fixed or sticky bar, focus it from its neighbour, and report a bar that hides it."""
    bar_refs = await page.tab.call(VISIBILITY, "cwac.visibility.bars", returns=list[int])
    for bar_ref in page.apply_limit(bar_refs, MAX_BARS, "fixed or sticky bars", "focus-obscured"):
        key = await page.tab.call(VISIBILITY, "cwac.visibility.stage", bar_ref, returns=str | None)
        if (
            key
            and (stop := (await press_key(page, key)).stop)
            and stop.cover is not None
            and await page.tab.call(VISIBILITY, "cwac.visibility.staysCovered", stop.number, returns=bool)
            and await _is_cover_opaque(page, stop)
            and await is_focus_visible(page, stop) is False
        ):
            page.findings.append(await _build_visibility_finding(page, stop, key))


async def _is_cover_opaque(page: SandboxedPage, stop: TabStop) -> bool:
    return await page.tab.call(VISIBILITY, "cwac.visibility.isOpaque", stop.cover, stop.number, returns=bool)


async def _build_visibility_finding(page: SandboxedPage, stop: TabStop, key: str) -> PendingFinding:
    """Return the finding for `stop`, which shows no focus after `key` moves to it."""
    if stop.cover is not None:
        [control] = await page.document.describe_elements([stop.number])
        message = f"{key} moves focus to a control that lies wholly behind this element"
        return PendingFinding("focus-obscured", stop.cover, message, {"keys": [key], "hidden_control": control.target})
    evidence = {"keys": [key], "changed_pixels": 0, "look_alikes": stop.alike}
    needs_review = await page.tab.call(VISIBILITY, "cwac.visibility.mayLackIcon", stop.number, returns=bool)
    question = "This control's icon may not have loaded. With it, can focus be seen?" if needs_review else None
    if stop.visible:
        message = "Nothing on the screen changes when this has focus"
        return PendingFinding("focus-not-visible", stop.number, message, evidence, question)
    message = "Tab stops here, but the element stays out of sight and nothing on the screen changes"
    return PendingFinding("focus-on-invisible", stop.number, message, evidence, question)
