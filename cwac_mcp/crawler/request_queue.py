"""The order in which a site's pages are requested.

Several pages load at once, but requests complete in the order of selection, and each selection depends only on the
completed ones. Timing therefore never changes the sample, and a resume only has to replay the same events.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from cwac_mcp.model.plan import PageOutcome
from cwac_mcp.model.reasons import FailureCode, FailureReason

MAX_WINDOW_SIZE = 8
SiteFailureKind = Literal["blocked", "login", "timeout"]
FAILURE_WEIGHTS: dict[SiteFailureKind, int] = {"blocked": 4, "login": 4, "timeout": 1}
MAX_FAILURE_SCORE = 10
"""A site halts when the weights of its failures since the last audited page add up to this."""
HALT_REASONS: dict[SiteFailureKind, tuple[PageOutcome, FailureReason]] = {
    "blocked": ("blocked", FailureReason(FailureCode.BOT_CHALLENGE, "the site is blocking the scanner")),
    "login": ("failed", FailureReason(FailureCode.LOGIN_LOST, "the login was lost")),
    "timeout": ("failed", FailureReason(FailureCode.TIMEOUT, "page after page timed out")),
}


@dataclass(frozen=True)
class CrawlRequest:
    index: int
    url: str
    parent_url: str
    skip_reason: FailureReason | None = None
    """If set, the URL gets a row with this reason, and is not loaded."""


@dataclass
class CrawlEvent:
    """The changes that one page's result makes to a request queue. It is stored, so its URLs are redacted."""

    url: str
    final_url: str
    outcome: PageOutcome
    failure_kind: SiteFailureKind | None = None
    halt: tuple[PageOutcome, FailureReason] | None = None
    """Set to stop the site: the outcome and reason for its remaining requests."""
    root: tuple[str, Sequence[str]] | None = None
    links: list[tuple[str, int]] = field(default_factory=list)
    """New URLs, each with its `traps.compute_run_length`."""
    skipped_links: list[tuple[str, FailureReason]] = field(default_factory=list)
    """Links that are not followed, and why."""
    content_key: str = ""
    """For an audited page: a digest of its content and findings. Empty if it cannot be compared."""
    canonical_key: str = ""
    """A digest of its canonical URL, which by default is its own."""
    is_sitemap: bool = False
    """Whether it is a start URL that lists the site's pages, so that no page's links are followed."""


class RequestQueue:
    """A queue of the given `urls`, in their order."""

    def __init__(self, urls: Sequence[str]) -> None:
        self.window: deque[CrawlRequest] = deque()
        """The requests that are selected and not yet completed."""
        self.audited_count = 0
        self.completed_count = 0
        self.halt: tuple[PageOutcome, FailureReason] | None = None
        self._urls = urls
        self._failure_score = 0
        self._audited_keys: set[str] = set()
        self._fill_window()

    @property
    def expected_count(self) -> int:
        """The estimated number of audited pages when the queue is empty."""
        return self.audited_count + (0 if self.halt else len(self._urls) - self.completed_count)

    def has_audited(self, final_url: str) -> bool:
        return self._compute_page_key(final_url) in self._audited_keys

    def complete_request(self, event: CrawlEvent) -> None:
        """Apply `event`, the result of the first request in the window, and refill the window."""
        self.window.popleft()
        self.completed_count += 1
        if event.outcome == "audited":
            self.audited_count += 1
            self._failure_score = 0
            self._audited_keys.add(self._compute_page_key(event.final_url))
        self.halt = self.halt or event.halt
        if event.failure_kind:
            self._failure_score += FAILURE_WEIGHTS[event.failure_kind]
            if self._failure_score >= MAX_FAILURE_SCORE:
                self.halt = self.halt or HALT_REASONS[event.failure_kind]
        self._apply_discoveries(event)
        self._fill_window()

    def requeue_requests(self, completed: Sequence[tuple[CrawlRequest, CrawlEvent]]) -> None:
        """Move the `completed` requests back to the front of the window, and clear `halt`."""
        self.window.extendleft(request for request, _ in reversed(completed))
        self.completed_count -= len(completed)
        self.halt, self._failure_score = None, 0
        for _, event in completed:
            if event.outcome == "audited":
                self.audited_count -= 1
                self._audited_keys.discard(self._compute_page_key(event.final_url))

    def _fill_window(self) -> None:
        while len(self.window) < MAX_WINDOW_SIZE:
            if not (request := self._select_request(self.completed_count + len(self.window))):
                break
            self.window.append(request)

    def _select_request(self, index: int) -> CrawlRequest | None:
        return CrawlRequest(index, self._urls[index], self._urls[index]) if index < len(self._urls) else None

    def _apply_discoveries(self, event: CrawlEvent) -> None:
        """Add what `event` found to the queue. A fixed list of URLs ignores it."""

    def _compute_page_key(self, url: str) -> str:
        return url
