"""Detecting whether a scan process is alive, and queuing scans, by file locks that the OS releases when it ends.

Probing a process's lock acquires it briefly. So each prober holds a second lock, the probe lock, so that no prober is
mistaken for the scan. The launcher holds the probe lock too, until the new process has acquired its own.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from cwac_mcp.results.directory import ScanDirectory, ScanState, get_current_time
lazy from cwac_mcp.engines.cwac.workspace import remove_stale_workspaces

HEARTBEAT_SECONDS = 5
HEARTBEAT_TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.005
MAX_UNFINISHED_SCANS = 50


def create_probe_lock(directory: Path) -> FileLock:
    return FileLock(directory / ".gate.lock", poll_interval=POLL_SECONDS)


def create_process_lock(directory: Path) -> FileLock:
    return FileLock(directory / ".process.lock", poll_interval=POLL_SECONDS, thread_local=False)


def is_locked(lock: FileLock) -> bool:
    try:
        with lock.acquire(timeout=0):
            return False
    except Timeout:
        return True


def read_verified_state(directory: ScanDirectory) -> ScanState:
    """Return the state stored in `directory`, with `running` changed to `interrupted` if the process is dead."""
    state = directory.read_state()
    if state.status != "running":
        return state
    try:
        with create_probe_lock(directory.path):
            return probe_state(directory)
    except OSError:
        # No lock can be acquired in a read-only directory.
        return _verify_heartbeat(state)


def probe_state(directory: ScanDirectory) -> ScanState:
    """Return the verified state of `directory`. The caller must hold the probe lock."""
    is_alive = is_locked(create_process_lock(directory.path))
    state = directory.read_state()  # After the probe: a process writes its final state before it unlocks.
    if is_alive or state.status != "running":
        return state
    if state.directory_id not in (None, directory.directory_id):
        # A copy, as a synced drive makes: the process holds the lock of the original, and owns its CWAC workspace.
        return _verify_heartbeat(state)
    remove_stale_workspaces(directory.path)  # After a reboot, no other process removes them from the CWAC checkout.
    return _mark_interrupted(state)


def request_stop(directory: ScanDirectory) -> None:
    """Tell the process of `directory` to stop. The probe lock prevents a race with its launch."""
    with create_probe_lock(directory.path):
        directory.run_marker_path.unlink(missing_ok=True)


def _verify_heartbeat(state: ScanState) -> ScanState:
    is_fresh = abs(get_current_time() - state.updated_at).total_seconds() < HEARTBEAT_TIMEOUT_SECONDS
    return state if is_fresh else _mark_interrupted(state)


def _mark_interrupted(state: ScanState) -> ScanState:
    error = "The scan process exited before the scan ended: it was killed, or the machine stopped."
    return state.model_copy(update={"status": "interrupted", "waiting": False, "error": error})


class ScanQueue:
    """A FIFO queue for one output directory. Each scan process locks a ticket file, whose name sorts by creation."""

    def __init__(self, output_dir: Path) -> None:
        self._directory = output_dir / ".queue"

    @contextmanager
    def acquire_ticket(self) -> Iterator[Path]:
        with create_probe_lock(self._directory):
            last = max((int(path.stem) for path in self._list_tickets()), default=0)
            path = self._directory / f"{max(time.time_ns(), last + 1):020}.ticket"
            lock = FileLock(path)
            lock.acquire()
        try:
            yield path
        finally:
            lock.release()

    def can_start(self, ticket: Path, max_running: int) -> bool:
        return not self._has_live_tickets([path for path in self._list_tickets() if path < ticket], max_running)

    def is_full(self) -> bool:
        tickets = self._list_tickets()
        return len(tickets) >= MAX_UNFINISHED_SCANS and self._has_live_tickets(tickets, MAX_UNFINISHED_SCANS)

    def _list_tickets(self) -> list[Path]:
        return sorted(self._directory.glob("*.ticket"))

    def _has_live_tickets(self, tickets: list[Path], count: int) -> bool:
        with create_probe_lock(self._directory):
            return len(list(islice(filter(_check_ticket, tickets), count))) == count


def _check_ticket(ticket: Path) -> bool:
    """Return whether a process holds `ticket`, and delete the file if none does."""
    if is_locked(FileLock(ticket)):
        return True
    ticket.unlink(missing_ok=True)
    return False
