"""make bench ARGS="--suite six --repeat 3". With CWAC_PATH set, CWAC crawls first and the rest get its pages."""

import argparse
import os
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

import anyio

from benchmarks.speed import scanners
from benchmarks.speed.scanners import Findings, ScanRun
from benchmarks.speed.suites import SUITES

PAGES_PER_SITE = 10
DEFAULT, AXE_ALONE, STOCK = "ours, default audits", "ours, axe alone", "tuned loop"
OTHER_AUDITS_OFF = {"language_audit": False, "reflow_audit": False, "title_audit": False}
PEERS = ("cwac", "pa11y", "plain", "lean", "tuned", "floor", "thorough")


async def time_suite(
    sites: list[str], pages: list[str] | None, peers: list[str], repeat: int
) -> dict[str, list[ScanRun]]:
    runs: dict[str, list[ScanRun]] = {}
    if pages is None:
        runs["ours, crawling"] = [await scanners.run_cwac_mcp(sites, max_links_per_domain=PAGES_PER_SITE)]
        if "cwac" in peers and os.environ.get("CWAC_PATH"):
            runs["CWAC"] = [await scanners.run_cwac(sites, PAGES_PER_SITE)]
        pages = runs.get("CWAC", runs["ours, crawling"])[0].pages or []
    ours: dict[str, Callable[[], Awaitable[ScanRun]]] = {
        DEFAULT: partial(scanners.run_cwac_mcp, pages),
        AXE_ALONE: partial(scanners.run_cwac_mcp, pages, plugins=OTHER_AUDITS_OFF),
    }
    others: dict[str, tuple[str, Callable[[], Awaitable[ScanRun]]]] = {
        "thorough": ("ours, thorough", partial(scanners.run_cwac_mcp, pages, template="thorough")),
        "pa11y": ("pa11y-ci", partial(scanners.run_pa11y, pages)),
        "plain": ("plain loop", partial(scanners.run_playwright_loop, "plain", pages)),
        "lean": ("lean loop", partial(scanners.run_playwright_loop, "lean", pages)),
        "tuned": (STOCK, partial(scanners.run_playwright_loop, "tuned", pages)),
        "floor": ("floor", partial(scanners.run_playwright_loop, "floor", pages)),
    }
    slow = [others[peer] for peer in others if peer in peers]
    for round_index in range(repeat):  # The slow scanners run once each, spread between our runs.
        for name, scan in [*ours.items(), *slow[round_index::repeat]]:
            runs.setdefault(name, []).append(await scan())
    print(f"{len(pages)} pages, at two viewports")
    return runs


def describe_differences(ours: Findings, theirs: Findings) -> str:
    parts = [
        f"{side} {count} {rule} on {url}"
        for side, extra in (("only ours:", ours - theirs), ("only theirs:", theirs - ours))
        for (url, rule), count in Counter((url, rule) for url, _, rule, _ in extra.elements()).most_common(6)
    ]
    return "".join(f"\n    {part}" for part in parts)


def print_runs(runs: dict[str, list[ScanRun]]) -> None:
    seconds = {name: [run.usage.seconds for run in each] for name, each in runs.items()}
    our_findings = runs[DEFAULT][0].findings or Counter()
    print(f"{'':22}{'seconds':>8}{'range':>14}{'/ default':>11}{'/ axe alone':>13}{'peak MB':>9}  findings")
    for name, times in seconds.items():
        findings = runs[name][0].findings
        if findings is None or name in ("ours, crawling", "ours, thorough"):
            comparison = "not compared"
        else:
            comparison = f"{findings.total()}, " + (
                "the same" if findings == our_findings else f"DIFFERENT{describe_differences(our_findings, findings)}"
            )
        spread = f"{min(times):.1f} to {max(times):.1f}" if len(times) > 1 else "one run"
        ratios = [median(times) / median(seconds[base]) for base in (DEFAULT, AXE_ALONE)]
        peak = max(run.usage.peak_bytes for run in runs[name]) / 1e6
        print(f"{name:22}{median(times):8.1f}{spread:>14}{ratios[0]:11.2f}{ratios[1]:13.2f}{peak:9.0f}  {comparison}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--pages", type=Path, help="time these URLs, one to a line, in place of the suites")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--repeat", type=int, default=3, help="runs of our own scans")
    args = parser.parse_args()
    for suite in [args.pages.name] if args.pages else args.suite:
        print(f"\n{suite}: ", end="", flush=True)
        sites, pages = ([], args.pages.read_text().split()) if args.pages else (SUITES[suite](), None)
        print_runs(await time_suite(sites, pages, args.peers, args.repeat))


anyio.run(main)
