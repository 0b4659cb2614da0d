"""Writes `axe_core_audit_template_aware.csv`: axe's rows with each site's repeats merged, most frequent first."""

import errno
import json
import sqlite3
from contextlib import closing
from itertools import starmap

from cwac_mcp.results.cells import unescape
from cwac_mcp.results.formats import AXE, AXE_TEMPLATE_AWARE
from cwac_mcp.results.reader import iterate_csv_rows
from cwac_mcp.results.writer import ResultWriter

# With one MIN in a query, SQLite takes the other columns from the row that has it.
_MERGE_QUERY = """
    SELECT cells, COUNT(DISTINCT url), SUM(issues) AS total, MIN(url || ' ' || printf('%012d', rowid))
    FROM axe GROUP BY base_url, repeat ORDER BY total DESC, organisation, base_url, url, repeat
"""


def write_template_aware(writer: ResultWriter) -> None:
    """Write the file through `writer`, after the last commit. A temporary database keeps memory use constant."""
    writer.remove_files(AXE_TEMPLATE_AWARE.file_name)
    if not writer.has_file(AXE.file_name):
        return
    rows = iterate_csv_rows(writer.directory / AXE.file_name, is_escaped=False)
    try:
        with closing(sqlite3.connect("")) as database, closing(rows):
            database.execute("CREATE TABLE axe (organisation, base_url, url, repeat, issues INTEGER, cells)")
            database.executemany("INSERT INTO axe VALUES (?, ?, ?, ?, ?, ?)", map(_create_record, rows))
            writer.commit_rows(AXE_TEMPLATE_AWARE, starmap(_format_merged_row, database.execute(_MERGE_QUERY)))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise OSError(errno.ENOSPC, "No space for a temporary file") from error
        raise


def _create_record(row: dict[str, str]) -> tuple[str, ...]:
    """Return the database record for `row`. The row of a clean page gets a key that no other page has."""
    identity = (row["id"], row["html"]) if row["id"] else (row["url"],)
    repeat = json.dumps([*identity, row["viewport_size"]])
    return row["organisation"], row["base_url"], row["url"], repeat, row["num_issues"], json.dumps([*row.values()])


def _format_merged_row(cells: str, pages: int, issues: int, _sort_key: str) -> dict[str, object]:
    row = dict(zip(AXE.columns, map(unescape, json.loads(cells)), strict=True))
    return {**row, "num_pages": pages if issues else 0, "num_issues": issues}
