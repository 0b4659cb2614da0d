"""Checks of the contrast of placeholders, field boundaries and focus indicators."""

from collections.abc import Iterator
from typing import TypedDict

from cwac_mcp.audits.contrast.text import MAX_VIEWS, VIEWS
from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.indicator import capture_focus_screenshots
from cwac_mcp.audits.focus.sandbox import SandboxedPage
from cwac_mcp.audits.pixels import Pixels, capture_pixels
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import Clip
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.reasons import CoverageGap, GapCode
lazy from cwac_mcp.audits.contrast.evaluation import (
    NON_TEXT_RATIO,
    has_recolored_text,
    measure_boundary,
    measure_placeholder,
    measure_ring,
)

CONTROLS = Script.from_sibling(__file__, "controls.js", VIEWS)
MAX_RINGS = 8
FIELD_RULE_IDS = ("placeholder-contrast", "field-boundary-contrast")
BOUNDARY_QUESTION = "Is the text inside this field enough to show that it is a field, and where to click?"
RING_QUESTION = "The ring is faint. Is the change in the colour of the text enough to show where focus is?"


class _Placeholder(TypedDict):
    colour: list[float]
    required: int | float
    box: list[float]


class _Field(TypedDict):
    number: int
    alike: int
    boxes: list[list[float]]
    """Empty for a field with the browser's default border."""
    placeholder: _Placeholder | None
    showsText: bool


class _FieldView(TypedDict):
    clip: Clip
    fields: list[_Field]


async def check_fields(page: SandboxedPage, result: AuditResult) -> None:
    """Add to `result` one of each kind of field whose placeholder or boundary has too little contrast."""
    await page.tab.call(CONTROLS, "cwac.contrastControls.findFields")
    for _ in range(MAX_VIEWS):
        view = await page.tab.call(CONTROLS, "cwac.contrastControls.nextFields", returns=_FieldView | None)
        if view is None:
            break
        screenshot = await capture_pixels(page.tab, view["clip"])
        pending = [finding for field in view["fields"] for finding in _evaluate_field(field, screenshot)]
        await page.document.add_findings(result, pending)
    if count := await page.tab.call(CONTROLS, "cwac.contrastControls.fieldsLeft", returns=int):
        message = f"{count:,} kinds of field lie beyond the limit of {MAX_VIEWS} screenfuls"
        page.gaps.append(CoverageGap(GapCode.SAMPLING_LIMIT, message, FIELD_RULE_IDS))
    if count := await page.tab.call(CONTROLS, "cwac.contrastControls.countCoveredFields", returns=int):
        page.add_skip_gap(f"{count:,} kinds of field stayed covered or out of view", *FIELD_RULE_IDS)


def _evaluate_field(field: _Field, screenshot: Pixels) -> Iterator[PendingFinding]:
    ref, count = field["number"], field["alike"]
    if placeholder := field["placeholder"]:
        required = placeholder["required"]
        text = measure_placeholder(screenshot, placeholder["box"], placeholder["colour"])
        if text and text.is_below(required):
            yield text.build_finding("placeholder-contrast", ref, "The placeholder", required, look_alikes=count)
    if (edge := measure_boundary(screenshot, field["boxes"])) and edge.is_below(NON_TEXT_RATIO):
        subject, question = "The clearest edge of this field", BOUNDARY_QUESTION if field["showsText"] else None
        yield edge.build_finding("field-boundary-contrast", ref, subject, NON_TEXT_RATIO, question, look_alikes=count)


async def check_focus_rings(page: SandboxedPage, result: AuditResult) -> None:
    """Add to `result` one control for each custom focus style that has too little contrast."""
    rule_id = "focus-indicator-contrast"
    await page.tab.press_key("Shift")  # Some pages show focus styles only after a key press.
    refs = await page.tab.call(CONTROLS, "cwac.contrastControls.styledStops", returns=list[int])
    for ref in page.apply_limit(refs, MAX_RINGS, "styles of focus", rule_id):
        if (screenshots := await capture_focus_screenshots(page, ref)) is None:
            continue
        arguments = screenshots.focused, screenshots.blurred, screenshots.box
        if (ring := measure_ring(*arguments)) and ring.is_below(NON_TEXT_RATIO):
            # WCAG requires no contrast between two states, so the new text color may itself be the indicator.
            question = RING_QUESTION if has_recolored_text(*arguments) else None
            pending = ring.build_finding(rule_id, ref, "The focus indicator", NON_TEXT_RATIO, question)
            await page.document.add_findings(result, [pending])
