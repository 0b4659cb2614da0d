"""Lists a scan's findings or measurements, with filters and pagination."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from pydantic import BaseModel, ConfigDict, Field

from cwac_mcp.analysis.executed_rules import explain_unexecuted_rule, find_executed_rules
from cwac_mcp.analysis.index import BLOCK_ROWS, ResultIndex, open_index
from cwac_mcp.analysis.records import IMPACT_WEIGHTS, TABLES_BY_OUTCOME, ScanFindings
from cwac_mcp.analysis.scan_reply import (
    Issue,
    ScanReply,
    build_scan_fields,
    create_issue,
    truncate_strings,
    validate_pagination,
)
from cwac_mcp.engines.cwac.quirks import NO_REVIEW_ITEMS_NOTE
from cwac_mcp.model.errors import InvalidInputError, NotFoundError
from cwac_mcp.model.finding import FindingOutcome
from cwac_mcp.model.interface_names import format_argument, format_name
from cwac_mcp.replies import truncate_reply
from cwac_mcp.results.directory import Scan
from cwac_mcp.rules.catalog import CATALOG

DEFAULT_LIMIT = 25
MAX_ROWS_IN_REPLY = 200
CELL_LENGTH = 500


class Measurement(BaseModel):
    """A row of an audit that measures, with that audit's own columns too."""

    model_config = ConfigDict(extra="allow")

    audit_type: str
    organisation: str
    base_url: str
    url: str
    page_title: str
    viewport_size: str


class Results(ScanReply):
    total: int = Field(description="All rows that match")
    offset: int
    next_offset: int | None = Field(description="Pass it as offset for the next rows. Null after the last")
    results: list[Issue | Measurement]


class Filters(BaseModel):
    audit_type: str | None = None
    impact: str | None = None
    rule: str | None = None
    url: str | None = None
    fix_id: str | None = None
    needs_review: bool = False


def list_results(
    scan: Scan, filters: Filters, limit: int = DEFAULT_LIMIT, offset: int = 0, *, within_reply: bool = True
) -> Results:
    """Return `limit` rows of `scan` from `offset` on, in row order. `within_reply` applies the reply size limit."""
    validate_pagination(limit, offset)
    limit, offset = min(limit, MAX_ROWS_IN_REPLY if within_reply else 10**12), min(offset, 10**12)
    rows: Sequence[Issue | Measurement]
    with open_index(scan) as index:
        audit = _resolve_audit(index, filters.audit_type) if filters.audit_type else None
        if audit and audit in set(index.list_audits()) - set(index.list_audits(with_issues=True)):
            total, rows = _list_measurements(index, audit, filters, limit, offset)
        else:
            total, rows = _list_findings(index, audit, filters, limit, offset)
        notes = [_format_unaudited_note(index, filters.url), "" if total else _explain_empty_result(index, filters)]

    def build_reply(count: int) -> Results:
        end = offset + count
        advice = f"{total - end:,} more rows match. Pass {format_argument('offset', end)}, or narrow the filters."
        return Results(
            **build_scan_fields(scan, *notes, advice if end < total else ""),
            total=total,
            offset=offset,
            next_offset=end if end < total else None,
            results=list(rows[:count]),
        )

    if not within_reply:
        return build_reply(len(rows))
    rows = [truncate_strings(row, CELL_LENGTH) for row in rows]
    reply = truncate_reply(build_reply, len(rows))
    if rows and not reply.results:
        rows = [truncate_strings(rows[0], 100)]
        return build_reply(1)
    return reply


def _list_findings(
    index: ResultIndex, audit: str | None, filters: Filters, limit: int, offset: int
) -> tuple[int, list[Issue]]:
    clauses = _build_page_clauses(index, filters.url)
    impact = filters.impact.strip().lower() if filters.impact else None
    if impact and impact not in IMPACT_WEIGHTS:
        raise InvalidInputError(f"impact must be one of {', '.join(IMPACT_WEIGHTS)}. Got {impact[:40]!r}.")
    rule = _resolve_rule(index, filters.rule) if filters.rule else None
    for column, value in (("audit", audit), ("impact", impact), ("rule", rule)):
        if value:
            ids = _join_ids(row[0] for row in index.query(f"SELECT id FROM rules WHERE {column} = ?", value))
            clauses.append(f"rule IN ({ids})")
    if filters.fix_id:
        cause = index.query("SELECT id FROM causes WHERE fix_id = ?", filters.fix_id.strip()).fetchone()
        if cause is None or filters.needs_review:
            raise NotFoundError(
                f"No issue has the fix_id {filters.fix_id[:40]!r}. {format_name('cwac_get_summary')} lists them."
            )
        clauses.append(f"cause = {cause[0]}")
    outcome = FindingOutcome.NEEDS_REVIEW if filters.needs_review else FindingOutcome.FAILED
    select_ids = _select_row_ids if filters.fix_id else _select_row_ids_by_block
    total, row_ids = select_ids(index, TABLES_BY_OUTCOME[outcome], " AND ".join(clauses) or "1", limit, offset)
    records = ScanFindings(index).select(f"found.rowid IN ({_join_ids(row_ids)})", outcome=outcome)
    return total, [create_issue(record) for record in records]


