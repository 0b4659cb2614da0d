"""The HTTP server of one corpus site. It logs each request, and serves files or forwards to a backend."""

import gzip
import re
import socket
import sys
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.offline import FileHandler

HOST = "127.0.0.1"
BACKEND_TIMEOUT_SECONDS = 120
REPLACED_HEADERS = {"connection", "keep-alive", "transfer-encoding", "content-length", "date", "server"}
ISSUED_TOKEN = re.compile(
    rb"""(?:token|session|sessionid)(?:\\?["']?\s*[:=]\s*\\?["']?|"[^<>]{0,80}value=")((?=[a-z]*[A-Z\d])\w{24,})""",
    re.I,
)
"""Matches a token in a cookie, a URL, a script or a form field. It is independent of the scanner's own redaction."""


class SiteServer(ThreadingHTTPServer):
    """Listens on `port`. Forwards to `backend_port` if set, and otherwise serves `directory` with `rewrites`."""

    request_queue_size = 128

    def __init__(self, port: int, directory: Path, rewrites: Mapping[str, str], backend_port: int | None) -> None:
        super().__init__((HOST, port), partial(_SiteHandler, directory=str(directory)))
        self.rewrites = rewrites
        self.backend_port = backend_port
        self.requests: list[tuple[str, str]] = []
        self.issued_tokens: set[bytes] = set()

    def handle_error(self, request: socket.socket | tuple[bytes, socket.socket], client_address: Any) -> None:
        """Print the current exception, unless it only says that the browser closed the connection."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _SiteHandler(FileHandler):
    server: SiteServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self) -> None:
        self.server.requests.append((self.command, self.path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.backend_port is not None:
            return self._forward_request(self.server.backend_port, body)
        rewrites = self.server.rewrites.items()
        self.path = next((file for pattern, file in rewrites if re.fullmatch(pattern, self.path)), self.path)
        return super().do_HEAD() if self.command == "HEAD" else super().do_GET()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

    def list_directory(self, path: object) -> None:
        """Answer 404 for a directory without an index page, because a generated listing is not part of the site."""
        self.send_error(HTTPStatus.NOT_FOUND)

    def _forward_request(self, port: int, body: bytes) -> None:
        """Relay the request with `body` to `port`. The Host header is kept, so that the backend's links lead here."""
        with closing(HTTPConnection(HOST, port, timeout=BACKEND_TIMEOUT_SECONDS)) as connection:
            connection.request(self.command, self.path, body or None, dict(self.headers.items()))
            response = connection.getresponse()
            content = response.read()
        text = gzip.decompress(content) if content and response.getheader("Content-Encoding") == "gzip" else content
        self.server.issued_tokens.update(ISSUED_TOKEN.findall(response.headers.as_bytes() + text))
        self.send_response(response.status)
        for name, value in response.getheaders():
            if name.lower() not in REPLACED_HEADERS:
                self.send_header(name, value)
        if self.command != "HEAD":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
