"""A failed resource that the page needs is retried, and is then a gap. Other failures are not."""

import pytest

from cwac_mcp.browser.loading.request_roles import RequestRole, classify_request
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import GapCode
from tests.support.loading import (
    ARTICLE,
    NO_ANSWER,
    build_site,
    get_gap_codes,
    has_late_link,
    load_sites,
    shorten_limits,
)
from tests.support.sites import Reply

BUNDLE = "<script src='/app.js'></script>"
STYLESHEET = "<link rel='stylesheet' href='/site.css'>"
FRAME = "<iframe src='/frame'></iframe>"
FETCH = "fetch('/data').then((response) => response.ok && render())"
UNAVAILABLE = Reply("Unavailable", 503)


def drop_connection(_request):
    return None


def fail_once(failure, body):
    replies = iter([failure])
    return lambda _request: next(replies, body)


def count_loads(requests):
    return requests.count(("GET", "/"))


async def test_required_resource_that_fails_twice_is_a_gap(chromium, serve, monkeypatch):
    shorten_limits(monkeypatch, required=2)
    cdn = serve({"*": Reply("<!doctype html><p>Unavailable", 503, {"Content-Type": "text/html"})}).url
    sites = {
        "bundle 503": build_site("", "", after=BUNDLE, app_js=UNAVAILABLE),
        "bundle unanswered": build_site("", ARTICLE, after=BUNDLE, app_js=NO_ANSWER),
        "stylesheet 503": build_site("", ARTICLE, head=STYLESHEET, site_css=UNAVAILABLE),
        "API 500": build_site(FETCH, ARTICLE, data=Reply("", 500)),
        "API 429": build_site(FETCH, data=Reply("", 429)),
        "API drops the connection": build_site(FETCH, "", data=drop_connection),
        "API unanswered": build_site(FETCH, data=NO_ANSWER),
        "frame 503": build_site("", ARTICLE, after=FRAME, frame=UNAVAILABLE),
        "frame 429 with no body": build_site("", ARTICLE, after=FRAME, frame=Reply("", 429)),
        "frame unanswered": build_site("", ARTICLE, after=FRAME, frame=NO_ANSWER),
        "nested frame 500": build_site("", ARTICLE, after=FRAME, frame="<iframe src='/a'></iframe>", a=Reply("", 500)),
        "bundle on a CDN": build_site("", after=f"<script src='{cdn}app.js'></script>"),
        "stylesheet on a CDN": build_site("", ARTICLE, head=f"<link rel='stylesheet' href='{cdn}site.css'>"),
    }
    results, requests = await load_sites(chromium, sites, viewports=DEFAULT_VIEWPORTS)
    actual = {name: (get_gap_codes(results[name]), count_loads(requests[name])) for name in sites}
    assert actual == {name: ([GapCode.RESOURCE_FAILED], 2) for name in sites}


async def test_transient_failure_is_no_gap(chromium):
    retrying = "(function load() { fetch('/data').then((r) => r.ok ? render() : setTimeout(load, 200)) })()"
    sites = {
        "API takes 12 s": build_site(
            "fetch('/data').then(() => setTimeout(render, 500))", "<h2>News</h2>", data=Reply(delay=12)
        ),
        "bundle": build_site("", "", after=BUNDLE, app_js=fail_once(UNAVAILABLE, "render()")),
        "empty shell": {"/": BUNDLE, "/app.js": fail_once(UNAVAILABLE, "document.write('<a href=/late>Late</a>')")},
        "frame": build_site("render()", after=FRAME, frame=fail_once(UNAVAILABLE, "Hello")),
        "the page's own retry": build_site(retrying, data=fail_once(UNAVAILABLE, "")),
    }
    results, requests = await load_sites(chromium, sites)
    actual = {name: (has_late_link(result), get_gap_codes(result)) for name, result in results.items()}
    assert actual == dict.fromkeys(sites, (True, []))
    assert count_loads(requests["the page's own retry"]) == 1