def _list_measurements(
    index: ResultIndex, audit: str, filters: Filters, limit: int, offset: int
) -> tuple[int, list[Measurement]]:
    if filters.impact or filters.rule or filters.fix_id or filters.needs_review:
        raise InvalidInputError(f"{audit} has measurements and no issues, so only url can filter it.")
    clauses = _build_page_clauses(index, filters.url)
    total, row_ids = _select_row_ids(index, "measurements", " AND ".join([*clauses, "audit = ?"]), limit, offset, audit)
    rows = index.query(
        f"""SELECT audit AS audit_type, organisation, base_url, url, title AS page_title, size AS viewport_size, cells
           FROM measurements JOIN pages ON pages.id = page JOIN sites ON sites.id = site
           JOIN viewports ON viewports.id = viewport
           WHERE measurements.rowid IN ({_join_ids(row_ids)}) ORDER BY measurements.rowid"""
    )
    shared = Measurement.model_fields
    return total, [Measurement(**json.loads(row["cells"]) | {name: row[name] for name in shared}) for row in rows]


def _select_row_ids(
    index: ResultIndex, table: str, where: str, limit: int, offset: int, *values: str
) -> tuple[int, list[int]]:
    """Return the count of the rows of `table` that meet `where`, and the ids of `limit` of them from `offset` on."""
    total = index.query_value(f"SELECT count(*) FROM {table} WHERE {where}", *values)
    ids = index.query(
        f"SELECT rowid FROM {table} WHERE {where} ORDER BY rowid LIMIT ? OFFSET ?", *values, limit, offset
    )
    return total, [row[0] for row in ids]


def _select_row_ids_by_block(
    index: ResultIndex, table: str, where: str, limit: int, offset: int
) -> tuple[int, list[int]]:
    """Return what `_select_row_ids` does, reading only the blocks of `table` that hold the requested rows."""
    total, ids = 0, list[int]()
    for block, count in index.query(f"SELECT block, sum(n) FROM {table}_tally WHERE {where} GROUP BY block").fetchall():
        if total + count > offset and len(ids) < limit:
            in_block = f"rowid >= {block * BLOCK_ROWS} AND rowid < {(block + 1) * BLOCK_ROWS} AND {where}"
            ids += _select_row_ids(index, f"{table} NOT INDEXED", in_block, limit - len(ids), max(offset - total, 0))[1]
        total += count
    return total, ids


def _join_ids(ids: Iterable[int]) -> str:
    return ",".join(map(str, ids))


def _build_page_clauses(index: ResultIndex, url: str | None) -> list[str]:
    if not url:
        return []
    has_text = "instr(lower(url), lower(?))"
    pages = [row[0] for row in index.query(f"SELECT id FROM pages WHERE {has_text}", url.strip())]
    if not pages and index.scan.status != "running":
        missed = index.query(f"SELECT outcome, reason FROM not_audited WHERE {has_text} LIMIT 1", url.strip())
        explanation = "".join(
            f" One such page has the outcome {outcome}: {reason[:200]}." for outcome, reason in missed
        )
        raise NotFoundError(f"No audited page has {url[:200]!r} in its URL, so nothing is known of it.{explanation}")
    return [f"page IN ({_join_ids(pages)})"]


def _resolve_audit(index: ResultIndex, name: str) -> str:
    """Return the plugin key for `name`. `axe_core_audit` is also `AxeCoreAudit`, `axe-core` and `axe`."""

    def normalize_name(text: str) -> str:
        return re.sub(r"[^a-z0-9]", "", text.lower().removesuffix(".csv")).removesuffix("audit")

    planned = index.scan.plan.audits if index.scan.plan else ()
    audits = list(dict.fromkeys([*index.list_audits(), *planned]))
    for audit in audits:
        if normalize_name(name) in (normalize_name(audit), audit.partition("_")[0]):
            return audit
    raise InvalidInputError(f"This scan has no audit {name[:60]!r}. It ran: {', '.join(audits) or 'none'}.")


def _resolve_rule(index: ResultIndex, name: str) -> str:
    """Return the rule id for `name`. An unknown or unexecuted rule raises, since no rows would look like a pass."""
    rule = name.strip().lower()
    reported_rules = [row[0] for row in index.query("SELECT DISTINCT rule FROM rules")]
    if rule in reported_rules:
        return rule
    if definition := CATALOG.get(rule):
        _resolve_audit(index, definition.audit)
        if rule not in find_executed_rules(index):
            explanation = explain_unexecuted_rule(index.scan, definition)
            raise InvalidInputError(
                f"The rule {rule} did not run in this scan, so nothing is known of it. {explanation}"
            )
        return rule
    suggestions = get_close_matches(rule, reported_rules, n=5, cutoff=0)
    raise InvalidInputError(
        f"There is no rule {name[:60]!r}. The nearest with findings here: {', '.join(suggestions) or 'none'}."
    )


def _format_unaudited_note(index: ResultIndex, url: str | None) -> str:
    """Return a note on the unaudited pages that match `url`, or "", so that a failed site does not look clean."""
    page_count = index.query_value(
        "SELECT count(*) FROM not_audited WHERE outcome != 'skipped' AND instr(lower(url), lower(?))",
        (url or "").strip(),
    )
    note = f"Pages that could not be audited, and so have no rows: {page_count:,}."
    return f"{note} {format_name('cwac_get_summary')} says why." if page_count else ""


def _explain_empty_result(index: ResultIndex, filters: Filters) -> str:
    if filters.needs_review and index.scan.scan_mode == "cwac":
        return NO_REVIEW_ITEMS_NOTE
    return f"No row matches. The coverage in {format_name('cwac_get_summary')} says what was not tested."
