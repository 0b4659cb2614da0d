"""Reading a scan's results: rows, summary, comparison, CI gate, baseline and report files."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import anyio
from pydantic import Field

from cwac_mcp.analysis.coverage import compute_site_coverage
from cwac_mcp.analysis.index import ResultIndex, open_index
from cwac_mcp.analysis.leaderboards import (
    LeaderboardRow,
    compute_axe_leaderboard,
    compute_leaderboards,
    find_axe_leaderboard,
)
from cwac_mcp.analysis.scan_reply import ScanReply, build_scan_fields, truncate_strings
from cwac_mcp.analysis.summary import Summary, compute_full_summary, summarize_scan
from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import CwacError, InvalidInputError
from cwac_mcp.model.plan import Impact
from cwac_mcp.replies import REPLY_LIMIT, truncate_reply
from cwac_mcp.results.directory import Scan
from cwac_mcp.services.registry import ScanEntry, ScanRegistry
lazy from cwac_mcp.analysis.baseline import BaselineUpdate, load_baseline, load_baseline_for_update, write_baseline
lazy from cwac_mcp.analysis.changes import ChangeKind
lazy from cwac_mcp.analysis.compare import Comparison, compare_scans
lazy from cwac_mcp.analysis.gate import GateResult, evaluate_gate
lazy from cwac_mcp.analysis.listing import Filters, Results, list_results
lazy from cwac_mcp.reports.documents import write_html, write_markdown
lazy from cwac_mcp.reports.files import write_csv_reports
lazy from cwac_mcp.reports.sarif import write_sarif
lazy from cwac_mcp.reports.screenshot_cache import FixScreenshot, get_screenshots

ReportFormat = Literal["csv", "html", "markdown", "sarif"]
DEFAULT_FORMATS: tuple[ReportFormat, ...] = ("csv", "html")
SARIF_FILE = "report.sarif"
MEDIA_TYPES = {".csv": "text/csv", ".html": "text/html", ".md": "text/markdown", ".sarif": "application/sarif+json"}
MAX_LEADERBOARD_ROWS = 20
RESOURCE_URI_LENGTH = 170
"""Characters reserved in the reply for each file's resource URI."""


class Report(ScanReply):
    report_files: list[str] = Field(description="Absolute paths")
    report_resources: list[str] = Field(default_factory=list, description="Over HTTP: the same files as MCP resources")
    sites_ranked: int
    sites_not_scanned: int = Field(description="They are not ranked")
    leaderboard: list[LeaderboardRow] = Field(description="The first rows of the axe leaderboard, worst first")


@dataclass
class ScanEvaluation:
    summary: Summary | None = None
    leaderboard: list[LeaderboardRow] = field(default_factory=list)
    verdict: GateResult | None = None
    baseline_update: BaselineUpdate | None = None


class GateOptions:
    """The CI gate's options. `baseline_path` is read at once, so that an invalid file is rejected before the scan."""

    def __init__(self, fail_on: Impact | None, baseline_path: Path | None, update_baseline: bool) -> None:
        self.fail_on = fail_on
        self.update_path = baseline_path if update_baseline else None
        load = load_baseline_for_update if update_baseline else load_baseline
        self.baseline = load(baseline_path) if baseline_path else None


