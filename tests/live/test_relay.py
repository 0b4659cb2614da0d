"""The debugging endpoint of a browser that `axe_browser_start` started."""

import json
import os
import socket
import subprocess
from urllib.parse import urlsplit

import anyio
import httpx2
import psutil
import pytest
from playwright.async_api import async_playwright
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from cwac_mcp.config.settings import Settings
from cwac_mcp.live.cdp import CdpEndpoint, open_connection
from cwac_mcp.live.launch import find_running_browser, start_browser, stop_browser
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.security.peer import find_socket_uid, is_held_by_own_process
from tests.support.live import write_browser_wrapper
from tests.support.sites import Reply, build_page

OTHER_UID = 65534
UPGRADE = (
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
    + "A" * 22
    + "==\r\n"
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can start a process as another user")


@pytest.fixture(scope="module")
async def endpoint(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(home))
        started = await start_browser(Settings(cwac_browser=str(write_browser_wrapper(home))), None, 0, headless=True)
        try:
            yield CdpEndpoint.parse(started.cdpEndpoint)
        finally:
            await stop_browser()


def get_status(endpoint, path, headers="", uid=None):
    """Return the HTTP status of a request that a process of `uid` sends."""
    request = f"GET {path} HTTP/1.1\r\nHost: {endpoint.address}\r\n{headers}\r\n"
    script = f'exec 3<>/dev/tcp/{endpoint.address.replace(":", "/")}; printf %s "$0" >&3; head -1 <&3'
    return int(subprocess.check_output(["bash", "-c", script, request], user=uid, cwd="/").split()[1])


@needs_root
async def test_only_the_user_who_started_the_browser_is_served(endpoint):
    tab = await endpoint.find_active_tab()
    sockets = [urlsplit(await endpoint.fetch_socket_url()).path, f"/devtools/page/{tab.id}"]
    for path, headers, expected in [("/json/list", "", 200), *((path, UPGRADE, 101) for path in sockets)]:
        assert get_status(endpoint, path, headers) == expected
        assert get_status(endpoint, path, headers, OTHER_UID) == 403


async def test_only_the_relay_listens(endpoint):
    listeners = [
        (process.pid, f"{one.laddr.ip}:{one.laddr.port}")
        for process in find_running_browser().list_processes()
        for one in process.net_connections()
        if one.status == psutil.CONN_LISTEN
    ]
    assert listeners == [(find_running_browser().pid, endpoint.address)]


async def test_requests_from_web_pages_are_refused(endpoint):
    async with httpx2.AsyncClient(trust_env=False) as client:
        for headers in ({"Origin": "http://localhost"}, {"Host": "site.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert (await client.get(f"{endpoint.url}/json/list", headers=headers)).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        await connect(await endpoint.fetch_socket_url(), origin="http://localhost", proxy=None)


async def test_forwarded_header_does_not_replace_the_peer_address(endpoint):
    assert get_status(endpoint, "/json/list", "X-Forwarded-For: 127.0.0.2\r\n") == 200


@pytest.mark.parametrize("uid", [os.geteuid(), pytest.param(OTHER_UID, marks=needs_root)])
def test_both_ownership_checks_identify_the_client(uid, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = listener.getsockname()
        command = ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{server[1]}; read"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, user=uid, cwd="/") as child:
            processes = [psutil.Process(), psutil.Process(child.pid)]
            monkeypatch.setattr(psutil, "process_iter", lambda: processes)  # All of a busy machine's take seconds.
            connection, client = listener.accept()
            assert find_socket_uid(client, server) == uid
            assert is_held_by_own_process(client, server) == (uid == os.geteuid())
        with connection:
            assert connection.recv(1) == b""
            assert find_socket_uid(client, server) is None
            assert not is_held_by_own_process(client, server)


async def test_front_tab_is_the_one_selected_last(endpoint, serve):
    url = serve({"/": build_page("<h1>One URL</h1>")}).origin
    async with open_connection(endpoint) as connection:

        async def create_tab(**options):
            return (await connection.send("Target.createTarget", url=url, **options))["targetId"]

        first, second = await create_tab(), await create_tab()
        background = await create_tab(background=True)
        assert (await endpoint.find_active_tab()).id == second
        in_new_window = await create_tab(newWindow=True)
        assert (await endpoint.find_active_tab()).id == in_new_window
        for tab in (first, background):
            await connection.send("Target.activateTarget", targetId=tab)
            assert (await endpoint.find_active_tab()).id == tab
        for tab in (first, second, background, in_new_window):
            await connection.send("Target.closeTarget", targetId=tab)


async def test_front_tab_is_not_guessed_if_the_order_is_unknown(serve):
    targets = [{"id": name, "type": "page", "url": f"http://localhost/{name}", "orderUnknown": True} for name in "ab"]
    endpoint = CdpEndpoint.parse(serve({"/json/list": Reply(json.dumps(targets))}).origin)
    with pytest.raises(InvalidInputError):
        await endpoint.find_tab(None)
    assert (await endpoint.find_tab("http://localhost/b")).id == "b"


async def test_clients_are_independent_and_their_overrides_end_with_them(endpoint):
    async with httpx2.AsyncClient(trust_env=False) as client:
        tab = (await client.put(f"{endpoint.url}/json/new?about:blank")).json()
        async with open_connection(endpoint) as observer:
            async with connect(tab["webSocketDebuggerUrl"], proxy=None) as direct:
                await direct.send("not JSON")
                assert "error" in json.loads(await direct.recv())
                override = {"method": "Emulation.setUserAgentOverride", "params": {"userAgent": "changed"}}
                await direct.send(json.dumps({"id": 1} | override))
                assert json.loads(await direct.recv()) == {"id": 1, "result": {}}
                assert await observer.evaluate(tab["id"], "navigator.userAgent") == "changed"
            with anyio.fail_after(60):
                while await observer.evaluate(tab["id"], "navigator.userAgent") == "changed":
                    await anyio.sleep(0.05)
            assert await observer.evaluate(tab["id"], "'é'.repeat(1e6)") == "é" * 10**6
        assert (await client.get(f"{endpoint.url}/json/close/{tab['id']}")).is_success


async def test_playwright_connects_and_pages_see_no_automation(endpoint, serve):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(endpoint.url, timeout=0)
        tab = await browser.contexts[0].new_page()
        await tab.goto(serve({"/": build_page("<h1>Home</h1>")}).origin)
        assert await tab.evaluate("[document.querySelector('h1').textContent, navigator.webdriver]") == ["Home", False]
        await tab.close()
    assert await endpoint.list_targets()
