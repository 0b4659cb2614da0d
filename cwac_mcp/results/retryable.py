"""The recorded pages that a resume retries, and the removal of their rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cwac_mcp.model.reasons import FailureCode, GapCode
from cwac_mcp.results import formats
from cwac_mcp.results.format_1 import parse_failure_code
from cwac_mcp.results.formats import Table
from cwac_mcp.results.reader import iterate_csv_rows
from cwac_mcp.results.writer import ResultWriter, read_committed_rows, rewrite_tables

type PageKey = tuple[str, str]
"""A row's `base_url` and `url`."""

_TRANSIENT_CODES = frozenset(code for code in FailureCode if code.is_transient)


@dataclass
class PageSelection:
    """The pages whose rows are to be removed."""

    requested: set[PageKey] = field(default_factory=set)
    """Each page by the URL that was requested."""
    audited: set[PageKey] = field(default_factory=set)
    """Each audited page by its final URL."""
    page_ids: set[str] = field(default_factory=set)
    site_urls: set[str] = field(default_factory=set)
    """The sites that are unfinished from now on."""

    def has_row(self, table_name: str, row: Mapping[str, str]) -> bool:
        if table_name == formats.PAGES_SCANNED.name:
            return row["base_url"] in self.site_urls
        if "audit_id" in row:
            return row["audit_id"].partition("_")[0] in self.page_ids
        is_by_request = table_name in (formats.PAGE_OUTCOMES.name, formats.RESPONSE_CODES.name)
        return (row.get("base_url"), row.get("url")) in (self.requested if is_by_request else self.audited)


def find_retryable_pages(scan_directory: Path) -> set[PageKey]:
    """Return the `page_outcomes.csv` rows whose cause may have passed: a transient failure or gap."""
    gap_pages = {
        (row.get("base_url"), row.get("url"))
        for row in iterate_csv_rows(scan_directory / formats.COVERAGE_GAPS.file_name)
        if row.get("reason_code") in (GapCode.RESOURCE_FAILED, GapCode.CONTENT_MISSING, GapCode.AUDIT_FAILED)
    }
    return {
        (row["base_url"], row["url"])
        for row in iterate_csv_rows(scan_directory / formats.PAGE_OUTCOMES.file_name)
        if row.keys() >= {"base_url", "url", "final_url", "outcome", "reason"}
        and (
            (row["base_url"], row["final_url"]) in gap_pages
            if row["outcome"] == "audited"
            else (row.get("reason_code") or parse_failure_code(row["reason"])) in _TRANSIENT_CODES
        )
    }


def remove_page_rows(writer: ResultWriter, pages: PageSelection, files: Mapping[str, bytes]) -> ResultWriter:
    """Remove the rows of `pages` from every table and replace `files`, in one step. Returns the new writer."""

    def select_kept_rows(table: Table) -> Iterator[dict[str, str]]:
        return (row for row in read_committed_rows(writer, table) if not pages.has_row(table.name, row))

    writer.remove_files(formats.AXE_TEMPLATE_AWARE.file_name)
    changed_tables = []
    for name in (Path(file_name).stem for file_name in writer.lengths if file_name.endswith(".csv")):
        rows = read_committed_rows(writer, Table(name, ()))
        if removed_row := next((row for row in rows if pages.has_row(name, row)), None):
            changed_tables.append(Table(name, tuple(removed_row)))
        rows.close()
    writer = rewrite_tables(writer, {table: select_kept_rows(table) for table in changed_tables}, files)
    for screenshot in writer.directory.glob("screenshots/*.png"):
        if screenshot.name.partition("_")[0] in pages.page_ids:
            screenshot.unlink()
    return writer
