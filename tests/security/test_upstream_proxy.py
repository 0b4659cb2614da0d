"""HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in a network where only the proxy resolves public names."""

import base64
import os
import threading
from contextlib import closing

import anyio
import httpx2
import pytest
import trustme

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.http_client import open_http_client
from cwac_mcp.model.errors import PageError, SetupError
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.security.address_policy import AddressRefusedError
from cwac_mcp.security.egress_proxy import EgressProxy
from cwac_mcp.security.upstream_proxy import ProxySettings, UpstreamProxy
from tests.support.network import PROXY_PASSWORD, ForwardProxy, LocalDnsSpec, create_server_context
from tests.support.sites import Reply, build_page


@pytest.fixture
def proxy(monkeypatch):
    with closing(ForwardProxy()) as server:
        monkeypatch.setenv("HTTPS_PROXY", server.url)
        monkeypatch.setenv("HTTP_PROXY", server.url)
        yield server


async def load_page(session, url):
    return await run_page_job(session, PageJob(url=url, audits=()))


async def test_browser_and_client_reach_every_scheme_and_port_through_the_proxy(chromium, serve, proxy):
    received, websocket_opened = [], threading.Event()

    def record_request(request):
        received.append((request.body, request.headers["Proxy-Authorization"]))
        return build_page("Hello", title="Proxied")

    routes = {"*": record_request, "/socket": lambda _: websocket_opened.set()}
    plain, secure = serve(routes), serve(routes, tls=create_server_context(trustme.CA().issue_cert("site.test")))
    proxy.sites = {"site.test:80": plain, "site.test:8080": plain, "site.test:443": secure, "site.test:8443": secure}
    urls = ["http://site.test/", "http://site.test:8080/?a=b", "https://site.test/", "https://site.test:8443/"]
    spec = LocalDnsSpec(site_url=urls[0], ignore_https_errors=True)
    async with chromium.open_session(spec) as session, open_http_client(spec) as client:
        for url in urls:
            assert (await load_page(session, url)).title == "Proxied"
            assert "Proxied" in (await client.get(url)).text
        assert not [target for method, target in proxy.requests if method == "CONNECT" and target.endswith("80")]
        async with session.borrow_tab() as tab:
            await tab.navigate(urls[0])
            await tab.page.evaluate("""async () => {
                for (const size of [200000, 3]) await fetch("/", {method: "POST", body: "x".repeat(size)});
                new WebSocket("ws://site.test/socket");
            }""")
            assert await anyio.to_thread.run_sync(websocket_opened.wait, 60)
    assert [len(body) for body, _ in received if body] == [200_000, 3]
    assert {authorization for _, authorization in received} == {None}
    assert ("CONNECT", "site.test:80") in proxy.requests


async def test_public_site_cannot_lead_to_a_private_host_through_the_proxy(chromium, serve, proxy):
    private = serve({"*": build_page("Private")}, host="127.0.0.2")
    targets = [private.url, f"http://intranet.test:{private.server_port}/", "http://wiki/", "https://wiki.corp/"]
    site = serve({f"/{index}": Reply(status=302, headers={"Location": url}) for index, url in enumerate(targets)})
    proxy.sites = {"site.test:80": site, "wiki:80": private}
    spec = LocalDnsSpec(site_url="http://site.test/")
    async with chromium.open_session(spec) as session, open_http_client(spec) as client:
        for index in range(len(targets)):
            assert (await load_page(session, f"http://site.test/{index}")).failure_code is FailureCode.ADDRESS_REFUSED
            with pytest.raises(PageError) as raised:
                await client.get(f"http://site.test/{index}", follow_redirects=True)
            assert raised.value.code is FailureCode.ADDRESS_REFUSED
    assert private.requests == []
    assert all("site.test" in target for _, target in proxy.requests)


@pytest.mark.parametrize("host", ["wiki", "nas.local", "db.prod.internal.", "10.0.0.1.dns.test", "a-10-0-0-1.dns.test"])
async def test_unresolved_private_name_is_allowed_for_a_private_site_only(host):
    assert await LocalDnsSpec(site_url="http://portal.corp/").build_address_policy().check_proxied_host(host)
    for spec in (LocalDnsSpec(site_url="https://site.test/"), LocalDnsSpec(site_url="http://a/", private_site=False)):
        with pytest.raises(AddressRefusedError):
            await spec.build_address_policy().check_proxied_host(host)


@pytest.mark.parametrize("host", ["metadata.google.internal", "169.254.169.254", "169.254.169.254.dns.test"])
async def test_metadata_host_is_never_passed_to_the_proxy(host):
    with pytest.raises(AddressRefusedError):
        await LocalDnsSpec(site_url="http://portal.corp/").build_address_policy().check_proxied_host(host)


