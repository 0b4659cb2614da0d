"""Distinguishes a page's failure from an outage of its site or of the network, and waits for an outage to end.

The evidence is whether URLs that loaded earlier still load. All times are `time.monotonic()` values in seconds.
"""

import heapq
import math
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import anyio

from cwac_mcp.engines.interface import ScanInterruptedError
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask
from cwac_mcp.model.credential_patterns import REDACTED

OUTAGE_TIMEOUT_SECONDS = 300.0
"""The longest wait while no site responds, or while several are down together."""
SITE_TIMEOUT_SECONDS = 90.0
"""The longest wait for one site while others respond."""
RESUME_TIMEOUT_SECONDS = 15.0
"""The longest wait in a resumed scan that has had no response since it was resumed."""
FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 10.0
OUTAGE_ORIGIN_COUNT = 5
"""Before any page has loaded, this many failing origins count as an outage. Fewer may be mistyped URLs."""
REFERENCE_ORIGIN_COUNT = 3
"""How many other origins must fail a probe before the network counts as down."""


class Availability(Enum):
    UP = auto()
    """There is no sign of an outage, so the failure is the page's own."""
    RECOVERED = auto()
    """There was an outage, and it has ended."""
    DOWN = auto()
    """The site stayed down while others responded."""


@dataclass(eq=False)
class _OriginState:
    task: CrawlTask
    probe_urls: list[str] = field(default_factory=list)
    """The first and the latest URL that were audited, in this run or an earlier one."""
    responded_at: float = -math.inf
    """When the latest successful request of this run started."""
    probe_failed_at: float = -math.inf
    is_abandoned: bool = False
    logged_wait: tuple[float, float] | None = None
    lock: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def has_responded(self) -> bool:
        return self.responded_at > -math.inf

    @property
    def is_up(self) -> bool:
        return self.responded_at > self.probe_failed_at


