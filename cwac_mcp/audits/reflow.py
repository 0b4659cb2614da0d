"""The reflow audit (WCAG 1.4.10): whether a page that is 320 px wide must be scrolled sideways, or loses text."""

from typing import TypedDict

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.evidence import Document, PendingFinding
from cwac_mcp.audits.zoom import MEASURE
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.results import formats
from cwac_mcp.rules.catalog import CATALOG

REFLOW = Script.from_sibling(__file__, "reflow.js")
CAUSES = Script.from_sibling(__file__, "reflow_causes.js", REFLOW, MEASURE)
RULE_ID = "reflow"


class Overflow(TypedDict):
    pixels: int
    clips: bool
    """Whether a wide box hides its overflow."""


class OverflowCauses(TypedDict):
    fails: bool
    isIgnored: bool
    undecidedRef: int | None


async def measure_overflow(tab: Tab, options: AuditOptions) -> AuditResult:
    """Return the page's row. The overflow is always measured, and is an issue only if the rule applies and fails."""
    overflow = await tab.call(REFLOW, "cwac.reflow.measure", returns=Overflow)
    pixels = overflow["pixels"]
    row = {"overflows": pixels > 0, "num_issues": 0, "overflow_amount_px": pixels}
    result = AuditResult(rows=[row])
    if not (pixels or overflow["clips"]) or set(options.tags).isdisjoint(CATALOG[RULE_ID].rule.tags):
        return result
    ignored_selectors = [entry.selector or ":root" for entry in options.ignore if entry.rule in (None, RULE_ID)]
    causes = await tab.call(CAUSES, "cwac.reflow.findCauses", ignored_selectors, returns=OverflowCauses)
    row["num_issues"] = int(causes["fails"])
    if causes["isIgnored"]:
        result.gaps.append(CoverageGap(GapCode.IGNORED, "left out by ignore", (RULE_ID,)))
    if not causes["fails"] and causes["undecidedRef"] is not None:
        message = f"At 320 px, this makes the page {pixels} px too wide"
        question = "Would this content lose its meaning or its use if it were no wider than the window?"
        pending = PendingFinding(RULE_ID, causes["undecidedRef"], message, {"overflow_px": pixels}, question)
        await Document(await tab.get_world(), options).add_findings(result, [pending])
    return result


AUDIT = Audit(formats.REFLOW, "ReflowAudit", measure_overflow, viewports="320")
