"""The scan process: `python -m cwac_mcp.services.scan_process DIRECTORY`, with `ProcessArguments` on stdin."""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import anyio
lazy import psutil

from cwac_mcp.config.settings import Settings
from cwac_mcp.engines.interface import Engine, ScanInterruptedError, ScanRun
from cwac_mcp.model.errors import DISK_FULL_ERRNOS, format_user_error
from cwac_mcp.model.plan import ScanStatus
from cwac_mcp.results.directory import ScanDirectory
from cwac_mcp.security.redactor import Redactor
from cwac_mcp.services.launcher import READY, ProcessArguments
from cwac_mcp.services.liveness import ScanQueue, create_process_lock
from cwac_mcp.services.progress_writer import ProgressWriter, configure_scan_log
lazy from cwac_mcp.engines.cwac.workspace import remove_stale_workspaces

TICK_SECONDS = 0.1
GRACE_SECONDS = 20
"""The time that a cancelled engine has to clean up before its child processes are killed."""

ScanOutcome = tuple[ScanStatus, str | None]
logger = logging.getLogger("cwac_mcp.scan")


class ScanProcess:
    def __init__(self, directory: ScanDirectory, arguments: ProcessArguments) -> None:
        self._directory = directory
        self._settings = Settings.model_validate(arguments.settings)
        redact = Redactor(arguments.logins.values()).redact_text
        self._progress_writer = ProgressWriter(directory, redact)
        self._manifest = directory.read_manifest()
        self._run = ScanRun(
            scan_id=self._manifest.scan_id,
            plan=directory.read_plan(),
            directory=directory.path,
            settings=self._settings,
            logins=arguments.logins,
            on_progress=self._progress_writer.set_progress,
            log=configure_scan_log(directory, self._settings.log_level, redact),
        )
        self._deadline = float("inf")
        self._received_signal = False
        self._stop_reason: ScanOutcome | None = None

    async def run(self) -> NoReturn:
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, self._handle_signal)
        queue, loop = ScanQueue(self._settings.cwac_output_dir), asyncio.get_running_loop()
        with queue.acquire_ticket() as ticket:
            if not (can_start := queue.can_start(ticket, self._settings.cwac_max_scans)):
                self._progress_writer.mark_queued()
            _detach_from_launcher()
            outcome: ScanOutcome = ("complete", None)
            try:
                with anyio.CancelScope() as scope:
                    stop = partial(loop.call_soon_threadsafe, scope.cancel)
                    threading.Thread(target=self._run_watchdog, args=(stop,), daemon=True).start()
                    while not can_start:
                        await anyio.sleep(2 * TICK_SECONDS)
                        can_start = queue.can_start(ticket, self._settings.cwac_max_scans)
                    await self._run_engine()
            except BaseException as error:
                outcome = self._stop_reason or _classify_error(error)
            if outcome[0] == "complete" and not self._progress_writer.pages_audited:
                outcome = ("failed", "No page was audited. page_outcomes.csv in the results directory says why.")
            self._exit_process(self._stop_reason or outcome)

    def _handle_signal(self, *_: object) -> None:
        self._received_signal = True

    async def _run_engine(self) -> None:
        self._progress_writer.mark_started()
        self._deadline = time.monotonic() + self._run.plan.deadline_hours * 3600
        engine: Engine = import_module(f"cwac_mcp.engines.{self._manifest.scan_mode}.engine").run_scan
        await engine(self._run)

    def _run_watchdog(self, stop: Callable[[], object]) -> None:
        """Flush progress until the scan must end, then call `stop`. It runs in a thread, in case the engine hangs."""
        while (reason := self._get_stop_reason()) is None:
            self._progress_writer.flush()
            time.sleep(TICK_SECONDS)
        self._stop_reason = reason
        stop()
        time.sleep(GRACE_SECONDS)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        with suppress(OSError):
            remove_stale_workspaces(self._directory.path)
        self._exit_process(reason)

    def _get_stop_reason(self) -> ScanOutcome | None:
        if not self._directory.run_marker_path.exists():
            return "cancelled", None
        if self._received_signal:
            return "interrupted", "The scan process received SIGTERM or SIGINT, as it does at shutdown."
        if time.monotonic() > self._deadline:
            return "interrupted", f"The scan reached its deadline of {self._run.plan.deadline_hours:g} hours."
        return None

    def _exit_process(self, outcome: ScanOutcome) -> NoReturn:
        status, error = outcome
        try:
            self._run.log(f"Scan {status}. Pages audited: {self._progress_writer.pages_audited}.")
            self._progress_writer.mark_ended(status, error)
        finally:
            os._exit(0)  # A normal exit would wait for threads blocked in DNS, and keep the locks held.


def _detach_from_launcher() -> None:
    """Send READY to the launcher, and redirect stdio to the null device, since only the log is redacted."""
    with suppress(OSError):  # The launcher may be dead already.
        os.write(1, READY)
    with Path(os.devnull).open("r+b") as null_device:
        for descriptor in (0, 1, 2):
            os.dup2(null_device.fileno(), descriptor)


def _classify_error(error: BaseException) -> ScanOutcome:
    if _is_disk_full(error):
        return "interrupted", "The disk is full. Free some space; `cwac-mcp prune` removes old scans."
    if message := format_user_error(error):
        return "interrupted" if isinstance(error, ScanInterruptedError) else "failed", message
    logger.error("The scan stopped on an unexpected error", exc_info=error)
    return "failed", f"The scan stopped on an unexpected {type(error).__name__}. scan.log has the traceback."


def _is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_disk_full, error.exceptions))
    return error is not None and (
        (isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS)
        or _is_disk_full(error.__cause__ or error.__context__)
    )


def main(path: str) -> None:
    directory = ScanDirectory(Path(path))
    try:
        arguments = ProcessArguments.model_validate_json(sys.stdin.buffer.read())
        with create_process_lock(directory.path).acquire(timeout=GRACE_SECONDS):
            anyio.run(ScanProcess(directory, arguments).run)
    except Exception as error:
        if (message := format_user_error(error)) is None:
            raise
        sys.exit(message)


if __name__ == "__main__":
    main(sys.argv[1])
