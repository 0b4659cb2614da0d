"""A resume retries the recorded pages whose cause of failure may have passed."""

import itertools
from pathlib import Path

import pytest

from cwac_mcp.crawler import rate_limiter
from cwac_mcp.model.page import PageResult
from cwac_mcp.model.reasons import CoverageGap, FailureReason, GapCode
from cwac_mcp.results.retryable import find_retryable_pages
from tests.support.engine import EngineScan, FakeWorkerProvider, build_plan, get_path, read_all_rows, read_rows
from tests.support.fake_web import BAD_GATEWAY, FAILED_SCRIPT, REFUSED, FakeWeb, get_site_urls, shorten_retry_delays

SITE_URLS = get_site_urls(2)
FAILURES = {"1": BAD_GATEWAY, "2": FAILED_SCRIPT, "5": REFUSED, "7": FailureReason.from_http_status(404)}


@pytest.fixture
def web(monkeypatch):
    shorten_retry_delays(monkeypatch)
    return FakeWeb(monkeypatch, page_count=14)


def get_failure(url):
    return FAILURES.get(url[-1])


def get_permanent_failure(url):
    return FAILURES["7"] if url.endswith("7") else None


def read_tables(scan_directory):
    """Return every table's rows without the cells that depend on the order of discovery."""
    ignored_columns = ("page_id", "audit_id", "parent_url")
    return {
        path.name: sorted(
            [cell for name, cell in row.items() if name not in ignored_columns] for row in read_rows(path)
        )
        for path in scan_directory.glob("*.csv")
        if path.name != "progress.csv"
    }


@pytest.mark.parametrize("page_limit", [50, 1])
async def test_resume_of_complete_scan_has_tables_of_undisturbed_scan(web, tmp_path, page_limit):
    urls = SITE_URLS if page_limit > 1 else [f"{url}{index}" for url in SITE_URLS for index in range(9)]
    plan = build_plan(*urls, max_links_per_domain=page_limit)
    web.get_failure = get_permanent_failure
    undisturbed = await EngineScan(tmp_path / "undisturbed", plan).run(web.create_provider())
    web.get_failure = get_failure
    scan = EngineScan(tmp_path / "disturbed", plan)
    first_tables = read_all_rows((await scan.run(web.create_provider())).directory)
    assert {url[-1] for _, url in find_retryable_pages(scan.directory)} == {"1", "2", "5"}
    assert read_all_rows((await scan.run(web.create_provider())).directory) == first_tables

    web.get_failure = get_permanent_failure
    web.request_counts.clear()
    await scan.run(web.create_provider())
    assert read_tables(scan.directory) == read_tables(undisturbed.directory)
    assert not find_retryable_pages(scan.directory)
    assert not [url for url in web.request_counts if url.endswith("7")]
    last, expected = scan.progress[-1], undisturbed.progress[-1]
    assert (last.pages_audited, last.pages_not_audited) == (expected.pages_audited, expected.pages_not_audited)
    assert set(last.sites_not_scanned) == set(expected.sites_not_scanned)
    assert len({row["page_id"] for row in scan.get_rows("axe_core_audit")}) == last.pages_audited


async def test_site_whose_start_page_failed_is_crawled_with_undisturbed_sample(web, tmp_path):
    plan = build_plan(*SITE_URLS, max_links_per_domain=8, follow_robots_txt=True)
    undisturbed = await EngineScan(tmp_path / "undisturbed", plan).run(web.create_provider())
    web.get_failure = lambda url: BAD_GATEWAY if url.startswith(SITE_URLS[1]) else None
    scan = await EngineScan(tmp_path / "disturbed", plan).run(web.create_provider())
    assert scan.progress[-1].sites_not_scanned == (SITE_URLS[1],)
    web.get_failure = lambda url: None
    await scan.run(web.create_provider())
    assert read_all_rows(scan.directory) == read_all_rows(undisturbed.directory)
    assert not scan.progress[-1].sites_not_scanned


