"""Loopback web sites for tests."""

import mimetypes
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BAD_IMAGE = '<img src="data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==">'


def build_page(body, *, title="A test page", head="", lang="en"):
    """Return a document whose only accessibility failures are those in `body`."""
    return (
        f'<!doctype html><html lang="{lang}"><head><meta charset="utf-8"><title>{title}</title>{head}</head>'
        f"<body>{body}</body></html>"
    )


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


class Site(ThreadingHTTPServer):
    """`routes` maps a path, or "*" for all others, to text, bytes, a Reply, or a function of the request handler.

    A function returns one of those, or None if it has dealt with the connection itself. To hang, wait on
    `request.server.closing`. `routes` can be changed while the site runs, and `requests` has each (method, path).
    """

    request_queue_size = 128

    def __init__(self, routes, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.routes = dict(routes)
        self.requests = []
        self.closing = threading.Event()
        self.origin = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.url = f"{self.origin}/"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore the error: browsers often drop connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        self.server.requests.append((self.command, self.path))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        routes, path = self.server.routes, self.path.partition("?")[0]
        reply = routes.get(self.path, routes.get(path, routes.get("*", Reply("Not found", 404))))
        if callable(reply) and (reply := reply(self)) is None:
            self.close_connection = True
            return
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        self.server.closing.wait(reply.delay)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        content_type = mimetypes.guess_type(path)[0] or "text/html; charset=utf-8"
        self.send_response(reply.status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_request

    def log_message(self, format, *args):
        pass
