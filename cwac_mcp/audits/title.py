"""The title audit: one row for each page and viewport. The title is among the columns that every row has."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results import formats


async def record_title(tab: Tab, options: AuditOptions) -> AuditResult:
    return AuditResult(rows=[{}])


AUDIT = Audit(formats.TITLE, "TitleAudit", record_title)
