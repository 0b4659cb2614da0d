"""The wire formats of the egress proxy: SOCKS5 and HTTP proxy requests."""

import re
from asyncio import StreamReader, StreamWriter
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.security.upstream_proxy import UpstreamProxy, format_authority

HEAD_END = b"\r\n\r\n"
CHUNK_BYTES = 1 << 16
_SOCKS_VERSION = b"\x05"
_SOCKS_NO_AUTHENTICATION = b"\x05\x00"
_SOCKS_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_SOCKS_DENIED = b"\x05\x02\x00\x01" + bytes(6)
_SOCKS_IPV4, _SOCKS_NAME = 1, 3
_HOP_HEADER = re.compile(rb"\r\n(?:connection|proxy-connection|proxy-authorization):[^\r]*", re.I)
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.I)
WEBSOCKET_UPGRADE = re.compile(rb"\r\nupgrade: *websocket", re.I)


@dataclass(frozen=True)
class ProxyRequest:
    host: str
    port: int
    success_reply: bytes = b""
    failure_reply: bytes = b""
    payload: bytes = b""
    """Bytes for the destination that were read with the request."""


async def read_proxy_request(reader: StreamReader, writer: StreamWriter) -> ProxyRequest:
    """Read a SOCKS5 (RFC 1928) or HTTP proxy request from a client. Raises ValueError for a malformed one."""
    first_byte = await reader.readexactly(1)
    if first_byte == _SOCKS_VERSION:
        request = await _read_socks_request(reader, writer)
    else:
        request = _parse_http_request(first_byte + await reader.readuntil(HEAD_END))
    if not re.fullmatch(r"[^\x00-\x20/@?#\\]+", request.host):
        raise ValueError(f"invalid host {request.host!r}")
    return request


async def _read_socks_request(reader: StreamReader, writer: StreamWriter) -> ProxyRequest:
    await reader.readexactly((await reader.readexactly(1))[0])
    writer.write(_SOCKS_NO_AUTHENTICATION)
    address_type = (await reader.readexactly(4))[3]
    if address_type == _SOCKS_NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(4 if address_type == _SOCKS_IPV4 else 16)))
    port = int.from_bytes(await reader.readexactly(2))
    return ProxyRequest(host.strip("[]").lower(), port, _SOCKS_GRANTED, _SOCKS_DENIED)


def _parse_http_request(head: bytes) -> ProxyRequest:
    """Parse `head`, a CONNECT or a request in absolute form. The latter is one connection, and gets no proxy reply."""
    method, target, rest = head.split(b" ", 2)
    if method == b"CONNECT":
        url = urlsplit(f"//{target.decode('ascii')}")
        replies = (b"HTTP/1.1 200 OK" + HEAD_END, b"HTTP/1.1 502 Bad Gateway" + HEAD_END)
        return ProxyRequest(url.hostname or "", url.port or 443, *replies)
    url = urlsplit(target.decode("ascii"))
    path = url._replace(scheme="", netloc="", path=url.path or "/").geturl().encode()
    rest = _HOP_HEADER.sub(b"", rest).removesuffix(HEAD_END) + b"\r\nConnection: close" + HEAD_END
    return ProxyRequest(url.hostname or "", url.port or 80, payload=b" ".join([method, path, rest]))


async def open_tunnel(reader: StreamReader, writer: StreamWriter, proxy: UpstreamProxy, host: str, port: int) -> None:
    """Ask `proxy`, over `reader` and `writer`, for a tunnel to `host` and `port`. Raises PageError if it refuses."""
    authority = format_authority(host, port)
    writer.write(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n".encode() + proxy.authorization_line + b"\r\n")
    status_line = re.match(rb"HTTP/\S+ (\d{3})", await reader.readuntil(HEAD_END))
    status = int(status_line[1]) if status_line else 0
    if status == 407:
        message = f"the proxy {proxy} answered HTTP 407. Put its user name and password in HTTPS_PROXY and HTTP_PROXY"
        raise PageError(message, FailureCode.CONNECTION_FAILED)
    if not 200 <= status < 300:
        code = FailureCode.ADDRESS_REFUSED if status == 403 else FailureCode.CONNECTION_FAILED
        raise PageError(f"the proxy {proxy} answered HTTP {status} for {authority}", code)


async def forward_http_requests(
    head: bytes, source: StreamReader, sink: StreamWriter, proxy: UpstreamProxy, host: str, port: int
) -> None:
    """Send `proxy` the plain HTTP request that starts with `head`, and each later one from `source`, in absolute form.

    Proxies commonly refuse a tunnel to any port but 443. Every request is addressed to `host` and `port`, which were
    checked. Browsers send no chunked body over HTTP/1.1.
    """
    origin = f"http://{format_authority(host, port).removesuffix(':80')}".encode()
    while True:
        method, path, rest = head.split(b" ", 2)
        if not path.startswith(b"/") or b"\r\ntransfer-encoding:" in rest.lower():
            raise ValueError("the request is not in origin form, or has a chunked body")
        sink.write(b" ".join([method, origin + path, rest.removesuffix(b"\r\n")]) + proxy.authorization_line + b"\r\n")
        remaining_bytes = int(length[1]) if (length := _CONTENT_LENGTH.search(rest)) else 0
        while remaining_bytes:
            chunk = await source.readexactly(min(remaining_bytes, CHUNK_BYTES))
            remaining_bytes -= len(chunk)
            sink.write(chunk)
            await sink.drain()
        head = await source.readuntil(HEAD_END)
