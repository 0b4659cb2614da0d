"""Fills an index from a scan's CSV files, in one pass over each."""

import hashlib
import json
import math
import sqlite3
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cwac_mcp.analysis.causes import format_color_pair, get_component_name
from cwac_mcp.analysis.index import BLOCK_ROWS, has_current_format
from cwac_mcp.analysis.ingest_pages import (
    PAGE_COLUMNS,
    BatchInserter,
    PageIds,
    PageIngester,
    mark_blocked_pages,
    parse_number,
)
from cwac_mcp.analysis.records import IMPACT_WEIGHT_SQL, IMPACT_WEIGHTS
from cwac_mcp.engines.cwac.quirks import infer_rule
from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.finding import Rule
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.formats import DETAIL_COLUMNS, RULE_COLUMNS
from cwac_mcp.results.reader import RESTORE_ADVICE, ResultFile

_FIGURE_COLUMNS = {formats.REFLOW.name: "overflow_amount_px", formats.LANGUAGE.name: "smog_gl"}
_IMPLIED_ISSUE_COLUMNS = {
    formats.REFLOW.name: ("num_issues",),
    formats.FOCUS.name: ("num_issues", "description", "html"),
}
"""The audits whose measurements imply issues, with the columns that those need."""
_OPTIONAL_COLUMNS = set(DETAIL_COLUMNS) - {"html"}


class _Detail(NamedTuple):
    row_id: int | None
    cause: str


class _IndexedRule(NamedTuple):
    row_id: int
    audit: str
    name: str


def create_schema(db: sqlite3.Connection, extension: str = "") -> None:
    """Create the index's tables in `db`, and then run the SQL of `extension`, in one transaction."""
    schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
    db.executescript(f"BEGIN; {schema.format(detail_columns=', '.join(DETAIL_COLUMNS))} {extension} COMMIT;")


def ingest_files(scan: Scan, files: dict[str, ResultFile], db: sqlite3.Connection) -> None:
    """Add the rows of `files` to `db`, which must have none of their pages yet. The caller commits."""
    inserter = BatchInserter(db, should_redact=not has_current_format(scan))
    last_row_ids = {table: inserter.find_last_id(table) for table in ("issues", "reviews", "pages")}
    pages = PageIngester(scan, inserter)
    findings = _FindingIngester(inserter, pages)
    if details := files.get(formats.ISSUE_DETAILS.name):
        findings.read_details(details)
    audits = [name for name in files if name.endswith("_audit")]
    for audit in sorted(audits, key=lambda name: name != formats.AXE.name):
        findings.read_audit(audit, files[audit])
    if reviews := files.get(formats.NEEDS_REVIEW.name):
        findings.read_reviews(reviews)
    pages.read_coverage(files)
    inserter.flush()
    mark_blocked_pages(db)
    _add_totals(db, last_row_ids)


