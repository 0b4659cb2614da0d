"""Site scans through the real server, over stdio."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import anyio
import psutil
import pytest

from tests.support.mcp import start_stdio_server
from tests.support.sites import BAD_IMAGE, Site, build_page

SECRET = "s3cret-c00kie-value"
COOKIES = [{"name": "session", "value": SECRET}]


class BlockingSite(Site):
    """Two pages with a bad image each. The second does not answer until `release` is set."""

    def __init__(self):
        self.release = threading.Event()
        self.cookies = set()
        super().__init__({"/": build_page(f'{BAD_IMAGE}<a href="/two">Two</a>'), "/two": self._serve_second_page})

    def _serve_second_page(self, request):
        self.release.wait(200)
        self.cookies.add(request.headers["Cookie"])
        return build_page(BAD_IMAGE, title=f"For {request.headers['Cookie']}")


@pytest.fixture
def site():
    blocking_site = BlockingSite()
    yield blocking_site
    blocking_site.release.set()
    blocking_site.close()


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("scans")


@pytest.fixture(scope="module")
async def server(output):
    settings = {"CWAC_MAX_SCANS": 1, "LOG_LEVEL": "debug", "BROWSER_TIMEOUT_MS": 200_000}
    async with start_stdio_server(output, log_file=output / "server.log", **settings) as started:
        yield started


async def wait_for_first_page(server, scan_id):
    """Return the scan's process, once it is blocked on the second page."""
    while not (status := await server.call_tool("cwac_scan_status", scan_id=scan_id, wait_seconds=0.3))[
        "pages_audited"
    ]:
        assert status["status"] == "running", status
    return psutil.Process(json.loads(Path(status["results_dir"], "state.json").read_text())["pid"])


async def test_scan_survives_server_exit_and_is_readable_from_another(server, output, site):
    async with start_stdio_server(output, mode="legacy", BROWSER_TIMEOUT_MS=200_000) as first:
        started = await first.call_tool(
            "cwac_scan", urls=[{"url": site.url, "organisation": "Agency"}], template="quick"
        )
        assert (started["status"], started["scan_mode"]) == ("running", "playwright")
        assert "CWAC_PATH is not set" in started["engine_reason"]
        await wait_for_first_page(first, started["scan_id"])
        os.killpg(os.getpgid(first.process.pid), signal.SIGKILL)

    progress = []

    async def on_progress(done, total, message):
        progress.append(done)
        site.release.set()

    arguments = {"scan_id": started["scan_id"][:6], "wait_seconds": 120}
    status = (await server.client.call_tool("cwac_scan_status", arguments, progress_handler=on_progress)).data
    assert (status.status, status.pages_audited, status.error) == ("complete", 2, None)
    assert progress[0] == 1
    assert (await server.call_tool("cwac_get_results", scan_id="latest", rule="image-alt"))["total"] == 2
    assert (await server.call_tool("cwac_get_summary", scan_id="latest"))["total_issues"] == 2
    [row] = (await server.call_tool("cwac_generate_report", scan_id="latest", formats=["csv"]))["leaderboard"]
    assert (row["organisation"], row["num_pages_scanned"]) == ("Agency", 2)
    [listed] = (await server.call_tool("cwac_list_scans", limit=1))["scans"]
    assert (listed["scan_id"], listed["status"]) == (started["scan_id"], "complete")


