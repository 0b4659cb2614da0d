"""Decides which page starts next, and on which worker, and runs it there.

A new tab costs a renderer process and a cold compile of axe. A free core therefore goes first to a site with an idle
tab, then to a site with no tab, and only then to an additional tab of a running site.
"""

import heapq
import time
from collections import Counter
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.crawler.rate_limiter import HostRateLimiter
from cwac_mcp.model.download import Download
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.workers.interface import PageTask, PageTaskResult, Worker, WorkerLostError, WorkerProvider

TICK_SECONDS = 0.05
FOLLOW_UP_SECONDS = 0.002
"""Lets a site that has just finished a page request its next one before the core is reassigned."""
STARTUP_SECONDS = 1
"""A site that takes longer to request its first page no longer delays the start of others."""
SUSPENSION_SECONDS = 5
"""A longer time between two ticks means that the process was not running."""
MIN_STARTING_SITES = 3
SITES_PER_TAB = 8
EXTRA_TAB_QUEUE_LENGTH = 4
"""When no core is idle, a site gets another tab only with this many queued pages."""
WARM_TAB, FIRST_TAB, EXTRA_TAB = range(3)
MAX_LOST_WORKERS = 5
MAX_REJECTIONS = 3
MAX_SUSPENSIONS = 3
_DOWNLOAD_PRIORITY = -1


@dataclass(eq=False)
class SiteQueue:
    """The scheduling state of one site's browser session."""

    session_id: int
    rate_limiter: HostRateLimiter
    is_single_worker: bool = False
    is_single_tab: bool = False
    """Whether the site has one tab, which is never closed."""
    is_probe: bool = False
    """A probe is exempt from the limits on sites and tabs, since the sites that wait for it may use them all."""
    is_closed: bool = False
    added_at: float = field(default_factory=time.monotonic)
    requests: list[_LeaseRequest] = field(default_factory=list)
    tab_counts: Counter[Worker] = field(default_factory=Counter)
    """It has a key for each worker that has held the session."""
    running_counts: Counter[Worker] = field(default_factory=Counter)

    def is_ready(self, now: float) -> bool:
        if not self.requests or (self.is_single_tab and self.running_counts.total()):
            return False
        return self.rate_limiter.is_ready(now)

    def has_idle_tab(self, worker: Worker) -> bool:
        return self.tab_counts[worker] > self.running_counts[worker]


@dataclass(eq=False)
class WorkerLease:
    """Permission to run one page task of `site` on `worker`."""

    site: SiteQueue
    worker: Worker
    rate_limiter: HostRateLimiter
    started_at: float
    is_loaded: bool = False

    def mark_loaded(self) -> None:
        self.is_loaded = True


@dataclass(eq=False)
class _LeaseRequest:
    priority: int
    lease: WorkerLease | None = None
    decided: anyio.Event = field(default_factory=anyio.Event)

    def __lt__(self, other: _LeaseRequest) -> bool:
        return self.priority < other.priority


