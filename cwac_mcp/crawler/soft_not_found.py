"""Detects pages that a server returns, with status 200, for URLs that do not exist.

A suspect page is compared with the response to a probe URL that cannot exist. Status 200 for the probe proves nothing
by itself, since a single-page application answers every URL so: the rendered content must match.
"""

import re
from collections.abc import Awaitable, Callable, Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote_plus

from cwac_mcp.model.page import CrawlHints, extract_words
from cwac_mcp.model.urls import split_url

PROBE_NAME = "cwac-mcp-no-such-page"


class SoftNotFoundDetector:
    """Loads each probe URL of one site at most once, and only for a suspect page."""

    def __init__(self, load_hints: Callable[[str], Awaitable[CrawlHints | None]]) -> None:
        """`load_hints(url)` loads `url` in the browser, and returns None if it may not or cannot be loaded."""
        self._load_hints = load_hints
        self._probes: dict[str, CrawlHints | None] = {}

    async def is_error_page(self, page: CrawlHints) -> bool:
        """Return whether `page` says that it was not found, in the words that an unknown URL gets."""
        return bool(page.not_found_words) and await self._match_probe(page, _has_same_message)

    async def is_catch_all_page(self, page: CrawlHints) -> bool:
        """Return whether `page` has exactly the content that an unknown URL gets, whatever it says."""
        return await self._match_probe(page, lambda own, probe: own.content_digests[:1] == probe.content_digests[:1])

    async def _match_probe(self, page: CrawlHints, is_match: Callable[[CrawlHints, CrawlHints], bool]) -> bool:
        if any(probe and is_match(page, probe) for probe in self._probes.values()):
            return True
        for url in _build_probe_urls(page.document_url):
            if url not in self._probes:
                probe = self._probes[url] = await self._load_hints(url)
                if probe and is_match(page, probe):
                    return True
        return False


def _has_same_message(page: CrawlHints, probe: CrawlHints) -> bool:
    """Return whether `page` and `probe` have the same error text, except for a quoted URL, time or request id."""
    url_words = extract_words(unquote_plus(f"{page.document_url} {probe.document_url}"))
    differences = (page.not_found_words ^ probe.not_found_words) - url_words
    return bool(probe.not_found_words) and all(re.search(r"\d", word) for word in differences)


def _build_probe_urls(url: str) -> Iterator[str]:
    """Yield URLs beside `url` that cannot exist. Each section of a site may have its own error page."""
    parts = split_url(url)
    if parts.route:
        parent_route = parts.fragment.partition("?")[0].rstrip("/").rpartition("/")[0]
        yield parts._replace(fragment=f"{parent_route}/{PROBE_NAME}").url
        return
    directory, _, name = parts.path.rstrip("/").rpartition("/")
    suffix = "/" if name and parts.path.endswith("/") else PurePosixPath(name).suffix
    yield f"{parts.origin}{directory}/{PROBE_NAME}{suffix}"
    if "=" in parts.query and "&" not in parts.query:
        yield f"{parts.origin}{parts.path}?{parts.query.partition('=')[0]}={PROBE_NAME}"
