"""Downloads a file with the browser's TLS stack, headers and cookies, without rendering it."""

import asyncio
import base64
import zlib
from contextlib import suppress
from typing import Any

import anyio
from playwright.async_api import CDPSession

from cwac_mcp.browser.isolated_world import translate_browser_errors
from cwac_mcp.browser.session import Session
from cwac_mcp.model.download import MAX_REDIRECTS, Download
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import FailureCode

_CHUNK_BYTES = 1 << 20


async def download_in_session(session: Session, url: str, limit: int, timeout_seconds: float) -> Download:
    """Return the response to `url`, with at most `limit` bytes of its body. Raises PageError if there is none.

    The navigation is aborted before it commits, so no script of the response runs and the tab keeps its document.
    """
    async with session.borrow_tab() as tab:
        with tab.enforce_timeout(timeout_seconds, "while downloading"), translate_browser_errors():
            cdp = await tab.page.context.new_cdp_session(tab.page)
            events: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
            cdp.on("Fetch.requestPaused", events.put_nowait)
            await cdp.send("Fetch.enable", {"patterns": [{"resourceType": "Document", "requestStage": "Response"}]})
            navigation = asyncio.create_task(tab.navigate(url))
            navigation.add_done_callback(lambda _: events.put_nowait(None))
            try:
                download = await _read_final_response(cdp, events, limit)
                if download is None:
                    await navigation
                    raise PageError("the response was not an HTTP response", FailureCode.REDIRECT_FAILED)
                with suppress(PageError):  # The abort.
                    await navigation
            finally:
                navigation.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(navigation, return_exceptions=True)
            await cdp.detach()
    return download


async def _read_final_response(
    cdp: CDPSession, events: asyncio.Queue[dict[str, Any] | None], limit: int
) -> Download | None:
    """Return the first response in `events` that is not followed as a redirect, or None if the navigation ends."""
    redirect_count = 0
    while event := await events.get():
        request = {"requestId": event["requestId"]}
        status = event.get("responseStatusCode")
        headers = {header["name"].lower(): header["value"] for header in event.get("responseHeaders", ())}
        if not status or (300 <= status < 400 and "location" in headers and redirect_count < MAX_REDIRECTS):
            redirect_count += 1
            await cdp.send("Fetch.continueRequest", request)
            continue
        body = await _read_body(cdp, request, limit) if 200 <= status < 300 else b""
        await cdp.send("Fetch.failRequest", request | {"errorReason": "Aborted"})
        try:
            return Download.decode(status, headers, body, limit)
        except zlib.error as error:
            raise PageError(f"its gzip data is corrupt: {error}", FailureCode.CONNECTION_FAILED) from None
    return None


async def _read_body(cdp: CDPSession, request: dict[str, str], limit: int) -> bytes:
    """Return the body of the paused `request`, stopping once more than `limit` bytes are read."""
    handle = (await cdp.send("Fetch.takeResponseBodyAsStream", request))["stream"]
    body = bytearray()
    while len(body) <= limit:
        chunk = await cdp.send("IO.read", {"handle": handle, "size": _CHUNK_BYTES})
        body += base64.b64decode(chunk["data"]) if chunk.get("base64Encoded") else chunk["data"].encode()
        if chunk["eof"]:
            break
    await cdp.send("IO.close", {"handle": handle})
    return bytes(body)
