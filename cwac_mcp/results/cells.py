"""Reversible escaping of the cells that a spreadsheet would run as a formula."""

import re

# A negative number is not a formula. Text with leading quotes is escaped too, so that `unescape` is unambiguous.
_FORMULA = re.compile(r"'*(?!-\d+(?:\.\d+)?\Z)(?:[\t\r\n]|[\s\x00-\x1f\ufeff]*[-=+@＝＋－＠])")
_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")


def escape(text: str) -> str:
    """Return `text` with a leading quote if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    """Return the original text of `cell`. It is the exact inverse of `escape`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def replace_unwritable_characters(text: str) -> str:
    """Return `text` with U+FFFD for each NUL and lone surrogate, which a page may hold and CSV readers reject."""
    return _UNWRITABLE.sub("\ufffd", text)
