"""Count the ACT examples that we flag, by rule and beside stock axe: python -m benchmarks.act --help"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass

import anyio

from benchmarks.act.cases import Case, find_act_checkout, load_cases, serve_cases
from benchmarks.offline import audit_offline
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from cwac_mcp.results.formats import AXE, parse_wcag_criteria

MIN_TRUE_POSITIVES = 200
MAX_FALSE_POSITIVES = 25


@dataclass
class CaseResult:
    case: Case
    is_flagged_by_axe: bool
    failed_rule_ids: set[str]
    """The ids of the rules that failed with one of the case's criteria."""
    review_rule_ids: set[str]
    error: str


def evaluate_case(case: Case, result: PageResult) -> CaseResult:
    found = [
        (report, finding)
        for report in result.reports
        for finding in report.result.findings
        if case.criteria.intersection(parse_wcag_criteria(finding.rule.tags))
    ]
    failed = [(report, finding) for report, finding in found if finding.is_failure]
    return CaseResult(
        case,
        is_flagged_by_axe=any(
            report.audit == AXE.name and report.viewport == DEFAULT_VIEWPORTS[-1] for report, _ in failed
        ),
        failed_rule_ids={finding.rule.id for _, finding in failed},
        review_rule_ids={finding.rule.id for _, finding in found if finding.question},
        error=str(result.reason or "")
        or "; ".join(report.result.gaps[0].message for report in result.reports if not report.ran),
    )


def format_table_row(label: str, results: list[CaseResult]) -> str:
    cells: list[object] = [label]
    for fails in (True, False):
        group = [result for result in results if result.case.fails == fails]
        cells += [len(group), sum(v.is_flagged_by_axe for v in group), sum(bool(v.failed_rule_ids) for v in group)]
    return "| " + " | ".join(map(str, cells)) + " |"


def print_report(results: list[CaseResult]) -> None:
    by_rule = defaultdict(list)
    for result in results:
        by_rule[result.case.rule].append(result)
    print("| Rule | Failing | axe catches | We catch | Others | axe flags | We flag |\n|---|---|---|---|---|---|---|")
    for rule, group in sorted(by_rule.items(), key=lambda item: (min(item[1][0].case.criteria), item[0])):
        print(format_table_row(f"{' '.join(sorted(group[0].case.criteria))} {group[0].case.rule_name} ({rule})", group))
    print(format_table_row("All", results))


def print_examples(results: list[CaseResult]) -> None:
    """Print each example whose result is wrong, missing, or different from that of axe alone."""
    for result in results:
        case, flagged = result.case, bool(result.failed_rule_ids)
        if flagged != case.fails or flagged != result.is_flagged_by_axe or result.error:
            label = ("caught" if flagged else "missed") if case.fails else ("FALSE ALARM" if flagged else "passed")
            rules = sorted(result.failed_rule_ids) + [f"{rule}?" for rule in sorted(result.review_rule_ids)]
            print(case.rule, case.title, label, *rules, result.error, case.path.rpartition("/")[2][:8])


def main() -> int:
    thorough = [key for key, audit in AUDITS.items() if key == AXE.name or audit.table.columns == AXE.columns]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.act", description="Needs ACT_PATH.")
    parser.add_argument("--rule", nargs="+", help="ACT rule ids, or criteria such as 1.4.3; all by default")
    parser.add_argument("--audit", nargs="+", choices=thorough, help="all that report findings by default")
    parser.add_argument("--examples", action="store_true", help="list the examples that went wrong or differ from axe")
    parser.add_argument("--tabs", type=int, default=3)
    args = parser.parse_args()
    checkout = find_act_checkout()
    if checkout is None:
        parser.error("set ACT_PATH to a checkout of w3c/wcag-act-rules")
    cases = [case for case in load_cases(checkout) if not args.rule or {case.rule, *case.criteria} & set(args.rule)]
    options = AuditOptions(standard="wcag22aa")
    with serve_cases(checkout) as origin:
        jobs = [PageJob(url=origin + case.path, audits=args.audit or thorough, options=options) for case in cases]
        results = list(map(evaluate_case, cases, anyio.run(audit_offline, jobs, args.tabs), strict=True))
    if args.examples:
        print_examples(results)
    print_report(results)
    flagged = [result.case.fails for result in results if result.failed_rule_ids]
    is_full_run = not (args.rule or args.audit)
    return int(is_full_run and (flagged.count(True) < MIN_TRUE_POSITIVES or flagged.count(False) > MAX_FALSE_POSITIVES))


if __name__ == "__main__":
    sys.exit(main())
