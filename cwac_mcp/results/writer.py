"""Writes and replaces a scan's tables in atomic commits: a kill at any moment leaves the old rows or the new."""

import codecs
import csv
import io
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from cwac_mcp.files import move_file, write_atomically
from cwac_mcp.model.errors import InvalidInputError, ScanFailedError
from cwac_mcp.results import formats
from cwac_mcp.results.cells import escape, replace_unwritable_characters
from cwac_mcp.results.format_1 import upgrade_row
from cwac_mcp.results.formats import COMMITTED_FILE, Table
from cwac_mcp.results.reader import iterate_csv_rows, read_committed_lengths

BATCH_ROW_COUNT = 5000
Row = Mapping[str, object]
_DRAFT_DIRECTORY = ".rewriting"
_FINISHED_DIRECTORY = ".rewritten"


@dataclass
class Batch:
    """The data that one commit adds."""

    appended_bytes: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    files: dict[str, bytes] = field(default_factory=dict)


class ResultWriter:
    """Appends to the tables in `directory`, after rolling back to its last commit. Reopen it after an OSError."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._batch = Batch()
        self._lengths = _read_lengths(directory)
        self._roll_back()
        self._write_lengths(self._lengths)
        self._files_with_header = set(self._lengths)

    @property
    def pending_bytes(self) -> int:
        return sum(map(len, self._batch.appended_bytes.values())) + sum(map(len, self._batch.files.values()))

    @property
    def lengths(self) -> dict[str, int]:
        """The committed length in bytes of each file, by name."""
        return dict(self._lengths)

    def has_file(self, file_name: str) -> bool:
        """Return whether any bytes of `file_name` are committed."""
        return file_name in self._lengths

    def append(self, table: Table, rows: Iterable[Row]) -> None:
        """Add `rows` to the next commit of `table`. A missing cell is empty, and an unknown key is ignored."""
        lines = _encode_csv([escape(_format_cell(row.get(column))) for column in table.columns] for row in rows)
        if lines and table.file_name not in self._files_with_header:
            lines = codecs.BOM_UTF8 + _encode_csv([table.columns]) + lines
        self.append_bytes(table.file_name, lines)

    def append_bytes(self, file_name: str, data: bytes) -> None:
        if data:
            self._files_with_header.add(file_name)
            self._batch.appended_bytes[file_name] += data

    def add_file(self, path: str, data: bytes) -> None:
        """Add a whole file at the relative `path` to the next commit. It is written before the rows that name it."""
        self._batch.files[path] = data

    def remove_files(self, *file_names: str) -> None:
        self._write_lengths({name: length for name, length in self._lengths.items() if name not in file_names})
        self._files_with_header -= set(file_names)
        for name in file_names:
            (self.directory / name).unlink(missing_ok=True)

    def commit(self) -> None:
        self.write_batch(self.take_batch())

    def commit_rows(self, table: Table, rows: Iterable[Row]) -> None:
        """Append and commit `rows` in batches of BATCH_ROW_COUNT, which bounds memory use."""
        for batch in batched(rows, BATCH_ROW_COUNT, strict=False):
            self.append(table, batch)
            self.commit()

    def take_batch(self) -> Batch:
        """Return the pending batch and start a new one, so that `write_batch` can run in a thread meanwhile."""
        batch, self._batch = self._batch, Batch()
        return batch

    def write_batch(self, batch: Batch) -> None:
        if not (batch.appended_bytes or batch.files):
            return
        lengths = dict(self._lengths)
        try:
            for path, content in batch.files.items():
                (self.directory / path).parent.mkdir(exist_ok=True)
                _write_and_sync(self.directory / path, content, "wb")
            for name, data in batch.appended_bytes.items():
                _write_and_sync(self.directory / name, data, "ab" if name in lengths else "wb")
                lengths[name] = lengths.get(name, 0) + len(data)
            self._write_lengths(lengths)
        except OSError:
            with suppress(OSError):
                self._roll_back()
            raise

    def _write_lengths(self, lengths: dict[str, int]) -> None:
        write_atomically(self.directory / COMMITTED_FILE, json.dumps(lengths).encode())
        self._lengths = lengths

    def _roll_back(self) -> None:
        paths = {self.directory / name: length for name, length in self._lengths.items()}
        for path, length in paths.items():
            if path.parent != self.directory or not path.is_file() or not _has_line_end_at(path, length):
                raise _build_damage_error(path)
        for path, length in paths.items():
            os.truncate(path, length)
        for path in self.directory.glob("*.csv"):
            if path not in paths and _is_table(path):
                path.unlink()


def check_unedited(scan_directory: Path) -> None:
    """Raise ScanFailedError unless each file of the complete scan in `scan_directory` has its committed length.

    A resume would truncate a longer file to that length, and so lose the user's edit and some rows.
    """
    for name, length in _read_lengths(scan_directory).items():
        if not (path := scan_directory / name).exists() or path.stat().st_size != length:
            raise _build_damage_error(path)


def _read_lengths(directory: Path) -> dict[str, int]:
    """Return the committed lengths in `directory`. Only a directory without tables may lack them."""
    with suppress(InvalidInputError):
        if (lengths := read_committed_lengths(directory)) is not None or not any(directory.glob("*.csv")):
            return lengths or {}
    raise _build_damage_error(directory / COMMITTED_FILE)


def _has_line_end_at(path: Path, length: int) -> bool:
    """Return whether the first `length` bytes of `path` exist and end with a line break, as every commit does."""
    with path.open("rb") as file:
        file.seek(max(0, length - 1))
        return file.read(1) == b"\n"


def _build_damage_error(path: Path) -> ScanFailedError:
    return ScanFailedError(
        f"{path} was changed or removed after the scan wrote it, so the scan cannot go on from it. "
        "Restore it from a copy, or scan again."
    )


def _is_table(path: Path) -> bool:
    """Return whether `path` is a table of a scan. A rollback must keep the files that a user saved there."""
    return path.stem.endswith("_audit") or any(
        isinstance(table, Table) and table.name == path.stem for table in vars(formats).values()
    )


def _format_cell(value: object) -> str:
    return "" if value is None else str(value)


def _encode_csv(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return replace_unwritable_characters(text.getvalue()).encode()


def _write_and_sync(path: Path, data: bytes | bytearray, mode: str) -> None:
    """Write `data` to `path` and sync it, so that no committed length exceeds the data after a power failure."""
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def open_writer(scan_directory: Path) -> ResultWriter:
    """Return a writer that appends to `scan_directory`, after finishing any rewrite and upgrading format 1 tables."""
    _move_rewritten_files(scan_directory)
    writer = ResultWriter(scan_directory)
    outdated_tables = [
        table
        for table in (formats.PAGE_OUTCOMES, formats.COVERAGE_GAPS)
        if (first_row := next(read_committed_rows(writer, table), None)) and "reason_code" not in first_row
    ]
    return rewrite_tables(
        writer, {table: map(upgrade_row, read_committed_rows(writer, table)) for table in outdated_tables}
    )


def read_committed_rows(writer: ResultWriter, table: Table) -> Generator[dict[str, str]]:
    """Yield the unescaped rows that `writer` has committed to `table`."""
    if writer.has_file(table.file_name):
        yield from iterate_csv_rows(writer.directory / table.file_name)


def rewrite_tables(
    writer: ResultWriter, rows_by_table: Mapping[Table, Iterable[Row]], files: Mapping[str, bytes] | None = None
) -> ResultWriter:
    """Replace the rows of each table in `rows_by_table`, and the content of each committed file in `files`.

    Returns a new writer in place of `writer`.
    """
    if not (rows_by_table or files):
        return writer
    scan_directory, draft_directory = writer.directory, writer.directory / _DRAFT_DIRECTORY
    shutil.rmtree(draft_directory, ignore_errors=True)
    draft_directory.mkdir()
    draft_writer = ResultWriter(draft_directory)
    for table, rows in rows_by_table.items():
        draft_writer.commit_rows(table, rows)
    for name, content in (files or {}).items():
        draft_writer.append_bytes(name, content)
    draft_writer.commit()
    replaced_names = {table.file_name for table in rows_by_table}
    kept_lengths = {name: length for name, length in writer.lengths.items() if name not in replaced_names}
    write_atomically(draft_directory / COMMITTED_FILE, json.dumps(kept_lengths | draft_writer.lengths).encode())
    draft_directory.rename(scan_directory / _FINISHED_DIRECTORY)
    _move_rewritten_files(scan_directory)
    return ResultWriter(scan_directory)


def _move_rewritten_files(scan_directory: Path) -> None:
    """Move a finished rewrite into `scan_directory`. It is idempotent, so a kill in the middle loses nothing."""
    finished_directory = scan_directory / _FINISHED_DIRECTORY
    if finished_directory.exists():
        for path in sorted(finished_directory.iterdir(), key=lambda path: path.name == COMMITTED_FILE):
            move_file(path, scan_directory / path.name)
        finished_directory.rmdir()
