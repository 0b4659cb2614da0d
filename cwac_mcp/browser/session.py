"""One site's browser contexts, with their own cookies, storage and cache."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import anyio
from playwright.async_api import Browser, BrowserContext, Page

from cwac_mcp.browser.credentials import apply_credentials, apply_headers
from cwac_mcp.browser.isolated_world import translate_browser_errors
from cwac_mcp.browser.isolation import AnonymousState, Cookies, LoginState
from cwac_mcp.browser.loading.requests import RequestHistory
from cwac_mcp.browser.process import BrowserProcess
from cwac_mcp.browser.session_spec import SessionSpec, build_user_agent
from cwac_mcp.browser.tab import CLOSE_TIMEOUT_SECONDS, Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.security.egress_proxy import EgressProxy
from cwac_mcp.security.redactor import Redactor

STORAGE_TIMEOUT_SECONDS = 30


@dataclass(eq=False)
class _Profile:
    """A browser context, and the one tab that it has at a time."""

    context: BrowserContext
    state: AnonymousState | LoginState
    tab: Tab | None = None
    is_tab_prepared: bool = False


class Session:
    """Lends tabs. Each has a context of its own, so that pages which load at once share no cookies or storage.

    A login that lives in cookies or storage has one context and one tab, because the site may rotate its tokens.
    """

    def __init__(self, process: BrowserProcess, spec: SessionSpec, proxy: EgressProxy, proxy_url: str) -> None:
        self.spec = spec
        self.process = process
        self.contexts: list[BrowserContext] = []
        self._proxy = proxy
        self._proxy_url = proxy_url
        self._idle: list[_Profile] = []
        self._login_lock = anyio.Lock()
        self._request_history = RequestHistory()
        self._access_cookies: Cookies = {}

    @classmethod
    async def open(cls, process: BrowserProcess, spec: SessionSpec) -> Session:
        """Return a session for `spec` in `process`. The caller closes it, once."""
        proxy = EgressProxy(spec.build_address_policy())
        session = cls(process, spec, proxy, await proxy.start())
        process.session_count += 1
        try:
            session._idle.append(await session._create_profile())
        except BaseException:
            await session.close()
            raise
        return session

    async def apply_login(self, login: Credentials | None) -> None:
        """Give `login` to a session that was opened with none, and has loaded no page. Raises LoginFailedError."""
        if login:
            self.spec = self.spec.model_copy(update={"login": login})
            for profile in self._idle:
                await apply_credentials(profile.context, login)
                profile.state, profile.is_tab_prepared = self._create_state(), False

    @asynccontextmanager
    async def borrow_tab(self) -> AsyncIterator[Tab]:
        """Yield a tab. Unless it breaks, it is reused, because its renderer has our scripts compiled."""
        async with self._login_lock if self.spec.has_browser_state else nullcontext():
            self._idle.sort(key=lambda profile: profile.tab is not None)
            profile = self._idle.pop() if self._idle else await self._create_profile()
            try:
                yield (tab := await self._prepare_tab(profile))
                if isinstance(profile.state, AnonymousState):
                    await profile.state.release_tab(tab)
            except BaseException:
                if profile.tab:
                    profile.tab.is_broken = True
                raise
            finally:
                if profile.tab and profile.tab.is_broken:
                    await profile.tab.close()
                    profile.tab = None
                self._idle.append(profile)

    async def close_idle_tabs(self) -> None:
        """Close each tab that is not borrowed. Its context stays, with its HTTP cache."""
        async with self._login_lock:
            detached = [(profile.tab, profile.state) for profile in self._idle if profile.tab]
            for profile in self._idle:
                profile.tab = None
            for tab, state in detached:
                if isinstance(state, LoginState):  # The next tab needs any token that was rotated in sessionStorage.
                    with suppress(PageError), tab.enforce_timeout(STORAGE_TIMEOUT_SECONDS, "while reading its storage"):
                        await state.reset(tab)
                await tab.close()

    async def close(self) -> None:
        with anyio.move_on_after(CLOSE_TIMEOUT_SECONDS, shield=True):
            for context in self.contexts:
                with suppress(Exception):  # A dead driver raises a bare Exception.
                    await context.close()
        self._proxy.close()
        self.process.session_count -= 1
        await self.process.close_if_unused()

    async def _create_profile(self) -> _Profile:
        # Without <-loopback>, Chromium would bypass the proxy for loopback and link-local addresses.
        bypass = ",".join(filter(None, ["<-loopback>", self._proxy.get_direct_host()]))
        with _abort_on_disconnect(self.process.browser):
            context = await self.process.browser.new_context(
                no_viewport=True,
                user_agent=build_user_agent(self.process.browser.version),
                accept_downloads=False,
                ignore_https_errors=self.spec.ignore_https_errors,
                proxy={"server": self._proxy_url, "bypass": bypass},
            )
            self.contexts.append(context)
        if self.spec.login:
            await apply_credentials(context, self.spec.login)
        return _Profile(context, self._create_state())

    def _create_state(self) -> AnonymousState | LoginState:
        login = self.spec.login
        if login and login.has_browser_state:
            return LoginState(login)
        return AnonymousState(self.spec.site_url, self._access_cookies)

    async def _prepare_tab(self, profile: _Profile) -> Tab:
        """Return the tab of `profile`, opening it and applying the login if necessary."""
        with _abort_on_disconnect(self.process.browser):
            if profile.tab is None:
                page = await profile.context.new_page()
                page.on("popup", _close_popup)
                profile.tab = await Tab.attach(page, self._proxy, self._request_history)
                profile.is_tab_prepared = False
            tab, login = profile.tab, self.spec.login
            if not profile.is_tab_prepared:
                tab.redactor = Redactor([login])
                tab.reset_state = partial(profile.state.reset, tab)
                with tab.enforce_timeout(STORAGE_TIMEOUT_SECONDS, "while applying the login"):
                    await profile.state.prepare_tab(tab)
                    if login and login.headers:
                        await apply_headers(tab.page, login)
                profile.is_tab_prepared = True
        return tab


@contextmanager
def _abort_on_disconnect(browser: Browser) -> Iterator[None]:
    """Raise PageError if `browser` disconnects during the block. Playwright would wait for a new tab for ever."""

    def cancel_block(_: Browser) -> None:
        scope.cancel()

    with anyio.CancelScope() as scope, translate_browser_errors():
        browser.on("disconnected", cancel_block)
        try:
            yield
        finally:
            browser.remove_listener("disconnected", cancel_block)
    if scope.cancelled_caught:
        raise PageError("the browser ended while a tab was being opened", FailureCode.BROWSER_FAILED)


async def _close_popup(popup: Page) -> None:
    with suppress(PageError), translate_browser_errors():
        await popup.close()
