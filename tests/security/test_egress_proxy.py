import pytest

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.http_client import open_http_client
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.reasons import FailureCode, GapCode
from cwac_mcp.security.address_policy import AddressPolicy, AddressRefusedError
from tests.support.findings import list_failure_targets
from tests.support.sites import BAD_IMAGE, Reply, build_page


class SiteOnlyPolicy(AddressPolicy):
    """Stands in for a public site, which no test can serve."""

    async def resolve_allowed_addresses(self, host):
        if host != "127.0.0.1":
            raise AddressRefusedError(f"refused: {host}")
        return await super().resolve_allowed_addresses(host)

    def get_direct_host(self):
        return None


class StrictSpec(SessionSpec):
    def build_address_policy(self):
        return SiteOnlyPolicy(self.site_url, private_site=True)


async def test_no_request_type_bypasses_proxy(chromium, serve):
    inner = serve({"*": build_page("Private")}, host="127.0.0.2")
    script = f"""fetch("{inner.url}", {{mode: "no-cors"}}); navigator.sendBeacon("{inner.url}");
        new WebSocket("{inner.url.replace("http", "ws")}"); new Worker("/worker.js")"""
    body = f"""{BAD_IMAGE}<img alt="" src="{inner.url}"><img alt="" src="/away">
        <iframe title="a" src="{inner.url}"></iframe><script>{script}</script>"""
    away = Reply(status=302, headers={"Location": inner.url})
    to_file = Reply(status=302, headers={"Location": "file:///no-such-file"})
    site = serve({"/": build_page(body), "/away": away, "/file": to_file, "/worker.js": f'fetch("{inner.url}")'})
    spec = StrictSpec(site_url=site.url)

    async with chromium.open_session(spec) as session:
        home, redirected, file = [
            await run_page_job(session, PageJob(url=site.url + path, audits=("axe_core_audit",)))
            for path in ("", "away", "file")
        ]
    async with open_http_client(spec) as client:
        assert "cwac-mcp/" in (await client.get(site.url)).request.headers["User-Agent"]
        with pytest.raises(PageError, match=r"refused: 127\.0\.0\.2"):
            await client.get(f"{site.url}away", follow_redirects=True)

    assert set(list_failure_targets(home)) == {("image-alt", "/html/body/img")}
    assert [(gap.code, gap.target) for gap in home.reports[0].result.gaps] == [
        (GapCode.FRAME_NOT_TESTED, "/html/body/iframe")
    ]
    assert (redirected.outcome, redirected.failure_code) == ("failed", FailureCode.ADDRESS_REFUSED)
    assert file.outcome == "failed"
    assert inner.requests == []


async def test_loopback_site_is_refused_if_private_sites_are_disallowed(chromium, serve):
    site = serve({"/": build_page("Hello")})
    async with chromium.open_session(SessionSpec(site_url=site.url, private_site=False)) as session:
        result = await run_page_job(session, PageJob(url=site.url, audits=("axe_core_audit",)))
    assert (result.outcome, site.requests) == ("failed", [])
    assert result.failure_code is FailureCode.ADDRESS_REFUSED


async def test_host_with_empty_label_fails_as_unresolved():
    """The IDNA codec rejects the name, so no DNS query is sent."""
    async with open_http_client(SessionSpec(site_url="http://127.0.0.1/")) as client:
        with pytest.raises(PageError) as raised:
            await client.get("http://a..test/")
    assert raised.value.code is FailureCode.NAME_NOT_RESOLVED
