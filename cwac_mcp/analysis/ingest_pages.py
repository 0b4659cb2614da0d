"""Fills an index with a scan's sites and pages, its coverage gaps and the URLs that it did not audit."""

import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, get_args

from cwac_mcp.engines.cwac.quirks import read_scan_layout
from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.page_key import compute_url_key
from cwac_mcp.model.plan import PageOutcome, compute_base_url
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode, GapScope, is_page_missing
from cwac_mcp.model.urls import split_url
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.format_1 import read_upgraded_rows
from cwac_mcp.results.reader import RESTORE_ADVICE, ResultFile

PAGE_COLUMNS = ("organisation", "sector", "page_title", "base_url", "url", "viewport_size", "audit_id")
BATCH_ROW_COUNT = 20_000
MIN_FORBIDDEN_FOR_BLOCK = 10
"""A site that answers 403 to this many URLs, and to more than it serves, is taken to be blocking the scanner."""

_NO_ROWS_GAP = CoverageGap(GapCode.AUDIT_FAILED, "the audit gave no result for this page")
_NO_RESULT = FailureReason(FailureCode.AUDIT_FAILED, "no audit gave a result for it")
_UNREACHABLE = FailureReason(FailureCode.CONNECTION_FAILED, "it could not be reached")
_BOT_CHALLENGE = FailureReason(FailureCode.BOT_CHALLENGE, "a bot filter's challenge page")
_AUDITS_WITH_OPTIONAL_ROWS = {formats.LANGUAGE.name, formats.ELEMENT.name}
"""These write no row for a page with too little text, or with no matching element."""
_TABLES_WITH_PAGE_TEXT = ("sites", "pages", "causes", "elements", "details", "measurements", "not_audited", "gaps")

type _Outcomes = dict[tuple[int, str], tuple[str, FailureReason]]
"""The outcome and reason of each URL that was not audited, by site id and URL."""


class PageIds(NamedTuple):
    site: int
    page: int
    viewport: int


def parse_number(cell: str, column: str, file: ResultFile) -> float:
    """Return the number in `cell` of `column`. A comma is decimal, except where it may separate thousands of pixels."""
    is_ambiguous = column.endswith("_px") and re.fullmatch(r"\d+,\d{3}", cell)
    with suppress(ValueError):
        if math.isfinite(value := float(cell if is_ambiguous else cell.replace(",", "."))):
            return value
    raise InvalidInputError(
        f"{file.path} has a row with {cell[:60]!r} for {column}: it is cut off or damaged. {RESTORE_ADVICE}"
    )


def mark_blocked_pages(db: sqlite3.Connection) -> None:
    """Count the URLs that gave 403 as missing pages on each site that gave it too often for restricted links."""
    db.execute(
        """UPDATE not_audited SET is_missing = is_listed OR site IN (
             SELECT site FROM not_audited AS refused WHERE code = :code GROUP BY site
             HAVING count(*) >= :minimum AND count(*) > (SELECT count(*) FROM pages WHERE pages.site = refused.site))
           WHERE code = :code""",
        {"code": FailureCode.FORBIDDEN, "minimum": MIN_FORBIDDEN_FOR_BLOCK},
    )


class BatchInserter:
    """Inserts rows in batches. `should_redact` removes credentials, which format 1 scans and CWAC's files may hold."""

    def __init__(self, db: sqlite3.Connection, *, should_redact: bool) -> None:
        self.db = db
        self.should_redact = should_redact
        self._pending_rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._last_ids: dict[str, int] = {}

    def find_last_id(self, table: str) -> int:
        return int(self.db.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0])

    def insert_with_id(self, table: str, row: tuple[object, ...]) -> int:
        row_id = self._last_ids[table] = (self._last_ids.get(table) or self.find_last_id(table)) + 1
        self.insert(table, (row_id, *row))
        return row_id

    def insert(self, table: str, row: tuple[object, ...]) -> None:
        rows = self._pending_rows[table]
        rows.append(row)
        if len(rows) == BATCH_ROW_COUNT:
            self._flush_table(table)

    def flush(self) -> None:
        for table in list(self._pending_rows):
            self._flush_table(table)

    def _flush_table(self, table: str) -> None:
        rows = self._pending_rows.pop(table)
        if self.should_redact and table in _TABLES_WITH_PAGE_TEXT:
            rows = [tuple(redact_credentials(cell) if isinstance(cell, str) else cell for cell in row) for row in rows]
        self.db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)


