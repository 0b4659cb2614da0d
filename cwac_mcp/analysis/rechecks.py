"""The one rule for "rechecked", which comparisons, the build gate, baselines and SARIF share.

A finding is gone only if its page, rule, viewport and part of the page were tested again, or the page itself is gone.
"""

import re
from collections import defaultdict
from enum import StrEnum
from sqlite3 import Row
from typing import Any, NamedTuple

from cwac_mcp.analysis.executed_rules import find_executed_rules
from cwac_mcp.analysis.records import FindingRecord, ScanFindings
from cwac_mcp.engines.cwac.quirks import find_recheck_limit
from cwac_mcp.model.fingerprint import mask_target
from cwac_mcp.model.plan import parse_viewport
from cwac_mcp.model.reasons import FailureCode, GapCode, GapScope
from cwac_mcp.results import formats

_FRAME_STEP = re.compile(rf"/(?:i?frame|object|embed)(?:\[[^\]]*\])?{formats.TARGET_SEPARATOR}")
_ANCESTORS_AND_POSITION = re.compile(r"^.*/(?![^\[]*'\])|\[\d+\]$", re.DOTALL)
_UNCOUNTED_IGNORE_AUDITS = (formats.FOCUS.name, formats.REFLOW.name)
"""These do not record how many findings `ignore` removed."""


class RecheckCode(StrEnum):
    """Why a scan says nothing about a finding that it did not report."""

    PAGE_NOT_VISITED = "page_not_visited"
    PAGE_NOT_AUDITED = "page_not_audited"
    RULE_NOT_RUN = "rule_not_run"
    AUDIT_NOT_RUN = "audit_not_run"
    VIEWPORT_NOT_RUN = "viewport_not_run"
    ENGINE_LIMIT = "engine_limit"
    IGNORED = "ignored"
    COVERAGE_GAP = "coverage_gap"
    NEEDS_REVIEW = "needs_review"


class RecheckFailure(NamedTuple):
    code: RecheckCode
    message: str


