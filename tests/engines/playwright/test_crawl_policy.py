"""Soft 404s, duplicates, frames, sitemaps, challenges and unsafe links, in one scan in a real browser."""

import gzip
import itertools
from types import SimpleNamespace

import pytest

from tests.support.engine import EngineScan, build_plan, get_path
from tests.support.hard_sites import build_link_page, build_redirect, build_sitemap, build_text_reply
from tests.support.sites import BAD_IMAGE, Reply, Site, build_page

REQUEST_IDS = itertools.count(1000)
RELATIVE_LINKS = '<a href="news/">News</a> <a href="contact/us">Contact</a>'
NONCE = "9f8e7d6c5b4a3f2e"
SINGLE_PAGE_APPLICATION = build_page(
    """<a href="/one">1</a> <a href="/two">2</a> <a href="/status-codes">3</a> <a href="/dead">4</a><main></main>
    <script>
      const views = {"/": "Home", "/one": "One", "/two": "Two", "/status-codes": "What 404 Not Found means"};
      document.querySelector("main").innerHTML = `<h1>${views[location.pathname] ?? "Seite nicht gefunden"}</h1>`;
    </script>"""
)
UNSAFE_LINKS = {
    f"/items/7/delete?_wpnonce={NONCE}": "<a href='{}'>Go</a>",
    f"/items?nonce={NONCE}": "<a href='{}'>Go</a>",
    "/shop?add-to-cart=12": "<a href='{}'>Go</a>",
    "/items/8": "<a href='{}' data-method='delete'>Go</a>",
    "/items/9": "<a href='{}' data-turbo-method='post'>Go</a>",
    "/items/10": "<a href='{}' hx-delete='/items/10'>Go</a>",
    "/items/11": "<a href='{}' onclick='return confirm(1)'>Go</a>",
    "/handler?id=12": "<a href='{}'><i class='fa fa-trash'></i></a>",
    "/handler?id=13": "<a href='{}' aria-label='Supprimer'>x</a>",
    "/leave": "<a href='{}'>Log out</a>",
}
SAFE_LINKS = """<a href="/items">Items</a> <a href="/help/delete-your-account">Delete account</a>
    <a href="/sql-delete.html">DELETE</a> <a href="/items/14">Show</a>
    <a href="/items/14" data-method="delete">Delete</a> <a href="/items/15/delete">Delete</a>"""


def build_error_page(request):
    body = f"<h1>Page not found</h1><p>{request.path} is missing. Request {next(REQUEST_IDS)}</p>{RELATIVE_LINKS}"
    return build_page(body)


def build_canonical_page(body):
    head = '<link rel="canonical" href="/product">'
    field = '<input type="hidden" value="{}">'
    return lambda request: build_page(
        f"{body}{field.format(request.path)}<script>// {next(REQUEST_IDS)}</script>", head=head
    )


def serve_sitemap(*paths):
    return lambda request: build_sitemap("url", request.server.origin, *paths)


def serve_script_after_failures(request):
    """Fail both loads of the first page job, so that only the scan's own retry gets the script."""
    if request.server.requests.count(("GET", "/app.js")) <= 2:
        return Reply(status=503)
    return Reply("document.body.append('Rendered')", headers={"Content-Type": "text/javascript"})


def serve_xml(body):
    return Reply(body, headers={"Content-Type": "application/xml"})


