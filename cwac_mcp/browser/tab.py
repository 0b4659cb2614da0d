"""One browser tab: navigation, viewport, scripts, input and screenshots."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeForm, overload

import anyio
from playwright.async_api import CDPSession, Page, Route, async_playwright

from cwac_mcp.browser.isolated_world import IsolatedWorld, Script, translate_browser_errors
from cwac_mcp.browser.loading.loader import SETTLE, WAIT, PageLoader, build_probe_source
from cwac_mcp.browser.loading.policy import WaitLimits
from cwac_mcp.browser.loading.requests import RequestHistory, RequestMonitor
from cwac_mcp.browser.session_spec import CERTIFICATE_ADVICE
from cwac_mcp.model.errors import PageError, PageReplacedError, PageTimeoutError
from cwac_mcp.model.plan import Viewport
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.egress_proxy import EgressProxy
from cwac_mcp.security.redactor import Redactor

__all__ = ["CLOSE_TIMEOUT_SECONDS", "MAX_SCRIPT_REDIRECTS", "SETTLE", "Clip", "Response", "Tab"]

MAX_SCRIPT_REDIRECTS = 5
CLEAR_TIMEOUT_SECONDS = 3
CLOSE_TIMEOUT_SECONDS = 10
DEFAULT_TIMEOUT_SECONDS = 30
RESPONSE_EVENT_SECONDS = 1
FRAME_TIMEOUT_SECONDS = 2
CONNECT_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Response:
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Clip:
    """A part of the page, in CSS pixels from the document's top left corner."""

    x: float
    y: float
    width: float
    height: float


