"""Downloads and caches the robots.txt and sitemaps of one origin."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import anyio
from protego import Protego

from cwac_mcp.browser.challenges import detect_challenge
from cwac_mcp.browser.session_spec import PRODUCT_TOKEN
from cwac_mcp.crawler.download import Downloader, Fetch
from cwac_mcp.crawler.sitemaps import MAX_SITEMAP_BYTES, read_sitemaps
from cwac_mcp.model.download import Download
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.plan import PageOutcome
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.model.urls import resolve_url

MAX_ROBOTS_BYTES = 512 * 1024
ROBOTS_ADVICE = "If the site is your own, set follow_robots_txt to false"
SITEMAP_TIMEOUT_FACTOR = 2
"""The timeout for all of a site's sitemaps, as a multiple of the timeout for one page."""
DEFAULT_SITEMAP_PATHS = (
    "/sitemap.xml",
    "/sitemap_index.xml",
    "/sitemap-index.xml",
    "/wp-sitemap.xml",
    "/sitemap.xml.gz",
    "/sitemap.txt",
)
_ABSENCE_CODES = (FailureCode.NOT_FOUND, FailureCode.FORBIDDEN, FailureCode.CLIENT_ERROR, FailureCode.REDIRECT_FAILED)
"""What servers answer for a file that does not exist. Object stores answer 403."""


@dataclass(frozen=True)
class RobotsPolicy:
    """One robots.txt, applied as RFC 9309 specifies."""

    rules: Protego | None = None
    fetch_failure: tuple[PageOutcome, FailureReason] | None = None
    """Set if robots.txt is unavailable, which disallows every URL: their outcome and reason."""

    @classmethod
    def from_download(cls, download: Download) -> RobotsPolicy:
        if challenge := detect_challenge(download.status, download.headers):
            return cls(fetch_failure=("blocked", FailureReason(challenge.code, f"robots.txt gave {challenge}")))
        if download.status >= 500:
            message = f"robots.txt gave HTTP {download.status}, which closes the site. {ROBOTS_ADVICE}"
            return cls(fetch_failure=("blocked", FailureReason(FailureCode.ROBOTS_UNAVAILABLE, message)))
        body = download.body.rpartition(b"\n")[0] if download.is_truncated else download.body
        return cls(Protego.parse(body.decode("utf-8-sig", errors="replace")))

    @property
    def crawl_delay(self) -> float:
        return (self.rules and self.rules.crawl_delay(PRODUCT_TOKEN)) or 0

    def get_denial(self, url: str) -> tuple[PageOutcome, FailureReason] | None:
        """Return the outcome and reason if `url` must not be requested, or None."""
        if self.rules and not self.rules.can_fetch(url.partition("#")[0], PRODUCT_TOKEN):
            return "blocked", FailureReason(FailureCode.ROBOTS_DISALLOWED, f"robots.txt disallows it. {ROBOTS_ADVICE}")
        return self.fetch_failure


class Retry(Protocol):
    """Awaits `operation` again while `get_failure` finds a transient failure in its result."""

    async def __call__[Result](
        self, operation: Callable[[], Awaitable[Result]], get_failure: Callable[[Result], FailureReason | None], /
    ) -> Result: ...


@dataclass
class _SitemapResult:
    pages: list[str] = field(default_factory=list)
    failures: list[FailureReason] = field(default_factory=list)
    request_count: int = 0

    def find_transient_failure(self) -> FailureReason | None:
        return next((failure for failure in self.failures if failure.code.is_transient), None)


