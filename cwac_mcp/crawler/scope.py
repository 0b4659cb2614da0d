"""Decides which site of a scan a URL belongs to, and whether the `include` and `exclude` patterns allow it."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

import anyio

from cwac_mcp.model.page_key import compute_site_url_key
from cwac_mcp.model.urls import UrlParts, split_url

_PAGE_FILE = re.compile(r"\.(?:[sx]?html?|php\d?|aspx?|jsp|cfm)$", re.I)
_HOME_PAGE = re.compile(r"/(?:home(?:-?page)?|index|default|welcome)/?$", re.I)
_NON_PAGE_FILE = re.compile(
    r"\.(?:pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|csv|txt|xml|json|rss|atom|ics|zip|t?gz|bz2|xz|7z|rar|tar|exe|msi|dmg"
    r"|apk|deb|rpm|iso|jpe?g|png|gif|webp|avif|svg|ico|bmp|tiff?|mp[34]|m4[av]|wav|ogg|webm|mov|avi|wmv|css|woff2?)$",
    re.I,
)


class ScopeRoot(NamedTuple):
    """An origin and a path prefix that contain a site's pages."""

    origin: str
    segments: tuple[str, ...]

    @classmethod
    def from_url(cls, url: str) -> ScopeRoot:
        """Return the root of `url`. For a page file, such as `/a/b.html`, that is its directory."""
        parts = split_url(url)
        return cls(parts.origin, parts.segments[:-1] if _PAGE_FILE.search(parts.path) else parts.segments)

    def get_common_prefix(self, other: ScopeRoot) -> ScopeRoot:
        """Return this root, cut to the path segments that it shares with `other`."""
        pairs = takewhile(lambda pair: pair[0] == pair[1], zip(self.segments, other.segments, strict=False))
        return self._replace(segments=tuple(segment for segment, _ in pairs))

    def contains_url(self, parts: UrlParts) -> bool:
        return parts.origin == self.origin and parts.segments[: len(self.segments)] == self.segments


class SiteIndex:
    """The sites of a scan, by start URL. A page belongs to the site with the longest root, and then to the first."""

    def __init__(self, urls: Iterable[str]) -> None:
        self._roots: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
        self._start_urls: dict[tuple[str, str], str] = {}
        for url in urls:
            root = ScopeRoot.from_url(url)
            self._roots[root.origin].setdefault(root.segments, url)
            self._start_urls.setdefault((root.origin, compute_site_url_key(url)), url)

    def add_redirect(self, start_url: str, final_url: str) -> None:
        """Give `start_url` the root that its redirect to `final_url` adds, unless another site has that root."""
        if root := Scope(start_url, self).compute_redirect_root(final_url):
            self._roots[root.origin].setdefault(root.segments, start_url)

    def find_site_by_start_url(self, parts: UrlParts) -> str | None:
        return self._start_urls.get((parts.origin, compute_site_url_key(parts.url)))

    def find_owner(self, parts: UrlParts, min_depth: int) -> str | None:
        """Return the start URL of the site that owns `parts`, among roots with at least `min_depth` segments."""
        roots, segments = self._roots.get(parts.origin, {}), parts.segments
        paths = (segments[:length] for length in range(len(segments), min_depth - 1, -1))
        return next((roots[path] for path in paths if path in roots), None)


class Scope:
    def __init__(self, start_url: str, site_index: SiteIndex) -> None:
        self.start_url = start_url
        self.roots = [ScopeRoot.from_url(start_url)]
        self._site_index = site_index

    @property
    def origins(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(root.origin for root in self.roots))

    def compute_redirect_root(self, final_url: str, *, through_login: bool = False) -> ScopeRoot | None:
        """Return the root that the start URL's redirect to `final_url` adds, or None. No other redirect adds one."""
        given, final = self.roots[0], ScopeRoot.from_url(final_url)
        if get_site_name(final.origin) == get_site_name(given.origin):
            if through_login and final.segments[: len(given.segments)] != given.segments:
                return given.get_common_prefix(final)._replace(origin=final.origin)
            if (moved := given._replace(origin=final.origin)).contains_url(split_url(final_url)):
                return None if moved == given else moved
        if _HOME_PAGE.search(split_url(final_url).path):  # The other pages are its siblings.
            final = final._replace(segments=final.segments[:-1])
        return None if final == given else final

    def find_other_owner(self, parts: UrlParts) -> str | None:
        """Return the start URL of another site that owns `parts`, or None."""
        depth = max((len(root.segments) for root in self.roots if root.contains_url(parts)), default=0)
        owner = self._site_index.find_site_by_start_url(parts) or self._site_index.find_owner(parts, depth)
        return None if owner == self.start_url else owner

    def contains_url(self, parts: UrlParts) -> bool:
        return any(root.contains_url(parts) for root in self.roots) and not self.find_other_owner(parts)

    def resolve_link(self, parts: UrlParts) -> UrlParts | None:
        """Return the page of this site that the link `parts` leads to, or None if the link is not followed."""
        if parts.origin not in self.origins:
            # A site that has moved to https may still have http links.
            parts = parts._replace(origin=parts.origin.replace("http://", "https://", 1))
        return None if _NON_PAGE_FILE.search(parts.path) or not self.contains_url(parts) else parts


