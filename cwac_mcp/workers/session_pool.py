"""The worker on one machine: its browser sessions, by id. The scan process and each cluster worker have one."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from traceback import format_exc

import anyio
import psutil

from cwac_mcp.browser.downloads import download_in_session
from cwac_mcp.browser.pool import BrowserPool
from cwac_mcp.browser.session import Session
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import LoginFailedError, PageError
from cwac_mcp.model.page import PageResult
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.security.redactor import Redactor
from cwac_mcp.workers.authenticated_session import AuthenticatedSession
from cwac_mcp.workers.capacity import get_allowed_cpus, get_usable_cores, get_usable_memory
from cwac_mcp.workers.interface import PageTask, PageTaskResult, Worker, WorkerCapacity

PAGES_PER_CORE = 200
"""A browser is replaced after this many pages for each core, because it and its driver use ever more memory."""
MAX_ATTEMPTS = 3
"""For a task whose browser died while it ran."""

logger = logging.getLogger(__name__)
SAMPLE_SECONDS = 0.25
IDLE_CORES = 0.6
IDLE_CPU_TIMEOUT_SECONDS = 0.3
BUSY_CPU_TIMEOUT_SECONDS = 8.0
CPU_QUOTA_TIMEOUT_SECONDS = 1.5


class SessionPool:
    def __init__(self, settings: Settings, capacity: WorkerCapacity) -> None:
        self.capacity = capacity
        self._browsers = BrowserPool(settings, PAGES_PER_CORE * capacity.core_count)
        self._sessions: dict[int, AuthenticatedSession] = {}
        self._replay_session_ids: set[int] = set()
        """The sessions that were closed after their `before` actions had started."""
        self._open_lock = anyio.Lock()

    async def start(self) -> None:
        """Launch the browser. Raises SetupError if none works."""
        await self._browsers.start()

    async def run_task(self, task: PageTask, on_loaded: Callable[[], None]) -> PageTaskResult:
        """Run `task` in its session, and again in a new browser if its browser dies."""
        for _ in range(MAX_ATTEMPTS):
            try:
                entry = await self._acquire_session(task)
            except PageError as error:
                task_result = _build_failure(task, error.code, str(error))
                if isinstance(error, LoginFailedError):
                    task_result.login_failure = task_result.result.reason
                    break
                await (await self._browsers.get_process()).check_health()
                continue
            try:
                task_result = await self._run_in_session(entry, task, on_loaded)
                if not _may_be_browser_failure(task_result.result) or await entry.session.process.check_health():
                    break
            finally:
                entry.task_count -= 1
                if not entry.task_count and self._sessions.get(task.session_id) is not entry:
                    await entry.session.close()
        return task_result

    async def close_idle_tabs(self, session_id: int) -> None:
        if entry := self._sessions.get(session_id):
            await entry.session.close_idle_tabs()

    async def close_session(self, session_id: int) -> None:
        """Close the session with `session_id`, now or when its last task ends."""
        if entry := self._sessions.pop(session_id, None):
            if entry.has_started_actions:
                self._replay_session_ids.add(session_id)
            if not entry.task_count:
                await entry.session.close()

    async def close(self) -> None:
        await self._browsers.aclose()
        for session_id in list(self._sessions):
            await self.close_session(session_id)

    async def _run_in_session(
        self, entry: AuthenticatedSession, task: PageTask, on_loaded: Callable[[], None]
    ) -> PageTaskResult:
        """Run `task` with a timeout for a browser that hangs as it opens the tab. A page has its own timeouts."""
        action_count = len(task.spec.login.before) if task.spec.login else 0

        def cancel_timeout() -> None:
            scope.deadline = math.inf
            on_loaded()

        try:
            with anyio.move_on_after(60 + (8 + 2 * action_count) * task.job.timeout_ms / 1000) as scope:
                if task.download_limit:
                    url, timeout_seconds = task.job.url, task.job.timeout_ms / 1000
                    download = await download_in_session(entry.session, url, task.download_limit, timeout_seconds)
                    return PageTaskResult(PageResult("", "", "skipped"), download=download)
                return await entry.run_job(task.job, cancel_timeout)
        except PageError as error:
            return _build_failure(task, error.code, str(error))
        except Exception as error:  # One page must not end the scan.
            details = f"Unexpected error on {task.job.url}\n{format_exc()}"
            logger.error("%s", Redactor([task.spec.login]).redact_text(details))
            message = f"the scanner met an unexpected {type(error).__name__}; the log shows where"
            return _build_failure(task, FailureCode.UNKNOWN, message)
        entry.session.process.remaining_page_count = 0
        return _build_failure(task, FailureCode.TIMEOUT, "timed out: the browser stopped answering")

    async def _acquire_session(self, task: PageTask) -> AuthenticatedSession:
        """Return the session of `task`, opening it in the current browser if it is absent or retired."""
        entry = self._sessions.get(task.session_id)
        if entry is None or entry.is_retired:
            async with self._open_lock:
                for session_id in [key for key, each in self._sessions.items() if each.is_retired]:
                    await self.close_session(session_id)
                if (entry := self._sessions.get(task.session_id)) is None:
                    session = await Session.open(await self._browsers.get_process(), task.spec)
                    is_replay = task.is_replay or task.session_id in self._replay_session_ids
                    entry = self._sessions[task.session_id] = AuthenticatedSession(session, is_replay=is_replay)
        entry.task_count += 1
        entry.session.process.remaining_page_count -= 1
        return entry


def _may_be_browser_failure(result: PageResult) -> bool:
    is_unanswered = result.outcome == "failed" and (result.status or 0) < 400
    return is_unanswered or not all(report.ran for report in result.reports)


def _build_failure(task: PageTask, code: FailureCode, message: str) -> PageTaskResult:
    redact = Redactor([task.spec.login]).redact_text
    return PageTaskResult.from_reason(redact(task.job.url), "failed", FailureReason(code, redact(message)))


class LocalWorker(SessionPool):
    """The worker of the scan process. It is its own `WorkerProvider`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, WorkerCapacity.from_resources(get_usable_cores(), get_usable_memory()))
        self.workers: Sequence[Worker] = ()
        self._cpus = get_allowed_cpus()
        self._sample = (-math.inf, 0.0)
        self._has_idle_core = False

    def get_idle_timeout(self) -> float:
        """Return a long timeout while every core is busy, since a slow load is then probably CPU-bound."""
        if self.capacity.core_count < len(self._cpus):  # Under a CPU quota, idle cores may be unavailable.
            return CPU_QUOTA_TIMEOUT_SECONDS
        sampled_at, idle_seconds = self._sample
        if (now := time.monotonic()) - sampled_at >= SAMPLE_SECONDS:
            cpu_times = enumerate(psutil.cpu_times(percpu=True))
            self._sample = (now, sum(times.idle for cpu, times in cpu_times if cpu in self._cpus))
            self._has_idle_core = (self._sample[1] - idle_seconds) / (now - sampled_at) >= IDLE_CORES
        return IDLE_CPU_TIMEOUT_SECONDS if self._has_idle_core else BUSY_CPU_TIMEOUT_SECONDS

    async def provide_workers(self, on_change: Callable[[], None]) -> None:
        try:
            await self.start()
            self.workers = (self,)
            on_change()
            await anyio.sleep_forever()
        finally:
            await self.close()