@dataclass(eq=False)
class RobotsSitemapCache:
    """Reads each file once, on first use, so the sites of one origin can share an instance."""

    origin: str
    downloader: Downloader
    retry: Retry
    obeys_robots: bool
    timeout_seconds: float
    delay_seconds: float
    """The wait before each sitemap request."""
    log: Callable[[str], None]

    def __post_init__(self) -> None:
        self._robots: RobotsPolicy | None = None
        self._pages: list[str] | None = None
        self._pages_by_url: dict[str, list[str]] = {}
        self._robots_lock = anyio.Lock()
        self._sitemap_lock = anyio.Lock()

    async def get_robots(self) -> RobotsPolicy:
        if self._robots is None:
            async with self._robots_lock:
                self._robots = self._robots or await self.retry(
                    self._read_robots,
                    lambda robots: robots.fetch_failure[1] if robots.fetch_failure and self.obeys_robots else None,
                )
        return self._robots

    async def get_sitemap_pages(self) -> list[str]:
        async with self._sitemap_lock:
            if self._pages is None:
                self._pages = (await self.retry(self._read_pages, _SitemapResult.find_transient_failure)).pages
                if not self._pages:
                    self.log("no sitemap with pages was found in robots.txt or at the usual paths")
            return self._pages

    async def read_sitemap(self, url: str, *, is_guess: bool = False) -> list[str]:
        """Return the pages of the sitemap or feed at `url`. With `is_guess`, its absence is not logged."""
        async with self._sitemap_lock:
            if url in self._pages_by_url or (self.obeys_robots and (await self.get_robots()).get_denial(url)):
                return self._pages_by_url.get(url, [])
            async with self.downloader.open() as fetch:
                operation = partial(self._read_sitemaps, fetch, [url], is_guess=is_guess)
                return (await self.retry(operation, _SitemapResult.find_transient_failure)).pages

    async def _read_robots(self) -> RobotsPolicy:
        async with self.downloader.open() as fetch:
            try:
                return RobotsPolicy.from_download(await fetch(f"{self.origin}/robots.txt", MAX_ROBOTS_BYTES))
            except PageError as error:
                reason = FailureReason(error.reason.code, f"robots.txt could not be fetched: {error.reason}")
                return RobotsPolicy(fetch_failure=("failed", reason))

    async def _read_pages(self) -> _SitemapResult:
        """Read the sitemaps that robots.txt names. If they list no page, try the default paths until one does."""
        robots = await self.get_robots()
        if robots.fetch_failure and self.obeys_robots:
            return _SitemapResult()
        robots_failures = [robots.fetch_failure[1]] if robots.fetch_failure else []
        if robots.fetch_failure:
            self._robots = None  # Its rules do not apply, so it has had no retry yet.
            if robots.fetch_failure[1].code is not FailureCode.ROBOTS_UNAVAILABLE:
                return _SitemapResult(failures=robots_failures)
        references = robots.rules.sitemaps if robots.rules else ()
        declared_urls = [url for reference in references if (url := resolve_url(self.origin, reference))]
        default_urls = [self.origin + path for path in DEFAULT_SITEMAP_PATHS]
        guesses = [url for url in default_urls if not (self.obeys_robots and robots.get_denial(url))]
        async with self.downloader.open() as fetch:
            result = await self._read_sitemaps(fetch, declared_urls, is_guess=False)
            for url in (url for url in guesses if url not in declared_urls):
                if result.pages or any(failure.code not in _ABSENCE_CODES for failure in result.failures):
                    break
                result = await self._read_sitemaps(fetch, [url], is_guess=True)
                if result.request_count > 1:  # It is an index, so the site has no other sitemap.
                    break
        result.failures += robots_failures
        return result

    async def _read_sitemaps(self, fetch: Fetch, urls: Sequence[str], *, is_guess: bool) -> _SitemapResult:
        result = _SitemapResult()

        async def download_body(url: str) -> bytes:
            await anyio.sleep(self.delay_seconds)
            result.request_count += 1
            try:
                download = await fetch(url, MAX_SITEMAP_BYTES)
                failure = FailureReason.from_http_status(download.status) if download.status >= 300 else None
                failure = detect_challenge(download.status, download.headers) or failure
                if failure and not (is_guess and url in urls and failure.code in _ABSENCE_CODES):
                    raise PageError(failure.message, failure.code)
            except PageError as error:
                result.failures.append(error.reason)
                raise
            if download.is_truncated:
                self.log(f"the sitemap {url} was read only up to the limit of {MAX_SITEMAP_BYTES >> 20} MB")
            return download.body

        with anyio.move_on_after(SITEMAP_TIMEOUT_FACTOR * self.timeout_seconds) as timeout_scope:
            await read_sitemaps(urls, download_body, result.pages, self.log)
        if timeout_scope.cancelled_caught:
            self.log(f"reading its sitemaps timed out after {SITEMAP_TIMEOUT_FACTOR * self.timeout_seconds:g} s")
        if result.pages:
            self.log(f"read {len(result.pages):,} page URLs from {', '.join(urls[:3])}")
        if len(urls) == 1 and not result.failures:
            self._pages_by_url[urls[0]] = result.pages
        return result
