"""The index of the scan directories on disk. Other servers may add and remove directories at any time."""

import os
import re
import threading
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from cwac_mcp.config.settings import Settings
from cwac_mcp.engines.cwac import native_results
from cwac_mcp.model.errors import InvalidInputError, NotFoundError
from cwac_mcp.model.interface_names import format_name
from cwac_mcp.results.directory import (
    MANIFEST_FILE,
    PLAN_FILE,
    Manifest,
    Scan,
    ScanDirectory,
    ScanState,
    UnreadableScanError,
)
from cwac_mcp.services.liveness import read_verified_state

ID_LENGTH = 12


@dataclass(frozen=True)
class ScanEntry:
    directory: ScanDirectory
    manifest: Manifest
    is_managed: bool
    """False for a directory that CWAC wrote without cwac-mcp."""

    def read_state(self) -> ScanState:
        if self.is_managed:
            return read_verified_state(self.directory)
        return native_results.read_cwac_state(self.directory.path)


@dataclass(frozen=True)
class _IndexedScan:
    scan_id: str
    name: str
    start_timestamp: float
    entry: ScanEntry | UnreadableScanError
    """An unreadable scan stays indexed, so that `latest` never resolves to an older one."""


class ScanRegistry:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cache: dict[tuple[Path, str], _IndexedScan] = {}
        self._lock = threading.Lock()

    def list_entries(self) -> list[ScanEntry | UnreadableScanError]:
        """Return every scan, newest first."""
        return [scan.entry for scan in self._refresh_index()]

    def get_entry(self, scan_id: str) -> ScanEntry:
        """Return the scan that `scan_id` names: an id, a unique prefix of one, a directory name or `latest`."""
        key, advice = scan_id.strip(), f"{format_name('cwac_list_scans')} lists the scans."
        if key in ("", ".", "..") or re.search(r"[/\\\0]", key):
            raise InvalidInputError(f"scan_id {key[:100]!r} is empty or a path, not an id or directory name. {advice}")
        scans = self._refresh_index()
        matches = (
            (scans[:1] if key == "latest" else [])
            or [scan for scan in scans if scan.name == key]
            or [scan for scan in scans if scan.scan_id == key]
            or [scan for scan in scans if scan.scan_id.startswith(key)]
        )
        if not matches:
            raise NotFoundError(f"There is no scan {key[:100]!r} in {self.settings.cwac_output_dir}. {advice}")
        if len(matches) > 1:
            names = ", ".join(scan.name for scan in matches[:5])
            raise InvalidInputError(f"scan_id {key!r} matches {len(matches)} scans, such as {names}. Pass a full name.")
        if isinstance(entry := matches[0].entry, UnreadableScanError):
            raise entry
        return entry

    def get_scan(self, scan_id: str) -> Scan:
        return self.load_scan(self.get_entry(scan_id))

    def load_scan(self, entry: ScanEntry) -> Scan:
        manifest, path = entry.manifest, entry.directory.path
        return Scan(
            scan_id=manifest.scan_id,
            audit_name=manifest.audit_name,
            scan_mode=manifest.scan_mode,
            status=entry.read_state().status if entry.is_managed else native_results.read_cwac_status(path),
            started_at=manifest.started_at,
            results_dir=path,
            reports_dir=path / "reports" if entry.is_managed else self.settings.cwac_output_dir / "reports" / path.name,
            plan=entry.directory.read_plan() if entry.is_managed else None,
        )

    def _refresh_index(self) -> list[_IndexedScan]:
        """Return the index, newest first. Only new directories are read, since a manifest never changes."""
        with self._lock:
            local = self._read_root(self.settings.cwac_output_dir)
            checkout = self._read_root(self.settings.cwac_path / "results") if self.settings.cwac_path else {}
            self._cache = {key: scan for key, scan in (local | checkout).items() if isinstance(scan.entry, ScanEntry)}
        # In the CWAC checkout, skip copies of local scans and the workspaces of managed scans.
        names, ids = {name for _, name in local}, {scan.scan_id for scan in local.values()}
        others = [scan for scan in checkout.values() if scan.name not in names and scan.name[-ID_LENGTH:] not in ids]
        return sorted([*local.values(), *others], key=lambda scan: (scan.start_timestamp, scan.name), reverse=True)

    def _read_root(self, root: Path) -> dict[tuple[Path, str], _IndexedScan]:
        try:
            keys = [(root, name) for name in os.listdir(root) if not name.startswith(".")]  # noqa: PTH208
        except FileNotFoundError:
            return {}
        return {key: scan for key in keys if (scan := self._cache.get(key) or _index_directory(root / key[1]))}


def _index_directory(path: Path) -> _IndexedScan | None:
    directory = ScanDirectory(path)
    try:
        try:
            entry = ScanEntry(directory, directory.read_manifest(), is_managed=True)
        except UnreadableScanError as error:
            has_cwac_files = native_results.is_cwac_directory(path)
            if (path / PLAN_FILE).exists() and ((path / MANIFEST_FILE).exists() or has_cwac_files):
                start = native_results.parse_timestamp(path) or datetime.fromtimestamp(path.stat().st_mtime)
                return _IndexedScan(path.name[-ID_LENGTH:], path.name, start.timestamp(), error)
            if not has_cwac_files:
                return None
            entry = ScanEntry(directory, native_results.build_cwac_manifest(path), is_managed=False)
    except OSError:  # `path` is a regular file, is not readable, or has just been removed.
        return None
    return _IndexedScan(entry.manifest.scan_id, path.name, entry.manifest.started_at.timestamp(), entry)
