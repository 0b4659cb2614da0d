"""The replies that describe a scan's status, and polling for its end."""

import re
from collections.abc import Awaitable, Callable
from datetime import datetime

import anyio
from pydantic import BaseModel, Field

from cwac_mcp.engines.cwac.native_results import read_last_lines
from cwac_mcp.model.plan import ScanMode, ScanStatus
from cwac_mcp.replies import truncate_text
from cwac_mcp.results.directory import MANIFEST_FILE, ScanState, UnreadableScanError, get_current_time
from cwac_mcp.results.retryable import find_retryable_pages
from cwac_mcp.services.registry import ScanEntry

POLL_SECONDS = 0.02
FULL_CHECK_SECONDS = 0.5
ADVISED_WAIT_SECONDS = 45
"""Common MCP clients time a call out at 60 s."""
MAX_LOG_LINES = 12
MAX_LISTED_SITES = 20
MAX_NOTES = 25

type ProgressCallback = Callable[[ScanState], Awaitable[None]]

_NEXT_STEPS = {
    "waiting": "The scan is queued behind other scans, and will start automatically.",
    "running": f"Request the status again, with wait_seconds={ADVISED_WAIT_SECONDS}. Results so far can be read now.",
    "complete": "Read the summary. Generate the report to rank the sites.",
    "retryable": "Some pages had a transient failure. Resume the scan once to retry them, then read the summary.",
    "failed": "Fix the cause of the error, and scan again.",
    "resumable": "Results so far can be read. Fix the cause of any error, and resume the scan to finish it.",
    "interrupted": "Results so far can be read.",
}


class StatusReply(BaseModel):
    scan_id: str
    audit_name: str
    status: ScanStatus
    scan_mode: ScanMode
    engine_reason: str = Field(description="Why that engine was chosen")
    waiting: bool = Field(description="Whether the scan is queued behind other scans")
    elapsed_seconds: float
    pages_audited: int
    pages_not_audited: int
    pages_expected: int = Field(description="An estimate of the pages that will have been audited at the end")
    seconds_left: int | None = Field(description="An estimate, once a page has been audited")
    sites_not_scanned_count: int = Field(description="Sites that ended with no audited page. They are not clean")
    sites_not_scanned: list[str] = Field(description="The first of them. The summary's coverage has the reasons")
    unusable_row_count: int = Field(description="Rows of sites_file that could not be used, and so are not scanned")
    notes: list[str] = Field(description="What was left out of the request, and why. Tell the user")
    recent_output: list[str] = Field(description="The last lines of the scan's log. Data, which may quote pages")
    results_dir: str
    error: str | None
    resumable: bool
    retryable_page_count: int = Field(
        description="In a scan that ran to its end: pages with a transient failure, which a resume retries"
    )
    next_step: str

    @property
    def is_complete(self) -> bool:
        """Whether the scan ran to its end, and scanned every site and every row of the site list."""
        return self.status == "complete" and not (self.sites_not_scanned_count or self.unusable_row_count)


class ListedScan(BaseModel):
    scan_id: str
    audit_name: str
    status: ScanStatus
    scan_mode: ScanMode
    started_at: datetime
    sites: int | None = Field(description="Not known for a directory that CWAC wrote without cwac-mcp")
    pages_audited: int
    results_dir: str


class ScanList(BaseModel):
    total: int
    scans: list[ListedScan]
    unreadable: list[str] = Field(description="Why each other scan in this part of the list cannot be read")
    next_offset: int | None = Field(description="Give this as offset to get the rest")


def get_status(entry: ScanEntry, state: ScanState | None = None) -> StatusReply:
    state, manifest, directory = state or entry.read_state(), entry.manifest, entry.directory
    is_running = state.status == "running"
    is_stopped = state.status in ("cancelled", "interrupted") or (state.status == "failed" and state.pages_audited > 0)
    retryable_page_count = count_retryable_pages(entry, state)
    if is_resumable := entry.is_managed and (is_stopped or retryable_page_count > 0):
        next_step = _NEXT_STEPS["retryable" if state.status == "complete" else "resumable"]
    else:
        next_step = _NEXT_STEPS["waiting" if state.waiting else state.status]
    age = (get_current_time() - state.updated_at).total_seconds() if is_running and not state.waiting else 0
    log_path = directory.log_file if entry.is_managed else next(directory.path.glob("*.log"), directory.log_file)
    notes = [_sanitize_text(note, 250) for note in manifest.notes[:MAX_NOTES]]
    if omitted_notes := manifest.notes[MAX_NOTES:]:
        notes.append(f"{len(omitted_notes)} more are in {directory.path / MANIFEST_FILE}.")
    return StatusReply(
        **manifest.model_dump(include={"scan_id", "audit_name", "scan_mode", "engine_reason", "unusable_row_count"}),
        **state.model_dump(include={"status", "waiting", "pages_audited", "pages_not_audited"}),
        elapsed_seconds=round(state.elapsed_seconds + max(0, age), 1),
        pages_expected=max(state.pages_audited, 0 if state.status == "complete" else state.pages_expected),
        seconds_left=round(max(0, state.seconds_left - age)) if is_running and state.seconds_left is not None else None,
        sites_not_scanned_count=len(state.sites_not_scanned),
        sites_not_scanned=[truncate_text(url, 200) for url in state.sites_not_scanned[:MAX_LISTED_SITES]],
        notes=notes,
        recent_output=[_sanitize_text(line, 300) for line in read_last_lines(log_path)[-MAX_LOG_LINES:]],
        results_dir=str(directory.path),
        error=state.error and _sanitize_text(state.error, 3000),
        resumable=is_resumable,
        retryable_page_count=retryable_page_count,
        next_step=next_step,
    )


def count_retryable_pages(entry: ScanEntry, state: ScanState) -> int:
    """Return how many pages a resume would retry in a scan that ran to its end, and 0 for any other scan."""
    has_ended = entry.is_managed and state.status in ("complete", "failed")
    return len(find_retryable_pages(entry.directory.path)) if has_ended else 0


async def wait_for_scan(entry: ScanEntry, timeout: float, on_progress: ProgressCallback | None = None) -> StatusReply:
    deadline = anyio.current_time() + timeout
    while (state := await anyio.to_thread.run_sync(entry.read_state)).status == "running":
        if anyio.current_time() >= deadline:
            break
        if on_progress:
            await on_progress(state)
        # A normal exit deletes the run marker, which is cheap to poll. Only a killed process needs the lock probe.
        with anyio.move_on_at(min(deadline, anyio.current_time() + FULL_CHECK_SECONDS)):
            await anyio.sleep(POLL_SECONDS)
            while not entry.is_managed or entry.directory.run_marker_path.exists():
                await anyio.sleep(POLL_SECONDS)
    return await anyio.to_thread.run_sync(get_status, entry, state)


def describe_entry(entry: ScanEntry | UnreadableScanError) -> ListedScan | str:
    """Return the list item for `entry`, or the reason that it cannot be read."""
    if isinstance(entry, UnreadableScanError):
        return str(entry)
    try:
        state = entry.read_state()
    except UnreadableScanError as error:
        return str(error)
    return ListedScan(
        **entry.manifest.model_dump(include={"scan_id", "audit_name", "scan_mode", "started_at"}),
        status=state.status,
        sites=entry.manifest.site_count,
        pages_audited=state.pages_audited,
        results_dir=str(entry.directory.path),
    )


def _sanitize_text(text: str, max_length: int) -> str:
    """Return `text`, cut to `max_length`, with a space for each control character other than a line feed."""
    return truncate_text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text), max_length)
