"""Downloads robots.txt and sitemaps, with a size limit and a timeout."""

import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
lazy import httpx2

from cwac_mcp.browser.challenges import detect_challenge
from cwac_mcp.browser.session_spec import CERTIFICATE_ADVICE, SessionSpec
from cwac_mcp.model.download import MAX_REDIRECTS, Download
from cwac_mcp.model.errors import PageError, SetupError
from cwac_mcp.model.reasons import FailureCode
lazy from cwac_mcp.browser.downloads import download_in_session
lazy from cwac_mcp.browser.http_client import ConnectError, open_http_client
lazy from cwac_mcp.browser.pool import open_shared_session

CLIENT_REJECTION_STATUSES = (403, 406)
"""The statuses with which servers reject a client that is not a browser."""

Fetch = Callable[[str, int], Awaitable[Download]]
"""Takes a URL and a limit in bytes. Raises PageError when there is no response."""


class Downloader:
    """Downloads files for one origin with the HTTP client, or with a browser once the origin has rejected that."""

    def __init__(self, spec: SessionSpec, *, timeout_seconds: float, fetch_in_session: Fetch | None = None) -> None:
        """`timeout_seconds` applies to one file. `fetch_in_session` downloads in the site's own browser session.

        A login's cookies are sent from that session only, because a response may rotate them.
        """
        self._spec = spec
        self._timeout_seconds = timeout_seconds
        self._fetch_in_session = fetch_in_session if spec.has_browser_state else None
        self._requires_browser = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Fetch]:
        """Yield a fetch function, and close its connections on exit."""
        if self._fetch_in_session:
            yield self._fetch_in_session
        else:
            async with open_http_client(self._spec) as client:
                yield partial(self._fetch, client)

    async def _fetch(self, client: httpx2.AsyncClient, url: str, max_bytes: int) -> Download:
        if self._requires_browser:
            return await self._fetch_in_new_browser(url, max_bytes)
        try:
            response = await download_file(client, url, max_bytes, self._timeout_seconds)
        except ConnectError:
            raise  # The browser connects through the same proxy.
        except PageError as client_error:
            try:
                response = await self._fetch_in_new_browser(url, max_bytes)
            except SetupError:  # The coordinator of a cluster may have no browser.
                raise client_error from None
            self._requires_browser = True
            return response
        # A rejection of robots.txt would be read as "allow all".
        is_rejected = url.endswith("/robots.txt") and response.status in CLIENT_REJECTION_STATUSES
        if is_rejected and not detect_challenge(response.status, response.headers):
            with suppress(PageError, SetupError):
                response = await self._fetch_in_new_browser(url, max_bytes)
                self._requires_browser = response.status not in CLIENT_REJECTION_STATUSES
        return response

    async def _fetch_in_new_browser(self, url: str, max_bytes: int) -> Download:
        async with open_shared_session(self._spec) as session:
            return await download_in_session(session, url, max_bytes, self._timeout_seconds)


async def download_file(client: httpx2.AsyncClient, url: str, max_bytes: int, timeout_seconds: float) -> Download:
    """Return at most `max_bytes` of `url`. Raises PageError if there is no response in `timeout_seconds`.

    Redirects are followed here, so that their bodies are never read.
    """
    try:
        with anyio.fail_after(timeout_seconds):
            for _ in range(MAX_REDIRECTS + 1):
                async with client.stream("GET", url, headers={"Accept-Encoding": "gzip"}, timeout=None) as response:
                    if response.next_request is None:
                        return await _read_response(response, max_bytes)
                    url = str(response.next_request.url)
            return Download(response.status_code)
    except TimeoutError:
        raise PageError(f"timed out after {timeout_seconds:.0f} s", FailureCode.TIMEOUT) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, zlib.error) as error:
        message = str(error).rstrip(".") or "the connection was dropped"
        if "certificate" in message.lower():
            raise PageError(f"{message}. {CERTIFICATE_ADVICE}", FailureCode.CERTIFICATE_INVALID) from None
        raise PageError(message, FailureCode.CONNECTION_FAILED) from None


async def _read_response(response: httpx2.Response, max_bytes: int) -> Download:
    body = bytearray()
    if response.is_success:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > max_bytes:
                break
    return Download.decode(response.status_code, dict(response.headers), bytes(body), max_bytes)
