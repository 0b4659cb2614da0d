"""Makes the requests of one crawl task: its pages, with retries, and its robots.txt and sitemaps."""

import time
from dataclasses import dataclass, field
from functools import partial

import anyio

from cwac_mcp.crawler.crawl_queue import CrawlQueue
from cwac_mcp.crawler.download import Downloader
from cwac_mcp.crawler.rate_limiter import RateLimiterRegistry
from cwac_mcp.crawler.request_queue import RequestQueue
from cwac_mcp.crawler.robots_sitemap_cache import RobotsPolicy, RobotsSitemapCache
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.engines.playwright.checkpoints import CheckpointWriter
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask, CrawlTaskSet
from cwac_mcp.engines.playwright.outages import OutageMonitor
from cwac_mcp.engines.playwright.retries import RetryPolicy
from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.reasons import INCOMPLETE_SCOPES, CoverageGap, FailureCode, FailureReason, GapCode
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.address_policy import is_loopback
from cwac_mcp.security.redactor import Redactor
from cwac_mcp.workers.interface import PageTaskResult
from cwac_mcp.workers.scheduler import PageDispatcher, PageScheduler

SECRET_MISSING = FailureReason(
    FailureCode.SECRET_MISSING, "its address holds a secret, and the link to it was not found again"
)


@dataclass(frozen=True)
class ScanContext:
    """The state that all the crawl tasks of a scan share."""

    run: ScanRun
    task_set: CrawlTaskSet
    checkpoints: CheckpointWriter
    scheduler: PageScheduler
    rate_limiters: RateLimiterRegistry
    outages: OutageMonitor
    retries: RetryPolicy
    robots_caches: dict[str, RobotsSitemapCache] = field(default_factory=dict)
    """By origin, while it has an unfinished task."""