class PageScheduler:
    def __init__(self, provider: WorkerProvider, task_group: TaskGroup) -> None:
        self._provider = provider
        self._task_group = task_group
        self._sites: list[SiteQueue] = []
        self._leases: set[WorkerLease] = set()
        self._is_site_waiting = False
        self._ticked_at = time.time()
        self._suspension_count = 0
        self._changed = anyio.Event()
        self._ticked = anyio.Event()

    def get_suspension_count(self) -> int:
        """Return how often the process was stopped or the machine slept, which expires every page's deadline."""
        now = time.time()  # The monotonic clock does not run while a machine sleeps.
        self._suspension_count += now - self._ticked_at > SUSPENSION_SECONDS
        self._ticked_at = now
        return self._suspension_count

    def notify_change(self) -> None:
        self._changed.set()

    def is_busy(self) -> bool:
        """Return whether a page is running or queued, or a site is starting."""
        now = time.monotonic()
        return (self._is_site_waiting and self._can_add_site(now)) or any(
            not site.is_probe
            and (site.requests or site.running_counts.total() or now - site.added_at < STARTUP_SECONDS)
            for site in self._sites
        )

    async def add_site(self, site: SiteQueue) -> None:
        """Add `site`, after waiting until the workers need another site to stay busy."""
        if not site.is_probe:
            self._is_site_waiting = True
            while not self._can_add_site(time.monotonic()):
                await self._ticked.wait()
            self._is_site_waiting = False
        site.added_at = time.monotonic()
        self._sites.append(site)

    async def remove_site(self, site: SiteQueue) -> None:
        self._sites.remove(site)
        self.notify_change()
        for worker in list(site.tab_counts):
            await worker.close_session(site.session_id)

    async def acquire_lease(self, site: SiteQueue, priority: int) -> WorkerLease | None:
        """Wait for a lease, which the caller must release. Returns None if `site` is closed or its host is blocked."""
        request = _LeaseRequest(priority)
        heapq.heappush(site.requests, request)
        self.notify_change()
        try:
            await request.decided.wait()
        except anyio.get_cancelled_exc_class():
            if request.lease:
                self.release_lease(request.lease)
            elif request in site.requests:
                site.requests.remove(request)
                heapq.heapify(site.requests)
            raise
        return request.lease

    def release_lease(self, lease: WorkerLease) -> None:
        self._leases.remove(lease)
        lease.site.running_counts[lease.worker] -= 1
        lease.rate_limiter.end_request(time.monotonic())
        self.notify_change()

    async def run_loop(self) -> None:
        while True:
            with anyio.move_on_after(TICK_SECONDS):
                await self._changed.wait()
                await anyio.sleep(FOLLOW_UP_SECONDS)
            self.get_suspension_count()
            self._changed = anyio.Event()
            self._assign_leases(time.monotonic())
            self._ticked.set()
            self._ticked = anyio.Event()

    def _can_add_site(self, now: float) -> bool:
        capacities = [worker.capacity for worker in self._provider.workers]
        starting_count = sum(
            not site.tab_counts
            and (site.is_ready(now) or (not site.requests and now - site.added_at < STARTUP_SECONDS))
            for site in self._sites
        )
        max_sites = SITES_PER_TAB * max(MIN_STARTING_SITES, sum(capacity.max_tabs for capacity in capacities))
        return (
            starting_count < max(MIN_STARTING_SITES, sum(capacity.max_pages for capacity in capacities))
            and len(self._sites) < max_sites
        )

    def _assign_leases(self, now: float) -> None:
        workers = self._provider.workers
        for site in self._sites:
            while site.requests and (site.is_closed or site.rate_limiter.get_block_reason(now)):
                site.requests.pop().decided.set()
        idle_timeouts = {worker: worker.get_idle_timeout() for worker in workers}
        busy_counts = Counter(
            lease.worker
            for lease in self._leases
            if lease.worker in idle_timeouts
            and (lease.is_loaded or now - lease.started_at < idle_timeouts[lease.worker])
        )
        for tab_kind in (WARM_TAB, FIRST_TAB, EXTRA_TAB):
            if tab_kind == EXTRA_TAB and self._is_site_waiting and self._can_add_site(now):
                return
            while free_workers := [worker for worker in workers if busy_counts[worker] < worker.capacity.max_pages]:
                free_workers.sort(key=lambda worker: busy_counts[worker] / worker.capacity.max_pages)
                ready_sites = [site for site in self._sites if site.is_ready(now)]
                if tab_kind == EXTRA_TAB:
                    ready_sites.sort(key=lambda site: -len(site.requests) / (1 + site.running_counts.total()))
                pairs = ((site, worker) for worker in free_workers for site in ready_sites)
                pair = next(
                    (pair for pair in pairs if self._can_assign(tab_kind, *pair, busy_counts[pair[1]], now)), None
                )
                if pair is None:
                    break
                self._grant_lease(*pair, now)
                busy_counts[pair[1]] += 1

    def _can_assign(self, tab_kind: int, site: SiteQueue, worker: Worker, busy_count: int, now: float) -> bool:
        if site.has_idle_tab(worker):
            return True
        if tab_kind == WARM_TAB:
            return False
        session_workers = [other for other in site.tab_counts if other in self._provider.workers]
        if site.is_single_worker and session_workers and worker not in session_workers:
            return False
        if any(site.tab_counts[other] for other in session_workers):
            needs_tab = busy_count < worker.capacity.core_count or len(site.requests) >= EXTRA_TAB_QUEUE_LENGTH
            if tab_kind != EXTRA_TAB or not needs_tab:
                return False
        return self._free_tab_slot(worker, now) or site.is_probe

    def _free_tab_slot(self, worker: Worker, now: float) -> bool:
        """Return whether `worker` can open a tab. If needed, close the idle tabs of the site that is ready last."""
        idle_sites = [site for site in self._sites if site.has_idle_tab(worker) and not site.is_single_tab]
        is_full = sum(site.tab_counts[worker] for site in self._sites) >= worker.capacity.max_tabs
        if idle_sites and (is_full or len(idle_sites) > worker.capacity.max_pages):
            site = max(idle_sites, key=lambda site: (not site.is_ready(now), site.rate_limiter.ready_at))
            site.tab_counts[worker] = site.running_counts[worker]
            self._task_group.start_soon(worker.close_idle_tabs, site.session_id)
            return True
        return not is_full

    def _grant_lease(self, site: SiteQueue, worker: Worker, now: float) -> None:
        request = heapq.heappop(site.requests)
        request.lease = WorkerLease(site, worker, site.rate_limiter, now)
        site.running_counts[worker] += 1
        site.tab_counts[worker] = max(site.tab_counts[worker], site.running_counts[worker])
        site.rate_limiter.start_request(now)
        self._leases.add(request.lease)
        request.decided.set()


