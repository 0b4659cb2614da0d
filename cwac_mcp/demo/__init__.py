"""Three small fictional sites with known failures, for a first scan that needs no network."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SITES = {
    "library": ("Demo Library", "Culture"),
    "parks": ("Demo Parks", "Culture"),
    "transport": ("Demo Transport", "Infrastructure"),
}


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve_demo() -> Iterator[list[dict[str, str]]]:
    """Serve the sites on loopback, and yield them as a scan's `urls`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(Path(__file__).parent))) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield [
                {"url": f"http://127.0.0.1:{server.server_port}/{name}/", "organisation": owner, "sector": sector}
                for name, (owner, sector) in SITES.items()
            ]
        finally:
            server.shutdown()
