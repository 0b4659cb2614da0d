"""Reconstructing the page, viewport and login in which a site scan found an issue, for `remediate`."""

from collections.abc import Sequence

from cwac_mcp.analysis.records import ScanRecord, find_issue, find_planned_sites
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.request import SiteRequest
from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import AuditOptions, Site
from cwac_mcp.model.urls import parse_url
from cwac_mcp.pages.state import CachedIssue, PageState
from cwac_mcp.results.directory import Scan
from cwac_mcp.security.credentials import CredentialParameters
from cwac_mcp.services.logins import restore_logins
from cwac_mcp.services.registry import ScanRegistry
from cwac_mcp.services.rescans import find_link_path


def resolve_scan_issues(
    keys: Sequence[tuple[str, str]],
    credentials: CredentialParameters,
    urls: Sequence[str],
    registry: ScanRegistry,
    access: AccessPolicy,
) -> list[CachedIssue]:
    """Return the issue for each (scan id, issue id) in `keys`. Issues of one page and viewport share a PageState."""
    scans = {scan_id: registry.get_scan(scan_id) for scan_id, _ in keys}
    found = [(scans[scan_id], find_issue(scans[scan_id], issue_id)) for scan_id, issue_id in keys]
    sites = [_find_site(scan, issue) for scan, issue in found]
    distinct_sites = list({site.url: site for site in sites}.values())
    logins = restore_logins(distinct_sites, [SiteRequest(url=url) for url in urls], credentials, access)
    states: dict[object, PageState] = {}
    issues = []
    for (scan, issue), site in zip(found, sites, strict=True):
        plan = scan.plan
        first_url, *link_path = find_link_path(scan, issue.page.url)
        if first_url == site.url and site.url in logins:
            first_url = logins[site.url].url
        if REDACTED in first_url:
            raise InvalidInputError(f"The credential in {first_url} is not stored. Call analyze with the full URL.")
        job = PageJob(
            url=parse_url(first_url),
            audits=(),
            viewports=(issue.page.viewport,),
            options=plan.options if plan else AuditOptions(),
            timeout_ms=registry.settings.browser_timeout_ms,
        )
        spec = SessionSpec(
            site_url=site.url,
            login=logins.get(site.url),
            ignore_https_errors=bool(plan and plan.ignore_https_errors),
            private_site=access.private_sites,
        )
        state = states.setdefault(
            (scan.scan_id, site.url, job, issue.page.url), PageState(job=job, spec=spec, link_path=tuple(link_path))
        )
        issues.append(CachedIssue.from_scan(issue.finding, issue.source.audit, state))
    return issues


def _find_site(scan: Scan, issue: ScanRecord) -> Site:
    return min(
        find_planned_sites(scan, issue.source.base_url),
        key=lambda site: (site.url != issue.source.base_url, site.url != issue.page.url, not site.needs),
        default=Site(url=issue.page.url),
    )
