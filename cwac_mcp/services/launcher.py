"""Launching a scan's detached process, which outlives the server or command that started it."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

from pydantic import BaseModel

from cwac_mcp.config.settings import Settings
from cwac_mcp.engines.cwac.native_results import TIMESTAMP_FORMAT
from cwac_mcp.model.errors import CwacError, InvalidInputError, ScanFailedError
from cwac_mcp.model.plan import ScanPlan
from cwac_mcp.results.directory import Manifest, ScanDirectory, ScanState, get_current_time
from cwac_mcp.results.formats import FORMAT_VERSION
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.security.secret import dump_with_secrets
from cwac_mcp.services.liveness import MAX_UNFINISHED_SCANS, ScanQueue, create_probe_lock, probe_state
from cwac_mcp.services.registry import ID_LENGTH, ScanEntry
from cwac_mcp.services.status import count_retryable_pages

READY = b"ready\n"
RESERVE_BYTES = 64 * 1024
"""The size of the run marker. Deleting it frees space for the final state, even on a full disk."""


class ProcessArguments(BaseModel):
    """The scan process's input. It is sent on stdin, so that no secret is in argv, in the environment or on disk."""

    settings: dict[str, object]
    logins: Mapping[str, Credentials]


def generate_scan_id() -> str:
    """Return a random id. It starts with a letter, to differ from a number and from a CWAC directory's name."""
    return secrets.choice("abcdef") + secrets.token_hex(ID_LENGTH)[: ID_LENGTH - 1]


def launch_scan(settings: Settings, manifest: Manifest, plan: ScanPlan, logins: Mapping[str, Credentials]) -> ScanEntry:
    safe_name = re.sub(r"[^\w.-]", "_", plan.audit_name)[:40]
    name = f"{manifest.started_at.strftime(TIMESTAMP_FORMAT)}_{safe_name}_{manifest.scan_id}"
    directory = ScanDirectory(settings.cwac_output_dir / name)
    directory.path.mkdir(parents=True)
    try:
        with create_probe_lock(directory.path):
            for content in (plan, ScanState(), manifest):
                directory.write_metadata(content)
            _spawn_process(directory, settings, logins)
    except BaseException:
        shutil.rmtree(directory.path, ignore_errors=True)
        raise
    return ScanEntry(directory, manifest, is_managed=True)


def has_pending_work(entry: ScanEntry, state: ScanState) -> bool:
    """Return whether a resume of `entry`, whose state is `state`, would do anything."""
    return count_retryable_pages(entry, state) > 0 if state.status == "complete" else state.status != "running"


def relaunch_scan(settings: Settings, entry: ScanEntry, logins: Mapping[str, Credentials]) -> None:
    """Start a new process for `entry`, unless a concurrent caller has already done so."""
    with create_probe_lock(entry.directory.path):
        previous_state = probe_state(entry.directory)
        if not has_pending_work(entry, previous_state):
            return
        changes = {"status": "running", "error": None, "seconds_left": None, "directory_id": None}
        entry.directory.write_metadata(previous_state.model_copy(update=changes | {"updated_at": get_current_time()}))
        entry.directory.write_metadata(entry.manifest.model_copy(update={"format_version": FORMAT_VERSION}))
        try:
            _spawn_process(entry.directory, settings, logins)
        except CwacError, OSError:
            entry.directory.write_metadata(previous_state)
            raise


def _spawn_process(directory: ScanDirectory, settings: Settings, logins: Mapping[str, Credentials]) -> None:
    """Start the process for `directory`, and return once it holds its lock and its queue ticket."""
    if ScanQueue(settings.cwac_output_dir).is_full():
        raise InvalidInputError(
            f"The limit of {MAX_UNFINISHED_SCANS} running or queued scans is reached. Wait for one or cancel one. "
            "A single scan can take many sites."
        )
    directory.run_marker_path.write_bytes(os.urandom(RESERVE_BYTES))
    arguments = ProcessArguments(settings=settings.model_dump(mode="json", exclude={"cwac_mcp_token"}), logins=logins)
    process = subprocess.Popen(
        # -P: the working directory is the user's project, which must stay off sys.path.
        [sys.executable, "-P", "-m", "cwac_mcp.services.scan_process", str(directory.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={name: value for name, value in os.environ.items() if name.upper() != "CWAC_MCP_TOKEN"},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0) | getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(dump_with_secrets(arguments).encode())
    with process.stdout:
        last_line = b""
        for line in process.stdout:
            if line == READY:
                return
            last_line = line
    raise ScanFailedError(f"The scan process did not start: {last_line.decode(errors='replace').strip()[:300]}")
