"""Collects complete pages, each with its outcome and coverage gaps, from CWAC's growing results directory.

CWAC gives each site to one thread, which adds a page to `audit_log.csv` before it audits it and the site to
`pages_scanned.csv` after its last page. So a page is complete once either file has a later row for its site.
"""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cwac_mcp.engines.cwac.config import get_audit_viewports
from cwac_mcp.engines.cwac.log_parser import LoggedError, LogParser
from cwac_mcp.engines.cwac.workspace import get_log_path
from cwac_mcp.model.plan import PageOutcome, ScanPlan, Site
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode
from cwac_mcp.results import formats
from cwac_mcp.results.formats import Table
from cwac_mcp.results.reader import MAX_CELL_LENGTH

csv.field_size_limit(MAX_CELL_LENGTH)  # The element audit writes whole elements.
Row = dict[str, str]
AUDIT_TABLES = (
    *(formats.AXE, formats.LANGUAGE, formats.REFLOW, formats.TITLE),
    *(formats.FOCUS, formats.SCREENSHOT, formats.ELEMENT),
)
OPTIONAL_ROW_TABLES = (formats.LANGUAGE, formats.ELEMENT)
"""Every other audit writes a row whenever it completes."""


class LineTail:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0

    def read_text(self) -> str:
        """Return the complete lines appended since the last call."""
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                added = file.read()
        except FileNotFoundError:
            return ""
        complete = added[: self._get_complete_length(added)]
        self.offset += len(complete)
        return complete.decode("utf-8-sig", errors="replace")

    def _get_complete_length(self, added: bytes) -> int:
        return added.rfind(b"\n") + 1


class RowTail(LineTail):
    """Reader of a CSV file, whose cells may contain line breaks."""

    _header: list[str] | None = None

    def read_rows(self) -> list[dict[str, str]]:
        """Return the complete rows appended since the last call."""
        records = filter(None, csv.reader(io.StringIO(self.read_text(), newline="")))
        header = self._header = self._header or next(records, [])
        return [dict(zip(header, record, strict=False)) for record in records]

    def _get_complete_length(self, added: bytes) -> int:
        """Return the byte length of the complete rows: a line break ends a row only after an even number of quotes."""
        end = added.rfind(b"\n") + 1
        quotes = added.count(b'"', 0, end)
        while quotes % 2:
            start = added.rfind(b"\n", 0, end - 1) + 1
            quotes -= added.count(b'"', start, end)
            end = start
        return end


class RowsByTable(dict[Table, list[Row]]):
    def __missing__(self, table: Table) -> list[Row]:
        return self.setdefault(table, [])

    def merge_rows(self, other: RowsByTable) -> None:
        for table, rows in other.items():
            self[table] += rows


@dataclass
class _SiteState:
    site: Site
    base_url: str
    """The `base_url` cell of the audits' rows."""
    current_url: str | None = None
    outcome_counts: Counter[PageOutcome] = field(default_factory=Counter)
    pending_rows: RowsByTable = field(default_factory=RowsByTable)

    @property
    def site_cells(self) -> Row:
        return {"organisation": self.site.organisation, "base_url": get_site_key(self.site), "sector": self.site.sector}

    def record_outcome(self, url: str, outcome: PageOutcome, reason: FailureReason | None = None) -> None:
        self.outcome_counts[outcome] += 1
        row = {"base_url": self.base_url, "url": url, "final_url": url, "outcome": outcome}
        self.pending_rows[formats.PAGE_OUTCOMES].append(row | formats.format_reason_cells(reason))


def get_site_key(site: Site) -> str:
    """Return the URL of `site` as CWAC writes it, without an empty fragment."""
    return site.url.removesuffix("#")


