"""Terminal views of scans. Progress and messages go to stderr, so that stdout holds only the result."""

import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import anyio
import typer
from pydantic_core import to_jsonable_python
lazy from rich.progress import BarColumn, Progress, SpinnerColumn

from cwac_mcp.cli.common import EXIT_ERROR, EXIT_FINDINGS
from cwac_mcp.cli.terminal import create_console, print_columns, print_lines, print_reply
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import Impact
from cwac_mcp.results.directory import ScanState
from cwac_mcp.services.container import Services
from cwac_mcp.services.registry import ScanEntry
from cwac_mcp.services.status import ProgressCallback, ScanList, StatusReply, get_status, wait_for_scan
lazy from cwac_mcp.cli import report_views
lazy from cwac_mcp.services.report_service import GateOptions, ScanEvaluation

PLAIN_PROGRESS_SECONDS = 15


class ScanMonitor:
    """Waits for a scan and selects the exit code. Create it before the scan, to reject invalid options first."""

    def __init__(self, wait: bool, as_json: bool, fail_on: Impact | None, baseline: Path | None, update: bool) -> None:
        if not wait and (fail_on or baseline):
            raise InvalidInputError("--fail-on and --baseline need a finished scan, so they exclude --no-wait.")
        if update and not baseline:
            raise InvalidInputError("--update-baseline needs --baseline FILE, the file to write.")
        self._as_json = as_json
        self._options = GateOptions(fail_on, baseline, update) if wait else None

    def monitor_scan(self, services: Services, entry: ScanEntry) -> None:
        """Print the status of `entry`, or wait for it and print its results. Always raises typer.Exit."""
        if (options := self._options) is None:
            print_reply(status := get_status(entry), self._as_json, show_status)
            raise typer.Exit(EXIT_ERROR if status.unusable_row_count else 0)
        status, evaluation = _wait_for_completion(entry), ScanEvaluation()
        if status.pages_audited and status.status != "cancelled":
            evaluation = services.reports.evaluate_scan(entry, options, is_complete=status.is_complete)
        if self._as_json:
            results = {name: getattr(evaluation, name) for name in ("summary", "leaderboard", "verdict")}
            print(json.dumps(status.model_dump(mode="json") | to_jsonable_python(results), indent=2))
        else:
            report_views.show_evaluation(evaluation)
        if options.update_path and (update := evaluation.baseline_update):
            print_lines(report_views.format_baseline_update(update, options.update_path), stderr=True)
        elif options.update_path:
            print_lines("The baseline was not updated, because not every site was scanned.", stderr=True)
        _show_final_status(status)
        if not status.is_complete or (evaluation.verdict and evaluation.verdict.incomplete):
            raise typer.Exit(EXIT_ERROR)
        raise typer.Exit(EXIT_FINDINGS if evaluation.verdict and evaluation.verdict.failed else 0)


def _wait_for_completion(entry: ScanEntry) -> StatusReply:
    """Return the final status of `entry`. SIGINT or SIGTERM cancels the scan, and a second one ends the wait."""

    def cancel_scan(signal_number: int, _: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)
        entry.directory.run_marker_path.unlink(missing_ok=True)  # Not request_stop: this thread may hold its lock.

    previous_handlers = {number: signal.signal(number, cancel_scan) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        status = get_status(entry)
        print_lines(f"Scan {status.scan_id}. {status.engine_reason}", *status.notes, stderr=True)
        with open_progress_display() as show_progress:
            return anyio.run(wait_for_scan, entry, float("inf"), show_progress)
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def show_status(status: StatusReply) -> None:
    left = f", about {_format_duration(status.seconds_left)} left" if status.seconds_left is not None else ""
    expected = f" of about {status.pages_expected:,}" if status.status == "running" and status.pages_expected else ""
    print_lines(
        f"Scan     {status.scan_id} ({status.audit_name})",
        f"Status   {status.status}{', queued' if status.waiting else ''}",
        f"Engine   {status.scan_mode}. {status.engine_reason}",
        f"Pages    {status.pages_audited:,} audited{expected}, {status.pages_not_audited:,} not audited",
        f"Time     {_format_duration(status.elapsed_seconds)}{left}",
        f"Files    {status.results_dir}",
        *status.notes,
        *_format_errors(status),
        *(["", *status.recent_output] if status.recent_output else []),
    )


def _show_final_status(status: StatusReply) -> None:
    duration = _format_duration(status.elapsed_seconds)
    lines = [f"Scan {status.scan_id} is {status.status} after {duration}. Files: {status.results_dir}"]
    if status.unusable_row_count:
        lines.append(f"Rows of the site list that were not scanned: {status.unusable_row_count:,}")
    print_lines(*lines, *_format_errors(status), stderr=True)


def show_scan_list(listing: ScanList) -> None:
    rows = []
    for scan in listing.scans:
        started = f"{scan.started_at.astimezone():%Y-%m-%d %H:%M}"
        rows.append((scan.scan_id, started, scan.status, scan.scan_mode, scan.pages_audited, scan.audit_name))
    if rows:
        print_columns(("Scan", "Started", "Status", "Engine", "Pages", "Name"), rows)
    elif not listing.total:
        print("There are no scans yet. Try: cwac-mcp scan --demo")
    print_lines(*listing.unreadable, stderr=True)
    if listing.next_offset is not None:
        print_lines(f"Scans in all: {listing.total:,}. For more, add --offset {listing.next_offset}.", stderr=True)


@contextmanager
def open_progress_display() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar in a terminal, and otherwise prints a line periodically."""
    if not sys.stderr.isatty():
        shown_at = time.monotonic()

        async def show_line(state: ScanState) -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at >= PLAIN_PROGRESS_SECONDS:
                shown_at = time.monotonic()
                print_lines(_format_progress(state), stderr=True)

        yield show_line
        return

    columns = (SpinnerColumn(), BarColumn(), "{task.description}")
    with Progress(*columns, console=create_console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Starting", total=None)

        async def show_bar(state: ScanState) -> None:
            total = state.pages_expected or None
            bar.update(task, description=_format_progress(state), completed=state.pages_audited, total=total)

        yield show_bar


def _format_progress(state: ScanState) -> str:
    if state.waiting:
        return "Queued behind other scans"
    if not state.pages_expected:
        return "Starting"
    left = f", {_format_duration(state.seconds_left)} left" if state.seconds_left is not None else ""
    return f"{state.pages_audited:,} of about {state.pages_expected:,} pages{left}"


def _format_errors(status: StatusReply) -> list[str]:
    lines = [f"Not scanned: {url}" for url in status.sites_not_scanned]
    if unlisted_count := status.sites_not_scanned_count - len(lines):
        lines.append(f"Other sites not scanned: {unlisted_count:,}")
    if status.error:
        lines += f"Error: {status.error}".splitlines()
    if status.resumable:
        retry = f"retry the pages that had a transient failure ({status.retryable_page_count:,})"
        purpose = retry if status.status == "complete" else "continue"
        lines.append(f"To {purpose}, run: cwac-mcp resume {status.scan_id}")
    return lines


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else str(timedelta(seconds=round(seconds)))
