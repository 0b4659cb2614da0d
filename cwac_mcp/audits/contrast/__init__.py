"""The contrast audit, which measures rendered pixels."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.axe.run import run_axe
from cwac_mcp.audits.contrast.controls import check_fields, check_focus_rings
from cwac_mcp.audits.contrast.text import TEXT, check_text
from cwac_mcp.audits.focus.sandbox import STOPS, block_side_effects
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results.formats import create_issue_table


async def run_contrast_audit(tab: Tab, options: AuditOptions) -> AuditResult:
    # The text to measure is axe's review items. The page may hold an unused result for the current viewport.
    if not await tab.call(TEXT, "cwac.contrastText.axeHasRun", returns=bool):
        await run_axe(tab, options, only_rule_ids=["color-contrast"])
    async with block_side_effects(tab, options) as page:
        await tab.call(STOPS, "cwac.stops.blur")
        text_results = await check_text(page)
        # Describe each element before a later check scrolls or moves focus, which can change its markup.
        decided_elements = await page.document.describe_elements(list(text_results))
        resolved_reviews = [("color-contrast", element.target) for element in decided_elements]
        result = AuditResult(gaps=page.gaps, resolved_reviews=resolved_reviews)
        await page.document.add_findings(result, list(filter(None, text_results.values())))
        await check_fields(page, result)
        await check_focus_rings(page, result)
    return result


AUDIT = Audit(create_issue_table("contrast_audit"), "ContrastAudit", run_contrast_audit, disturbs_page=True)
