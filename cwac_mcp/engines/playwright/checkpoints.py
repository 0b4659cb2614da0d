"""Writes a scan's result tables, crawl log and progress.

A page's log entry and its rows go into the same commit, so a killed scan has both or neither.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import anyio

from cwac_mcp.audits.consent.dialog import drop_known_dialogs
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser.session_spec import PRODUCT_TOKEN, USER_AGENT
from cwac_mcp.crawler.request_queue import CrawlEvent, CrawlRequest, RequestQueue
from cwac_mcp.engines.interface import Progress, ScanRun
from cwac_mcp.engines.playwright import crawl_log
from cwac_mcp.engines.playwright.crawl_log import LogEntry, TaskHistory
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask, CrawlTaskSet
from cwac_mcp.engines.playwright.outages import OutageMonitor
from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.page import PageResult
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.results import formats
from cwac_mcp.results.rows import PageRowWriter
from cwac_mcp.results.rule_record import record_playwright_rules
from cwac_mcp.results.template_aware import write_template_aware
from cwac_mcp.results.writer import open_writer

COMMIT_SECONDS = 0.2
"""The minimum interval between commits. Batching saves a fast scan most of its fsync calls."""
MAX_PENDING_BYTES = 32 << 20
MAX_CAUSES_SHOWN = 3


class CheckpointWriter:
    def __init__(self, run: ScanRun, task_set: CrawlTaskSet, outages: OutageMonitor) -> None:
        self._run = run
        self._task_set = task_set
        self._writer = open_writer(run.directory)
        record_playwright_rules(run.directory, run.plan)
        self._rows = PageRowWriter(self._writer, run.plan, AUDITS)
        self._changed = anyio.Event()
        self._started_at = time.monotonic()
        self._audited_count = self._not_audited_count = 0
        self._finished_indexes: set[int] = set()
        self._histories = defaultdict(TaskHistory, crawl_log.read_histories(run.directory))
        """By task index, for the unfinished tasks."""
        self._dialog_keys: dict[tuple[int, str], list[str]] = defaultdict(list)
        """By task index and organisation: the keys of the dialogs whose findings are recorded."""
        self._active_queues: dict[int, RequestQueue] = {}
        self._unscanned_site_urls: list[str] = []
        self._start_failures: list[str] = []
        self._deferral_messages: list[str] = []
        self._unfinished_counts = Counter(task.origin for task in task_set.tasks)
        self._unstarted_page_estimate = sum(map(self._estimate_page_count, task_set.tasks))
        self._restore_counts(outages)
        self._restored_page_count = self._audited_count
        self._writer.add_file("config.json", json.dumps(self._build_config(), indent=4).encode(formats.ENCODING))
        self._writer.commit()
        run.on_progress(self._get_progress())

    def list_unfinished_tasks(self) -> Iterator[CrawlTask]:
        return (task for task in self._task_set.interleave_by_origin() if task.index not in self._finished_indexes)

    def is_origin_finished(self, origin: str) -> bool:
        return not self._unfinished_counts[origin]

    def start_task(self, task: CrawlTask) -> RequestQueue:
        """Return the request queue of `task`, advanced through the log entries of earlier runs."""
        queue = self._task_set.create_queue(task)
        crawl_log.replay_history(self._run.directory, self._histories[task.index], queue)
        for request_index, page in self._histories[task.index].pages.items():
            self._dialog_keys[task.index, task.get_site(request_index).organisation] += page.dialogs
        self._unstarted_page_estimate -= self._estimate_page_count(task)
        self._active_queues[task.index] = queue
        return queue

    def get_known_dialogs(self, task: CrawlTask, request_index: int) -> tuple[str, ...]:
        return tuple(self._dialog_keys[task.index, task.get_site(request_index).organisation])

    def add_page(self, task: CrawlTask, request: CrawlRequest, event: CrawlEvent, result: PageResult) -> None:
        site = task.get_site(request.index)
        result, dialogs = drop_known_dialogs(result, self.get_known_dialogs(task, request.index))
        self._dialog_keys[task.index, site.organisation] += dialogs
        self._rows.add_page(site, result, self._task_set.compute_page_id(task, request.index), request.parent_url)
        for url, reason in event.skipped_links:
            self._rows.add_outcome(site, PageResult(url, url, "skipped", reason))
        self._audited_count += event.outcome == "audited"
        self._not_audited_count += (event.outcome != "audited") + len(event.skipped_links)
        if result.reason and not request.index and len(self._start_failures) < MAX_CAUSES_SHOWN:
            self._start_failures.append(f"{result.url}: {result.reason.message.rstrip('.')}.")
        is_duplicate = result.failure_code is FailureCode.DUPLICATE
        entry = crawl_log.build_page_entry(request.index, event, dialogs, is_duplicate=is_duplicate)
        self._histories[task.index].apply_entry(entry)
        self._append_entry(task, entry)

    def finish_task(self, task: CrawlTask) -> None:
        page_counts = self._count_audited_pages(task)
        for site in task.sites:
            self._rows.add_site(site, page_counts[site.url])
        del self._active_queues[task.index]
        self._mark_finished(task)
        self._append_entry(task, {})

    def defer_task(self, task: CrawlTask, reason: FailureReason) -> None:
        """Leave `task` unfinished for a later resume, and keep `reason` for the scan's error message."""
        del self._active_queues[task.index]
        self._deferral_messages.append(f"{task.start_url} could not be resumed: {reason.message.rstrip('.')}.")

    async def wait_for_buffer_space(self) -> None:
        """Wait until at most MAX_PENDING_BYTES are uncommitted, which applies backpressure from a slow disk."""
        while self._writer.pending_bytes > MAX_PENDING_BYTES:
            await anyio.sleep(COMMIT_SECONDS)

    async def run_commit_loop(self) -> None:
        """Commit the changes until cancelled, and once more on cancellation."""
        try:
            while True:
                await self._changed.wait()
                self._changed = anyio.Event()
                await self._commit()
                await anyio.sleep(COMMIT_SECONDS)
        except anyio.get_cancelled_exc_class():
            await self._commit()
            raise

    def finalize_scan(self) -> None:
        """Write the template-aware table. Raises ScanFailedError if a task was deferred or no page was audited."""
        if self._deferral_messages:
            raise ScanFailedError(f"{' '.join(self._deferral_messages[:MAX_CAUSES_SHOWN])} Then resume the scan again.")
        if not self._audited_count:
            causes = " ".join(self._start_failures)
            raise ScanFailedError(f"No page was audited. {causes} page_outcomes.csv has the reason for each URL.")
        write_template_aware(self._writer)

    async def _commit(self) -> None:
        if not self._writer.pending_bytes:
            return
        progress = self._get_progress()
        self._writer.append(formats.PROGRESS, [self._build_progress_row(progress)])
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._writer.write_batch, self._writer.take_batch())
        self._run.on_progress(progress)

    def _append_entry(self, task: CrawlTask, entry: LogEntry) -> None:
        self._writer.append_bytes(formats.CRAWL_LOG_FILE, crawl_log.encode_entry(task.index, entry))
        self._changed.set()

    def _restore_counts(self, outages: OutageMonitor) -> None:
        for index, history in list(self._histories.items()):
            task, audited_urls = self._task_set.tasks[index], history.audited_urls
            outages.add_probe_urls(task, audited_urls)
            self._audited_count += len(audited_urls)
            self._not_audited_count += len(history.pages) - len(audited_urls) + history.skipped_link_count
            if history.is_finished:
                self._unstarted_page_estimate -= self._estimate_page_count(task)
                self._mark_finished(task)

    def _count_audited_pages(self, task: CrawlTask) -> Counter[str]:
        """Return the audited pages of `task` by site URL. A site with only a duplicate page has the count 0."""
        page_counts: Counter[str] = Counter()
        for request_index, page in self._histories[task.index].pages.items():
            if page.is_audited or page.is_duplicate:
                page_counts[task.get_site(request_index).url] += page.is_audited
        return page_counts

    def _mark_finished(self, task: CrawlTask) -> None:
        page_counts = self._count_audited_pages(task)
        self._unscanned_site_urls += [site.url for site in task.sites if site.url not in page_counts]
        del self._histories[task.index]
        self._finished_indexes.add(task.index)
        self._unfinished_counts[task.origin] -= 1

    def _estimate_page_count(self, task: CrawlTask) -> int:
        """Return the expected page count of the unstarted `task`. With no page limit, use the default limit."""
        return (self._run.plan.max_links_per_domain or 50) if task.listed_pages is None else len(task.listed_pages)

    def _get_progress(self) -> Progress:
        queued_count = sum(queue.expected_count - queue.audited_count for queue in self._active_queues.values())
        expected = self._audited_count + queued_count + self._unstarted_page_estimate
        return Progress(self._audited_count, self._not_audited_count, expected, tuple(self._unscanned_site_urls))

    def _build_progress_row(self, progress: Progress) -> dict[str, object]:
        audited, total, elapsed = progress.pages_audited, progress.pages_expected, time.monotonic() - self._started_at
        speed = (audited - self._restored_page_count) / elapsed
        return {
            "time": time.time(),
            "iteration": audited,
            "total": total,
            "speed": f"{speed:.2f}",
            "percent": f"{100 * audited / (total or 1):.1f}",
            "elapsed": _format_duration(elapsed),
            "remaining": _format_duration((total - audited) / speed if speed else 0),
        }

    def _build_config(self) -> dict[str, object]:
        """Return the content of config.json: the settings that CWAC also has, under its names."""
        plan = self._run.plan
        plugins: dict[str, dict[str, object]] = {key: {"enabled": True} for key in plan.audits}
        plugins.get(formats.AXE.name, {})["best-practice"] = plan.options.best_practices
        return {
            "audit_name": plan.audit_name,
            "max_links_per_domain": plan.max_links_per_domain,
            "user_agent": USER_AGENT,
            "user_agent_product_token": PRODUCT_TOKEN,
            "follow_robots_txt": plan.follow_robots_txt is not False,
            "viewport_sizes": {
                viewport.name: {"width": viewport.width, "height": viewport.height} for viewport in plan.viewports
            },
            "audit_plugins": plugins,
        }


def _format_duration(seconds: float) -> str:
    return "{}h {}m".format(*divmod(int(seconds) // 60, 60))
