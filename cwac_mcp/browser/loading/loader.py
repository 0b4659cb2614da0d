"""Waits until a tab's document has rendered, and records what it lacks."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import anyio

from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.loading import policy
from cwac_mcp.browser.loading.policy import PageSnapshot, WaitLimits
from cwac_mcp.browser.loading.request_roles import RequestRole
from cwac_mcp.browser.loading.requests import NO_ANSWER, RequestMonitor, TrackedRequest, classify_error_status
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import CoverageGap, GapCode
lazy from cwac_mcp.browser.tab import Tab

SETTLE = Script.from_sibling(__file__, "../settle.js")
_WAIT_DEPENDENCIES = tuple(Script.from_sibling(__file__, name, SETTLE) for name in ("signs.js", "scroll.js"))
WAIT = Script.from_sibling(__file__, "wait.js", *_WAIT_DEPENDENCIES)
# In this order, the work probe sees only the requests that the beacon probe lets through.
_PROBE_NAMES = ("../probe", "probes/tools", "probes/work", "probes/beacons", "probes/reactions")
PROBES = tuple(Script.from_sibling(__file__, f"{name}.js") for name in _PROBE_NAMES)

SLICE_SECONDS = 0.5
"""The longest call into the page. Requests are checked between calls."""
MAX_SCROLL_ROUNDS = 3
BLOCK_SECONDS = 120
"""How long a third-party resource that delayed one page is blocked for the site's other pages."""
MAX_LISTED_FAILURES = 3
MIN_RETRY_SECONDS = 1
MAX_RETRY_SECONDS = 10
STATUS_CHECK_SECONDS = 3


def build_probe_source() -> str:
    """Return the script that must run in each document before the page's own."""
    return "(() => {" + "\n".join(probe.source for probe in PROBES) + "})()"


@dataclass
class LoadOutcome:
    failed_requests: list[TrackedRequest] = field(default_factory=list)
    """The failed and unanswered requests that the page needs."""
    missing_content: str | None = None
    has_new_blocked_url: bool = False
    """A third-party resource delayed the document and is now blocked, so another load would get further."""

    @property
    def retry_delay_seconds(self) -> float:
        """The pause before the next load: the longest Retry-After that is given in seconds, within our bounds."""
        headers = (request.retry_after for request in self.failed_requests)
        delays = [int(header) for header in headers if re.fullmatch(r"[0-9]{1,9}", header)]
        return min(max([MIN_RETRY_SECONDS, *delays]), MAX_RETRY_SECONDS)

    @property
    def gaps(self) -> list[CoverageGap]:
        """The page-scope gap of this load, if it has one. A failed request explains any missing content."""
        if self.failed_requests:
            failures = sorted({f"{request.base_url[:200]} ({request.failure})" for request in self.failed_requests})
            listed = ", ".join(failures[:MAX_LISTED_FAILURES])
            if len(failures) > MAX_LISTED_FAILURES:
                listed += f" and {len(failures) - MAX_LISTED_FAILURES} more"
            return [CoverageGap(GapCode.RESOURCE_FAILED, f"the page needs {listed}")]
        if self.missing_content:
            return [CoverageGap(GapCode.CONTENT_MISSING, f"the page did not finish rendering: {self.missing_content}")]
        return []


