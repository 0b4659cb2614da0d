"""One scan, in a real browser, of every kind of hard site together."""

import json
import ssl
from types import SimpleNamespace

import psutil
import pytest
import trustme

from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from cwac_mcp.results import formats
from tests.support import hard_sites as hard
from tests.support import sites as web
from tests.support.engine import EngineScan, build_plan, get_path
from tests.support.hard_pages import AUDITED, HARD_PAGES, HUNG

START_PATHS = {
    "scope": ["/news"],
    "nested_bases": ["/", "/careers", "/v1.2/docs"],
    "start_moves": ["/old"],
    "start_drops_its_slash": ["/docs/"],
    "robots_wildcards": ["/public"],
    "sitemaps": ["/in/"],
}
SITE_BUILDERS = {
    "scope": hard.build_scope_site,
    "nested_bases": hard.build_nested_sites,
    "start_moves": hard.build_start_redirect_site,
    "start_drops_its_slash": hard.build_slash_redirect_site,
    "robots_wildcards": hard.build_robots_wildcard_site,
    "sitemaps": hard.build_sitemap_site,
    "routes": hard.build_hash_route_site,
    "trap": hard.build_trap_site,
    "same_pages": hard.build_duplicate_url_site,
    "start_drops_www": hard.build_www_redirect_site,
    "statuses": hard.build_status_site,
    "texts": hard.build_unusual_text_site,
    "robots_html_404": hard.build_robots_404_site,
    "robots_503": hard.build_robots_503_site,
    "robots_closed": hard.build_robots_disallow_site,
}


def create_self_signed_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture(scope="module")
async def crawl(anyio_backend, tmp_path_factory):
    rejection_times, other_site = [], web.Site({"*": hard.build_link_page("/more")})
    routes = {name: build_routes() for name, build_routes in SITE_BUILDERS.items()} | {
        "inner_redirects": hard.build_inner_redirect_site(other_site.url),
        "challenge 200": hard.build_challenge_site(200),
        "challenge 403": hard.build_challenge_site(403),
        "rate_limited": hard.build_rate_limited_site(rejection_times),
        "forbidden": {"*": web.Reply("No", 403)},
        "dropped": {"*": lambda request: None},
    }
    sites = {name: web.Site(routes) for name, routes in (routes | HARD_PAGES).items()}
    sites["self_signed"] = web.Site({"/": hard.build_link_page()}, tls=create_self_signed_context())
    urls = {name: [site.origin + path for path in START_PATHS.get(name, "/")] for name, site in sites.items()}
    urls["start_drops_www"] = [f"http://www.localhost:{sites['start_drops_www'].server_port}/"]
    plan = build_plan(*(url for bases in urls.values() for url in bases), follow_robots_txt=True)
    scan = EngineScan(tmp_path_factory.mktemp("hard"), plan, settings={"browser_timeout_ms": 10_000})
    existing_processes = set(psutil.Process().children(recursive=True))
    await scan.run()
    yield SimpleNamespace(
        scan=scan,
        sites=sites,
        urls=urls,
        rejection_times=rejection_times,
        other_site=other_site,
        leaked_processes=set(psutil.Process().children(recursive=True)) - existing_processes,
        get_outcomes=lambda name: scan.get_outcomes(urls[name][0]),
        get_audited_paths=lambda name, base=0: scan.get_audited_paths(urls[name][base]),
        get_findings=lambda name: scan.get_rows("axe_core_audit", base_url=urls[name][0], num_issues="1"),
        list_requested=lambda name: [path for _, path in sites[name].requests],
    )
    for site in [*sites.values(), other_site]:
        site.close()


def test_scan_leaks_no_process_and_tables_are_consistent(crawl):
    scan, bases = crawl.scan, {site.url for site in crawl.scan.plan.sites}
    assert crawl.leaked_processes == set()
    assert {row["base_url"] for row in scan.get_rows("page_outcomes")} == bases
    assert all(bool(row["reason"]) != (row["outcome"] == "audited") for row in scan.get_rows("page_outcomes"))
    audited = {row["final_url"] for row in scan.get_rows("page_outcomes", outcome="audited")}
    assert audited == {row["url"] for row in scan.get_rows("axe_core_audit")}
    pages = {row["base_url"]: int(row["number_of_pages"]) for row in scan.get_rows("pages_scanned")}
    assert pages == {base: len(scan.get_audited_paths(base)) for base in bases}
    last = scan.progress[-1]
    assert (last.pages_audited, last.pages_expected) == (len(audited), len(audited))
    assert last.pages_not_audited == len(scan.get_rows("page_outcomes")) - len(audited)
    assert set(last.sites_not_scanned) == {base for base in bases if not pages[base]}
    committed = json.loads((scan.directory / formats.COMMITTED_FILE).read_text())
    assert all(committed[path.name] == path.stat().st_size for path in scan.directory.glob("*.csv"))


