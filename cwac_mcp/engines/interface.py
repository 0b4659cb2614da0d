"""The interface between a scan process and its engine."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import CwacError
from cwac_mcp.model.plan import ScanPlan
from cwac_mcp.security.credentials import Credentials


class ScanInterruptedError(CwacError):
    """The scan stopped for a transient cause, and can be resumed."""


@dataclass(frozen=True)
class Progress:
    pages_audited: int = 0
    pages_not_audited: int = 0
    pages_expected: int = 0
    """The current estimate of the final `pages_audited`."""
    sites_not_scanned: tuple[str, ...] = ()
    """Sites that ended with no audited page."""


@dataclass(frozen=True)
class ScanRun:
    scan_id: str
    plan: ScanPlan
    directory: Path
    """The scan directory. If it holds the results of an earlier run, the engine resumes from them."""
    settings: Settings
    logins: Mapping[str, Credentials]
    """By `Site.url`."""
    on_progress: Callable[[Progress], None]
    log: Callable[[str], None]
    """Adds a line to the scan's recent output."""


Engine = Callable[[ScanRun], Awaitable[None]]
"""Runs a scan. Raises CwacError if it audited no page or cannot continue. It cleans up on error and on cancellation."""
