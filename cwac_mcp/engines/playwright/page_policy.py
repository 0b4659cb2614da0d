"""Decides which URLs of a site are requested, which loaded pages count, and which of their links are followed."""

import re
from collections import Counter
from dataclasses import replace
from urllib.parse import quote

from cwac_mcp.crawler.crawl_queue import CrawlQueue
from cwac_mcp.crawler.request_queue import CrawlEvent, CrawlRequest, RequestQueue, SiteFailureKind
from cwac_mcp.crawler.scope import ScopeRoot, is_same_site
from cwac_mcp.crawler.soft_not_found import SoftNotFoundDetector
from cwac_mcp.crawler.unsafe_links import UnsafeLinkFilter
from cwac_mcp.engines.playwright.crawl_tasks import CrawlTask
from cwac_mcp.engines.playwright.site_client import ScanContext, SiteClient
from cwac_mcp.model.page import CrawlHints, PageResult
from cwac_mcp.model.page_key import compute_site_url_key, compute_sort_hash
from cwac_mcp.model.plan import PageOutcome
from cwac_mcp.model.reasons import INCOMPLETE_SCOPES, FailureCode, FailureReason
from cwac_mcp.model.urls import split_url
from cwac_mcp.workers.interface import PageTaskResult

ALREADY_AUDITED = FailureReason(FailureCode.DUPLICATE, "the same page as one that was already audited")
EXCLUDED = FailureReason(FailureCode.EXCLUDED, "left out by include or exclude")
OVER_PAGE_LIMIT = FailureReason(FailureCode.CRAWL_LIMIT, "it loads now, but the site has reached max_links_per_domain")
START_SITEMAP = FailureReason(FailureCode.NOT_HTML, "it is a sitemap, and the pages that it lists are audited")
SOFT_NOT_FOUND = FailureReason(FailureCode.SOFT_NOT_FOUND, "it shows the site's page for a URL that does not exist")
SITEMAP_FILE = re.compile(r"\.(?:xml|gz|rss|atom|txt)$", re.I)
MAX_DECLARED_FILES = 2
"""How many of the start page's sitemap links are read, and how many of its feeds."""