@pytest.mark.parametrize("name", AUDITED)
def test_hard_page_is_audited(crawl, name):
    assert crawl.get_outcomes(name)["/"] == "audited"
    assert [row["id"] for row in crawl.get_findings(name)] == ["image-alt"]


@pytest.mark.parametrize("name", HUNG)
def test_hung_page_times_out(crawl, name):
    assert crawl.get_outcomes(name)["/"].startswith("failed: timed out")


def test_paths_match_by_segment(crawl):
    assert crawl.get_outcomes("scope") == {"/news": "audited", "/news/a": "audited"}


def test_each_page_is_audited_once_under_its_most_specific_base(crawl):
    assert crawl.get_audited_paths("nested_bases", 0) == ["/", "/about", "/v1.2/old"]
    assert crawl.get_audited_paths("nested_bases", 1) == ["/careers", "/careers/jobs"]
    assert crawl.get_audited_paths("nested_bases", 2) == ["/v1.2/docs", "/v1.2/docs/a"]


def test_hash_route_is_crawled_and_anchor_is_not(crawl):
    assert crawl.get_audited_paths("routes") == ["/", "/#/two"]
    assert [get_path(row["url"]) for row in crawl.get_findings("routes")] == ["/#/two"]


def test_crawler_trap_is_skipped_with_reason(crawl):
    assert {f"/{name}" for name in "abcde"} < set(crawl.get_audited_paths("trap"))
    [(path, outcome)] = [pair for pair in crawl.get_outcomes("trap").items() if pair[1] != "audited"]
    assert path.startswith("/t/")
    assert outcome == "skipped: crawler trap: each page links one level deeper"


def test_equivalent_urls_are_audited_once(crawl):
    assert [path.partition("?")[0] for path in crawl.get_audited_paths("same_pages")] == ["/", "/a", "/b", "/deep/c"]
    assert "already audited" in crawl.get_outcomes("same_pages")["/alias"]


def test_start_redirect_target_is_crawled_under_given_base_url(crawl):
    assert crawl.get_audited_paths("start_moves") == ["/new/", "/new/a"]
    assert crawl.get_audited_paths("start_drops_its_slash") == ["/docs", "/docs/a"]
    assert crawl.get_audited_paths("start_drops_www") == ["/", "/a"]


def test_inner_redirect_is_recorded_and_does_not_widen_scope(crawl):
    outcomes = crawl.get_outcomes("inner_redirects")
    assert outcomes["/away"] == "skipped: it redirected to another origin"
    assert outcomes["/loop"].startswith("failed: net::ERR_TOO_MANY_REDIRECTS")
    assert crawl.scan.get_rows("page_outcomes", final_url=crawl.other_site.url)
    assert ("GET", "/more") not in crawl.other_site.requests


def test_file_is_skipped_and_error_page_fails(crawl):
    outcomes = crawl.get_outcomes("statuses")
    assert outcomes.pop("/file/7").startswith("skipped: not HTML")
    assert outcomes == {"/": "audited", "/c": "audited", "/b": "failed: HTTP 500", "/gone": "failed: HTTP 404"}
    [row] = crawl.scan.get_rows("unexpected_response_codes", status_code="500")
    assert (get_path(row["parent_url"]), get_path(row["url"])) == ("/", "/b")


def test_robots_txt_is_obeyed(crawl):
    assert crawl.get_audited_paths("robots_html_404") == ["/"]
    assert crawl.get_outcomes("robots_503")["/"].startswith("blocked: robots.txt gave HTTP 503")
    assert crawl.get_outcomes("robots_closed")["/"].startswith("blocked: robots.txt disallows it")
    assert set(crawl.list_requested("robots_503") + crawl.list_requested("robots_closed")) == {"/robots.txt"}
    assert crawl.get_audited_paths("robots_wildcards") == ["/public", "/public/a/drafts"]
    assert crawl.get_outcomes("robots_wildcards")["/public/a/draft"] == "skipped: robots.txt disallows it"
    assert "/public/a/draft" not in crawl.list_requested("robots_wildcards")


def test_allowed_pages_of_sitemaps_join_the_crawl(crawl):
    assert crawl.get_audited_paths("sitemaps") == ["/in/", "/in/a", "/in/b"]
    assert crawl.list_requested("sitemaps").count("/index.xml") == 1
    assert any("missing.xml was not read: HTTP 404" in line for line in crawl.scan.output)


