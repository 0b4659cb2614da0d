"""Decides how long to wait for each request and sign, and which failures leave a page incomplete."""

from dataclasses import dataclass, field

import anyio

from cwac_mcp.browser.loading.request_roles import RequestRole, is_api_url
from cwac_mcp.browser.loading.requests import TrackedRequest
from cwac_mcp.model.reasons import FailureCode


@dataclass(frozen=True)
class WaitLimits:
    """In seconds."""

    total: float = 25
    required: float = 15
    """For a request that the page needs, and for missing content that something pending could still deliver."""
    work: float = 10
    """For timers and scheduler tasks, from the last new response. A request that starts later is awaited only if the
    page needs it."""
    uncertain: float = 5
    """For a data request that may be a long poll, and a third-party resource that blocks the document."""
    optional: float = 2.5
    """For other third-party scripts, and for missing content with nothing pending."""
    poll: float = 1

    @classmethod
    def from_timeout(cls, timeout_seconds: float) -> WaitLimits:
        """Return the limits for a page timeout of `timeout_seconds`. The defaults are those for 30 s."""
        total, required, work = timeout_seconds * 5 / 6, timeout_seconds / 2, timeout_seconds / 3
        return cls(total, required, work, *(min(limit, work) for limit in (cls.uncertain, cls.optional, cls.poll)))


@dataclass(frozen=True)
class ContentSigns:
    """The signs that content is missing, strongest first. A document with no script has none."""

    is_transparent: bool = False
    """The content area has text, and none of it can be seen."""
    is_loading: bool = False
    """A loading indicator stands in place of the content."""
    is_empty: bool = False
    has_loading_label: bool = False
    """Text such as "Loading…" is near the top, whatever else the page has."""
    has_placeholder: bool = False
    """A spinner is near the top, or a page with little text has an empty container."""
    has_empty_container: bool = False
    is_sparse: bool = False
    has_error_message: bool = False

    @property
    def is_conclusive(self) -> bool:
        """Whether content is missing, even if the page has no pending work."""
        return self.is_transparent or self.is_loading

    @property
    def is_strong(self) -> bool:
        """Whether content is missing, provided that the page still awaits an answer."""
        return self.is_conclusive or self.is_empty or self.has_loading_label


@dataclass(frozen=True)
class PageSnapshot:
    """The result of `cwac.loading.takeSnapshot`."""

    document_id: float = 0
    is_busy: bool = False
    """A timer, task, image or DOM change is pending, and within its bounds."""
    is_loaded: bool = False
    is_reading_body: bool = False
    has_loops: bool = False
    has_timer: bool = False
    has_endless_animation: bool = False
    has_task: bool = False
    has_channel: bool = False
    """A WebSocket, an EventSource or a worker is open."""
    has_silent_channel: bool = False
    """One of those has not answered since it was opened, or since it was last sent a message."""
    has_reference_error: bool = False
    long_timer_seconds: float | None = None
    """The time left on the next timer that is too long to count as pending work."""
    worker_urls: list[str] = field(default_factory=list)
    signs: ContentSigns = ContentSigns()
    can_explore: bool = False
    needs_key_press: bool = False


def is_required(request: TrackedRequest, snapshot: PageSnapshot) -> bool:
    """Return whether the page in `snapshot` is incomplete if `request` fails."""
    signs = snapshot.signs
    code = request.failure.code if request.failure else FailureCode.TIMEOUT
    if request.kind == "frame":
        return request.is_frame_visible and code.is_transient
    if request.is_in_frame or request.role is RequestRole.THIRD_PARTY_OPTIONAL:
        return False
    if signs.is_strong:
        return True
    if request.is_poll or request.role is RequestRole.FIRST_PARTY_OPTIONAL:
        return False
    is_first_party = request.role is RequestRole.FIRST_PARTY
    if not code.is_transient or (code is FailureCode.NAME_NOT_RESOLVED and not is_first_party):
        # Every visitor may get this failure, so only the page can show that it matters.
        return signs.has_error_message or (is_first_party and signs.has_placeholder)
    match request.kind:
        case "stylesheet":
            return True
        case "script":
            return is_first_party or snapshot.has_reference_error or signs.has_placeholder
        case "data":
            is_read = is_first_party and (request.method == "GET" or is_api_url(request.url))
            return (is_read and request.failure is not None) or signs.has_placeholder or signs.has_error_message


def filter_awaited(requests: list[TrackedRequest], snapshot: PageSnapshot, limits: WaitLimits) -> list[TrackedRequest]:
    """Return those of the pending `requests` that are within their timeout."""
    now = anyio.current_time()
    return [each for each in requests if now - each.started_at < _get_request_timeout(each, snapshot, limits)]


def _get_request_timeout(request: TrackedRequest, snapshot: PageSnapshot, limits: WaitLimits) -> float:
    """Return how long after its start the pending `request` is still awaited."""
    if not is_body_awaited(request, snapshot):
        return 0
    if is_required(request, snapshot):
        return limits.required
    if request.kind == "frame":
        return 0
    if request.kind != "data":
        blocks_document = request.role is RequestRole.FIRST_PARTY if request.is_in_frame else not snapshot.is_loaded
        return limits.uncertain if blocks_document else limits.optional
    if request.role is RequestRole.THIRD_PARTY_OPTIONAL:
        return 0
    if request.is_poll or request.role is RequestRole.FIRST_PARTY_OPTIONAL:
        return limits.poll
    if request.is_in_frame:
        return limits.optional
    may_lack_content = snapshot.signs.has_empty_container or snapshot.signs.is_sparse
    return limits.required if may_lack_content and request.role is RequestRole.FIRST_PARTY else limits.uncertain


def is_body_awaited(request: TrackedRequest, snapshot: PageSnapshot) -> bool:
    """Return whether the page may be waiting for the body of `request`. One that nothing reads may never finish."""
    return request.kind != "data" or not request.has_headers or snapshot.is_reading_body


def get_content_timeout(snapshot: PageSnapshot, limits: WaitLimits, elapsed_seconds: float) -> float:
    """Return how long to wait for the content whose absence `snapshot` shows, `elapsed_seconds` into that wait."""
    signs = snapshot.signs
    if not (signs.is_strong or signs.has_placeholder):
        return 0
    limit = limits.required if signs.is_strong else limits.uncertain
    timer_seconds = snapshot.long_timer_seconds
    has_due_timer = timer_seconds is not None and elapsed_seconds + timer_seconds < limit
    if has_due_timer or snapshot.has_task or snapshot.has_silent_channel:
        return limit
    if signs.is_conclusive or signs.is_empty:
        return limit if snapshot.has_channel or (snapshot.has_loops and signs.is_conclusive) else limits.optional
    return limits.uncertain if signs.has_loading_label and snapshot.has_channel else 0


def describe_missing_content(snapshot: PageSnapshot, *, has_open_request: bool) -> str | None:
    """Return the sign of missing content with which the wait ended, or None."""
    signs = snapshot.signs
    if signs.is_transparent:
        return "its content stayed transparent or hidden"
    if signs.is_loading:
        return "it still shows a loading indicator in place of content"
    if signs.is_strong and (has_open_request or snapshot.has_silent_channel or snapshot.has_task):
        return "its content is incomplete, and a request, a socket, a worker or a scheduler has not finished"
    return None
