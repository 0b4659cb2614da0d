"""The index of a running scan must answer as one that is built from all of its files at once."""

import os
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from cwac_mcp.analysis import live_index
from cwac_mcp.analysis.coverage import compute_site_coverage
from cwac_mcp.analysis.index import open_index
from cwac_mcp.analysis.leaderboards import compute_axe_leaderboard
from cwac_mcp.analysis.listing import Filters, list_results
from cwac_mcp.analysis.summary import compute_full_summary, summarize_scan
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.model.page import AuditReport, AuditResult
from cwac_mcp.model.plan import Site
from cwac_mcp.model.reasons import CoverageGap, FailureCode, GapCode
from cwac_mcp.results import formats
from cwac_mcp.results.rows import PageRowWriter
from cwac_mcp.results.writer import ResultWriter, read_committed_rows, rewrite_tables
from tests.support.results import (
    AXE,
    SITE,
    WIDE,
    add_audit_rows,
    make_audited_page,
    make_failed_page,
    make_finding,
    write_scan,
)

SITES = (SITE, Site(url="http://b.example/", organisation="Agency B"))


class RunningScan:
    def __init__(self, directory, **plan):
        self.scan = write_scan(directory, dict.fromkeys(SITES, ()), "running", **plan)
        self.writer = ResultWriter(directory)
        self._page_count = 0

    def commit_pages(self, site, *results):
        for result in results:
            self._page_count += 1
            PageRowWriter(self.writer, self.scan.plan, AUDITS).add_page(site, result, self._page_count, site.url)
        self.writer.commit()


@pytest.fixture
def ingested_lengths(monkeypatch):
    """The length in bytes of the axe rows that each update of a live index read."""
    lengths, ingest_files = [], live_index.ingest_files

    def record_length(scan, files, db):
        lengths.append(files[AXE].length if AXE in files else 0)
        ingest_files(scan, files, db)

    monkeypatch.setattr(live_index, "ingest_files", record_length)
    return lengths


def create_result(rng, url):
    if rng.random() < 0.25:
        return make_failed_page(
            url, code=rng.choice([FailureCode.NOT_FOUND, FailureCode.FORBIDDEN, FailureCode.TIMEOUT])
        )
    findings = [
        make_finding(
            f'<img class="{rng.choice("abc")}" src="{rng.randrange(4)}.png">',
            rng.choice(["image-alt", "label"]),
            rng.choice(["minor", "critical"]),
            f"/html/body/img[{position}]",
            question=rng.choice([None, None, "Is it decoration?"]),
        )
        for position in range(rng.randrange(5))
    ]
    result = make_audited_page(url, *findings, ignored=rng.randrange(2))
    if rng.random() < 0.2:
        gap = CoverageGap(GapCode.AUDIT_FAILED, "timed out")
        return replace(
            result, reports=[*result.reports, AuditReport("reflow_audit", WIDE[0], AuditResult(gaps=[gap]), ran=False)]
        )
    overflow = rng.choice([0, 30])
    return add_audit_rows(result, "reflow_audit", {"num_issues": int(overflow > 0), "overflow_amount_px": overflow})


def read_query_results(scan):
    """Return what the index says about `scan`, in a form that does not depend on the order of rows."""
    with open_index(scan) as index:
        summary = compute_full_summary(index).model_dump(exclude={"status", "notes"})
        summary["coverage"]["incomplete_sites"].sort(key=str)
        sites = sorted(site.model_dump_json() for site in compute_site_coverage(index))
    rows = [
        sorted(map(str, list_results(scan, filters, 10_000, within_reply=False).results))
        for filters in (Filters(), Filters(impact="critical"), Filters(needs_review=True))
    ]
    return summary, sites, rows, compute_axe_leaderboard(scan)


@pytest.mark.parametrize(("seed", "page_limit"), [(1, 50), (2, 50), (3, 1)])
def test_grown_index_equals_rebuilt_index(tmp_path, seed, page_limit, ingested_lengths):
    rng = random.Random(seed)
    running = RunningScan(tmp_path / "scan", audits=(AXE, "reflow_audit"), max_links_per_domain=page_limit)
    for commit_number in range(8):
        site = rng.choice(SITES)
        urls = [f"{site.url}{commit_number}/{number}" for number in range(3)]
        running.commit_pages(site, *(create_result(rng, url) for url in urls))
        summarize_scan(running.scan)
    running.commit_pages(site, make_failed_page(urls[0], "already audited", "skipped", FailureCode.DUPLICATE))
    rebuilt = replace(running.scan, status="interrupted", reports_dir=tmp_path / "rebuilt")
    assert read_query_results(running.scan) == read_query_results(rebuilt)
    assert max(ingested_lengths) < (tmp_path / "scan" / formats.AXE.file_name).stat().st_size / 2


def test_rewritten_table_forces_rebuild(tmp_path):
    running = RunningScan(tmp_path)
    running.commit_pages(SITE, make_failed_page(f"{SITE.url}a"), make_audited_page(SITE.url))
    assert summarize_scan(running.scan).coverage.pages_failed == 1
    rows = [row for row in read_committed_rows(running.writer, formats.PAGE_OUTCOMES) if row["outcome"] == "audited"]
    running.writer = rewrite_tables(running.writer, {formats.PAGE_OUTCOMES: rows})
    running.commit_pages(SITE, *(make_audited_page(f"{SITE.url}{name}") for name in "bcd"))
    coverage = summarize_scan(running.scan).coverage
    assert (coverage.pages_failed, coverage.pages_audited) == (0, 4)


def test_page_with_rows_in_two_commits_is_counted_once(tmp_path):
    running = RunningScan(tmp_path)
    for expected_issue_count in (1, 2):
        running.commit_pages(SITE, make_audited_page(SITE.url, make_finding("<img>")))
        summary = summarize_scan(running.scan)
        assert (summary.total_issues, summary.top_fixes[0].pages) == (expected_issue_count, 1)


def test_open_index_keeps_its_snapshot_while_scan_grows(tmp_path):
    running = RunningScan(tmp_path)
    running.commit_pages(SITE, make_audited_page(SITE.url, make_finding("<img>")))
    with open_index(running.scan) as index:
        running.commit_pages(SITE, make_audited_page(f"{SITE.url}a", make_finding("<img>")))
        assert (summarize_scan(running.scan).total_issues, compute_full_summary(index).total_issues) == (2, 1)


def test_unwritable_reports_directory_uses_memory(tmp_path):
    running = RunningScan(tmp_path)
    running.commit_pages(SITE, make_audited_page(SITE.url, make_finding("<img>")))
    running.scan.reports_dir.write_text("a file in position of the directory")
    assert summarize_scan(running.scan).total_issues == 1


def test_repeat_is_counted_once_when_two_processes_extend_index(tmp_path):
    running = RunningScan(tmp_path)
    running.commit_pages(SITE, make_audited_page(SITE.url, make_finding("<img>")))
    program = (
        "import pickle, sys; from cwac_mcp.analysis.summary import summarize_scan; "
        "summarize_scan(pickle.load(sys.stdin.buffer))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    subprocess.run([sys.executable, "-c", program], input=pickle.dumps(running.scan), env=environment, check=True)
    running.commit_pages(SITE, make_audited_page(f"{SITE.url}a", make_finding("<img>")))
    [row] = compute_axe_leaderboard(running.scan)
    assert (row.num_issues, row.num_occurrences) == (1, 2)
