"""Reads sitemaps: XML, sitemap indexes, RSS, Atom and plain text."""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from xml.parsers import expat

import anyio

from cwac_mcp.model.errors import PageError
from cwac_mcp.model.page_key import compute_sort_hash
from cwac_mcp.model.urls import resolve_url, split_url

MAX_SITEMAP_BYTES = 50 * 1024 * 1024
"""After decompression. This and MAX_ENTRIES are the limits of the sitemap protocol."""
MAX_ENTRIES = 50_000
MAX_FILES = 50
_LOC_WITH_BARE_AMPERSAND = re.compile(rb"(?:(?<=<loc>)|(?<=<link>))[^<&]*+&[^<]*+")
_BARE_AMPERSAND = re.compile(rb"&(?!#?\w+;)")


@dataclass
class Sitemap:
    pages: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)


async def read_sitemaps(
    urls: Iterable[str], fetch: Callable[[str], Awaitable[bytes]], pages: list[str], log: Callable[[str], None]
) -> None:
    """Append the pages of the sitemaps at `urls` to `pages`, so that a caller that times out keeps what was read."""
    queue = list(dict.fromkeys(urls))
    for index, url in enumerate(queue):
        if index >= MAX_FILES or len(pages) >= MAX_ENTRIES:
            log(f"sitemaps past {MAX_FILES} files or {MAX_ENTRIES:,} pages were not read")
            return
        try:
            body = await fetch(url)
        except PageError as error:
            log(f"the sitemap {url} was not read: {error}")
            continue
        sitemap = await anyio.to_thread.run_sync(parse_sitemap, body, url) if body else Sitemap()
        pages += sitemap.pages
        # An index is often sorted by date, so its first files alone would be a biased sample.
        new_urls = set(sitemap.children) - set(queue)
        queue += sorted(new_urls, key=lambda child: compute_sort_hash(split_url(child)._replace(origin="").url))


def parse_sitemap(body: bytes, url: str) -> Sitemap:
    """Parse `body`, the sitemap at `url`. For a truncated or malformed file, return the entries before the error."""
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    if body.startswith(b"http"):
        entries = [("url", line.decode(errors="replace")) for line in body.split(b"\n", MAX_ENTRIES)[:MAX_ENTRIES]]
    else:
        # Many generators leave a query's `&` unescaped, which would end the file at that entry.
        body = _LOC_WITH_BARE_AMPERSAND.sub(lambda loc: _BARE_AMPERSAND.sub(b"&amp;", loc[0]), body)
        entries = _parse_xml_entries(body)
    sitemap = Sitemap()
    for kind, text in entries:
        if text.strip() and (parts := split_url(resolve_url(url, text.strip()) or "")).scheme in ("http", "https"):
            entry = parts if parts.route else parts._replace(fragment="")
            (sitemap.pages if kind == "url" else sitemap.children).append(entry.url)
    return sitemap


def _parse_xml_entries(body: bytes) -> list[tuple[str, str]]:
    """Return ("url" or "sitemap", URL) for each entry. A `loc` inside an image or a video is no page."""
    entries: list[tuple[str, str]] = []
    path: list[str] = []
    text: list[str] = []

    def handle_start_tag(name: str, attributes: dict[str, str]) -> None:
        path.append(name.rpartition(":")[2])
        if path == ["feed", "entry", "link"] and attributes.get("rel", "alternate") == "alternate":
            entries.append(("url", attributes.get("href", "")))
        text.clear()
        if len(path) > 20 or len(entries) >= MAX_ENTRIES:
            raise ValueError("depth or entry limit")

    def handle_end_tag(_: str) -> None:
        name = path.pop()
        if name == "loc" and path[-1:] in (["url"], ["sitemap"]):
            entries.append((path[-1], "".join(text)))
        elif name == "link" and path[-1:] == ["item"]:
            entries.append(("url", "".join(text)))

    def reject_entity(*_: object) -> None:
        raise ValueError("custom entity")  # A sitemap needs none, and entity expansion is unbounded.

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = handle_start_tag, handle_end_tag
    parser.CharacterDataHandler, parser.EntityDeclHandler = text.append, reject_entity
    with suppress(expat.ExpatError, ValueError, LookupError):
        parser.Parse(body, True)
    return entries
