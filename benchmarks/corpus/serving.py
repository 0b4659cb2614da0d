"""Start and stop corpus sites."""

import hashlib
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus.server import HOST, SiteServer
from benchmarks.corpus.sites import SITES, Backend, SiteDefinition

STARTUP_TIMEOUT_SECONDS = 120
DATABASE_NAME = "site.sqlite"


class CorpusError(Exception):
    """A site is unknown, is not installed, or did not start."""


@dataclass(frozen=True)
class RunningSite:
    definition: SiteDefinition
    origin: str
    requests: list[tuple[str, str]]
    """The method and the path, with its query, of each request so far."""
    issued_tokens: set[bytes]
    """The session ids and CSRF tokens that the backend has sent so far."""
    database: Path | None
    """This run's copy of the database, if the site has a backend."""

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def url(self) -> str:
        return f"{self.origin}/"

    @property
    def held_out(self) -> bool:
        return self.definition.held_out

    @property
    def login(self) -> dict[str, object] | None:
        """The `url` and `before` steps that log in, as an item of a scan's `urls`, or None if there is no login."""
        if self.definition.login_path is None:
            return None
        return {"url": self.origin + self.definition.login_path, "before": list(self.definition.login_steps)}

    def compute_table_digests(self) -> dict[str, str]:
        """Return the SHA-256 digest of each content table's rows, by table name. A static site has no tables."""
        if self.database is None or self.definition.backend is None:
            return {}
        volatile_tables = self.definition.backend.volatile_tables
        row_marker = self.definition.backend.volatile_row_marker
        with closing(sqlite3.connect(self.database)) as connection:
            connection.text_factory = lambda value: value.decode(errors="surrogateescape")
            digests = {}
            for (table,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
                if not any(fnmatchcase(table, pattern) for pattern in ("sqlite_*", *volatile_tables)):
                    rows = sorted(map(repr, connection.execute(f'SELECT * FROM "{table}"')))
                    rows = [row for row in rows if not (row_marker and row_marker in row)]
                    digests[table] = hashlib.sha256("\n".join(rows).encode()).hexdigest()
            return digests


@contextmanager
def serve_corpus(names: Sequence[str] | None = None, *, fixed_ports: bool = False) -> Iterator[dict[str, RunningSite]]:
    """Serve the sites in `names`, or all sites, on loopback, and yield them by name.

    Ports are ephemeral unless `fixed_ports` is true. Nothing is written to the corpus's databases, so runs can overlap.
    """
    if not (setting := os.environ.get("CWAC_CORPUS_DIR")):
        raise CorpusError("CWAC_CORPUS_DIR is not set. Set it to the directory that docs/corpus.md describes.")
    corpus_directory = Path(setting).resolve()
    definitions = {site.name: site for site in SITES}
    selected_names = list(dict.fromkeys(definitions if names is None else names))
    if unknown_names := [name for name in selected_names if name not in definitions]:
        raise CorpusError(f"Unknown site names {unknown_names}. The sites are: {', '.join(definitions)}.")
    if missing_names := [name for name in selected_names if not (corpus_directory / name).is_dir()]:
        raise CorpusError(f"CWAC_CORPUS_DIR={setting} has no directory for the sites {missing_names}.")
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(_serve_site(definitions[name], corpus_directory / name, fixed_ports))
            for name in selected_names
        }


@contextmanager
def _serve_site(definition: SiteDefinition, directory: Path, fixed_port: bool) -> Iterator[RunningSite]:
    with ExitStack() as stack:
        backend_port, database = None, None
        if definition.backend:
            backend_port, database = stack.enter_context(_run_backend(definition.backend, directory))
        port = definition.port if fixed_port else 0
        server = stack.enter_context(SiteServer(port, directory, definition.rewrites, backend_port))
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        stack.callback(server.shutdown)
        yield RunningSite(
            definition, f"http://{HOST}:{server.server_port}", server.requests, server.issued_tokens, database
        )


@contextmanager
def _run_backend(backend: Backend, directory: Path) -> Iterator[tuple[int, Path]]:
    """Run `backend` on a temporary copy of `directory`/data, and yield its port and the path of its database."""
    if not (directory / "data" / DATABASE_NAME).is_file():
        raise CorpusError(f"Site {directory.name} has no database at {directory / 'data' / DATABASE_NAME}.")
    with socket.create_server((HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
    with TemporaryDirectory(prefix="cwac-corpus-") as temporary_directory:
        data_directory = shutil.copytree(directory / "data", Path(temporary_directory, "data"))
        log_path = Path(temporary_directory, "backend.log")
        environment = os.environ | {
            "CORPUS_DATA_DIR": str(data_directory),
            "MW_CONFIG_FILE": str(directory / "LocalSettings.php"),
            "PHP_CLI_SERVER_WORKERS": "4",
        }
        command = [argument.replace("{address}", f"{HOST}:{port}") for argument in backend.command]
        with (
            log_path.open("wb") as log,
            subprocess.Popen(
                command, cwd=directory, env=environment, stdout=log, stderr=log, process_group=0
            ) as process,
        ):
            try:
                if not _wait_for_port(port, process):
                    raise CorpusError(f"Site {directory.name} did not listen on port {port}: {log_path.read_text()}")
                yield port, data_directory / DATABASE_NAME
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # PHP's workers outlive their parent.


def _wait_for_port(port: int, process: subprocess.Popen[bytes]) -> bool:
    """Return True once `port` accepts a connection, or False if `process` exits or the startup timeout expires."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return True
        time.sleep(0.05)
    return False
