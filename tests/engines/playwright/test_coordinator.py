"""The crawl coordinator with a fake worker and no browser."""

import itertools
import random
from dataclasses import replace

import anyio
import pytest

from cwac_mcp.engines.playwright import checkpoints
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from cwac_mcp.model.reasons import CoverageGap, FailureReason, GapCode
from cwac_mcp.security.credentials import Action, build_credentials
from cwac_mcp.workers.interface import WorkerLostError
from tests.support.engine import RULE, EngineScan, FakeWorkerProvider, build_plan, get_path, read_all_rows
from tests.support.hard_sites import build_text_reply


@pytest.fixture
def site_urls(serve):
    """Return the URLs of four real servers, which answer for robots.txt and sitemaps."""
    return [serve({}).url for _ in range(4)]


def load_fake_page(url):
    """Return links, an error page or a redirect, determined by the path of `url`."""
    origin, generator = url.removesuffix(get_path(url)), random.Random(get_path(url))
    kind = generator.random() if get_path(url) != "/" else 1
    if kind < 0.1:
        return PageResult(url, url, "failed", FailureReason.from_http_status(404), 404)
    if kind < 0.25:
        reports = [AuditReport("axe_core_audit", DEFAULT_VIEWPORTS[1], AuditResult())]
        return PageResult(url, f"{origin}/a/{generator.randrange(3)}", "audited", reports=reports)
    return [f"{origin}/{generator.choice('abcde')}/{generator.randrange(20)}" for _ in range(6)]


async def test_rows_do_not_depend_on_completion_order(site_urls, tmp_path):
    plan = build_plan(*site_urls[:2], max_links_per_domain=25)
    providers = [FakeWorkerProvider(load_fake_page, cores=cores, seed=cores, seconds=0.02) for cores in (1, 3, 16)]
    scans = [await EngineScan(tmp_path / str(n), plan).run(provider) for n, provider in enumerate(providers)]
    assert len({tuple(row["url"] for row in scan.get_rows("audit_log")) for scan in scans}) > 1
    assert read_all_rows(scans[0].directory) == read_all_rows(scans[1].directory) == read_all_rows(scans[2].directory)
    assert [len(scans[0].get_audited_paths(site_url)) for site_url in site_urls[:2]] == [25, 25]
    assert providers[2].max_site_concurrency > 3
    assert not any(provider.open_sessions for provider in providers)


