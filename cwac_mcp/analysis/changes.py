"""Classifies the findings of two scans as new, fixed, unchanged or not rechecked."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cwac_mcp.analysis.matching import FindingMatcher
from cwac_mcp.analysis.rechecks import RecheckCode, Rechecker, RecheckFailure
from cwac_mcp.analysis.records import FindingRecord, FindingSet, ScanRecord, group_records
from cwac_mcp.model.finding import FindingOutcome
from cwac_mcp.model.urls import split_url

ChangeKind = Literal["new", "fixed", "unchanged", "not_rechecked"]
NEEDS_REVIEW = RecheckFailure(RecheckCode.NEEDS_REVIEW, "it now needs review by a person")


@dataclass(slots=True)
class FindingChange[Source]:
    kind: ChangeKind
    earlier: FindingRecord[Source] | None = None
    """None for a new finding."""
    later: ScanRecord | None = None
    """None for a finding that is fixed or not rechecked."""
    failure: RecheckFailure | None = None
    """Set for a finding that was not rechecked."""


def iterate_changes[Source](earlier: FindingSet[Source], rechecker: Rechecker) -> Iterator[FindingChange[Source]]:
    """Yield a change for each failure in `earlier` and in the scan of `rechecker`.

    A consent dialog's findings are matched across the pages of their origin, since a scan records them on one page.
    The earlier repeats of such a finding on other pages yield no change.
    """
    later = rechecker.findings
    earlier_dialogs = group_records(earlier.list_dialog_findings(), _get_origin)
    later_dialogs = group_records(later.list_dialog_findings(), _get_origin)
    unpaired_dialog_records: list[ScanRecord] = []
    moved_records: dict[int, FindingRecord[Source]] = {}
    """The earlier record on another page that each dialog finding matches, by the row id of the dialog finding."""

    for page_key in dict.fromkeys([*later.list_page_keys(), *earlier.list_page_keys()]):
        origin = split_url(page_key).origin
        earlier_records, later_records = earlier.list_findings(page_key), later.list_findings(page_key)
        pairs = _pair_records(earlier_records, later_records)
        absent_records = _subtract_records(earlier_records, pairs.values())
        pairs |= _pair_records(earlier_dialogs.get(origin, ()), _subtract_records(later_records, pairs))
        for record in later_records:
            if record in pairs:
                yield FindingChange("unchanged", pairs[record], record)
            elif record.finding.is_in_dialog:
                unpaired_dialog_records.append(record)
            else:
                yield FindingChange("new", later=record)

        dialog_pairs = _pair_records(absent_records, later_dialogs.get(origin, ()))
        for record, moved_record in dialog_pairs.items():
            moved_records.setdefault(record.source.row_id, moved_record)
        if absent_records := _subtract_records(absent_records, dialog_pairs.values()):
            reviews = later.list_findings(page_key, FindingOutcome.NEEDS_REVIEW)
            undecided = set(_pair_records(absent_records, reviews).values())
            for absent in absent_records:
                failure = NEEDS_REVIEW if absent in undecided else rechecker.find_failure(absent)
                yield FindingChange("not_rechecked" if failure else "fixed", absent, failure=failure)

    for record in unpaired_dialog_records:
        match = moved_records.get(record.source.row_id)
        yield FindingChange("unchanged" if match else "new", match, record)


def _pair_records[Source](
    earlier: Sequence[FindingRecord[Source]], later: Sequence[ScanRecord]
) -> dict[ScanRecord, FindingRecord[Source]]:
    """Return the record of `earlier` that each of `later` matches, one to one within a rule, viewport and state."""
    if not earlier or not later:
        return {}
    earlier_groups = group_records(earlier, _get_match_group)
    pairs: dict[ScanRecord, FindingRecord[Source]] = {}
    for key, later_group in group_records(later, _get_match_group).items():
        earlier_group = earlier_groups.get(key, [])
        matcher = FindingMatcher([record.fingerprint for record in later_group])
        indexes = matcher.match_all([record.fingerprint for record in earlier_group])
        pairs |= {later_group[later_index]: earlier_group[index] for later_index, index in indexes.items()}
    return pairs


def _get_match_group[Source](record: FindingRecord[Source]) -> Hashable:
    return record.finding.rule.id, record.page.viewport.width, record.page.viewport.height, record.page.state


def _get_origin[Source](record: FindingRecord[Source]) -> str:
    """Return the origin in the page key of `record`, or "" for a key that is only a path."""
    return split_url(record.page_key).origin


def _subtract_records[Source](
    records: Iterable[FindingRecord[Source]], excluded: Iterable[FindingRecord[Source]]
) -> list[FindingRecord[Source]]:
    excluded = set(excluded)
    return [record for record in records if record not in excluded]
