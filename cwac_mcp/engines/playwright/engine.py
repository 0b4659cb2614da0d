"""The crawl coordinator: it selects, schedules and records pages, which workers load and audit."""

from collections.abc import Awaitable, Callable
from itertools import count

import anyio

from cwac_mcp.crawler.rate_limiter import RateLimiterRegistry
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.engines.playwright.checkpoints import CheckpointWriter
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask, CrawlTaskSet
from cwac_mcp.engines.playwright.outages import OutageMonitor
from cwac_mcp.engines.playwright.retries import RetryPolicy, reopen_retryable_pages
from cwac_mcp.engines.playwright.site_client import ScanContext
from cwac_mcp.engines.playwright.task_runner import CrawlTaskRunner
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.workers.interface import WorkerProvider
from cwac_mcp.workers.scheduler import PageDispatcher, PageScheduler
from cwac_mcp.workers.session_pool import LocalWorker
lazy from cwac_mcp.workers.cluster import DaskWorkerProvider

MAX_CONCURRENT_PROBES = 4


async def run_scan(run: ScanRun) -> None:
    """Run `run` on the Dask cluster that its settings name, or else on this machine."""
    if address := run.settings.cwac_cluster:
        await coordinate_scan(run, DaskWorkerProvider(address, run.log, has_credentials=bool(run.logins)))
    else:
        await coordinate_scan(run, LocalWorker(run.settings))


async def coordinate_scan(run: ScanRun, provider: WorkerProvider) -> None:
    task_set, rate_limiters = CrawlTaskSet(run.plan, run.logins), RateLimiterRegistry()
    error: Exception | None = None
    try:
        async with anyio.create_task_group() as services:
            scheduler = PageScheduler(provider, services)
            probe_url = _create_probe(scheduler, rate_limiters, run.settings.browser_timeout_ms)
            outages = OutageMonitor(task_set.tasks, probe_url, run.log)
            services.start_soon(provider.provide_workers, scheduler.notify_change)
            services.start_soon(scheduler.run_loop)
            await reopen_retryable_pages(run, task_set, outages)
            checkpoints, retries = CheckpointWriter(run, task_set, outages), RetryPolicy(outages, scheduler.is_busy)
            context = ScanContext(run, task_set, checkpoints, scheduler, rate_limiters, outages, retries)
            services.start_soon(checkpoints.run_commit_loop)
            await anyio.sleep(0.01)  # Lets the browser launch begin, which takes longer than any robots.txt.
            async with anyio.create_task_group() as runners:
                for task in checkpoints.list_unfinished_tasks():
                    await outages.wait_while_offline()
                    runner = CrawlTaskRunner(context, task)
                    await scheduler.add_site(runner.site_queue)
                    runners.start_soon(runner.run_task)
            services.cancel_scope.cancel()
    except ExceptionGroup as group:
        error = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
    if error is not None:
        raise error  # Inside the handler, its `__context__` would be the group that contains it, which is a cycle.
    await anyio.to_thread.run_sync(checkpoints.finalize_scan)


def _create_probe(
    scheduler: PageScheduler, rate_limiters: RateLimiterRegistry, timeout_ms: int
) -> Callable[[CrawlTask, str], Awaitable[bool]]:
    """Return the outage probe. Each call has a new session, so no cache answers it and no login step runs again."""
    session_ids, semaphore = count(-1, -1), anyio.Semaphore(MAX_CONCURRENT_PROBES)

    async def probe_url(task: CrawlTask, url: str) -> bool:
        """Return whether `url`, a page of `task`, gets a response. A login page or a rate limit is a response."""
        # A server may not respond without the site's request headers.
        headers = task.spec.login.headers if task.spec.login and split_url(url).origin == task.origin else None
        spec = task.spec.model_copy(update={"login": Credentials(url=url, headers=headers) if headers else None})
        async with semaphore:
            dispatcher = PageDispatcher(scheduler, next(session_ids), spec, rate_limiters.get_limiter(url))
            dispatcher.site_queue.is_probe = True
            await scheduler.add_site(dispatcher.site_queue)
            try:
                response = await dispatcher.run_job(PageJob(url=url, audits=(), timeout_ms=timeout_ms), 0)
            finally:
                await scheduler.remove_site(dispatcher.site_queue)
        code = response.result.failure_code if response else None
        return code is None or code is FailureCode.RATE_LIMITED or not code.is_transient

    return probe_url
