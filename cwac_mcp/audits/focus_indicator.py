"""CWAC's focus indicator audit: each press of Tab must change a pixel in the viewport."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.elements import is_ignored
from cwac_mcp.audits.focus.indicator import find_missing_indicators
from cwac_mcp.audits.focus.sandbox import block_side_effects
from cwac_mcp.audits.focus.traversal import traverse_tab_order
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results.formats import FOCUS, HTML_CELL_LENGTH
from cwac_mcp.rules.catalog import CATALOG

RULE_ID = "focus-visible"
"""The rule id that reports and `ignore` use for this audit's rows."""


async def run_focus_indicator_audit(tab: Tab, options: AuditOptions) -> AuditResult:
    async with block_side_effects(tab, options) as page:
        stops = (await traverse_tab_order(page, (RULE_ID,))).stops
        failed_stops = await find_missing_indicators(page, stops, (RULE_ID,))
        elements = await page.document.describe_elements([stop.number for stop in failed_stops])
    press_counts = {stop.number: (index if stop.place is None else stop.place) + 1 for index, stop in enumerate(stops)}
    rows = [
        _build_row(f"Tab key press #{press_counts[stop.number]} did not show a focus indicator", element.html, 1)
        for stop, element in zip(failed_stops, elements, strict=True)
        if element.in_scope and not is_ignored(RULE_ID, element, options)
    ]
    return AuditResult(rows=rows or [_build_row("All tab presses had a focus indicator", "", 0)], gaps=page.gaps)


def _build_row(description: str, html: str, issue_count: int) -> dict[str, object]:
    help_url = CATALOG[RULE_ID].rule.help_url
    return {"helpUrl": help_url, "description": description, "html": html[:HTML_CELL_LENGTH], "num_issues": issue_count}


AUDIT = Audit(FOCUS, "FocusIndicatorAudit", run_focus_indicator_audit, disturbs_page=True)
