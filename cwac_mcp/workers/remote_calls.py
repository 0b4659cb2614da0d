"""The functions that run on a Dask worker's event loop. Each scan leases its own session pool."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from cwac_mcp.config.settings import load_settings
from cwac_mcp.model.errors import SetupError
from cwac_mcp.workers.capacity import get_usable_cores, get_usable_memory
from cwac_mcp.workers.interface import PageTask, PageTaskResult, WorkerCapacity
from cwac_mcp.workers.session_pool import SessionPool

LEASE_SECONDS = 60
"""A pool closes when its scan has not renewed the lease for this long."""


@dataclass
class _Lease:
    pool: SessionPool
    renewed_at: float = field(default_factory=time.monotonic)
    tasks: dict[int, asyncio.Task[PageTaskResult]] = field(default_factory=dict)
    expiry_task: asyncio.Task[None] | None = None


def _get_leases(worker: Any) -> dict[str, _Lease]:
    leases: dict[str, _Lease] = worker.extensions.setdefault("cwac-mcp", {})
    return leases


async def open_pool(lease_id: str, scan_version: str, dask_worker: Any) -> WorkerCapacity:
    if (own_version := version("cwac-mcp")) != scan_version:
        raise SetupError(f"it has cwac-mcp {own_version}, and the scan has {scan_version}. Install the same on both")
    cores = get_usable_cores()
    core_share = min(cores, dask_worker.state.nthreads)  # Several workers may share a machine.
    capacity = WorkerCapacity.from_resources(core_share, get_usable_memory() * core_share // cores)
    lease = _Lease(SessionPool(load_settings(), capacity))
    await lease.pool.start()
    _get_leases(dask_worker)[lease_id] = lease
    lease.expiry_task = asyncio.create_task(_expire_lease(lease_id, lease, dask_worker))
    return capacity


async def renew_lease(lease_id: str, dask_worker: Any) -> None:
    _get_leases(dask_worker)[lease_id].renewed_at = time.monotonic()


async def start_task(lease_id: str, task_id: int, task: PageTask, dask_worker: Any) -> None:
    """Start `task` as `task_id`, and return once its page has loaded or it has ended."""
    lease, loaded = _get_leases(dask_worker)[lease_id], asyncio.Event()
    lease.tasks[task_id] = asyncio.create_task(lease.pool.run_task(task, loaded.set))
    lease.tasks[task_id].add_done_callback(lambda _: loaded.set())
    await loaded.wait()


async def finish_task(lease_id: str, task_id: int, dask_worker: Any) -> PageTaskResult:
    tasks = _get_leases(dask_worker)[lease_id].tasks
    try:
        return await tasks[task_id]
    finally:
        del tasks[task_id]


async def close_idle_tabs(lease_id: str, session_id: int, dask_worker: Any) -> None:
    await _get_leases(dask_worker)[lease_id].pool.close_idle_tabs(session_id)


async def close_session(lease_id: str, session_id: int, dask_worker: Any) -> None:
    await _get_leases(dask_worker)[lease_id].pool.close_session(session_id)


async def close_pool(lease_id: str, dask_worker: Any) -> None:
    if lease := _get_leases(dask_worker).pop(lease_id, None):
        for task in list(lease.tasks.values()):
            task.cancel()
            with suppress(asyncio.CancelledError, Exception):
                await task
        await lease.pool.close()


async def _expire_lease(lease_id: str, lease: _Lease, worker: Any) -> None:
    while lease_id in _get_leases(worker) and time.monotonic() - lease.renewed_at < LEASE_SECONDS:
        await asyncio.sleep(1)
    await close_pool(lease_id, worker)