class PageDispatcher:
    """The caller adds `site_queue` to the scheduler before the first task, and removes it after the last."""

    def __init__(
        self, scheduler: PageScheduler, session_id: int, spec: SessionSpec, rate_limiter: HostRateLimiter
    ) -> None:
        self.site_queue = SiteQueue(
            session_id, rate_limiter, is_single_worker=bool(spec.login), is_single_tab=spec.has_browser_state
        )
        self._scheduler = scheduler
        self._spec = spec

    async def run_job(self, job: PageJob, priority: int) -> PageTaskResult | None:
        """Run `job`, and again after a lost worker, a process suspension or a rate limit. Low `priority` goes first.

        Returns None if it never ran, because the site queue is closed or the host requires too long a wait.
        """
        response: PageTaskResult | None = None
        lost_count = rejection_count = suspension_count = 0
        while lease := await self._scheduler.acquire_lease(self.site_queue, priority):
            suspensions_before = self._scheduler.get_suspension_count()
            try:
                response = await self._run_task(lease, job)
            except WorkerLostError:
                if (lost_count := lost_count + 1) < MAX_LOST_WORKERS:
                    continue
                message = f"{lost_count} workers in turn were lost while they had this page"
                return PageTaskResult.from_reason(job.url, "failed", FailureReason(FailureCode.BROWSER_FAILED, message))
            result, now = response.result, time.monotonic()
            is_incomplete = result.outcome == "failed" or any(report.result.gaps for report in result.reports)
            was_suspended = self._scheduler.get_suspension_count() > suspensions_before
            if is_incomplete and was_suspended and (suspension_count := suspension_count + 1) <= MAX_SUSPENSIONS:
                continue
            if result.outcome == "blocked" or (result.status == 503 and result.retry_after):
                result.outcome, rejection_count = "blocked", rejection_count + 1
                if lease.rate_limiter.record_rejection(now, result.retry_after) and rejection_count < MAX_REJECTIONS:
                    continue
            elif result.outcome != "failed":
                lease.rate_limiter.record_success(now)
            break
        return response

    async def download_file(self, url: str, max_bytes: int, *, timeout_ms: int) -> Download:
        """Download at most `max_bytes` of `url` in the browser session, ahead of its pages. Raises PageError."""
        if not (lease := await self._scheduler.acquire_lease(self.site_queue, _DOWNLOAD_PRIORITY)):
            raise PageError("it was not requested, because the site's scan has stopped", FailureCode.RATE_LIMITED)
        try:
            response = await self._run_task(lease, PageJob(url=url, audits=(), timeout_ms=timeout_ms), max_bytes)
        except WorkerLostError:
            raise PageError("its worker was lost", FailureCode.BROWSER_FAILED) from None
        if response.download is None:
            raise PageError(str(response.result.reason), response.result.failure_code)
        return response.download

    async def _run_task(self, lease: WorkerLease, job: PageJob, download_limit: int | None = None) -> PageTaskResult:
        has_lost_worker = len(self.site_queue.tab_counts) > 1  # A login's session moves only when its worker is lost.
        task = PageTask(self.site_queue.session_id, self._spec, job, download_limit, is_replay=has_lost_worker)
        try:
            return await lease.worker.run_task(task, lease.mark_loaded)
        finally:
            self._scheduler.release_lease(lease)
