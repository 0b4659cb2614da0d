"""Reads the files that a user names. No error quotes their content, which may be secret."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cwac_mcp.model.errors import InvalidInputError


@contextmanager
def prefix_errors(subject: str) -> Iterator[None]:
    """Prefix the message of an InvalidInputError with `subject`, which names the parameter."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{subject}: {error}") from None


def read_input_file(path: Path, max_bytes: int, advice: str) -> bytes:
    """Return the content of `path`. Raises InvalidInputError, with `advice` if `path` is not a regular file."""
    try:
        if not path.is_file():
            raise InvalidInputError(f"There is no such file. {advice}")
        if path.stat().st_size > max_bytes:
            raise InvalidInputError(f"It is larger than the limit of {max_bytes // 10**6} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"It cannot be read: {error.strerror}.") from None


def parse_json_input(content: str | bytes, build_object: Callable[[list[tuple[str, Any]]], Any] = dict) -> Any:
    """Parse the JSON `content`, with `build_object` as the `object_pairs_hook`. Raises InvalidInputError."""
    try:
        return json.loads(content, object_pairs_hook=build_object)
    except InvalidInputError:  # A subclass of ValueError.
        raise
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"It is not valid JSON: {error}.") from None
    except UnicodeDecodeError:
        raise InvalidInputError("It is not Unicode text. Save it as UTF-8.") from None
    except ValueError, RecursionError:
        raise InvalidInputError("It has a number that is too long, or is nested too deeply.") from None