def test_invalid_certificate_reason_names_ignore_https_errors(crawl):
    assert "ignore_https_errors" in crawl.get_outcomes("self_signed")["/"]


@pytest.mark.parametrize(("name", "page_count"), [("challenge 200", 1), ("challenge 403", 1), ("rate_limited", 5)])
def test_blocking_site_is_halted_and_keeps_audited_pages(crawl, name, page_count):
    assert len(crawl.get_audited_paths(name)) == len(crawl.get_findings(name)) == page_count
    assert {outcome.partition(":")[0] for outcome in crawl.get_outcomes(name).values()} == {"audited", "blocked"}
    assert len(crawl.get_outcomes(name)) < len(crawl.sites[name].routes)
    assert len(crawl.list_requested(name)) < 30
    assert bool(crawl.scan.get_rows("anti_bot", domain=crawl.sites[name].origin[7:])) == name.startswith("challenge")


def test_backoff_is_at_least_retry_after(crawl):
    assert crawl.rejection_times[-1] - crawl.rejection_times[0] >= 2


def test_site_with_no_page_has_failure_reason(crawl):
    assert crawl.get_outcomes("forbidden") == {"/": "failed: HTTP 403"}
    assert crawl.get_outcomes("dropped")["/"].startswith("failed: robots.txt could not be fetched")


def test_unusual_text_is_preserved_and_formulas_are_escaped(crawl):
    rows = {get_path(row["url"]): row for row in crawl.get_findings("texts")}
    assert [rows[f"/{n}"]["page_title"] for n in range(len(hard.TITLES))] == hard.TITLES
    assert (rows["/sjis"]["page_title"], rows["/odd"]["page_title"]) == ("日本語", "a\ufffdb")
    assert rows["/odd"]["html"].startswith('<img src="x" id="=\ufffd')
    assert b",'=1+1," in (crawl.scan.directory / "axe_core_audit.csv").read_bytes()


async def test_tables_and_screenshots_with_ignore_https_errors(serve, tmp_path):
    routes = hard.build_count_site() | {"/b": web.build_page(web.BAD_IMAGE * 2), "/c": web.build_page("<p>Clean</p>")}
    site = serve(routes, tls=create_self_signed_context())
    site.routes["/robots.txt"] = hard.build_text_reply("User-agent: *\nDisallow: /no\nSitemap: /map")
    site.routes["/map"] = hard.build_sitemap("url", site.origin, "/c", "/no")
    plan = build_plan(
        Site(url=site.url, organisation="Org", sector="Sector"),
        audits=("axe_core_audit", "title_audit", "reflow_audit", "screenshot_audit"),
        viewports=DEFAULT_VIEWPORTS,
        ignore_https_errors=True,
        follow_robots_txt=True,
    )
    scan = await EngineScan(tmp_path, plan).run()
    assert scan.get_audited_paths(site.url) == ["/", "/a", "/b", "/c"]
    merged = scan.get_rows("axe_core_audit_template_aware", id="image-alt")
    assert [(row["num_pages"], row["num_issues"]) for row in merged] == [("3", "6")] * 2
    clean = scan.get_rows("axe_core_audit", url=f"{site.origin}/c")
    assert [(row["num_issues"], row["description"]) for row in clean] == [("0", "No issues found")] * 2
    first = scan.get_rows("axe_core_audit", url=site.url, audit_id="1_small")[0]
    assert first["issue_id"] == formats.compute_issue_id(
        site.url, "image-alt", web.BAD_IMAGE, "{'width': 320, 'height': 450}"
    )
    assert (first["organisation"], first["sector"], first["audit_type"]) == ("Org", "Sector", "AxeCoreAudit")
    assert len(scan.get_rows("issue_details")) == 12
    assert [len(scan.get_rows(name)) for name in ("title_audit", "reflow_audit")] == [8, 4]
    screenshots = [tmp_path / "screenshots" / row["screenshot"] for row in scan.get_rows("screenshot_audit")]
    assert [screenshot.read_bytes()[:4] for screenshot in screenshots] == [b"\x89PNG"] * 8


async def test_scan_with_no_audited_page_fails_with_reason_for_each_url(serve, tmp_path):
    forbidden, dropped = serve({"*": web.Reply("No", 403)}), serve({"*": lambda request: None})
    scan = EngineScan(tmp_path, build_plan(forbidden.url, dropped.url))
    with pytest.raises(ScanFailedError, match=r"No page was audited.*HTTP 403"):
        await scan.run()
    assert scan.get_outcomes(forbidden.url) == {"/": "failed: HTTP 403"}
    assert "ERR_EMPTY_RESPONSE" in scan.get_outcomes(dropped.url)["/"]
    assert not (tmp_path / "axe_core_audit.csv").exists()