class Tab:
    """A Playwright page. `page` and `cdp` are for this package only."""

    def __init__(
        self, page: Page, cdp: CDPSession, frame_id: str, proxy: EgressProxy | None, history: RequestHistory
    ) -> None:
        self.page = page
        self.cdp = cdp
        self.viewport: Viewport | None = None
        self.redactor = Redactor([])
        """Holds the secrets that a screenshot of this tab must not show."""
        self.is_broken = False
        """Set when the tab hung or crashed. Closing it ends its renderer."""
        self.reset_state: Callable[[], Awaitable[None]] | None = None
        """Set by the session: restores the cookies and storage that a page load starts with."""
        self.frame_id = frame_id
        self._proxy = proxy
        self._resident_scripts: set[Script] | None = set() if proxy else None  # None in a user's tab.
        self._world: IsolatedWorld | None = None
        self._timeout_scopes: list[anyio.CancelScope] = []
        self._has_crashed = False
        self.is_own = proxy is not None
        """False for a user's tab, which is never scrolled, restyled or reloaded."""
        self.has_run_actions = False
        """Set from the first `before` action until the next `navigate`."""
        self.loader = PageLoader(self, RequestMonitor(page, history, proxy.get_failure_or_latest if proxy else None))
        page.on("crash", self._on_crash)

    @classmethod
    async def attach(cls, page: Page, proxy: EgressProxy | None = None, history: RequestHistory | None = None) -> Tab:
        """Wrap `page`. Without `proxy`, it is a user's tab. The tabs of one site share a `history`."""
        with translate_browser_errors():
            cdp = await page.context.new_cdp_session(page)
            target = await cdp.send("Target.getTargetInfo")
            if proxy:
                await page.add_init_script(build_probe_source())
        return cls(page, cdp, target["targetInfo"]["targetId"], proxy, history or RequestHistory())

    @property
    def url(self) -> str:
        return self.page.url

    @property
    def is_reloadable(self) -> bool:
        """Whether loading the URL again gives this page. After actions, it may result from a click or a POST."""
        return not self.has_run_actions

    @property
    def has_action_writes(self) -> bool:
        """Whether `before` actions other than the login sent a request or a message that may change data."""
        return self.loader.requests.has_written

    @contextmanager
    def enforce_timeout(self, seconds: float, activity: str) -> Iterator[None]:
        """Raise PageTimeoutError, naming `activity`, if the block takes over `seconds` or the tab crashes."""
        with anyio.move_on_after(0 if self._has_crashed else seconds) as scope:
            self._timeout_scopes.append(scope)
            try:
                yield
            finally:
                self._timeout_scopes.remove(scope)
        if scope.cancelled_caught:
            self.is_broken = True
            if self._has_crashed:
                raise PageTimeoutError(f"the tab crashed {activity}", FailureCode.BROWSER_FAILED)
            raise PageTimeoutError(f"timed out after {seconds:.0f} s {activity}")

    async def get_world(self) -> IsolatedWorld:
        if self._world is None:
            self._world = await IsolatedWorld.open(self.page, self.cdp, self.frame_id, self._resident_scripts)
        return self._world

    @overload
    async def call(self, script: Script, function: str, *args: object) -> None: ...
    @overload
    async def call[T](self, script: Script, function: str, *args: object, returns: TypeForm[T]) -> T: ...
    async def call(self, script: Script, function: str, *args: object, returns: Any = None) -> Any:
        return await (await self.get_world()).call(script, function, *args, returns=returns)

    async def send_command(self, method: str, **params: object) -> dict[str, Any]:
        """Send the CDP command `method` with `params`, and return its result. Raises PageError."""
        with translate_browser_errors():
            return await self.cdp.send(method, params)

    async def navigate(self, url: str) -> Response:
        """Load a new document from `url`, and return when its headers arrive. Call `wait_until_rendered` next."""
        self._world = None
        self.has_run_actions = self.loader.requests.records_writes = False
        await self.loader.prepare_navigation(url)
        try:
            with translate_browser_errors():
                if "#" in url and split_url(url)[:3] == split_url(self.page.url)[:3]:
                    await self.page.goto("about:blank", timeout=0)  # Or the browser would only scroll.
                response = await self.page.goto(url, wait_until="commit", timeout=0)
        except PageError as error:
            if self._proxy and "ERR_SOCKS" in str(error):
                reason = self._proxy.get_failure_or_latest(url)
                raise PageError(reason.message, reason.code) from None
            if error.code is FailureCode.NO_CONTENT and not await self._has_document_response():
                raise PageError("the browser aborted the request", FailureCode.BROWSER_FAILED) from None
            if error.code is FailureCode.CERTIFICATE_INVALID:
                raise PageError(f"{error}. {CERTIFICATE_ADVICE}", error.code) from None
            raise
        return Response(response.status, response.headers) if response else Response()

    async def load_html(self, url: str, html: str, headers: Mapping[str, str] | None = None) -> None:
        """Load `html` as the document at `url`, with the response `headers`. No request leaves the browser."""

        async def handle_request(route: Route) -> None:
            if route.request.url == url:
                await route.fulfill(body=html, headers={"Content-Type": "text/html; charset=utf-8", **(headers or {})})
            else:
                await route.abort()

        with translate_browser_errors():
            async with await self.page.route("**/*", handle_request):
                await self.navigate(url)
                await self.page.wait_for_load_state()

    async def _has_document_response(self) -> bool:
        """Tell HTTP 204 from a crash of the network process. Chromium reports both as an aborted request."""
        requests = self.loader.requests
        if requests.document_status is None:
            await requests.wait_for_completion(RESPONSE_EVENT_SECONDS)
        return requests.document_status is not None

    async def wait_until_parsed(self, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Wait for the end of the HTML, following any script redirects."""
        await self._wait_through_redirects(self.loader.wait_until_parsed, timeout_seconds)

    async def wait_until_rendered(
        self, *, open_details: bool = True, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """Wait until the page has rendered, for a share of `timeout_seconds`. `loader.outcome` says what it lacks."""
        self.loader.opens_details = open_details
        await self._wait_through_redirects(self.loader.wait_until_rendered, timeout_seconds)

    async def wait_for_frame(self, frame: IsolatedWorld, seconds: float) -> None:
        """Wait for the work that is pending in `frame`, for at most `seconds`, and finish its animations."""
        options = {"restart": True, "sliceMs": seconds * 1000, "workMs": seconds * 1000}
        await frame.call(WAIT, "cwac.loading.settleFrame", options | {"opensDetails": self.loader.opens_details})

    async def _wait_through_redirects(self, wait: Callable[[WaitLimits], Awaitable[None]], seconds: float) -> None:
        for _ in range(MAX_SCRIPT_REDIRECTS):
            try:
                return await wait(WaitLimits.from_timeout(seconds))
            except PageReplacedError:
                self._world = None
        raise PageError("its scripts keep redirecting", FailureCode.REDIRECT_FAILED)

    async def resize(self, viewport: Viewport) -> None:
        """Emulate the size of `viewport`. A layout that a script chose at load time is not recomputed."""
        await self.send_command(
            "Emulation.setDeviceMetricsOverride",
            width=viewport.width,
            height=viewport.height,
            screenWidth=viewport.width,
            screenHeight=viewport.height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.viewport = viewport

    async def reset_viewport(self) -> None:
        """Undo `resize`, so that the page has the size of its window."""
        self.viewport = None
        await self.send_command("Emulation.clearDeviceMetricsOverride")

    async def needs_reload_after_resize(self) -> bool:
        """Return whether the page's scripts might have built another page, had it loaded at the current size."""
        if await self.call(SETTLE, "cwac.page.sizeMattered", returns=bool):
            return True
        with anyio.move_on_after(FRAME_TIMEOUT_SECONDS):
            for frame in (await self.get_world()).list_open_frames():
                with suppress(PageError):  # The frame has gone.
                    if await frame.call(SETTLE, "cwac.page.frameSizeMattered", returns=bool):
                        return True
        return False

    async def press_key(self, key: str) -> None:
        """Send a trusted press of `key`, which is a Playwright key name such as "Shift+Tab"."""
        with translate_browser_errors():
            await self.page.keyboard.press(key)

    async def move_mouse(self, x: float, y: float) -> None:
        with translate_browser_errors():
            await self.page.mouse.move(x, y)

    async def capture_screenshot(self, clip: Clip | None = None, *, beyond_viewport: bool = False) -> bytes:
        """Return a PNG of the viewport or of `clip`. A clip outside it needs `beyond_viewport`, which is slow."""
        params: dict[str, Any] = {"optimizeForSpeed": True, "captureBeyondViewport": beyond_viewport}
        if clip:
            params["clip"] = {**vars(clip), "scale": 1}
        return base64.b64decode((await self.send_command("Page.captureScreenshot", **params))["data"])

    async def clear_document(self) -> None:
        """Stop the page and empty it, so that it cannot slow the next. A failure sets `is_broken`."""
        try:
            with self.enforce_timeout(CLEAR_TIMEOUT_SECONDS, "while closing the page"):
                await self.call(SETTLE, "cwac.page.clear")
        except PageError:
            self.is_broken = True

    async def close(self) -> None:
        with anyio.move_on_after(CLOSE_TIMEOUT_SECONDS, shield=True), suppress(PageError), translate_browser_errors():
            await self.page.close()

    def _on_crash(self, _: Page) -> None:
        self.is_broken = self._has_crashed = True
        for scope in self._timeout_scopes:
            scope.cancel()


@asynccontextmanager
async def connect_tab(socket_url: str) -> AsyncIterator[Tab]:
    """Yield the first tab of the browser at the CDP WebSocket `socket_url`, and disconnect afterwards."""
    playwright = await async_playwright().start()
    try:
        with anyio.move_on_after(CONNECT_TIMEOUT_SECONDS) as scope, translate_browser_errors():
            browser = await playwright.chromium.connect_over_cdp(socket_url, no_defaults=True, timeout=0)
            if not (pages := browser.contexts[0].pages):
                raise PageError("The tab was closed, or has crashed. Open the page again.")
            tab = await Tab.attach(pages[0])
        if scope.cancelled_caught:
            raise PageTimeoutError("The tab does not answer. Bring it to the front, close any dialog, and try again.")
        yield tab
    finally:
        with anyio.move_on_after(CLOSE_TIMEOUT_SECONDS, shield=True):
            await playwright.stop()
