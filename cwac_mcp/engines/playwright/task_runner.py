"""Runs one crawl task: its pages load concurrently, and are evaluated and recorded in request order."""

from itertools import islice

import anyio

from cwac_mcp.crawler.crawl_queue import CrawlQueue
from cwac_mcp.crawler.request_queue import MAX_WINDOW_SIZE, CrawlRequest
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask
from cwac_mcp.engines.playwright.page_policy import PagePolicy
from cwac_mcp.engines.playwright.site_client import ScanContext, SiteClient
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.workers.interface import PageTaskResult

RATE_LIMITED = FailureReason(FailureCode.RATE_LIMITED, "the host asked for a long wait")


class CrawlTaskRunner:
    def __init__(self, context: ScanContext, task: CrawlTask) -> None:
        self._context = context
        self._task = task
        self._queue = context.checkpoints.start_task(task)
        self._client = SiteClient(context, task, self._queue)
        self._policy = PagePolicy(context, task, self._queue, self._client)
        self.site_queue = self._client.site_queue
        self._last_blocked_code: FailureCode | None = None
        self._responses: dict[int, PageTaskResult] = {}
        """The loaded pages that are not recorded yet, by request index."""
        self._response_added = anyio.Event()

    async def run_task(self) -> None:
        context, task, queue = self._context, self._task, self._queue
        if login_failure := await self._process_requests():
            context.checkpoints.defer_task(task, login_failure)
        else:
            context.checkpoints.finish_task(task)
            summary = f"{task.start_url}: done, with {queue.audited_count} of {queue.completed_count} URLs audited."
            context.run.log(f"{summary} Stopped early: {queue.halt[1]}." if queue.halt else summary)
        if context.checkpoints.is_origin_finished(task.origin):
            context.robots_caches.pop(task.origin, None)
        await context.scheduler.remove_site(self.site_queue)

    async def _process_requests(self) -> FailureReason | None:
        """Empty the queue. If a resumed site cannot log in again, return why, and keep its requests for a resume."""
        queue, login_failure = self._queue, None
        started_count = restored_count = queue.completed_count
        async with anyio.create_task_group() as task_group:
            if isinstance(queue, CrawlQueue) and not restored_count:
                task_group.start_soon(self._policy.prefetch_sitemaps)
            while queue.window:
                self.site_queue.is_closed = queue.halt is not None
                for request in islice(queue.window, started_count - queue.completed_count, MAX_WINDOW_SIZE):
                    task_group.start_soon(self._fetch_request, request)
                    started_count += 1
                request = queue.window[0]
                while request.index not in self._responses:
                    self._response_added = anyio.Event()
                    await self._response_added.wait()
                response = self._responses.pop(request.index)
                if response.login_failure and not response.login_lost and queue.completed_count == restored_count > 0:
                    login_failure = response.login_failure
                    break
                await self._record_response(request, response)
                await self._context.checkpoints.wait_for_buffer_space()
            task_group.cancel_scope.cancel()
        return login_failure

    async def _fetch_request(self, request: CrawlRequest) -> None:
        url = await self._client.find_real_url(request.url, request.index)
        response: PageTaskResult | None
        if isinstance(url, FailureReason):
            response = PageTaskResult.from_reason(request.url, "failed", url)
            response.login_failure = self._client.login_failure
        elif denial := await self._policy.check_request(request, url):
            response = PageTaskResult.from_reason(request.url, *denial)
        else:
            origins = self._queue.scope.origins if isinstance(self._queue, CrawlQueue) and request.index else ()
            should_audit = self._context.task_set.url_filter.is_allowed(url)
            response = await self._client.load_page(url, request.index, origins, should_audit=should_audit)
        self._responses[request.index] = response or self._build_untried_response(request)
        self._response_added.set()

    def _build_untried_response(self, request: CrawlRequest) -> PageTaskResult:
        outcome, reason = self._queue.halt or ("blocked", self._client.get_block_reason() or RATE_LIMITED)
        # Repeated HTTP 429 and 503 halt a site as bot challenges do, but a resume must retry the pages behind them.
        code = (self._last_blocked_code or reason.code) if reason.code is FailureCode.BOT_CHALLENGE else reason.code
        return PageTaskResult.from_reason(request.url, outcome, FailureReason(code, f"not tried: {reason}"))

    async def _record_response(self, request: CrawlRequest, response: PageTaskResult) -> None:
        event, result = await self._policy.evaluate_page(request, response)
        if event.failure_kind == "blocked":
            self._last_blocked_code = result.failure_code
        if response.login_failure:
            event.halt = ("failed", response.login_failure)
        elif block_reason := self._client.get_block_reason():
            event.halt = ("blocked", block_reason)
        elif result.reason and result.reason.code.is_transient and self._context.outages.is_abandoned(self._task):
            event.halt = ("failed", FailureReason(result.reason.code, "the site stopped responding"))
        self._context.checkpoints.add_page(self._task, request, event, result)
        self._queue.complete_request(event)
        summary = f"{result.outcome.capitalize()} {result.url}"
        self._context.run.log(f"{summary}: {result.reason}" if result.reason else summary)
