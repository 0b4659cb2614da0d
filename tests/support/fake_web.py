"""Fake sites whose pages, robots.txt and sitemaps can fail. They open no socket."""

import random
from collections import Counter
from contextlib import nullcontext

from cwac_mcp.crawler import download
from cwac_mcp.crawler.download import Download
from cwac_mcp.engines.playwright import checkpoints, outages, retries
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode
from tests.support.engine import RULE, FakeWorkerProvider, get_path

REFUSED = FailureReason(FailureCode.CONNECTION_REFUSED, "the connection was refused")
BAD_GATEWAY = FailureReason.from_http_status(502)
FAILED_SCRIPT = CoverageGap(GapCode.RESOURCE_FAILED, "a script gave HTTP 503")


def shorten_retry_delays(monkeypatch):
    """Shorten the delays between retries and probes. The timeouts stay as they are."""
    monkeypatch.setattr(retries, "RETRY_DELAYS_SECONDS", (0.01, 0.02))
    monkeypatch.setattr(retries, "MAX_RETRY_DELAY_SECONDS", 0.05)
    monkeypatch.setattr(outages, "FIRST_BACKOFF_SECONDS", 0.05)
    monkeypatch.setattr(outages, "MAX_BACKOFF_SECONDS", 0.1)
    monkeypatch.setattr(checkpoints, "COMMIT_SECONDS", 0.02)


def get_site_urls(site_count):
    return [f"http://127.0.0.1:{20_000 + index}/" for index in range(site_count)]


class FakeWeb:
    """Each page links to six of its site's `page_count` pages, chosen by its path. One page is only in the sitemap.

    `get_failure(url)` returns a FailureReason, a CoverageGap or None. `request_counts` has every requested URL.
    """

    def __init__(self, monkeypatch, page_count=40):
        self.get_failure = lambda url: None
        self.request_counts = Counter()
        self._page_count = page_count
        monkeypatch.setattr(download.Downloader, "_fetch", self._download)
        monkeypatch.setattr(download, "open_http_client", lambda *_, **__: nullcontext())

    def create_provider(self, **options):
        return FakeWorkerProvider(self._load_page, **options)

    def schedule_outage(self, after_request_count, failure_limit, reason=REFUSED, is_affected=lambda url: True):
        """Fail each affected URL once `after_request_count` more requests were made.

        The outage ends when one URL has failed `failure_limit` times. Returns the failure count of each URL.
        """
        threshold, failure_counts = self.request_counts.total() + after_request_count, Counter()

        def get_failure(url):
            is_over = max(failure_counts.values(), default=0) >= failure_limit
            if self.request_counts.total() <= threshold or is_over or not is_affected(url):
                return None
            failure_counts[url] += 1
            return reason

        self.get_failure = get_failure
        return failure_counts

    def _record_request(self, url):
        self.request_counts[url] += 1
        return self.get_failure(url)

    def _load_page(self, url):
        if isinstance(failure := self._record_request(url), FailureReason):
            return PageResult(url, url, "failed", failure, 502 if failure is BAD_GATEWAY else None)
        origin, generator = url.removesuffix(get_path(url)), random.Random(get_path(url))
        links = [f"{origin}/{generator.randrange(self._page_count)}" for _ in range(6)]
        finding = Finding(RULE, ElementLocation("//img", f'<img src="{"partial" if failure else get_path(url)}.png">'))
        result = AuditResult([finding], gaps=[failure] if failure else [])
        reports = [AuditReport("axe_core_audit", DEFAULT_VIEWPORTS[1], result)]
        return PageResult(url, url, "audited", status=200, links=[] if failure else links, reports=reports)

    async def _download(self, client, url, limit):
        if (failure := self._record_request(url)) is BAD_GATEWAY:
            return Download(502)
        if isinstance(failure, FailureReason):
            raise PageError(failure.message, failure.code)
        if get_path(url) == "/sitemap.xml":
            return Download(200, url.replace("sitemap.xml", "unlinked/page").encode())
        return Download(404)
