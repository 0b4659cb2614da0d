"""The sites that are timed. Each is served on loopback with a delay, and can load nothing from another host."""

import json
import mimetypes
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from benchmarks.offline import OWN_ORIGIN_ONLY
from tests.support.sites import Reply, Site, build_page

HERE = Path(__file__).parent
DELAY_SECONDS = 0.04
DOCS = Path("/usr/share/doc")

# Debian package, its site's directory, and where the site starts.
SIX = [
    ("python3.11-doc", "python3.11/html", ""),
    ("apache2-doc", "apache2-doc/manual", "en/"),
    ("debian-handbook", "debian-handbook/html/en-US", ""),
    ("postgresql-doc-15", "postgresql-doc-15/html", ""),
    ("sqlite3-doc", "sqlite3", ""),
    ("python-django-doc", "python-django-doc/html", ""),
]
UNTUNED = [
    ("git-doc", "git-doc", ""),
    ("python-flask-doc", "python-flask-doc/html", ""),
    ("cmake-doc", "cmake-data/html", ""),
    ("zsh-doc", "zsh-common/html", ""),
]
APP_STYLE = """<style>body { font: 16px sans-serif; color: rgb(0 0 0 / .87); background: #f4f4f6 }
    header { position: sticky; top: 0; background: #123; padding: 8px } header a { color: #fff }
    ul { display: flex; flex-wrap: wrap; gap: 12px; padding: 0 }
    .card { width: 250px; background: #fff; list-style: none }
    .badge { background: #064; color: #fff; padding: 2px } .faint { background: #8c9 }</style>"""


def _build_reply(body: bytes | str, kind: str) -> Reply:
    cache = "no-cache" if kind in ("text/html", "application/json") else "max-age=3600"
    headers = {"Content-Type": kind, "Cache-Control": cache, "Content-Security-Policy": OWN_ORIGIN_ONLY}
    return Reply(body, headers=headers, delay=DELAY_SECONDS)


def _read_file_reply(path: Path) -> Reply:
    if not path.is_file():
        return Reply("Not found", 404, delay=DELAY_SECONDS)
    return _build_reply(path.read_bytes(), mimetypes.guess_type(path)[0] or "application/octet-stream")


def _serve_debian_sites(sites: list[tuple[str, str, str]]) -> list[str]:
    if missing := [package for package, directory, _ in sites if not (DOCS / directory).is_dir()]:
        raise SystemExit(f"This suite needs: apt-get install {' '.join(missing)}")

    def serve_site(directory: Path) -> Site:
        def handle_request(request: Any) -> Reply:
            path = unquote(urlsplit(request.path).path)
            return _read_file_reply(directory / (f"{path}index.html" if path.endswith("/") else path).lstrip("/"))

        return Site({"*": handle_request})

    return [serve_site(DOCS / directory).url + start for _, directory, start in sites]


def _serve_app() -> list[str]:
    def handle_request(request: Any) -> Reply:
        if not request.path.startswith("/api/"):
            return _build_reply(
                build_page('<div id="root"></div><script src="/app.js"></script>', head=APP_STYLE), "text/html"
            )
        first = zlib.crc32(request.path.encode()) % 1000
        text = "A sturdy thing that is made to last. It comes in three sizes."
        items = [{"id": number, "name": f"Item {number}", "text": text} for number in range(first, first + 150)]
        return _build_reply(json.dumps(items), "application/json")

    bundle = subprocess.check_output([HERE / "node_modules/.bin/esbuild", HERE / "app.js", "--bundle", "--minify"])
    routes = {"/app.js": _build_reply(bundle, "text/javascript")}
    routes["/picture.svg"] = _build_reply('<svg xmlns="http://www.w3.org/2000/svg"/>', "image/svg+xml")
    routes["/robots.txt"] = routes["/sitemap.xml"] = Reply("", 404)
    return [Site({**routes, "*": handle_request}).url for _ in range(2)]


def _serve_large_pages() -> list[str]:
    rows = "".join(
        f'<tr><th>Row {n}</th><td><a href="#top">Link {n}</a></td>'
        f'<td style="color: {"#333" if n % 500 else "#aaa"}">Value {n}</td></tr>'
        for n in range(4000)
    )
    return [Site({"/": _build_reply(build_page(f"<h1 id='top'>Register</h1><table>{rows}</table>"), "text/html")}).url]


SUITES: dict[str, Callable[[], list[str]]] = {
    "six": lambda: _serve_debian_sites(SIX),
    "app": _serve_app,
    "large": _serve_large_pages,
    "untuned": lambda: _serve_debian_sites(UNTUNED),
}
"""Each function starts its sites and returns their URLs."""
