"""Limits the rate and concurrency of page requests to each host."""

import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from cwac_mcp.crawler.scope import get_site_name
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.security.address_policy import is_loopback

INTERVAL_SECONDS = 0.5
MAX_CONCURRENCY = 3
MAX_LOOPBACK_CONCURRENCY = 8
BACKOFF_SECONDS = (1, 3)
"""The delay before each retry, unless Retry-After is longer."""
MAX_WAIT_SECONDS = 120


class HostRateLimiter:
    """Rate limiter for one host. Each `now` is a `time.monotonic()` value in seconds."""

    def __init__(self, *, loopback: bool) -> None:
        self.interval = 0 if loopback else INTERVAL_SECONDS
        self.ready_at = 0.0
        self._max_concurrency = MAX_LOOPBACK_CONCURRENCY if loopback else MAX_CONCURRENCY
        self._running_count = 0
        self._has_crawl_delay = False
        self._rejection_count = 0
        self._paused_until = 0.0

    def apply_crawl_delay(self, seconds: float) -> None:
        """Require `seconds` between the end of one request and the start of the next, unless the interval is longer."""
        if seconds > self.interval:
            self.interval, self._max_concurrency, self._has_crawl_delay = seconds, 1, True

    def is_ready(self, now: float) -> bool:
        return now >= self.ready_at and self._running_count < (1 if self._rejection_count else self._max_concurrency)

    def get_block_reason(self, now: float) -> FailureReason | None:
        """Return a reason if the host requires a wait of more than MAX_WAIT_SECONDS from `now`, or None."""
        if self.ready_at - now <= MAX_WAIT_SECONDS:
            return None
        source = "Retry-After" if self._paused_until >= self.ready_at else "the Crawl-delay in its robots.txt"
        message = f"the host asks, by {source}, for a wait of more than {MAX_WAIT_SECONDS} s"
        return FailureReason(FailureCode.RATE_LIMITED, message)

    def start_request(self, now: float) -> None:
        self._running_count += 1
        self.ready_at = now + self.interval

    def end_request(self, now: float) -> None:
        self._running_count -= 1
        if self._has_crawl_delay:
            self.ready_at = max(self.ready_at, now + self.interval)

    def record_success(self, now: float) -> None:
        if now >= self._paused_until:
            self._rejection_count = 0

    def record_rejection(self, now: float, retry_after: str | None) -> bool:
        """Back off by at least `retry_after`, and return whether to retry. Concurrent rejections count once."""
        self._rejection_count += now >= self._paused_until
        backoff_seconds = BACKOFF_SECONDS[min(self._rejection_count, len(BACKOFF_SECONDS)) - 1]
        self._paused_until = max(self._paused_until, now + max(backoff_seconds, parse_retry_after(retry_after)))
        self.ready_at = max(self.ready_at, self._paused_until)
        return self._rejection_count <= len(BACKOFF_SECONDS) and not self.get_block_reason(now)


class RateLimiterRegistry:
    """One limiter for each host and port, shared by all the sites there."""

    def __init__(self) -> None:
        self._by_host: dict[str, HostRateLimiter] = {}

    def get_limiter(self, url: str) -> HostRateLimiter:
        return self._by_host.setdefault(get_site_name(url), HostRateLimiter(loopback=is_loopback(url)))


def parse_retry_after(header: str | None) -> float:
    """Return the seconds that a Retry-After `header` gives as a number or a date, or 0 if it is invalid."""
    with suppress(ValueError, OverflowError):
        text = (header or "").strip()
        if text[:1].isdigit() and " " not in text:
            return float(text)
        retry_at = parsedate_to_datetime(text)  # It is in GMT, even in the asctime form that names no zone.
        return max(0, retry_at.replace(tzinfo=retry_at.tzinfo or UTC).timestamp() - time.time())
    return 0
