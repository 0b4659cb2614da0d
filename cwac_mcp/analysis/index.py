"""A scan's results as a SQLite file, kept in its reports directory.

A running scan's index grows with it. Any other is built once for each state of the CSV files.
"""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
lazy from filelock import FileLock

from cwac_mcp.files import replace_atomically
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.formats import DETAIL_COLUMNS, PROGRESS
from cwac_mcp.results.reader import ResultFile, list_result_files
from cwac_mcp.results.rule_record import RULE_RECORD_FILE
lazy from cwac_mcp.analysis.ingest import create_schema, ingest_files
lazy from cwac_mcp.analysis.live_index import update_live_index

CACHE_DIRECTORY = ".cache"
BLOCK_ROWS = 1000


@dataclass(frozen=True)
class ResultIndex:
    scan: Scan
    db: sqlite3.Connection
    cache_directory: Path | None
    """Where computed replies are cached. None for an index that still grows."""

    def query(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self.db.execute(sql, values)

    def query_value(self, sql: str, *values: object) -> Any:
        return self.query(sql, *values).fetchone()[0]

    def list_audits(self, *, with_issues: bool = False) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM audits WHERE has_issues >= ?", with_issues)]

    def get_or_compute[Reply: BaseModel](
        self, model: type[Reply], compute: Callable[[], Reply], key: str = ""
    ) -> Reply:
        """Return the result of `compute`, cached by `model` and `key` until the scan's files change."""
        if self.cache_directory is None:
            return compute()
        path = self.cache_directory / f"{model.__name__}-{hashlib.shake_256(key.encode()).hexdigest(4)}.json"
        with suppress(OSError, ValidationError):
            return model.model_validate_json(path.read_bytes())
        reply = compute()
        with suppress(OSError):
            path.write_text(reply.model_dump_json(), encoding="utf-8")
        return reply


@contextmanager
def open_index(scan: Scan) -> Iterator[ResultIndex]:
    """Yield the index of `scan`. It shows one state of the results for as long as it is open."""
    directory = None
    db = _open_live_index(scan) if scan.status == "running" and has_current_format(scan) else None
    if db is None:
        files = _list_files(scan)
        directory = _get_index_directory(scan, files)
        db = _connect_read_only(directory) or _build_index(scan, files, directory)
    with closing(db):
        db.row_factory = sqlite3.Row
        yield ResultIndex(scan, db, directory)


def has_current_format(scan: Scan) -> bool:
    """Return whether this release's Playwright engine, which redacts and commits whole pages, wrote `scan`."""
    return scan.scan_mode == "playwright" and (scan.results_dir / RULE_RECORD_FILE).exists()


def _list_files(scan: Scan) -> dict[str, ResultFile]:
    return {name: file for name, file in list_result_files(scan).items() if name != PROGRESS.name}


def _get_index_directory(scan: Scan, files: dict[str, ResultFile] | None = None) -> Path:
    state = repr((_get_code_version(), DETAIL_COLUMNS, scan.scan_id, scan.status, files))
    return scan.reports_dir / CACHE_DIRECTORY / f"index-{hashlib.sha256(state.encode()).hexdigest()[:16]}"


def _replace_stale_directories(directory: Path) -> None:
    """Create `directory`, and remove the other indexes beside it."""
    for stale in set(directory.parent.glob("index-*")) - {directory}:
        shutil.rmtree(stale, ignore_errors=True)
    directory.mkdir(exist_ok=True)


def _open_live_index(scan: Scan) -> sqlite3.Connection | None:
    """Return a read transaction on the updated index of the running `scan`, or None if it cannot be written."""
    directory = _get_index_directory(scan)
    with suppress(OSError, sqlite3.DatabaseError), ExitStack() as cleanup:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.parent / "lock"):
            _replace_stale_directories(directory)
            db = cleanup.enter_context(closing(sqlite3.connect(directory / "results.sqlite", check_same_thread=False)))
            update_live_index(scan, _list_files(scan), db)
            db.execute("BEGIN")
            db.execute("SELECT 1 FROM audits").fetchall()  # The first read fixes the snapshot.
        cleanup.pop_all()
        return db
    return None


def _fill_database(scan: Scan, files: dict[str, ResultFile], db: sqlite3.Connection) -> None:
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    create_schema(db)
    ingest_files(scan, files, db)
    db.commit()


@cache
def _get_code_version() -> list[int]:
    """Return the modification times of this package's files, so that no other release's index is reused."""
    return [path.stat().st_mtime_ns for path in sorted(Path(__file__).parent.glob("*.*"))]


def _connect_read_only(directory: Path) -> sqlite3.Connection | None:
    uri = (directory / "results.sqlite").absolute().as_uri()
    try:
        db = sqlite3.connect(f"{uri}?immutable=1&mode=ro", uri=True, check_same_thread=False)
        db.execute("SELECT 1 FROM audits").fetchall()
    except sqlite3.Error:
        return None
    return db


def _build_index(scan: Scan, files: dict[str, ResultFile], directory: Path) -> sqlite3.Connection:
    with suppress(OSError, sqlite3.OperationalError):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.parent / "lock"):
            if existing_db := _connect_read_only(directory):
                return existing_db
            _replace_stale_directories(directory)
            with replace_atomically(directory / "results.sqlite") as path, closing(sqlite3.connect(path)) as db:
                _fill_database(scan, files, db)
            if built := _connect_read_only(directory):
                return built
    # A full or read-only disk must not make the results unreadable.
    db = sqlite3.connect(":memory:", check_same_thread=False)
    _fill_database(scan, files, db)
    return db