class PageIngester:
    """Assigns ids to the sites, pages and viewports of `scan`, and records what was tested on each page."""

    def __init__(self, scan: Scan, inserter: BatchInserter) -> None:
        self._planned_sites = scan.plan.sites if scan.plan else ()
        self._layout = read_scan_layout(scan)
        self._inserter = inserter
        self.site_keys = {
            site: self._compute_site_key(base_url, organisation)
            for site, base_url, organisation in inserter.db.execute("SELECT id, base_url, organisation FROM sites")
        }
        self._site_ids = {key: site for site, key in self.site_keys.items()}
        self._site_ids_by_url: dict[str, int] = {}
        self._page_ids: dict[tuple[int, str], int] = {}
        self._viewport_ids: dict[str, int] = dict(inserter.db.execute("SELECT size, id FROM viewports").fetchall())
        self._checks: defaultdict[str, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        """The viewports at which each audit has rows, by audit and page."""
        self._last_check: tuple[str, tuple[str, ...], PageIds] = ("", (), PageIds(0, 0, 0))

    def get_page_ids(self, cells: tuple[str, ...]) -> PageIds:
        """Return the ids for `cells`, the PAGE_COLUMNS of a row, inserting what is new."""
        organisation, sector, title, base_url, url, size, audit_id = cells
        site, viewport_name = self._get_site_id(base_url, organisation, sector), audit_id.partition("_")[2]
        size = self._layout.viewport_sizes.get(viewport_name, size)
        return PageIds(site, self._get_page_id(site, url, title), self._get_viewport_id(size, viewport_name))

    def record_check(self, audit: str, cells: tuple[str, ...]) -> PageIds:
        """Record that `audit` ran on the page and at the viewport of `cells`, and return their ids."""
        last_audit, last_cells, ids = self._last_check
        if cells != last_cells or audit != last_audit:
            ids = self.get_page_ids(cells)
            if ids.viewport not in self._checks[audit][ids.page]:
                self._checks[audit][ids.page].add(ids.viewport)
                self._inserter.insert("checks", (audit, ids.page, ids.viewport))
            self._last_check = (audit, cells, ids)
        return ids

    def read_coverage(self, files: dict[str, ResultFile]) -> None:
        """Insert the finished sites, coverage gaps and page outcomes of `files`. Call it after every audit is read."""
        for base_url, *names in _read_table(files, formats.PAGES_SCANNED, "base_url", "organisation", "sector"):
            self._site_ids_by_url[base_url] = self._get_listed_site_id(base_url, *names)
            self._inserter.insert("finished_sites", (self._site_ids_by_url[base_url],))
        for site in self._planned_sites:
            self._site_ids_by_url[site.url] = self._get_listed_site_id(site.url, site.organisation, site.sector)

        failed_audits = set()
        for row in read_upgraded_rows(files, formats.COVERAGE_GAPS):
            page = self._get_page_id(self._find_site_id(row["base_url"], row["url"]), row["url"])
            viewport = self._get_viewport_id(row["viewport_size"]) if row["viewport_size"] else None
            count = parse_number(row["count"] or "1", "count", files[formats.COVERAGE_GAPS.name])
            self._insert_gap(page, viewport, row["audit"], count, row)
            if row["scope"] == GapScope.AUDIT:
                failed_audits.add((row["audit"], page))

        outcomes = self._read_outcomes(files) if formats.PAGE_OUTCOMES.name in files else self._infer_outcomes(files)
        checked_pages = {page for pages in self._checks.values() for page in pages}
        self._insert_outcomes(
            {key: item for key, item in outcomes.items() if self._page_ids.get(key) not in checked_pages}
        )
        self._insert_implied_gaps(checked_pages, failed_audits)

    def _read_outcomes(self, files: dict[str, ResultFile]) -> _Outcomes:
        """Return the outcomes in `page_outcomes.csv`. An audited page without any expected row counts as failed."""
        outcomes: _Outcomes = {}
        expects_rows = not _AUDITS_WITH_OPTIONAL_ROWS.issuperset(self._layout.audits)
        for row in read_upgraded_rows(files, formats.PAGE_OUTCOMES):
            url, final_url, outcome = row["url"], row["final_url"], row["outcome"].strip().lower()
            site = self._find_site_id(row["base_url"], final_url, url)
            if outcome not in get_args(PageOutcome):
                path = files[formats.PAGE_OUTCOMES.name].path
                raise InvalidInputError(f"{path} has a row with the outcome {outcome[:60]!r}. {RESTORE_ADVICE}")
            if outcome != "audited":
                outcomes[site, url] = (outcome, formats.parse_reason_cells(row))
                continue
            outcomes.pop((site, url), None)
            if (site, url) not in self._page_ids and (site, final_url) not in self._page_ids:
                if expects_rows:
                    outcomes[site, url] = ("failed", _NO_RESULT)
                else:
                    self._get_page_id(site, final_url or url)
        return outcomes

    def _infer_outcomes(self, files: dict[str, ResultFile]) -> _Outcomes:
        """Return the outcomes that CWAC's own tables imply. The caller drops the pages that have audit rows."""
        outcomes: _Outcomes = {}
        for base_url, url, status in _read_table(files, formats.RESPONSE_CODES, "base_url", "url", "status_code"):
            reason = FailureReason.from_http_status(int(status)) if status.isdecimal() else _UNREACHABLE
            outcomes[self._find_site_id(base_url, url), url] = ("blocked" if status == "429" else "failed", reason)
        for base_url, url, *names in _read_table(files, formats.AUDIT_LOG, "base_url", "url", "organisation", "sector"):
            outcomes[self._get_listed_site_id(base_url, *names), url] = ("failed", _NO_RESULT)
        base_urls_by_host = defaultdict(list)  # `anti_bot.csv` has no `base_url` column.
        for base_url in sorted((base_url for base_url, _ in self._site_ids), key=len, reverse=True):
            base_urls_by_host[split_url(base_url).host].append(base_url)
        for organisation, url in _read_table(files, formats.ANTI_BOT, "organisation", "url"):
            base_urls = base_urls_by_host.get(split_url(url).host, [url])
            base_url = next(filter(url.startswith, base_urls), base_urls[-1])
            outcomes[self._get_site_id(base_url, organisation), url] = ("blocked", _BOT_CHALLENGE)
        return outcomes

    def _insert_outcomes(self, outcomes: _Outcomes) -> None:
        listed_keys = {
            compute_url_key(url)
            for site in (self._planned_sites if outcomes else ())
            for url in set(site.pages or (site.url,)).difference(site.unconfirmed_pages)
        }
        for (site, url), (outcome, reason) in outcomes.items():
            is_listed = compute_url_key(url) in listed_keys
            is_missing = is_page_missing(outcome, reason.code, is_expected=is_listed)
            self._inserter.insert(
                "not_audited", (site, url, outcome, reason.message, reason.code, is_missing, is_listed)
            )

    def _insert_implied_gaps(self, checked_pages: set[int], failed_audits: set[tuple[str, int]]) -> None:
        """Insert a gap where an audit has no rows for one of `checked_pages`, unless `failed_audits` has that gap."""
        for audit in dict.fromkeys([*self._layout.audits, *self._checks]):
            if audit in _AUDITS_WITH_OPTIONAL_ROWS:
                continue
            checks = self._checks[audit]
            sizes = self._layout.viewport_sizes if audit == formats.AXE.name else {}
            expected_viewports = {self._get_viewport_id(size, name) for name, size in sizes.items()}
            for page in sorted(checked_pages):
                if (audit, page) not in failed_audits:
                    missing: list[int | None] = [*sorted(expected_viewports - checks[page])] if checks[page] else [None]
                    for viewport in missing:
                        self._insert_gap(page, viewport, audit, 1, formats.format_gap_cells(_NO_ROWS_GAP))

    def _insert_gap(self, page: int, viewport: int | None, audit: str, count: float, cells: dict[str, str]) -> None:
        details = (cells[column] for column in ("kind", "reason", "scope", "rules", "target", "reason_code"))
        self._inserter.insert("gaps", (page, viewport, audit, count, *details))

    def _compute_site_key(self, base_url: str, organisation: str) -> tuple[str, str]:
        """Return the key of a site. With one page per site, several organisations may share a `base_url`."""
        return base_url, organisation if self._layout.has_one_page_per_site else ""

    def _get_site_id(self, base_url: str, organisation: str = "", sector: str = "") -> int:
        key = self._compute_site_key(base_url, organisation)
        if (site := self._site_ids.get(key)) is None:
            site = self._site_ids[key] = self._inserter.insert_with_id("sites", (base_url, organisation, sector))
            self.site_keys[site] = key
        return site

    def _get_listed_site_id(self, site_url: str, organisation: str = "", sector: str = "") -> int:
        """Return the id for `site_url` as the site list gives it, which may differ from its `base_url` cell."""
        if (site_url, organisation) not in self._site_ids:
            site_url = compute_base_url(site_url, self._layout.has_one_page_per_site)
        return self._get_site_id(site_url, organisation, sector)

    def _find_site_id(self, base_url: str, *page_urls: str) -> int:
        """Return the site id for a row that has no organisation, using `page_urls` if sites share `base_url`."""
        if not self._layout.has_one_page_per_site:
            return self._get_site_id(base_url)
        by_url = (self._site_ids_by_url[url] for url in (*page_urls, base_url) if url in self._site_ids_by_url)
        by_origin = (site for (origin, _), site in self._site_ids.items() if origin == base_url)
        return next(chain(by_url, by_origin), None) or self._get_listed_site_id(base_url)

    def _get_page_id(self, site: int, url: str, title: str = "") -> int:
        if (page := self._page_ids.get((site, url))) is None:
            page = self._page_ids[site, url] = self._inserter.insert_with_id("pages", (site, url, title))
            self._site_ids_by_url[url] = site
        return page

    def _get_viewport_id(self, size: str, name: str = "") -> int:
        if (viewport := self._viewport_ids.get(size)) is None:
            viewport = self._viewport_ids[size] = self._inserter.insert_with_id("viewports", (size, name))
        return viewport


def _read_table(files: dict[str, ResultFile], table: formats.Table, *columns: str) -> Iterator[tuple[str, ...]]:
    return files[table.name].read_rows(columns) if table.name in files else iter(())
