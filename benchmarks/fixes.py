"""The fraction of axe's failures that get a verified fix, by rule.

    ACT_PATH=CHECKOUT python -m benchmarks.fixes act
    python -m benchmarks.fixes pages URLS_FILE [--sample N]

Where a patch needs text, this sends placeholder text in place of an agent's.
"""

import argparse
import asyncio
import random
import sys
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.act.cases import find_act_checkout, load_cases, serve_cases
from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.config.request import AnalyzeRequest
from cwac_mcp.config.settings import Settings, load_settings
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.pages.analyze import analyze_page
from cwac_mcp.pages.page_report import Issue
from cwac_mcp.pages.state import IssueCache
from cwac_mcp.remediation.fix_task import FixTask, run_fix_tasks
from cwac_mcp.remediation.schemas import MAX_ISSUES, Fix, IssueRequest

ACT_TARGET, PAGES_TARGET = 0.90, 0.95


@dataclass
class RemediationClient:
    settings: Settings
    browser: WarmTabPool
    issue_cache: IssueCache
    thorough: bool

    async def list_issues(self, url: str, width: int = 1280, height: int = 800) -> list[Issue]:
        request = AnalyzeRequest(url=url, viewportWidth=width, viewportHeight=height, thorough=self.thorough)
        try:
            return (await analyze_page(request, self.settings, self.browser, self.issue_cache)).report.issues
        except PageError as error:
            print(error, file=sys.stderr)
            return []

    async def get_fixes(self, ids: list[str]) -> list[Fix]:
        fixes = await self._request_fixes([IssueRequest(issueId=one) for one in ids])
        retries = [
            IssueRequest(issueId=fix.issueId, text=_get_placeholder_text(fix))
            for fix in fixes
            if fix.status == "needs_text"
        ]
        return [fix for fix in fixes if fix.status != "needs_text"] + await self._request_fixes(retries)

    async def _request_fixes(self, requests: list[IssueRequest]) -> list[Fix]:
        fixes = []
        for start in range(0, len(requests), MAX_ISSUES):
            asked = [
                (one, self.issue_cache.get_issue(one.issueId or "")) for one in requests[start : start + MAX_ISSUES]
            ]
            entries = [FixTask(*pair) for pair in asked]
            await run_fix_tasks(entries, self.settings, self.browser)
            fixes += [entry.fix for entry in entries]
        return fixes


def _get_placeholder_text(fix: Fix) -> str:
    return "en" if "lang" in fix.rule else "email" if "autocomplete" in fix.rule else "Opening hours of the library"


def _list_ids(issues: list[Issue]) -> list[str]:
    return [element.issueId for issue in issues for element in issue.elements]


async def fix_act_examples(client: RemediationClient, rule_ids: list[str]) -> list[tuple[str, list[Fix]]]:
    """Return the fixes for each failing ACT example of `rule_ids`, or of all rules, that fails one of its criteria."""
    checkout = find_act_checkout() or sys.exit("Set ACT_PATH to a checkout of w3c/wcag-act-rules.")
    results = []
    with serve_cases(checkout) as origin:
        for case in load_cases(checkout):
            if case.fails and (not rule_ids or case.rule in rule_ids):
                issues = await client.list_issues(origin + case.path)
                if ids := _list_ids([issue for issue in issues if case.criteria & set(issue.wcag)]):
                    results.append((f"{case.rule} {case.title}", await client.get_fixes(ids)))
    return results


async def fix_page_issues(
    client: RemediationClient, urls: list[str], sample: int | None
) -> list[tuple[str, list[Fix]]]:
    """Return a fix for each issue of `urls` at the default viewports, or for a random `sample` of that many."""
    found = [
        (url, _list_ids(await client.list_issues(url, size.width, size.height)))
        for url in urls
        for size in DEFAULT_VIEWPORTS
    ]
    all_ids = [one for _, ids in found for one in ids]
    chosen = set(random.Random(0).sample(all_ids, min(sample or len(all_ids), len(all_ids))))
    print(f"{len(chosen)} of {len(all_ids)} issues")
    return [(url, [fix]) for url, ids in found for fix in await client.get_fixes([one for one in ids if one in chosen])]


def print_report(results: list[tuple[str, list[Fix]]], target: float, verbose: bool) -> bool:
    tried, fixed = Counter[str](), Counter[str]()
    for name, fixes in results:
        for rule in {fix.rule for fix in fixes}:
            tried[rule] += 1
            fixed[rule] += all(fix.verified for fix in fixes if fix.rule == rule)
        for fix in fixes:
            if verbose or not fix.verified:
                patch = f"\n    {fix.replaces}\n    {fix.html}" if fix.html else ""
                print(
                    f"{name}: {fix.rule}: {fix.summary} {'' if fix.verified else fix.verification}{patch}",
                    fix.css or "",
                )
    print("\n| Rule | Tried | Verified |\n|---|---|---|")
    for rule, count in sorted(tried.items()):
        print(f"| `{rule}` | {count} | {fixed[rule]} |")
    verified = sum(all(fix.verified for fix in fixes) for _, fixes in results)
    share = verified / max(len(results), 1)
    print(f"\n{verified} of {len(results)} verified: {share:.1%}. The target is {target:.0%}.")
    return share >= target


async def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", choices=["act", "pages"])
    parser.add_argument("urls", nargs="?", type=Path, help="for pages: a file with one URL on each line")
    parser.add_argument("--sample", type=int, help="for pages: try a seeded random sample of the issues")
    parser.add_argument("--rule", nargs="*", default=[], help="for act: only these ACT rules")
    parser.add_argument("--thorough", action="store_true", help="count the added audits' findings too")
    parser.add_argument("--patches", action="store_true", help="print every patch, not only those that failed")
    args, settings = parser.parse_args(), load_settings()
    if args.set == "pages" and not args.urls:
        parser.error("pages needs a file of URLs")
    async with aclosing(WarmTabPool(settings)) as browser:
        client = RemediationClient(settings, browser, IssueCache(), args.thorough)
        if args.set == "act":
            return print_report(await fix_act_examples(client, args.rule), ACT_TARGET, args.patches)
        return print_report(
            await fix_page_issues(client, args.urls.read_text().split(), args.sample), PAGES_TARGET, args.patches
        )


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
