import csv
import json
import shutil
import subprocess
import sys
from collections import Counter

import anyio
import pytest

from cwac_mcp.browser.executables import is_root
from cwac_mcp.config.settings import Settings
from cwac_mcp.engines.cwac import egress, engine
from cwac_mcp.engines.cwac.checkout import Checkout
from cwac_mcp.engines.cwac.config import compute_thread_count, write_inputs
from cwac_mcp.engines.cwac.workspace import Workspace, remove_stale_workspaces
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, ScanPlan, Site, Viewport
from tests.support.checkouts import PLUGINS, FakeCheckout

SMALL, MEDIUM = (viewport.size_text for viewport in DEFAULT_VIEWPORTS)


class ScanHarness:
    """The stand-in loads no page, so these hosts are never contacted."""

    def __init__(self, cwac, directory, *urls, **plan):
        self.directory, self.progress, self.output = directory, [], []
        directory.mkdir()
        sites = tuple(Site(url=f"http://{url}", organisation='Te "Tari", Ltd') for url in urls)
        plan = ScanPlan(**{"audit_name": "a/b " * 20, "sites": sites, "audits": PLUGINS} | plan)
        settings = Settings(cwac_path=cwac.path, cwac_python=sys.executable)
        self._run = ScanRun("abcdef123456", plan, directory, settings, {}, self.progress.append, self.output.append)

    async def run(self):
        await engine.run_scan(self._run)
        return self

    async def wait_until_audited(self, page_count):
        while not self.progress or self.progress[-1].pages_audited < page_count:
            await anyio.sleep(0.02)

    async def cancel_after(self, page_count):
        async with anyio.create_task_group() as group:
            group.start_soon(self.run)
            await self.wait_until_audited(page_count)
            group.cancel_scope.cancel()

    def read_rows(self, name, *columns):
        with (self.directory / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
            return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


@pytest.fixture
def cwac(tmp_path):
    return FakeCheckout(tmp_path)


async def test_run_records_unaudited_pages_and_removes_workspace(cwac, tmp_path):
    hosts = ("ok.test/", "down.test/", "closed.test/", "timeout.test/", "filtered.test/")
    scan = await ScanHarness(cwac, tmp_path / "scan", *hosts).run()
    assert cwac.find_leftovers() == []
    assert sorted(scan.read_rows("page_outcomes", "url", "outcome", "reason")) == [
        ("http://closed.test/", "skipped", "robots.txt disallows it"),
        ("http://down.test/", "failed", "no response: ConnectionRefusedError: refused"),
        ("http://filtered.test/", "blocked", "a bot filter's challenge page"),
        ("http://filtered.test/two", "blocked", "a bot filter's challenge page"),
        *(
            (f"http://{page}", "audited", "")
            for page in ("ok.test/", "ok.test/two", "timeout.test/", "timeout.test/two")
        ),
    ]
    assert scan.read_rows("coverage_gaps", "url", "audit", "viewport_size", "kind", "reason") == [
        (f"http://timeout.test/{page}", "axe_core_audit", MEDIUM, "untested", "TimeoutException: script timeout")
        for page in ("", "two")
    ]
    cells = scan.read_rows("axe_core_audit", "organisation", "page_title", "html", "issue_id")
    assert cells == [('Te "Tari", Ltd', "'=1+1", '<img\nsrc="a">', "00000000e1")] * 6
    assert set(scan.read_rows("axe_core_audit_template_aware", "num_pages")) == {("2",)}
    last = scan.progress[-1]
    assert (last.pages_audited, last.pages_not_audited, last.pages_expected) == (4, 4, 4)
    assert last.sites_not_scanned == ("http://down.test/", "http://closed.test/", "http://filtered.test/")
    assert "Stand-in did http://ok.test/two" in scan.output
    assert "Starting test http://ok.test/" in (scan.directory / "cwac.log").read_text()
    assert json.loads((scan.directory / "config.json").read_text())["audit_name"].endswith("_abcdef123456")
    assert ("--no-sandbox" in cwac.read_launches()[0]["flags"]) == is_root()


async def test_run_fails_with_cause_if_no_page_is_audited(cwac, tmp_path):
    scan = ScanHarness(cwac, tmp_path / "scan", "down.test/")
    for _ in range(2):
        with pytest.raises(ScanFailedError, match=r"audited no page.*down\.test.*ConnectionRefusedError"):
            await scan.run()
    assert (len(cwac.read_launches()), scan.read_rows("page_outcomes", "outcome")) == (2, [("failed",)])
    assert cwac.find_leftovers() == []


async def test_crash_fails_scan_and_keeps_finished_sites(cwac, tmp_path):
    scan = ScanHarness(cwac, tmp_path / "scan", "ok.test/", "crash.test/")
    with pytest.raises(ScanFailedError, match=r"exit code 1.*LookupError: the stand-in broke"):
        await scan.run()
    assert scan.read_rows("pages_scanned", "base_url") == [("http://ok.test/",)]
    assert cwac.find_leftovers() == []


async def test_idle_timeout_kills_cwac(cwac, tmp_path, monkeypatch):
    scan = ScanHarness(cwac, tmp_path / "scan", "stall.test/")
    cwac.stall_path.touch()
    with pytest.RaisesGroup(pytest.RaisesExc(ScanFailedError, match="stopped responding")):
        async with anyio.create_task_group() as group:
            group.start_soon(scan.run)
            await scan.wait_until_audited(1)
            monkeypatch.setattr(engine, "IDLE_TIMEOUT_FACTOR", 0)
            monkeypatch.setattr(engine, "MIN_IDLE_TIMEOUT_SECONDS", 0)
    assert cwac.find_leftovers() == []


def test_remove_stale_workspaces_needs_only_scan_directory(cwac, tmp_path):
    """As after a restart of the machine, when no watcher is left."""
    workspace = Workspace.create_record(tmp_path, cwac.path, "name", "abcdef123456")
    workspace.config_file.touch()
    workspace.urls_directory.mkdir()
    (cwac.path / "results" / f"2030_{workspace.audit_name}").mkdir()
    (tmp_path / ".cwac-launch-damaged.json").write_text(json.dumps(vars(workspace) | {"token": "*"}))
    (unrelated := cwac.path / "results" / "2030-01_name").mkdir()
    (copy := tmp_path / "copy").mkdir()
    shutil.copy(workspace.record_path, copy)
    remove_stale_workspaces(copy)
    assert workspace.config_file.exists()
    remove_stale_workspaces(tmp_path)
    assert cwac.find_leftovers() == [unrelated]


async def test_cancelled_scan_keeps_complete_pages_and_resumes_unfinished_sites(cwac, tmp_path):
    scan = ScanHarness(cwac, tmp_path / "scan", "ok.test/", "last.test/inner/", "stall.test/", "last.test/")
    cwac.stall_path.touch()
    await scan.cancel_after(5)
    assert cwac.find_leftovers() == []
    assert set(Counter(scan.read_rows("axe_core_audit", "url")).values()) == {2}
    cwac.stall_path.unlink()
    await scan.run()
    # CWAC keeps one site's crawl out of another only if it is given both.
    expected_urls = ["http://last.test/inner/", "http://stall.test/", "http://last.test/"]
    assert [site["url"] for site in cwac.read_launches()[1]["sites"]] == expected_urls
    assert list(Counter(scan.read_rows("axe_core_audit", "url")).values()) == [2] * 8
    assert len(set(scan.read_rows("axe_core_audit", "audit_id"))) == 16
    assert len(scan.read_rows("page_outcomes", "url")) == scan.progress[-1].pages_audited == 8
    screenshots = {path.name: path.read_text() for path in (scan.directory / "screenshots").iterdir()}
    assert screenshots == dict(scan.read_rows("screenshot_audit", "screenshot", "url"))


async def test_single_page_sites_resume_with_remaining_pages(cwac, tmp_path):
    scan = ScanHarness(cwac, tmp_path / "scan", "a.test/1", "a.test/2", "crash.test/", max_links_per_domain=1)
    for _ in range(2):
        with pytest.raises(ScanFailedError):
            await scan.run()
    assert [site["url"] for site in cwac.read_launches()[1]["sites"]] == ["http://crash.test/"]
    assert scan.read_rows("reflow_audit", "base_url", "url") == [
        ("http://a.test", f"http://a.test/{n}") for n in (1, 2)
    ]


async def test_concurrent_scans_with_same_name_are_isolated(cwac, tmp_path):
    scans = [ScanHarness(cwac, tmp_path / name, f"{name}.test/") for name in ("one", "two")]
    async with anyio.create_task_group() as group:
        for scan in scans:
            group.start_soon(scan.run)
    assert [set(scan.read_rows("title_audit", "base_url")) for scan in scans] == [
        {("http://one.test/",)},
        {("http://two.test/",)},
    ]
    assert cwac.find_leftovers() == []


async def test_reflow_runs_at_320_px_when_no_viewport_is_that_wide(cwac, tmp_path):
    viewports = (DEFAULT_VIEWPORTS[1], Viewport(name="reflow", width=800, height=600))
    scan = await ScanHarness(cwac, tmp_path / "scan", "ok.test/", viewports=viewports).run()
    assert set(scan.read_rows("reflow_audit", "viewport_size")) == {(SMALL,)}
    assert set(scan.read_rows("axe_core_audit", "viewport_size")) == {(size.size_text,) for size in viewports}
    assert len(list((scan.directory / "screenshots").iterdir())) == 4


@pytest.mark.parametrize("source", ["", "'CHROME_EXTRA_ARGS'"])
def test_launcher_script_passes_browser_flags_for_older_checkout(cwac, tmp_path, monkeypatch, source):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (cwac.path / "src").mkdir()
    (cwac.path / "src" / "browser.py").write_text(source)
    workspace = Workspace.create_record(tmp_path, cwac.path, "name", "abcdef123456")
    workspace.temp_directory.mkdir()
    checkout = Checkout(cwac.path, sys.executable, shutil.which("echo"), "driver", {"audit_plugins": {}})
    proxy_flags = egress.build_proxy_flags("socks5://127.0.0.1:1")
    write_inputs(workspace, checkout, ScanPlan(audit_name="name", sites=(), audits=()), (), 30, proxy_flags)
    browser = json.loads(workspace.config_file.read_text())["chrome_binary_location"]
    flags = subprocess.check_output([browser, "--headless"], text=True).split()
    assert flags == [*([] if source else proxy_flags), "--headless"]


async def test_only_launch_for_private_sites_reaches_private_address(cwac, tmp_path, serve, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    private = serve({"/": "Private"})
    (tmp_path / "probe").write_text(private.url)
    scan = await ScanHarness(cwac, tmp_path / "scan", "ok.test/", "intranet.test/", "other.test/").run()
    launches = [([site["url"] for site in launch["sites"]], launch["probe"]) for launch in cwac.read_launches()]
    assert launches == [(["http://ok.test/", "http://other.test/"], None), (["http://intranet.test/"], "Private")]
    assert len(private.requests) == 1
    assert all("--proxy-server=socks5://127.0.0.1:" in launch["flags"] for launch in cwac.read_launches())
    assert len(set(scan.read_rows("title_audit", "page_id"))) == 6
    assert cwac.find_leftovers() == []


async def test_credentials_in_cwacs_files_are_redacted(cwac, tmp_path):
    scan = await ScanHarness(cwac, tmp_path / "scan", "token.test/").run()
    assert ("http://token.test/two?access_token=[redacted]", "audited") in scan.read_rows(
        "page_outcomes", "url", "outcome"
    )
    written = b"".join(path.read_bytes() for path in scan.directory.glob("*.*")) + str(scan.output).encode()
    assert b"5e1f7c02" not in written


async def test_titles_come_from_axe_rows_without_title_audit(tmp_path):
    cwac = FakeCheckout(tmp_path, plugins=["axe_core_audit"])
    scan = await ScanHarness(cwac, tmp_path / "scan", "ok.test/", audits=("axe_core_audit", "title_audit")).run()
    assert scan.read_rows("title_audit", "page_title", "viewport_size") == [("'=1+1", SMALL), ("'=1+1", MEDIUM)] * 2


async def test_config_keeps_older_keys_and_clears_filters(tmp_path):
    older = {"base_urls_crawl_path": "./old/", "nocrawl_mode": True, "filter_to_domains": ["x"], "reporting": {"a": 1}}
    cwac = FakeCheckout(tmp_path, **older)
    await ScanHarness(cwac, tmp_path / "scan", "ok.test/", audits=("title_audit",), max_links_per_domain=0).run()
    config = cwac.read_launches()[0]["config"]
    assert [config[key] for key in older] == [config["base_urls_visit_path"], False, [], {"a": 1}]
    assert (config["max_links_per_domain"], config["thread_count"], config["follow_robots_txt"]) == (10_000, 1, True)
    assert [key for key, plugin in config["audit_plugins"].items() if plugin["enabled"]] == ["title_audit"]


@pytest.mark.parametrize(
    ("sites", "cores", "gigabytes", "threads"), [(1, 8, 32, 1), (6, 2, 32, 4), (500, 8, 1, 2), (500, 2, 0, 1)]
)
def test_thread_count_is_limited_by_sites_cores_and_memory(sites, cores, gigabytes, threads):
    assert compute_thread_count(sites, cores, gigabytes * 2**30) == threads
