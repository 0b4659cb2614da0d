"""What one poll of a running scan's summary costs at 16,000 rows and at 160,000, after one page was committed.

Run: python -m benchmarks.summary_polling
"""

import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.large_results import SCAN_ID, write_scan
from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.results import formats
from cwac_mcp.results.rows import PageRowWriter
from cwac_mcp.results.writer import ResultWriter
from cwac_mcp.rules.catalog import CATALOG
from cwac_mcp.services.registry import ScanRegistry

ROW_COUNTS = (16_000, 160_000)
POLL_COUNT = 21
MAX_RATIO = 1.5
RULE = CATALOG["image-alt"].rule


def measure_poll(row_count: int) -> float:
    """Return the median CPU seconds of a poll of a scan that has `row_count` rows."""
    findings = [Finding(RULE, ElementLocation(f"/html/body/img[{n}]", f'<img src="{n}.png">')) for n in range(50)]
    with tempfile.TemporaryDirectory() as directory:
        write_scan(Path(directory, SCAN_ID), row_count)
        scan = replace(ScanRegistry(Settings(cwac_output_dir=Path(directory))).get_scan(SCAN_ID), status="running")
        assert scan.plan
        writer, site = ResultWriter(scan.results_dir), scan.plan.sites[0]
        reports = [AuditReport(formats.AXE.name, size, AuditResult(findings)) for size in scan.plan.viewports]
        summarize_scan(scan)
        durations = []
        for number in range(POLL_COUNT):
            url = f"{site.url}new/{number}"
            result = PageResult(url, url, "audited", reports=reports)
            PageRowWriter(writer, scan.plan, AUDITS).add_page(site, result, row_count + number, site.url)
            writer.commit()
            started_at = time.process_time()
            summary = summarize_scan(scan)
            durations.append(time.process_time() - started_at)
        assert summary.total_issues == row_count + POLL_COUNT * len(findings) * len(reports)
        return statistics.median(durations)


def main() -> None:
    small, large = durations = [measure_poll(row_count) for row_count in ROW_COUNTS]
    for row_count, seconds in zip(ROW_COUNTS, durations, strict=True):
        print(f"{row_count:,} rows: {seconds * 1000:.0f} ms of CPU for each poll")
    print(f"Ratio: {large / small:.2f}")
    if large / small > MAX_RATIO:
        sys.exit(f"The ratio is above {MAX_RATIO}.")


if __name__ == "__main__":
    main()
