"""`axe_panel_scan`: the axe DevTools panel's counts for a tab, as a page report."""

import anyio

from cwac_mcp.browser.tab import Tab
from cwac_mcp.live.attach import attach_to_target
from cwac_mcp.live.cdp import BLANK_URL, CdpEndpoint, CdpTarget, open_connection, parse_page_url, strip_userinfo
from cwac_mcp.live.devtools import PanelDriver, PanelResults, ScanType
from cwac_mcp.live.launch import DEFAULT_PORT, find_running_browser
from cwac_mcp.model.errors import PageError
from cwac_mcp.pages.page_report import PanelIssue, PanelReport, PanelTotals
from cwac_mcp.replies import truncate_reply, truncate_text
from cwac_mcp.results.formats import AXE, parse_wcag_criteria
from cwac_mcp.rules.catalog import CATALOG

NOT_SHOWN = "not shown"


async def run_panel_scan(
    cdp_endpoint: str | None, navigate_to: str | None, scan_type: ScanType, timeout_seconds: float
) -> PanelReport:
    """Run the panel's scan on the active tab at `cdp_endpoint`, after loading `navigate_to` in it if given."""
    url = parse_page_url(navigate_to) if navigate_to else None
    browser = None if cdp_endpoint else find_running_browser()
    endpoint = browser.endpoint if browser else CdpEndpoint.parse(cdp_endpoint or str(DEFAULT_PORT))
    deadline = anyio.current_time() + timeout_seconds
    async with open_connection(endpoint) as connection:
        active_tab = await endpoint.find_active_tab()
        if url and not (active_tab and active_tab.is_web_page):  # Another tab may hold unsaved work.
            created = await connection.send("Target.createTarget", url=BLANK_URL)
            target = CdpTarget(id=created["targetId"], type="page", url=BLANK_URL)
        else:
            target = await endpoint.find_tab(None)
        async with attach_to_target(endpoint, target) as tab:
            if url:
                with tab.enforce_timeout(max(deadline - anyio.current_time(), 1), "while the page loaded"):
                    await _load_page(tab, url)
            tab_url = tab.url
        if tab_url.startswith("chrome-error:"):
            raise PageError("The tab shows the browser's error page, so nothing was scanned. Load the page again.")
        results = await PanelDriver(endpoint, connection, target).run_scan(scan_type, deadline)
    if not results.matches_url(tab_url):
        raise PageError("The panel's results are for another URL than the tab's. Let the page settle, and scan again.")
    return _build_report(results, scan_type)


async def _load_page(tab: Tab, url: str) -> None:
    try:
        if (status := (await tab.navigate(url)).status) >= 400:
            raise PageError(f"it returned HTTP {status}")
        await tab.wait_until_rendered(open_details=False)
    except PageError as error:
        cause = str(error).replace(url, strip_userinfo(url)).rstrip(".")
        raise PageError(f"The page was not scanned: {cause}. Check navigateTo.") from None


def _build_report(results: PanelResults, scan_type: ScanType) -> PanelReport:
    issues = [_build_issue(title, count) for title, count in results.groups.items()]

    def build_reply(count: int) -> PanelReport:
        note = "The panel gives counts only. analyze with cdpEndpoint lists the elements, and what needs review."
        listed_count = sum(issue.elementsAffected for issue in issues[:count])
        if listed_count != results.totals["total"]:
            note += f" The groups listed here come to {listed_count}, not to the panel's total: rely on totals."
        return PanelReport(
            engine="axe DevTools",
            scanType=scan_type,
            axeVersion=results.axe_version or NOT_SHOWN,
            standard=results.standard or NOT_SHOWN,
            bestPractices=results.best_practices,
            testUrl=truncate_text(results.test_url, 2000),
            totals=PanelTotals(**results.totals),
            issues=issues[:count],
            needsReview=[],
            notTested=["Whatever lies outside the part that the panel scanned"] if scan_type == "partial" else None,
            note=note,
        )

    return truncate_reply(build_reply, len(issues))


def _build_issue(title: str, count: int) -> PanelIssue:
    """Return the issue for a group of the panel, which names its rule only by `title`."""
    rule = next((entry.rule for entry in CATALOG.values() if (entry.audit, entry.rule.help) == (AXE.name, title)), None)
    return PanelIssue(
        ruleId=rule.id if rule else "unknown",
        title=truncate_text(title, 200),
        description=rule.description if rule else "",
        impact=rule.impact if rule and rule.impact != "unrated" else None,
        wcag=parse_wcag_criteria(rule.tags if rule else ()),
        elementsAffected=count,
        elements=[],
    )
