"""robots.txt and sitemaps with the site's credentials, and from servers that reject the HTTP client."""

import gzip
from base64 import b64encode

import pytest

from cwac_mcp.browser.downloads import download_in_session
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.crawler.download import Downloader
from cwac_mcp.crawler.robots_sitemap_cache import RobotsPolicy
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.security.credentials import CredentialParameters, build_credentials
from tests.support.sites import Reply

RULES = "User-agent: *\nDisallow: /private\n# é"
AUTHORIZATION = f"Basic {b64encode(b'ann:pw-77').decode()}"


def is_browser(request):
    return "Sec-Fetch-Mode" in request.headers


async def fetch_robots(site, **login):
    spec = SessionSpec(site_url=site.url, login=build_credentials(site.url.replace("//", "//ann:pw-77@"), **login)[1])
    async with Downloader(spec, timeout_seconds=60).open() as fetch:
        return RobotsPolicy.from_download(await fetch(f"{site.url}robots.txt", 1000))


@pytest.mark.parametrize("client_reply", [RULES, None, Reply(status=403)], ids=["served", "dropped", "forbidden"])
async def test_robots_gets_the_credentials_and_is_obeyed(serve, client_reply):
    def serve_robots(request):
        if (request.headers["Authorization"], request.headers["X-Key"]) != (AUTHORIZATION, "k1"):
            return Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="a"'})
        return RULES if is_browser(request) else client_reply

    site = serve({"/robots.txt": serve_robots})
    robots = await fetch_robots(site, headers=CredentialParameters(headers={"X-Key": "k1"}).headers)
    assert robots.get_denial(f"{site.url}private")[1].code is FailureCode.ROBOTS_DISALLOWED
    assert robots.get_denial(site.url) is None


async def test_http_password_does_not_follow_a_redirect_to_another_origin(serve):
    other = serve({"*": lambda request: "" if request.headers["Authorization"] else RULES})
    site = serve({"/robots.txt": Reply(status=302, headers={"Location": other.url})})
    assert (await fetch_robots(site)).get_denial(f"{site.url}private")


@pytest.mark.parametrize(
    ("status", "header"), [(202, "X-Amzn-Waf-Action"), (403, "CF-Mitigated"), (503, "cf-mitigated")]
)
async def test_challenged_robots_blocks_the_site_and_starts_no_browser(serve, status, header):
    site = serve({"/robots.txt": Reply("<html></html>", status, {header: "challenge"})})
    outcome, reason = (await fetch_robots(site)).get_denial(site.url)
    assert (outcome, reason.code, len(site.requests)) == ("blocked", FailureCode.BOT_CHALLENGE, 1)


async def test_browser_download_runs_nothing_and_keeps_its_limits(chromium, serve):
    site = serve(
        {
            "/text": RULES,
            "/page": "<script>fetch('/ran')</script>",
            "/map.xml.gz": Reply(gzip.compress(b"x" * 5000), headers={"Content-Type": "application/gzip"}),
            "/encoded": Reply(gzip.compress(b"plain"), headers={"Content-Encoding": "gzip"}),
            "/large": b"\xff" * 3_000_000,
            "/moved": Reply(status=301, headers={"Location": "/text"}),
            "/loop": Reply(status=302, headers={"Location": "/loop"}),
            "/empty": Reply(status=204),
            "/challenge": Reply("Wait", 403, {"CF-Mitigated": "challenge"}),
            "/dropped": lambda _: None,
            "/file": Reply(status=302, headers={"Location": "file:///no-such-file"}),
        }
    )
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:

        async def download_path(path):
            download = await download_in_session(session, site.url + path, 1000, 60)
            return download.status, download.body, download.is_truncated

        assert await download_path("text") == await download_path("moved") == (200, RULES.encode(), False)
        assert (await download_path("page"))[1].startswith(b"<script>")
        assert await download_path("map.xml.gz") == (200, b"x" * 1000, True)
        assert await download_path("encoded") == (200, b"plain", False)
        assert await download_path("large") == (200, b"\xff" * 1000, True)
        assert [(await download_path(path))[0] for path in ("loop", "empty", "missing")] == [302, 204, 404]
        challenged = await download_in_session(session, f"{site.url}challenge", 1000, 60)
        assert RobotsPolicy.from_download(challenged).fetch_failure[1].code is FailureCode.BOT_CHALLENGE
        for path in ("dropped", "file"):
            with pytest.raises(PageError):
                await download_path(path)
    assert ("GET", "/ran") not in site.requests