class PageLoader:
    """Waits for the top document of `tab`. A page in a user's tab is not modified."""

    def __init__(self, tab: Tab, requests: RequestMonitor) -> None:
        self.requests = requests
        self.outcome = LoadOutcome()
        self.snapshot = PageSnapshot()
        self.opens_details = False
        self._tab = tab
        self._has_blocked_urls = False
        self._content_wait_started_at = 0.0

    async def prepare_navigation(self, url: str) -> None:
        """Discard the state of the previous document before `url` is loaded."""
        self.requests.reset(url)
        self.outcome = LoadOutcome()
        await self.apply_blocked_urls()

    def restart_content_wait(self) -> None:
        """Restart the timeout for missing content, as after a click."""
        self._content_wait_started_at = anyio.current_time()

    async def wait_until_parsed(self, limits: WaitLimits) -> None:
        """Wait for the end of the HTML. Stop the load if the parser is blocked by resources that exceeded `limits`."""
        while not await self._tab.call(WAIT, "cwac.loading.waitUntilParsed", SLICE_SECONDS * 1000, returns=bool):
            blockers = self._find_blockers()
            if blockers and self._tab.is_own and not policy.filter_awaited(blockers, PageSnapshot(), limits):
                self.requests.parser_blockers = blockers
                await self._block_third_parties(blockers, PageSnapshot())
                await self._tab.send_command("Page.stopLoading")
                return

    async def wait_until_rendered(self, limits: WaitLimits) -> None:
        """Wait for the document within `limits`, scroll through it, and set `outcome`.

        After actions, a page that has a menu or a dialog open is not scrolled, because that may close it.
        """
        requests = self.requests
        options = {"sliceMs": SLICE_SECONDS * 1000, "workMs": limits.work * 1000}
        options |= {"opensDetails": self.opens_details, "keepsPopups": self._tab.has_run_actions}
        started_at = work_started_at = anyio.current_time()
        is_new_wait, restart, round_count = True, True, 0
        while True:
            completion_count = requests.completion_count
            if restart := restart or requests.last_progress_at > work_started_at:
                work_started_at = anyio.current_time()
            snapshot = await self._take_snapshot(options | {"isNewWait": is_new_wait, "restart": restart})
            if snapshot is None:
                await self.wait_until_parsed(limits)
                started_at = anyio.current_time()
                continue
            is_new_wait = restart = False
            await requests.update_frame_visibility()
            awaited = [
                request
                for request in policy.filter_awaited(self._find_pending(snapshot), snapshot, limits)
                if request.started_at < work_started_at + limits.work or policy.is_required(request, snapshot)
            ]
            remaining_seconds = started_at + limits.total - anyio.current_time()
            if requests.parser_blockers or remaining_seconds <= 0:
                break
            if snapshot.is_busy or completion_count != requests.completion_count:
                continue
            # A poll does not hold back the first input, which may be what the page is waiting for.
            is_explorable = snapshot.can_explore and self._tab.is_own and all(request.is_poll for request in awaited)
            if is_explorable and round_count < MAX_SCROLL_ROUNDS:
                await self._explore(snapshot, min(limits.work, remaining_seconds))
                restart, round_count = True, round_count + 1
            elif awaited or self._awaits_content(snapshot, limits):
                await requests.wait_for_completion(SLICE_SECONDS / 2)
            else:
                break
        if anyio.current_time() - work_started_at >= limits.work:
            requests.record_polled_endpoints()
        await self._resolve_hidden_statuses(snapshot)
        await self._record_outcome(snapshot, awaited)
        has_timed_out = remaining_seconds <= 0 and (snapshot.is_busy or bool(awaited))
        if has_timed_out and anyio.current_time() - requests.last_progress_at < limits.work:
            self.outcome.missing_content = f"it was still loading after {limits.total:.0f} s"

    async def _take_snapshot(self, options: dict[str, Any]) -> PageSnapshot | None:
        """Return the state of the document after a short wait, or None if its HTML is incomplete."""
        snapshot = await self._tab.call(WAIT, "cwac.loading.takeSnapshot", options, returns=PageSnapshot | None)
        if snapshot and snapshot.document_id != self.snapshot.document_id:
            self.restart_content_wait()
        self.snapshot = snapshot or self.snapshot
        return snapshot

    async def _explore(self, snapshot: PageSnapshot, timeout_seconds: float) -> None:
        if snapshot.needs_key_press:  # Some loaders ignore an event that a script made.
            await self._tab.press_key("Control")
        await self._tab.call(WAIT, "cwac.scroll.explore", timeout_seconds * 1000)

    def _find_pending(self, snapshot: PageSnapshot) -> list[TrackedRequest]:
        """Return the pending requests, without the workers' scripts: the end of those is not always reported."""
        return [
            request
            for request in self.requests.pending
            if request.url not in snapshot.worker_urls and policy.is_body_awaited(request, snapshot)
        ]

    def _find_blockers(self) -> list[TrackedRequest]:
        """Return the pending requests that can block the top document's parser or its load event."""
        return [request for request in self.requests.pending if request.kind != "data" and not request.is_in_frame]

    def _find_required_failures(self, snapshot: PageSnapshot) -> list[TrackedRequest]:
        return [request for request in self.requests.failed.values() if policy.is_required(request, snapshot)]

    def _awaits_content(self, snapshot: PageSnapshot, limits: WaitLimits) -> bool:
        if not self._tab.is_own or self._find_required_failures(snapshot):
            return False
        elapsed_seconds = anyio.current_time() - self._content_wait_started_at
        return elapsed_seconds < policy.get_content_timeout(snapshot, limits, elapsed_seconds)

    async def _resolve_hidden_statuses(self, snapshot: PageSnapshot) -> None:
        """Request again each withheld response that would matter as a 503, to tell that from a 404."""
        with anyio.move_on_after(STATUS_CHECK_SECONDS), suppress(PageError):
            for request in list(self.requests.failed.values()):
                as_outage = replace(request, failure=classify_error_status(503))
                is_hidden = request.has_hidden_status and request.method == "GET"
                if not (is_hidden and policy.is_required(as_outage, snapshot)):
                    continue
                request.has_hidden_status = False
                options = {"disableCache": False, "includeCredentials": True}
                parameters = {"frameId": self._tab.frame_id, "url": request.url, "options": options}
                resource = (await self._tab.send_command("Network.loadNetworkResource", **parameters))["resource"]
                if stream := resource.get("stream"):
                    await self._tab.send_command("IO.close", handle=stream)
                if (status := int(resource.get("httpStatusCode", 0))) >= 400:
                    request.failure = classify_error_status(status)
                    if request.failure is None:
                        self.requests.failed.pop(request.url, None)

    async def _record_outcome(self, snapshot: PageSnapshot, awaited: list[TrackedRequest]) -> None:
        """Set `outcome`. `awaited` has the requests that were still within their timeout when the wait ended."""
        history = self.requests.history
        pending = self._find_pending(snapshot)
        failed = self._find_required_failures(snapshot) + self.requests.parser_blockers
        for request in pending:
            # A poll is never a failure: if content is missing, the signs say so.
            if policy.is_required(request, snapshot) and not request.is_poll:
                failed.append(request)
            elif request.kind == "data" and request not in awaited:
                history.unanswered_endpoints.add(request.endpoint)
        for request in failed:
            request.failure = request.failure or NO_ANSWER
            if request not in self.requests.parser_blockers and request.base_url in history.blocked_until:
                del history.blocked_until[request.base_url]
                history.required_urls.add(request.base_url)
        if not snapshot.is_loaded and self._tab.is_own:
            blockers = [request for request in self._find_blockers() if request in pending and request not in awaited]
            await self._block_third_parties(blockers, snapshot)
        self.outcome.failed_requests = failed
        has_open_request = any(policy.is_required(request, snapshot) for request in pending)
        self.outcome.missing_content = policy.describe_missing_content(snapshot, has_open_request=has_open_request)

    async def _block_third_parties(self, requests: list[TrackedRequest], snapshot: PageSnapshot) -> None:
        """Block those of `requests` that the page does not need. A request in flight cannot be cancelled on its own."""
        for request in requests:
            if request.role is not RequestRole.FIRST_PARTY and not policy.is_required(request, snapshot):
                self.requests.history.blocked_until[request.base_url] = anyio.current_time() + BLOCK_SECONDS
                self.outcome.has_new_blocked_url = True
        await self.apply_blocked_urls()

    async def apply_blocked_urls(self) -> None:
        history, now = self.requests.history, anyio.current_time()
        history.blocked_until = {url: until for url, until in history.blocked_until.items() if until > now}
        if history.blocked_until or self._has_blocked_urls:
            self._has_blocked_urls = bool(history.blocked_until)
            await self._tab.send_command("Network.enable", maxTotalBufferSize=0)
            await self._tab.send_command("Network.setBlockedURLs", urls=list(history.blocked_until))
