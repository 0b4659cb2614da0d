"""Writes a page's result as rows of the scan's tables."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Protocol

from cwac_mcp.model.finding import Finding
from cwac_mcp.model.page import AuditReport, PageResult
from cwac_mcp.model.plan import ScanPlan, Site
from cwac_mcp.model.reasons import CoverageGap, FailureCode, GapCode
from cwac_mcp.model.urls import split_url
from cwac_mcp.results import formats
from cwac_mcp.results.writer import ResultWriter

CLEAN_PAGE_CELLS = {"description": "No issues found", "num_issues": 0, "best-practice": "No"}


class AuditFormat(Protocol):
    """The part of an audit's declaration that determines its rows."""

    @property
    def table(self) -> formats.Table: ...

    @property
    def audit_type(self) -> str: ...


class PageRowWriter:
    """Appends the rows of `plan`'s pages to `writer`. `audits` has each audit by its plugin key."""

    def __init__(self, writer: ResultWriter, plan: ScanPlan, audits: Mapping[str, AuditFormat]) -> None:
        self._writer = writer
        self._plan = plan
        self._audits = audits

    def add_page(self, site: Site, result: PageResult, page_id: int, parent_url: str) -> None:
        self.add_outcome(site, result)
        cells = {**_format_site_cells(site), "url": result.url}
        if result.outcome == "audited":
            cells |= {"url": result.final_url, "page_title": result.title, "page_id": page_id}
            self._writer.append(formats.AUDIT_LOG, [cells])
            groups = defaultdict(list)
            for report in result.reports:
                groups[report.audit, report.viewport].append(report)
            for reports in groups.values():
                self._add_reports(site, reports, cells | {"base_url": self._plan.get_base_url(site)})
        elif result.failure_code is FailureCode.BOT_CHALLENGE and result.status:
            cells |= {"domain": split_url(result.url).host, "viewport_size": self._plan.viewports[0].size_text}
            self._writer.append(formats.ANTI_BOT, [cells | {"anti_bot_check": "Blocked"}])
        elif (result.status or 0) >= 400 or (result.status is None and result.outcome == "failed"):
            cells |= {"parent_url": parent_url, "status_code": result.status or -1}
            self._writer.append(formats.RESPONSE_CODES, [cells])

    def add_outcome(self, site: Site, result: PageResult) -> None:
        row = {"base_url": self._plan.get_base_url(site), "url": result.url, "final_url": result.final_url}
        row |= {"outcome": result.outcome, **formats.format_reason_cells(result.reason)}
        self._writer.append(formats.PAGE_OUTCOMES, [row])

    def add_site(self, site: Site, page_count: int) -> None:
        self._writer.append(formats.PAGES_SCANNED, [_format_site_cells(site) | {"number_of_pages": page_count}])

    def _add_reports(self, site: Site, reports: list[AuditReport], page_cells: dict[str, Any]) -> None:
        """Write the `reports` of one audit at one viewport: first the page's own, then those of its dialogs."""
        page_report = reports[0]
        writer, audit, result = self._writer, self._audits[page_report.audit], page_report.result
        audit_id, size = f"{page_cells['page_id']}_{page_report.viewport.name}", page_report.viewport.size_text
        cells = page_cells | {"viewport_size": size, "audit_id": audit_id}
        cells |= {"audit": page_report.audit, "audit_type": audit.audit_type}
        writer.append(formats.COVERAGE_GAPS, (cells | gap for report in reports for gap in _format_gap_rows(report)))
        if not page_report.ran:
            return
        if result.image:
            cells["screenshot"] = re.sub(r"[^\w.-]", "_", audit_id) + ".png"
            writer.add_file(f"screenshots/{cells['screenshot']}", result.image)
        rows = [
            (finding, cells | formats.format_finding_cells(finding, site.url, size))
            for report in reports
            for finding in _mark_dialog_findings(report)
        ]
        failures = [(finding, row) for finding, row in rows if finding.is_failure]
        if audit.table.columns == formats.ISSUE_COLUMNS:
            writer.append(audit.table, [row for _, row in failures] or [cells | CLEAN_PAGE_CELLS])
        else:
            writer.append(audit.table, (cells | row for row in result.rows))
        writer.append(formats.ISSUE_DETAILS, (row | {"html": finding.element.html} for finding, row in failures))
        writer.append(formats.NEEDS_REVIEW, (row for finding, row in rows if not finding.is_failure))


def _format_site_cells(site: Site) -> dict[str, Any]:
    return {"organisation": site.organisation, "sector": site.sector, "base_url": site.url}


def _mark_dialog_findings(report: AuditReport) -> list[Finding]:
    """Return the findings of `report`, with the key of its dialog in their evidence, where comparisons read it."""
    if not report.dialog:
        return report.result.findings
    return [replace(item, evidence={**item.evidence, "dialog": report.dialog}) for item in report.result.findings]


def _format_gap_rows(report: AuditReport) -> Iterator[dict[str, object]]:
    for gap in report.result.gaps:
        yield {**formats.format_gap_cells(gap), "count": 1}
    if report.ignored:
        yield {**formats.format_gap_cells(CoverageGap(GapCode.IGNORED, "left out by ignore")), "count": report.ignored}
