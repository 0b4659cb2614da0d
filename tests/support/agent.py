"""Calling analyze and remediate in this process, and editing a page's source as an agent would."""

from cwac_mcp.config.request import AnalyzeRequest
from cwac_mcp.config.settings import Settings
from cwac_mcp.pages.analyze import analyze_page
from cwac_mcp.pages.state import IssueCache
from cwac_mcp.remediation.remediator import Remediator, find_cached_issue
from cwac_mcp.remediation.schemas import IssueRequest


class Agent:
    def __init__(self, browser):
        self.browser = browser
        self.issue_cache = IssueCache()
        self.remediator = Remediator(Settings(), browser)
        self.screenshots = []

    async def analyze(self, url, timeout_ms=30_000, is_continuation=False, **parameters):
        settings = Settings(browser_timeout_ms=timeout_ms)
        request = AnalyzeRequest(url=url, **parameters)
        return await analyze_page(request, settings, self.browser, self.issue_cache, is_continuation=is_continuation)

    async def get_issue_ids(self, url, **parameters):
        """Return each failure's id, by its rule and selector."""
        issues = (await self.analyze(url, **parameters)).report.issues
        return {(issue.ruleId, element.selector): element.issueId for issue in issues for element in issue.elements}

    async def remediate(self, *issues):
        requests = [IssueRequest(**issue) for issue in issues]
        pairs = [(one, find_cached_issue(self.issue_cache, one)) for one in requests]
        reply, self.screenshots = await self.remediator.remediate(pairs)
        return reply.fixes


def apply_fixes(source, fixes):
    """Return `source` with `fixes` applied. `fixes` are dicts, as the tool returns them."""
    for fix in fixes:
        for change in [fix, *fix.get("alsoChange", ())] if fix["html"] is not None else ():
            assert source.count(change["replaces"]) == 1, change
            source = source.replace(change["replaces"], change["html"])
        if fix["css"]:
            source = source.replace("</head>", f"<style>{fix['css']}</style></head>")
    return source
