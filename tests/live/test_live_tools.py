"""The live-browser tools through MCP, on a real browser with windows."""

import shutil
import socket
from contextlib import suppress
from functools import partial

import anyio
import psutil
import pytest

from cwac_mcp.live.attach import attach_to_tab
from cwac_mcp.live.cdp import CdpEndpoint, open_connection
from cwac_mcp.live.devtools import EXTENSION_ID
from tests.support.live import FAKE_EXTENSION, find_processes_using, run_external_browser, write_browser_wrapper
from tests.support.mcp import start_stdio_server
from tests.support.sites import BAD_IMAGE, Reply, build_page

LOGIN = build_page(
    '<form method="post" action="/session"><label>Code <input name="code"></label><button>Go</button></form>'
)
ACCOUNT = build_page(f'<main><h1>Account</h1>{BAD_IMAGE}<p style="color:#aaa">Your balance</p></main>')
PANEL_PAGES = {
    "/one": build_page(f'{BAD_IMAGE}<a href="/"></a><main>{BAD_IMAGE}</main>'),
    "/two": build_page('<main><a href="/"></a><a href="/"></a><marquee>News</marquee></main>'),
    "/stuck": build_page(BAD_IMAGE, title="stuck"),
    "/garbled": build_page(BAD_IMAGE, title="garbled"),
    "/dropped": lambda request: None,
}


def build_totals(critical=0, serious=0, minor=0):
    total = critical + serious + minor
    impacts = {"critical": critical, "serious": serious, "moderate": 0, "minor": minor}
    return {"total": total, "automatic": total, "guided": 0, "manual": 0, **impacts}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("live")


@pytest.fixture(scope="module")
def live_server(directory, display):
    """Starts servers that share one home directory, so that none sees the developer's browsers."""
    home = directory / "home"
    environment = {"HOME": home, "XDG_DATA_HOME": home / "data", "XDG_CONFIG_HOME": home / "config"}
    return partial(
        start_stdio_server,
        directory / "output",
        DISPLAY=display,
        CWAC_BROWSER=write_browser_wrapper(directory),
        **environment,
    )


@pytest.fixture(scope="module")
async def server(live_server):
    async with live_server() as server:
        yield server


@pytest.fixture(autouse=True)
def home(directory):
    """Each test starts with no browser, profile or extension."""
    write_browser_wrapper(directory)
    yield directory / "home"
    for process in find_processes_using(directory / "home"):
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(directory / "home", ignore_errors=True)


async def test_manual_login_then_analyze_remediate_and_stop(live_server, server, serve, home):
    site = serve(
        {
            "/account": lambda request: ACCOUNT if "session=1" in request.headers.get("Cookie", "") else LOGIN,
            "/session": Reply(status=303, headers={"Set-Cookie": "session=1; HttpOnly", "Location": "/account"}),
        }
    )
    async with live_server() as first:
        assert not (await first.call_tool("axe_browser_stop"))["stopped"]
        assert "Port" in await first.get_tool_error("axe_browser_start", port=site.server_port)
        started = await first.call_tool("axe_browser_start", url=f"{site.origin}/account", port=0)
        endpoint = started["cdpEndpoint"]
        assert (started["extensionFound"], started["alreadyRunning"]) == (False, False)
        browser = find_processes_using(f"--user-data-dir={started['profile']}")
        listening = {
            f"http://{link.laddr.ip}:{link.laddr.port}"
            for process in browser
            if "--type=" not in " ".join(process.info["cmdline"])
            for link in process.net_connections()
            if link.status == psutil.CONN_LISTEN
        }
        assert listening == {endpoint} and endpoint.startswith("http://127.0.0.1:")
        assert not any("remote-allow-origins" in " ".join(process.info["cmdline"]) for process in browser)

        async with attach_to_tab(endpoint) as tab:
            await tab.page.fill("input", "123456")
            await tab.page.click("button")
            await tab.page.wait_for_selector("h1")
            before = await tab.page.inner_html("body")
        loads = site.requests.count(("GET", "/account"))
        report = await first.call_tool("analyze", cdpEndpoint=endpoint)
        assert [issue["ruleId"] for issue in report["issues"]] == ["image-alt", "color-contrast"]
        image, text = (issue["elements"][0]["issueId"] for issue in report["issues"])
        fixes = await first.call_tool("remediate", issues=[{"issueId": image, "text": "A chart"}, {"issueId": text}])
        assert [fix["verified"] for fix in fixes["fixes"]] == [True, True]
        assert await first.call_tool("analyze", cdpEndpoint=endpoint) == report
        async with attach_to_tab(endpoint) as tab:
            assert await tab.page.inner_html("body") == before
        assert site.requests.count(("GET", "/account")) == loads

        error = await first.get_tool_error("axe_panel_scan", cdpEndpoint=endpoint, timeoutMs=120_000)
        assert "chromewebstore" in error and "`analyze`" in error
        first.process.kill()

    assert (await server.call_tool("axe_browser_start", port=0))["cdpEndpoint"] == endpoint
    assert (await server.call_tool("axe_browser_stop"))["stopped"]
    await wait_for_exit(home)

    again = await server.call_tool("axe_browser_start", url=f"{site.origin}/account", port=0, headless=True)
    assert len(await CdpEndpoint.parse(again["cdpEndpoint"]).list_tabs()) == 1
    assert (await server.call_tool("analyze", cdpEndpoint=again["cdpEndpoint"]))["totals"] == report["totals"]
    await server.call_tool("axe_browser_stop")
    await wait_for_exit(home)