async def test_failures_that_do_not_change_the_page_are_no_gap(chromium, serve):
    other = serve({"*": UNAVAILABLE, "/gone.css": Reply("<!doctype html>", 404, {"Content-Type": "text/html"})}).url
    policy = "<meta http-equiv='Content-Security-Policy' content=\"style-src 'none'; connect-src 'none'\">"
    sites = {
        "trackers and adverts": build_site(
            f"fetch('/collect', {{ method: 'POST' }}); fetch('{other}hit')",
            f"{ARTICLE}<div id='ad'></div>",
            after=f"<script src='{other}w.js'></script><script src='/analytics.js'></script>",
            collect=UNAVAILABLE,
            analytics_js=UNAVAILABLE,
        ),
        "401 and 404": build_site("fetch('/me')", ARTICLE, head=STYLESHEET, after=BUNDLE, me=Reply("", 401)),
        "hidden, missing and third-party frames": build_site(
            "Array.prototype.toJSON = () => 'An old library adds this'",
            ARTICLE,
            after=f"""<iframe src='/frame' hidden></iframe><iframe src='/frame' width=1 height=1 frameborder=0></iframe>
                <iframe src='/gone'></iframe><iframe src='{other}frame'></iframe>""",
            frame=UNAVAILABLE,
            gone=Reply("", 404),
        ),
        "404 from a CDN": build_site("", ARTICLE, head=f"<link rel='stylesheet' href='{other}gone.css'>"),
        "aborted by the page": build_site(
            "fetch('/data', { signal: AbortSignal.timeout(200) })", ARTICLE, data=NO_ANSWER
        ),
        "refused by the page's policy": build_site(FETCH, ARTICLE, head=policy + STYLESHEET),
    }
    results, requests = await load_sites(chromium, sites)
    actual = {name: (get_gap_codes(results[name]), count_loads(requests[name])) for name in sites}
    assert actual == dict.fromkeys(sites, ([], 1))


async def test_unresponsive_third_party_does_not_stop_the_audit(chromium, serve, monkeypatch):
    shorten_limits(monkeypatch, required=10)
    other = serve({"*": NO_ANSWER, "/library.js": Reply("const library = (f) => f()", delay=4)}).url
    sites = {
        "plain": build_site("render()", after=f"<script src='{other}w.js'></script>"),
        "before the page's own script": build_site(
            "", ARTICLE, after=f"<script src='{other}w.js?v=1'></script><script>render()</script>"
        ),
        "holding up the load event": build_site(
            "onload = render", ARTICLE, after=f"<script async src='{other}w.js'></script>"
        ),
        "a slow library that is needed": build_site(
            "", ARTICLE, after=f"<script src='{other}library.js'></script><script>library(render)</script>"
        ),
        "a frame": build_site("render()", after=f"<iframe src='{other}frame'></iframe>"),
    }
    results, _ = await load_sites(chromium, sites)
    actual = {name: (has_late_link(result), get_gap_codes(result)) for name, result in results.items()}
    assert actual == dict.fromkeys(sites, (True, []))


@pytest.mark.parametrize(
    ("url", "page_url", "role"),
    [
        ("https://static.shop.example/app.js", "https://www.shop.example/", RequestRole.FIRST_PARTY),
        ("https://stats.example.govt.nz/uploads/a.js", "https://stats.example.govt.nz/", RequestRole.FIRST_PARTY),
        ("https://cdn.jsdelivr.net/npm/vue", "https://shop.example/", RequestRole.FIRST_PARTY),
        ("http://localhost:8000/api/items", "http://localhost:3000/", RequestRole.FIRST_PARTY),
        ("https://metrics.shop.example/e", "https://shop.example/", RequestRole.FIRST_PARTY_OPTIONAL),
        ("https://other.co.uk/app.js", "https://shop.co.uk/", RequestRole.THIRD_PARTY),
        ("https://www.googletagmanager.com/a.js", "https://shop.example/", RequestRole.THIRD_PARTY_OPTIONAL),
        ("https://fonts.googleapis.com/css2", "https://shop.example/", RequestRole.THIRD_PARTY_OPTIONAL),
    ],
)
def test_classify_request(url, page_url, role):
    assert classify_request(url, page_url) is role
