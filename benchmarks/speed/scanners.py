"""The scanners that are timed. Each returns its resource usage, and its axe findings where they can be compared."""

import ast
import csv
import json
import os
import shutil
import sys
import tempfile
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import anyio
import psutil

from benchmarks.speed.loops import TABS
from benchmarks.speed.meter import ResourceUsage, measure_resources
from cwac_mcp.browser.executables import find_browser, is_root
from cwac_mcp.config.settings import load_settings
from cwac_mcp.engines.cwac.checkout import validate_checkout
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.results import cells, formats
from tests.support.mcp import start_stdio_server

Findings = Counter[tuple[str, int, str, str]]
"""URL, viewport width, rule and the element's HTML as CWAC cuts it."""


@dataclass
class ScanRun:
    usage: ResourceUsage
    findings: Findings | None = None
    pages: list[str] | None = None


def _build_finding_key(url: str, width: int, rule: str, html: str) -> tuple[str, int, str, str]:
    return url, width, rule, html[: formats.HTML_CELL_LENGTH]


def _read_results(usage: ResourceUsage, directory: Path) -> ScanRun:
    def read_rows(table: formats.Table) -> list[dict[str, str]]:
        if not (directory / table.file_name).exists():  # CWAC writes none when axe finished on no page.
            return []
        with (directory / table.file_name).open(encoding=formats.ENCODING, newline="") as file:
            return list(csv.DictReader(file))

    findings = Counter(
        _build_finding_key(
            row["url"], ast.literal_eval(row["viewport_size"])["width"], row["id"], cells.unescape(row["html"])
        )
        for row in read_rows(formats.AXE)
        if row["num_issues"] != "0"
    )
    return ScanRun(usage, findings, sorted({row["url"] for row in read_rows(formats.AUDIT_LOG)}))


async def run_cwac_mcp(urls: list[str], **request: Any) -> ScanRun:
    """Scan `urls` through MCP, timed until the status is `complete`. The memory includes the server's."""
    with tempfile.TemporaryDirectory() as output:
        async with start_stdio_server(output, log_file=Path(os.devnull)) as server:
            with measure_resources() as usage:
                status = await server.run_scan(urls=urls, engine="playwright", **{"max_links_per_domain": 1, **request})
        if status["status"] != "complete":
            raise SystemExit(f"The scan ended {status['status']}: {status['error']}")
        return _read_results(usage, Path(status["results_dir"]))


async def run_cwac(sites: list[str], pages_per_site: int) -> ScanRun:
    """Scan `sites` with CWAC. Only the page limit, the use of HTTP and the browser path differ from its defaults."""
    checkout = validate_checkout(load_settings())
    name = f"bench_{uuid.uuid4().hex[:8]}"
    sites_directory, config = checkout.path / "base_urls" / name, checkout.path / "config" / f"{name}.json"
    changes = {
        "audit_name": name,
        "max_links_per_domain": pages_per_site,
        "only_allow_https": False,
        "base_urls_visit_path": f"./base_urls/{name}/",
        "chrome_binary_location": str(checkout.browser),
        "chrome_driver_location": str(checkout.driver),
    }
    sites_directory.mkdir()
    try:
        (sites_directory / "sites.csv").write_text(
            "organisation,url,sector\n" + "".join(f"Site,{url},All\n" for url in sites)
        )
        config.write_text(json.dumps(checkout.defaults | changes))
        env = os.environ | {"CHROME_EXTRA_ARGS": "--no-sandbox" if is_root() else ""}
        with measure_resources() as usage:
            async with await anyio.open_process(
                [checkout.python, "-u", "cwac.py", config.name],
                cwd=checkout.path,
                env=env,
                stdout=DEVNULL,
                stderr=DEVNULL,
            ) as process:
                child_processes: set[psutil.Process] = set()
                while process.returncode is None:
                    child_processes |= set(psutil.Process().children(recursive=True))
                    with anyio.move_on_after(2):
                        await process.wait()
        for browser in filter(psutil.Process.is_running, child_processes):
            browser.kill()
        return _read_results(usage, next((checkout.path / "results").glob(f"*_{name}")))
    finally:
        config.unlink(missing_ok=True)
        for directory in (sites_directory, *(checkout.path / "results").glob(f"*_{name}")):
            shutil.rmtree(directory)


async def run_playwright_loop(kind: str, urls: list[str]) -> ScanRun:
    with measure_resources() as usage:
        done = await anyio.run_process(
            [sys.executable, "-m", "benchmarks.speed.loops", kind], input="\n".join(urls).encode(), stderr=None
        )
    return ScanRun(
        usage, None if kind == "floor" else Counter(_build_finding_key(*row[:4]) for row in json.loads(done.stdout))
    )


async def run_pa11y(urls: list[str]) -> ScanRun:
    """Scan `urls` with pa11y-ci. Its findings are not compared: it has its own axe-core, and fails review items."""
    launch = {"executablePath": find_browser(None), "headless": "shell", "args": ["--no-sandbox"] if is_root() else []}
    config = {
        "defaults": {"runners": ["axe"], "concurrency": TABS, "timeout": 300_000, "chromeLaunchConfig": launch},
        "urls": [
            {"url": url, "viewport": {"width": viewport.width, "height": viewport.height}}
            for url in urls
            for viewport in DEFAULT_VIEWPORTS
        ],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        command = [str(Path(__file__).parent / "node_modules/.bin/pa11y-ci"), "--config", file.name]
        with measure_resources() as usage:
            done = await anyio.run_process(command, check=False)
    if b"Failed to run" in done.stdout or done.returncode not in (0, 2):
        raise SystemExit(f"pa11y-ci did not run every page: {done.stderr.decode()[-500:]}")
    return ScanRun(usage)