async def wait_for_exit(directory):
    """Wait until no process uses `directory`. The crash reporter is detached, and exits after the browser."""
    with anyio.fail_after(20):
        while find_processes_using(directory):
            await anyio.sleep(0.05)


async def test_panel_scan_on_a_new_profile_of_a_browser_that_ignores_load_extension(server, serve, directory, home):
    site = serve(PANEL_PAGES)
    installed = home / "config/google-chrome/Profile 1/Extensions" / EXTENSION_ID / "4.10.0_0"
    (shutil.copytree(FAKE_EXTENSION, installed) / "_metadata").mkdir()
    write_browser_wrapper(directory, drop_prefix="--load-extension")
    started = await server.call_tool("axe_browser_start", url=f"{site.origin}/one", port=0)
    assert (started["extensionFound"], started["extensionVersion"]) == (True, "4.10.0")

    full = await server.call_tool("axe_panel_scan", timeoutMs=120_000)
    assert full["totals"] == build_totals(critical=2, serious=1)
    assert (full["standard"], full["bestPractices"], full["axeVersion"]) == ("wcag21aa", False, "4.10.3")
    found = [(one["ruleId"], one["impact"], one["wcag"], one["elementsAffected"]) for one in full["issues"]]
    assert found == [("image-alt", "critical", ["1.1.1"], 2), ("link-name", "serious", ["2.4.4", "4.1.2"], 1)]
    run_scan = partial(server.call_tool, "axe_panel_scan", cdpEndpoint=started["cdpEndpoint"])
    assert (await run_scan(scanType="partial"))["totals"] == build_totals(critical=1)

    second = await run_scan(navigateTo=f"{site.origin}/two")
    assert (second["testUrl"], second["totals"]) == (f"{site.origin}/two", build_totals(serious=2, minor=1))
    assert (second["issues"][1]["ruleId"], second["issues"][1]["impact"]) == ("unknown", None)
    assert not any(target.is_welcome_page for target in await CdpEndpoint.parse(started["cdpEndpoint"]).list_targets())
    await server.call_tool("axe_browser_stop")
    assert (installed / "_metadata").is_dir()


async def test_panel_scan_on_external_browser(server, serve, tmp_path, display):
    site = serve(PANEL_PAGES)
    extension = shutil.copytree(FAKE_EXTENSION, tmp_path / "extension")
    with run_external_browser(tmp_path, display, f"--load-extension={extension}") as port:
        endpoint = CdpEndpoint.parse(str(port))

        def run_scan(call=server.call_tool, **arguments):
            return call("axe_panel_scan", **{"cdpEndpoint": f"localhost:{port}", "timeoutMs": 120_000} | arguments)

        assert (await run_scan(navigateTo=f"{site.origin}/one", scanType="partial"))["totals"] == build_totals(
            critical=1
        )
        assert (await run_scan())["totals"] == build_totals(critical=2, serious=1)

        # With only "Re-run scan" left, the old results for the same URL stay visible for a while.
        panel = next(target for target in await endpoint.list_targets() if target.url.endswith("/panel.html"))
        async with open_connection(endpoint) as connection:
            await connection.evaluate(panel.id, "document.querySelector('button').remove()")
            await connection.evaluate((await endpoint.find_tab(None)).id, "document.links[0].remove()")
        assert (await run_scan())["totals"] == build_totals(critical=2)

        for path in ("/garbled", "/stuck"):
            assert "timed out" in await run_scan(server.get_tool_error, navigateTo=site.origin + path, timeoutMs=3000)
        assert "HTTP 404" in await run_scan(server.get_tool_error, navigateTo=f"{site.origin}/missing")
        failed = await run_scan(
            server.get_tool_error, navigateTo=site.origin.replace("//", "//ana:secret@") + "/dropped"
        )
        assert "ERR_EMPTY_RESPONSE" in failed and "secret" not in failed
        assert "error page" in await run_scan(server.get_tool_error)

        assert not (await server.call_tool("axe_browser_stop"))["stopped"]
        assert await endpoint.list_tabs()
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            assert "axe_browser_start" in await run_scan(
                server.get_tool_error, cdpEndpoint=str(unused.getsockname()[1])
            )