class Rechecker:
    """Decides whether the scan of `findings` would have reported a finding of another scan."""

    def __init__(self, findings: ScanFindings) -> None:
        index = findings.index
        self.findings = findings
        self._audit_by_rule = find_executed_rules(index)
        self._viewports = {
            row["id"]: parse_viewport(row["size"]).dimensions for row in index.query("SELECT * FROM viewports")
        }
        self._scanned_sites = {site for (site,) in index.query("SELECT DISTINCT site FROM pages")}
        self._outcomes = {
            findings.compute_key(row["url"]): row
            for row in index.query("SELECT * FROM not_audited ORDER BY is_missing")
        }
        self._gaps: defaultdict[int, list[Row]] = defaultdict(list)
        for gap in index.query("SELECT * FROM gaps"):
            self._gaps[gap["page"]].append(gap)

    def is_page_gone(self, page_key: str) -> bool:
        """Return whether `page_key` gave 404 or 410. A site on which no page loaded may be misconfigured."""
        outcome = self._outcomes.get(page_key)
        return (
            outcome is not None
            and outcome["code"] == FailureCode.NOT_FOUND
            and outcome["site"] in self._scanned_sites
            and not self.findings.get_page_ids(page_key)
        )

    def find_failure(self, record: FindingRecord[Any]) -> RecheckFailure | None:
        """Return why `record` was not rechecked, or None if its absence from this scan means that it is gone."""
        if self.is_page_gone(record.page_key):
            return None
        page_ids, outcome = self.findings.get_page_ids(record.page_key), self._outcomes.get(record.page_key)
        if outcome and (outcome["is_missing"] or not page_ids):
            message = f"the page's outcome was {outcome['outcome']}: {outcome['reason']}"
            return RecheckFailure(RecheckCode.PAGE_NOT_AUDITED, message)
        if not page_ids:
            return RecheckFailure(RecheckCode.PAGE_NOT_VISITED, "the page was not visited")
        if (audit := self._audit_by_rule.get(record.finding.rule.id)) is None:
            return RecheckFailure(RecheckCode.RULE_NOT_RUN, f"the scan did not run the rule {record.finding.rule.id}")
        viewports = self._read_checked_viewports(audit, page_ids)
        if not viewports:
            return RecheckFailure(RecheckCode.AUDIT_NOT_RUN, f"{audit} did not run on the page")
        if (dimensions := record.page.viewport.dimensions) not in viewports:
            return RecheckFailure(RecheckCode.VIEWPORT_NOT_RUN, f"{audit} did not run at {dimensions}")
        settings = self.findings.settings
        is_other_engine = settings.engine == "cwac" and record.settings.engine != "cwac"
        if is_other_engine and (limit := find_recheck_limit(record.fingerprint.target, audit)):
            return RecheckFailure(RecheckCode.ENGINE_LIMIT, limit)
        if settings.selector not in (None, record.settings.selector):
            return RecheckFailure(RecheckCode.IGNORED, f"only {settings.selector} was audited")
        gaps = [gap for page_id in page_ids for gap in self._gaps.get(page_id, ())]
        if self._may_be_ignored(record, audit, gaps):
            return RecheckFailure(RecheckCode.IGNORED, "findings on the page are ignored")
        gap = next((gap for gap in gaps if self._is_in_gap(record, audit, gap)), None)
        return RecheckFailure(RecheckCode.COVERAGE_GAP, f"not tested: {gap['reason']}") if gap else None

    def _read_checked_viewports(self, audit: str, page_ids: list[int]) -> set[str]:
        """Return the dimensions of each viewport at which `audit` ran on one of `page_ids`."""
        query = "SELECT viewport FROM checks WHERE audit = ? AND page = ?"
        rows = (row for page_id in page_ids for row in self.findings.index.query(query, audit, page_id))
        return {self._viewports[row["viewport"]] for row in rows}

    def _may_be_ignored(self, record: FindingRecord[Any], audit: str, gaps: list[Row]) -> bool:
        """Return whether an `ignore` entry that the scan of `record` lacked may hide it."""
        has_ignored_findings = audit in _UNCOUNTED_IGNORE_AUDITS or any(
            gap["code"] == GapCode.IGNORED and gap["audit"] == audit for gap in gaps
        )
        return has_ignored_findings and any(
            entry.rule in (None, record.finding.rule.id) and entry not in record.settings.ignore
            for entry in self.findings.settings.ignore
        )

    def _is_in_gap(self, record: FindingRecord[Any], audit: str, gap: Row) -> bool:
        """Return whether `gap` includes the rule, viewport and element of `record`."""
        if gap["scope"] == GapScope.PAGE:
            return True
        if gap["audit"] != audit or gap["code"] == GapCode.IGNORED:
            return False
        if gap["viewport"] and record.page.viewport.dimensions != self._viewports[gap["viewport"]]:
            return False
        if gap["rules"] and record.finding.rule.id not in gap["rules"].split():
            return False
        return gap["scope"] != GapScope.SUBTREE or _is_in_subtree(record.fingerprint.target, gap)


def _is_in_subtree(target: str, gap: Row) -> bool:
    """Return whether the element at `target` is inside the frame or shadow root of `gap`.

    Only a host's tag and id identify it, since a banner or an advert that moves it must not make a finding fixed.
    """
    if not gap["target"]:
        is_frame_gap = gap["code"] == GapCode.FRAME_NOT_TESTED
        return bool(_FRAME_STEP.search(target)) if is_frame_gap else formats.TARGET_SEPARATOR in target
    element_steps, host_steps = (
        [_ANCESTORS_AND_POSITION.sub("", part) for part in mask_target(path).split(formats.TARGET_SEPARATOR)]
        for path in (target, gap["target"])
    )
    return element_steps[:-1][: len(host_steps)] == host_steps
