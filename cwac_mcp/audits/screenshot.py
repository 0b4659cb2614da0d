"""The screenshot audit: a PNG of the top of the page at each viewport."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.masking import mask_secrets
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results import formats


async def run_screenshot_audit(tab: Tab, options: AuditOptions) -> AuditResult:
    async with mask_secrets(tab):
        return AuditResult(rows=[{}], image=await tab.capture_screenshot())


AUDIT = Audit(formats.SCREENSHOT, "ScreenshotAudit", run_screenshot_audit)
