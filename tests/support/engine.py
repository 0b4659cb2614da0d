"""Runs the Playwright engine in this process, with real browsers or a fake worker."""

import csv
import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from cwac_mcp.config.settings import Settings
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.engines.playwright import engine
from cwac_mcp.model.finding import ElementLocation, Finding, Rule
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, ScanPlan, Site
from cwac_mcp.results.cells import unescape
from cwac_mcp.workers.interface import PageTaskResult, WorkerCapacity

RULE = Rule("image-alt", "critical", "Images need alt text", "A description", "https://example.org/", ("wcag2a",))


@dataclass
class EngineScan:
    directory: Path
    plan: ScanPlan
    logins: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    output: list = field(default_factory=list)
    progress: list = field(default_factory=list)

    async def run(self, provider=None):
        self.directory.mkdir(exist_ok=True)
        settings = Settings(**self.settings)
        run = ScanRun("id", self.plan, self.directory, settings, self.logins, self.progress.append, self.output.append)
        await (engine.coordinate_scan(run, provider) if provider else engine.run_scan(run))
        return self

    async def run_until(self, page_count, provider=None):
        """Run the scan, and cancel it once `page_count` audited pages are committed."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.run, provider)
            while not (self.progress and self.progress[-1].pages_audited >= page_count):
                await anyio.sleep(0.005)
            tasks.cancel_scope.cancel()
        return self

    def get_rows(self, table, **expected_cells):
        return [row for row in read_rows(self.directory / f"{table}.csv") if expected_cells.items() <= row.items()]

    def get_outcomes(self, base_url):
        """Return "outcome: reason" by path, for the URLs of `base_url`."""
        rows = self.get_rows("page_outcomes", base_url=base_url)
        outcomes = {get_path(row["url"]): f"{row['outcome']}: {row['reason']}".removesuffix(": ") for row in rows}
        assert len(outcomes) == len(rows), "a URL has two rows"
        return outcomes

    def get_audited_paths(self, base_url):
        return sorted(get_path(row["url"]) for row in self.get_rows("audit_log", base_url=base_url))


def build_plan(*sites, **options):
    sites = [Site(url=site) if isinstance(site, str) else site for site in sites]
    defaults = {"audit_name": "test", "audits": ("axe_core_audit",), "viewports": DEFAULT_VIEWPORTS[1:]}
    return ScanPlan(sites=sites, **defaults | options)


def get_path(url):
    return "/" + url.split("/", 3)[3]


def read_rows(path):
    if not path.exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{column: unescape(cell) for column, cell in row.items()} for row in csv.DictReader(file)]


def read_all_rows(directory):
    """Return the rows of each table in `directory` as a multiset, except progress.csv, which has timestamps."""
    tables = [path for path in directory.glob("*.csv") if path.name != "progress.csv"]
    return {path.name: Counter(tuple(row.values()) for row in read_rows(path)) for path in tables}


class FakeWorkerProvider:
    """A provider that is also its one worker, with no browser. `links(url)` returns links or a PageResult."""

    def __init__(self, links, *, cores=2, seed=0, seconds=0.003, findings=1):
        self.capacity = WorkerCapacity.from_resources(cores, 1 << 40)
        self.workers = [self]
        self.started = []
        self.open_sessions = set()
        self.running = Counter()
        self.max_site_concurrency = 0
        self._links, self._random, self._seconds, self._findings = links, random.Random(seed), seconds, findings

    async def provide_workers(self, on_change):
        await anyio.sleep_forever()

    def get_idle_timeout(self):
        return 0.05

    async def run_task(self, task, on_loaded):
        url = task.job.url
        self.started.append((url, anyio.current_time()))
        self.open_sessions.add(task.session_id)
        self.running[task.session_id] += 1
        self.max_site_concurrency = max(self.max_site_concurrency, self.running[task.session_id])
        response = self._links(url)
        response = await response if hasattr(response, "__await__") else response
        on_loaded()
        await anyio.sleep(self._random.random() * self._seconds)
        self.running[task.session_id] -= 1
        if isinstance(response, PageResult):
            return PageTaskResult(response)
        findings = [
            Finding(RULE, ElementLocation(f"//img[{n}]", f'<img src="{n}.png">')) for n in range(self._findings)
        ]
        reports = [AuditReport("axe_core_audit", viewport, AuditResult(findings)) for viewport in task.job.viewports]
        return PageTaskResult(PageResult(url, url, "audited", status=200, links=response, reports=reports))

    async def close_idle_tabs(self, session_id):
        pass

    async def close_session(self, session_id):
        self.open_sessions.discard(session_id)