async def test_loopback_and_no_proxy_hosts_are_direct(serve, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".direct.test")
    site = serve({"/": "Direct"}, host="127.0.0.2")
    async with open_http_client(LocalDnsSpec(site_url=site.url)) as client:
        for url in (site.url, f"http://intranet.test:{site.server_port}/"):
            assert (await client.get(url)).text == "Direct"
        with pytest.raises(PageError) as raised:
            await client.get("https://www.direct.test/")
    assert (raised.value.code, proxy.requests) == (FailureCode.NAME_NOT_RESOLVED, [])


@pytest.mark.parametrize(
    ("entry", "host", "is_bypassed"),
    [
        ("*", "a.test", True),
        ("a.test", "www.a.test", True),
        (".a.test", "a.test", True),
        ("*.A.test", "www.a.test.", True),
        ("a.test", "nota.test", False),
        ("a.test:443", "a.test", True),
        ("a.test:8443", "a.test", False),
        ("b.test, 10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("2.3", "10.1.2.4", False),
        ("fd00::/8", "fd12::1", True),
        ("[fd12::1]:443", "fd12::1", True),
    ],
)
def test_no_proxy_entry(monkeypatch, entry, host, is_bypassed):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", entry)
    assert ProxySettings.from_environment().is_bypassed(host, 443) == is_bypassed


@pytest.mark.parametrize("url", ["socks5://u:hunter2@p.test", "http://u:hunter2/x@p.test", "http://u:hunter2@:1"])
def test_invalid_proxy_url_is_not_quoted(url):
    with pytest.raises(SetupError) as raised:
        UpstreamProxy.parse("HTTPS_PROXY", url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_proxy_url_may_have_a_domain_user(scheme):
    proxy = UpstreamProxy.parse("HTTPS_PROXY", rf" {scheme}CORP\ann:p@ss%2F@Proxy.test:80 ")
    assert (proxy.host, proxy.port, proxy.uses_tls) == ("proxy.test", 80, False)
    assert base64.b64decode(proxy.authorization_line.split()[-1]) == rb"CORP\ann:p@ss/"


async def test_proxy_failures_have_codes_and_no_password(chromium, serve, proxy, monkeypatch):
    proxy.sites = dict.fromkeys(["site.test:443", "site.test:80"], serve({}))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("scanner", "stranger"))
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("scanner", "stranger"))
    async with chromium.open_session(LocalDnsSpec(site_url="https://site.test/")) as session:
        urls = ("https://site.test/", "https://denied.test/", "http://site.test/")
        results = [await load_page(session, url) for url in urls]
    codes = [FailureCode.CONNECTION_FAILED, FailureCode.ADDRESS_REFUSED, FailureCode.CONNECTION_FAILED]
    assert [result.failure_code for result in results] == codes
    assert PROXY_PASSWORD[-9:] not in repr(results)


async def test_proxy_may_itself_use_tls(serve, monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    tls = create_server_context(authority.issue_cert("127.0.0.1"))
    with closing(ForwardProxy({"site.test:80": serve({"/": "Hello"})}, tls)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        async with open_http_client(LocalDnsSpec(site_url="http://site.test/")) as client:
            assert (await client.get("http://site.test/")).text == "Hello"


async def test_egress_proxy_accepts_http_proxy_requests(serve, proxy):
    private = serve({"*": "Private"}, host="127.0.0.2")
    routes = {"/?a=b": "Hello", "/away": Reply(status=302, headers={"Location": private.url})}
    secure = serve(routes, tls=create_server_context(trustme.CA().issue_cert("site.test")))
    proxy.sites = {"site.test:8080": serve(routes), "site.test:443": secure}
    with closing(EgressProxy(LocalDnsSpec(site_url="https://site.test/").build_address_policy())) as guard:
        guard_url = (await guard.start()).replace("socks5", "http")
        async with httpx2.AsyncClient(proxy=guard_url, verify=False, follow_redirects=True, timeout=60) as client:
            for origin in ("http://site.test:8080", "https://site.test"):
                assert (await client.get(f"{origin}/?a=b")).text == "Hello"
                with pytest.raises(httpx2.TransportError):
                    await client.get(f"{origin}/away")
    assert private.requests == []


async def test_proxy_credentials_are_not_used_for_another_user(serve, proxy, monkeypatch):
    proxy.sites = {"site.test:80": serve({"/": "Hello"})}
    other_uid = os.geteuid() + 1
    monkeypatch.setattr("cwac_mcp.security.peer.find_socket_uid", lambda client, server: other_uid)
    monkeypatch.setattr("cwac_mcp.security.peer.is_held_by_own_process", lambda client, server: False)
    async with open_http_client(LocalDnsSpec(site_url="http://site.test/")) as client:
        for url in ("http://site.test/", "https://site.test/"):
            with pytest.raises(PageError) as raised:
                await client.get(url)
            assert raised.value.code is FailureCode.CONNECTION_FAILED
    assert proxy.requests == []
