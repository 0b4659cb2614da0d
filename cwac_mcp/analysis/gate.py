"""The build gate: whether a scan passes, fails or is incomplete."""

from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel, Field

from cwac_mcp.analysis.baseline import EMPTY_BASELINE, Baseline, BaselineMatcher
from cwac_mcp.analysis.coverage import INCOMPLETE_GAPS
from cwac_mcp.analysis.index import ResultIndex, open_index
from cwac_mcp.analysis.records import IMPACT_WEIGHTS
from cwac_mcp.analysis.scan_reply import Issue, create_issue, truncate_strings
from cwac_mcp.model.plan import Impact
from cwac_mcp.model.reasons import FailureCode, is_page_missing
from cwac_mcp.results.directory import Scan

MAX_LISTED_ISSUES = 20
MAX_LISTED_MISSING = 200


class MissingResult(BaseModel):
    """A page, or one audit of a page, that should have run and did not."""

    url: str
    audit: str | None = Field(description="Null if the whole page is affected")
    reason_code: str
    reason: str


class GateResult(BaseModel):
    failed: bool
    incomplete: bool = Field(description="A page or an audit that should have run did not. It goes before failed")
    fail_on: Impact | None
    failing: int = Field(description="Issues at or above fail_on that are not in the baseline")
    below_threshold: int
    known: int | None = Field(description="Issues that are in the baseline. Null without one")
    known_fixed: int | None = Field(description="Entries of the baseline that were rechecked and are gone")
    known_not_rechecked: int | None
    pages_missing: int = Field(description="Pages that make the verdict incomplete")
    pages_not_tested: int = Field(description="Pages that failed or were blocked, with dead and restricted links")
    pages_partly_tested: int = Field(description="Audited pages with a coverage gap of any scope")
    first_missing: list[MissingResult]
    first_failing: list[Issue]


def evaluate_gate(scan: Scan, fail_on: Impact | None, baseline: Baseline | None = None) -> GateResult:
    """Return the gate result for `scan`. Without `fail_on`, any new issue fails if `baseline` is given, else none."""
    threshold = fail_on or ("minor" if baseline else None)
    counts: Counter[str] = Counter()
    first_failing: list[Issue] = []
    with open_index(scan) as index:
        matcher = BaselineMatcher(index, baseline or EMPTY_BASELINE)
        for change in matcher.iterate_changes():
            counts[change.kind] += 1
            if change.kind != "new" or change.later is None or threshold is None:
                continue
            if IMPACT_WEIGHTS[change.later.finding.rule.impact] >= IMPACT_WEIGHTS[threshold]:
                counts["failing"] += 1
                if len(first_failing) < MAX_LISTED_ISSUES:
                    first_failing.append(truncate_strings(create_issue(change.later)))
        missing = list(_iterate_missing_results(index, matcher))
        return GateResult(
            failed=counts["failing"] > 0,
            incomplete=scan.partial or bool(missing),
            fail_on=threshold,
            failing=counts["failing"],
            below_threshold=counts["new"] - counts["failing"],
            known=counts["unchanged"] if baseline else None,
            known_fixed=counts["fixed"] if baseline else None,
            known_not_rechecked=counts["not_rechecked"] if baseline else None,
            pages_missing=len({result.url for result in missing}),
            pages_not_tested=index.query_value("SELECT count(*) FROM not_audited WHERE outcome != 'skipped'"),
            pages_partly_tested=index.query_value("SELECT count(DISTINCT page) FROM gaps WHERE kind = 'untested'"),
            first_missing=[truncate_strings(result) for result in missing[:MAX_LISTED_MISSING]],
            first_failing=first_failing,
        )


def _iterate_missing_results(index: ResultIndex, matcher: BaselineMatcher) -> Iterator[MissingResult]:
    """Yield the missing pages, then the missing audits. A URL in the baseline is known to be a page."""
    for row in index.query("SELECT * FROM not_audited"):
        is_expected = bool(matcher.known_findings.list_findings(matcher.compute_page_key(row["url"])))
        if row["is_missing"] or is_page_missing(row["outcome"], FailureCode(row["code"]), is_expected=is_expected):
            yield MissingResult(url=row["url"], audit=None, reason_code=row["code"], reason=row["reason"])
    for row in index.query(
        f"""SELECT url, iif(scope = 'page', NULL, audit) AS audit, code AS reason_code, min(reason) AS reason
            FROM {INCOMPLETE_GAPS} GROUP BY page, 2, code"""
    ):
        yield MissingResult(**row)
