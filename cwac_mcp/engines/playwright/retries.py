"""Retries a request whose failure may be transient, within a run or when the scan is resumed.

A page keeps its index in its site's window while it is retried, so a retry never changes the sample.
"""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

import anyio

from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.engines.playwright.crawl_log import TaskHistory, encode_entry, read_histories, replay_history
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask, CrawlTaskSet
from cwac_mcp.engines.playwright.outages import Availability, OutageMonitor
from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode
from cwac_mcp.results.formats import CRAWL_LOG_FILE
from cwac_mcp.results.retryable import PageSelection, find_retryable_pages, remove_page_rows
from cwac_mcp.results.writer import open_writer

RETRY_DELAYS_SECONDS = (1.0, 2.0)
MAX_RETRY_DELAY_SECONDS = 30.0
"""The last delay extends up to this while other pages keep the browsers busy, since the wait then costs nothing."""
BUSY_POLL_SECONDS = 0.1
MAX_RECOVERY_COUNT = 3
"""How often an outage restarts a request's retries. The request may be what crashes the server."""
NO_DELAY_PENALTY = 30
NO_RETRY_PENALTY = 100
FAILURE_PENALTY = 10
"""Added to a site's penalty when every retry of a request fails. Each success subtracts 1. A site with many
permanently broken pages thus gets one immediate retry from NO_DELAY_PENALTY on, and none from NO_RETRY_PENALTY on."""
_OUTAGE_SYMPTOMS = (
    FailureCode.EMPTY_PAGE,
    FailureCode.REDIRECT_FAILED,
    FailureCode.AUDIT_FAILED,
    GapCode.AUDIT_FAILED,
    GapCode.CONTENT_MISSING,
)
"""These are usually specific to the page, but an outage that begins while it is loaded or reloaded causes them too."""


class RetryPolicy:
    def __init__(self, outages: OutageMonitor, is_busy: Callable[[], bool]) -> None:
        """`is_busy` returns whether the scan has pages that are running or ready to run."""
        self._outages = outages
        self._is_busy = is_busy
        self._penalties: dict[int, int] = defaultdict(int)

    async def run_with_retries[Result](
        self,
        task: CrawlTask,
        operation: Callable[[], Awaitable[Result]],
        get_failure: Callable[[Result], FailureReason | CoverageGap | None],
    ) -> Result:
        """Await `operation` until `get_failure` finds no transient failure in its result, or the retries run out.

        Returns the last result, or one with a coverage gap if the retries failed outright. Raises
        ScanInterruptedError during a lasting outage.
        """
        retry_count = recovery_count = 0
        partial_result: Result | None = None
        while True:
            result = await operation()
            failure, failed_at = get_failure(result), time.monotonic()
            if failure is None or (retry_limit := _get_retry_limit(failure)) is None:
                self._penalties[task.index] = max(0, self._penalties[task.index] - 1)
                return result
            if isinstance(failure, CoverageGap):
                partial_result = result
            delays = self._get_delays(task)[:retry_limit]
            if can_retry := retry_count < len(delays):
                await self._wait_before_retry(delays[retry_count], is_extensible=retry_count > 0)
            availability = await self._outages.wait_for_origin(task, failed_at)
            if availability is Availability.RECOVERED and recovery_count < MAX_RECOVERY_COUNT:
                retry_count, recovery_count = 0, recovery_count + 1
            elif can_retry and availability is not Availability.DOWN:
                retry_count += 1
            else:
                if retry_limit:
                    penalty = self._penalties[task.index] + FAILURE_PENALTY
                    self._penalties[task.index] = min(NO_RETRY_PENALTY, penalty)
                return partial_result or result

    def _get_delays(self, task: CrawlTask) -> tuple[float, ...]:
        """Return the minimum delay before each retry of a request of `task`."""
        penalty = self._penalties[task.index]
        if penalty >= NO_RETRY_PENALTY or self._outages.is_abandoned(task):
            return ()
        if penalty >= NO_DELAY_PENALTY:
            return (0,)
        # An origin that has never responded is most likely a mistyped URL or a stopped server.
        return RETRY_DELAYS_SECONDS if self._outages.has_responded(task) else (RETRY_DELAYS_SECONDS[0], 0)

    async def _wait_before_retry(self, seconds: float, *, is_extensible: bool) -> None:
        deadline = time.monotonic() + MAX_RETRY_DELAY_SECONDS
        await anyio.sleep(seconds)
        while is_extensible and self._is_busy() and time.monotonic() < deadline:
            await anyio.sleep(BUSY_POLL_SECONDS)


def _get_retry_limit(failure: FailureReason | CoverageGap) -> int | None:
    """Return how often `failure` is retried while its site is up. None means not even after an outage."""
    if failure.code in (FailureCode.TIMEOUT, GapCode.RESOURCE_FAILED):
        return 1  # Each attempt costs a whole timeout, or two loads.
    if failure.code in _OUTAGE_SYMPTOMS:
        return 0
    # After a rate limit, `PageDispatcher` has already retried as the host's rate limiter allows.
    is_retried = isinstance(failure, FailureReason) and failure.code.is_transient
    return len(RETRY_DELAYS_SECONDS) if is_retried and failure.code is not FailureCode.RATE_LIMITED else None


async def reopen_retryable_pages(run: ScanRun, task_set: CrawlTaskSet, outages: OutageMonitor) -> None:
    """Remove the rows of each retryable page of `run`, and log that it is to be retried, in one atomic step.

    A site that has results and does not respond now is left as it is, so that a resume never makes a scan worse.
    """
    writer = open_writer(run.directory)
    if not (retryable_pages := find_retryable_pages(run.directory)):
        return
    histories = read_histories(run.directory)
    indexes_by_task: dict[int, list[int]] = {}

    async def select_pages(task: CrawlTask, history: TaskHistory) -> None:
        indexes = sorted(
            index
            for index, page in history.pages.items()
            if (run.plan.get_base_url(task.get_site(index)), page.url) in retryable_pages
        )
        if not indexes:
            return
        try:
            replay_history(run.directory, history, task_set.create_queue(task))
        except ScanFailedError as error:
            run.log(f"{task.start_url}: its failed pages are not retried. {error}")
            return
        outages.add_probe_urls(task, history.audited_urls)
        if history.audited_urls and not await outages.check_origin(task):
            run.log(f"{task.start_url}: its failed pages are not retried, because it does not respond.")
        else:
            indexes_by_task[task.index] = indexes

    async with anyio.create_task_group() as task_group:
        for task_index, history in histories.items():
            task_group.start_soon(select_pages, task_set.tasks[task_index], history)
    if not indexes_by_task:
        return
    selection, log = PageSelection(), bytearray((run.directory / CRAWL_LOG_FILE).read_bytes())
    for task_index, indexes in sorted(indexes_by_task.items()):
        task = task_set.tasks[task_index]
        log += encode_entry(task_index, {"retry": indexes})
        selection.site_urls.update(site.url for site in task.sites)
        for index in indexes:
            page, site = histories[task_index].pages[index], task.get_site(index)
            selection.page_ids.add(str(task_set.compute_page_id(task, index)))
            for base_url in (site.url, run.plan.get_base_url(site)):  # CWAC's bookkeeping tables have the first.
                selection.requested.add((base_url, page.url))
                if page.is_audited:
                    selection.audited.add((base_url, page.final_url))
    run.log(f"Pages to retry: {len(selection.page_ids):,}.")
    await anyio.to_thread.run_sync(remove_page_rows, writer, selection, {CRAWL_LOG_FILE: bytes(log)})
