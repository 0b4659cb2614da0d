"""What a summary and a filtered page cost on a very large scan, beside one plain `pandas.read_csv` of its axe file.

Run: python -m benchmarks.large_results [--rows 1000000]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import anyio

from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import ScanPlan, Site
from cwac_mcp.replies import REPLY_LIMIT
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Manifest, ScanDirectory, ScanState, get_current_time
from cwac_mcp.results.rows import PageRowWriter
from cwac_mcp.results.rule_record import record_playwright_rules
from cwac_mcp.results.writer import ResultWriter
from cwac_mcp.rules.catalog import CATALOG
from tests.support.mcp import build_environment, start_stdio_server

SCAN_ID = "2027-01-01_00-00-00_large"
TARGET = 0.1
REPEATS = 3
PAGES_PER_SITE = 20
FINDINGS_PER_VIEWPORT = 50
SECTORS = ("Health", "Education", "Justice", "Transport", "Environment", "Local government")
MESSAGE = "Ensure that the element meets what the rule asks of it, in each state and at each size that is tested"
"""As long as a message of axe, so that a row has a realistic size."""
RULES = [CATALOG[rule_id].rule for rule_id in ("color-contrast", "image-alt", "link-name", "meta-viewport")]
QUERIES: dict[str, tuple[str, dict[str, object]]] = {
    "summary": ("cwac_get_summary", {}),
    "page by impact": ("cwac_get_results", {"impact": "critical", "offset": 5000}),
    "last page": ("cwac_get_results", {"audit_type": "axe", "offset": 999_990}),
    "page by rule and URL": ("cwac_get_results", {"rule": "link-name", "url": "agency-2"}),
}
READ_CSV = (
    "import pandas, sys, time; start, cpu = time.perf_counter(), time.process_time(); pandas.read_csv(sys.argv[1]); "
    "print(time.perf_counter() - start, time.process_time() - cpu)"
)


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def write_scan(directory: Path, rows: int) -> None:
    """Write a scan of `rows` findings to `directory`. Half of a page's findings repeat across its site."""
    rng = random.Random(1)
    site_count = max(1, rows // (PAGES_PER_SITE * FINDINGS_PER_VIEWPORT * 2))
    sites = tuple(
        Site(url=f"https://agency-{n}.example/", organisation=f"Agency {n // 2}", sector=SECTORS[n // 2 % len(SECTORS)])
        for n in range(site_count)
    )
    plan = ScanPlan(audit_name="large", sites=sites, audits=(formats.AXE.name,))
    directory.mkdir(parents=True)
    writer = ResultWriter(directory)
    record_playwright_rules(directory, plan)
    row_writer = PageRowWriter(writer, plan, AUDITS)
    for number, site in enumerate(sites):
        for page in range(PAGES_PER_SITE):
            url = f"{site.url}services/topic-{page}/"
            audit_result = AuditResult(findings=list(_generate_findings(rng, page)))
            reports = [AuditReport(formats.AXE.name, viewport, audit_result) for viewport in plan.viewports]
            result = PageResult(url, url, "audited", title=f"Topic {page} | {site.organisation}", reports=reports)
            row_writer.add_page(site, result, number * PAGES_PER_SITE + page, site.url)
        row_writer.add_site(site, PAGES_PER_SITE)
        writer.commit()
    manifest = Manifest(
        scan_id=SCAN_ID,
        audit_name="large",
        scan_mode="playwright",
        engine_reason="",
        started_at=get_current_time(),
        site_count=site_count,
    )
    for content in (plan, ScanState(status="complete"), manifest):
        ScanDirectory(directory).write_metadata(content)


def _generate_findings(rng: random.Random, page: int) -> Iterator[Finding]:
    for index in range(FINDINGS_PER_VIEWPORT):
        rule = RULES[max(0, index % 6 - 2)]
        text = rng.randrange(10**9) if index % 2 else index
        html = f'<a class="card-link part{index % 7}" href="/news/{text}/">What the item numbered {text} has to say</a>'
        target = f"//main[@id='content']/div[{page + 2}]/ul/li[{index + 1}]/a"
        colors = {"fgColor": f"#{8 + index % 2}88888", "bgColor": "#ffffff", "contrastRatio": 3.54}
        evidence = {"message": MESSAGE, "checks": {rule.id: colors if rule is RULES[0] else None}}
        yield Finding(rule, ElementLocation(target, html, "main#content > div.cards > ul > li.card"), evidence)


def run_process(output_dir: Path, *arguments: str) -> ResourceUsage:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], env=build_environment(output_dir), stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return ResourceUsage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes, output)


def build_command(tool: str, arguments: dict[str, object]) -> list[str]:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()]
    return ["-m", "cwac_mcp", tool.removeprefix("cwac_get_"), SCAN_ID, *flags, "--json"]


