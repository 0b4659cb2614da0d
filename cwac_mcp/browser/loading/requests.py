"""Tracks the scripts, stylesheets, data requests and same-origin frames of a tab's current document."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import parse_qs

import anyio
from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame, Page, Request, Response, WebSocket

from cwac_mcp.browser.isolated_world import classify_browser_error
from cwac_mcp.browser.loading.request_roles import RequestRole, classify_request, is_poll_url
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.model.urls import split_url

type RequestKind = Literal["script", "stylesheet", "data", "frame"]

KINDS: dict[str, RequestKind] = {"script": "script", "stylesheet": "stylesheet", "fetch": "data", "xhr": "data"}
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
PREFETCH_HEADERS = frozenset({"purpose", "sec-purpose", "next-router-prefetch"})
MAX_REPEATS = 3
"""A data request that is made more often than this is a poll."""
LATE_RESPONSE_SECONDS = 5
VISIBILITY_TIMEOUT_SECONDS = 5
MAX_HIDDEN_FRAME_PIXELS = 2
NO_ANSWER = FailureReason(FailureCode.TIMEOUT, "no answer")


def classify_error_status(status: int) -> FailureReason | None:
    """Return the failure for an HTTP `status` of 400 or above, or None if every visitor would get that status."""
    reason = FailureReason.from_http_status(status)
    return reason if reason.code.is_transient and status != 501 else None  # A static server answers 501 to every POST.


@dataclass
class RequestHistory:
    """What earlier pages of a site showed about its requests, so that each page does not wait for the same ones."""

    unanswered_endpoints: set[str] = field(default_factory=set)
    answered_endpoints: set[str] = field(default_factory=set)
    polled_endpoints: set[str] = field(default_factory=set)
    """Those that a page requested again and again, with new parameter values, until the wait for it ended."""
    blocked_until: dict[str, float] = field(default_factory=dict)
    """For each third-party URL, without its query, that held up a page: when it will next be requested."""
    required_urls: set[str] = field(default_factory=set)
    """The third-party URLs, without their queries, that a page turned out to need."""


@dataclass(eq=False)
class TrackedRequest:
    url: str
    method: str
    kind: RequestKind
    role: RequestRole
    is_in_frame: bool
    started_at: float = field(default_factory=anyio.current_time)
    is_poll: bool = False
    has_headers: bool = False
    failure: FailureReason | None = None
    has_hidden_status: bool = False
    """The browser withheld a cross-origin response, as it does an error page that has no CORS header."""
    retry_after: str = ""
    frame: Frame | None = None
    """The frame whose document this is, if `kind` is "frame"."""
    is_frame_visible: bool = True

    @cached_property
    def base_url(self) -> str:
        """The URL without its query, which may hold a credential or a cache buster."""
        return split_url(self.url)._replace(query="", fragment="").url

    @cached_property
    def endpoint(self) -> str:
        """The method, path and parameter names. A long poll often differs from a handshake only by a parameter."""
        return f"{self.method} {self.base_url} {sorted(parse_qs(split_url(self.url).query))}"


class RequestMonitor:
    """Listens to `page`. `explain_proxy_failure` gives the reason why the egress proxy did not connect a URL."""

    def __init__(
        self, page: Page, history: RequestHistory, explain_proxy_failure: Callable[[str], FailureReason] | None
    ) -> None:
        self.history = history
        self.failed: dict[str | Frame, TrackedRequest] = {}
        """By frame or URL. A later success for the same key, as after the page's own retry, removes the entry."""
        self.parser_blockers: list[TrackedRequest] = []
        """The unanswered requests because of which the load was stopped before the end of the HTML."""
        self.completion_count = 0
        self.last_progress_at = -math.inf
        """When the document last received something that may start more rendering."""
        self.document_status: int | None = None
        self.records_writes = False
        self.has_written = False
        """Whether a request that may change data was sent while `records_writes` was set."""
        self._page = page
        self._explain_proxy_failure = explain_proxy_failure
        self._pending: dict[Request, TrackedRequest] = {}
        self._repeat_counts: Counter[tuple[str, bytes | None]] = Counter()
        self._answer_counts: Counter[str] = Counter()
        self._document_url = page.url
        self._completed = asyncio.Event()
        page.on("request", self._on_request)
        page.on("response", self._on_response)
        page.on("requestfinished", self._on_finished)
        page.on("requestfailed", self._on_failed)
        page.on("websocket", self._on_websocket)

    @property
    def pending(self) -> list[TrackedRequest]:
        return list(self._pending.values())

    def reset(self, document_url: str) -> None:
        """Discard the requests of the previous document, because the browser does not report the end of each."""
        self._document_url, self.document_status = document_url, None
        self._pending.clear()
        self.failed.clear()
        self.parser_blockers = []
        self._repeat_counts.clear()
        self._answer_counts.clear()

    def record_polled_endpoints(self) -> None:
        """Add to `history` each endpoint that has answered repeatedly, and is being requested once more."""
        endpoints = (request.endpoint for request in self.pending if request.method == "GET")
        self.history.polled_endpoints.update(each for each in endpoints if self._answer_counts[each] >= MAX_REPEATS)

    async def update_frame_visibility(self) -> None:
        """Set `is_frame_visible` on each request for a frame's document that is pending or has failed."""
        requests = [each for each in (*self.pending, *self.failed.values()) if each.frame]
        with anyio.move_on_after(VISIBILITY_TIMEOUT_SECONDS):
            for request in requests:
                request.is_frame_visible = bool(request.frame and await _is_frame_visible(request.frame))

    async def wait_for_completion(self, timeout_seconds: float) -> None:
        self._completed.clear()
        with anyio.move_on_after(timeout_seconds):
            await self._completed.wait()

    def _on_request(self, request: Request) -> None:
        if self.records_writes and request.method not in SAFE_METHODS:
            role = classify_request(request.url, self._document_url)
            self.has_written |= request.is_navigation_request() or role is not RequestRole.THIRD_PARTY_OPTIONAL
        if request.resource_type == "document":
            self._track_frame(request)
        kind = KINDS.get(request.resource_type)
        if kind is None or not request.url.startswith("http") or PREFETCH_HEADERS & request.headers.keys():
            return
        role = classify_request(request.url, self._document_url)
        is_in_frame = _get_frame(request) is not self._page.main_frame
        tracked = TrackedRequest(request.url, request.method, kind, role, is_in_frame)
        if tracked.base_url in self.history.required_urls:
            tracked.role = RequestRole.FIRST_PARTY
        if kind == "data":
            key = re.sub(r"\d{9,}", "", request.url), request.post_data_buffer  # Without timestamps.
            self._repeat_counts[key] += 1
            history, endpoint = self.history, tracked.endpoint
            tracked.is_poll = (
                is_poll_url(request.url)
                or self._repeat_counts[key] > MAX_REPEATS
                or (endpoint in history.unanswered_endpoints and endpoint not in history.answered_endpoints)
                or (endpoint in history.polled_endpoints and endpoint in self._answer_counts)
            )
        self._pending[request] = tracked

    def _track_frame(self, request: Request) -> None:
        """Track the document `request` if it is for a frame, and from the page's origin."""
        if (frame := _get_frame(request)) is None or frame.parent_frame is None:
            return
        self.failed.pop(frame, None)
        if split_url(request.url).origin == split_url(self._document_url).origin:
            self._pending[request] = TrackedRequest(
                request.url, request.method, "frame", RequestRole.FIRST_PARTY, is_in_frame=True, frame=frame
            )

    def _on_response(self, response: Response) -> None:
        request, status = response.request, response.status
        if request.is_navigation_request() and not 300 <= status < 400 and _get_frame(request) is self._page.main_frame:
            self.reset(response.url)
            self.document_status = status
            self._completed.set()
        if (tracked := self._pending.get(request)) is None:
            return
        tracked.has_headers = True
        if status >= 400:
            tracked.retry_after = response.headers.get("retry-after", "")
            self._complete(request, classify_error_status(status))
        elif tracked.kind == "frame":  # Its body may be an endless stream.
            self._complete(request, None)
        elif tracked.kind == "data":
            self.failed.pop(tracked.url, None)
            tracked.is_poll |= response.headers.get("content-type", "").startswith("text/event-stream")
            self._record_progress(tracked)  # The page may act on the headers alone.

    def _on_finished(self, request: Request) -> None:
        if (tracked := self._pending.get(request)) is None:
            return
        self._record_progress(tracked)
        if tracked.kind == "data":
            self.history.answered_endpoints.add(tracked.endpoint)
            self._answer_counts[tracked.endpoint] += 1
        self._complete(request, None)

    def _on_failed(self, request: Request) -> None:
        if tracked := self._pending.get(request):
            self._complete(request, self._classify_failure(tracked, request.failure or ""))

    def _on_websocket(self, socket: WebSocket) -> None:
        def record_write(_: object) -> None:
            self.has_written |= self.records_writes

        socket.on("framesent", record_write)

    def _record_progress(self, tracked: TrackedRequest) -> None:
        """Set `last_progress_at` if the response to `tracked` may start more rendering."""
        now = anyio.current_time()
        # Adverts load one another without end, so another site's response counts only if it was long awaited.
        is_late = tracked.role is RequestRole.THIRD_PARTY and now - tracked.started_at > LATE_RESPONSE_SECONDS
        is_new = not tracked.is_poll and tracked.endpoint not in self._answer_counts
        if is_new and (is_late or tracked.role is RequestRole.FIRST_PARTY):
            self.last_progress_at = now
            self.completion_count += 1
            self._completed.set()

    def _complete(self, request: Request, failure: FailureReason | None) -> None:
        tracked = self._pending.pop(request)
        tracked.failure = failure
        if failure:
            self.failed[tracked.frame or tracked.url] = tracked
        else:
            self.failed.pop(tracked.frame or tracked.url, None)
        if not (tracked.is_poll or tracked.frame or tracked.role is RequestRole.THIRD_PARTY_OPTIONAL):
            self.completion_count += 1
        self._completed.set()

    def _classify_failure(self, tracked: TrackedRequest, error_text: str) -> FailureReason | None:
        """Return the reason for Chromium's `error_text`, or None if a policy or the page itself ended the request."""
        if tracked.base_url in self.history.blocked_until:
            return NO_ANSWER
        if "ERR_SOCKS" in error_text and self._explain_proxy_failure:
            reason = self._explain_proxy_failure(tracked.url)
        elif error_text in ("net::ERR_BLOCKED_BY_ORB", "net::ERR_FAILED"):
            tracked.has_hidden_status = True
            reason = FailureReason(FailureCode.UNKNOWN, "a response that the browser withheld from the page")
        else:
            reason = FailureReason(classify_browser_error(error_text), error_text)
        is_failure = reason.code.is_transient or reason.code in (FailureCode.UNKNOWN, FailureCode.CERTIFICATE_INVALID)
        return reason if is_failure else None


def _get_frame(request: Request) -> Frame | None:
    """Return the frame of `request`, or None for a service worker or a frame that is not attached yet."""
    with suppress(PlaywrightError):
        return request.frame
    return None


async def _is_frame_visible(frame: Frame) -> bool:
    with suppress(PlaywrightError):  # The frame was removed.
        element = await frame.frame_element()
        if box := await element.bounding_box():
            is_large = min(box["width"], box["height"]) > MAX_HIDDEN_FRAME_PIXELS
            return is_large and box["x"] + box["width"] > 0 and await element.is_visible()
    return False
