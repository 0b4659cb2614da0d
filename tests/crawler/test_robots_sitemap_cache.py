"""robots.txt and sitemaps, over plain HTTP."""

import gzip

import pytest

from cwac_mcp.browser.session_spec import USER_AGENT, SessionSpec
from cwac_mcp.crawler import robots_sitemap_cache
from cwac_mcp.crawler.download import Downloader
from cwac_mcp.crawler.robots_sitemap_cache import RobotsSitemapCache
from cwac_mcp.crawler.sitemaps import MAX_FILES, parse_sitemap
from tests.support.hard_sites import build_redirect, build_sitemap, build_text_reply
from tests.support.sites import Reply

SITE = "https://example.org"


async def retry_once(operation, get_failure):
    result = await operation()
    return await operation() if get_failure(result) else result


async def read_site(site, timeout_seconds=30):
    log = []
    spec = SessionSpec(site_url=site.url)
    cache = RobotsSitemapCache(
        site.origin,
        Downloader(spec, timeout_seconds=timeout_seconds),
        retry_once,
        obeys_robots=False,
        timeout_seconds=timeout_seconds,
        delay_seconds=0,
        log=log.append,
    )
    return await cache.get_robots(), await cache.get_sitemap_pages(), " ".join(log)


@pytest.mark.parametrize(
    ("reply", "allowed"),
    [
        (build_text_reply("User-agent: *\nDisallow: /", 403), True),
        (build_redirect("/robots.txt"), True),
        (build_text_reply("User-agent: CWAC-MCP\nDisallow: /a\nUser-agent: *\nAllow: /"), False),
        (build_text_reply("User-agent: *\nDisallow: /a\nAllow: /a"), True),
        (Reply(gzip.compress(b"User-agent: *\nDisallow: /"), headers={"Content-Encoding": "gzip"}), False),
        (build_text_reply(b"# \xff\nUser-agent: *\rDisallow: /a"), False),
        (build_text_reply("User-agent: *\n" + "#\n" * 250_000 + "Disallow: /a\n" + "#" * 100_000), False),
        (build_text_reply("", 500), False),
        (build_redirect("file:///robots.txt"), False),
    ],
    ids=range(9),
)
async def test_robots_rules_are_applied(serve, reply, allowed):
    site = serve({"/robots.txt": reply})
    robots, _, _ = await read_site(site)
    assert (robots.get_denial(f"{site.origin}/a") is None) == allowed


async def test_robots_timeout_disallows_site(serve):
    robots, _, _ = await read_site(serve({"*": Reply(delay=600)}), timeout_seconds=0.2)
    assert robots.get_denial("/")[1].code == "timeout"


async def test_default_sitemap_is_requested_with_user_agent(serve):
    site = serve(
        {"/sitemap.xml": lambda request: build_sitemap("url", SITE, f"/{request.headers['User-Agent'] == USER_AGENT}")}
    )
    assert (await read_site(site))[1] == [f"{SITE}/True"]


async def test_sitemap_is_truncated_at_decompressed_size(serve, monkeypatch):
    monkeypatch.setattr(robots_sitemap_cache, "MAX_SITEMAP_BYTES", 1 << 20)
    padded = build_sitemap("url", SITE, "/a", "/b").replace("</url>", "</url>" + " " * (2 << 20), 1)
    _, pages, log = await read_site(serve({"/sitemap.xml": gzip.compress(padded.encode())}))
    assert pages == [f"{SITE}/a"]
    assert "limit of 1 MB" in log


async def test_robots_and_sitemap_are_read_again_after_server_error(serve):
    robots_replies = iter([build_text_reply("", 503), build_text_reply("Sitemap: /map")])
    site = serve({"/robots.txt": lambda _: next(robots_replies), "/map": build_sitemap("url", SITE, "/a")})
    assert (await read_site(site))[1] == [f"{SITE}/a"]
    sitemap_replies = iter([build_text_reply("", 502), build_sitemap("url", SITE, "/b")])
    assert (await read_site(serve({"/sitemap.xml": lambda _: next(sitemap_replies)})))[1] == [f"{SITE}/b"]


@pytest.mark.parametrize("reply", [Reply(status=401), Reply("Wait", 202, {"x-amzn-waf-action": "challenge"})])
async def test_refused_sitemap_is_logged_and_ends_search(serve, reply):
    site = serve({"/sitemap.xml": reply})
    assert f"HTTP {reply.status}" in (await read_site(site))[2]
    assert [path for _, path in site.requests] == ["/robots.txt", "/sitemap.xml"]


async def test_recursive_index_stops_at_file_limit(serve):
    site = serve({"*": lambda request: build_sitemap("sitemap", "", f"{request.path}a", f"{request.path}b")})
    assert f"past {MAX_FILES} files" in (await read_site(site))[2]
    assert len(site.requests) == MAX_FILES + 1


@pytest.mark.parametrize(
    "body",
    [
        "\ufeff\n" + build_sitemap("url", SITE, "/a?b=1&amp;c=2#top"),
        f"<urlset><url><loc>\n<![CDATA[{SITE}/a?b=1&c=2]]> </loc><image:image><image:loc>/i</image:loc></image:image>",
        "<urlset><url><loc>/a?b=1&amp;c=2</loc></url><url><loc>file:///etc/hosts</loc></url><url><loc>/cut",
        build_sitemap("url", SITE, "/a?b=1&c=2"),
        f"{SITE}/a?b=1&c=2\r\n\r\n",
    ],
)
def test_parse_sitemap_accepts_malformed_variants(body):
    assert parse_sitemap(body.encode(), f"{SITE}/map").pages == [f"{SITE}/a?b=1&c=2"]


def test_entities_are_not_expanded():
    body = b'<!DOCTYPE a [<!ENTITY e "/a">]><urlset><url><loc>&e;</loc></url></urlset>'
    assert parse_sitemap(body, SITE).pages == []