def _add_totals(db: sqlite3.Connection, last_row_ids: dict[str, int]) -> None:
    """Count the rows after `last_row_ids`. The indexes come last, since filling an indexed table is slower."""
    for table in ("issues", "reviews"):
        db.execute(
            f"""INSERT INTO {table}_tally SELECT rowid / {BLOCK_ROWS} AS block, page, rule, count(*) FROM {table}
                WHERE rowid > ? GROUP BY block, page, rule""",
            (last_row_ids[table],),
        )
        db.execute(f"CREATE INDEX IF NOT EXISTS {table}_by_page ON {table} (page)")
    db.execute(
        f"""INSERT INTO cause_totals
            SELECT cause, count(*), count(DISTINCT page), sum({IMPACT_WEIGHT_SQL}), min(issues.rowid)
            FROM issues NOT INDEXED CROSS JOIN rules ON rules.id = issues.rule WHERE issues.rowid > ? GROUP BY cause
            ON CONFLICT DO UPDATE
            SET issues = issues + excluded.issues, pages = pages + excluded.pages, weight = weight + excluded.weight""",
        (last_row_ids["issues"],),
    )
    db.execute(
        """INSERT INTO rule_totals
           SELECT rule_id, site, sum(n), sum(is_first) FROM (
             SELECT rules.id AS rule_id, page, n,
                    row_number() OVER (PARTITION BY page, audit, rules.rule) = 1 AS is_first
             FROM issues_tally CROSS JOIN rules ON rules.id = issues_tally.rule WHERE block >= ? AND page > ?)
           CROSS JOIN pages ON pages.id = page GROUP BY rule_id, site
           ON CONFLICT DO UPDATE SET issues = issues + excluded.issues, pages = pages + excluded.pages""",
        (last_row_ids["issues"] // BLOCK_ROWS, last_row_ids["pages"]),
    )
    db.execute("CREATE INDEX IF NOT EXISTS issues_by_cause ON issues (cause)")
    db.execute("CREATE INDEX IF NOT EXISTS causes_by_fix_id ON causes (fix_id)")


class _FindingIngester:
    """Inserts the findings and measurements of a scan. Call `read_details` before `read_audit`."""

    def __init__(self, inserter: BatchInserter, pages: PageIngester) -> None:
        self._inserter = inserter
        self._pages = pages
        self._rule_ids = {tuple(cells): row_id for row_id, *cells in inserter.db.execute("SELECT * FROM rules")}
        self._has_earlier_rows = bool(self._rule_ids)
        self._parsed_rules: dict[tuple[str, tuple[str, ...]], _IndexedRule] = {}
        self._cause_ids: dict[tuple[int, str, str, str], int] = {}
        self._details: dict[tuple[str, str, str, str], _Detail] = {}
        """By `audit`, `audit_id`, `issue_id` and `target`, which join `issue_details.csv` with an audit's file."""
        self._detail_counts: Counter[str] = Counter()
        self._get_element_id = lru_cache(maxsize=100_000)(lambda *cells: inserter.insert_with_id("elements", cells))
        self._get_detail = lru_cache(maxsize=50_000)(self._insert_detail)
        self._get_repeat_key = lru_cache(maxsize=100_000)(_compute_repeat_key)

    def read_details(self, file: ResultFile) -> None:
        key_columns = ("audit", "audit_id", "issue_id", "target", "context")
        rows = file.read_row_groups(key_columns, DETAIL_COLUMNS, optional=_OPTIONAL_COLUMNS)
        for (audit, audit_id, issue_id, target, context), cells in rows:
            detail = self._get_detail("" if context else target, cells)
            self._details[audit, audit_id, _pad_issue_id(issue_id), target] = detail
            self._detail_counts[audit] += 1

    def read_audit(self, audit: str, file: ResultFile) -> None:
        if (header := file.read_header()) is None:
            return
        has_issue_rows = audit == formats.AXE.name or "issue_id" in header.columns
        self._inserter.insert("audits", (audit, has_issue_rows or audit in _IMPLIED_ISSUE_COLUMNS))
        if has_issue_rows:
            self._read_issues(audit, file)
        else:
            shared_columns = (*formats.PAGE_COLUMNS, "audit_type", "")
            names = ["helpUrl" if name == "helpurl" else name for name in header.columns if name not in shared_columns]
            self._read_measurements(audit, file, names)

    def read_reviews(self, file: ResultFile) -> None:
        groups = (PAGE_COLUMNS, RULE_COLUMNS, DETAIL_COLUMNS, ("audit", "issue_id", "target", "html"))
        rows = file.read_row_groups(*groups, optional=_OPTIONAL_COLUMNS)
        for page_cells, rule_cells, detail_cells, (audit, issue_id, target, html) in rows:
            _, page, viewport = self._pages.get_page_ids(page_cells)
            rule, detail = self._get_rule(audit, rule_cells, file), self._get_detail("", detail_cells)
            element_id, issue_id = self._get_element_id(target, html), _pad_issue_id(issue_id)
            self._inserter.insert("reviews", (page, viewport, rule.row_id, element_id, detail.row_id, issue_id))

    def _read_issues(self, audit: str, file: ResultFile) -> None:
        issue_count = 0
        rows = file.read_row_groups(
            PAGE_COLUMNS, RULE_COLUMNS, ("audit_id", "issue_id", "target", "html", "num_issues")
        )
        for page_cells, rule_cells, (audit_id, issue_id, target, html, num_issues) in rows:
            page_ids = self._pages.record_check(audit, page_cells)
            if num_issues == "1" or parse_number(num_issues, "num_issues", file):
                issue_count += 1
                issue_id = _pad_issue_id(issue_id)
                detail = self._details.get((audit, audit_id, issue_id, target))
                self._insert_issue(page_ids, self._get_rule(audit, rule_cells, file), issue_id, target, html, detail)
        if issue_count < self._detail_counts[audit]:
            raise InvalidInputError(
                f"{file.path} is cut off, or rows were deleted: it has {issue_count:,} issues, and the scan found "
                f"{self._detail_counts[audit]:,}. {RESTORE_ADVICE}"
            )

    def _read_measurements(self, audit: str, file: ResultFile, own_columns: list[str]) -> None:
        figure_column = _FIGURE_COLUMNS.get(audit, "")
        columns = [*dict.fromkeys(filter(None, [*own_columns, *_IMPLIED_ISSUE_COLUMNS.get(audit, ()), figure_column]))]
        for page_cells, row in file.read_row_groups(PAGE_COLUMNS, (*PAGE_COLUMNS, *columns)):
            page_ids = self._pages.record_check(audit, page_cells)
            cells = dict(zip((*PAGE_COLUMNS, *columns), row, strict=True))
            figure = parse_number(cells[figure_column], figure_column, file) if cells.get(figure_column) else math.nan
            own_cells = json.dumps({column: cells[column] for column in columns})
            self._inserter.insert("measurements", (audit, page_ids.page, page_ids.viewport, own_cells, figure))
            if audit in _IMPLIED_ISSUE_COLUMNS and parse_number(cells["num_issues"], "num_issues", file):
                self._insert_implied_issue(audit, page_ids, cells, figure)

    def _insert_implied_issue(self, audit: str, page_ids: PageIds, cells: dict[str, str], overflow: float) -> None:
        """Insert the issue that `cells`, a row of the reflow or focus indicator file, counts."""
        rule, html, cause = infer_rule(audit, cells.get("helpUrl", "")), cells.get("html", ""), ""
        if audit == formats.REFLOW.name:
            message = f"The page is {overflow:g} px too wide" if overflow else "Text is cut off at a width of 320 px"
            # Pages that overflow by the same amount most likely share the cause.
            cause = f"pages that are {overflow:g} px too wide" if overflow else "pages whose text is cut off at 320 px"
        else:
            message = cells["description"]
        details = {"html": html, "evidence": json.dumps({"message": message})}
        detail = self._get_detail("", tuple(details.get(column, "") for column in DETAIL_COLUMNS))
        issue_id = formats.compute_issue_id(cells["base_url"], rule.id, html or cells["url"], cells["viewport_size"])
        detail, html = _Detail(detail.row_id, cause or detail.cause), html[: formats.HTML_CELL_LENGTH]
        self._insert_issue(page_ids, self._insert_rule(audit, rule), issue_id, "", html, detail)

    def _insert_issue(
        self, page_ids: PageIds, rule: _IndexedRule, issue_id: str, target: str, html: str, detail: _Detail | None
    ) -> None:
        site, page, viewport = page_ids
        rule_id, audit, name = rule
        detail_id, cause = detail or (
            None,
            get_component_name(html, target, "", is_inherited=name.startswith("color-contrast")),
        )
        cause_id = self._cause_ids.get((site, audit, name, cause)) or self._insert_cause(site, audit, name, cause)
        element_id, repeat_key = self._get_element_id(target, html), self._get_repeat_key(name, html, viewport)
        self._inserter.insert(
            "issues", (page, viewport, rule_id, element_id, detail_id, issue_id, cause_id, repeat_key)
        )

    def _insert_cause(self, site: int, audit: str, rule_name: str, cause: str) -> int:
        """Return the id of `cause`, inserting it unless an earlier ingest into this index did."""
        identity = (self._pages.site_keys[site], audit, rule_name, cause)
        fix_id = f"fix-{hashlib.shake_256(repr(identity).encode()).hexdigest(5)}"
        query = "SELECT id FROM causes WHERE fix_id = ? AND site = ?"
        row = self._has_earlier_rows and self._inserter.db.execute(query, (fix_id, site)).fetchone()
        cause_id: int = row[0] if row else self._inserter.insert_with_id("causes", (fix_id, site, cause))
        self._cause_ids[site, audit, rule_name, cause] = cause_id
        return cause_id

    def _get_rule(self, audit: str, cells: tuple[str, ...], file: ResultFile) -> _IndexedRule:
        """Return the index's rule for `cells`, the RULE_COLUMNS of a row of `file`."""
        if (indexed_rule := self._parsed_rules.get((audit, cells))) is None:
            named_cells = dict(zip(RULE_COLUMNS, cells, strict=True))
            rule = formats.parse_rule(named_cells)
            if not rule.id:
                raise InvalidInputError(
                    f"{file.path} has a row with issues but no rule id, such as a total. Remove that row."
                )
            if rule.impact not in IMPACT_WEIGHTS:
                raise InvalidInputError(
                    f"{file.path} has an issue with the id {rule.id[:60]!r} and impact {rule.impact[:60]!r}. "
                    f"{RESTORE_ADVICE}"
                )
            is_best_practice = named_cells["best-practice"].strip().lower() in ("yes", "true")
            indexed_rule = self._parsed_rules[audit, cells] = self._insert_rule(audit, rule, is_best_practice)
        return indexed_rule

    def _insert_rule(self, audit: str, rule: Rule, is_best_practice: bool = False) -> _IndexedRule:
        tags = " ".join(rule.tags)
        row = (audit, rule.id, rule.impact, rule.help, rule.description, rule.help_url, tags, is_best_practice)
        if row not in self._rule_ids:
            self._rule_ids[row] = self._inserter.insert_with_id("rules", row)
        return _IndexedRule(self._rule_ids[row], audit, rule.id)

    def _insert_detail(self, target: str, cells: tuple[str, ...]) -> _Detail:
        """Insert `cells`, the DETAIL_COLUMNS of a finding. `target` names its component if it has no context."""
        details = dict(zip(DETAIL_COLUMNS, cells, strict=True))
        details["evidence"], colors, is_in_dialog = _inspect_evidence(details["evidence"], self._inserter.should_redact)
        row_id = self._inserter.insert_with_id("details", (is_in_dialog, *details.values()))
        return _Detail(row_id, colors or get_component_name(details["html"], target, details["context"]))


@lru_cache(maxsize=4096)
def _inspect_evidence(cell: str, should_redact: bool) -> tuple[str, str, bool]:
    """Return the evidence `cell` as the index stores it, its color pair, and whether it is from a dialog.

    With `should_redact` only the message is stored, since any other value may be a credential.
    """
    evidence = formats.parse_evidence(cell)
    if should_redact:
        stored = {key: redact_credentials(str(evidence[key])) for key in ("message", "dialog") if key in evidence}
        cell = json.dumps(stored)
    return cell, format_color_pair(evidence), "dialog" in evidence


def _compute_repeat_key(rule_name: str, html: str, viewport: int) -> int:
    """Return a 64-bit digest of the arguments. `hash` would differ between the processes that extend a live index."""
    digest = hashlib.blake2b(f"{rule_name} {viewport} {html}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _pad_issue_id(issue_id: str) -> str:
    """Return `issue_id` with the leading zeros that a spreadsheet drops from an id that looks like a number."""
    return issue_id.zfill(10) if issue_id else ""