class ReportService:
    """Reads scans by id. With `within_reply`, a method truncates its result to the size limit of a tool's reply."""

    def __init__(self, registry: ScanRegistry, access: AccessPolicy) -> None:
        self._registry = registry
        self._access = access

    def list_results(self, scan_id: str, filters: Filters, limit: int, offset: int, *, within_reply: bool) -> Results:
        return list_results(self._registry.get_scan(scan_id), filters, limit, offset, within_reply=within_reply)

    def get_summary(self, scan_id: str) -> Summary:
        return summarize_scan(self._registry.get_scan(scan_id))

    def compare_scans(
        self, before_id: str, after_id: str, change: ChangeKind | None, limit: int, offset: int, *, within_reply: bool
    ) -> Comparison:
        before, after = map(self._registry.get_scan, (before_id, after_id))
        return compare_scans(before, after, change, limit, offset, within_reply=within_reply)

    def write_baseline(self, scan_id: str, path: Path) -> BaselineUpdate:
        return write_baseline(self._registry.get_scan(scan_id), path)

    def evaluate_scan(self, entry: ScanEntry, options: GateOptions, *, is_complete: bool) -> ScanEvaluation:
        """Summarize the scan of `entry`, and apply `options`. The baseline is updated only if `is_complete`."""
        scan, baseline = self._registry.load_scan(entry), options.baseline
        evaluation = ScanEvaluation(summarize_scan(scan), compute_axe_leaderboard(scan))
        if options.update_path:
            if not is_complete:
                return evaluation
            evaluation.baseline_update = write_baseline(scan, options.update_path)
            baseline = load_baseline(options.update_path)
        if options.fail_on or baseline is not None:
            evaluation.verdict = evaluate_gate(scan, options.fail_on, baseline)
            evaluation.verdict.incomplete |= not is_complete
        return evaluation

    async def generate_report(
        self, scan_id: str, formats: Sequence[ReportFormat], *, screenshots: bool, output_directory: Path | None = None
    ) -> Report:
        """Write the reports of `scan_id` in `formats`, and copy them to `output_directory` if one is given."""
        scan = await anyio.to_thread.run_sync(self._registry.get_scan, scan_id)
        report = await generate_report(
            scan,
            formats,
            self._registry.settings,
            screenshots=screenshots,
            private_sites=self._access.private_sites,
            previous_sarif=self._find_previous_sarif(scan, output_directory) if "sarif" in formats else None,
        )
        if output_directory and output_directory.resolve() != scan.reports_dir.resolve():
            destination = str(output_directory.absolute())
            try:
                output_directory.mkdir(parents=True, exist_ok=True)
                report.report_files = [shutil.copy(path, destination) for path in report.report_files]
            except OSError as error:
                message = f"Cannot copy the reports from {scan.reports_dir} to {output_directory}: {error.strerror}."
                raise InvalidInputError(message) from None
        return report

    def _find_previous_sarif(self, scan: Scan, output_directory: Path | None) -> Path | None:
        """Return the SARIF file in `output_directory`, or else that of the nearest scan that `scan` is a rescan of."""
        if output_directory and (path := output_directory / SARIF_FILE).exists():
            return path
        with suppress(CwacError):  # The earlier scan has been removed.
            while earlier_id := self._registry.get_entry(scan.results_dir.name).manifest.rescan_of:
                scan = self._registry.get_scan(earlier_id)
                if (path := scan.reports_dir / SARIF_FILE).exists():
                    return path
        return None

    def list_report_files(self, scan_id: str) -> tuple[str, dict[str, Path]]:
        """Return the full id of `scan_id`, and the paths of its reports by file name."""
        scan = self._registry.get_scan(scan_id)
        paths = sorted(scan.reports_dir.glob("[!.]*"))
        return scan.scan_id, {path.name: path for path in paths if path.suffix in MEDIA_TYPES}


async def generate_report(
    scan: Scan,
    formats: Sequence[ReportFormat],
    settings: Settings,
    *,
    screenshots: bool = True,
    private_sites: bool = True,
    previous_sarif: Path | None = None,
) -> Report:
    """Write the reports of `scan` in `formats`.

    `private_sites` allows screenshots of private and loopback addresses. `previous_sarif` is the file of the previous
    upload, whose alerts stay open until they are rechecked.
    """
    if not formats:
        raise InvalidInputError("formats is empty. Name one or more of csv, html, markdown and sarif.")
    # All files are rendered from one open index, so that they agree even while the scan is running.
    with ExitStack() as stack:
        index = await anyio.to_thread.run_sync(lambda: stack.enter_context(open_index(scan)))
        summary = await anyio.to_thread.run_sync(compute_full_summary, index)
        has_screenshots = screenshots and "html" in formats
        images = await get_screenshots(scan, summary.top_fixes, settings, private_sites) if has_screenshots else {}
        paths, rows = await anyio.to_thread.run_sync(_write_reports, index, summary, formats, images, previous_sarif)
    notes = [] if summary.coverage.pages_audited else ["No page was audited, so nothing is ranked."]
    if missing_count := sum(not screenshot.image for screenshot in images.values()):
        notes.append(f"{missing_count} of the top fixes have no screenshot. The HTML report says why.")

    def build_reply(count: int) -> Report:
        omitted = [f"{len(rows) - count:,} more sites are ranked in the csv and html reports."] if rows[count:] else []
        return Report(
            **build_scan_fields(scan, *notes, *omitted),
            report_files=[str(path.absolute()) for path in paths],
            sites_ranked=len(rows),
            sites_not_scanned=summary.coverage.sites_not_scanned,
            leaderboard=[truncate_strings(row) for row in rows[:count]],
        )

    size_limit = REPLY_LIMIT - RESOURCE_URI_LENGTH * len(paths)
    return truncate_reply(build_reply, min(len(rows), MAX_LEADERBOARD_ROWS), size_limit)


def _write_reports(
    index: ResultIndex,
    summary: Summary,
    formats: Sequence[ReportFormat],
    screenshots: dict[str, FixScreenshot],
    previous_sarif: Path | None,
) -> tuple[list[Path], list[LeaderboardRow]]:
    directory, sites = index.scan.reports_dir, compute_site_coverage(index)
    leaderboards = compute_leaderboards(index, sites)
    paths = write_csv_reports(directory, leaderboards, sites) if "csv" in formats else []
    if "html" in formats:
        paths.append(write_html(directory / "report.html", index, summary, sites, leaderboards, screenshots))
    if "markdown" in formats:
        paths.append(write_markdown(directory / "report.md", summary, leaderboards))
    if "sarif" in formats:
        paths.append(write_sarif(directory / SARIF_FILE, index, summary, previous_sarif))
    axe = find_axe_leaderboard(leaderboards)
    return paths, [LeaderboardRow(**row) for row in axe.rows] if axe else []
