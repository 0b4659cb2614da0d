"""A plain HTTP client for robots.txt and sitemaps, with the browser's egress proxy, user agent, CAs and headers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import httpx2

from cwac_mcp.browser.credentials import get_site_origins
from cwac_mcp.browser.session_spec import USER_AGENT, SessionSpec
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.security.egress_proxy import EgressProxy
from cwac_mcp.security.trust_store import get_tls_context
from cwac_mcp.security.upstream_proxy import format_basic_authorization


class ConnectError(PageError):
    """The egress proxy refused the address, or could not connect to it."""


class _ProxiedTransport(httpx2.AsyncHTTPTransport):
    def __init__(self, proxy: EgressProxy, proxy_url: str, spec: SessionSpec) -> None:
        super().__init__(proxy=proxy_url, verify=get_tls_context(verify=not spec.ignore_https_errors))
        self._login = spec.login
        self._proxy = proxy

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._login:
            request = _add_credentials(request, self._login)
        try:
            return await super().handle_async_request(request)
        except httpx2.ProxyError:
            reason = self._proxy.get_failure_or_latest(str(request.url))
            raise ConnectError(reason.message, reason.code) from None


def _add_credentials(request: httpx2.Request, login: Credentials) -> httpx2.Request:
    """Return `request`, or for the site's own origins a copy with the headers and HTTP password of `login`.

    A redirect is built from the original request, so it inherits neither.
    """
    if split_url(str(request.url)).origin not in get_site_origins(login.url):
        return request
    headers = request.headers.copy()
    if login.username is not None:
        headers["Authorization"] = format_basic_authorization(login.username, login.reveal_password())
    headers.update(login.reveal_headers())
    return httpx2.Request(
        request.method, request.url, headers=headers, stream=request.stream, extensions=request.extensions
    )


@asynccontextmanager
async def open_http_client(spec: SessionSpec) -> AsyncIterator[httpx2.AsyncClient]:
    """Yield a client for `spec`. A request raises ConnectError if the egress proxy refuses or cannot connect it."""
    with closing(EgressProxy(spec.build_address_policy())) as proxy:
        transport, headers = _ProxiedTransport(proxy, await proxy.start(), spec), {"User-Agent": USER_AGENT}
        async with httpx2.AsyncClient(transport=transport, headers=headers, trust_env=False) as client:
            yield client
