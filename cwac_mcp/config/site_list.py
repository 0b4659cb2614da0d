"""Parses a site list: CWAC's CSV, a workbook or its export, or one URL per line."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from bs4.dammit import UnicodeDammit

from cwac_mcp.config.request import MAX_NAME_LENGTH, MAX_SITES, SiteRequest
from cwac_mcp.config.site_headings import check_header, match_columns
from cwac_mcp.config.workbook import MAX_CELLS, ZIP_SIGNATURE, Sheet, read_sheets
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.input_files import prefix_errors, read_input_file
from cwac_mcp.model.interface_names import format_name
from cwac_mcp.model.urls import parse_url

MAX_FILE_BYTES = 20_000_000
MAX_LINES = 100_000
MAX_LINE_LENGTH = 100_000
MAX_HEADER_ROW = 50
DELIMITERS = ",;\t|"
ROW_LIMIT_MESSAGE = f"It has more than {MAX_SITES:,} rows, which is the limit for one scan. Split it."

_URL_PREFIX = re.compile(r"https?:/|(localhost|[\w-]+(\.[\w-]+)+|\[[\w:]+\]|[\w-]+(?=:\d))(:\d+)?([/?#]|$)", re.I)
_COMMENT = re.compile(r"```|#(?!N/A$|[A-Z/0]+[!?]$)")  # Not a spreadsheet's error, such as #REF!
_PADDING = " \t\r\n\u00a0\u200b\ufeff"

Row = tuple[int, list[str]]
"""A row's first line number and its cells."""


