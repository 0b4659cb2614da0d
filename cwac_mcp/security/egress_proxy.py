"""`EgressProxy`, a SOCKS5 and HTTP proxy on loopback that applies an `AddressPolicy` to one site's traffic.

Unlike request interception, a proxy sees redirects, workers and WebSockets, connects to the address that it checked,
and keeps the browser's cache enabled. It forwards to the organisation's upstream proxy where one is configured.
"""

import asyncio
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress

import anyio

from cwac_mcp.model.errors import PageError, SetupError
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.model.urls import split_url
from cwac_mcp.security import proxy_protocol as protocol
from cwac_mcp.security.address_policy import AddressPolicy
from cwac_mcp.security.peer import is_own_connection
from cwac_mcp.security.proxy_protocol import ProxyRequest
from cwac_mcp.security.trust_store import get_tls_context
from cwac_mcp.security.upstream_proxy import DEFAULT_PORTS, ProxySettings, UpstreamProxy, format_authority

CONNECT_TIMEOUT_SECONDS = 10
NO_UDP_FLAGS = (
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)
"""For Chromium, whose UDP traffic would bypass the proxy."""
MAX_CONNECT_ATTEMPTS = 4
MAX_HEAD_BYTES = 1 << 20
TLS_HANDSHAKE = b"\x16"
_STREAM_ERRORS = (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError, ValueError)

Connection = tuple[StreamReader, StreamWriter]


class EgressProxy:
    _server: asyncio.Server

    def __init__(self, policy: AddressPolicy) -> None:
        self.policy = policy
        self._proxies = ProxySettings.from_environment()
        site = split_url(policy.site_url)
        self._schemes_by_port = {port: scheme for scheme, port in DEFAULT_PORTS.items()}
        if site.port:
            self._schemes_by_port[site.port] = site.scheme
        self._failures: dict[str, FailureReason] = {}
        self._streams: set[StreamWriter] = set()

    async def start(self) -> str:
        """Listen, and return the proxy's SOCKS5 URL. The same port takes HTTP proxy requests."""
        self._server = await asyncio.start_server(self._handle_client, "127.0.0.1", 0, limit=MAX_HEAD_BYTES)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        self._server.close()
        for stream in self._streams:
            stream.transport.abort()

    def get_direct_host(self) -> str | None:
        """Return the site's host if its traffic needs neither checking nor the organisation's proxy."""
        host = self.policy.get_direct_host()
        return host if host and self._proxies.is_bypassed(host.strip("[]")) else None

    def get_failure_or_latest(self, url: str) -> FailureReason:
        """Return the failure for `url`, or else the latest one: after a redirect, the client cannot name the host."""
        default = FailureReason(FailureCode.CONNECTION_FAILED, "the connection failed")
        return self.get_failure(url) or next(reversed(self._failures.values()), default)

    def get_failure(self, url: str) -> FailureReason | None:
        """Return why the last connection to the host of `url` failed, or None if it did not."""
        return self._failures.get(split_url(url).hostname)

    async def _handle_client(self, reader: StreamReader, writer: StreamWriter) -> None:
        with self._track_stream(writer), suppress(*_STREAM_ERRORS):
            request = await protocol.read_proxy_request(reader, writer)
            try:
                await self._forward_request(request, reader, writer)
            except PageError as error:
                self._failures.pop(request.host, None)  # The order of insertion tells which is the latest.
                self._failures[request.host] = error.reason

    async def _forward_request(self, request: ProxyRequest, reader: StreamReader, writer: StreamWriter) -> None:
        """Connect to the destination of `request`, and relay until either side closes. Raises PageError."""
        host, port, payload = request.host, request.port, request.payload
        scheme, has_replied = "http" if payload else self._schemes_by_port.get(port), False
        try:
            with _translate_errors(host, port):
                is_proxied = not self._proxies.is_bypassed(host, port) and await self.policy.check_proxied_host(host)
            if is_proxied and scheme is None:
                # SOCKS does not name the scheme, and the client sends nothing until it has the reply.
                writer.write(request.success_reply)
                has_replied, payload = True, await reader.readexactly(1)
                scheme = "https" if payload == TLS_HANDSHAKE else "http"
            with _translate_errors(host, port):
                proxy = self._proxies.get_proxy(scheme) if is_proxied and scheme else None
                if proxy is None:
                    upstream = await self._connect_directly(host, port)
                else:
                    await _authorize_client(writer, proxy)
                    upstream = await connect_to_proxy(proxy, (host, port) if scheme == "https" else None)
        except PageError:
            if not has_replied:
                writer.write(request.failure_reply)
            raise
        self._failures.pop(host, None)
        with self._track_stream(upstream[1]):
            if not has_replied:
                writer.write(request.success_reply)
            if proxy and scheme == "http":
                if not payload.endswith(protocol.HEAD_END):
                    payload += await reader.readuntil(protocol.HEAD_END)
                if not protocol.WEBSOCKET_UPGRADE.search(payload):  # A proxy carries a WebSocket only in a tunnel.
                    sending = protocol.forward_http_requests(payload, reader, upstream[1], proxy, host, port)
                    await _relay_both_ways(sending, upstream, writer)
                    return
                await protocol.open_tunnel(*upstream, proxy, host, port)
            upstream[1].write(payload)
            await _relay_both_ways(_copy_stream(reader, upstream[1]), upstream, writer)

    async def _connect_directly(self, host: str, port: int) -> Connection:
        # IPv4 first, because a machine with no IPv6 route can take the whole timeout to fail.
        addresses = await self.policy.resolve_allowed_addresses(host)
        *others, last = sorted(addresses, key=lambda address: address.version)[:MAX_CONNECT_ATTEMPTS]
        for address in others:
            with suppress(OSError), anyio.fail_after(CONNECT_TIMEOUT_SECONDS / 3):
                return await asyncio.open_connection(str(address), port)
        with anyio.fail_after(CONNECT_TIMEOUT_SECONDS):
            return await asyncio.open_connection(str(last), port)

    @contextmanager
    def _track_stream(self, stream: StreamWriter) -> Iterator[None]:
        """Close `stream` on exit. Until then, `close` aborts it."""
        self._streams.add(stream)
        try:
            yield
        finally:
            self._streams.discard(stream)
            stream.close()


