"""The schema of `.crawl.jsonl`, and the replay from which a resume rebuilds each request queue.

Each entry has the index of a crawl task in `errand`. It also has `step` if a page was recorded, or `retry` if the rows
of the requests with those indexes were removed for a retry. An entry with neither means that the task is finished.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cwac_mcp.crawler.request_queue import CrawlEvent, CrawlRequest, RequestQueue
from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.results.format_1 import parse_failure_code
from cwac_mcp.results.formats import CRAWL_LOG_FILE

type LogEntry = dict[str, Any]


@dataclass(frozen=True, slots=True)
class RecordedPage:
    url: str
    final_url: str
    is_audited: bool
    is_duplicate: bool
    dialogs: tuple[str, ...]
    """The keys of the dialogs whose findings are in this page's rows, and in no later page's."""


@dataclass
class TaskHistory:
    pages: dict[int, RecordedPage] = field(default_factory=dict)
    """By request index."""
    skipped_link_count: int = 0
    is_finished: bool = False
    offsets: list[int] = field(default_factory=list)
    """The byte offsets of the entries of earlier runs. Their links are too many to keep in memory."""

    @property
    def audited_urls(self) -> list[str]:
        return [page.url for page in self.pages.values() if page.is_audited]

    def apply_entry(self, entry: LogEntry) -> None:
        self.is_finished = not ("step" in entry or "retry" in entry)
        if event := entry.get("step"):
            is_audited, dialogs = event["outcome"] == "audited", tuple(entry.get("dialogs", ()))
            index = entry.get("number", len(self.pages))  # Format 1 has no `number`, and no retries.
            self.pages[index] = RecordedPage(event["url"], event["final_url"], is_audited, entry["repeat"], dialogs)
            self.skipped_link_count += len(event["passed_over"])
        for index in entry.get("retry", ()):
            del self.pages[index]


def build_page_entry(request_index: int, event: CrawlEvent, dialogs: Sequence[str], *, is_duplicate: bool) -> LogEntry:
    serialized_event = {
        "url": event.url,
        "final_url": event.final_url,
        "outcome": event.outcome,
        "trouble": event.failure_kind,
        "halt": event.halt and (event.halt[0], event.halt[1].message, event.halt[1].code),
        "root": event.root,
        "links": event.links,
        "passed_over": [(url, reason.message, reason.code) for url, reason in event.skipped_links],
        "content_key": event.content_key,
        "canonical_key": event.canonical_key,
        "is_sitemap": event.is_sitemap,
    }
    return {"number": request_index, "step": serialized_event, "repeat": is_duplicate, "dialogs": dialogs}


def encode_entry(task_index: int, entry: LogEntry) -> bytes:
    return json.dumps({"errand": task_index, **entry}, separators=(",", ":")).encode() + b"\n"


def read_histories(scan_directory: Path) -> dict[int, TaskHistory]:
    """Return the history of each task that has log entries in `scan_directory`, by task index."""
    histories: dict[int, TaskHistory] = defaultdict(TaskHistory)
    for offset, entry in _read_entries(scan_directory):
        histories[entry["errand"]].apply_entry(entry)
        histories[entry["errand"]].offsets.append(offset)
    return dict(histories)


def read_parent_urls(scan_directory: Path) -> dict[str, str]:
    """Return, for each URL that the crawls in `scan_directory` found, the URL that linked or redirected to it."""
    parent_urls: dict[str, str] = {}
    for _, entry in _read_entries(scan_directory):
        if event := entry.get("step"):
            if event["final_url"] != event["url"]:
                parent_urls.setdefault(event["final_url"], event["url"])
            for url, *_ in event["links"]:
                parent_urls.setdefault(url, event["url"])
    return parent_urls


def replay_history(scan_directory: Path, history: TaskHistory, queue: RequestQueue) -> None:
    """Advance a new `queue` through `history`. Raises ScanFailedError if it selects other URLs than were recorded."""
    if not history.offsets:
        return
    completed: dict[int, tuple[CrawlRequest, CrawlEvent]] = {}
    with (scan_directory / CRAWL_LOG_FILE).open("rb") as file:
        for offset in history.offsets:
            file.seek(offset)
            entry = json.loads(file.readline())
            if "retry" in entry:
                queue.requeue_requests([completed[index] for index in entry["retry"]])
            elif "step" in entry:
                event, request = _parse_event(entry["step"]), next(iter(queue.window), None)
                if request is None or request.url != event.url:
                    raise ScanFailedError(
                        f"The crawl log has {event.url}, but this version of cwac-mcp selects "
                        f"{request.url if request else 'no page'} there. Use rescan_of, or scan again."
                    )
                completed[request.index] = request, event
                queue.complete_request(event)


def _parse_event(fields: LogEntry) -> CrawlEvent:
    """Return the event that `fields` hold, in format 1 or 2."""
    halt = fields["halt"]
    return CrawlEvent(
        url=fields["url"],
        final_url=fields["final_url"],
        outcome=fields["outcome"],
        failure_kind=fields["trouble"],
        halt=halt and (halt[0], _parse_reason(*halt[1:])),
        root=fields["root"],
        links=fields["links"],
        skipped_links=[(url, _parse_reason(*reason)) for url, *reason in fields["passed_over"]],
        content_key=fields.get("content_key", ""),
        canonical_key=fields.get("canonical_key", ""),
        is_sitemap=fields.get("is_sitemap", False),
    )


def _parse_reason(message: str, code: str | None = None) -> FailureReason:
    return FailureReason(FailureCode(code) if code else parse_failure_code(message), message)


def _read_entries(scan_directory: Path) -> Iterator[tuple[int, LogEntry]]:
    """Yield each complete line of the log with its byte offset. A killed scan may have left a partial last line."""
    if (path := scan_directory / CRAWL_LOG_FILE).exists():
        offset = 0
        with path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n"):
                    yield offset, json.loads(line)
                offset += len(line)
