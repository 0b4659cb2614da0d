"""Serving and auditing third-party pages with no traffic beyond loopback."""

import re
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anyio

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.browser.session import Session
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.settings import load_settings
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.security.address_policy import Address, AddressPolicy, AddressRefusedError, parse_literal_address

OWN_ORIGIN_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"
REFRESH_TAG = re.compile(rb"<meta[^>]*refresh[^>]*>", re.IGNORECASE)


async def _resolve_loopback_only(host: str) -> list[Address]:
    address = parse_literal_address(host)
    if address is None or not address.is_loopback:
        raise AddressRefusedError(f"refused: {host} is not on loopback")
    return [address]


class OfflineSpec(SessionSpec):
    """A session whose egress proxy refuses every host but loopback, with no DNS query."""

    def address_rules(self) -> AddressPolicy:
        return AddressPolicy(self.site_url, private_site=True, resolver=_resolve_loopback_only)


class FileHandler(SimpleHTTPRequestHandler):
    """Serves files with a same-origin CSP, and rewrites each meta refresh to another host to a local path."""

    prefix = ""

    def translate_path(self, path: str) -> str:
        return super().translate_path(path.removeprefix(self.prefix))

    def end_headers(self) -> None:
        self.send_header("Content-Security-Policy", OWN_ORIGIN_ONLY)
        super().end_headers()

    def do_GET(self) -> None:
        file = Path(self.translate_path(self.path))
        file = file / "index.html" if self.path.endswith("/") else file
        with suppress(ConnectionError):
            if file.suffix not in (".html", ".htm") or not file.is_file():
                return super().do_GET()
            body = REFRESH_TAG.sub(lambda tag: re.sub(rb"(https?:)?//", b"/elsewhere/", tag[0]), file.read_bytes())
            self.send_response(200)
            self.send_header("Content-Type", "text/html" if b"charset" in body[:1024] else "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        return None

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve_directory(directory: Path, prefix: str = "") -> Iterator[str]:
    """Serve `directory` on loopback, at the root and under `prefix`, and yield the origin."""
    handler = partial(type("Files", (FileHandler,), {"prefix": prefix}), directory=str(directory))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def audit_offline(
    jobs: Sequence[PageJob], tabs: int = 2, run: Callable[[Session, PageJob], Awaitable[PageResult]] = run_page_job
) -> list[PageResult]:
    """Return the result of `run` for each of `jobs`, in order, with `tabs` running concurrently."""
    results: dict[int, PageResult] = {}
    pending_jobs = iter(enumerate(jobs))

    async def run_jobs() -> None:
        async with pool.open_session(OfflineSpec(site_url="http://127.0.0.1/")) as session:
            for index, job in pending_jobs:
                results[index] = await run(session, job)

    async with open_browser_pool(load_settings()) as pool, anyio.create_task_group() as group:
        for _ in range(tabs):
            group.start_soon(run_jobs)
    return [results[index] for index in range(len(jobs))]
