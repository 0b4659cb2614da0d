"""Summarizes a scan: its issue counts, top fixes and coverage."""

from collections import Counter

from pydantic import BaseModel, Field

from cwac_mcp.analysis.coverage import Coverage, compute_coverage
from cwac_mcp.analysis.fixes import Fix, list_top_fixes
from cwac_mcp.analysis.index import ResultIndex, open_index
from cwac_mcp.analysis.records import IMPACT_WEIGHT_SQL, IMPACT_WEIGHTS
from cwac_mcp.analysis.scan_reply import ScanReply, build_scan_fields, truncate_strings
from cwac_mcp.engines.cwac.quirks import LIMITS_NOTE
from cwac_mcp.model.finding import Rating
from cwac_mcp.model.interface_names import format_name
from cwac_mcp.replies import truncate_reply
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan

LIST_LENGTH = 10


class Violation(BaseModel):
    rule: str
    audit_type: str
    impact: Rating = Field(description="The worst that the rule had")
    help: str
    wcag: list[str]
    count: int
    pages: int
    sites: int


class Measurements(BaseModel):
    rows: int
    pages: int
    mean_smog_grade: float | None = Field(None, exclude_if=lambda value: value is None)
    mean_overflow_px: float | None = Field(None, exclude_if=lambda value: value is None)


class Summary(ScanReply):
    audit_name: str
    total_issues: int = Field(description="Each element, rule and viewport counts once")
    by_audit_type: dict[str, int] = Field(description="Issues, for each audit that finds issues and that ran")
    by_impact: dict[str, int] = Field(description="The reflow and focus indicator audits give no impact: unrated")
    measurements: dict[str, Measurements] = Field(description="The audits that measure, such as language_audit")
    total_rules: int
    top_violations: list[Violation]
    total_fixes: int = Field(description="How many root causes all the issues have")
    issues_in_top_fixes: int
    top_fixes: list[Fix]
    coverage: Coverage


def summarize_scan(scan: Scan) -> Summary:
    """Return the summary of `scan`, truncated to the size limit of a reply."""
    advice = f"{format_name('cwac_get_results')} and {format_name('cwac_generate_report')} have the rest."
    with open_index(scan) as index:
        return index.get_or_compute(Summary, lambda: _compute_short_summary(index, advice), key=advice)


def compute_full_summary(index: ResultIndex) -> Summary:
    """Return the summary of the scan of `index`, with every rule and every reason for missing coverage."""
    by_audit = Counter(dict.fromkeys(index.list_audits(with_issues=True), 0))
    by_impact = Counter({impact: 0 for impact in IMPACT_WEIGHTS if impact != "unrated"})
    for audit, impact, count in index.query(
        "SELECT audit, impact, sum(issues) FROM rule_totals JOIN rules ON id = rule_totals.rule GROUP BY id"
    ):
        by_audit[audit] += count
        by_impact[impact] += count
    violations = [
        Violation(**row, wcag=formats.parse_wcag_criteria(row["tags"].split()))
        for row in index.query(
            f"""SELECT rules.rule, audit AS audit_type, max({IMPACT_WEIGHT_SQL}), impact, help, tags,
                       sum(issues) AS count, sum(pages) AS pages, count(DISTINCT site) AS sites
                FROM rule_totals JOIN rules ON rules.id = rule_totals.rule
                GROUP BY audit, rules.rule ORDER BY count DESC, rules.rule"""
        )
    ]
    fixes = list_top_fixes(index, LIST_LENGTH)
    return Summary(
        **build_scan_fields(index.scan),
        audit_name=index.scan.audit_name,
        total_issues=by_audit.total(),
        by_audit_type=by_audit,
        by_impact=by_impact,
        measurements=_summarize_measurements(index),
        total_rules=len(violations),
        top_violations=violations,
        total_fixes=index.query_value("SELECT count(*) FROM causes"),
        issues_in_top_fixes=sum(fix.issues for fix in fixes),
        top_fixes=fixes,
        coverage=compute_coverage(index),
    )


def _summarize_measurements(index: ResultIndex) -> dict[str, Measurements]:
    return {
        audit: Measurements(
            rows=rows,
            pages=pages,
            mean_smog_grade=mean if audit == formats.LANGUAGE.name else None,
            mean_overflow_px=mean if audit == formats.REFLOW.name else None,
        )
        for audit, rows, pages, mean in index.query(
            "SELECT audit, count(*), count(DISTINCT page), round(avg(figure), 2) FROM measurements GROUP BY audit"
        )
    }


def _compute_short_summary(index: ResultIndex, advice: str) -> Summary:
    """Return the summary within the reply size limit, with `advice` in the note on what was omitted."""
    scan, summary = index.scan, compute_full_summary(index)
    coverage = summary.coverage

    def build_reply(step: int) -> Summary:
        """Return the summary at detail level `step`. The list of fixes is the last to be shortened."""
        fix_count, item_count = min(step, LIST_LENGTH), max(step - LIST_LENGTH, min(step, 3))
        lengths = {
            "root causes": (summary.total_fixes, fix_count),
            "rules": (summary.total_rules, item_count),
            "reasons for what was not tested": (len(coverage.not_tested), item_count),
            "incomplete sites": (len(coverage.incomplete_sites), item_count),
        }
        omitted = ", ".join(f"{total - shown:,} {name}" for name, (total, shown) in lengths.items() if total > shown)
        notes = (
            "" if coverage.pages_audited else "No page was audited, so nothing is known to be clean.",
            LIMITS_NOTE if scan.scan_mode == "cwac" else "",
            f"Left out: {omitted}. {advice}" if omitted else "",
        )
        lists = {name: getattr(coverage, name)[:item_count] for name in ("not_tested", "incomplete_sites")}
        update = {
            "top_violations": summary.top_violations[:item_count],
            "top_fixes": summary.top_fixes[:fix_count],
            "issues_in_top_fixes": sum(fix.issues for fix in summary.top_fixes[:fix_count]),
            "coverage": coverage.model_copy(update=lists),
        }
        return truncate_strings(summary.model_copy(update=update)).model_copy(update=build_scan_fields(scan, *notes))

    return truncate_reply(build_reply, 2 * LIST_LENGTH)