class PagePolicy:
    def __init__(self, context: ScanContext, task: CrawlTask, queue: RequestQueue, client: SiteClient) -> None:
        self._context = context
        self._task = task
        self._queue = queue
        self._client = client
        self._url_filter = context.task_set.url_filter
        self._given_urls = {site.url for site in task.sites}
        self._unsafe_links = UnsafeLinkFilter(
            client.get_real_url(task.start_url), context.run.plan.allow_unsafe_urls, logged_in=bool(task.spec.login)
        )
        self._soft_not_found = SoftNotFoundDetector(self._load_probe)

    async def prefetch_sitemaps(self) -> None:
        """Read the site's sitemaps into the cache, so that this overlaps with loading the start page."""
        # With a login in the browser, the start page must log in first.
        if not (self._task.spec.has_browser_state or SITEMAP_FILE.search(split_url(self._task.start_url).path)):
            await self._client.get_cache(self._task.origin).get_sitemap_pages()

    async def check_request(self, request: CrawlRequest, url: str) -> tuple[PageOutcome, FailureReason] | None:
        """Return the outcome and reason if `url`, the real URL of `request`, must not be requested."""
        if request.skip_reason:
            return "skipped", request.skip_reason
        is_start = isinstance(self._queue, CrawlQueue) and request.index == 0
        if not (is_start or self._url_filter.is_allowed(url)):  # An excluded start page is loaded for its links.
            return "skipped", EXCLUDED
        # A rescan's pages, and the links in a crawl log, may have been selected before this check applied to them.
        if request.url not in self._given_urls and (reason := self._unsafe_links.get_skip_reason(url)):
            return "skipped", reason
        if denial := (await self._client.get_robots(url)).get_denial(url):
            return denial
        is_named_sitemap = is_start and SITEMAP_FILE.search(split_url(url).path)
        return ("skipped", START_SITEMAP) if is_named_sitemap and await self._read_start_sitemap() else None

    async def evaluate_page(self, request: CrawlRequest, response: PageTaskResult) -> tuple[CrawlEvent, PageResult]:
        """Return the event and the result to record for `response`. Call it once for each request, in order."""
        result, queue = replace(response.result, url=request.url), self._queue
        event = CrawlEvent(request.url, result.final_url, result.outcome, _classify_failure(response))
        if isinstance(queue, CrawlQueue):
            reason = await self._evaluate_crawled_page(queue, request.index == 0, event, result)
        else:
            reason = await self._get_skip_reason(result) if result.outcome == "audited" else None
        if reason:
            result, event.outcome = replace(result, outcome="skipped", reason=reason), "skipped"
        return event, result

    async def _evaluate_crawled_page(
        self, queue: CrawlQueue, is_start: bool, event: CrawlEvent, result: PageResult
    ) -> FailureReason | None:
        """Add the scope root, content keys and links of `result` to `event`. Return its skip reason, or None."""
        await self._context.task_set.redirect_resolver.resolve_host(self._task.start_url, self._load_final_url)
        if is_start and result.failure_code is FailureCode.NOT_HTML and (pages := await self._read_start_sitemap()):
            # The scope is the origin on the sitemap's host that most of its pages have.
            origins = Counter(split_url(page).origin for page in pages if is_same_site(page, event.final_url))
            origin = max(origins, key=origins.__getitem__, default=split_url(event.final_url).origin)
            event.root = root = ScopeRoot(origin, ())
            event.is_sitemap = True
            queue.scope.roots.append(root)
            await self._add_links(queue, event, self._redact_urls(pages), [], CrawlHints())
            return START_SITEMAP
        reason, follows_links = None, False
        if result.outcome == "audited":
            if reason := self._check_scope(queue, is_start, event, result) or await self._get_skip_reason(result):
                follows_links = reason.code is FailureCode.EXCLUDED
            else:
                reason, follows_links = await self._check_content(queue, is_start, event, result)
            if not reason and queue.is_at_page_limit:  # A resume retried it after another page had replaced it.
                reason = OVER_PAGE_LIMIT
        if not queue.starts_at_sitemap:
            sitemap_urls = await self._discover_sitemap_pages(queue, result.crawl_hints) if is_start else []
            await self._add_links(queue, event, result.links if follows_links else [], sitemap_urls, result.crawl_hints)
        return reason

    def _check_scope(
        self, queue: CrawlQueue, is_start: bool, event: CrawlEvent, result: PageResult
    ) -> FailureReason | None:
        """Return a skip reason if `result` redirected out of scope. The start page's redirect widens the scope."""
        final_url, login = self._client.get_real_url(result.final_url), self._task.spec.login
        if is_start:
            if result.has_password_field and not is_same_site(final_url, self._task.start_url) and not login:
                message = f"it redirected to a login page at {split_url(result.final_url).origin}"
                return FailureReason(FailureCode.LOGIN_REQUIRED, message)
            if root := queue.scope.compute_redirect_root(final_url, through_login=bool(login and login.before)):
                # Only the part of the root that holds no secret can be stored for a resume.
                stored_root = ScopeRoot.from_url(result.final_url)
                queue.scope.roots.append(root := root.get_common_prefix(stored_root))
                event.root = root if root.origin == stored_root.origin else None
                self._client.site_queue.rate_limiter = self._context.rate_limiters.get_limiter(root.origin)
        if final_url == self._client.get_real_url(result.url) or queue.scope.contains_url(split_url(final_url)):
            return None
        if owner := queue.scope.find_other_owner(split_url(final_url)):
            message = f"it redirected to a page of {owner}, which is scanned as a site of its own"
            return FailureReason(FailureCode.OUT_OF_SCOPE, message)
        return FailureReason(FailureCode.OUT_OF_SCOPE, "it redirected out of the site's scope")

    async def _get_skip_reason(self, result: PageResult) -> FailureReason | None:
        """Return a skip reason if the final URL of `result` is disallowed, excluded or already audited."""
        final_url = self._client.get_real_url(result.final_url)
        if final_url != result.url and (denial := (await self._client.get_robots(final_url)).get_denial(final_url)):
            return FailureReason(denial[1].code, f"it redirected, and {denial[1]}")
        if not (self._url_filter.is_allowed(final_url) and result.reports):
            return EXCLUDED
        return ALREADY_AUDITED if self._queue.has_audited(result.final_url) else None

    async def _check_content(
        self, queue: CrawlQueue, is_start: bool, event: CrawlEvent, result: PageResult
    ) -> tuple[FailureReason | None, bool]:
        """Set the content keys of `event`. Return the skip reason, if any, and whether to follow the page's links."""
        hints = result.crawl_hints
        canonical_url = self._client.redact_text(hints.canonical_url) or event.final_url
        event.content_key = _compute_content_key(result)
        event.canonical_key = compute_sort_hash(compute_site_url_key(canonical_url)).hex()
        if is_start or not event.content_key:
            return None, True
        if await self._soft_not_found.is_error_page(hints):
            return SOFT_NOT_FOUND, False
        if not (originals := queue.find_originals(event)):
            return None, True
        # Each copy of a catch-all page with relative links would add more copies to the crawl.
        is_catch_all = hints.has_relative_links and await self._soft_not_found.is_catch_all_page(hints)
        for original in originals:
            if is_catch_all or original.canonical_key == event.canonical_key:
                reason = FailureReason(FailureCode.DUPLICATE, f"the same content as {original.final_url}")
                return reason, not is_catch_all
        return None, True

    async def _load_unaudited(self, url: str) -> PageResult | None:
        if (await self._client.get_robots(url)).get_denial(url):
            return None
        response = await self._client.load_page(url, self._queue.completed_count)
        return response.result if response else None

    async def _load_probe(self, url: str) -> CrawlHints | None:
        result = None if self._unsafe_links.get_skip_reason(url) else await self._load_unaudited(url)
        return result.crawl_hints if result else None

    async def _load_final_url(self, url: str) -> str | None:
        result = await self._load_unaudited(url)
        return result.final_url if result and result.outcome == "audited" else None

    async def _read_start_sitemap(self) -> list[str]:
        url = self._client.get_real_url(self._task.start_url)
        return await self._client.get_cache(self._task.origin).read_sitemap(url, is_guess=True)

    async def _discover_sitemap_pages(self, queue: CrawlQueue, hints: CrawlHints) -> list[str]:
        """Return the URLs that the origin's sitemaps list, and those that the start page's `hints` declare.

        If none is in scope, try the sitemap of the scope's own directory, and then the start page's feeds.
        """
        root = queue.scope.roots[-1]
        cache = self._client.get_cache(root.origin)

        def select_urls(urls: tuple[str, ...]) -> list[str]:
            own_urls = [url for url in urls if split_url(url).origin == root.origin]
            return [url for url in own_urls if not self._unsafe_links.get_skip_reason(url)][:MAX_DECLARED_FILES]

        pages = list(await cache.get_sitemap_pages())
        for url in select_urls(hints.sitemap_urls):
            pages += await cache.read_sitemap(url)
        directory_sitemap = "/".join([root.origin, *map(quote, root.segments), "sitemap.xml"])
        for url in [*([directory_sitemap] if root.segments else []), *select_urls(hints.feed_urls)]:
            if any(queue.scope.resolve_link(split_url(page)) for page in pages):
                break
            pages += await cache.read_sitemap(url, is_guess=url == directory_sitemap)
        return self._redact_urls(pages)

    def _redact_urls(self, urls: list[str]) -> list[str]:
        """Return `urls` as they are stored, and keep the real form of each that holds a credential."""
        pairs = [(self._client.redact_text(url), url) for url in urls]
        self._client.real_urls.update((redacted, url) for redacted, url in pairs if redacted != url)
        return [redacted for redacted, _ in pairs]

    async def _add_links(
        self, queue: CrawlQueue, event: CrawlEvent, links: list[str], sitemap_urls: list[str], hints: CrawlHints
    ) -> None:
        robots = {origin: await self._client.get_robots(f"{origin}/") for origin in queue.scope.origins}
        # The page's own form of a redacted link may differ from the one that `real_urls` has kept.
        markup = {self._client.redact_text(url): elements for url, elements in hints.link_markup.items()}
        queue.add_links(
            event,
            links,
            sitemap_urls,
            self._client.real_urls,
            lambda url: robots[split_url(url).origin].get_denial(url),
            lambda url, link: self._unsafe_links.get_skip_reason(url, markup.get(link, ())),
        )


def _classify_failure(response: PageTaskResult) -> SiteFailureKind | None:
    if response.login_lost:
        return "login"
    if response.result.outcome == "blocked" and response.result.status:
        return "blocked"
    return "timeout" if response.result.failure_code is FailureCode.TIMEOUT else None


def _compute_content_key(result: PageResult) -> str:
    """Return a digest of the content and findings of `result`, or "" if a part of the page may be missing.

    The findings are included so that skipping a duplicate can never lose one.
    """
    gaps = [gap for report in result.reports for gap in report.result.gaps]
    if not result.crawl_hints.content_digests or any(gap.scope in INCOMPLETE_SCOPES for gap in gaps):
        return ""
    findings = sorted(
        (report.viewport.name, finding.rule.id, finding.element.target)
        for report in result.reports
        if not report.dialog
        for finding in report.result.findings
    )
    return compute_sort_hash(repr((result.crawl_hints.content_digests, findings))).hex()
