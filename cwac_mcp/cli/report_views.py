"""Terminal views of a scan's results."""

from collections.abc import Sequence
from pathlib import Path

from cwac_mcp.analysis.coverage import format_count
from cwac_mcp.analysis.scan_reply import Issue
from cwac_mcp.cli.terminal import print_heading, print_lines, print_table
from cwac_mcp.model.plan import parse_viewport
from cwac_mcp.replies import truncate_text
lazy from cwac_mcp.analysis.baseline import BaselineUpdate
lazy from cwac_mcp.analysis.compare import Comparison
lazy from cwac_mcp.analysis.gate import GateResult
lazy from cwac_mcp.analysis.leaderboards import LeaderboardRow
lazy from cwac_mcp.analysis.listing import Results
lazy from cwac_mcp.analysis.summary import Summary
lazy from cwac_mcp.services.report_service import Report, ScanEvaluation


def show_evaluation(evaluation: ScanEvaluation) -> None:
    if evaluation.summary:
        show_summary(evaluation.summary)
    _show_leaderboard(evaluation.leaderboard)
    if evaluation.verdict:
        _show_verdict(evaluation.verdict)


def show_summary(summary: Summary) -> None:
    coverage = summary.coverage
    impacts = ", ".join(f"{issues:,} {impact}" for impact, issues in summary.by_impact.items() if issues)
    print_lines(f"Scan {summary.scan_id} ({summary.scan_mode}, {summary.status})")
    print_lines(
        f"{format_count(summary.total_issues, 'issue')} on {format_count(coverage.pages_audited, 'audited page')} "
        f"of {format_count(coverage.sites - coverage.sites_not_scanned, 'site')}" + (f": {impacts}" if impacts else "")
    )
    audits = ", ".join(f"{audit} {count:,}" for audit, count in summary.by_audit_type.items())
    print_lines(f"By audit: {audits or 'none'}")
    print_table(
        "Most frequent rules",
        ("Rule", "Impact", "Issues", "Pages"),
        [(rule.rule, rule.impact, rule.count, rule.pages) for rule in summary.top_violations],
    )
    if summary.top_fixes:
        print_heading(
            f"Fix first: these clear {summary.issues_in_top_fixes:,} of {format_count(summary.total_issues, 'issue')}"
        )
    for rank, fix in enumerate(summary.top_fixes, 1):
        reach = f"{format_count(fix.issues, 'issue')} on {format_count(fix.pages, 'page')}"
        print_lines(f"{rank}. {fix.rule} ({fix.impact}): {reach} of {fix.organisation or fix.base_url} [{fix.fix_id}]")
        print_lines(f"Where: {fix.where}", indent=4)
        print_lines(fix.what_to_change, indent=4)
        print_lines(f"Example {fix.example.issueId}: {fix.example.url} {truncate_text(fix.example.html, 80)}", indent=4)
    print_heading("Coverage")
    review = "" if coverage.needs_review is None else f" Items that need review: {coverage.needs_review:,}."
    print_lines(
        f"Pages: {coverage.pages_audited:,} audited ({coverage.pages_partly_tested:,} only in part), "
        f"{coverage.pages_failed:,} failed, {coverage.pages_blocked:,} blocked, {coverage.pages_skipped:,} skipped. "
        f"Issues ignored: {coverage.issues_ignored:,}.{review}"
    )
    print_table(
        "Not tested",
        ("Outcome", "Pages", "Reason", "Example"),
        [
            (" ".join(filter(None, [item.audit, item.outcome])), item.pages, item.reason, item.example_url)
            for item in coverage.not_tested
        ],
    )
    print_table(
        "Sites not fully scanned",
        ("Site", "State", "Reason"),
        [(site.base_url, site.state.replace("_", " "), site.reason) for site in coverage.incomplete_sites],
    )
    _print_notes(summary.notes)


def _show_leaderboard(rows: Sequence[LeaderboardRow]) -> None:
    print_table(
        "Leaderboard (axe issues, worst first)",
        ("Site", "Pages", "Distinct", "Average", "Occurrences a page", ""),
        [
            (
                f"{row.organisation} {row.base_url}",
                row.num_pages_scanned,
                row.num_issues,
                row.average_num_issues_per_page,
                row.occurrences_per_page,
                "provisional" if row.provisional else "",
            )
            for row in rows
        ],
    )


