"""The workers of a Dask cluster.

Pages are sent directly to a chosen worker, and not as Dask tasks: a site's pages need its browser session, and the
coordinator must know when each one starts in order to rate-limit the host.
"""

import itertools
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import anyio

from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import CwacError, ScanFailedError, SetupError
from cwac_mcp.security.address_policy import is_loopback
from cwac_mcp.workers import remote_calls
from cwac_mcp.workers.interface import PageTask, PageTaskResult, WorkerCapacity, WorkerLostError

CONNECT_TIMEOUT_SECONDS = 10
POLL_SECONDS = 1
RENEW_SECONDS = 5
CALL_TIMEOUT_SECONDS = 45
"""For each remote call but those that run a page."""
NO_WORKER_TIMEOUT_SECONDS = 600
RETRY_WORKER_SECONDS = 30
IDLE_TIMEOUT_SECONDS = 1.0
INSTALL_ADVICE = "In a checkout of cwac-mcp, run: pip install '.[cluster]'"
TLS_ADVICE = "Start the cluster with TLS, and set CWAC_CLUSTER to its tls:// address"


class DaskWorker:
    capacity: WorkerCapacity

    def __init__(self, client: Any, address: str) -> None:
        self.address = address
        self._client = client
        self._lease_id = uuid.uuid4().hex
        self._task_ids = itertools.count()
        self._calls: set[anyio.CancelScope] = set()
        self.is_lost = False
        self.is_incompatible = False
        """Set if its installation cannot run the scan, so a retry is futile."""

    def get_idle_timeout(self) -> float:
        return IDLE_TIMEOUT_SECONDS

    async def open_pool(self) -> None:
        self.capacity = await self._call_remote(remote_calls.open_pool, version("cwac-mcp"))

    async def renew_lease(self) -> None:
        """Renew the lease periodically, and return once the worker is lost."""
        with suppress(WorkerLostError):
            while True:
                await self._call_remote(remote_calls.renew_lease)
                with anyio.CancelScope() as sleep_scope:
                    self._calls.add(sleep_scope)
                    await anyio.sleep(RENEW_SECONDS)
                self._calls.remove(sleep_scope)

    def mark_lost(self) -> None:
        self.is_lost = True
        for call in self._calls:
            call.cancel()

    async def run_task(self, task: PageTask, on_loaded: Callable[[], None]) -> PageTaskResult:
        task_id = next(self._task_ids)
        await self._call_remote(remote_calls.start_task, task_id, task, timeout=None)
        on_loaded()
        result: PageTaskResult = await self._call_remote(remote_calls.finish_task, task_id, timeout=None)
        return result

    async def close_idle_tabs(self, session_id: int) -> None:
        with suppress(WorkerLostError):
            await self._call_remote(remote_calls.close_idle_tabs, session_id)

    async def close_session(self, session_id: int) -> None:
        with suppress(WorkerLostError):
            await self._call_remote(remote_calls.close_session, session_id)

    async def close(self) -> None:
        """Close the remote pool. If the worker is unreachable, its lease expires."""
        with anyio.move_on_after(CONNECT_TIMEOUT_SECONDS, shield=True), suppress(Exception):
            await self._client.run(remote_calls.close_pool, self._lease_id, workers=[self.address])

    async def _call_remote(
        self, function: Callable[..., object], *args: object, timeout: float | None = CALL_TIMEOUT_SECONDS
    ) -> Any:
        cause = "it stopped responding"
        with anyio.move_on_after(timeout) as call:
            self._calls.add(call)
            try:
                if not self.is_lost:
                    results = await self._client.run(function, self._lease_id, *args, workers=[self.address])
                    return results[self.address]
            except ModuleNotFoundError:
                cause, self.is_incompatible = f"it lacks cwac-mcp. {INSTALL_ADVICE}", True
            except CwacError as error:
                cause, self.is_incompatible = str(error), True
            except Exception as error:
                cause = f"it failed with {type(error).__name__}"
            finally:
                self._calls.remove(call)
        self.mark_lost()
        raise WorkerLostError(f"The worker {self.address} cannot be used: {cause}")


