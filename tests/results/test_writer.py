import errno
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.results.cells import replace_unwritable_characters
from cwac_mcp.results.formats import AXE, COMMITTED_FILE, PAGE_OUTCOMES, TITLE
from cwac_mcp.results.template_aware import write_template_aware
from cwac_mcp.results.writer import ResultWriter
from tests.support.engine import read_rows


def write_one_row(directory):
    writer = ResultWriter(directory)
    writer.append(TITLE, [{"url": "one"}])
    writer.append(AXE, [])
    writer.commit()
    return writer


def read_urls(directory):
    return [row["url"] for row in read_rows(directory / TITLE.file_name)]


def test_table_is_created_with_first_row_and_one_header(tmp_path):
    write_one_row(tmp_path)
    write_one_row(tmp_path)
    assert [path.name for path in tmp_path.glob("*.csv")] == [TITLE.file_name]
    assert (tmp_path / TITLE.file_name).read_bytes().count(b"\xef\xbb\xbf") == 1
    assert read_urls(tmp_path) == ["one", "one"]


def test_rollback_removes_uncommitted_rows_and_keeps_user_files(tmp_path):
    write_one_row(tmp_path)
    for name in (TITLE.file_name, PAGE_OUTCOMES.file_name, "my notes.csv"):
        with (tmp_path / name).open("a") as file:
            file.write('half,"a row')
    ResultWriter(tmp_path)
    assert read_urls(tmp_path) == ["one"]
    assert {path.name for path in tmp_path.glob("*.csv")} == {TITLE.file_name, "my notes.csv"}


def test_full_disk_preserves_last_commit(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer = write_one_row(tmp_path)
    writer.append(TITLE, [{"url": "two"}])
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        writer.commit()
    assert read_urls(tmp_path) == ["one"]


@pytest.mark.parametrize("name", [TITLE.file_name, COMMITTED_FILE])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 3)])
def test_writer_rejects_damaged_directory_without_modifying_it(tmp_path, name, damage):
    write_one_row(tmp_path)
    damage(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ScanFailedError, match=name):
        ResultWriter(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text(st.characters() | st.sampled_from("\0\ud800\r\n\",='")), min_size=1))
def test_writer_round_trips_any_text(tmp_path_factory, texts):
    writer = ResultWriter(tmp_path_factory.mktemp("text"))
    writer.append(TITLE, ({"url": text} for text in texts))
    writer.commit()
    assert read_urls(writer.directory) == [replace_unwritable_characters(text) for text in texts]


def test_template_aware_merges_repeats_by_site_and_viewport(tmp_path):
    writer = ResultWriter(tmp_path)
    issue = {"base_url": "a", "id": "rule", "html": "=<b>", "viewport_size": "small", "num_issues": 1}
    writer.append(AXE, [issue | {"url": url, "target": n} for n, url in enumerate("3112")])
    writer.append(AXE, [issue | {"url": "1", "viewport_size": "wide"}, issue | {"url": "9", "base_url": "b"}])
    writer.append(AXE, [{"base_url": "a", "url": url, "num_issues": 0} for url in "45"])
    writer.commit()
    for _ in range(2):
        write_template_aware(writer)
    rows = read_rows(tmp_path / "axe_core_audit_template_aware.csv")
    assert ["".join([row["url"], row["num_pages"], row["num_issues"]]) for row in rows] == [
        "134",
        "111",
        "911",
        "400",
        "500",
    ]
    assert (rows[0]["html"], rows[0]["target"]) == ("=<b>", "1")