async def test_killed_scan_is_interrupted_and_resume_requires_secret(server, output, site):
    scan_id = (await server.call_tool("cwac_scan", urls=[site.url], template="quick", cookies=COOKIES))["scan_id"]
    process = await wait_for_first_page(server, scan_id)
    assert SECRET not in str([process.cmdline(), process.environ()])
    process.kill()
    status = await server.wait_for_scan(scan_id)
    assert (status["status"], status["resumable"]) == ("interrupted", True)

    site.release.set()
    assert "needs `cookies`" in await server.get_tool_error("cwac_resume_scan", scan_id=scan_id)
    assert "needs `cookies`" in await server.get_tool_error("cwac_scan", rescan_of=scan_id)
    await server.call_tool("cwac_resume_scan", scan_id=scan_id, cookies=COOKIES)
    status = await server.wait_for_scan(scan_id)
    assert (status["status"], status["pages_audited"]) == ("complete", 2)
    assert (await server.call_tool("cwac_get_summary", scan_id=scan_id))["total_issues"] == 2

    site.routes |= {"/": build_page('<a href="/new">New</a>'), "/new": build_page(BAD_IMAGE)}
    rescan = await server.run_scan(rescan_of=scan_id, cookies=COOKIES)
    results = (await server.call_tool("cwac_get_results", scan_id=rescan["scan_id"]))["results"]
    assert (rescan["pages_audited"], [result["url"] for result in results]) == (2, [f"{site.url}two"])

    assert site.cookies == {f"session={SECRET}"}
    assert SECRET not in await server.get_tool_error(
        "cwac_scan", urls=[site.url], before=[{"action": "fill", "value": SECRET}]
    )
    assert not [path for path in output.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


async def test_second_scan_is_queued_and_cancel_kills_browser(server, site):
    first = await server.call_tool("cwac_scan", urls=[site.url], template="quick")
    second = await server.call_tool("cwac_scan", urls=[site.url], template="quick", deadline_hours=1e-6)
    assert (first["waiting"], second["status"], second["waiting"]) == (False, "running", True)
    process = await wait_for_first_page(server, first["scan_id"])
    browsers = process.children(recursive=True)
    assert (await server.call_tool("cwac_scan_status", scan_id=second["scan_id"]))["waiting"]

    status = await server.call_tool("cwac_cancel_scan", scan_id=first["scan_id"])
    assert (status["status"], status["pages_audited"], status["resumable"]) == ("cancelled", 1, True)
    with anyio.fail_after(60):
        while any(map(_is_alive, browsers)):
            await anyio.sleep(0.1)

    status = await server.wait_for_scan(second["scan_id"])
    assert (status["status"], status["waiting"]) == ("interrupted", False)
    assert "deadline" in status["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limit on the size of files")
async def test_scan_is_resumable_after_full_disk(server, site):
    scan_id = (await server.call_tool("cwac_scan", urls=[site.url], template="quick"))["scan_id"]
    (await wait_for_first_page(server, scan_id)).rlimit(psutil.RLIMIT_FSIZE, (800, 800))
    site.release.set()
    status = await server.wait_for_scan(scan_id)
    assert status["status"] == "interrupted"
    assert "disk is full" in status["error"]
    await server.call_tool("cwac_resume_scan", scan_id=scan_id)
    assert (await server.wait_for_scan(scan_id))["status"] == "complete"
    assert (await server.call_tool("cwac_get_summary", scan_id=scan_id))["total_issues"] == 2


async def test_sigterm_interrupts_scan(server, site):
    scan_id = (await server.call_tool("cwac_scan", urls=[site.url], template="quick"))["scan_id"]
    (await wait_for_first_page(server, scan_id)).terminate()
    status = await server.wait_for_scan(scan_id)
    assert (status["status"], status["resumable"]) == ("interrupted", True)


async def test_errors_name_the_cause(server):
    assert "There is no scan 'nope'" in await server.get_tool_error("cwac_scan_status", scan_id="nope")
    assert "a path" in await server.get_tool_error("cwac_cancel_scan", scan_id="../x")
    assert "wait_seconds: Input should be less" in await server.get_tool_error(
        "cwac_scan_status", scan_id="a", wait_seconds=121
    )
    assert "url: is not a known name" in await server.get_tool_error("cwac_scan", url="localhost")


async def test_instructions_cover_both_workflows_and_tools_have_schemas(server):
    assert len(server.client.instructions) < 2048
    tools = await server.client.list_tools()
    for name in ("cwac_scan", "cwac_scan_status", "cwac_get_summary", "analyze", "remediate"):
        assert name in server.client.instructions
        assert name in [tool.name for tool in tools]
    for tool in tools:
        assert tool.output_schema, tool.name
        assert None not in (tool.annotations.read_only_hint, tool.annotations.open_world_hint), tool.name
        assert 0 < len(tool.description) < 2048, tool.name


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
