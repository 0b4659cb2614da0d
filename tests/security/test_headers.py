import pytest
from pydantic import ValidationError

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.http_client import open_http_client
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.request import SiteRequest
from cwac_mcp.model.errors import InvalidInputError, format_validation_error
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import Site
from cwac_mcp.security.credentials import CredentialParameters, build_credentials
from cwac_mcp.services.logins import build_logins, restore_logins
from tests.support.sites import Reply, build_page

TOKEN = "tok-51c0e7d2a9"
HEADERS = {"X-Preview": TOKEN, "Authorization": f"Bearer {TOKEN}"}


@pytest.mark.parametrize("other_host", ["127.0.0.1", "127.0.0.2"])
async def test_headers_go_to_the_own_origin_only(chromium, serve, other_host):
    own_requests, other_requests = [], []

    def serve_other(request):
        other_requests.append((request.path, str(request.headers)))
        return (
            Reply(status=302, headers={"Location": f"{site.url}end"})
            if request.path == "/back"
            else build_page("Other")
        )

    def serve_own(request):
        own_requests.append((request.path, {name: request.headers[name] for name in HEADERS}))
        if request.path.startswith("/to/"):
            return Reply(status=307, headers={"Location": other.url + request.path.removeprefix("/to/")})
        if request.path == "/worker.js":
            return "fetch('/from-worker').then(() => postMessage(1))"
        return Reply(home if request.path == "/" else build_page("End"), headers={"Cache-Control": "max-age=600"})

    other, site = serve({"*": serve_other}, host=other_host), serve({"*": serve_own})
    home = build_page(f"""<img alt="" src="/to/image"><script src="{other.url}script"></script>
        <script src="/cached"></script><iframe title="Other" src="/to/frame"></iframe>""")
    spec = SessionSpec(
        site_url=site.url, login=build_credentials(site.url, headers=CredentialParameters(headers=HEADERS).headers)[1]
    )
    async with chromium.open_session(spec) as session:
        for path in ("", "to/page", "to/back"):
            assert (await run_page_job(session, PageJob(url=site.url + path, audits=()))).outcome == "audited"
        async with session.borrow_tab() as tab:
            await tab.page.goto(site.url)
            await tab.page.evaluate("""async () => {
                await fetch("/to/fetch", {mode: "no-cors"});
                await new Promise((resolve) => { new Worker("/worker.js").onmessage = resolve; });
            }""")
    async with open_http_client(spec) as client:
        assert "End" in (await client.get(f"{site.url}to/back", follow_redirects=True)).text

    assert {"/image", "/script", "/frame", "/page", "/back", "/fetch"} <= {path for path, _ in other_requests}
    assert TOKEN not in str(other_requests)
    assert [path for path, headers in own_requests if headers != HEADERS] == []
    own_paths = [path for path, _ in own_requests]
    assert (own_paths.count("/cached"), own_paths.count("/from-worker")) == (1, 1)


@pytest.mark.parametrize(
    "headers",
    [
        f"X-A: {TOKEN}",
        [TOKEN],
        {f"Authorization: Bearer {TOKEN}": ""},
        {"X-A": f"{TOKEN}\r\nX-B: 1"},
        {"X-A": f"{TOKEN}é"},
        {"X-A": [TOKEN]},
        {"X-A": TOKEN, "x-a": TOKEN},
        *({name: TOKEN} for name in ("Host", "Cookie", "User-Agent", "Proxy-Authorization", "Content-Length")),
    ],
)
def test_invalid_headers_are_refused_without_their_values(headers):
    with pytest.raises(ValidationError) as raised:
        CredentialParameters(headers=headers)
    assert TOKEN not in format_validation_error(raised.value) + str(raised.value)


def test_top_level_headers_are_refused_for_several_origins():
    sites = [SiteRequest(url="https://a.test/"), SiteRequest(url="https://b.test/", headers=HEADERS)]
    with pytest.raises(InvalidInputError):
        build_logins(sites, CredentialParameters(headers=HEADERS), AccessPolicy())
    logins = build_logins(sites, CredentialParameters(), AccessPolicy())
    assert {url: login.needs for url, login in logins.items()} == {"https://b.test/": ("headers",)}


def test_resume_requires_the_headers_again():
    sites = [Site(url="https://a.test/", needs=("headers",))]
    with pytest.raises(InvalidInputError, match="`headers`"):
        restore_logins(sites, [], CredentialParameters(), AccessPolicy())
    assert restore_logins(sites, [], CredentialParameters(headers=HEADERS), AccessPolicy())[
        "https://a.test/"
    ].needs == ("headers",)


def test_resume_requires_a_redacted_url_again_but_not_a_format_1_url():
    url, stored_url = f"https://a.test/?access_token={TOKEN}", "https://a.test/?access_token=[redacted]"
    sites = [Site(url=stored_url, needs=("url_credential",))]
    with pytest.raises(InvalidInputError):
        restore_logins(sites, [], CredentialParameters(), AccessPolicy())
    assert restore_logins(sites, [SiteRequest(url=url)], CredentialParameters(), AccessPolicy())[stored_url].url == url
    assert restore_logins([Site(url=url)], [], CredentialParameters(), AccessPolicy()) == {}
