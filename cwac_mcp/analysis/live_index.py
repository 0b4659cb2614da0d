"""The index of a running scan, which grows by the rows that were committed since it was last opened.

A commit appends whole pages, so the new rows of every table can be ingested by themselves. The database is in WAL
mode: a reader keeps its snapshot while another process appends.
"""

import hashlib
import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path

from cwac_mcp.analysis.ingest import create_schema, ingest_files
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.reader import ResultFile

SIGNATURE_BYTES = 4096
_LIVE_SCHEMA = """
    CREATE TABLE sources (name TEXT PRIMARY KEY, length INT, signature TEXT);
    CREATE UNIQUE INDEX pages_by_url ON pages (site, url);
"""


def update_live_index(scan: Scan, files: dict[str, ResultFile], db: sqlite3.Connection) -> None:
    """Bring `db` up to date with `files`, in one transaction. The caller must hold the index's lock."""
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'sources'").fetchone():
        db.execute("PRAGMA journal_mode = WAL")
        create_schema(db, _LIVE_SCHEMA)
    db.execute("PRAGMA synchronous = NORMAL")
    sources = {name: (length, signature) for name, length, signature in db.execute("SELECT * FROM sources")}
    is_appended = bool(sources) and all(
        name in files and files[name].length >= length and _compute_signature(files[name].path, length) == signature
        for name, (length, signature) in sources.items()
    )
    if is_appended:
        try:
            with db:
                _append_rows(scan, files, {name: length for name, (length, _) in sources.items()}, db)
        except sqlite3.IntegrityError, InvalidInputError:
            pass  # A page has rows in two commits, or a file is damaged. A full ingest decides which.
        else:
            return
    with db:
        for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            db.execute(f"DELETE FROM {table}")
        ingest_files(scan, files, db)
        _record_sources(files, db)


def _append_rows(scan: Scan, files: dict[str, ResultFile], offsets: dict[str, int], db: sqlite3.Connection) -> None:
    """Ingest the rows of `files` that start at or after `offsets`, the indexed length of each file in bytes."""
    grown_files = {name: file for name, file in files.items() if file.length > offsets.get(name, 0)}
    if not grown_files:
        return
    with tempfile.TemporaryDirectory() as directory:
        tails = {name: _copy_tail(file, offsets.get(name, 0), Path(directory)) for name, file in grown_files.items()}
        ingest_files(scan, tails, db)
    db.execute(
        """DELETE FROM not_audited WHERE EXISTS (
             SELECT 1 FROM pages WHERE pages.site = not_audited.site AND pages.url = not_audited.url)"""
    )
    _record_sources(grown_files, db)


def _copy_tail(file: ResultFile, offset: int, directory: Path) -> ResultFile:
    """Return a file in `directory` with the header of `file` and its rows from byte `offset` on."""
    if not offset:
        return file
    with file.path.open("rb") as source:
        header = source.readline()
        source.seek(offset)
        content = header + source.read(file.length - offset)
    path = directory / file.path.name
    path.write_bytes(content)
    return replace(file, path=path, length=len(content))


def _record_sources(files: dict[str, ResultFile], db: sqlite3.Connection) -> None:
    rows = [(name, file.length, _compute_signature(file.path, file.length)) for name, file in files.items()]
    db.executemany("INSERT OR REPLACE INTO sources VALUES (?, ?, ?)", rows)


def _compute_signature(path: Path, length: int) -> str:
    """Return a value that appending to `path` beyond `length` bytes keeps, and that rewriting the file changes."""
    with path.open("rb") as file:
        start = file.seek(max(0, length - SIGNATURE_BYTES))
        return f"{path.stat().st_ino}:{hashlib.sha256(file.read(length - start)).hexdigest()}"