@dataclass
class SiteList:
    sites: dict[str, SiteRequest] = field(default_factory=dict)
    """By source position, such as `line 3`."""
    row_errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How ambiguous headings were read."""


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    columns: dict[str, int]
    width: int
    header_line: int = 0
    notes: tuple[str, ...] = ()


def read_site_list(sites_file: str) -> SiteList:
    """Return the sites in the text file or workbook at the path `sites_file`. Raises InvalidInputError."""
    path = Path(sites_file).expanduser().absolute()
    with prefix_errors(f"{format_name('sites_file')} {str(path)[:300]}"):
        data = read_input_file(path, MAX_FILE_BYTES, "Give the full path of a CSV, .xlsx or .ods file.")
        is_workbook = data.startswith(ZIP_SIGNATURE)
        site_list = _parse_sheets(read_sheets(path)) if is_workbook else _parse_text(_decode_text(data), {})
        if not site_list.sites:
            raise InvalidInputError(" ".join(["It has no site that can be used.", *site_list.row_errors[:5]]))
    return site_list


def _decode_text(data: bytes) -> str:
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InvalidInputError('It is not text (NUL bytes). Save it as "CSV UTF-8" or unencrypted .xlsx or .ods.')
    return text.rstrip("\x1a")


def _parse_sheets(sheets: list[Sheet]) -> SiteList:
    """Return the sites of the one sheet that has any. A second list may be an archive, so it is not merged."""
    lists: dict[str, SiteList] = {}
    notes = []
    for sheet in sheets:
        try:
            lists[sheet.name] = _parse_text(sheet.text, sheet.hyperlinks)
        except InvalidInputError as error:
            notes.append(f"Sheet {sheet.name[:60]!r} is not scanned. {error}")
    with_sites = [name for name, site_list in lists.items() if site_list.sites]
    if len(with_sites) > 1 or (with_sites and notes):
        names = ", ".join(repr(sheet.name[:60]) for sheet in sheets[:10] if sheet.name in with_sites)
        raise InvalidInputError(" ".join([f"Sheets with sites: {names}.", *notes[:3], "Hide all sheets but one."]))
    if with_sites:
        return lists[with_sites[0]]
    return SiteList(row_errors=notes + [error for site_list in lists.values() for error in site_list.row_errors])


def _parse_text(text: str, hyperlinks: dict[str, str]) -> SiteList:
    text = _strip_empty_rows(text)
    _check_size(text)
    text = _unquote_rows(text)
    layout = _find_header(text) or _infer_headerless_layout(text)
    return _read_table(text, layout, hyperlinks) if layout else _read_lines(text)


def _strip_empty_rows(text: str) -> str:
    """Return `text` without its trailing empty rows, of which a spreadsheet may export a million."""
    line_end = re.compile(r"[\r\n]").search(text, len(text.rstrip(DELIMITERS + _PADDING)))
    return text[: line_end.end()] if line_end else text


def _check_size(text: str) -> None:
    """Raise InvalidInputError if `text` exceeds a limit, before the parser allocates a string for each cell."""
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise InvalidInputError(f"It has more than {MAX_LINES:,} lines, which is the limit. Split it.")
    for line, content in enumerate(re.split(r"\r\n?|\n", text), 1):
        if len(content) > MAX_LINE_LENGTH:
            raise InvalidInputError(f"Line {line} is above {MAX_LINE_LENGTH:,} characters. Put one site on a line.")
    if max(map(text.count, DELIMITERS)) > MAX_CELLS:
        raise InvalidInputError(f"It is above the limit of {MAX_CELLS:,} cells. Delete unused columns.")


def _unquote_rows(text: str) -> str:
    """Return the table inside `text` if each of its rows is one quoted cell, and otherwise `text`.

    A spreadsheet saves such a file after it has opened a CSV with the wrong delimiter.
    """
    if not re.search(r'(?:^|[\r\n])"', text):
        return text
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
            if not any(any(cells[1:]) for cells in rows):
                inner = "\n".join("".join(cells) for cells in rows) + ("\n" if text.endswith(("\n", "\r")) else "")
                if layout := _find_header(inner):
                    return inner if layout.width > 1 else text
                with suppress(InvalidInputError):  # In a plain list, a URL is quoted because it holds a delimiter.
                    return inner if _infer_headerless_layout(inner) else text
    return text


def _iterate_rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield the rows of `text` that are neither empty nor comments."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip(_PADDING) for cell in cells]
            if any(cells[1:]) or (any(cells) and not _COMMENT.match(cells[0])):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(
            f"The row on line {line} is not valid CSV ({error}). A quote is not closed, or the file is cut off."
        ) from None


def _read_first_rows(text: str, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(InvalidInputError):  # This may be the wrong delimiter.
        rows.extend(islice(_iterate_rows(text, delimiter), MAX_HEADER_ROW))
    return rows


def _find_header(text: str) -> _Layout | None:
    """Return the layout of the row that names most columns. On a tie the widest wins, since a title may match."""
    candidates = []
    for delimiter in DELIMITERS:
        follows_urls = False
        for line, cells in _read_first_rows(text, delimiter):
            columns = match_columns(cells)
            if "url" in columns and (len(columns) > 1 or not follows_urls):
                candidates.append((len(columns), sum(map(bool, cells)), len(cells), -line, delimiter, columns, cells))
            follows_urls = follows_urls or any(map(_URL_PREFIX.match, cells))
    if not candidates:
        return None
    *_, width, negative_line, delimiter, columns, cells = max(candidates, key=lambda header: header[:4])
    return _Layout(delimiter, columns, width, -negative_line, tuple(check_header(cells, columns, -negative_line)))


def _infer_headerless_layout(text: str) -> _Layout | None:
    """Return CWAC's layout if the URLs are in the second of three columns, or None if `text` is not a table."""
    for delimiter in DELIMITERS:
        rows = [cells for _, cells in _read_first_rows(text, delimiter)]
        url_matches = [list(map(_URL_PREFIX.match, cells)) for cells in rows if sum(map(bool, cells)) > 1]
        url_matches = list(filter(any, url_matches))
        if url_matches and 2 * len(url_matches) > len(rows) - 1:
            if all(len(matches) == 3 and matches[1] for matches in url_matches):
                return _Layout(delimiter, {"organisation": 0, "url": 1, "sector": 2}, 3)
            if 2 * len(url_matches) > len(rows) or not any(matches[0] for matches in url_matches):
                raise InvalidInputError(
                    "It has several columns, and no header that names one url. Add a first line such as "
                    "organisation,url,sector. If the URLs themselves hold commas, make that line just: url"
                )
    return None


