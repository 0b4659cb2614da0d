"""The element audit: an inventory of the HTML of every element that matches a selector. It has no findings."""

from typing import TypedDict

from cwac_mcp.audits.audit import Audit
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.results import formats

SEARCH = Script.from_sibling(__file__, "element_search.js", SETTLE)
MAX_MATCHES = 5_000
MAX_HTML_LENGTH = 32_000
"""A spreadsheet cell holds at most 32,767 characters."""


class Matches(TypedDict):
    total: int
    html: list[str]


async def list_elements(tab: Tab, options: AuditOptions) -> AuditResult:
    arguments = options.element_selector, MAX_MATCHES, MAX_HTML_LENGTH
    matches = await tab.call(SEARCH, "cwac.searchElements", *arguments, returns=Matches)
    result = AuditResult(rows=[{"element_html": html} for html in matches["html"]])
    if excess_count := matches["total"] - len(matches["html"]):
        message = f"{excess_count:,} matches past the limit of {MAX_MATCHES:,} were cut"
        result.gaps.append(CoverageGap(GapCode.FINDING_LIMIT, message))
    return result


AUDIT = Audit(formats.ELEMENT, "ElementAudit", list_elements)
