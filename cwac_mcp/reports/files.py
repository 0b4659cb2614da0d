"""The CSV reports, and the atomic writing of every report file."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from cwac_mcp.analysis.coverage import SiteCoverage
from cwac_mcp.analysis.leaderboards import GROUPINGS, Leaderboard
from cwac_mcp.files import replace_atomically
from cwac_mcp.model.errors import CwacError
from cwac_mcp.results.cells import escape
from cwac_mcp.results.formats import ENCODING

SITE_COLUMNS = ("organisation", "base_url", "sector", "state", "reason", "pages_audited", "pages_missed")


@contextmanager
def open_report_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replace_atomically(path) as temporary_path,
            temporary_path.open("w", encoding=encoding, newline="") as file,
        ):
            yield file
    except OSError as error:
        raise CwacError(f"Cannot write {path}: {error.strerror}. Close the file, or free disk space.") from None


def write_csv_reports(directory: Path, boards: list[Leaderboard], sites: list[SiteCoverage]) -> list[Path]:
    """Write each of `boards` by site, organisation and sector, and the coverage of `sites`, to `directory`."""
    paths = [_write_csv(directory / f"{board.audit}_leaderboard.csv", board.columns, board.rows) for board in boards]
    for board in boards:
        for grouping in GROUPINGS:
            path = directory / f"{board.audit}_leaderboard_by_{grouping}.csv"
            paths.append(_write_csv(path, board.get_group_columns(grouping), board.compute_group_rows(grouping, sites)))
    return [*paths, _write_csv(directory / "site_coverage.csv", SITE_COLUMNS, map(dict, sites))]


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> Path:
    with open_report_file(path, ENCODING) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_format_cell(row[column]) for column in columns] for row in rows)
    return path


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return escape(value) if isinstance(value, str) else value
