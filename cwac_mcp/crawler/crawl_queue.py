"""The request queue of a site whose links are followed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from cwac_mcp.crawler.frontier import Frontier, compute_run_length, detect_trap, is_faceted
from cwac_mcp.crawler.request_queue import CrawlEvent, CrawlRequest, RequestQueue
from cwac_mcp.crawler.scope import Scope, ScopeRoot, UrlFilter
from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.page_key import compute_site_url_key, compute_sort_hash, strip_tracking_parameters
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.model.urls import UrlParts, split_url

MAX_SKIPPED_LINKS = 20
"""The maximum number of rows, for each site and reason, of links that are never requested."""
MAX_UNSAFE_LINKS = 5000
"""The maximum number of rows, for each site, of unsafe links."""
MAX_DUPLICATE_ROUTES = 3
"""After this many hash routes of a document were duplicates of it, and none was audited, its others are skipped."""
DISALLOWED = FailureReason(FailureCode.ROBOTS_DISALLOWED, "robots.txt disallows it")
UNUSED_ROUTE = FailureReason(FailureCode.CRAWLER_TRAP, "crawler trap: its document ignores other hash routes")


@dataclass(frozen=True)
class _LinkSource:
    parent_url: str
    run_length: int = 0


class CrawlQueue(RequestQueue):
    def __init__(self, scope: Scope, url_filter: UrlFilter, page_limit: int) -> None:
        self.scope = scope
        self.starts_at_sitemap = False
        self._url_filter = url_filter
        self._page_limit = page_limit
        self._link_limit = max(5000, 3 * page_limit)
        self._failure_limit = max(100, 2 * page_limit)
        """How many requests may give no audited page. They do not count towards `page_limit`."""
        self._frontier = Frontier()
        self._events_by_content: dict[str, list[CrawlEvent]] = {}
        self._known_keys = {compute_site_url_key(scope.start_url)}
        self._unsafe_keys: set[tuple[str, bool]] = set()
        self._sources = {scope.start_url: _LinkSource(scope.start_url)}
        self._faceted_counts: Counter[str] = Counter()
        self._skip_counts: Counter[FailureReason] = Counter()
        self._duplicate_route_counts: Counter[str] = Counter()
        self._routed_document_keys: set[str] = set()
        super().__init__([scope.start_url])

    @property
    def expected_count(self) -> int:
        if self.halt:
            return self.audited_count
        return min(self._page_limit, self.audited_count + len(self.window) + len(self._frontier))

    @property
    def is_at_page_limit(self) -> bool:
        return self.audited_count >= self._page_limit

    def get_parent_url(self, url: str) -> str:
        return self._sources[url].parent_url

    def find_originals(self, event: CrawlEvent) -> list[CrawlEvent]:
        """Return the events of the other audited pages that have the content of `event`, the earliest first."""
        url_key = compute_site_url_key(event.final_url)
        matches = self._events_by_content.get(event.content_key, ())
        return [other for other in matches if compute_site_url_key(other.final_url) != url_key]

    def add_links(
        self,
        event: CrawlEvent,
        links: Iterable[str],
        sitemap_urls: Iterable[str],
        real_urls: Mapping[str, str],
        is_disallowed: Callable[[str], object],
        check_safety: Callable[[str, str], FailureReason | None],
    ) -> None:
        """Add the new URLs among `links` and `sitemap_urls` to `event`, as links or as skipped links.

        `real_urls` maps redacted URLs to real ones. `check_safety(url, link)` returns why the real `url` of `link`
        must not be requested. The queue itself changes only in `complete_request`, so that a replay equals the crawl.
        """
        capacity = self._link_limit - len(self._sources)
        if capacity <= 0:
            return
        parent, parent_run_length = split_url(event.final_url), self._sources[event.url].run_length
        seen_keys = {compute_site_url_key(event.final_url)}
        faceted_counts, skip_counts = self._faceted_counts.copy(), self._skip_counts.copy()
        unsafe_keys: set[tuple[str, bool]] = set()
        # A sitemap gets half the capacity, since it may omit sections of the site that only links lead to.
        for candidates, max_link_count in ((links, capacity), (sitemap_urls, capacity // 2)):
            for url, page, link in self._list_pages(candidates, real_urls):
                if len(event.links) >= max_link_count:
                    break
                key, has_token = unsafe_key = _compute_unsafe_key(url)
                is_known = key in self._known_keys or key in seen_keys
                if unsafe_key in self._unsafe_keys or unsafe_key in unsafe_keys or (is_known and not has_token):
                    continue
                if reason := check_safety(page.url, link):
                    unsafe_keys.add(unsafe_key)
                    if len(self._unsafe_keys) + len(unsafe_keys) <= MAX_UNSAFE_LINKS:
                        event.skipped_links.append((url, reason))
                    continue
                if is_known:
                    continue
                seen_keys.add(key)
                run_length = compute_run_length(page, parent, parent_run_length)
                trap = detect_trap(page, parent, run_length, faceted_counts)
                reason = DISALLOWED if is_disallowed(page.url) else None
                if trap:
                    reason = FailureReason(FailureCode.CRAWLER_TRAP, f"crawler trap: {trap}")
                if reason is None:
                    event.links.append((url, run_length))
                    faceted_counts[page.path] += is_faceted(page)
                elif skip_counts[reason] < MAX_SKIPPED_LINKS:
                    event.skipped_links.append((url, reason))
                    skip_counts[reason] += 1

    def _list_pages(self, links: Iterable[str], real_urls: Mapping[str, str]) -> Iterator[tuple[str, UrlParts, str]]:
        """Yield the URL to store, the URL to request and the link itself, for each of `links` that is in scope.

        They come in hash order, so that a cut at the limit is a fair sample.
        """
        new_links = (link for link in links if link not in self._sources)
        for link in sorted(new_links, key=lambda link: compute_sort_hash(split_url(link)._replace(origin="").url[1:])):
            page = self.scope.resolve_link(strip_tracking_parameters(real_urls.get(link, link)))
            if page is not None and self._url_filter.is_allowed(page.url):
                yield link if link in real_urls else page.url, page, link

    def _apply_discoveries(self, event: CrawlEvent) -> None:
        if event.root and (root := ScopeRoot(event.root[0], tuple(event.root[1]))) not in self.scope.roots:
            self.scope.roots.append(root)
        self.starts_at_sitemap |= event.is_sitemap
        if split_url(event.url).route:
            document_key, originals = _compute_document_key(event.url), self.find_originals(event)
            if event.outcome == "audited":
                self._routed_document_keys.add(document_key)
            elif any(_compute_document_key(original.final_url) == document_key for original in originals):
                self._duplicate_route_counts[document_key] += 1
        self._sources.setdefault(event.final_url, _LinkSource(event.url))
        if event.outcome == "audited":
            self._known_keys.add(compute_site_url_key(event.final_url))
            if event.content_key:
                self._events_by_content.setdefault(event.content_key, []).append(event)
        for url, run_length in event.links:
            parts = split_url(url)
            self._known_keys.add(compute_site_url_key(url))
            self._sources[url] = _LinkSource(event.final_url, run_length)
            self._frontier.add(url)
            if is_faceted(parts):
                self._faceted_counts[parts.path] += 1
        for url, reason in event.skipped_links:
            if reason.code is FailureCode.UNSAFE_LINK:
                self._unsafe_keys.add(_compute_unsafe_key(url))
            else:
                self._known_keys.add(compute_site_url_key(url))
                self._skip_counts[reason] += 1
        failure_count = self.completed_count - self.audited_count
        if self._frontier and failure_count >= self._failure_limit:
            message = f"{failure_count:,} of the site's URLs gave no page to audit"
            self.halt = self.halt or ("skipped", FailureReason(FailureCode.CRAWL_LIMIT, message))

    def _select_request(self, index: int) -> CrawlRequest | None:
        if index == 0:
            return super()._select_request(index)
        # The window starts narrow, so that even a small sample has more than the start page's links.
        max_window_size = min(2 + self.completed_count, self._page_limit - self.audited_count)
        while self._frontier and not self.halt and len(self.window) < max_window_size:
            if self.has_audited(url := self._frontier.pop()):
                continue
            if not self._is_unused_route(url):
                return CrawlRequest(index, url, self.get_parent_url(url))
            if self._skip_counts[UNUSED_ROUTE] < MAX_SKIPPED_LINKS:
                self._skip_counts[UNUSED_ROUTE] += 1
                return CrawlRequest(index, url, self.get_parent_url(url), UNUSED_ROUTE)
        return None

    def _is_unused_route(self, url: str) -> bool:
        """Return whether `url` has a hash route that its document appears to ignore, such as `#/icon-name`."""
        if not split_url(url).route or (document_key := _compute_document_key(url)) in self._routed_document_keys:
            return False
        return self._duplicate_route_counts[document_key] >= MAX_DUPLICATE_ROUTES

    def _compute_page_key(self, url: str) -> str:
        return compute_site_url_key(url)


def _compute_document_key(url: str) -> str:
    return compute_site_url_key(split_url(url)._replace(fragment="").url)


def _compute_unsafe_key(url: str) -> tuple[str, bool]:
    """Return the URL key of `url` and whether it has a token: `/a?nonce=...` is unsafe, and `/a` is still a page."""
    return compute_site_url_key(url), REDACTED in url
