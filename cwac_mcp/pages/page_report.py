"""The replies of `analyze` and `axe_panel_scan`. Their field names are released."""

from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel, Field

from cwac_mcp.model.plan import Impact
from cwac_mcp.replies import truncate_reply

IMPACTS: tuple[Impact, ...] = get_args(Impact)
"""In order of decreasing severity."""


def build_optional_field(description: str) -> Any:
    """Return a field with `description` that is omitted from the reply when it is None."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class IssueElement(BaseModel):
    issueId: str = Field(description="Give it to remediate")
    selector: str = Field(description="CSS, with ' >> ' where it passes into a frame or a shadow root")
    html: str = Field(description="Text from the page")
    detail: str | None = build_optional_field(
        "What is wrong, or the question to answer, if not as for the element before"
    )


class Issue(BaseModel):
    ruleId: str
    title: str
    description: str
    impact: Impact
    wcag: list[str] = Field(description="Criterion numbers, such as 1.1.1")
    helpUrl: str | None = build_optional_field("More about the rule")
    elementsAffected: int = Field(description="The true count, even when elements lists fewer")
    elements: list[IssueElement]


class Totals(BaseModel):
    """Failures, counting each element once for each rule."""

    total: int
    critical: int
    serious: int
    moderate: int
    minor: int

    @classmethod
    def from_issues(cls, issues: Iterable[Issue]) -> Totals:
        counts = dict.fromkeys(IMPACTS, 0)
        for issue in issues:
            counts[issue.impact] += issue.elementsAffected
        return cls.model_validate({"total": sum(counts.values()), **counts})


class PageReport(BaseModel):
    engine: str
    axeVersion: str
    standard: str
    bestPractices: bool
    testUrl: str = Field(description="Where the page ended up")
    totals: Totals
    issues: list[Issue] = Field(description="Failures by rule, the worst first")
    needsReview: list[Issue] = Field(description="What could not be decided. These are not failures, nor passes")
    notTested: list[str] | None = build_optional_field("Audits, frames or rules that did not run. They are not clean")
    ignored: int | None = build_optional_field("Failures that the template's ignore list left out")
    note: str | None = build_optional_field("What this reply left out and how to get it, and anything else to know")


def truncate_report[Report: PageReport](report: Report, continuation_advice: str) -> Report:
    """Return `report` cut to the reply limit, with `continuation_advice` in its note if elements were omitted.

    Each rule keeps its count. A rule with failures lists four elements for each one of a rule that needs review.
    """
    priorities = [(rank, index) for index, issue in enumerate(report.issues) for rank in range(len(issue.elements))]
    priorities += [
        (rank * 4 + 1, index)
        for index, issue in enumerate(report.needsReview, start=len(report.issues))
        for rank in range(len(issue.elements))
    ]
    order = [index for _, index in sorted(priorities)]
    groups = [*report.issues, *report.needsReview]

    def build_reply(count: int) -> Report:
        kept = order[:count]
        truncated = [
            group.model_copy(update={"elements": group.elements[: kept.count(index)]})
            for index, group in enumerate(groups)
        ]
        omission = f"{len(order) - count:,} elements are counted but not listed. {continuation_advice}"
        note = " ".join(filter(None, [report.note, omission if count < len(order) else None])) or None
        issue_count = len(report.issues)
        return report.model_copy(
            update={"issues": truncated[:issue_count], "needsReview": truncated[issue_count:], "note": note}
        )

    return truncate_reply(build_reply, min(len(order), 500))


class PanelTotals(Totals):
    """The figures that the panel shows."""

    automatic: int
    guided: int
    manual: int


class PanelIssue(Issue):
    impact: Impact | None = Field(description="Null for a rule that axe-core does not have")  # type: ignore[assignment]


class PanelReport(PageReport):
    scanType: str
    totals: PanelTotals
    issues: list[PanelIssue] = Field(description="The panel's groups, in its order")  # type: ignore[assignment]
