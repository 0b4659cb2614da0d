"""Terminal output. Text from a page is sanitized, so that it cannot control a terminal or command a CI runner."""

import re
import sys
from collections.abc import Callable, Sequence

lazy from pydantic import BaseModel
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table

_CONTROLS = r"\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"


def create_console(*, stderr: bool = False) -> Console:
    """Return a console that interprets no markup, and wraps no line in a pipe."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    return console


def print_reply[Reply: BaseModel](reply: Reply, as_json: bool, print_text: Callable[[Reply], None]) -> None:
    if as_json:
        print(reply.model_dump_json(indent=2, by_alias=True))
    else:
        print_text(reply)


def print_lines(*lines: str, indent: int = 0, stderr: bool = False) -> None:
    for line in lines:
        print(" " * indent + _sanitize_line(line), file=sys.stderr if stderr else sys.stdout)


def print_heading(text: str) -> None:
    if sys.stdout.isatty():
        create_console().print(f"\n{text}", style="bold")
    else:
        print(f"\n{text}")


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `rows`, if there are any, under `title`: as a table in a terminal, and as aligned text in a pipe."""
    if not rows:
        return
    print_heading(title)
    if not sys.stdout.isatty():
        print_columns(headers, rows)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header, value in zip(headers, rows[0], strict=True):
        table.add_column(header, justify="right" if isinstance(value, int | float) else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    create_console().print(table)


def print_columns(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `headers` and `rows` as aligned text. For many rows this is much faster than a rich table."""
    lines = [headers, *([_format_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligners = [str.rjust if isinstance(value, int | float) else str.ljust for value in rows[0]]
    for cells in lines:
        columns = zip(aligners, cells, widths, strict=True)
        print("  ".join(align(cell, width) for align, cell, width in columns).rstrip())


def _format_cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return _sanitize_line(str(value))


def _sanitize_line(text: str) -> str:
    line = re.sub(f"[{_CONTROLS}][ {_CONTROLS}]*", " ", text).strip()
    line = line.replace("##[", "## [").replace("##vso[", "## vso[")
    return f"'{line}" if line.startswith("::") else line
