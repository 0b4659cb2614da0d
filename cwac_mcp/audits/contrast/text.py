"""Measuring in screenshots the contrast of the text that axe could not decide."""

from typing import TypedDict

import anyio

from cwac_mcp.audits.elements import CLEANUP_TIMEOUT_SECONDS
from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.sandbox import STOPS, SandboxedPage
from cwac_mcp.audits.pixels import capture_pixels
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import Clip, Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import CoverageGap, GapCode
lazy from cwac_mcp.audits.contrast.evaluation import NON_TEXT_RATIO, TextScreenshots, evaluate_text_contrast

VIEWS = Script.from_sibling(__file__, "views.js", STOPS)
TEXT = Script.from_sibling(__file__, "text.js", VIEWS)
RULE_ID = "rendered-text-contrast"
MAX_VIEWS = 8


class _Text(TypedDict):
    number: int
    followers: list[int]
    """The references of similar texts, which share its result if its background is uniform."""
    lines: list[list[float]]
    fontSize: float
    required: int | float
    mayBeIcon: bool
    mayBeExempt: bool


class _TextView(TypedDict):
    clip: Clip
    texts: list[_Text]


async def check_text(page: SandboxedPage) -> dict[int, PendingFinding | None]:
    """Return, by element reference, the finding of each text that fails and None for each that passes."""
    await page.tab.call(TEXT, "cwac.contrastText.begin")
    try:
        results = await _measure_views(page.tab)
    finally:
        with anyio.move_on_after(CLEANUP_TIMEOUT_SECONDS, shield=True) as cleanup:
            unmeasured_count = await page.tab.call(TEXT, "cwac.contrastText.end", returns=int)
    if cleanup.cancelled_caught:
        raise PageError(f"the page did not respond within {CLEANUP_TIMEOUT_SECONDS} s after its text was measured")
    if unmeasured_count:
        message = f"{unmeasured_count:,} texts that need review lie beyond the limit of {MAX_VIEWS} screenfuls"
        page.gaps.append(CoverageGap(GapCode.SAMPLING_LIMIT, message, (RULE_ID,)))
    return results


async def _measure_views(tab: Tab) -> dict[int, PendingFinding | None]:
    results: dict[int, PendingFinding | None] = {}
    unshared_refs: list[int] = []
    for _ in range(MAX_VIEWS):
        view = await tab.call(TEXT, "cwac.contrastText.next", unshared_refs, returns=_TextView | None)
        if view is None:
            break
        screenshots = []
        for mode in (None, "bare", "inked"):
            await tab.call(TEXT, "cwac.contrastText.paint", mode)
            screenshots.append(await capture_pixels(tab, view["clip"]))
        unshared_refs = []
        for text in view["texts"]:
            required = text["required"]
            result = evaluate_text_contrast(TextScreenshots(*screenshots), text["lines"], text["fontSize"], required)
            refs = [text["number"], *(text["followers"] if result.has_uniform_background else [])]
            failure = result.failure
            if result.outcome == "passed":
                results |= dict.fromkeys(refs)
            elif failure and not text["mayBeExempt"] and (not text["mayBeIcon"] or failure.is_below(NON_TEXT_RATIO)):
                results |= {ref: failure.build_finding(RULE_ID, ref, "As drawn, this text", required) for ref in refs}
            if text["number"] not in results or not result.has_uniform_background:
                unshared_refs.append(text["number"])
    return results
