"""Retries and outages during a scan, on a fake web."""

import math

import anyio
import pytest

from cwac_mcp.engines.interface import ScanInterruptedError
from cwac_mcp.engines.playwright import outages, retries
from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.services.scan_process import _classify_error
from cwac_mcp.workers import scheduler
from tests.support.engine import EngineScan, build_plan, get_path, read_all_rows
from tests.support.fake_web import BAD_GATEWAY, FAILED_SCRIPT, REFUSED, FakeWeb, get_site_urls, shorten_retry_delays

TIMED_OUT = FailureReason(FailureCode.TIMEOUT, "timed out")
EMPTY_PAGE = FailureReason(FailureCode.EMPTY_PAGE, "an empty shell")
OUTAGE_FAILURE_LIMIT = 10
"""More than the retries of one request, so only a scan that waits and probes outlasts the outage."""
(SITE_URL,) = get_site_urls(1)


@pytest.fixture
def web(monkeypatch):
    shorten_retry_delays(monkeypatch)
    return FakeWeb(monkeypatch)


@pytest.fixture
def run_scan(web, tmp_path):
    async def run_named_scan(name, site_count, page_count=6):
        plan = build_plan(*get_site_urls(site_count), max_links_per_domain=page_count, follow_robots_txt=True)
        return await EngineScan(tmp_path / name, plan).run(web.create_provider(cores=8, seconds=0))

    return run_named_scan


@pytest.mark.parametrize(
    ("site_count", "page_count", "after_request_count", "reason"),
    [(100, 3, 200, REFUSED), (8, 6, 30, BAD_GATEWAY), (8, 6, 30, TIMED_OUT), (8, 3, 0, REFUSED), (1, 20, 9, REFUSED)],
)
async def test_scan_through_outage_has_rows_of_undisturbed_scan(
    web, run_scan, site_count, page_count, after_request_count, reason
):
    undisturbed = await run_scan("undisturbed", site_count, page_count)
    failure_counts = web.schedule_outage(after_request_count, OUTAGE_FAILURE_LIMIT, reason)
    disturbed = await run_scan("disturbed", site_count, page_count)
    assert max(failure_counts.values()) == OUTAGE_FAILURE_LIMIT
    assert read_all_rows(disturbed.directory) == read_all_rows(undisturbed.directory)
    assert len(disturbed.get_rows("audit_log")) == site_count * page_count


@pytest.mark.parametrize("symptom", [EMPTY_PAGE, FAILED_SCRIPT, CoverageGap(GapCode.AUDIT_FAILED, "the reload failed")])
async def test_page_that_outage_cuts_short_is_loaded_again(web, run_scan, symptom):
    undisturbed = await run_scan("undisturbed", 1)
    failure_counts = web.schedule_outage(3, OUTAGE_FAILURE_LIMIT)
    get_outage_failure = web.get_failure
    web.get_failure = lambda url: get_outage_failure(url) and (symptom if failure_counts.total() == 1 else REFUSED)
    assert read_all_rows((await run_scan("disturbed", 1)).directory) == read_all_rows(undisturbed.directory)
    assert max(failure_counts.values()) == OUTAGE_FAILURE_LIMIT


async def test_outage_of_some_sites_loses_no_page(web, run_scan):
    undisturbed = await run_scan("undisturbed", 6, 20)
    affected_urls = tuple(get_site_urls(3))
    failure_counts = web.schedule_outage(
        70, OUTAGE_FAILURE_LIMIT, is_affected=lambda url: url.startswith(affected_urls)
    )
    disturbed = await run_scan("disturbed", 6, 20)
    assert max(failure_counts.values()) == OUTAGE_FAILURE_LIMIT
    assert read_all_rows(disturbed.directory) == read_all_rows(undisturbed.directory)