class DaskWorkerProvider:
    def __init__(self, address: str, log: Callable[[str], None], *, has_credentials: bool) -> None:
        self._address = address
        self._log = log
        self._has_credentials = has_credentials
        self._ready: list[DaskWorker] = []
        self._workers_by_address: dict[str, DaskWorker] = {}
        self._errors: dict[str, str] = {}
        if has_credentials and not is_secure_address(address):
            raise ScanFailedError(f"This scan has credentials, and {address} is remote and has no TLS. {TLS_ADVICE}.")

    @property
    def workers(self) -> Sequence[DaskWorker]:
        return [worker for worker in self._ready if not worker.is_lost]

    async def provide_workers(self, on_change: Callable[[], None]) -> None:
        async with _connect_client(self._address) as client, anyio.create_task_group() as task_group:
            last_ready_at, addresses = time.monotonic(), await _list_worker_addresses(client, self._address)
            if not addresses:
                self._log(f"Waiting for a worker to join {self._address}")
            while True:
                for address in self._workers_by_address.keys() - addresses:
                    self._workers_by_address.pop(address).mark_lost()
                for address in addresses - self._workers_by_address.keys():
                    self._workers_by_address[address] = DaskWorker(client, address)
                    task_group.start_soon(self._supervise_worker, self._workers_by_address[address], on_change)
                if self.workers:
                    last_ready_at = time.monotonic()
                elif addresses and addresses <= self._errors.keys():
                    raise SetupError(self._errors[min(addresses)])
                elif time.monotonic() - last_ready_at > NO_WORKER_TIMEOUT_SECONDS:
                    raise ScanFailedError(
                        f"{self._address} has had no worker for {NO_WORKER_TIMEOUT_SECONDS // 60} minutes. "
                        "Start one as docs/clusters.md describes, and resume the scan."
                    )
                await anyio.sleep(POLL_SECONDS)
                addresses = await _list_worker_addresses(client, self._address)

    async def _supervise_worker(self, worker: DaskWorker, on_change: Callable[[], None]) -> None:
        address = worker.address
        if self._has_credentials and not is_secure_address(address):
            self._errors[address] = f"The worker {address} is remote and has no TLS, so it gets no login. {TLS_ADVICE}."
            self._log(self._errors[address])
            return
        try:
            await worker.open_pool()
            self._errors.pop(address, None)
            self._ready.append(worker)
            self._log(f"The worker {address} joined, for {worker.capacity.max_pages} pages at once")
            on_change()
            await worker.renew_lease()
            self._ready.remove(worker)
            self._log(f"The worker {address} left. Its pages go to the others")
            retry_seconds = POLL_SECONDS
        except WorkerLostError as error:
            retry_seconds = RETRY_WORKER_SECONDS
            if worker.is_incompatible:
                self._errors[address] = str(error)
            self._log(str(error))
        finally:
            await worker.close()
        await anyio.sleep(retry_seconds)
        if self._workers_by_address.get(address) is worker:  # If it is still in the cluster, it is retried.
            del self._workers_by_address[address]


def is_secure_address(address: str) -> bool:
    """Return whether traffic to the Dask `address` is encrypted or stays on loopback."""
    scheme, _, host = address.rpartition("://")
    return scheme in ("tls", "wss") or is_loopback(f"//{host}")


async def check_cluster(settings: Settings) -> str:
    """Start a browser on each worker, and return a summary of the cluster. Raises SetupError with advice."""
    address = settings.cwac_cluster or ""
    async with _connect_client(address) as client:
        workers = [DaskWorker(client, each) for each in await _list_worker_addresses(client, address)]
        errors: list[str] = []

        async def check_worker(worker: DaskWorker) -> None:
            try:
                await worker.open_pool()
            except WorkerLostError as error:
                errors.append(str(error))
            finally:
                await worker.close()

        async with anyio.create_task_group() as task_group:
            for worker in workers:
                task_group.start_soon(check_worker, worker)
    if errors or not workers:
        raise SetupError(errors[0] if errors else f"{address} has no worker. Start one as docs/clusters.md describes.")
    page_count = sum(worker.capacity.max_pages for worker in workers)
    return f"{len(workers)} {'worker' if len(workers) == 1 else 'workers'} at {address}, for {page_count} pages at once"


@asynccontextmanager
async def _connect_client(address: str) -> AsyncIterator[Any]:
    """Yield a Dask client for the scheduler at `address`. Certificates come from Dask's own configuration."""
    try:
        from distributed import Client
    except ImportError:
        raise SetupError(f"CWAC_CLUSTER is set, but Dask is not installed. {INSTALL_ADVICE}") from None
    try:
        client = await Client(address, asynchronous=True, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise SetupError(
            f"The Dask scheduler at {address} cannot be reached: {error.__cause__ or error}. Start it as "
            "docs/clusters.md describes, check Dask's TLS settings, or unset CWAC_CLUSTER to scan on this machine."
        ) from None
    try:
        yield client
    finally:
        with anyio.move_on_after(CONNECT_TIMEOUT_SECONDS, shield=True), suppress(Exception):
            await client.close()


async def _list_worker_addresses(client: Any, address: str) -> set[str]:
    try:
        with anyio.fail_after(CALL_TIMEOUT_SECONDS):
            return set(await client.nthreads())
    except OSError, RuntimeError, AttributeError:
        raise ScanFailedError(
            f"The Dask scheduler at {address} was lost. Start it again, and resume the scan."
        ) from None
