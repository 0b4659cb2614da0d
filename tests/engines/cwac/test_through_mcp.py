"""The CWAC engine behind the real server. Set CWAC_PATH to run the last test, on a real checkout."""

import csv
import json
import os
import tempfile
from pathlib import Path

import anyio
import psutil
import pytest

from cwac_mcp.engines.cwac.checkout import SYSTEM_DRIVERS
from tests.support.checkouts import DRIVER, FakeCheckout, write_program
from tests.support.mcp import start_stdio_server
from tests.support.sites import BAD_IMAGE, build_page

REAL = {name: os.environ[name] for name in ("CWAC_PATH", "CWAC_PYTHON") if os.environ.get(name)}
PROSE = f"<p>{'The family went walking slowly along the old stone road. ' * 5}</p>" * 6
ROUTES = {
    "/": build_page(f"<main>{PROSE}{BAD_IMAGE}<a href='/wide'>Wide</a> <a href='/gone'>Gone</a></main>", title="Māori"),
    "/wide": build_page("<main><p style='width: 900px; color: #ccc'>Faint</p><input></main>", title="=1+1"),
}


async def wait_until(condition):
    while not await condition():
        await anyio.sleep(0.1)


async def test_killed_scan_cleans_up_and_resumes_and_missing_driver_falls_back(tmp_path, serve):
    cwac = FakeCheckout(tmp_path)
    cwac.stall_path.touch()
    # A driver that does not start hides any that the system has.
    for name in SYSTEM_DRIVERS:
        write_program(tmp_path / "bin" / name, 1).write_text("#!/bin/sh\nexit 1")
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    async with start_stdio_server(tmp_path / "scans", **cwac.variables, PATH=path) as server:
        started = await server.call_tool("cwac_scan", urls=["http://ok.localhost/", "http://stall.localhost/"])
        assert started["scan_mode"] == "cwac"
        scan = {"scan_id": started["scan_id"]}

        async def has_three_pages():
            status = await server.call_tool("cwac_scan_status", **scan)
            assert status["status"] == "running", status
            return status["pages_audited"] == 3

        await wait_until(has_three_pages)
        assert (await server.call_tool("cwac_get_summary", **scan))["by_impact"]["critical"] == 6
        assert len((await server.call_tool("cwac_list_scans"))["scans"]) == 1

        async def is_clean():
            return not cwac.find_leftovers()

        os.killpg(os.getpgid(cwac.read_launches()[0]["pids"][0]), 9)
        await wait_until(is_clean)
        assert (await server.wait_for_scan(**scan))["status"] == "interrupted"
        cwac.stall_path.unlink()
        await server.call_tool("cwac_resume_scan", **scan)
        assert (await server.wait_for_scan(**scan))["status"] == "complete"
        results = await server.call_tool("cwac_get_results", **scan, audit_type="axe_core_audit")
        assert results["total"] == 8
        assert cwac.find_leftovers() == []

        (cwac.path / DRIVER).unlink()
        started = await server.call_tool("cwac_scan", urls=[serve(ROUTES).url], max_links_per_domain=1)
        assert started["scan_mode"] == "playwright"
        assert "no chromedriver that works" in started["engine_reason"]
        assert (await server.wait_for_scan(started["scan_id"]))["status"] == "complete"


def read_rows(status, name, *ignored_columns):
    with Path(status["results_dir"], f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        ignored = {"audit_id", "page_id", *ignored_columns}
        return sorted(sorted(cell for cell in row.items() if cell[0] not in ignored) for row in csv.DictReader(file))


@pytest.mark.skipif("CWAC_PATH" not in REAL, reason="CWAC_PATH is not set")
async def test_real_checkout_writes_same_rows_as_playwright(tmp_path, serve):
    url = serve(ROUTES).url
    async with start_stdio_server(tmp_path, **REAL) as server:
        cwac_status, playwright_status = [
            await server.run_scan(urls=[url], engine=engine) for engine in ("auto", "playwright")
        ]
    assert [
        (status["scan_mode"], status["status"], status["pages_audited"]) for status in (cwac_status, playwright_status)
    ] == [
        ("cwac", "complete", 2),
        ("playwright", "complete", 2),
    ]
    audit_name = json.loads(Path(cwac_status["results_dir"], "config.json").read_bytes())["audit_name"]
    token = audit_name.rpartition("-")[2].partition("_")[0]
    assert [*Path(REAL["CWAC_PATH"]).glob(f"*/*{token}*"), *Path(tempfile.gettempdir()).glob(f"*{token}")] == []
    assert [process for process in psutil.process_iter(["environ", "cmdline"]) if token in str(process.info)] == []
    differing = {
        "axe_core_audit": ["helpUrl"],  # It holds axe's version.
        "reflow_audit": ["overflow_amount_px"],
        "language_audit": ["flesch_kincaid_gl", "words_per_sentence", "syllables_per_word"],
        **{name: [] for name in ("title_audit", "audit_log", "pages_scanned", "page_outcomes")},
    }
    for name, columns in differing.items():
        assert read_rows(cwac_status, name, *columns) == read_rows(playwright_status, name, *columns), name
