"""Atomic file replacement: a reader sees the old content or the new, whenever the writer is killed."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPLACE_TIMEOUT_SECONDS = 10
REPLACE_POLL_SECONDS = 0.02


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`. If the block ends normally, sync that file and move it to `path`."""
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        move_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def move_file(source: Path, target: Path) -> None:
    """Rename `source` over `target`.

    Windows raises PermissionError while another process has `target` open, so that error is retried for
    REPLACE_TIMEOUT_SECONDS.
    """
    deadline = time.monotonic() + REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            source.replace(target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(REPLACE_POLL_SECONDS)
        else:
            return
