"""Audit the same pages with CWAC and with the Playwright engine, and compare each of the seven audits.

    CWAC_PATH=../cwac python benchmarks/parity.py --pages 3 http://localhost:8000/
    python benchmarks/parity.py --results ../cwac/results/DIRECTORY

CWAC goes first, because it picks pages at random. Exits 1 if a header, a title or a reflow verdict differs, or if
SMOG is within 0.5 on fewer than nine pages in ten.
"""

import argparse
import csv
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import anyio

from cwac_mcp.config.settings import load_settings
from cwac_mcp.engines.cwac import engine as cwac
from cwac_mcp.engines.cwac.collector import AUDIT_TABLES
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.engines.playwright import engine as playwright
from cwac_mcp.model.plan import ScanPlan, Site
from cwac_mcp.results import formats
from cwac_mcp.results.cells import unescape

SMOG_TOLERANCE = 0.5
# What must be equal in the rows of one page and viewport.
COMPARISON_KEYS = {
    formats.AXE: lambda rows: Counter((row["id"], row["target"], row["issue_id"]) for row in rows if row["id"]),
    formats.REFLOW: lambda rows: Counter(row["overflows"] for row in rows),
    formats.TITLE: lambda rows: Counter(row["page_title"] for row in rows),
    formats.FOCUS: lambda rows: Counter({"fails" if any(row["num_issues"] != "0" for row in rows) else "passes"}),
    formats.SCREENSHOT: lambda rows: Counter(screenshot=len(rows)),
    formats.ELEMENT: lambda rows: Counter(element=len(rows)),
}


def run_scan(engine, directory, **plan_fields):
    directory.mkdir()
    plan = ScanPlan(audit_name="parity", **plan_fields)
    anyio.run(engine.run, ScanRun("parity", plan, directory, load_settings(), {}, lambda _: None, lambda _: None))
    return directory


def read_rows(directory, table):
    """Return the header, without CWAC's optional sentiment columns, and the rows of `table` in `directory`."""
    if not (directory / table.file_name).exists():
        return None, []
    with (directory / table.file_name).open(encoding=formats.ENCODING, newline="") as file:
        reader = csv.DictReader(file)
        rows = [{name: unescape(cell) for name, cell in row.items()} for row in reader]
        return [name for name in reader.fieldnames or [] if not name.startswith("sentiment_")], rows


def group_by_view(rows):
    views = defaultdict(list)
    for row in rows:
        views[row["url"], row["audit_id"].partition("_")[2]].append(row)
    return views


def compare_rows(table, theirs, ours):
    both = sorted(theirs.keys() & ours.keys())
    keys = {view: (COMPARISON_KEYS[table](theirs[view]), COMPARISON_KEYS[table](ours[view])) for view in both}
    differing = {view: pair for view, pair in keys.items() if pair[0] != pair[1]}
    print(f"  equal on {len(both) - len(differing)} of {len(both)} pages and viewports")
    for view, (left, right) in differing.items():
        print(f"  {' '.join(view)}: CWAC alone {dict(left - right)}, ours alone {dict(right - left)}"[:400])
    return not differing or table not in (formats.REFLOW, formats.TITLE)


def compare_grades(theirs, ours):
    def compute_differences(column):
        both = theirs.keys() & ours.keys()
        return {view[0]: float(ours[view][0][column]) - float(theirs[view][0][column]) for view in sorted(both)}

    smog, flesch_kincaid = compute_differences("smog_gl"), compute_differences("flesch_kincaid_gl")
    outliers = {url: difference for url, difference in smog.items() if abs(difference) > SMOG_TOLERANCE}
    print(f"  SMOG within {SMOG_TOLERANCE} on {len(smog) - len(outliers)} of {len(smog)} pages")
    print(f"  Flesch-Kincaid differs by {sum(flesch_kincaid.values()) / max(1, len(smog)):+.2f} on average")
    for url, difference in outliers.items():
        print(f"  {url}: SMOG {difference:+.2f}")
    return len(outliers) <= len(smog) / 10


def compare_table(table, their_directory, our_directory):
    (their_header, their_rows), (our_header, our_rows) = (
        read_rows(their_directory, table),
        read_rows(our_directory, table),
    )
    same_header = their_header == our_header or None in (their_header, our_header)
    print(f"{table.name}: {'same' if same_header else 'ANOTHER'} header, {len(their_rows)} and {len(our_rows)} rows")
    theirs, ours = group_by_view(their_rows), group_by_view(our_rows)
    agree = compare_grades(theirs, ours) if table == formats.LANGUAGE else compare_rows(table, theirs, ours)
    for view in sorted(theirs.keys() ^ ours.keys()):
        print(f"  {' '.join(view)}: rows from {'CWAC' if view in theirs else 'ours'} alone")
    return same_header and agree


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("urls", nargs="*", help="sites for CWAC to crawl")
    parser.add_argument("--pages", type=int, default=3, help="pages for each site")
    parser.add_argument("--results", type=Path, help="a directory that CWAC wrote, in place of a new run")
    arguments = parser.parse_args()
    if bool(arguments.urls) == bool(arguments.results):
        parser.error("give either sites or --results")
    with tempfile.TemporaryDirectory() as temporary_directory:
        theirs, tables = arguments.results, tuple[formats.Table, ...](AUDIT_TABLES)
        if theirs:
            tables = tuple(table for table in tables if (theirs / table.file_name).exists())
        audits = tuple(table.name for table in tables)
        if not theirs:
            sites = tuple(Site(url=url) for url in arguments.urls)
            theirs = run_scan(
                cwac,
                Path(temporary_directory, "cwac"),
                sites=sites,
                audits=audits,
                max_links_per_domain=arguments.pages,
            )
        pages: dict[str, dict[str, None]] = defaultdict(dict)
        for row in read_rows(theirs, formats.AUDIT_LOG)[1]:
            pages[row["base_url"]][row["url"]] = None
        sites = tuple(Site(url=url, pages=tuple(urls)) for url, urls in pages.items())
        ours = run_scan(
            playwright, Path(temporary_directory, "ours"), sites=sites, audits=audits, max_links_per_domain=0
        )
        agreed = [compare_table(table, theirs, ours) for table in tables]
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
