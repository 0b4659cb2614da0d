"""Outages and process failures in a real browser."""

import json
import time
from collections import Counter

import psutil

from tests.support.engine import EngineScan, build_plan, read_all_rows, read_rows
from tests.support.fake_web import shorten_retry_delays
from tests.support.mcp import run_cli
from tests.support.processes import kill_network_processes, suspend_processes
from tests.support.sites import BAD_IMAGE, Reply, build_page

TIMEOUT_SECONDS = 8
PATHS = ("/", "/a", "/b")


def build_linked_page(path):
    links = "".join(f'<p><a href="{link}">Page {link}</a></p>' for link in PATHS)
    return build_page(f"<h1>Page {path}</h1>{BAD_IMAGE}{links}", title=path)


async def test_scan_through_outage_has_rows_of_undisturbed_scan(serve, tmp_path, monkeypatch):
    shorten_retry_delays(monkeypatch)
    failure_counts = Counter()

    def create_route(path, outage_reply):
        def handle_request(request):
            # The outage starts when the second scan reaches /b, and ends when a start page has been probed 4 times.
            has_started = failure_counts or (path == "/b" and ("GET", "/b") in request.server.requests[:-1])
            if has_started and all(failure_counts[site, "/"] < 4 for site in sites):
                failure_counts[request.server, path] += 1
                return outage_reply
            # A probe that the browser's cache answered would hide the outage.
            return Reply(build_linked_page(path), headers={"Cache-Control": "max-age=600"}) if path else Reply("", 404)

        return handle_request

    sites = [
        serve({path or "*": create_route(path, outage_reply) for path in (*PATHS, "")})
        for outage_reply in (None, Reply("Bad gateway", 502))
    ]
    plan = build_plan(*(site.url for site in sites))
    undisturbed = await EngineScan(tmp_path / "undisturbed", plan).run()
    assert not failure_counts
    scan = await EngineScan(tmp_path / "disturbed", plan).run()
    assert max(failure_counts[site, "/"] for site in sites) >= 4
    assert read_all_rows(scan.directory) == read_all_rows(undisturbed.directory)
    assert len(scan.get_rows("audit_log")) == 6


def test_pages_are_retried_after_suspension_and_death_of_network_process(serve, tmp_path):
    injected_counts = {}

    def get_scan_processes():
        (state_path,) = tmp_path.glob("*/state.json")
        process = psutil.Process(json.loads(state_path.read_bytes())["pid"])
        return [process, *process.children(recursive=True)]

    def suspend_once(request):
        if "suspension" not in injected_counts:
            injected_counts["suspension"] = 1
            with suspend_processes(get_scan_processes()):
                time.sleep(TIMEOUT_SECONDS + 1)
        return build_page('<a href="/a">Next</a>')

    def kill_network_once(request):
        if "network" not in injected_counts:
            injected_counts["network"] = kill_network_processes(get_scan_processes())
            time.sleep(1)
        return build_page(BAD_IMAGE)

    site = serve({"/": suspend_once, "/a": kill_network_once})
    process = run_cli(tmp_path, "scan", site.url, "--template", "quick", BROWSER_TIMEOUT_MS=1000 * TIMEOUT_SECONDS)
    assert process.returncode == 0, process.stderr
    assert injected_counts == {"suspension": 1, "network": 1}
    (outcomes_path,) = tmp_path.glob("*/page_outcomes.csv")
    assert [row["outcome"] for row in read_rows(outcomes_path)] == ["audited"] * 2