async def test_retried_pages_do_not_exceed_page_limit(web, tmp_path):
    web.get_failure = lambda url: BAD_GATEWAY if url.endswith(("1", "2", "page")) else None
    scan = await EngineScan(tmp_path, build_plan(SITE_URLS[0], max_links_per_domain=8)).run(web.create_provider())
    audited_paths, failed_urls = (
        scan.get_audited_paths(SITE_URLS[0]),
        {url for _, url in find_retryable_pages(tmp_path)},
    )
    broken_url = f"{SITE_URLS[0]}unlinked/page"
    assert len(audited_paths) == 8
    assert failed_urls > {broken_url}
    web.get_failure = lambda url: BAD_GATEWAY if url == broken_url else None
    for _ in range(2):
        await scan.run(web.create_provider())
        assert scan.get_audited_paths(SITE_URLS[0]) == audited_paths
        assert {row["url"] for row in scan.get_rows("page_outcomes", reason_code="crawl_limit")} == failed_urls - {
            broken_url
        }
        assert [row["url"] for row in scan.get_rows("page_outcomes", outcome="failed")] == [broken_url]


async def test_resume_keeps_rows_of_site_that_is_down_now(web, tmp_path):
    web.get_failure = get_failure
    scan = await EngineScan(tmp_path, build_plan(SITE_URLS[0])).run(web.create_provider())
    tables = read_all_rows(scan.directory)
    web.get_failure = lambda url: REFUSED
    assert read_all_rows((await scan.run(web.create_provider())).directory) == tables


async def test_pages_behind_rate_limit_are_retryable(web, tmp_path, monkeypatch):
    monkeypatch.setattr(rate_limiter, "BACKOFF_SECONDS", (0.01, 0.01))
    urls = [f"{SITE_URLS[0]}{index}" for index in range(30)]
    limited = FailureReason.from_http_status(429)
    provider = FakeWorkerProvider(
        lambda url: [] if get_path(url) == "/0" else PageResult(url, url, "blocked", limited, 429)
    )
    scan = await EngineScan(tmp_path, build_plan(*urls, max_links_per_domain=1)).run(provider)
    assert len(find_retryable_pages(scan.directory)) == 29
    assert len((await scan.run(web.create_provider())).get_rows("page_outcomes", outcome="audited")) == 30


class SimulatedKill(Exception):
    pass


async def test_kill_at_any_rename_of_resume_loses_and_repeats_no_row(web, tmp_path, monkeypatch):
    plan = build_plan(SITE_URLS[0])
    undisturbed = await EngineScan(tmp_path / "undisturbed", plan).run(web.create_provider())
    web.get_failure = lambda url: None if url.endswith("7") else get_failure(url)
    disturbed = await EngineScan(tmp_path / "disturbed", plan).run(web.create_provider())
    web.get_failure = lambda url: None
    replace, remaining_count = Path.replace, 0

    def replace_until_killed(source, target):
        nonlocal remaining_count
        if (remaining_count := remaining_count - 1) < 0:
            raise SimulatedKill
        return replace(source, target)

    for rename_count in itertools.count(0, 2):
        scan = EngineScan(disturbed.directory.copy(tmp_path / str(rename_count)), plan)
        remaining_count = rename_count
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_until_killed)
            try:
                await scan.run(web.create_provider(seconds=0))
                break
            except SimulatedKill:
                pass
        await scan.run(web.create_provider(seconds=0))
        assert read_tables(scan.directory) == read_tables(undisturbed.directory), rename_count
    assert rename_count > 10


async def test_failed_retry_keeps_partial_result(web, tmp_path):
    failures = iter([FAILED_SCRIPT])
    web.get_failure = lambda url: next(failures, BAD_GATEWAY) if get_path(url) == "/1" else None
    plan = build_plan(*(f"{SITE_URLS[0]}{index}" for index in range(3)), max_links_per_domain=1)
    scan = await EngineScan(tmp_path, plan).run(web.create_provider())
    assert web.request_counts[f"{SITE_URLS[0]}1"] > 1
    assert [row["outcome"] for row in scan.get_rows("page_outcomes")] == ["audited"] * 3


@pytest.mark.parametrize("code", [GapCode.CONTENT_MISSING, GapCode.AUDIT_FAILED])
async def test_resume_retries_page_with_incomplete_result(web, tmp_path, code):
    web.get_failure = lambda url: CoverageGap(code, "incomplete") if get_path(url) == "/1" else None
    plan = build_plan(*(f"{SITE_URLS[0]}{index}" for index in range(3)), max_links_per_domain=1)
    scan = await EngineScan(tmp_path, plan).run(web.create_provider())
    assert len(scan.get_rows("coverage_gaps")) == 1
    web.get_failure = lambda url: None
    await scan.run(web.create_provider())
    assert (len(scan.get_rows("page_outcomes")), scan.get_rows("coverage_gaps")) == (3, [])
