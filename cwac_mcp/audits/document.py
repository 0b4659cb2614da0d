"""Reads a loaded document, and classifies it as auditable or not."""

import re
from collections.abc import Mapping
from typing import NotRequired, TypedDict

from cwac_mcp.browser.challenges import detect_challenge
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.loading.loader import LoadOutcome
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.page import CrawlHints, LinkMarkup, PageJob, PageResult, extract_words
from cwac_mcp.model.plan import PageOutcome
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.model.urls import split_url

CRAWL_HINTS = Script.from_sibling(__file__, "crawl_hints.js", SETTLE)
DOCUMENT = Script.from_sibling(__file__, "document.js", SETTLE, CRAWL_HINTS)
HTML_TYPES = ("text/html", "application/xhtml+xml")
MEDIA_TYPE = re.compile(r"(audio|video|image)/|application/(pdf|json)")
MAX_ELEMENTS = 250_000


class PageNotAuditableError(PageError):
    """The page loaded, and is not one to audit."""

    def __init__(self, code: FailureCode, message: str, outcome: PageOutcome = "failed") -> None:
        super().__init__(message, code)
        self.outcome = outcome


class CollectedHints(TypedDict):
    links: list[tuple[str, list[tuple[tuple[str, ...], str]]]]
    """Each URL, with the labels and the action attribute of each of its elements."""
    contentDigest: str
    canonicalUrl: str
    hasRelativeLinks: bool
    notFoundText: str
    sitemapUrls: list[str]
    feedUrls: list[str]


class DocumentFacts(TypedDict):
    url: str
    status: NotRequired[int]
    contentType: str
    title: str
    crawlHints: CollectedHints
    elementCount: int
    hasPasswordField: bool
    challenge: bool
    undrawn: bool


def check_response(status: int, headers: Mapping[str, str]) -> None:
    """Raise PageNotAuditableError if `status` and `headers` show a bot challenge or a media file."""
    if challenge := detect_challenge(status, headers):
        raise PageNotAuditableError(challenge.code, challenge.message, "blocked")
    if status < 400 and MEDIA_TYPE.match(content_type := headers.get("content-type", "")):
        raise PageNotAuditableError(FailureCode.NOT_HTML, f"not HTML: {content_type[:100]}", "skipped")


async def read_document(tab: Tab, job: PageJob, result: PageResult) -> int:
    """Fill in `result` from the document in `tab`, and return its element count.

    Raises PageNotAuditableError if the document cannot be audited. Links accumulate over the calls for each viewport.
    """
    document = await tab.call(DOCUMENT, "cwac.document", returns=DocumentFacts)
    result.final_url, result.title = document["url"], result.title or document["title"]
    result.status = document.get("status") or result.status
    result.has_password_field = document["hasPasswordField"]
    result.crawl_hints = _merge_crawl_hints(result.crawl_hints, document["url"], document["crawlHints"])
    _check_document(document, job, result, tab.loader.outcome)
    result.links = list(dict.fromkeys([*result.links, *(url for url, _ in document["crawlHints"]["links"])]))
    return document["elementCount"]


def _merge_crawl_hints(earlier: CrawlHints, url: str, collected: CollectedHints) -> CrawlHints:
    """Return the hints for `collected`, with those from an `earlier` read of the same document."""
    markup = dict(earlier.link_markup)
    for link, elements in collected["links"]:
        added = (LinkMarkup(labels, attribute) for labels, attribute in elements)
        markup[link] = tuple(dict.fromkeys([*markup.get(link, ()), *added]))
    earlier_digests = earlier.content_digests if earlier.document_url == url else ()
    return CrawlHints(
        document_url=url,
        content_digests=tuple(dict.fromkeys([*earlier_digests, collected["contentDigest"]])),
        canonical_url=collected["canonicalUrl"],
        has_relative_links=collected["hasRelativeLinks"],
        not_found_words=earlier.not_found_words if earlier_digests else extract_words(collected["notFoundText"]),
        sitemap_urls=tuple(filter(None, collected["sitemapUrls"])),
        feed_urls=tuple(filter(None, collected["feedUrls"])),
        link_markup=markup,
    )


def _check_document(document: DocumentFacts, job: PageJob, result: PageResult, load_outcome: LoadOutcome) -> None:
    """Raise PageNotAuditableError if `document` is an error page, a challenge, out of scope, empty or too large."""
    status, url = result.status or 200, split_url(document["url"])
    if url.scheme == "chrome-error":
        result.final_url = job.url
        if status >= 400:
            raise PageNotAuditableError(FailureCode.from_http_status(status), f"HTTP {status}")
        raise PageNotAuditableError(FailureCode.REDIRECT_FAILED, "it redirected to a page that did not load")
    if url.scheme == "about" and not job.url.startswith("about:") and result.status:
        result.final_url = job.url
        raise PageNotAuditableError(FailureCode.EMPTY_PAGE, "its scripts replaced it with a blank page")
    if job.origins and url.origin not in job.origins:
        raise PageNotAuditableError(FailureCode.OUT_OF_SCOPE, "it redirected to another origin", "skipped")
    if document["challenge"]:
        message = f"a bot filter's challenge page (HTTP {status})"
        raise PageNotAuditableError(FailureCode.BOT_CHALLENGE, message, "blocked")
    if status >= 300 and status != 304:  # A redirect that got this far had no Location.
        outcome: PageOutcome = "blocked" if status == 429 else "failed"
        raise PageNotAuditableError(FailureCode.from_http_status(status), f"HTTP {status}", outcome)
    if document["contentType"] not in HTML_TYPES:
        raise PageNotAuditableError(FailureCode.NOT_HTML, f"not HTML: {document['contentType']}", "skipped")
    if document["undrawn"]:
        raise _build_empty_shell_error(load_outcome)
    if document["elementCount"] > MAX_ELEMENTS:
        message = f"it has {document['elementCount']:,} elements, and the limit is {MAX_ELEMENTS:,}"
        raise PageNotAuditableError(FailureCode.TOO_LARGE, message)


def _build_empty_shell_error(load_outcome: LoadOutcome) -> PageNotAuditableError:
    """Return the error for a page that drew nothing. A failed request's transient code makes the scan retry it."""
    message = "it stayed an empty shell: its scripts drew nothing"
    for request in load_outcome.failed_requests:
        if request.failure and (code := request.failure.code).is_transient:
            # A rate limit on a resource may be another host's, so it must not pause the site.
            code = FailureCode.SERVER_ERROR if code is FailureCode.RATE_LIMITED else code
            return PageNotAuditableError(code, f"{message}. {load_outcome.gaps[0]}")
    return PageNotAuditableError(FailureCode.EMPTY_PAGE, message)
