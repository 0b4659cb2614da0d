"""Scan directories written from plain data by the engine's own writer, with no browser."""

from dataclasses import replace
from datetime import UTC, datetime

from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.model.finding import ElementLocation, Finding, Rule
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, ScanPlan, Site
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.rows import PageRowWriter
from cwac_mcp.results.rule_record import RULE_RECORD_FILE, record_playwright_rules
from cwac_mcp.results.writer import ResultWriter

AXE = "axe_core_audit"
SITE = Site(url="http://a.example/", organisation="Agency A", sector="Health")
WIDE = DEFAULT_VIEWPORTS[1:]


def make_finding(html, rule="image-alt", impact="critical", target="/html/body/img", context="", question=None, **more):
    tags = more.pop("tags", ("wcag2a", "wcag111"))
    broken = Rule(rule, impact, f"Help for {rule}", f"About {rule}", f"https://rules.example/{rule}", tags)
    return Finding(broken, ElementLocation(target, html, context), more, question)


def make_audited_page(url, *findings, viewports=WIDE, audit=AXE, title="A page", ignored=0, **result):
    found = AuditResult(findings=list(findings), **result)
    reports = [AuditReport(audit, viewport, found, ignored=ignored) for viewport in viewports]
    return PageResult(url, url, "audited", title=title, reports=reports)


def add_audit_rows(page, audit, *rows, viewports=WIDE):
    """Return `page` with a report of `audit` that has `rows` at each of `viewports`."""
    more = [AuditReport(audit, viewport, AuditResult(rows=list(rows))) for viewport in viewports]
    return replace(page, reports=page.reports + more)


def make_failed_page(url, message="HTTP 500", outcome="failed", code=FailureCode.SERVER_ERROR):
    return PageResult(url, url, outcome, FailureReason(code, message))


def write_scan(directory, pages, status="complete", scan_mode="playwright", **plan):
    """Write a scan to `directory`. `pages` maps each Site to its page results, or lists the pages of SITE."""
    sites = pages if isinstance(pages, dict) else {SITE: pages}
    reports = [report for results in sites.values() for result in results for report in result.reports]
    defaults = {
        "audit_name": "a test",
        "audits": tuple(dict.fromkeys(report.audit for report in reports)) or (AXE,),
        "viewports": tuple(dict.fromkeys(report.viewport for report in reports)) or WIDE,
    }
    plan = ScanPlan(sites=tuple(sites), **defaults | plan)
    directory.mkdir(parents=True, exist_ok=True)
    writer = ResultWriter(directory)
    if scan_mode == "playwright":
        record_playwright_rules(directory, plan)
    rows = PageRowWriter(writer, plan, AUDITS)
    page_id = 0
    for site, results in sites.items():
        for result in results:
            rows.add_page(site, result, page_id := page_id + 1, site.url)
        if status == "complete":
            rows.add_site(site, sum(result.outcome == "audited" for result in results))
    writer.commit()
    return open_scan(directory, plan, status, scan_mode)


def open_scan(directory, plan, status="complete", scan_mode="playwright"):
    """Return the Scan for the files in `directory`, which `plan` produced."""
    started = datetime(2027, 1, 4, tzinfo=UTC)
    return Scan(directory.name, plan.audit_name, scan_mode, status, started, directory, directory / "reports", plan)


def convert_to_cwac_scan(scan):
    """Delete the files of `scan` that CWAC does not write, and return it as a CWAC scan."""
    for name in ("committed.json", "page_outcomes.csv", "issue_details.csv", "needs_review.csv", "coverage_gaps.csv"):
        (scan.results_dir / name).unlink(missing_ok=True)
    (scan.results_dir / RULE_RECORD_FILE).unlink(missing_ok=True)
    return replace(scan, scan_mode="cwac", plan=None)
