"""A scan directory's metadata files (its manifest, plan and state), and the description of it that readers need."""

import hashlib
import json
import socket
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field

from cwac_mcp.files import write_atomically
from cwac_mcp.model.errors import CwacError
from cwac_mcp.model.plan import ScanMode, ScanPlan, ScanStatus, StoredModel
from cwac_mcp.results.formats import FORMAT_VERSION

MANIFEST_FILE = "manifest.json"
PLAN_FILE = "plan.json"
STATE_FILE = "state.json"


def get_current_time() -> datetime:
    return datetime.now().astimezone()


class UnreadableScanError(CwacError):
    """A scan's metadata files are damaged, or have a newer format."""


class Manifest(StoredModel):
    """The schema of `manifest.json`. It is written once and last, so a directory without it is not yet a scan."""

    format_version: int = Field(FORMAT_VERSION, alias="format_version")
    scan_id: str = Field(alias="scan_id")
    audit_name: str = Field(alias="audit_name")
    scan_mode: ScanMode = Field(alias="scan_mode")
    engine_reason: str = Field(alias="engine_reason")
    started_at: AwareDatetime = Field(alias="started_at")
    site_count: int | None = Field(alias="site_count")
    unusable_row_count: int = Field(0, alias="unusable_row_count")
    """Rows of the site list that could not be scanned."""
    notes: tuple[str, ...] = Field((), alias="notes")
    """What was left out of the request, and why."""
    rescan_of: str | None = Field(None, alias="rescan_of")


class ScanState(StoredModel):
    """The schema of `state.json`. The status `running` is valid only while the scan's process holds its lock."""

    status: ScanStatus = Field("running", alias="status")
    waiting: bool = Field(False, alias="waiting")
    error: str | None = Field(None, alias="error")
    pid: int | None = Field(None, alias="pid")
    """Informational only, since the system reuses process ids."""
    directory_id: str | None = Field(None, alias="directory_id")
    """The `ScanDirectory.directory_id` that the scan's process saw. In a copy of the directory it does not match."""
    updated_at: AwareDatetime = Field(default_factory=get_current_time, alias="updated_at")
    elapsed_seconds: float = Field(0, alias="elapsed_seconds")
    """Time spent scanning up to `updated_at`, over all attempts."""
    pages_audited: int = Field(0, alias="pages_audited")
    pages_not_audited: int = Field(0, alias="pages_not_audited")
    pages_expected: int = Field(0, alias="pages_expected")
    seconds_left: float | None = Field(None, alias="seconds_left")
    sites_not_scanned: tuple[str, ...] = Field((), alias="sites_not_scanned")


@dataclass(frozen=True)
class ScanDirectory:
    path: Path

    @property
    def log_file(self) -> Path:
        return self.path / "scan.log"

    @property
    def run_marker_path(self) -> Path:
        """The file whose removal stops the scan's process. Removing it needs no pid, and works on a full disk."""
        return self.path / ".running"

    @property
    def directory_id(self) -> str:
        """A digest of the host name and the directory's inode, which differs in every copy of the directory."""
        return hashlib.sha256(f"{socket.gethostname()} {self.path.stat().st_ino}".encode()).hexdigest()[:16]

    def read_manifest(self) -> Manifest:
        return self._read_metadata(MANIFEST_FILE, Manifest)

    def read_plan(self) -> ScanPlan:
        return self._read_metadata(PLAN_FILE, ScanPlan)

    def read_state(self) -> ScanState:
        return self._read_metadata(STATE_FILE, ScanState)

    def write_metadata(self, content: Manifest | ScanPlan | ScanState) -> None:
        """Atomically replace the file that stores `content`."""
        name = {Manifest: MANIFEST_FILE, ScanPlan: PLAN_FILE, ScanState: STATE_FILE}[type(content)]
        write_atomically(self.path / name, content.model_dump_json(indent=1).encode())

    def _read_metadata[Model: BaseModel](self, name: str, model: type[Model]) -> Model:
        try:
            content = json.loads((self.path / name).read_bytes())
            if (version := content.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
                raise UnreadableScanError(
                    f"The scan in {self.path} has format version {version}, and this cwac-mcp reads up to "
                    f"{FORMAT_VERSION}. Upgrade cwac-mcp to read it."
                )
            return model.model_validate(content)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise UnreadableScanError(
                f"{self.path / name} is missing, damaged or unreadable. Restore it from a copy, or scan again."
            ) from error


@dataclass(frozen=True)
class Scan:
    scan_id: str
    audit_name: str
    scan_mode: ScanMode
    status: ScanStatus
    started_at: datetime
    results_dir: Path
    """Holds the CSV files. Cells are escaped for spreadsheets, except in a directory that CWAC wrote by itself."""
    reports_dir: Path
    """Where reports and caches go. It is never inside a CWAC checkout, and may not exist yet."""
    plan: ScanPlan | None
    """None for a directory that CWAC wrote by itself."""

    @property
    def partial(self) -> bool:
        return self.status != "complete"
