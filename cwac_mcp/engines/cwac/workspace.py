"""The files and processes that one CWAC launch creates outside the scan directory, and their removal.

Run as a module, this is the launch's watcher process. It removes the workspace when its stdin closes, which happens
however the scan's process ends.
"""

import json
import re
import secrets
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from cwac_mcp.model.credential_patterns import redact_credentials

TOKEN_VARIABLE = "CWAC_MCP_LAUNCH"
"""Identifies CWAC and its descendant processes."""
LOG_FILE = "cwac.log"
_RECORD_NAME = ".cwac-launch-{}.json"
_MAX_NAME_LENGTH = 50
"""CWAC truncates an audit name to this length."""


@dataclass(frozen=True)
class Workspace:
    """The field names are the keys of the stored launch record, so they must not change."""

    token: str
    scan_path: str
    checkout_path: str
    temp_root: str
    audit_name: str
    """Ends in the token and the scan's id, so that no two launches share a results directory."""

    def __post_init__(self) -> None:
        """Validate `token`. It is part of every removed path, so a corrupt record cannot remove anything else."""
        if not re.fullmatch("[0-9a-f]{8}", self.token):
            raise ValueError(f"token {self.token!r} is not 8 hexadecimal digits")

    @classmethod
    def create_record(cls, scan_directory: Path, checkout: Path, audit_name: str, scan_id: str) -> Workspace:
        """Return a new workspace, recorded in `scan_directory` before any of its files exist."""
        token = secrets.token_hex(4)
        suffix = f"-{token}_{scan_id}"[-_MAX_NAME_LENGTH:]
        unique_name = audit_name[: _MAX_NAME_LENGTH - len(suffix)] + suffix
        workspace = cls(token, str(scan_directory.resolve()), str(checkout), tempfile.gettempdir(), unique_name)
        workspace.record_path.write_text(json.dumps(asdict(workspace)), encoding="utf-8")
        return workspace

    @property
    def record_path(self) -> Path:
        return Path(self.scan_path, _RECORD_NAME.format(self.token))

    @property
    def temp_directory(self) -> Path:
        return Path(self.temp_root, f"cwac-{self.token}")

    @property
    def config_file(self) -> Path:
        return Path(self.checkout_path, "config", f"mcp_{self.token}.json")

    @property
    def urls_directory(self) -> Path:
        return Path(self.checkout_path, "base_urls", f"mcp_{self.token}")

    def find_results_directory(self) -> Path | None:
        return next(Path(self.checkout_path, "results").glob(f"*-{self.token}_*"), None)

    def kill_processes(self) -> None:
        """Kill CWAC, its drivers and its browsers, including orphaned ones."""
        for _ in range(20):
            processes = [process for process in psutil.process_iter() if self._owns_process(process)]
            if not processes:
                return
            for process in processes[:]:
                with suppress(psutil.Error):
                    processes += process.children(recursive=True)
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.05)

    def remove(self) -> None:
        """Kill the processes and remove the files, after copying the diagnostics to the scan. It is idempotent."""
        self.kill_processes()
        if results := self.find_results_directory():
            with suppress(OSError):  # A full disk or a deleted scan directory must not stop the removal.
                _copy_diagnostics(results, Path(self.scan_path))
            shutil.rmtree(results, ignore_errors=True)
        shutil.rmtree(self.urls_directory, ignore_errors=True)
        shutil.rmtree(self.temp_directory, ignore_errors=True)
        self.config_file.unlink(missing_ok=True)
        self.record_path.unlink(missing_ok=True)

    def _owns_process(self, process: psutil.Process) -> bool:
        """Whether `process` has the token or, since Chromium overwrites its environment, a profile of this launch."""
        try:
            if process.environ().get(TOKEN_VARIABLE) == self.token:
                return True
            return f"--user-data-dir={self.temp_directory}" in " ".join(process.cmdline())
        except psutil.Error, OSError:
            return False


def remove_stale_workspaces(scan_directory: Path) -> None:
    """Remove each workspace that a dead scan process recorded in `scan_directory`."""
    for record in scan_directory.glob(_RECORD_NAME.format("*")):
        # The watcher may have removed the record, or it may be truncated.
        with suppress(FileNotFoundError, ValueError, TypeError):
            workspace = Workspace(**json.loads(record.read_bytes()))
            if workspace.record_path == record.resolve():  # A copied directory has the original's record.
                workspace.remove()


def get_log_path(results_directory: Path) -> Path:
    return results_directory / f"{results_directory.name}.log"


def _copy_diagnostics(results: Path, scan_directory: Path) -> None:
    if (results / "config.json").exists():
        shutil.copy(results / "config.json", scan_directory)
    if (results / "anti_bot_ss").exists():
        shutil.copytree(results / "anti_bot_ss", scan_directory / "anti_bot_ss", dirs_exist_ok=True)
    with get_log_path(results).open("rb") as log, (scan_directory / LOG_FILE).open("ab") as log_copy:
        log_copy.writelines(redact_credentials(line.decode(errors="replace")).encode() for line in log)


if __name__ == "__main__":
    workspace = Workspace(**json.loads(sys.argv[1]))
    sys.stdin.read()
    workspace.remove()