class SiteClient:
    def __init__(self, context: ScanContext, task: CrawlTask, queue: RequestQueue) -> None:
        self._context = context
        self._task = task
        self._queue = queue
        login, follow_robots_txt = task.spec.login, context.run.plan.follow_robots_txt
        self.real_urls = {task.start_url: login.url} if login and login.url != task.start_url else {}
        """The real form of each redacted URL. It is never written."""
        self.redact_text = Redactor([login]).redact_text
        self.login_failure: FailureReason | None = None
        origin = queue.scope.roots[-1].origin if isinstance(queue, CrawlQueue) else task.origin
        rate_limiter = context.rate_limiters.get_limiter(origin)
        self._dispatcher = PageDispatcher(context.scheduler, task.index, task.spec, rate_limiter)
        self.site_queue = self._dispatcher.site_queue
        self._obeys_robots = not is_loopback(task.start_url) if follow_robots_txt is None else follow_robots_txt
        self._caches: dict[str, RobotsSitemapCache] = {}
        self._parent_urls = {url: parent_url for site in task.sites for url, parent_url in site.parent_urls}
        self._parent_failures: dict[str, FailureReason | None] = {}
        self._parent_lock = anyio.Lock()

    def get_real_url(self, url: str) -> str:
        return self.real_urls.get(url, url)

    def get_block_reason(self) -> FailureReason | None:
        return self.site_queue.rate_limiter.get_block_reason(time.monotonic())

    async def load_page(
        self, url: str, request_index: int, origins: tuple[str, ...] = (), *, should_audit: bool = False
    ) -> PageTaskResult | None:
        """Load the real `url`, with retries. Returns None if the site was halted before the first attempt."""
        context, run = self._context, self._context.run
        job = PageJob(
            url=url,
            audits=run.plan.audits if should_audit else (),
            viewports=run.plan.viewports,
            options=run.plan.options,
            timeout_ms=run.settings.browser_timeout_ms,
            origins=origins,
            known_dialogs=context.checkpoints.get_known_dialogs(self._task, request_index),
        )
        best: PageTaskResult | None = None

        async def attempt_load() -> PageTaskResult | None:
            nonlocal best
            if best:
                run.log(f"Retrying {best.result.url}: {_get_failure(best.result)}")
            started_at = time.monotonic()
            if response := await self._dispatcher.run_job(job, request_index):
                self.real_urls |= response.real_urls
                self.login_failure = response.login_failure
                if response.result.outcome == "audited":
                    context.outages.record_response(self._task, response.result.url, started_at)
                # An audit with a failed resource is kept if its retry does not load at all.
                if not (best and best.result.outcome == "audited" and response.result.outcome == "failed"):
                    best = response
            return best

        def get_retryable_failure(response: PageTaskResult | None) -> FailureReason | CoverageGap | None:
            is_halted = self.site_queue.is_closed or self.get_block_reason()
            return None if response is None or is_halted else _get_failure(response.result)

        return await context.retries.run_with_retries(self._task, attempt_load, get_retryable_failure)

    async def find_real_url(self, url: str, request_index: int, chain: tuple[str, ...] = ()) -> str | FailureReason:
        """Return `url` with its credential, or why that is unavailable.

        A URL is stored without its credential, so a resume or a rescan reads it again from the page that linked to it.
        `chain` holds the URLs that the recursion is already resolving, to detect a cycle.
        """
        if REDACTED not in url or url in self.real_urls:
            return self.get_real_url(url)
        queue = self._queue
        parent_url = queue.get_parent_url(url) if isinstance(queue, CrawlQueue) else self._parent_urls.get(url, url)
        if parent_url in (url, *chain):
            return SECRET_MISSING
        real_parent_url = await self.find_real_url(parent_url, request_index, (url, *chain))
        if isinstance(real_parent_url, FailureReason):
            return real_parent_url
        async with self._parent_lock:
            if url not in self.real_urls and parent_url not in self._parent_failures:
                response = await self.load_page(real_parent_url, request_index)
                self._parent_failures[parent_url] = response.result.reason if response else queue.halt and queue.halt[1]
        if url in self.real_urls:
            return self.real_urls[url]
        if (failure := self._parent_failures[parent_url]) and failure.code.is_transient:
            return FailureReason(failure.code, f"the page that links to it did not load: {failure}")
        return SECRET_MISSING

    async def get_robots(self, url: str) -> RobotsPolicy:
        """Return the robots.txt rules that apply to `url`, and apply their Crawl-delay to the site's own host."""
        if not self._obeys_robots:
            return RobotsPolicy()
        robots = await self.get_cache(url).get_robots()
        if self._context.rate_limiters.get_limiter(url) is self.site_queue.rate_limiter:
            self.site_queue.rate_limiter.apply_crawl_delay(robots.crawl_delay)
        return robots

    def get_cache(self, url: str) -> RobotsSitemapCache:
        """Return the robots.txt and sitemap cache for the origin of `url`."""
        origin, run, spec = split_url(url).origin, self._context.run, self._task.spec
        # A download from another origin depends on this site's address policy, and one with a login on that login.
        caches = self._context.robots_caches if origin == self._task.origin and not spec.login else self._caches
        if origin not in caches:
            timeout_ms = run.settings.browser_timeout_ms
            fetch_in_session = partial(self._dispatcher.download_file, timeout_ms=timeout_ms)
            caches[origin] = RobotsSitemapCache(
                origin,
                Downloader(spec, timeout_seconds=timeout_ms / 1000, fetch_in_session=fetch_in_session),
                partial(self._context.retries.run_with_retries, self._task),
                obeys_robots=self._obeys_robots,
                timeout_seconds=timeout_ms / 1000,
                delay_seconds=min(1, self.site_queue.rate_limiter.interval),
                log=lambda text: run.log(self.redact_text(f"{origin}: {text}")),
            )
        return caches[origin]


def _get_failure(result: PageResult) -> FailureReason | CoverageGap | None:
    """Return why `result` was not audited, or else a gap that voids the page or an audit, a failed resource first."""
    gaps = [gap for report in result.reports for gap in report.result.gaps if gap.scope in INCOMPLETE_SCOPES]
    return result.reason or min(gaps, key=lambda gap: gap.code is not GapCode.RESOURCE_FAILED, default=None)