RSS = "<rss><channel><link>/channel</link><item><title>A</title><link>/listed</link></item></channel></rss>"
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><link href="/channel"/>
    <entry><link rel="edit" href="/channel"/><link href="/listed"/></entry></feed>"""
LISTED = {"/": build_link_page(), "/listed": build_link_page(), "/channel": build_link_page()}
SITEMAP_SITES = {
    "usual_path": LISTED | {"/wp-sitemap.xml": serve_sitemap("/listed")},
    "stale_robots": LISTED
    | {"/robots.txt": build_text_reply("Sitemap: /old.xml"), "/sitemap.xml": serve_sitemap("/listed")},
    "rss_in_robots": LISTED | {"/robots.txt": build_text_reply("Sitemap: /feed"), "/feed": serve_xml(RSS)},
    "link_element": LISTED
    | {"/": build_link_page(head='<link rel="sitemap" href="/map">'), "/map": serve_sitemap("/listed")},
    "atom_link": LISTED
    | {
        "/": build_link_page(head='<link rel="alternate" type="application/atom+xml" href="/feed">'),
        "/feed": serve_xml(ATOM),
    },
}
CHALLENGE_SITES = {
    "aws": {"/": Reply(build_page(BAD_IMAGE), 202, {"x-amzn-waf-action": "challenge"})},
    "cloudflare": {"/": Reply(build_page(BAD_IMAGE), 403, {"CF-Mitigated": "challenge"})},
}
ROUTES = {
    **SITEMAP_SITES,
    **CHALLENGE_SITES,
    "shell": {"/": build_page("<div></div><script src='/app.js'></script>"), "/app.js": Reply(status=503)},
    "recovering_shell": {
        "/": build_page("<div></div><script src='/app.js'></script>"),
        "/app.js": serve_script_after_failures,
    },
    "frames": {
        "/": build_page('<iframe title="Menu" src="/menu/"></iframe>'),
        "/menu/": build_page('<a href="a">A</a><iframe title="Inner" srcdoc="<a href=/b>B</a>"></iframe>'),
        "/menu/a": build_link_page(),
        "/b": build_link_page(),
    },
    "soft_404": {
        "/": build_link_page("/old/", "/gone/page", "/errors"),
        "/errors": build_page("<h1>Page not found</h1><p>How to design this page.</p>"),
        "*": build_error_page,
    },
    "section_404": {
        "/": build_link_page("/shop/1", "/shop/2"),
        "/shop/1": build_link_page(),
        "*": lambda r: build_page("<p>That product does not exist.</p>") if "shop" in r.path else Reply(status=404),
    },
    "catch_all": {"/": build_link_page("/old/", "/gone/page"), "*": build_page(f"<h1>Whoops</h1>{RELATIVE_LINKS}")},
    "application": {"*": SINGLE_PAGE_APPLICATION},
    "duplicates": {
        "/": build_link_page(
            "/product", "/product?ref=a", "/sale/product", "/p/1", "/blue", "/faulty", "/twin-a", "/twin-b"
        ),
        **dict.fromkeys(["/product", "/sale/product", "/p/1"], build_canonical_page("<h1>Red</h1>")),
        "/blue": build_canonical_page("<h1>Blue</h1>"),
        "/faulty": build_canonical_page(f"<h1>Red</h1>{BAD_IMAGE}"),
        **dict.fromkeys(["/twin-a", "/twin-b"], build_link_page()),
    },
    "sitemap_start": {
        "/maps/all.xml.gz": lambda r: gzip.compress(serve_sitemap("/a", "/b/c")(r).encode()),
        "/a": build_link_page("/unlisted"),
        "/b/c": build_link_page(),
    },
    "feed_start": LISTED | {"/feed": serve_xml(RSS)},
    "directory_sitemap": {
        "/docs/": build_link_page(),
        "/docs/a": build_link_page(),
        "/docs/sitemap.xml": serve_sitemap("/docs/a"),
    },
    "redirected_base": {
        "/": build_link_page("/about", "/jobs/", "/jobs/a", "/careers"),
        "/about": build_link_page(),
        "/careers": Reply(status=302, headers={"Location": "/jobs/"}, delay=1),
        "/jobs/": build_link_page("/jobs/a", "/about"),
        "/jobs/a": build_link_page(),
    },
    "unsafe": {
        "/": build_page(
            "".join(markup.format(path) for path, markup in UNSAFE_LINKS.items())
            + f'{SAFE_LINKS}<iframe title="List" srcdoc="<a href=/framed/1/approve>Go</a>"></iframe>'
        ),
        "/robots.txt": build_redirect("/missing"),
        "/missing": Reply(status=404),
        "/sitemap.xml": serve_sitemap("/unsubscribe/ana", "/leave", f"/private?access_token={NONCE}"),
        "*": build_link_page(),
    },
}
START_PATHS = {
    "sitemap_start": ["/maps/all.xml.gz"],
    "feed_start": ["/feed"],
    "directory_sitemap": ["/docs/"],
    "redirected_base": ["/", "/careers"],
}


@pytest.fixture(scope="module")
async def crawl(anyio_backend, tmp_path_factory):
    sites = {name: Site(routes) for name, routes in ROUTES.items()}
    urls = {name: [site.origin + path for path in START_PATHS.get(name, "/")] for name, site in sites.items()}
    plan = build_plan(*itertools.chain(*urls.values()), allow_unsafe_urls=[f"{sites['unsafe'].origin}/items/15/delete"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cwac_mcp.crawler.rate_limiter.BACKOFF_SECONDS", (0, 0))
        scan = await EngineScan(tmp_path_factory.mktemp("policy"), plan).run()

    def get_codes(name):
        rows = scan.get_rows("page_outcomes", base_url=urls[name][0])
        return {get_path(row["url"]): row["reason_code"] for row in rows if row["outcome"] != "audited"}

    yield SimpleNamespace(
        scan=scan,
        sites=sites,
        get_codes=get_codes,
        list_audited=lambda name, index=0: scan.get_audited_paths(urls[name][index]),
        list_requested=lambda name: [path for _, path in sites[name].requests],
    )
    for site in sites.values():
        site.close()


def test_links_in_same_origin_frames_are_followed(crawl):
    assert crawl.list_audited("frames") == ["/", "/b", "/menu/a"]


def test_soft_404_is_skipped_and_article_about_it_is_audited(crawl):
    assert crawl.list_audited("soft_404") == ["/", "/errors"]
    assert crawl.get_codes("soft_404") == dict.fromkeys(["/old/", "/gone/page"], "soft_not_found")
    assert crawl.get_codes("section_404") == {"/shop/2": "soft_not_found"}


def test_catch_all_page_with_unknown_wording_is_audited_once(crawl):
    assert len(crawl.list_audited("catch_all")) == 2
    assert list(crawl.get_codes("catch_all").values()) == ["duplicate"] * 3


def test_routes_of_single_page_application_are_audited(crawl):
    assert crawl.list_audited("application") == ["/", "/one", "/status-codes", "/two"]
    assert crawl.get_codes("application") == {"/dead": "soft_not_found"}


def test_only_equal_content_with_equal_canonical_is_duplicate(crawl):
    codes = crawl.get_codes("duplicates")
    assert list(codes.values()) == ["duplicate"] * 3
    assert set(codes) < {"/product", "/product?ref=a", "/sale/product", "/p/1"}
    assert len(crawl.list_audited("duplicates")) == 6


@pytest.mark.parametrize("name", SITEMAP_SITES)
def test_sitemap_is_found_and_logged(crawl, name):
    assert crawl.list_audited(name) == ["/", "/listed"]
    assert any(line.startswith(f"{crawl.sites[name].origin}: read 1 ") for line in crawl.scan.output)


def test_sitemap_in_base_directory_is_found(crawl):
    assert crawl.list_audited("directory_sitemap") == ["/docs/", "/docs/a"]


def test_discovery_stops_at_first_sitemap_and_ordinary_site_gets_no_probe(crawl):
    assert "/sitemap.txt" not in crawl.list_requested("usual_path")
    assert {path for path in crawl.list_requested("frames") if "sitemap" not in path} <= {
        *ROUTES["frames"],
        "/robots.txt",
        "/favicon.ico",
    }


def test_sitemap_as_start_url_audits_exactly_its_pages(crawl):
    assert crawl.list_audited("sitemap_start") == ["/a", "/b/c"]
    assert "/unlisted" not in crawl.list_requested("sitemap_start")
    assert crawl.list_audited("feed_start") == ["/listed"]


@pytest.mark.parametrize("name", CHALLENGE_SITES)
def test_challenge_header_blocks_page(crawl, name):
    [row] = crawl.scan.get_rows("page_outcomes", base_url=crawl.sites[name].url)
    assert (row["outcome"], row["reason_code"]) == ("blocked", "bot_challenge")
    assert not crawl.scan.get_rows("axe_core_audit", base_url=crawl.sites[name].url)


def test_empty_shell_has_code_of_failed_script(crawl):
    assert crawl.get_codes("shell") == {"/": "server_error"}


def test_empty_shell_is_retried_until_its_script_loads(crawl):
    assert crawl.list_audited("recovering_shell") == ["/"]
    assert crawl.list_requested("recovering_shell").count("/app.js") >= 3


def test_redirected_base_owns_its_target(crawl):
    assert crawl.list_audited("redirected_base", 0) == ["/", "/about"]
    assert crawl.list_audited("redirected_base", 1) == ["/jobs/", "/jobs/a"]


def test_unsafe_links_are_listed_and_never_requested(crawl):
    unsafe_paths = [*UNSAFE_LINKS, "/framed/1/approve", "/unsubscribe/ana"]
    assert not set(unsafe_paths) & set(crawl.list_requested("unsafe"))
    assert crawl.get_codes("unsafe") == {path.replace(NONCE, "[redacted]"): "unsafe_link" for path in unsafe_paths}


def test_safe_and_allowed_links_are_audited(crawl):
    assert crawl.list_audited("unsafe") == [
        "/",
        "/help/delete-your-account",
        "/items",
        "/items/14",
        "/items/15/delete",
        "/private?access_token=[redacted]",
        "/sql-delete.html",
    ]
    assert f"/private?access_token={NONCE}" in crawl.list_requested("unsafe")


def test_token_is_not_written_without_login(crawl):
    written = b"".join(path.read_bytes() for path in crawl.scan.directory.iterdir() if path.is_file())
    assert NONCE.encode() not in written + str(crawl.scan.output).encode()
