"""Time every tool and subcommand on small and large input, side by side in one run.

    python -m benchmarks.interfaces [--scans 1000] [--rows 100000] [--repeat 3] [--only tools|commands]

Small is an output directory with one scan of the demo sites. Large has many scans, and the newest has many rows.
Each time is also given over a floor: for a command, starting Python; for the server's start, starting an empty FastMCP
server; for a tool, a call to that empty server; for an optional audit, a default scan.
axe_panel_scan is left out, since it needs Deque's extension.
"""

import argparse
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import anyio
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from cwac_mcp.config.templates import load_template
from cwac_mcp.demo import serve_demo
from cwac_mcp.results import formats
from cwac_mcp.services.launcher import generate_scan_id
from tests.support.mcp import run_cli, start_stdio_server
from tests.support.scan_directories import create_scan_directory

EMPTY_SERVER = """
from fastmcp import FastMCP
mcp = FastMCP("empty")
mcp.tool(lambda: 0, name="nothing")
mcp.run("stdio", show_banner=False, log_level="ERROR")
"""
FORMATS = ("csv", "html", "markdown", "sarif")
PAGES_PER_SITE = 50
ROWS_PER_PAGE = 20


class Stopwatch:
    def __init__(self):
        self.times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.size = "small"

    @contextmanager
    def __call__(self, name):
        start = time.perf_counter()
        yield
        self.times[name][self.size].append(time.perf_counter() - start)

    def print_timings(self):
        """Print the medians. A tool's first call is shown separately: it may load a library or build an index."""
        print(f"{'ms':44}{'small':>8}{'/floor':>8}{'large':>8}{'/small':>8}{'first small':>13}{'first large':>13}")
        floors: dict[str, float] = {}
        for name, sizes in sorted(self.times.items(), key=lambda item: item[0].partition(":")[0]):
            small, large = (statistics.median(sizes[size][1:] or sizes[size]) for size in ("small", "large"))
            floor = floors.setdefault(name.partition(":")[0], small)
            firsts = "".join(f"{sizes[size][0] * 1000:13,.0f}" for size in ("small", "large"))
            print(f"{name:44}{small * 1000:8,.0f}{small / floor:8.1f}{large * 1000:8,.0f}{large / small:8.1f}{firsts}")


def run_command(output, *arguments):
    done = run_cli(output, *arguments)
    if done.returncode:
        sys.exit(f"{arguments} failed: {done.stderr}")
    return done.stdout