def show_report(report: Report) -> None:
    for path in report.report_files:
        print(path)
    _show_leaderboard(report.leaderboard)
    unranked = f"Not scanned, and so not ranked: {format_count(report.sites_not_scanned, 'site')}."
    _print_notes([*report.notes, unranked] if report.sites_not_scanned else report.notes)


def show_results(results: Results) -> None:
    total = format_count(results.total, "row")
    print_lines(f"{len(results.results):,} of {total} in scan {results.scan_id} ({results.scan_mode})")
    for row in results.results:
        print()
        if isinstance(row, Issue):
            _print_issue(row)
        else:
            print_lines(f"{row.url} at {parse_viewport(row.viewport_size).dimensions}: {row.page_title}")
            for name, value in (row.model_extra or {}).items():
                print_lines(f"{name}: {value}", indent=4)
    _print_notes(results.notes)


def show_comparison(comparison: Comparison) -> None:
    print_lines(f"From {comparison.before_scan_id} to {comparison.after_scan_id}")
    print_lines(", ".join(f"{issues:,} {kind.replace('_', ' ')}" for kind, issues in comparison.counts))
    if unchecked_count := comparison.new_where_not_checked_before:
        print_lines(f"Of the new ones, {unchecked_count:,} were outside the earlier scan's coverage.")
    for kind, total in comparison.counts:
        if issues := getattr(comparison, kind):
            print_heading(f"{kind.replace('_', ' ').capitalize()}: {len(issues)} of {total:,}")
        for issue in issues:
            _print_issue(issue, issue.reason)
    _print_notes(comparison.notes)


def _show_verdict(verdict: GateResult) -> None:
    noun = "issue" if verdict.known is None else "new issue"
    outcome = "Incomplete" if verdict.incomplete else "Failed" if verdict.failed else "Passed"
    print_heading(f"{outcome}: {format_count(verdict.failing, noun)} at or above {verdict.fail_on}")
    for issue in verdict.first_failing:
        _print_issue(issue)
    if remaining_count := verdict.failing - len(verdict.first_failing):
        print_lines(f"And {remaining_count:,} more.")
    if verdict.pages_not_tested:
        print_lines(f"The result excludes {format_count(verdict.pages_not_tested, 'page')} that could not be audited.")
    if verdict.pages_partly_tested:
        print_lines(f"Only partly tested: {format_count(verdict.pages_partly_tested, 'page')}.")
    if verdict.known is not None:
        print_lines(
            f"In the baseline: {verdict.known:,} still there, {verdict.known_fixed:,} fixed, "
            f"{verdict.known_not_rechecked:,} not rechecked."
        )
    print_table(
        f"Should have been tested, and was not: {format_count(verdict.pages_missing, 'page')}",
        ("Page", "Audit", "Reason"),
        [(result.url, result.audit or "all", result.reason) for result in verdict.first_missing],
    )
    if unlisted_count := verdict.pages_missing - len({result.url for result in verdict.first_missing}):
        print_lines(f"And {unlisted_count:,} more, which page_outcomes.csv and coverage_gaps.csv list.")


def format_baseline_update(update: BaselineUpdate, path: Path) -> str:
    """Return a line that says what `update` wrote to the baseline at `path`."""
    retained = f" ({update.retained_count:,} kept because they were not rechecked)" if update.retained_count else ""
    return f"Known issues in {path}: {update.entry_count:,}{retained}"


def _print_issue(issue: Issue, reason: str = "") -> None:
    print_lines(f"{issue.issue_id} {issue.id} ({issue.impact}): {issue.help}")
    location = f"{issue.url} at {parse_viewport(issue.viewport_size).dimensions}"
    print_lines(*filter(None, (location, issue.target, issue.html, issue.message, reason)), indent=4)


def _print_notes(notes: Sequence[str]) -> None:
    if notes:
        print_lines("", *notes)
