"""The scan process's output: its state file and its log."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from cwac_mcp.engines.interface import Progress
from cwac_mcp.model.plan import ScanStatus
from cwac_mcp.results.directory import ScanDirectory, ScanState, get_current_time
from cwac_mcp.services.liveness import HEARTBEAT_SECONDS

WRITE_INTERVAL_SECONDS = 0.2


class ProgressWriter:
    """Writes the state file. `set_progress` only stores a value and another thread calls `flush`, so no page blocks."""

    def __init__(self, directory: ScanDirectory, redact: Callable[[str], str]) -> None:
        self._directory = directory
        self._redact = redact
        self._initial_state = directory.read_state()
        self._changes: dict[str, object] = {
            "pid": os.getpid(),
            "directory_id": directory.directory_id,
            "waiting": False,
        }
        self._progress: Progress | None = None
        self._start_time: float | None = None
        self._last_write: tuple[float, Progress | None] = (time.monotonic(), None)
        self._lock = threading.Lock()

    @property
    def pages_audited(self) -> int:
        return (self._progress or self._initial_state).pages_audited

    def mark_queued(self) -> None:
        self._write_state(waiting=True)

    def mark_started(self) -> None:
        self._start_time = time.monotonic()
        with suppress(OSError):
            self._write_state(waiting=False)

    def set_progress(self, progress: Progress) -> None:
        self._progress = progress

    def flush(self) -> None:
        written_at, written_progress = self._last_write
        interval = HEARTBEAT_SECONDS if self._progress == written_progress else WRITE_INTERVAL_SECONDS
        if time.monotonic() - written_at >= interval:
            with suppress(OSError):  # The engine reports a full disk.
                self._write_state()

    def mark_ended(self, status: ScanStatus, error: str | None) -> None:
        self._directory.run_marker_path.unlink(missing_ok=True)
        self._write_state(status=status, error=error and self._redact(error), waiting=False, seconds_left=None)

    def _write_state(self, **changes: object) -> None:
        with self._lock:
            self._changes |= changes
            progress, now = self._progress, time.monotonic()
            self._last_write = (now, progress)
            run_seconds, initial = 0 if self._start_time is None else now - self._start_time, self._initial_state
            fields = {"updated_at": get_current_time(), "elapsed_seconds": initial.elapsed_seconds + run_seconds}
            if progress:
                new_count = progress.pages_audited - initial.pages_audited
                remaining_count = max(0, progress.pages_expected - progress.pages_audited)
                seconds_left = remaining_count * run_seconds / new_count if new_count > 0 else None
                fields |= asdict(progress) | {"seconds_left": seconds_left}
            self._directory.write_metadata(ScanState.model_validate(dict(initial) | fields | self._changes))


class _RedactingFormatter(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(message)s", "%H:%M:%S")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


def configure_scan_log(directory: ScanDirectory, level: str, redact: Callable[[str], str]) -> Callable[[str], None]:
    """Send all logging to the log file of `directory`, and return a function that logs a line at any `level`."""
    handler = logging.FileHandler(directory.log_file, encoding="utf-8", errors="replace")
    handler.setFormatter(_RedactingFormatter(redact))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("cwac_mcp").setLevel(level.upper())
    output = logging.getLogger("cwac_mcp.output")
    output.setLevel(logging.INFO)
    return lambda line: output.info("%s", line)
