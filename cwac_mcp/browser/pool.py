"""Launches, replaces and closes the headless browsers."""

import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.lowlevel import RunVar
from playwright.async_api import Browser

from cwac_mcp.browser.executables import find_browser
from cwac_mcp.browser.process import BrowserProcess
from cwac_mcp.browser.session import Session
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.settings import Settings, load_settings

MAX_SHARED_SESSIONS = 8


class BrowserPool:
    """Launches a browser when one is first needed, and another when that has died or has loaded `max_pages`."""

    def __init__(self, settings: Settings, max_pages: float = math.inf) -> None:
        self._settings = settings
        self._max_pages = max_pages
        self._processes: list[BrowserProcess] = []
        """The last takes new sessions."""
        self._launch_lock = anyio.Lock()

    async def get_process(self) -> BrowserProcess:
        """Return the browser that takes new sessions. Raises SetupError if none can be launched."""
        async with self._launch_lock:
            for process in self._processes:
                await process.close_if_unused()
            if not self._processes or self._processes[-1].is_retired:
                process = await BrowserProcess.launch(find_browser(self._settings.cwac_browser), self._max_pages)
                self._processes = [*(each for each in self._processes if not each.is_closed), process]
            return self._processes[-1]

    async def start(self) -> Browser:
        return (await self.get_process()).browser

    @asynccontextmanager
    async def open_session(self, spec: SessionSpec) -> AsyncIterator[Session]:
        session = await Session.open(await self.get_process(), spec)
        try:
            yield session
        finally:
            await session.close()

    async def aclose(self) -> None:
        """Close every browser. The pool launches another if it is used again."""
        processes, self._processes = self._processes, []
        for process in processes:
            await process.close()


def open_browser_pool(settings: Settings) -> aclosing[BrowserPool]:
    return aclosing(BrowserPool(settings))


@dataclass
class _SharedPool:
    pool: BrowserPool
    limiter: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(MAX_SHARED_SESSIONS))
    user_count: int = 0


_shared_pool: RunVar[_SharedPool] = RunVar("shared_pool")


@asynccontextmanager
async def open_shared_session(spec: SessionSpec) -> AsyncIterator[Session]:
    """Yield a session for `spec` in one browser that concurrent callers share, and that closes after the last."""
    shared = _shared_pool.get(None)
    if shared is None or not shared.user_count:
        _shared_pool.set(shared := _SharedPool(BrowserPool(load_settings())))
    shared.user_count += 1
    try:
        async with shared.limiter, shared.pool.open_session(spec) as session:
            yield session
    finally:
        shared.user_count -= 1
        if not shared.user_count:
            await shared.pool.aclose()
