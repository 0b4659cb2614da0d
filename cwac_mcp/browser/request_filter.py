"""Blocks those requests of a tab that could change data or leave the page."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import anyio
from playwright.async_api import Route, WebSocketRoute

from cwac_mcp.browser.isolated_world import translate_browser_errors
from cwac_mcp.browser.loading.requests import SAFE_METHODS
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import PageError

UNINSTALL_TIMEOUT_SECONDS = 5

type RequestPredicate = Callable[[str, str], bool]
"""Takes a request's method and its Playwright resource type, such as "document" or "fetch"."""


@dataclass(eq=False)
class RequestFilter:
    """Aborts each request of `tab` for which `should_block` is true."""

    tab: Tab
    should_block: RequestPredicate
    has_blocked: bool = False

    async def install(self, timeout_seconds: float | None = None) -> None:
        """Start to filter. Service workers are bypassed, because the filter cannot see their requests."""
        with anyio.move_on_after(timeout_seconds), translate_browser_errors():
            await self.tab.page.route("**/*", self._handle_request)
        await self.tab.send_command("Network.enable", maxTotalBufferSize=0)
        await self.tab.send_command("Network.setBypassServiceWorker", bypass=True)

    async def uninstall(self, timeout_seconds: float | None = None) -> None:
        with anyio.move_on_after(UNINSTALL_TIMEOUT_SECONDS, shield=True), suppress(PageError):
            await self.tab.send_command("Network.setBypassServiceWorker", bypass=False)
            await self.tab.send_command("Network.disable")
            await self.tab.loader.apply_blocked_urls()  # Disabling the domain unblocked them.
            with anyio.move_on_after(timeout_seconds), translate_browser_errors():
                await self.tab.page.unroute("**/*", self._handle_request)

    async def _handle_request(self, route: Route) -> None:
        is_blocked = self.should_block(route.request.method, route.request.resource_type)
        self.has_blocked |= is_blocked
        with suppress(PageError), translate_browser_errors():
            # Any other error code would put an error page in place of the document.
            await (route.abort("aborted") if is_blocked else route.fallback())


@asynccontextmanager
async def block_requests(
    tab: Tab, should_block: RequestPredicate, *, timeout_seconds: float | None = None
) -> AsyncIterator[RequestFilter]:
    """Abort the requests of `tab` that match `should_block`, for the duration of the block.

    Pass `timeout_seconds` if a frame is unresponsive. Playwright changes the routes of all frames at once, and then
    waits for each to reply.
    """
    request_filter = RequestFilter(tab, should_block)
    try:
        await request_filter.install(timeout_seconds)
        yield request_filter
    finally:
        await request_filter.uninstall(timeout_seconds)


async def block_action_writes(tab: Tab) -> None:
    """Drop the writes and WebSocket messages that actions other than the login cause, for the life of `tab`."""
    requests = tab.loader.requests

    def filter_socket(socket: WebSocketRoute) -> None:
        def forward_message(message: str | bytes) -> None:
            if requests.records_writes:
                requests.has_written = True
            else:
                server.send(message)

        server = socket.connect_to_server()
        socket.on_message(forward_message)

    await RequestFilter(tab, lambda method, _: requests.records_writes and method not in SAFE_METHODS).install()
    with translate_browser_errors():
        await tab.page.route_web_socket(lambda _: True, filter_socket)