async def time_warm_server(output_dir: Path) -> tuple[dict[str, float], int]:
    """Return the seconds of each repeated query, and the length of the longest reply of any tool."""
    seconds, lengths = {}, []
    async with start_stdio_server(output_dir) as server:
        for name, (tool, arguments) in QUERIES.items():
            times = []
            for _ in range(REPEATS + 1):
                start = time.perf_counter()
                lengths.append(len(json.dumps(await server.call_tool(tool, scan_id=SCAN_ID, **arguments))))
                times.append(time.perf_counter() - start)
            seconds[name] = min(times[1:])
        for tool, arguments in (
            ("cwac_get_results", {"scan_id": SCAN_ID, "limit": 10**6}),
            (
                "cwac_generate_report",
                {"scan_id": SCAN_ID, "formats": ["csv", "html", "markdown", "sarif"], "pictures": False},
            ),
            ("cwac_compare_scans", {"before_scan_id": SCAN_ID, "after_scan_id": SCAN_ID, "limit": 100}),
        ):
            start = time.perf_counter()
            lengths.append(len(json.dumps(await server.call_tool(tool, **arguments))))
            print(f"  {tool}, with its largest reply: {time.perf_counter() - start:.1f} s, {lengths[-1]:,} characters")
    return seconds, max(lengths)


def measure_queries(rows: int) -> bool:
    """Time QUERIES on a scan of `rows` findings, and return whether the server met its targets."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_dir = Path(temporary_directory)
        write_scan(output_dir / SCAN_ID, rows)
        axe_file = output_dir / SCAN_ID / formats.AXE.file_name
        plain = run_process(output_dir, "-c", READ_CSV, str(axe_file))
        plain_seconds, plain_cpu = map(float, plain.output.split())
        first = run_process(output_dir, *build_command(*QUERIES["summary"]))
        print(f"{json.loads(first.output)['total_issues']:,} rows, {axe_file.stat().st_size / 2**20:,.0f} MB")
        print(f"  pandas.read_csv: {plain_seconds:.2f} s ({plain_cpu:.2f} s of CPU), {plain.megabytes:,.0f} MB")
        print(f"  first summary:   {first.seconds:.2f} s ({first.cpu_seconds:.2f} s of CPU), {first.megabytes:,.0f} MB")
        served, longest = anyio.run(time_warm_server, output_dir)
        start_up = min(run_process(output_dir, "-m", "cwac_mcp", "list").seconds for _ in range(REPEATS))
        print(f"  the command line's start-up, as the list command: {start_up:.2f} s")
        for name, query in QUERIES.items():
            cost = min(
                (run_process(output_dir, *build_command(*query)) for _ in range(REPEATS)),
                key=lambda cost: cost.seconds,
            )
            print(
                f"  repeated {name}: server {served[name]:.3f} s ({served[name] / plain_seconds:.3f} of read_csv), "
                f"command line {cost.seconds:.2f} s ({cost.seconds / plain_seconds:.3f})"
            )
        print(f"  longest reply: {longest:,} of {REPLY_LIMIT:,} characters")
        return max(served.values()) <= TARGET * plain_seconds and longest <= REPLY_LIMIT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    measure_queries(rows // 10)
    if not measure_queries(rows):
        sys.exit(f"At {rows:,} rows, a reply was too long, or a repeated call cost over {TARGET} of read_csv.")


if __name__ == "__main__":
    main()
