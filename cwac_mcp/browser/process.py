"""One headless Chromium and its Playwright driver."""

import os
from contextlib import suppress

import anyio
from playwright.async_api import Browser, Playwright, async_playwright
from playwright.async_api import Error as PlaywrightError

from cwac_mcp.browser.executables import INSTALL_COMMAND, BrowserError, is_root
from cwac_mcp.browser.tab import CLOSE_TIMEOUT_SECONDS
from cwac_mcp.security.egress_proxy import NO_UDP_FLAGS
from cwac_mcp.security.trust_store import get_browser_environment

PLAYWRIGHT_DISABLED_FEATURES = (
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,PreconnectToSearch,SuppressFullscreenFromUnfocusedView,TcpPortRandomizationWin,"
    "ThirdPartyStoragePartitioning,msEdgeUpdateLaunchServicesPreferredVersion,msForceBrowserSignIn"
)
"""Chromium reads only the last --disable-features flag, so ours repeats Playwright's."""
CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--deny-permission-prompts",
    # Consent dialogs hide when navigator.webdriver is true. The user agent still identifies the scanner.
    "--disable-blink-features=AutomationControlled",
    # Optimised code dies with its page, so V8 should optimise only what is very hot. This saves a sixth of a scan.
    "--js-flags=--invocation-count-for-maglev=30000 --invocation-count-for-turbofan=300000",
    # A tab keeps its frame and compositor from page to page. This replaces Playwright's list, so it repeats that.
    "--enable-features=RenderDocument:level/crashed-frame,CDPScreenshotNewSurface,SkipListAccountsWithoutGaiaCookies",
    # As in desktop Chrome. The headless shell would run a third party's frame in the page's process, where a loop in
    # the frame hangs the page.
    "--site-per-process",
    # A spare renderer belongs to one context, so each navigation in another would kill it and start a new one.
    f"--disable-features=SpareRendererForSitePerProcess,{PLAYWRIGHT_DISABLED_FEATURES}",
    *NO_UDP_FLAGS,
)
PING_TIMEOUT_SECONDS = 30


class BrowserProcess:
    """One running browser. Playwright holds it by a pipe, so it ends with this process, however that ends."""

    def __init__(self, playwright: Playwright, browser: Browser, max_pages: float) -> None:
        self.browser = browser
        self.remaining_page_count = max_pages
        self.session_count = 0
        self.is_closed = False
        self._playwright = playwright
        self._is_unresponsive = False

    @classmethod
    async def launch(cls, executable: str, max_pages: float) -> BrowserProcess:
        """Start `executable`, to load `max_pages` pages. Raises SetupError if it does not start."""
        variables = await anyio.to_thread.run_sync(get_browser_environment)
        with anyio.CancelScope(shield=True):  # A half-started driver would never be stopped.
            playwright = await async_playwright().start()
        try:
            browser = await playwright.chromium.launch(
                executable_path=executable,
                args=CHROMIUM_FLAGS,
                chromium_sandbox=not is_root(),
                env={**os.environ, **variables},
            )
        except BaseException as error:
            with anyio.move_on_after(CLOSE_TIMEOUT_SECONDS, shield=True):
                await playwright.stop()
            if isinstance(error, PlaywrightError):
                raise BrowserError(f"{executable} did not start.", INSTALL_COMMAND, error.message[:600]) from None
            raise
        return cls(playwright, browser, max_pages)

    @property
    def is_dead(self) -> bool:
        return self._is_unresponsive or not self.browser.is_connected()

    @property
    def is_retired(self) -> bool:
        """Whether it takes no more sessions."""
        return self.is_dead or self.remaining_page_count <= 0

    async def check_health(self) -> bool:
        """Return whether the browser answers. One that hangs, or whose driver was killed, still counts as connected."""
        if not self.is_dead:
            with anyio.move_on_after(PING_TIMEOUT_SECONDS), suppress(Exception):
                await (await self.browser.new_browser_cdp_session()).detach()
                return True
        self._is_unresponsive = True
        return False

    async def close_if_unused(self) -> None:
        if self.is_retired and not self.session_count:
            await self.close()

    async def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        for close in (self.browser.close, self._playwright.stop):
            # A dead driver raises a bare Exception.
            with anyio.move_on_after(CLOSE_TIMEOUT_SECONDS, shield=True), suppress(Exception):
                await close()
