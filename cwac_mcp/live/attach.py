"""Attaching to one tab of the user's browser, and to no other, and showing the results panel in it."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from pydantic import BaseModel
from websockets.asyncio.client import ClientConnection
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.tab import CONNECT_TIMEOUT_SECONDS, SETTLE, Tab, connect_tab
from cwac_mcp.live.cdp import CdpEndpoint, CdpTarget, open_connection

PANEL_SCRIPT = Script.from_sibling(__file__, "panel.js", SETTLE)
PANEL_STYLES = Script.from_sibling(__file__, "panel.css")
_tab_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


@asynccontextmanager
async def attach_to_tab(cdp_endpoint: str, url: str | None = None) -> AsyncIterator[Tab]:
    """Yield the open tab at `url`, or the active tab. The caller must not load, resize or close it."""
    endpoint = CdpEndpoint.parse(cdp_endpoint)
    async with attach_to_target(endpoint, await endpoint.find_tab(url)) as tab:
        yield tab


@asynccontextmanager
async def attach_to_target(endpoint: CdpEndpoint, target: CdpTarget) -> AsyncIterator[Tab]:
    """Yield the tab `target` without the results panel. Access is exclusive, so no call audits another's patch."""
    async with (
        _tab_locks.setdefault(target.id, asyncio.Lock()),
        open_connection(endpoint) as connection,
        _serve_single_tab_relay(connection.socket, target.id) as relay_url,
        connect_tab(relay_url) as tab,
    ):
        with tab.enforce_timeout(CONNECT_TIMEOUT_SECONDS, "waiting for the tab: close any dialog in it"):
            await tab.call(PANEL_SCRIPT, "cwac.panel.remove")
        yield tab


async def show_panel(tab: Tab, report: BaseModel) -> bool:
    """Show `report`, the reply of `analyze`, in `tab` unless the browser is headless. Return whether it was shown."""
    if "Headless" in (await tab.send_command("Browser.getVersion"))["userAgent"]:
        return False
    await tab.call(PANEL_SCRIPT, "cwac.panel.show", report.model_dump(), PANEL_STYLES.source)
    return True


@asynccontextmanager
async def _serve_single_tab_relay(browser: ClientConnection, target_id: str) -> AsyncIterator[str]:
    """Yield a CDP WebSocket URL that relays to `browser`, and exposes only the tab `target_id`.

    Playwright attaches to every tab that it sees: it emulates focus in each, pauses new ones, and waits forever on
    one that is frozen or has a dialog open.
    """
    path = f"/{secrets.token_urlsafe()}"

    async def forward_replies(client: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            async for message in browser:
                await client.send(message)
        await client.close()

    async def forward_commands(client: ServerConnection) -> None:
        if not client.request or not secrets.compare_digest(client.request.path.encode(), path.encode()):
            return
        reply_task = asyncio.create_task(forward_replies(client))
        try:
            with suppress(ConnectionClosed):
                async for message in client:
                    command = json.loads(message)
                    if command["method"] == "Page.handleJavaScriptDialog":
                        continue  # Playwright dismisses each dialog that it sees, and these are for the user.
                    if command["method"] == "Target.setAutoAttach" and "sessionId" not in command:
                        attach = {"targetId": target_id, "flatten": True}
                        message = json.dumps({"id": command["id"], "method": "Target.attachToTarget", "params": attach})
                    await browser.send(message)
        finally:
            reply_task.cancel()

    async with serve(
        forward_commands,
        "127.0.0.1",
        0,
        origins=[None],
        max_size=None,
        ping_interval=None,
        compression=None,
        close_timeout=1,
    ) as server:
        yield f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}{path}"