def _read_table(text: str, layout: _Layout, hyperlinks: dict[str, str]) -> SiteList:
    site_list, url_column = SiteList(notes=list(layout.notes)), layout.columns["url"]
    rows = list(islice(_iterate_rows(text, layout.delimiter, strict=True), 2 * MAX_SITES))
    for line, cells in rows:
        named_cells = {column: cells[index] for column, index in layout.columns.items() if index < len(cells)}
        has_url = _URL_PREFIX.match(named_cells.get("url", ""))
        if line <= layout.header_line or (not has_url and match_columns(cells) == layout.columns):
            if has_url:
                site_list.row_errors.append(f"Line {line} is not scanned: it is above the header.")
        elif not has_url and (target := hyperlinks.get(f"{line},{url_column}")):
            _add_site(site_list, line, target, named_cells)
        elif layout.width == 1:
            _add_site(site_list, line, layout.delimiter.join(cells).rstrip(layout.delimiter))
        elif len(cells) < layout.width and line == rows[-1][0] and _is_truncated(text, cells):
            raise InvalidInputError(
                f"It is cut off: its last row, on line {line}, has {len(cells)} of {layout.width} cells. "
                "Save it again, or complete that row."
            )
        elif any(cells[layout.width :]):
            site_list.row_errors.append(
                f"Line {line} is not scanned: it has more cells than the header. "
                f"Put quotation marks around a cell that holds {layout.delimiter!r}."
            )
        else:
            _add_site(site_list, line, cells[url_column] if url_column < len(cells) else "", named_cells)
    if len(rows) == 2 * MAX_SITES:
        raise InvalidInputError(ROW_LIMIT_MESSAGE)
    return site_list


def _is_truncated(text: str, last_cells: list[str]) -> bool:
    """Whether the short last row of `text` is truncated: it has no line ending, and is not a footnote."""
    is_footnote = len(last_cells) == 1 and re.search(r"^(total|source|note|export|generat|end)", last_cells[0], re.I)
    return not text.endswith(("\n", "\r")) and not is_footnote


def _read_lines(text: str) -> SiteList:
    site_list = SiteList()
    for line, cells in _iterate_rows(text, "\t"):
        # A spreadsheet may leave empty cells after the URL, and a person a comment.
        if url := re.split(r"\s+#", "\t".join(filter(None, cells)))[0].rstrip(DELIMITERS):
            _add_site(site_list, line, url)
    return site_list


def _add_site(site_list: SiteList, line: int, url: str, named_cells: dict[str, str] | None = None) -> None:
    if len(site_list.sites) + len(site_list.row_errors) >= MAX_SITES:
        raise InvalidInputError(ROW_LIMIT_MESSAGE)
    names = {column: " ".join(cell.split()) for column, cell in (named_cells or {}).items() if column != "url"}
    try:
        if not url:
            raise InvalidInputError("it has no URL.")
        parsed = parse_url(url)
        if not _URL_PREFIX.match(url.rpartition("@")[2]) and not _URL_PREFIX.match(url):
            raise InvalidInputError(f"{url.rpartition('@')[2][:60]!r} is not a URL.")
        if any(len(name) > MAX_NAME_LENGTH for name in names.values()):
            raise InvalidInputError(f"its organisation or sector is longer than {MAX_NAME_LENGTH} characters.")
        site_list.sites[f"line {line}"] = SiteRequest.model_validate({"url": parsed, **names})
    except InvalidInputError as error:
        site_list.row_errors.append(f"Line {line} is not scanned: {error}")
