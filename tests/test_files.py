from collections import Counter
from pathlib import Path

import pytest

from cwac_mcp import files
from cwac_mcp.files import replace_atomically, write_atomically
from cwac_mcp.services.progress_writer import ProgressWriter
from tests.support.engine import EngineScan, FakeWorkerProvider, build_plan
from tests.support.scan_directories import create_scan_directory


@pytest.fixture
def replace_counts(monkeypatch):
    """Fail two of every three replacements of each file, as Windows does while a reader has it open."""
    counts, replace = Counter(), Path.replace

    def replace_unless_open(source, target):
        counts[target.name] += 1
        if counts[target.name] % 3:
            raise PermissionError(13, "Access is denied", str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    return counts


async def test_scan_continues_while_reader_has_state_files_open(replace_counts, serve, tmp_path):
    directory, site = create_scan_directory(tmp_path, "abc111111111", status="running"), serve({})
    progress_writer = ProgressWriter(directory, str)
    progress_writer.mark_queued()
    scan = await EngineScan(directory.path, build_plan(site.url)).run(
        FakeWorkerProvider(lambda url: [f"{site.url}next"])
    )
    progress_writer.mark_ended("complete", None)
    assert (directory.read_state().status, scan.get_audited_paths(site.url)) == ("complete", ["/", "/next"])
    assert min(replace_counts["state.json"], replace_counts["committed.json"]) >= 6


def test_failed_write_keeps_old_content_and_leaves_no_temporary_file(replace_counts, tmp_path, monkeypatch):
    write_atomically(path := tmp_path / "state.json", b"old")
    with pytest.raises(ZeroDivisionError), replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"half")
        raise ZeroDivisionError
    monkeypatch.setattr(files, "REPLACE_TIMEOUT_SECONDS", 0)
    with pytest.raises(PermissionError):
        write_atomically(path, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("state.json", b"old")]
