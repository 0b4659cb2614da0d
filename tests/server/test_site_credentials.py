"""`headers`, sessionStorage and the credentials of robots.txt and sitemaps, through the server."""

import itertools
import json
from base64 import b64encode
from pathlib import Path

import pytest

from tests.support.engine import read_rows
from tests.support.hard_sites import build_sitemap
from tests.support.mcp import start_stdio_server
from tests.support.sites import BAD_IMAGE, Reply, build_page

TOKEN = "tok-51c0e7d2a9"
HEADERS = {"X-Preview": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
async def server(anyio_backend, tmp_path_factory):
    async with start_stdio_server(tmp_path_factory.mktemp("scans")) as running:
        yield running


def serve_protected(request):
    """Serve a site whose sitemap lists two unlinked pages, one of which robots.txt disallows."""
    if request.path == "/robots.txt":
        return Reply("User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"})
    if request.path == "/sitemap.xml":
        return Reply(build_sitemap("url", request.server.origin, "/listed", "/private"))
    if request.path in ("/", "/listed", "/private"):
        echo = f'<img src="data:," data-echo="{request.headers["X-Preview"]}">'
        return Reply(build_page(f"<p>{request.path}</p>{echo}", title=request.path))
    return Reply(status=404)


def require_header(name, value):
    refusal = Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="a"'})
    return {"*": lambda request: serve_protected(request) if request.headers[name] == value else refusal}


def require_rotating_cookie():
    """Return routes in which every response, robots.txt included, invalidates the cookie that was sent."""
    counter, expected = itertools.count(1), ["session=value-0"]

    def serve_route(request):
        if request.headers["Cookie"] != expected[0]:
            return Reply(status=401)
        expected[0] = f"session=value-{next(counter)}"
        reply = serve_protected(request)
        reply.headers["Set-Cookie"] = f"{expected[0]}; Path=/"
        return reply

    return {"*": serve_route, "/favicon.ico": Reply(status=404)}


async def test_scan_reads_robots_and_sitemaps_with_each_kind_of_credential(server, serve):
    by_header = serve(require_header("X-Preview", HEADERS["X-Preview"]))
    by_password = serve(require_header("Authorization", f"Basic {b64encode(b'ann:pw-77').decode()}"))
    by_cookie = serve(require_rotating_cookie())
    urls = [
        {"url": by_header.url, "headers": HEADERS},
        by_password.url.replace("//", "//ann:pw-77@"),
        {"url": by_cookie.url, "cookies": {"session": "value-0"}},
    ]
    status = await server.run_scan(urls=urls, template="quick", follow_robots_txt=True)
    directory = Path(status["results_dir"])
    audited = {row["url"] for row in read_rows(directory / "page_outcomes.csv") if row["outcome"] == "audited"}
    sites = (by_header, by_password, by_cookie)
    assert audited == {site.url + path for site in sites for path in ("", "listed")}
    assert not any(("GET", "/private") in site.requests for site in sites)
    written = b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())
    assert b'data-echo=""[redacted]' in written
    assert TOKEN.encode() not in written
    assert "`headers`" in await server.get_tool_error("cwac_scan", rescan_of=status["scan_id"], urls=urls[1:])


async def test_analyze_and_remediate_send_headers_and_redact_them(server, serve):
    site = serve(require_header("X-Preview", HEADERS["X-Preview"]))
    report = await server.call_tool("analyze", url=site.url, headers=HEADERS)
    [element] = report["issues"][0]["elements"]
    fixes = await server.call_tool("remediate", issues=[{"issueId": element["issueId"], "text": "A logo"}])
    assert '"verified": true' in json.dumps(fixes)
    error = await server.get_tool_error("analyze", url=site.url, headers={"X-Preview": f"{TOKEN}\nX-Other: 1"})
    assert TOKEN not in json.dumps([report, fixes, error])


async def test_session_storage_logs_in_and_is_redacted(server, serve):
    script = f"""if (sessionStorage.token) {{
        document.querySelector("main").innerHTML = '{BAD_IMAGE}';
        document.querySelector("img").id = sessionStorage.token;
    }}"""
    site = serve({"/": build_page(f"<main>Log in</main><script>{script}</script>")})
    state = {"origins": [{"origin": site.origin, "sessionStorage": [{"name": "token", "value": TOKEN}]}]}
    report = await server.call_tool("analyze", url=site.url, storage_state=state)
    assert [issue["ruleId"] for issue in report["issues"]] == ["image-alt"]
    assert TOKEN not in json.dumps(report)
