import itertools

import pytest

from cwac_mcp.crawler.crawl_queue import CrawlQueue
from cwac_mcp.crawler.request_queue import CrawlEvent
from cwac_mcp.crawler.scope import Scope, SiteIndex, UrlFilter

BASE = "https://example.org/"
NUMBERS = itertools.count()


def run_crawl(get_links, limit=10_000, get_outcome=lambda path: "audited"):
    queue, events = CrawlQueue(Scope(BASE, SiteIndex([BASE])), UrlFilter(), limit), []
    while queue.window:
        url = queue.window[0].url
        path = url.removeprefix(BASE)
        events.append(CrawlEvent(url, url, get_outcome(path)))
        queue.add_links(
            events[-1], [BASE + link for link in get_links(path)], [], {}, lambda url: False, lambda *_: None
        )
        queue.complete_request(events[-1])
    return queue, {reason for event in events for _, reason in event.skipped_links}


@pytest.mark.parametrize(
    ("get_links", "max_page_count", "expected_text"),
    [
        (lambda path: [f"{path}x/"], 4, "repeats itself"),
        (lambda path: [f"{path}1/"], 9, "one level deeper"),
        (lambda path: [f"calendar?month={next(NUMBERS)}"], 102, "endless series"),
        (lambda path: [f"day/{next(NUMBERS)}"], 1002, "endless series"),
        (lambda path: [f"{path}{'a' * 300}"], 7, "grow past"),
        (lambda path: [f"shop?a={next(NUMBERS)}&b=1&c=2" for _ in range(5)], 101, "combine"),
    ],
)
def test_trap_ends_without_page_limit(get_links, max_page_count, expected_text):
    queue, reasons = run_crawl(get_links)
    assert queue.audited_count <= max_page_count
    assert [expected_text in reason.message for reason in reasons] == [True]


def test_long_archive_is_not_trap():
    def get_archive_links(path):
        number = int(path.split("/")[1]) if path else 0
        return [f"page/{min(number + 1, 300)}", f"page/{number}/comments"]

    queue, reasons = run_crawl(get_archive_links)
    assert (queue.audited_count, reasons) == (602, set())


def test_unaudited_urls_count_towards_failure_limit_only():
    links = [f"{kind}/{n}" for kind in ("file", "page") for n in range(400)]
    queue, _ = run_crawl(lambda _: links, 10, lambda path: "skipped" if path.startswith("file") else "audited")
    assert (queue.audited_count, queue.halt) == (10, None)
    queue, _ = run_crawl(lambda _: links, 10, lambda path: "failed" if path else "audited")
    assert queue.completed_count < 110
    assert queue.halt[1].code == "crawl_limit"
