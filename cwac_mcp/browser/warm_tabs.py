"""Lends tabs of a browser that keeps running between calls, with a spare context ready for the next call."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.pool import BrowserPool
from cwac_mcp.browser.process import BrowserProcess
from cwac_mcp.browser.session import Session
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.tab import Tab
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from cwac_mcp.model.urls import split_url

IDLE_TIMEOUT_SECONDS = 300
MAX_TABS = 4
MAX_RETAINED_TABS = 3
WARM_UP_TIMEOUT_SECONDS = 30
BACKGROUND_DELAY_SECONDS = 0.015
"""Background work waits this long, so that it does not delay the reply to a call."""
WARM_UP = Script.from_sibling(__file__, "warm_up.js")


@dataclass
class _RetainedTab:
    tab: Tab
    session: Session | None = None
    """Set when the call that opened the tab has ended."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_usable(self) -> bool:
        return not (self.tab.is_broken or self.tab.page.is_closed() or (self.session and self.session.process.is_dead))


class WarmTabPool:
    """Lends tabs, each in a context that is used once. The browser closes after `idle_seconds` without a call.

    With `warm_up_audit`, a spare context is prepared after each call, and that audit is run in it to compile its code.
    """

    def __init__(
        self,
        settings: Settings,
        warm_up_audit: Callable[[Tab, AuditOptions], Awaitable[object]] | None = None,
        *,
        idle_seconds: float = IDLE_TIMEOUT_SECONDS,
    ) -> None:
        self._pool = BrowserPool(settings)
        self._warm_up_audit = warm_up_audit
        self._idle_seconds = idle_seconds
        self._tab_limiter = asyncio.Semaphore(MAX_TABS)
        self._user_count = 0
        self._retained: dict[str, _RetainedTab] = {}
        self._spare: tuple[SessionSpec, asyncio.Task[Session | None]] | None = None
        self._background_tasks: set[asyncio.Task[Any]] = set()
        self._idle_timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def borrow_tab(self, spec: SessionSpec, *, uses_spare: bool = True) -> AsyncIterator[Tab]:
        """Yield a tab in a new context that has the cookies and storage of `spec.login`."""
        # A context depends on its site's host alone, so one spare serves every page and port of a dev machine.
        parts = split_url(spec.site_url)
        host = parts.host.removesuffix(f":{parts.port}")
        host_spec = spec.model_copy(update={"site_url": f"http://{host}/", "login": None})
        with self._count_user():
            async with self._tab_limiter:
                if not await (process := await self._pool.get_process()).check_health():
                    await process.close()
                    process = await self._pool.get_process()
                spare = await self._take_spare(process, host_spec) if uses_spare else None
                session = spare or await Session.open(process, host_spec)
                tab = None
                try:
                    await session.apply_login(spec.login)
                    async with session.borrow_tab() as tab:
                        yield tab
                finally:
                    if retained := next((entry for entry in self._retained.values() if entry.tab is tab), None):
                        retained.session = session
                    else:
                        self._start_background_task(_close_after_delay(session))
                    if self._warm_up_audit and uses_spare and self._spare is None:
                        self._spare = host_spec, self._start_background_task(self._create_spare(process, host_spec))

    def retain_tab(self, key: str, tab: Tab) -> None:
        """Keep the borrowed `tab` open under `key`, until the browser closes or newer tabs evict it."""
        for old_key in [*list(self._retained)[: 1 - MAX_RETAINED_TABS], key]:
            if (evicted := self._retained.pop(old_key, None)) and evicted.session:
                self._start_background_task(_close_after_delay(evicted.session))
        self._retained[key] = _RetainedTab(tab)

    @asynccontextmanager
    async def borrow_retained_tab(self, key: str) -> AsyncIterator[Tab | None]:
        """Yield the tab that was retained under `key`, or None if it has been closed."""
        retained = self._retained.get(key)
        with self._count_user():
            async with retained.lock if retained else nullcontext():
                yield retained.tab if retained and retained.is_usable else None

    @contextmanager
    def _count_user(self) -> Iterator[None]:
        """Keep the browser running during the block, and restart the idle timer after it."""
        self._user_count += 1
        try:
            yield
        finally:
            self._user_count -= 1
            if self._idle_timer:
                self._idle_timer.cancel()
            loop = asyncio.get_running_loop()
            self._idle_timer = loop.call_later(self._idle_seconds, lambda: self._start_background_task(self._stop()))

    async def aclose(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._background_tasks:
            await asyncio.wait(self._background_tasks)
        await self._stop()

    async def _stop(self) -> None:
        if self._user_count:
            return
        spare, retained, self._spare, self._retained = self._spare, self._retained, None, {}
        await self._pool.aclose()  # First, because a spare may be waiting for a browser that hangs.
        for entry in retained.values():
            if entry.session:
                await entry.session.close()
        if spare:
            await _discard_spare(spare[1])

    async def _take_spare(self, process: BrowserProcess, spec: SessionSpec) -> Session | None:
        """Return the spare session if it is for `spec` in `process`, and discard any other."""
        spare, self._spare = self._spare, None
        if spare is None:
            return None
        session = await spare[1] if spare[0] == spec else None
        if session and session.process is process and session.contexts[0].pages:
            return session
        self._start_background_task(_discard_spare(spare[1]))
        return None

    async def _create_spare(self, process: BrowserProcess, spec: SessionSpec) -> Session | None:
        """Return a session with an open tab. The tab is warmed up, unless a call is already waiting for it."""
        session = None
        await asyncio.sleep(BACKGROUND_DELAY_SECONDS)
        with suppress(Exception):  # A spare is optional, and a dead driver raises a bare Exception.
            session = await Session.open(process, spec)
            async with session.borrow_tab() as tab:
                if self._warm_up_audit and self._spare and self._spare[1] is asyncio.current_task():
                    with tab.enforce_timeout(WARM_UP_TIMEOUT_SECONDS, "while warming up"):
                        await tab.resize(DEFAULT_VIEWPORTS[-1])
                        await tab.call(WARM_UP, "cwac.warmUp")
                        await self._warm_up_audit(tab, AuditOptions(standard="wcag22aa", css_selectors=True))
        return session

    def _start_background_task(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)
        return task


async def _close_after_delay(session: Session) -> None:
    await asyncio.sleep(BACKGROUND_DELAY_SECONDS)
    await session.close()


async def _discard_spare(spare: asyncio.Task[Session | None]) -> None:
    if session := await spare:
        await session.close()