@pytest.mark.parametrize("limit", [12, 1])
async def test_repeatedly_resumed_scan_has_rows_of_uninterrupted_scan(site_urls, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(checkpoints, "COMMIT_SECONDS", 0)
    urls = site_urls if limit > 1 else [f"{site_url}{n}" for n in range(15) for site_url in site_urls]
    plan = build_plan(*urls, max_links_per_domain=limit)
    uninterrupted = await EngineScan(tmp_path / "straight", plan).run(FakeWorkerProvider(load_fake_page))
    for pages in range(1, 30, 4):
        await EngineScan(tmp_path / "stopped", plan).run_until(pages, FakeWorkerProvider(load_fake_page, seed=pages))
        with (tmp_path / "stopped" / "axe_core_audit.csv").open("a") as file:
            file.write('a row that was "cut')
    provider = FakeWorkerProvider(load_fake_page)
    resumed = await EngineScan(tmp_path / "stopped", plan).run(provider)
    assert read_all_rows(resumed.directory) == read_all_rows(uninterrupted.directory)
    final_progress = [scan.progress[-1] for scan in (resumed, uninterrupted)]
    assert len({replace(end, sites_not_scanned=frozenset(end.sites_not_scanned)) for end in final_progress}) == 1
    assert len(provider.started) <= len(uninterrupted.get_rows("page_outcomes")) - 29


async def test_slow_sites_do_not_block_fast_site(site_urls, tmp_path):
    scan, *slow_urls, fast_url = None, *site_urls

    async def load_links(url):
        while url in slow_urls and not scan.get_rows("pages_scanned", base_url=fast_url):
            await anyio.sleep(0.05)
        return load_fake_page(url)

    scan = EngineScan(tmp_path, build_plan(*site_urls, max_links_per_domain=5))
    with anyio.fail_after(60):
        await scan.run(FakeWorkerProvider(load_links, cores=1))
    assert scan.get_rows("pages_scanned")[0]["base_url"] == fast_url


async def test_sites_on_one_host_share_its_robots_txt_and_crawl_delay(serve, tmp_path):
    site = serve({"/robots.txt": build_text_reply("User-agent: *\nCrawl-delay: 0.2")})
    provider = FakeWorkerProvider(lambda url: [f"{url}/next"])
    plan = build_plan(f"{site.url}a", f"{site.url}b", max_links_per_domain=2, follow_robots_txt=True)
    await EngineScan(tmp_path, plan).run(provider)
    gaps = [later - earlier for (_, earlier), (_, later) in itertools.pairwise(provider.started)]
    assert len(gaps) == 5  # Each start URL is also loaded once to resolve its redirect.
    assert min(gaps) >= 0.2
    assert site.requests[:2] == [("GET", "/robots.txt"), ("GET", "/sitemap.xml")]
    assert len(set(site.requests)) == len(site.requests)


async def test_retry_after_delays_retry_and_long_delay_blocks_site(site_urls, tmp_path):
    waits = {site_urls[0]: ["2"], f"{site_urls[1]}0": ["3600"]}

    def load_links(url):
        if waits.get(url):
            return PageResult(url, url, "blocked", FailureReason.from_http_status(429), 429, waits[url].pop())
        return []

    provider, pages = FakeWorkerProvider(load_links, cores=1), tuple(f"{site_urls[1]}{n}" for n in range(20))
    scan = await EngineScan(tmp_path, build_plan(site_urls[0], Site(url=site_urls[1], pages=pages))).run(provider)
    first, second = (started_at for url, started_at in provider.started if url == site_urls[0])
    assert second - first >= 2
    assert scan.get_outcomes(site_urls[0]) == {"/": "audited"}
    assert len(scan.get_outcomes(site_urls[1])) == 20
    assert scan.get_outcomes(site_urls[1])["/19"].startswith("blocked: not tried: the host asks, by Retry-After")


async def test_rescan_audits_only_listed_pages(site_urls, tmp_path):
    site = Site(url=site_urls[0], pages=(f"{site_urls[0]}x", f"{site_urls[0]}y"))
    scan = await EngineScan(tmp_path, build_plan(site)).run(FakeWorkerProvider(lambda url: [f"{url}/more"]))
    assert scan.get_outcomes(site_urls[0]) == {"/x": "audited", "/y": "audited"}


async def test_single_pages_have_their_origin_as_base_url_and_share_a_session(site_urls, tmp_path):
    provider, urls = FakeWorkerProvider(lambda url: [], seconds=0.05), [f"{site_urls[0]}{n}" for n in range(6)]
    scan = await EngineScan(tmp_path, build_plan(*urls, max_links_per_domain=1)).run(provider)
    assert {row["base_url"] for row in scan.get_rows("axe_core_audit")} == {site_urls[0].rstrip("/")}
    assert len({row["issue_id"] for row in scan.get_rows("axe_core_audit")}) == 6
    assert [row["base_url"] for row in scan.get_rows("pages_scanned", number_of_pages="1")] == urls
    assert len(provider.running) == 1


async def test_excluded_start_page_is_loaded_for_links(site_urls, tmp_path):
    plan = build_plan(site_urls[0], include=("/docs/*",), exclude=("*/old",))
    provider = FakeWorkerProvider(lambda url: [site_urls[0] + path for path in ("docs/a", "docs/old", "blog")])
    scan = await EngineScan(tmp_path, plan).run(provider)
    assert scan.get_outcomes(site_urls[0]) == {"/": "skipped: left out by include or exclude", "/docs/a": "audited"}


async def test_untested_audit_has_gap_row_and_no_clean_row(site_urls, tmp_path):
    viewport, review_finding = (
        DEFAULT_VIEWPORTS[1],
        Finding(RULE, ElementLocation("//p", "<p>" + "x" * 200), question="Is it?"),
    )
    reports = [
        AuditReport(
            "axe_core_audit",
            viewport,
            AuditResult([review_finding], gaps=[CoverageGap(GapCode.FRAME_NOT_TESTED, "a frame")]),
            ignored=2,
        ),
        AuditReport(
            "reflow_audit", viewport, AuditResult(gaps=[CoverageGap(GapCode.AUDIT_FAILED, "timed out")]), ran=False
        ),
        AuditReport("axe_core_audit", DEFAULT_VIEWPORTS[0], AuditResult([replace(review_finding, question=None)])),
    ]
    provider = FakeWorkerProvider(lambda url: PageResult(url, url, "audited", reports=reports))
    scan = await EngineScan(tmp_path, build_plan(site_urls[0])).run(provider)
    gaps = [(row["audit"], row["kind"], row["count"]) for row in scan.get_rows("coverage_gaps")]
    assert gaps == [
        ("axe_core_audit", "untested", "1"),
        ("axe_core_audit", "ignored", "2"),
        ("reflow_audit", "untested", "1"),
    ]
    assert not scan.get_rows("reflow_audit")
    assert [(row["num_issues"], len(row["html"])) for row in scan.get_rows("axe_core_audit")] == [("0", 0), ("1", 100)]
    assert [(row["num_issues"], row["question"]) for row in scan.get_rows("needs_review")] == [("0", "Is it?")]
    assert [len(row["html"]) for row in scan.get_rows("issue_details")] == [203]


async def test_tasks_are_replays_once_login_session_has_moved_to_another_worker(site_urls, tmp_path):
    provider, replay_flags = FakeWorkerProvider(None), []

    def create_worker(load_links):
        worker = FakeWorkerProvider(load_links)
        run_task = worker.run_task
        worker.run_task = lambda task, on_loaded: replay_flags.append(task.is_replay) or run_task(task, on_loaded)
        return worker

    def replace_worker(url):
        provider.workers = [create_worker(lambda url: [])]
        raise WorkerLostError

    provider.workers = [create_worker(replace_worker)]
    logins = dict([build_credentials(site_urls[0], before=[Action(action="click", selector="button")])])
    await EngineScan(tmp_path, build_plan(site_urls[0], max_links_per_domain=1), logins).run(provider)
    assert replay_flags == [False, True]


async def test_page_that_crashes_every_worker_fails_without_affecting_others(site_urls, tmp_path):
    def load_links(url):
        if url == site_urls[0]:
            raise WorkerLostError
        return []

    scan = await EngineScan(tmp_path, build_plan(*site_urls[:2])).run(FakeWorkerProvider(load_links))
    assert [row["url"] for row in scan.get_rows("page_outcomes", reason_code="browser_failed")] == [site_urls[0]]
    assert scan.get_audited_paths(site_urls[1]) == ["/"]
