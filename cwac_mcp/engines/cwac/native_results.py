"""Results directories of a standalone CWAC run. They have no manifest, so their state is read from their files."""

import os
import time
from datetime import datetime
from pathlib import Path

from cwac_mcp.model.plan import ScanStatus
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Manifest, ScanState
from cwac_mcp.results.reader import iterate_csv_rows

TIMESTAMP_FORMAT = "%Y-%m-%d_%H-%M-%S"
IDLE_TIMEOUT_SECONDS = 180
"""CWAC writes a progress row for each page. After this long without one, it counts as stopped."""

_TIMESTAMP_LENGTH = len("2000-01-01_00-00-00")
_MARKERS = (formats.AUDIT_LOG, formats.PROGRESS, formats.PAGES_SCANNED, formats.AXE, formats.REFLOW, formats.LANGUAGE)


def is_cwac_directory(path: Path) -> bool:
    names = {child.name for child in path.iterdir()}
    has_config = "config.json" in names and parse_timestamp(path) is not None
    return has_config or any(table.file_name in names for table in _MARKERS)


def parse_timestamp(path: Path) -> datetime | None:
    """Return the local time at the start of the name of `path`, or None."""
    try:
        return datetime.strptime(path.name[:_TIMESTAMP_LENGTH], TIMESTAMP_FORMAT).astimezone()
    except ValueError:
        return None


def build_cwac_manifest(path: Path) -> Manifest:
    started_at = parse_timestamp(path)
    return Manifest(
        scan_id=path.name,
        audit_name=(path.name[_TIMESTAMP_LENGTH + 1 :] if started_at else "") or path.name,
        scan_mode="cwac",
        engine_reason="CWAC wrote this directory by itself.",
        started_at=started_at or datetime.fromtimestamp(path.stat().st_mtime).astimezone(),
        site_count=None,
    )


def read_cwac_status(path: Path) -> ScanStatus:
    """Infer the status of `path`. CWAC ends by writing the template-aware file, if axe ran, and logging completion."""
    log = next(path.glob("*.log"), None)
    updated_at, done, total = _read_last_progress(path)
    if (path / formats.AXE_TEMPLATE_AWARE.file_name).exists():
        return "complete"
    if any("CWAC complete!" in line for line in read_last_lines(log)) if log else 0 < total <= done:
        return "complete" if (path / formats.AUDIT_LOG.file_name).exists() else "failed"
    started_at = parse_timestamp(path)
    idle_seconds = time.time() - (updated_at or (started_at.timestamp() if started_at else 0))
    return "running" if idle_seconds < IDLE_TIMEOUT_SECONDS else "interrupted"


def read_cwac_state(path: Path) -> ScanState:
    status, started_at = read_cwac_status(path), parse_timestamp(path)
    updated_at, _, total = _read_last_progress(path)
    sites = _read_column_pairs(path / formats.PAGES_SCANNED.file_name, "base_url", "number_of_pages")
    started_pages = _read_column_pairs(path / formats.AUDIT_LOG.file_name, "base_url", "url")
    page_counts = {url: int(pages) for url, pages in sites if pages.isdecimal()}
    # A site gets its count when it ends. Until then, its started pages are the estimate.
    audited = sum(page_counts.values()) + sum(site not in page_counts for site, _ in started_pages)
    errors = {
        "failed": "CWAC audited no page. Its log in the results directory has the cause.",
        "interrupted": "CWAC did not finish this scan, or the directory is incomplete.",
    }
    return ScanState(
        status=status,
        error=errors.get(status),
        elapsed_seconds=max(0, updated_at - started_at.timestamp()) if started_at else 0,
        pages_audited=audited,
        pages_not_audited=max(0, len(started_pages) - audited),
        pages_expected=total,
        sites_not_scanned=tuple(url for url, pages in page_counts.items() if not pages),
    )


def read_last_lines(path: Path, length: int = 8192) -> list[str]:
    """Return the complete lines in the last `length` bytes of `path`, or none if it is missing."""
    try:
        with path.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - length))
            return file.read().decode(errors="replace").splitlines()[1 if start else 0 :]
    except FileNotFoundError:
        return []


def _read_last_progress(path: Path) -> tuple[float, int, int]:
    """Return the time, finished page count and expected page count of the last progress row, or zeros."""
    for line in reversed(read_last_lines(path / formats.PROGRESS.file_name, 512)):
        try:
            updated_at, done, total, *_, _ = line.split(",")
            return float(updated_at), int(done), int(total)
        except ValueError:  # The header, or a partial row.
            continue
    return 0, 0, 0


def _read_column_pairs(path: Path, first: str, second: str) -> set[tuple[str, str]]:
    return {(row.get(first, ""), row.get(second, "")) for row in iterate_csv_rows(path, is_escaped=False)}
