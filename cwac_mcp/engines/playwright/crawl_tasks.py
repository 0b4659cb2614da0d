"""Groups the sites of a plan into crawl tasks. Each task has one browser session and one request queue."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.crawler.crawl_queue import CrawlQueue
from cwac_mcp.crawler.request_queue import RequestQueue
from cwac_mcp.crawler.scope import Scope, SiteIndex, StartRedirectResolver, UrlFilter
from cwac_mcp.model.plan import ScanPlan, Site, get_page_limit
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials


@dataclass
class CrawlTask:
    index: int
    spec: SessionSpec
    listed_pages: list[tuple[Site, str]] | None
    """The URLs to audit, each with its site. None for a site whose links are followed."""
    sites: list[Site] = field(default_factory=list)

    @property
    def start_url(self) -> str:
        return self.spec.site_url

    @cached_property
    def origin(self) -> str:
        return split_url(self.start_url).origin

    def get_site(self, request_index: int) -> Site:
        return self.sites[0] if self.listed_pages is None else self.listed_pages[request_index][0]


class CrawlTaskSet:
    def __init__(self, plan: ScanPlan, logins: Mapping[str, Credentials]) -> None:
        self.url_filter = UrlFilter(plan.include, plan.exclude)
        self.tasks: list[CrawlTask] = []
        self._page_limit = get_page_limit(plan.max_links_per_domain)
        self._site_index = SiteIndex(site.url for site in plan.sites)
        tasks_by_base_url: dict[str, CrawlTask] = {}
        for site in plan.sites:
            spec = SessionSpec(
                site_url=site.url,
                login=logins.get(site.url),
                ignore_https_errors=plan.ignore_https_errors,
                private_site=plan.private_sites,
            )
            is_crawled = site.pages is None and not plan.has_one_page_per_site
            task = CrawlTask(len(self.tasks), spec, None if is_crawled else [])
            if plan.has_one_page_per_site and not spec.login:
                task = tasks_by_base_url.setdefault(plan.get_base_url(site), task)
            if not task.sites:
                self.tasks.append(task)
            task.sites.append(site)
            if task.listed_pages is not None:
                task.listed_pages += [(site, url) for url in ((site.url,) if site.pages is None else site.pages)]
        crawled_urls = [task.start_url for task in self.tasks if task.listed_pages is None]
        self.redirect_resolver = StartRedirectResolver(self._site_index, crawled_urls, logins)

    def interleave_by_origin(self) -> list[CrawlTask]:
        """Return the tasks in round-robin order of origin, so that one rate-limited host does not delay the others."""
        ranks: dict[str, Iterator[int]] = defaultdict(count)
        return sorted(self.tasks, key=lambda task: next(ranks[task.origin]))

    def create_queue(self, task: CrawlTask) -> RequestQueue:
        if task.listed_pages is not None:
            return RequestQueue([url for _, url in task.listed_pages])
        return CrawlQueue(Scope(task.start_url, self._site_index), self.url_filter, self._page_limit)

    def compute_page_id(self, task: CrawlTask, request_index: int) -> int:
        """Return the `page_id` of `request_index` in `task`. It does not depend on the order in which pages finish."""
        return request_index * len(self.tasks) + task.index + 1
