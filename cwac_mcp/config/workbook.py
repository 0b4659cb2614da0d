"""Reads the visible sheets of an .xlsx or .ods workbook, in a child process with a memory limit and a timeout.

calamine allocates a sheet's whole bounding rectangle and aborts the process if it cannot, so a workbook of 2 kB with
two distant cells would otherwise crash the server.
"""

import csv
import io
import json
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import python_calamine as calamine

from cwac_mcp.model.errors import InvalidInputError

ZIP_SIGNATURE = b"PK\x03\x04"
MAX_UNCOMPRESSED_BYTES = 100_000_000
MAX_MEMORY_BYTES = 400_000_000
MAX_CELLS = 2_000_000
TIMEOUT_SECONDS = 20
POLL_SECONDS = 0.02
ADVICE = 'Copy the list to a new workbook, or save it as "CSV UTF-8".'


class Sheet(NamedTuple):
    name: str
    text: str
    """Tab-separated values, with one line for each row."""
    hyperlinks: dict[str, str]
    """Link targets by "line,column index"."""


def read_sheets(path: Path) -> list[Sheet]:
    """Return the visible worksheets of the workbook at `path`, or raise `InvalidInputError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError:
        raise InvalidInputError(f"It is a damaged or truncated workbook. {ADVICE}") from None
    if size > MAX_UNCOMPRESSED_BYTES:
        raise InvalidInputError(f"Uncompressed, it exceeds the limit of {MAX_UNCOMPRESSED_BYTES // 10**6} MB. {ADVICE}")
    # -P: the working directory is the user's project, and nothing is to be imported from it.
    command = [sys.executable, "-P", "-m", __name__, str(path)]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        output = _collect_output(child)
    if child.returncode:
        raise InvalidInputError(f"It is damaged, or its used range is above the limit of {MAX_CELLS:,} cells. {ADVICE}")
    reply = json.loads(output)
    if isinstance(reply, str):
        raise InvalidInputError(f"{reply} {ADVICE}")
    return [Sheet(*sheet) for sheet in reply]


def _collect_output(child: subprocess.Popen[bytes]) -> bytes:
    """Return the standard output of `child`. Kill it and raise `InvalidInputError` if it exceeds a limit."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=POLL_SECONDS)[0]
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(child.pid)
            processes = [process, *process.children()]  # On Windows, a virtual environment's python is a launcher.
            memory_bytes = sum(process.memory_info().rss for process in processes)
            if time.monotonic() > deadline or memory_bytes > MAX_MEMORY_BYTES:
                for process in processes:
                    process.kill()
                limits = f"{MAX_MEMORY_BYTES // 10**6} MB of memory or {TIMEOUT_SECONDS} s"
                raise InvalidInputError(f"Reading it exceeds the limit of {limits}. {ADVICE}")


def _convert_sheet(workbook: calamine.CalamineWorkbook, name: str) -> Sheet:
    try:
        sheet = workbook.get_sheet_by_name(name, load_hyperlinks=True)
        links = sheet.hyperlinks
    except calamine.HyperlinksNotSupported:
        sheet, links = workbook.get_sheet_by_name(name), []
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
        raise InvalidInputError(
            f"The used range of sheet {sheet.name[:60]!r} is above the limit of {MAX_CELLS:,} cells."
        )
    rows = [[_format_cell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    with suppress(calamine.MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if left == right and top < len(rows) and left < len(rows[top]):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
    hyperlinks = {
        f"{link.range[0][0] + 1},{link.range[0][1]}": link.target
        for link in links
        if link.target and link.target.lower().startswith(("http:", "https:"))
    }
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(rows)
    return Sheet(sheet.name, text.getvalue(), hyperlinks)


def _format_cell(cell: object) -> str:
    return " ".join(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).split())


def _convert_workbook(path: Path) -> list[Sheet] | str:
    """Return the sheets of `path`, or an error message. The format is detected from its content, not its suffix."""
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
            return [
                _convert_sheet(workbook, sheet.name)
                for sheet in workbook.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet and sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
    except InvalidInputError as error:
        return str(error)
    except calamine.CalamineError as error:
        return f"It is not a readable .xlsx or .ods workbook ({str(error)[:200]})."


if __name__ == "__main__":
    json.dump(_convert_workbook(Path(sys.argv[1])), sys.stdout)