async def connect_to_proxy(proxy: UpstreamProxy, tunnel_target: tuple[str, int] | None = None) -> Connection:
    """Return a connection to `proxy`, tunnelled to the host and port `tunnel_target` if given. Raises PageError."""
    try:
        with anyio.fail_after(2 * CONNECT_TIMEOUT_SECONDS):
            tls = get_tls_context(verify=True) if proxy.uses_tls else None
            reader, writer = await asyncio.open_connection(proxy.host, proxy.port, ssl=tls)
            try:
                if tunnel_target:
                    await protocol.open_tunnel(reader, writer, proxy, *tunnel_target)
            except BaseException:
                writer.close()
                raise
    except _STREAM_ERRORS as error:
        cause = getattr(error, "strerror", None) or "it did not answer"
        message = f"could not connect through the proxy {proxy}: {cause}"
        raise PageError(message, FailureCode.CONNECTION_FAILED) from None
    return reader, writer


async def _authorize_client(client: StreamWriter, proxy: UpstreamProxy) -> None:
    """Raise PageError if `proxy` has credentials and another local user owns the connection of `client`."""
    addresses = client.get_extra_info("peername"), client.get_extra_info("sockname")
    if proxy.authorization_line and not await asyncio.to_thread(is_own_connection, *addresses):
        message = f"the credentials of the proxy {proxy} are used only for this user's processes"
        raise PageError(message, FailureCode.CONNECTION_FAILED)


@contextmanager
def _translate_errors(host: str, port: int) -> Iterator[None]:
    """Raise a PageError with a failure code for each error of resolving or connecting to `host` and `port`."""
    authority = format_authority(host, port)
    try:
        yield
    except SetupError as error:
        raise PageError(str(error), FailureCode.CONNECTION_FAILED) from None
    except socket.gaierror, UnicodeError:  # The IDNA codec rejects an empty or overlong label.
        message = f"net::ERR_NAME_NOT_RESOLVED: there is no host named {host}"
        raise PageError(message, FailureCode.NAME_NOT_RESOLVED) from None
    except ConnectionRefusedError:
        raise PageError(f"net::ERR_CONNECTION_REFUSED at {authority}", FailureCode.CONNECTION_REFUSED) from None
    except OSError as error:
        message = f"could not connect to {authority}: {error.strerror or 'timed out'}"
        raise PageError(message, FailureCode.CONNECTION_FAILED) from None


async def _relay_both_ways(sending: Awaitable[None], upstream: Connection, client: StreamWriter) -> None:
    """Run `sending`, which writes to `upstream`, while copying the responses from `upstream` to `client`."""

    async def close_after(copying: Awaitable[None], sink: StreamWriter) -> None:
        with suppress(*_STREAM_ERRORS):
            await copying
        sink.close()

    await asyncio.gather(close_after(sending, upstream[1]), close_after(_copy_stream(upstream[0], client), client))


async def _copy_stream(source: StreamReader, sink: StreamWriter) -> None:
    while data := await source.read(protocol.CHUNK_BYTES):
        sink.write(data)
        await sink.drain()