@pytest.mark.parametrize(("site_count", "after_request_count"), [(12, 40), (1, 5), (6, 0)])
async def test_lasting_outage_interrupts_scan_and_records_no_failure(
    web, run_scan, tmp_path, monkeypatch, site_count, after_request_count
):
    undisturbed = await run_scan("undisturbed", site_count)
    monkeypatch.setattr(outages, "OUTAGE_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(outages, "RESUME_TIMEOUT_SECONDS", 0.1)
    web.schedule_outage(after_request_count, math.inf)
    for _ in ("scan", "resume during the outage"):
        with pytest.raises(ScanInterruptedError) as raised:
            await run_scan("disturbed", site_count)
        assert _classify_error(raised.value)[0] == "interrupted"
        assert {row["outcome"] for row in EngineScan(tmp_path / "disturbed", None).get_rows("page_outcomes")} <= {
            "audited"
        }
    web.get_failure = lambda url: None
    assert read_all_rows((await run_scan("disturbed", site_count)).directory) == read_all_rows(undisturbed.directory)


@pytest.mark.parametrize("failure", [BAD_GATEWAY, TIMED_OUT, FAILED_SCRIPT])
async def test_first_request_for_each_url_fails_and_sample_is_unchanged(web, run_scan, failure):
    undisturbed = await run_scan("undisturbed", 2, 12)
    web.request_counts.clear()
    web.get_failure = lambda url: failure if web.request_counts[url] == 1 else None
    assert read_all_rows((await run_scan("disturbed", 2, 12)).directory) == read_all_rows(undisturbed.directory)
    assert web.request_counts[f"{SITE_URL}sitemap.xml"] == (1 if failure is FAILED_SCRIPT else 2)


@pytest.mark.parametrize(
    ("failure", "attempt_count"), [(BAD_GATEWAY, 3), (TIMED_OUT, 2), (FAILED_SCRIPT, 2), (EMPTY_PAGE, 1)]
)
async def test_permanently_broken_page_is_recorded_without_outage_wait(web, run_scan, failure, attempt_count):
    broken_url = f"{SITE_URL}unlinked/page"
    web.get_failure = lambda url: failure if url == broken_url else None
    scan = await run_scan("scan", 1)
    table = "coverage_gaps" if failure is FAILED_SCRIPT else "page_outcomes"
    assert [row["reason_code"] for row in scan.get_rows(table, url=broken_url)] == [failure.code]
    assert web.request_counts[broken_url] == attempt_count
    assert web.request_counts[SITE_URL] <= 1 + attempt_count  # At most one probe after each attempt.


async def test_probe_has_own_session_with_headers_and_no_other_login(web, tmp_path):
    web.get_failure = lambda url: BAD_GATEWAY if url.endswith("page") else None
    login = Credentials(url=SITE_URL, headers={"X-Access": "header-value"}, username="user", password="password-value")
    provider, tasks = web.create_provider(), []
    run_task = provider.run_task
    provider.run_task = lambda task, on_loaded: tasks.append(task) or run_task(task, on_loaded)
    await EngineScan(tmp_path, build_plan(SITE_URL, max_links_per_domain=6), {SITE_URL: login}).run(provider)
    probes = [task for task in tasks if task.session_id != tasks[0].session_id]
    assert len({task.session_id for task in probes}) == len(probes) > 0
    assert {task.spec.login.needs for task in probes} == {("headers",)}


async def test_dead_link_is_requested_once(web, run_scan):
    web.get_failure = lambda url: FailureReason.from_http_status(404) if url.endswith("page") else None
    await run_scan("scan", 1)
    assert set(web.request_counts.values()) == {1}


async def test_site_whose_every_page_has_failed_resource_stops_being_retried(web, tmp_path):
    web.get_failure = lambda url: FAILED_SCRIPT
    urls = [f"{SITE_URL}{index}" for index in range(60)]
    await EngineScan(tmp_path, build_plan(*urls, max_links_per_domain=1)).run(web.create_provider())
    assert [web.request_counts[url] for url in urls[-20:]] == [1] * 20


@pytest.mark.parametrize("site_count", [1, outages.OUTAGE_ORIGIN_COUNT - 1])
async def test_few_sites_that_never_respond_fail_without_outage_wait(web, run_scan, site_count):
    web.get_failure = lambda url: REFUSED
    with pytest.raises(ScanFailedError):
        await run_scan("scan", site_count)
    assert set(web.request_counts.values()) == {1 + len(retries.RETRY_DELAYS_SECONDS)}


async def test_many_dead_sites_beside_live_one_are_no_outage(web, run_scan):
    web.get_failure = lambda url: None if url.startswith(SITE_URL) else REFUSED
    scan = await run_scan("scan", 12)
    assert set(scan.progress[-1].sites_not_scanned) == set(get_site_urls(12)[1:])


@pytest.mark.parametrize("live_count", [1, 20])
async def test_dead_sites_at_head_of_list_are_no_outage(web, tmp_path, monkeypatch, live_count):
    monkeypatch.setattr(scheduler, "SITES_PER_TAB", 1)  # So that the dead sites fill the scheduler.
    urls = get_site_urls(12 + live_count)
    dead_urls = tuple(urls[:12])
    web.get_failure = lambda url: REFUSED if url.startswith(dead_urls) else None
    scan = EngineScan(tmp_path, build_plan(*urls, max_links_per_domain=2))
    for _ in ("scan", "resume"):
        with anyio.fail_after(outages.OUTAGE_TIMEOUT_SECONDS / 2):
            await scan.run(web.create_provider(cores=1, seconds=0))
        assert set(scan.progress[-1].sites_not_scanned) == set(dead_urls)
        assert scan.progress[-1].pages_audited == 2 * live_count


async def test_site_that_stays_down_beside_live_one_is_halted_and_resumes(web, run_scan, monkeypatch):
    monkeypatch.setattr(outages, "SITE_TIMEOUT_SECONDS", 0.2)
    web.get_failure = lambda url: (
        REFUSED
        if url.startswith(SITE_URL) and sum(key.startswith(SITE_URL) for key in web.request_counts) > 6
        else None
    )
    scan = await run_scan("scan", 2, 30)
    assert 1 <= len(scan.get_rows("page_outcomes", reason_code=REFUSED.code)) <= 8
    assert len(scan.get_audited_paths(get_site_urls(2)[1])) == 30
    web.get_failure = lambda url: None
    scan = await run_scan("scan", 2, 30)
    assert list(scan.get_outcomes(SITE_URL).values()) == ["audited"] * 30


async def test_page_that_overlaps_process_suspension_is_loaded_again(web, run_scan, monkeypatch):
    monkeypatch.setattr(retries, "NO_RETRY_PENALTY", 0)
    clock_offset, get_time = 0, scheduler.time.time
    monkeypatch.setattr(scheduler.time, "time", lambda: get_time() + clock_offset)

    def get_failure(url):
        nonlocal clock_offset
        if get_path(url) == "/" and not clock_offset:
            clock_offset = 40
            return TIMED_OUT
        return None

    web.get_failure = get_failure
    assert (await run_scan("scan", 1)).get_outcomes(SITE_URL)["/"] == "audited"