class StartRedirectResolver:
    """Finds where the start URLs that share a host redirect, before any of their crawls selects a link.

    If `/careers` redirects to `/jobs/`, the crawl of `/` must not claim `/jobs/`, whichever of the two starts first.
    """

    def __init__(self, site_index: SiteIndex, crawled_urls: Iterable[str], login_urls: Collection[str]) -> None:
        """Group `crawled_urls` by host. Omit a host with one of `login_urls`: its redirects depend on the session."""
        self._site_index = site_index
        groups: dict[str, list[str]] = defaultdict(list)
        for url in crawled_urls:
            groups[get_site_name(url)].append(url)
        self._unresolved = {
            host: urls for host, urls in groups.items() if len(urls) > 1 and not any(url in login_urls for url in urls)
        }
        self._locks = {host: anyio.Lock() for host in self._unresolved}

    async def resolve_host(self, start_url: str, load_final_url: Callable[[str], Awaitable[str | None]]) -> None:
        """Return once each start URL on the host of `start_url` has been resolved, in the order of the site list."""
        host = get_site_name(start_url)
        if not (urls := self._unresolved.get(host)):
            return
        async with self._locks[host]:
            while urls:
                if final_url := await load_final_url(urls[0]):
                    self._site_index.add_redirect(urls[0], final_url)
                del urls[0]


def is_same_site(url: str, other: str) -> bool:
    return get_site_name(url) == get_site_name(other)


def get_site_name(url: str) -> str:
    """Return the host and port of `url`, without `www.`."""
    return split_url(url).host.removeprefix("www.")


class UrlFilter:
    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self._include = _compile_patterns(include)
        self._exclude = _compile_patterns(exclude)

    def is_allowed(self, url: str) -> bool:
        if not (self._include or self._exclude):
            return True
        forms = _list_url_forms(url)
        if self._exclude and any(map(self._exclude.match, forms)):
            return False
        return not self._include or any(map(self._include.match, forms))


def _compile_patterns(patterns: Sequence[str]) -> re.Pattern[str] | None:
    globs = [glob for pattern in patterns if pattern.strip() for glob in _expand_pattern(unquote(pattern.strip()))]
    # fnmatch's translation has no catastrophic backtracking. Only `*` is a wildcard here.
    literal = [re.sub(r"[?\[]", r"[\g<0>]", glob) for glob in globs]
    return re.compile("|".join(map(fnmatch.translate, literal))) if globs else None


def _expand_pattern(pattern: str) -> list[str]:
    if "*" in pattern:
        globs = [pattern, pattern.removesuffix("/*")] if pattern.endswith("/*") else [pattern]
        is_anchored = pattern.startswith(("/", "*", "http://", "https://"))
        return globs if is_anchored else [*globs, *(f"*/{glob}" for glob in globs)]
    if pattern.startswith(("/", "http://", "https://")):
        return [pattern.rstrip("/"), f"{pattern.rstrip('/')}/*"]
    return [f"*{pattern}*"]


def _list_url_forms(url: str) -> set[str]:
    """Return the decoded `url` with and without its origin, query and fragment."""
    parts = split_url(url)
    suffixes = {parts.path, parts._replace(origin="", fragment="").url, parts._replace(origin="").url}
    return {unquote(prefix + suffix) for prefix in ("", parts.origin) for suffix in suffixes}
