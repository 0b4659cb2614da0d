"""Compares two scans from either engine."""

from collections import Counter
from typing import get_args

from pydantic import BaseModel, Field

from cwac_mcp.analysis.changes import ChangeKind, iterate_changes
from cwac_mcp.analysis.index import open_index
from cwac_mcp.analysis.rechecks import RecheckCode, Rechecker
from cwac_mcp.analysis.records import ScanFindings
from cwac_mcp.analysis.scan_reply import Issue, create_issue, truncate_strings, validate_pagination
from cwac_mcp.model.interface_names import format_argument, format_name
from cwac_mcp.model.plan import ScanMode
from cwac_mcp.replies import truncate_reply
from cwac_mcp.results.directory import Scan

CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
MAX_ROWS_IN_REPLY = 100
PAGE_GONE = "the page is gone (404 or 410)"


class ChangedIssue(Issue):
    reason: str = Field(description="Why it was not rechecked or, if it is new, why the earlier scan could not see it")
    reason_code: RecheckCode | None = Field(None, exclude_if=lambda value: value is None)


class Counts(BaseModel):
    new: int
    fixed: int
    unchanged: int
    not_rechecked: int


class Comparison(BaseModel):
    before_scan_id: str
    after_scan_id: str
    before_scan_mode: ScanMode
    scan_mode: ScanMode = Field(description="Of the later scan")
    partial: bool = Field(description="True unless both scans are complete")
    notes: list[str]
    counts: Counts
    new_where_not_checked_before: int = Field(description="Those of the new issues that may have been there all along")
    pages_in_both: int
    new: list[ChangedIssue]
    fixed: list[ChangedIssue]
    unchanged: list[ChangedIssue]
    not_rechecked: list[ChangedIssue]
    next_offset: int | None = Field(description="Pass it as offset for the next of each list. Null after the last")


def compare_scans(
    before: Scan,
    after: Scan,
    change: ChangeKind | None = None,
    limit: int = 5,
    offset: int = 0,
    *,
    within_reply: bool = True,
) -> Comparison:
    """Count the changes from `before` to `after`, and list `limit` of each kind, or only of the kind `change`.

    With `within_reply`, the lists and their strings are truncated to the size limit of a reply.
    """
    validate_pagination(limit, offset)
    limit = min(limit, MAX_ROWS_IN_REPLY) if within_reply else limit
    counts: Counter[ChangeKind] = Counter()
    listed_issues: dict[ChangeKind, list[ChangedIssue]] = {kind: [] for kind in CHANGE_KINDS}
    unchecked_count = 0
    with open_index(before) as old_index, open_index(after) as new_index:
        old, new = Rechecker(ScanFindings(old_index)), Rechecker(ScanFindings(new_index))
        for item in iterate_changes(old.findings, new):
            kind, record = item.kind, item.later or item.earlier
            assert record
            failure = old.find_failure(record) if kind == "new" else item.failure
            if change in (None, kind) and offset <= counts[kind] < offset + limit:
                reason = failure.message if failure else PAGE_GONE if new.is_page_gone(record.page_key) else ""
                code = failure.code if failure else None
                issue = ChangedIssue(**dict(create_issue(record)), reason=reason, reason_code=code)
                listed_issues[kind].append(truncate_strings(issue) if within_reply else issue)
            counts[kind] += 1
            unchecked_count += kind == "new" and failure is not None
        shared_page_count = len(set(old.findings.list_page_keys()).intersection(new.findings.list_page_keys()))

    notes = [
        f"Scan {scan.scan_id} is partial: its status is {scan.status}." for scan in (before, after) if scan.partial
    ]
    rescan_advice = f"scan with {format_name('rescan_of')}."
    if before.results_dir == after.results_dir:
        notes.append(f"Both ids name one scan, so nothing can differ. To see what changed, {rescan_advice}")
    elif not shared_page_count:
        notes.append(f"The scans have no page in common. To audit the same pages again, {rescan_advice}")
    if before.started_at.timestamp() > after.started_at.timestamp():
        notes.append("The scan given as before is the later of the two.")

    def build_reply(count: int) -> Comparison:
        next_page = format_argument("offset", offset + count)
        has_more = any(counts[kind] > offset + count for kind in CHANGE_KINDS if change in (None, kind))
        advice = f"The lists go on. Pass {next_page}, and {format_name('change')} to list one kind alone."
        return Comparison(
            before_scan_id=before.scan_id,
            after_scan_id=after.scan_id,
            before_scan_mode=before.scan_mode,
            scan_mode=after.scan_mode,
            partial=before.partial or after.partial,
            notes=[*notes, advice] if has_more else notes,
            counts=Counts(**{kind: counts[kind] for kind in CHANGE_KINDS}),
            new_where_not_checked_before=unchecked_count,
            pages_in_both=shared_page_count,
            next_offset=offset + count if has_more else None,
            **{kind: issues[:count] for kind, issues in listed_issues.items()},
        )

    return truncate_reply(build_reply, limit) if within_reply else build_reply(limit)
