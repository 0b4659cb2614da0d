"""The crawl policy across a resume and in a rescan, with no browser."""

import json

import pytest

from cwac_mcp.crawler.crawl_queue import MAX_DUPLICATE_ROUTES, MAX_SKIPPED_LINKS
from cwac_mcp.crawler.request_queue import MAX_WINDOW_SIZE
from cwac_mcp.engines.playwright import checkpoints
from cwac_mcp.engines.playwright.crawl_log import read_histories, replay_history
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTaskSet
from cwac_mcp.model.page import AuditReport, AuditResult, CrawlHints, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from tests.support.engine import EngineScan, FakeWorkerProvider, build_plan, read_all_rows
from tests.support.hard_sites import build_sitemap

PATHS = [f"/{number}" for number in range(40)]


def load_page(url):
    """Return one of ten contents, each with its own canonical URL. Every page links to a delete URL."""
    origin, _, name = url.rpartition("/")
    content = str(int(name or 0) % 10)
    hints = CrawlHints(url, (content,), f"{origin}/{content}")
    links = [origin + path for path in (*PATHS, "/unlisted/1/delete")]
    reports = [AuditReport("axe_core_audit", DEFAULT_VIEWPORTS[1], AuditResult())]
    return PageResult(url, url, "audited", status=200, links=links, reports=reports, crawl_hints=hints)


async def test_resume_keeps_duplicates_unsafe_links_and_sitemap_start(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "COMMIT_SECONDS", 0)
    linked, listed = serve({}), serve({"/map.xml": build_sitemap("url", "", *PATHS[:6], *PATHS[10:16])})
    plan = build_plan(linked.url, f"{listed.url}map.xml")
    expected = await EngineScan(tmp_path / "straight", plan).run(FakeWorkerProvider(load_page))
    assert [len(expected.get_audited_paths(site.url)) for site in plan.sites] == [10, 6]
    assert len(expected.get_rows("page_outcomes", reason_code="unsafe_link")) == 1
    for page_count in (2, 7, 12):
        await EngineScan(tmp_path / "resumed", plan).run_until(page_count, FakeWorkerProvider(load_page, seconds=0.03))
    resumed = await EngineScan(tmp_path / "resumed", plan).run(FakeWorkerProvider(load_page))
    assert read_all_rows(resumed.directory) == read_all_rows(expected.directory)


@pytest.mark.parametrize("has_distinct_route", [False, True])
async def test_hash_routes_are_skipped_only_if_all_were_duplicates(serve, tmp_path, has_distinct_route):
    site, route_urls = serve({}), []

    def load_document(url):
        route_urls.extend([url] if "#" in url else [])
        is_distinct = has_distinct_route and route_urls[:1] == [url]
        content = url if is_distinct else url.partition("#")[0]
        links = [f"{site.url}#/icon-{number}" for number in range(60)] + [f"{site.url}about"]
        reports = [AuditReport("axe_core_audit", DEFAULT_VIEWPORTS[1], AuditResult())]
        hints = CrawlHints(url, (content,), content)
        return PageResult(url, url, "audited", status=200, links=links, reports=reports, crawl_hints=hints)

    scan = await EngineScan(tmp_path, build_plan(site.url)).run(FakeWorkerProvider(load_document))
    assert len(scan.get_audited_paths(site.url)) == 2 + has_distinct_route
    assert len(route_urls) == 60 if has_distinct_route else len(route_urls) < MAX_DUPLICATE_ROUTES + MAX_WINDOW_SIZE
    skipped_urls = {row["url"] for row in scan.get_rows("page_outcomes", reason_code="crawler_trap")}
    assert len(skipped_urls - set(route_urls)) == (0 if has_distinct_route else MAX_SKIPPED_LINKS)

    queue = (task_set := CrawlTaskSet(scan.plan, {})).create_queue(task_set.tasks[0])
    replay_history(tmp_path, read_histories(tmp_path)[0], queue)
    assert (queue.completed_count, len(queue.window)) == (len(scan.get_rows("page_outcomes")), 0)


async def test_crawl_log_has_stored_keys(serve, tmp_path):
    await EngineScan(tmp_path, build_plan(serve({}).url)).run(FakeWorkerProvider(lambda url: []))
    page_entry, finish_entry = map(json.loads, (tmp_path / ".crawl.jsonl").read_bytes().splitlines())
    assert finish_entry == {"errand": 0}
    assert " ".join(page_entry) == "errand number step repeat dialogs"
    assert " ".join(page_entry["step"]) == (
        "url final_url outcome trouble halt root links passed_over content_key canonical_key is_sitemap"
    )


async def test_rescan_skips_unsafe_page_but_not_given_url(serve, tmp_path):
    site = serve({})
    given, found = f"{site.url}items/1/delete", f"{site.url}items/2/delete"
    provider = FakeWorkerProvider(lambda url: [])
    scan = await EngineScan(tmp_path, build_plan(Site(url=given, pages=(given, found)))).run(provider)
    assert [url for url, _ in provider.started] == [given]
    assert [row["url"] for row in scan.get_rows("page_outcomes", reason_code="unsafe_link")] == [found]
