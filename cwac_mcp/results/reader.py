"""The one owner of reading result CSV files: only whole rows, and every cell as its original text."""

import csv
import io
import json
import mmap
from collections.abc import Buffer, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

lazy import pandas as pd

from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.results.cells import unescape
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.formats import COMMITTED_FILE, ENCODING

CHUNK_ROWS = 50_000
BLOCK_BYTES = 1 << 22
MAX_HEADER_LINE_NUMBER = 20
MAX_CELL_LENGTH = 2**31 - 1
RESTORE_ADVICE = "Restore the file as the scan wrote it, or scan again."


@dataclass(frozen=True)
class Header:
    columns: tuple[str, ...]
    """In lower case."""
    delimiter: str
    is_padded: bool
    """Whether a space follows each delimiter."""
    rows_offset: int
    line_number: int


@dataclass(frozen=True)
class ResultFile:
    """A snapshot of a CSV file: its first `length` bytes."""

    path: Path
    length: int
    version: int
    """Changes when a file is saved again at the same length."""
    is_escaped: bool
    may_end_mid_row: bool
    """Whether CWAC is writing the file, or was stopped while writing it."""

    def read_header(self) -> Header | None:
        """Return the header, or None if it is not written yet. A spreadsheet may have added a title above it."""
        with self.path.open("rb") as file:
            for number in range(1, MAX_HEADER_LINE_NUMBER + 1):
                line = file.readline(BLOCK_BYTES)
                if self.may_end_mid_row and not line.endswith(b"\n"):
                    return None
                text = line.decode(ENCODING, errors="replace")
                if "\r" in text.rstrip() and "\x00" not in text:
                    raise InvalidInputError(f"{self.path} has Macintosh line ends. Save it as CSV UTF-8.")
                for delimiter in ",;\t":
                    names = [name.strip().strip('"').strip().lower() for name in text.split(delimiter)]
                    if {"base_url", "issue_id"} & set(names):
                        return Header(
                            tuple(names), delimiter, text.count(f"{delimiter} ") == len(names) - 1, file.tell(), number
                        )
        raise InvalidInputError(
            f"{self.path} has no header row with base_url: it is cut off, or is not UTF-8 CSV. {RESTORE_ADVICE}"
        )

    def read_rows(self, columns: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """Yield the cells of `columns` for each row that is not empty."""
        return (cells for (cells,) in self.read_row_groups(columns))

    def read_row_groups(
        self, *groups: Sequence[str], optional: Collection[str] = ()
    ) -> Iterator[tuple[tuple[str, ...], ...]]:
        """Yield one tuple of cells for each of `groups` of columns, for each row that is not empty.

        A column in `optional` that the file lacks has empty cells.
        """
        if (header := self.read_header()) is None:
            return
        columns = dict.fromkeys(column for group in groups for column in group)
        indexes = {name: header.columns.index(name.lower()) for name in columns if name.lower() in header.columns}
        if missing := [column for column in columns if column not in indexes and column not in optional]:
            raise InvalidInputError(f"{self.path} lacks the column {', '.join(missing)}. {RESTORE_ADVICE}")
        for chunk in self._read_chunks(header):
            cells = {column: self._unescape_cells(chunk.iloc[:, index].tolist()) for column, index in indexes.items()}
            empty_cells = [""] * len(chunk)
            rows = (zip(*(cells.get(column, empty_cells) for column in group), strict=True) for group in groups)
            yield from compress(zip(*rows, strict=True), map(any, zip(*cells.values(), strict=True)))

    def _read_chunks(self, header: Header) -> Iterator[pd.DataFrame]:
        with self.path.open("rb") as file:
            if (end := self._find_rows_end(file, header)) <= header.rows_offset:
                return
            file.seek(0)
            try:
                yield from pd.read_csv(
                    io.BufferedReader(_FilePrefix(file, end)),
                    sep=header.delimiter,
                    skipinitialspace=header.is_padded,
                    skiprows=header.line_number - 1,
                    dtype=object,
                    na_filter=False,
                    index_col=False,
                    encoding=ENCODING,
                    chunksize=CHUNK_ROWS,
                )
            except UnicodeDecodeError:
                raise InvalidInputError(f"{self.path} is not UTF-8. Save it as CSV UTF-8, or scan again.") from None
            except pd.errors.ParserError as error:
                raise InvalidInputError(f"{self.path} is damaged: {str(error).strip()}. {RESTORE_ADVICE}") from None

    def _unescape_cells(self, cells: list[str]) -> list[str]:
        if not self.is_escaped:
            return cells
        changed = {cell: text for cell in set(cells) if (text := unescape(cell)) != cell}
        return [changed.get(cell, cell) for cell in cells] if changed else cells

    def _find_rows_end(self, file: io.BufferedReader, header: Header) -> int:
        """Return the offset after the last whole row: a line break that follows an even number of quotes."""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            end = length = min(self.length, len(data))
            quote_count = 0
            file.seek(header.rows_offset)
            while (remaining_bytes := length - file.tell()) > 0:
                quote_count += file.read(min(remaining_bytes, BLOCK_BYTES)).count(b'"')
            while end > header.rows_offset and (quote_count % 2 or data[end - 1] != ord("\n")):
                line_start = data.rfind(b"\n", 0, end - 1) + 1
                quote_count -= data[line_start:end].count(b'"')
                end = line_start
            last = data[end:length]
        if self.may_end_mid_row or not last.strip():
            return end
        if _is_whole_row(last, header):
            return length
        raise InvalidInputError(
            f"{self.path} is cut off: it ends in the middle of a row, at byte {length:,}. {RESTORE_ADVICE}"
        )


def _is_whole_row(row: bytes, header: Header) -> bool:
    """Return whether the last `row` lacks only its line break, which some editors omit."""
    try:
        [cells] = csv.reader([row.decode()], delimiter=header.delimiter, strict=True)
    except csv.Error, UnicodeDecodeError:
        return False
    if len(cells) < len(header.columns):
        return False
    return header.columns[-1] != "best-practice" or cells[-1].lower() in ("yes", "no") or not any(cells[-5:])


class _FilePrefix(io.RawIOBase):
    """A stream of the first `length` bytes of `file`, which may still grow."""

    def __init__(self, file: io.BufferedReader, length: int) -> None:
        self._file = file
        self._remaining_bytes = length

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        byte_count = self._file.readinto(memoryview(buffer)[: self._remaining_bytes])
        self._remaining_bytes -= byte_count
        return byte_count


def iterate_csv_rows(path: Path, *, is_escaped: bool = True) -> Generator[dict[str, str]]:
    """Yield each row of the CSV file at `path` by column name, or nothing if the file is absent.

    Unlike ResultFile, it neither validates the file nor loads pandas, so it suits a status check or a writer.
    """
    if path.exists():
        csv.field_size_limit(MAX_CELL_LENGTH)
        with path.open(encoding=ENCODING, errors="replace", newline="") as file:
            for row in csv.DictReader(file, restval=""):
                yield {column: unescape(cell) if is_escaped else cell for column, cell in row.items() if column}


def list_result_files(scan: Scan) -> dict[str, ResultFile]:
    """Return a snapshot of each table of `scan`, by name. For a partial scan it covers only committed rows."""
    committed = read_committed_lengths(scan.results_dir)
    files = {}
    for path in sorted(scan.results_dir.glob("*.csv")):
        if path.name.startswith((".", "~")):  # An editor's lock or backup.
            continue
        try:
            stat = path.stat()
        except FileNotFoundError:
            continue
        length, version = stat.st_size, stat.st_mtime_ns
        if committed is not None and scan.partial:
            length = min(length, committed.get(path.name, 0))
            if not length:
                continue
            version = 0 if scan.status == "running" else version
        files[path.stem] = ResultFile(path, length, version, scan.plan is not None, scan.partial and committed is None)
    for name, length in (committed or {}).items():
        if length and name.endswith(".csv") and Path(name).stem not in files:
            raise InvalidInputError(
                f"{scan.results_dir / name} is missing or empty, though the scan wrote it. {RESTORE_ADVICE}"
            )
    return files


def read_committed_lengths(directory: Path) -> dict[str, int] | None:
    """Return the committed length of each file in `directory`, by name, or None if it has no COMMITTED_FILE."""
    path = directory / COMMITTED_FILE
    try:
        return {name: int(length) for name, length in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        return None
    except ValueError, TypeError, AttributeError:
        raise InvalidInputError(f"{path} is damaged. {RESTORE_ADVICE}") from None
