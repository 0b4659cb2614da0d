"""Stand-ins for an organisation's network: a forward proxy, a resolver and a private CA."""

import socket
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import quote, urlsplit

from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.security.address_policy import AddressPolicy, parse_literal_address

PROXY_USER, PROXY_PASSWORD = "scanner", "p@ss:word-81f3"
_AUTHORIZATION = b"Proxy-Authorization: Basic %b\r\n" % b64encode(f"{PROXY_USER}:{PROXY_PASSWORD}".encode())


async def resolve_local_names(host):
    """Resolve literal addresses and `intranet.test` only, as in a network whose DNS has no public names."""
    if address := ip_address("127.0.0.2") if host == "intranet.test" else parse_literal_address(host):
        return [address]
    raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")


class LocalDnsSpec(SessionSpec):
    def build_address_policy(self):
        return AddressPolicy(self.site_url, private_site=self.private_site, resolver=resolve_local_names)


def create_server_context(certificate):
    """Return a server's TLS context for the trustme `certificate`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context


class ForwardProxy(ThreadingTCPServer):
    """Requires a password, and reaches only the loopback Sites in `sites`, a map of "host:port" to Site.

    `requests` has each (method, target).
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, sites=(), tls=None):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.sites = dict(sites)
        self.requests = []
        self.authority = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{'https' if tls else 'http'}://{PROXY_USER}:{quote(PROXY_PASSWORD, safe='')}@{self.authority}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Browsers drop connections all the time."""


class _ProxyHandler(StreamRequestHandler):
    def handle(self):
        upstream = None
        while request_line := self.rfile.readline():
            method, target, version = request_line.decode().split()
            headers = list(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
            self.server.requests.append((method, target))
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            site = self.server.sites.get(f"{url.hostname}:{url.port or 80}")
            if _AUTHORIZATION not in headers or site is None:
                self.wfile.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % (407 if site else 403))
                return
            if upstream is None:
                upstream = socket.create_connection(site.server_address)
                threading.Thread(target=_copy_stream, args=(upstream.recv, self.connection), daemon=True).start()
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                _copy_stream(self.rfile.read1, upstream)
                return
            headers.remove(_AUTHORIZATION)
            length = sum(int(line.split()[1]) for line in headers if line.lower().startswith(b"content-length:"))
            path = url._replace(scheme="", netloc="").geturl()
            upstream.sendall(
                b"".join([f"{method} {path} {version}\r\n".encode(), *headers, b"\r\n", self.rfile.read(length)])
            )


def _copy_stream(read, sink):
    with suppress(OSError, ValueError):
        while data := read(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