class ResultCollector:
    def __init__(
        self,
        results_directory: Path,
        plan: ScanPlan,
        sites: Sequence[Site],
        get_proxy_failure: Callable[[str], FailureReason | None],
    ) -> None:
        """`get_proxy_failure` returns why the egress proxy did not connect to a URL, which CWAC is not told."""
        self._get_proxy_failure = get_proxy_failure
        self.results_directory = results_directory
        self.log = LogParser()
        self.log_tail = LineTail(get_log_path(results_directory))
        states = [_SiteState(site, plan.get_base_url(site).removesuffix("#")) for site in sites]
        self.unfinished_sites = {get_site_key(state.site): state for state in states}
        self._unfinished_counts = Counter(state.base_url for state in self.unfinished_sites.values())
        self._plan = plan
        self._audits = [table for table in AUDIT_TABLES if table.name in plan.audits]
        self._audit_runs = [
            (table, *entry) for table in self._audits for entry in enumerate(get_audit_viewports(table.name, plan))
        ]
        self._tails: dict[Table, RowTail] = {}
        self._rows: defaultdict[str, dict[str, dict[str, RowsByTable]]] = defaultdict(dict)
        """By base URL, URL and page id, until the page is complete."""

    def collect_rows(self, *, has_exited: bool = False) -> RowsByTable:
        """Return the rows completed since the last call. `has_exited` means that CWAC exited with code 0."""
        # Read in the reverse of the order of writing, so that every row written before a row is read with it.
        finished, started = self._read_new_rows(formats.PAGES_SCANNED), self._read_new_rows(formats.AUDIT_LOG)
        error_responses = self._read_new_rows(formats.RESPONSE_CODES)
        for table in self._audits:
            for row in self._read_new_rows(table):
                visits = self._rows[row["base_url"]].setdefault(row["url"], {})
                visits.setdefault(row["page_id"], RowsByTable())[table].append(row)
        self.log.parse_text(self.log_tail.read_text())

        complete_rows = RowsByTable()
        for table in (formats.PROGRESS, formats.ANTI_BOT):
            complete_rows[table] += self._read_new_rows(table)
        for state, row in self._pair_with_sites(started):
            self._finish_page(state)
            state.current_url = row["url"]
        for state, row in self._pair_with_sites(error_responses):
            self._record_error_response(state, row)
        for key in list(self.unfinished_sites) if has_exited else [row["base_url"] for row in finished]:
            if key in self.unfinished_sites:
                complete_rows.merge_rows(self._finish_site(key))
        # Single-page sites can share a base URL, so a resume could not tell their rows apart.
        for state in self.unfinished_sites.values() if not self._plan.has_one_page_per_site else []:
            complete_rows.merge_rows(state.pending_rows)
            state.pending_rows = RowsByTable()
        return complete_rows

    def _read_new_rows(self, table: Table) -> list[Row]:
        return self._tails.setdefault(table, RowTail(self.results_directory / table.file_name)).read_rows()

    def _pair_with_sites(self, rows: list[Row]) -> Iterator[tuple[_SiteState, Row]]:
        return ((state, row) for row in rows if (state := self.unfinished_sites.get(row["base_url"])))

    def _finish_site(self, key: str) -> RowsByTable:
        state = self.unfinished_sites.pop(key)
        self._finish_page(state)
        self._unfinished_counts[state.base_url] -= 1
        if not self._unfinished_counts[state.base_url]:
            for url in list(self._rows[state.base_url]):  # Rows are kept even if the audit log lacks their page.
                state.current_url = url
                self._finish_page(state)
        for url, reason in dict(self.log.skipped_urls.pop(key, [])).items():
            state.record_outcome(url, "skipped", reason)
        if not state.outcome_counts:
            message = f"CWAC did not audit it: {self.log.last_site_messages.get(key, 'its log gives no cause')}"
            state.record_outcome(key, "failed", FailureReason(FailureCode.UNKNOWN, message))
        page_count = str(state.outcome_counts["audited"])
        state.pending_rows[formats.PAGES_SCANNED].append(state.site_cells | {"number_of_pages": page_count})
        return state.pending_rows

    def _record_error_response(self, state: _SiteState, row: Row) -> None:
        state.pending_rows[formats.RESPONSE_CODES].append(row)
        url, status = row["url"], row["status_code"]
        if status == "-1":
            message = f"no response: {self.log.connection_errors.pop(url, LoggedError()).message}".strip(": ")
            reason = self._get_proxy_failure(url) or FailureReason(FailureCode.CONNECTION_FAILED, message)
        else:
            reason = FailureReason.from_http_status(int(status))
        state.record_outcome(url, "blocked" if status == "429" else "failed", reason)

    def _finish_page(self, state: _SiteState) -> None:
        if (url := state.current_url) is None:
            return
        state.current_url = None
        state.pending_rows[formats.AUDIT_LOG].append(state.site_cells | {"url": url})
        page = self._pop_page_rows(state, url)
        audit_errors: Mapping[str, list[LoggedError]] = self.log.audit_errors.pop(url, {})
        if not page[formats.TITLE]:  # An older CWAC has no title audit.
            page[formats.TITLE] = list({row["audit_id"]: row for row in page[formats.AXE]}.values())
        gaps: list[Row] = []
        reasons: list[FailureReason] = []
        for table, index, viewport in self._audit_runs:
            rows = [row for row in page[table] if row["audit_id"].partition("_")[2] == viewport.name]
            # After a focus audit, CWAC reports the size of the resized window.
            page_cells = {"base_url": state.base_url, "url": url, "viewport_size": viewport.size_text}
            state.pending_rows[table] += [row | page_cells for row in rows]
            default_error = LoggedError("it was not started" if audit_errors else "")
            error = next(iter(audit_errors.get(table.name, [])[index:]), default_error)
            if not rows and (error.message or table not in OPTIONAL_ROW_TABLES):
                reasons.append(FailureReason(error.code, error.message or "CWAC wrote no result"))
                cells = formats.format_gap_cells(CoverageGap(GapCode.AUDIT_FAILED, reasons[-1].message))
                gaps.append(page_cells | cells | {"audit": table.name, "count": "1"})
        if len(gaps) < len(self._audit_runs):
            state.pending_rows[formats.COVERAGE_GAPS] += gaps
            state.record_outcome(url, "audited")
        else:
            is_blocked = reasons[0].code is FailureCode.BOT_CHALLENGE
            state.record_outcome(url, "blocked" if is_blocked else "failed", reasons[0])

    def _pop_page_rows(self, state: _SiteState, url: str) -> RowsByTable:
        """Remove and return the rows of the earliest visit to `url`. Two sites can lead CWAC to one page."""
        for base_url in (state.base_url, get_site_key(state.site)):
            if visits := self._rows[base_url].get(url):
                page = visits.pop(next(iter(visits)))
                if not visits:
                    del self._rows[base_url][url]
                return page
        return RowsByTable()
