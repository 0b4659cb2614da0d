"""The interface between the crawl coordinator and the workers that audit pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.download import Download
from cwac_mcp.model.errors import CwacError
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import PageOutcome
from cwac_mcp.model.reasons import FailureReason

TAB_BYTES = 200 << 20
"""The memory budget of a tab with an ordinary page."""
BROWSER_BYTES = 400 << 20
TABS_PER_CORE = 6


class WorkerLostError(CwacError):
    """The worker became unreachable. Its pages are retried on another worker."""


@dataclass(frozen=True)
class WorkerCapacity:
    core_count: int
    max_pages: int
    """Concurrent pages that use CPU. It exceeds `core_count`, because each page also waits for I/O."""
    max_tabs: int
    """Open tabs, including those that are idle or wait for a slow site."""

    @classmethod
    def from_resources(cls, core_count: int, memory_bytes: int) -> WorkerCapacity:
        max_tabs = max(1, min(TABS_PER_CORE * core_count, (memory_bytes - BROWSER_BYTES) // TAB_BYTES))
        return cls(core_count, min(max_tabs, core_count + (core_count + 3) // 4), max_tabs)


@dataclass(frozen=True)
class PageTask:
    session_id: int
    """Tasks with the same id share cookies, a cache and a login."""
    spec: SessionSpec = field(repr=False)
    job: PageJob = field(repr=False)
    """Its URL may hold a secret, and Dask logs the arguments of a call that fails."""
    download_limit: int | None = None
    """If set, `job.url` is not audited: at most this many bytes of it are downloaded."""
    is_replay: bool = False
    """Whether the `before` steps may have run on a worker that was lost. They must then not change data."""


@dataclass
class PageTaskResult:
    result: PageResult
    """Redacted."""
    real_urls: dict[str, str] = field(default_factory=dict, repr=False)
    """The real form of each redacted URL. It is for following links, and is never written."""
    login_lost: bool = False
    login_failure: FailureReason | None = None
    """Set if no other page of the site can be loaded either."""
    download: Download | None = None
    """The response, for a task with `download_limit`."""

    @classmethod
    def from_reason(cls, url: str, outcome: PageOutcome, reason: FailureReason) -> PageTaskResult:
        return cls(PageResult(url, url, outcome, reason))


class Worker(Protocol):
    capacity: WorkerCapacity

    def get_idle_timeout(self) -> float:
        """Return the seconds after which a page that is still loading counts as waiting for I/O, and frees its core."""

    async def run_task(self, task: PageTask, on_loaded: Callable[[], None]) -> PageTaskResult:
        """Run `task`, and call `on_loaded` before its audits. A page's failure is a result. Raises WorkerLostError."""

    async def close_idle_tabs(self, session_id: int) -> None: ...

    async def close_session(self, session_id: int) -> None: ...


class WorkerProvider(Protocol):
    @property
    def workers(self) -> Sequence[Worker]:
        """The workers that are ready now."""

    async def provide_workers(self, on_change: Callable[[], None]) -> None:
        """Maintain `workers` and call `on_change`, until cancelled. Raises CwacError if no worker can start."""