class OutageMonitor:
    def __init__(
        self, tasks: Sequence[CrawlTask], probe: Callable[[CrawlTask, str], Awaitable[bool]], log: Callable[[str], None]
    ) -> None:
        """`probe(task, url)` loads `url` and returns whether its server responded."""
        self._unprobed_tasks = random.sample(tasks, len(tasks))
        """Shuffled, because dead sites are often adjacent in a list, and a resume should probe other ones."""
        self._probe = probe
        self._log = log
        self._origins: dict[str, _OriginState] = {}
        self._waiter_counts: Counter[_OriginState] = Counter()
        self._responded_at = -math.inf
        self._offline_at = -math.inf
        self._reference_lock = anyio.Lock()

    def add_probe_urls(self, task: CrawlTask, urls: Iterable[str]) -> None:
        """Record `urls` as pages of `task` that have loaded. A redacted URL cannot be requested, and is omitted."""
        for url in urls:
            if REDACTED not in url and url not in (probe_urls := self._get_state(task).probe_urls):
                probe_urls[1:] = [url]

    def record_response(self, task: CrawlTask, url: str, started_at: float) -> None:
        """Record that a request for `url`, which began at `started_at`, loaded a page."""
        self.add_probe_urls(task, [url])
        self._mark_up(self._get_state(task), started_at)

    def has_responded(self, task: CrawlTask) -> bool:
        return task.origin in self._origins and self._origins[task.origin].has_responded

    def is_abandoned(self, task: CrawlTask) -> bool:
        """Return whether the wait for the origin of `task` timed out."""
        return task.origin in self._origins and self._origins[task.origin].is_abandoned

    async def check_origin(self, task: CrawlTask) -> bool:
        """Probe the origin of `task` now, and return whether it responded."""
        return await self._is_up(self._get_state(task), time.monotonic())

    async def wait_while_offline(self) -> None:
        """Return once no outage of several sites is being waited for. No site is to start during one."""
        while (
            self._waiter_counts
            and self._offline_at > self._responded_at
            and sum(state.has_responded for state in self._origins.values()) > 1
        ):
            await anyio.sleep(FIRST_BACKOFF_SECONDS)

    async def wait_for_origin(self, task: CrawlTask, failed_at: float) -> Availability:
        """Return whether an outage explains a failure of `task` at `failed_at`, after waiting for it to end.

        Raises ScanInterruptedError if no site responds within the timeout. The failure must then not be recorded.
        """
        state = self._get_state(task)
        self._waiter_counts[state] += 1
        try:
            return await self._wait_for_recovery(state, failed_at)
        finally:
            self._waiter_counts -= Counter([state])

    async def _wait_for_recovery(self, state: _OriginState, since: float) -> Availability:
        availability, deadline, delay = Availability.UP, math.inf, FIRST_BACKOFF_SECONDS
        condition: tuple[bool, float] | None = None
        while not state.is_abandoned:
            if (state.probe_urls or state.has_responded) and await self._is_up(state, since):
                return availability
            is_online = await self._is_any_other_up(state, since)
            if (timeout := self._get_timeout(state, is_online=is_online)) is None:
                return availability
            if condition != (is_online, timeout):  # A site gets its own time to recover after the network does.
                condition, deadline = (is_online, timeout), time.monotonic() + timeout
                if state.logged_wait != (wait := (state.responded_at, timeout)):
                    state.logged_wait = wait
                    self._log(f"{state.task.origin} does not respond. Waiting up to {timeout:g} s for it.")
            if time.monotonic() >= deadline:
                if not is_online:
                    raise ScanInterruptedError(
                        f"No site responded for {timeout:g} s, so the network or the server is down. "
                        "The pages that it affected are not recorded as failed. Resume the scan when it is back."
                    )
                state.is_abandoned = True
                break
            since, availability = time.monotonic(), Availability.RECOVERED
            await self._probe_unknown_origins()
            await anyio.sleep(delay)
            delay = min(2 * delay, MAX_BACKOFF_SECONDS)
        return Availability.DOWN

    def _get_timeout(self, state: _OriginState, *, is_online: bool) -> float | None:
        """Return how long to wait for `state`, which is not known to be up, or None if nothing shows an outage."""
        if not is_online:
            if self._responded_at > -math.inf or len(self._origins) >= OUTAGE_ORIGIN_COUNT:
                return OUTAGE_TIMEOUT_SECONDS
            return RESUME_TIMEOUT_SECONDS if state.probe_urls else None
        if sum(other.has_responded and not other.is_up for other in self._waiter_counts) > 1:
            return OUTAGE_TIMEOUT_SECONDS
        if state.has_responded:
            return SITE_TIMEOUT_SECONDS
        return RESUME_TIMEOUT_SECONDS if state.probe_urls else None

    async def _is_up(self, state: _OriginState, since: float) -> bool:
        """Return whether the origin of `state` responds, probing it unless a request began after `since`."""
        async with state.lock:
            if max(state.responded_at, state.probe_failed_at) < since:
                started_at = time.monotonic()
                # robots.txt is the one URL that may be requested before the site's rules are known.
                for url in list(state.probe_urls) or [f"{state.task.origin}/robots.txt"]:
                    if await self._probe(state.task, url):
                        self._mark_up(state, started_at)
                        break
                else:
                    state.probe_failed_at = started_at
        return state.is_up

    async def _is_any_other_up(self, state: _OriginState, since: float) -> bool:
        """Return whether an origin other than that of `state` has responded after `since`, or does now."""
        async with self._reference_lock:
            if max(self._responded_at, self._offline_at) < since:
                started_at = time.monotonic()
                for reference in self._select_references(state):
                    if await self._is_up(reference, since):
                        return True
                self._offline_at = started_at
        return self._responded_at > self._offline_at

    async def _probe_unknown_origins(self) -> None:
        """While few origins have ever responded and none does now, probe new ones for up to MAX_BACKOFF_SECONDS.

        The running tasks may all be dead sites, which must not pass for an outage of the network.
        """
        responded_count = sum(state.has_responded for state in self._origins.values())
        if responded_count >= REFERENCE_ORIGIN_COUNT or self._reference_lock.locked():
            return
        async with self._reference_lock:
            deadline = time.monotonic() + MAX_BACKOFF_SECONDS
            while self._unprobed_tasks and self._offline_at > self._responded_at and time.monotonic() < deadline:
                if (task := self._unprobed_tasks.pop()).origin not in self._origins:
                    await self.check_origin(task)

    def _select_references(self, state: _OriginState) -> list[_OriginState]:
        """Return the origins to probe: those that have loaded a page, the ones not yet seen to fail first."""
        references = [other for other in self._origins.values() if other.probe_urls or other.has_responded]
        has_few_references = len(references) < REFERENCE_ORIGIN_COUNT and not self._unprobed_tasks
        if has_few_references and len(self._origins) >= OUTAGE_ORIGIN_COUNT:
            references = list(self._origins.values())
        return heapq.nsmallest(
            REFERENCE_ORIGIN_COUNT,
            (other for other in references if other is not state),
            key=lambda other: (-math.inf if other.is_up else other.probe_failed_at, -other.responded_at),
        )

    def _mark_up(self, state: _OriginState, started_at: float) -> None:
        state.responded_at = max(state.responded_at, started_at)
        state.is_abandoned = state.is_abandoned and not state.is_up
        self._responded_at = max(self._responded_at, started_at)

    def _get_state(self, task: CrawlTask) -> _OriginState:
        if task.origin not in self._origins:
            self._origins[task.origin] = _OriginState(task)
        return self._origins[task.origin]
