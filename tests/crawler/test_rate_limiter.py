import time
from email.utils import formatdate

import pytest

from cwac_mcp.crawler.rate_limiter import HostRateLimiter, RateLimiterRegistry, parse_retry_after


def test_public_host_is_rate_limited_and_loopback_is_not():
    registry = RateLimiterRegistry()
    public, local = registry.get_limiter("https://example.org/a"), registry.get_limiter("http://localhost:3000/")
    assert registry.get_limiter("http://www.example.org/b") is public
    for limiter in (public, local):
        limiter.start_request(10)
    assert (public.is_ready(10.4), public.is_ready(10.5), local.is_ready(10)) == (False, True, True)


def test_crawl_delay_runs_from_end_of_previous_request():
    limiter = HostRateLimiter(loopback=True)
    limiter.apply_crawl_delay(5)
    limiter.start_request(0)
    assert not limiter.is_ready(7)
    limiter.end_request(8)
    assert (limiter.is_ready(12.9), limiter.is_ready(13), limiter.get_block_reason(8)) == (False, True, None)
    limiter.apply_crawl_delay(3600)
    limiter.start_request(13)
    assert "Crawl-delay" in limiter.get_block_reason(14).message


def test_backoff_is_bounded_and_concurrent_rejections_count_once():
    limiter = HostRateLimiter(loopback=True)
    assert all(limiter.record_rejection(now, header) for now, header in [(0, None), (0.1, "20"), (0.2, None)])
    assert not limiter.is_ready(20)
    assert [limiter.record_rejection(21, None), limiter.record_rejection(25, None)] == [True, False]
    limiter.record_success(30)
    assert limiter.record_rejection(31, None)
    assert not limiter.record_rejection(40, "86400")
    assert "Retry-After" in limiter.get_block_reason(41).message


def test_retry_after_takes_seconds_or_a_date():
    assert parse_retry_after(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=60)
    headers = [" 7 ", None, "", "soon", "-5", "nan", "Wed, 21 Oct 2015 07:28:00 GMT"]
    assert list(map(parse_retry_after, headers)) == [7, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("zone", ["NZST-12", "PST8"])
def test_asctime_retry_after_is_gmt(monkeypatch, zone):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        seconds = parse_retry_after(time.asctime(time.gmtime(time.time() + 600)))
    time.tzset()
    assert 0 < seconds <= 600
