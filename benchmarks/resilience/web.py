"""Many generated loopback sites on one event loop. A page depends on its path alone."""

import asyncio
import random
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from tests.support.hard_sites import CHALLENGE
from tests.support.sites import BAD_IMAGE, build_page

SECTIONS = ("news", "help", "about", "forms", "topics")
FAULTY_KINDS = ("hanging", "failing", "blocking")
PIXEL = b'<svg xmlns="http://www.w3.org/2000/svg" width="4" height="4"/>'


def _build_page(path: str, resources: int) -> str:
    """Return a page with 100 links, 10 paragraphs, 10 failures and `resources` images."""
    rng = random.Random(path)
    links = "".join(f'<li><a href="/{rng.choice(SECTIONS)}/{rng.randrange(400)}">A link</a>' for _ in range(100))
    text = "<p>This is a sentence about the services that we offer. Here is another, which is short.</p>" * 10
    images = "".join(f'<img alt="" src="/pixel.svg?{path}-{number}">' for number in range(resources))
    return str(build_page(f"<main><h1>{path}</h1>{text}{BAD_IMAGE * 10}{images}</main><nav><ul>{links}</ul></nav>"))


def _build_reply(kind: str, path: str, resources: int) -> tuple[int, str, bytes] | None:
    """Return the status, media type and body for `path`, or None to hang. A faulty site serves only its start page."""
    if path in ("/robots.txt", "/favicon.ico") or "sitemap" in path:
        return 404, "text/plain", b""
    if path.startswith("/pixel.svg"):
        return 200, "image/svg+xml", PIXEL
    if kind == "healthy" or path == "/":
        return 200, "text/html", _build_page(path, resources).encode()
    return {"failing": (500, "text/html", b"Broken"), "blocking": (403, "text/html", CHALLENGE.encode())}.get(kind)


async def _handle_connection(
    kind: str, resources: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
        while reply := _build_reply(kind, (await reader.readuntil(b"\r\n\r\n")).split()[1].decode(), resources):
            status, media, body = reply
            head = f"HTTP/1.1 {status} -\r\nContent-Type: {media}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
        await reader.read()
    writer.close()


def _bind_socket(port: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", port))
    return bound


class SiteServers:
    """A server for each of `kinds`: `healthy`, or one of FAULTY_KINDS. After `stop`, `start` reuses the ports."""

    def __init__(self, kinds: Sequence[str], resources: int = 0) -> None:
        self._handlers = [partial(_handle_connection, kind, resources) for kind in kinds]
        self._sockets = [_bind_socket(0) for _ in kinds]
        self._servers: list[asyncio.Server] = []
        self.urls = [f"http://127.0.0.1:{bound.getsockname()[1]}/" for bound in self._sockets]

    async def start(self) -> None:
        for handler, bound in zip(self._handlers, self._sockets, strict=True):
            self._servers.append(await asyncio.start_server(handler, sock=bound))

    def stop(self) -> None:
        """Drop the open connections, and refuse new ones. The ports stay bound, so that no client is assigned one."""
        ports = [bound.getsockname()[1] for bound in self._sockets]
        self.close()
        self._sockets = [_bind_socket(port) for port in ports]

    def close(self) -> None:
        while self._servers:
            server = self._servers.pop()
            server.close()
            server.abort_clients()
        for bound in self._sockets:
            bound.close()


@asynccontextmanager
async def run_servers(kinds: Sequence[str], resources: int = 0) -> AsyncIterator[SiteServers]:
    with closing(SiteServers(kinds, resources)) as servers:
        await servers.start()
        yield servers


@asynccontextmanager
async def serve_sites(kinds: Sequence[str], resources: int = 0) -> AsyncIterator[list[str]]:
    """Yield the URL of a site for each of `kinds`: `healthy`, or one of FAULTY_KINDS."""
    async with run_servers(kinds, resources) as servers:
        yield servers.urls
