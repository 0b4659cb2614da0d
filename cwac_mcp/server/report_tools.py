"""The tools that read a scan's results, and its reports as resources, for callers that cannot open local files."""

import json
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastmcp import FastMCP
from fastmcp.exceptions import ResourceError
from fastmcp.resources import ResourceContent, ResourceResult
from pydantic import Field

from cwac_mcp.analysis.changes import ChangeKind
from cwac_mcp.analysis.compare import Comparison
from cwac_mcp.analysis.listing import DEFAULT_LIMIT, Filters, Results
from cwac_mcp.analysis.summary import Summary
from cwac_mcp.model.errors import CwacError
from cwac_mcp.model.finding import Rating
from cwac_mcp.server.annotations import READ_ONLY, ScanId, create_annotations
from cwac_mcp.services.report_service import DEFAULT_FORMATS, MEDIA_TYPES, Report, ReportFormat, ReportService

Offset = Annotated[int, Field(ge=0, description="How many to skip: the last reply's next_offset")]
REPORTS_URI = "cwac://scans/{scan_id}/reports"
MAX_MEGABYTES = 200


def register_tools(mcp: FastMCP, reports: ReportService, *, has_resources: bool) -> None:
    """Add the tools to `mcp`. With `has_resources`, a report's reply also lists its files as resource URIs."""

    @mcp.tool(annotations=READ_ONLY)
    def cwac_get_results(
        scan_id: ScanId,
        audit_type: Annotated[
            str | None,
            Field(description="A plugin key, such as axe_core_audit. Name language_audit or the like for measurements"),
        ] = None,
        impact: Annotated[Rating | None, Field(description="Only issues of exactly this impact")] = None,
        rule: Annotated[str | None, Field(description="A rule id, such as color-contrast")] = None,
        url: Annotated[str | None, Field(description="Only pages whose URL contains this text")] = None,
        fix_id: Annotated[str | None, Field(description="Only the issues that one of the top fixes clears")] = None,
        needs_review: Annotated[bool, Field(description="List the items that need review, not the issues")] = False,
        limit: Annotated[int, Field(ge=1, description="At most this many rows; fewer if long")] = DEFAULT_LIMIT,
        offset: Offset = 0,
    ) -> Results:
        """List a scan's issues, one row for each element, rule and viewport, from every audit unless audit_type names
        one. Start with cwac_get_summary, then filter here. Give a row's issue_id to remediate for a fix."""
        filters = Filters(
            audit_type=audit_type, impact=impact, rule=rule, url=url, fix_id=fix_id, needs_review=needs_review
        )
        return reports.list_results(scan_id, filters, limit, offset, within_reply=True)

    @mcp.tool(annotations=READ_ONLY)
    def cwac_get_summary(scan_id: ScanId) -> Summary:
        """A scan's totals by audit and impact, its most frequent rules, the ten edits that would clear the most issues
        (top_fixes), and what was and was not tested (coverage). It works while the scan runs, too."""
        return reports.get_summary(scan_id)

    @mcp.tool(annotations=create_annotations(idempotent=True, open_world=True))  # It loads pages for screenshots.
    async def cwac_generate_report(
        scan_id: ScanId,
        formats: Annotated[
            tuple[ReportFormat, ...],
            Field(
                description="csv: leaderboards by site, organisation and sector. html: one self-contained file. "
                "markdown: a pull request comment. sarif: GitHub code scanning"
            ),
        ] = DEFAULT_FORMATS,
        pictures: Annotated[
            bool, Field(description="Load up to ten pages again, for the HTML report's screenshots")
        ] = True,
    ) -> Report:
        """Write a scan's reports to files, and return their paths and the first rows of the leaderboard."""
        report = await reports.generate_report(scan_id, formats, screenshots=pictures)
        if has_resources:
            report.report_resources = [_format_report_uri(report.scan_id, Path(path)) for path in report.report_files]
        return report

    @mcp.tool(annotations=READ_ONLY)
    def cwac_compare_scans(
        before_scan_id: Annotated[str, Field(description="The earlier scan")],
        after_scan_id: Annotated[str, Field(description="The later scan, or latest")],
        change: Annotated[ChangeKind | None, Field(description="List only this kind. The counts cover all")] = None,
        limit: Annotated[int, Field(ge=1, description="How many of each kind to list")] = 5,
        offset: Offset = 0,
    ) -> Comparison:
        """Count and list the issues that are new, fixed, unchanged or not rechecked between two scans, from either
        engine. An issue is fixed only if its page, rule, viewport and part of the page were tested again, or the
        page is gone, so make the later scan with rescan_of."""
        return reports.compare_scans(before_scan_id, after_scan_id, change, limit, offset, within_reply=True)


def _format_report_uri(scan_id: str, path: Path) -> str:
    return f"{REPORTS_URI.format(scan_id=quote(scan_id, safe=''))}/{quote(path.name)}"


def register_resources(mcp: FastMCP, reports: ReportService) -> None:
    def list_files(scan_id: str) -> tuple[str, dict[str, Path]]:
        try:
            return reports.list_report_files(scan_id)
        except CwacError as error:
            raise ResourceError(str(error)) from None

    @mcp.resource(REPORTS_URI, name="reports", mime_type="application/json")
    def list_reports(scan_id: str) -> str:
        """The URI and size of each report that cwac_generate_report has written for a scan."""
        full_id, paths = list_files(scan_id)
        items = [{"uri": _format_report_uri(full_id, path), "bytes": path.stat().st_size} for path in paths.values()]
        return json.dumps(items)

    @mcp.resource(REPORTS_URI + "/{name}", name="report")
    def read_report(scan_id: str, name: str) -> ResourceResult:
        """One report, by its file name. Call cwac_generate_report first."""
        _, paths = list_files(scan_id)
        if (path := paths.get(name)) is None:  # `name` is never joined to a path, so it cannot traverse directories.
            names = ", ".join(paths) or "none"
            raise ResourceError(f"The scan has no such report (it has: {names}). Call cwac_generate_report.")
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise ResourceError(f"{name} is over the limit of {MAX_MEGABYTES} MB. Ask the server's operator for it.")
        return ResourceResult([ResourceContent(path.read_bytes().decode(), MEDIA_TYPES[path.suffix])])