def write_large_scans(output, small_directory, scans, rows):
    """Write `scans` scans to `output`, and return the id of the last, which has `rows` copies of demo findings."""
    for age in range(1, scans):
        create_scan_directory(output, generate_scan_id(), days_old=age / 24)
    directory = create_scan_directory(output, generate_scan_id(), pages_audited=rows // ROWS_PER_PAGE)
    with (small_directory / formats.AXE.file_name).open(encoding=formats.ENCODING, newline="") as file:
        findings = [row for row in csv.DictReader(file) if row["num_issues"] != "0"]
    with (directory.path / formats.AXE.file_name).open("w", encoding=formats.ENCODING, newline="") as file:
        writer = csv.DictWriter(file, formats.AXE.columns)
        writer.writeheader()
        for number in range(rows):
            page = number // ROWS_PER_PAGE
            site = f"https://site{page // PAGES_PER_SITE}.example/"
            page_cells = {"organisation": site, "base_url": site, "url": f"{site}{page}", "page_id": page}
            finding = findings[number % len(findings)]
            id_cells = {"audit_id": f"{page}_{len(finding['viewport_size'])}", "issue_id": f"{number:010x}"}
            writer.writerow(finding | page_cells | id_cells | {"target": f"/html/body/p[{number % ROWS_PER_PAGE + 1}]"})
    return directory.read_manifest().scan_id


def time_commands(stopwatch, output, scan_id, url):
    with stopwatch("command: python -c pass"):
        subprocess.run([sys.executable, "-c", "pass"], check=True)
    for line in (
        *("--help", "list", "list --limit 1000", "status ID", "cancel ID", "resume ID", "prune --keep 5000"),
        *("summary ID", "results ID", "compare ID ID", "baseline ID FILE"),
        *(f"report ID --format {name}" for name in FORMATS),
        *("doctor", "analyze URL", "scan URL --max-pages 1"),
    ):
        substitutions = {"ID": scan_id, "URL": url, "FILE": output / "baseline.json"}
        with stopwatch(f"command: {line}"):
            run_command(output, *(substitutions.get(word, word) for word in line.split()))


async def time_starts(stopwatch, output):
    """Time the start of each server up to its list of tools. Closing it is not timed."""
    async with AsyncExitStack() as servers:
        with stopwatch("start: an empty server"):
            transport = StdioTransport(sys.executable, ["-c", EMPTY_SERVER], keep_alive=False)
            empty = await servers.enter_async_context(Client(transport))
            await empty.list_tools()
        await empty.call_tool("nothing")
        with stopwatch("tool: an empty tool"):
            await empty.call_tool("nothing")
        with stopwatch("start: cwac-mcp"):
            await (await servers.enter_async_context(start_stdio_server(output))).client.list_tools()


async def time_tools(stopwatch, server, scan_id, url):
    async def call(tool, label="", **arguments):
        with stopwatch(f"tool: {tool} {label}"):
            return await server.call_tool(tool, **arguments)

    await call("cwac_list_scans")
    for tool in ("cwac_scan_status", "cwac_get_summary", "cwac_get_results"):
        await call(tool, scan_id=scan_id)
    await call("cwac_get_results", "filtered", scan_id=scan_id, impact="critical", offset=2)
    await call("cwac_compare_scans", before_scan_id=scan_id, after_scan_id=scan_id)
    for name in FORMATS:
        await call("cwac_generate_report", name, scan_id=scan_id, formats=[name])

    issue = (await call("analyze", url=url))["issues"][0]["elements"][0]
    await call("remediate", issues=[{"issueId": issue["issueId"], "text": "Search"}])
    if sys.platform == "linux":  # Elsewhere the live browser would be the user's own.
        endpoint = (await call("axe_browser_start", url=url, port=0, headless=True))["cdpEndpoint"]
        try:
            await call("analyze", "cdpEndpoint", cdpEndpoint=endpoint)
        finally:
            await call("axe_browser_stop")

    started = (await call("cwac_scan", urls=[url]))["scan_id"]
    await call("cwac_cancel_scan", scan_id=started)
    await call("cwac_resume_scan", scan_id=started)
    await server.wait_for_scan(started)
    optional = [key for key, on in load_template("default").plugins.items() if not on]
    for plugins in [{}, *({key: True} for key in optional)]:
        with stopwatch(f"scan of one page: {next(iter(plugins), 'default')}"):
            status = await server.run_scan(urls=[url], max_links_per_domain=1, plugins=plugins)
        assert status["status"] == "complete", status


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", choices=("tools", "commands"))
    options, stopwatch = parser.parse_args(), Stopwatch()
    with tempfile.TemporaryDirectory() as temporary_directory, serve_demo() as sites:
        # The live browser must not use the user's own profile.
        os.environ["XDG_DATA_HOME"] = temporary_directory
        url, outputs = sites[-1]["url"], {size: Path(temporary_directory, size) for size in ("small", "large")}
        demo = json.loads(run_command(outputs["small"], "scan", "--demo", "--json"))
        shutil.rmtree(Path(demo["results_dir"], "reports"))
        large_id = write_large_scans(outputs["large"], Path(demo["results_dir"]), options.scans, options.rows)
        for stopwatch.size, scan_id in (("small", demo["scan_id"]), ("large", large_id)):
            output = outputs[stopwatch.size]
            if options.only != "commands":
                async with start_stdio_server(output) as server:
                    for _ in range(options.repeat):
                        await time_starts(stopwatch, output)
                        await time_tools(stopwatch, server, scan_id, url)
            if options.only != "tools":
                for _ in range(options.repeat):
                    time_commands(stopwatch, output, scan_id, url)
    stopwatch.print_timings()


if __name__ == "__main__":
    anyio.run(main)
