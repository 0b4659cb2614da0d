"""Why a page was not audited, and which part of an audited page was not tested.

The code values are stored in the `reason_code` column. Behaviour depends on codes only; messages are for people.
"""

from dataclasses import dataclass
from enum import StrEnum


class FailureCode(StrEnum):
    """Why a page has an outcome other than `audited`."""

    NOT_FOUND = "not_found"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    CLIENT_ERROR = "client_error"
    SERVER_ERROR = "server_error"
    NO_CONTENT = "no_content"
    REDIRECT_FAILED = "redirect_failed"

    NAME_NOT_RESOLVED = "name_not_resolved"
    CONNECTION_REFUSED = "connection_refused"
    CONNECTION_FAILED = "connection_failed"
    CERTIFICATE_INVALID = "certificate_invalid"
    ADDRESS_REFUSED = "address_refused"
    TIMEOUT = "timeout"

    BROWSER_FAILED = "browser_failed"
    PAGE_REPLACED = "page_replaced"
    EMPTY_PAGE = "empty_page"
    TOO_LARGE = "too_large"
    AUDIT_FAILED = "audit_failed"

    LOGIN_FAILED = "login_failed"
    LOGIN_LOST = "login_lost"
    LOGIN_REQUIRED = "login_required"
    SECRET_MISSING = "secret_missing"

    BOT_CHALLENGE = "bot_challenge"
    RATE_LIMITED = "rate_limited"
    ROBOTS_DISALLOWED = "robots_disallowed"
    ROBOTS_UNAVAILABLE = "robots_unavailable"

    NOT_HTML = "not_html"
    DUPLICATE = "duplicate"
    SOFT_NOT_FOUND = "soft_not_found"
    OUT_OF_SCOPE = "out_of_scope"
    EXCLUDED = "excluded"
    CRAWLER_TRAP = "crawler_trap"
    CRAWL_LIMIT = "crawl_limit"
    UNSAFE_LINK = "unsafe_link"

    UNKNOWN = "unknown"

    @classmethod
    def from_http_status(cls, status: int) -> FailureCode:
        """Return the code for a response whose `status` is 300 or above."""
        return _HTTP_STATUS_CODES.get(status, cls.SERVER_ERROR if status >= 500 else cls.CLIENT_ERROR)

    @property
    def is_transient(self) -> bool:
        """Whether a later attempt may succeed with no change to the site or the request."""
        return self in _TRANSIENT_CODES


_HTTP_STATUS_CODES = dict.fromkeys(range(300, 400), FailureCode.REDIRECT_FAILED) | {
    401: FailureCode.UNAUTHORIZED,
    403: FailureCode.FORBIDDEN,
    404: FailureCode.NOT_FOUND,
    408: FailureCode.TIMEOUT,
    410: FailureCode.NOT_FOUND,
    429: FailureCode.RATE_LIMITED,
}
_TRANSIENT_CODES = frozenset(
    {
        FailureCode.SERVER_ERROR,
        FailureCode.NAME_NOT_RESOLVED,
        FailureCode.CONNECTION_REFUSED,
        FailureCode.CONNECTION_FAILED,
        FailureCode.TIMEOUT,
        FailureCode.BROWSER_FAILED,
        FailureCode.RATE_LIMITED,
        FailureCode.ROBOTS_UNAVAILABLE,
    }
)
_NOT_A_TARGET_CODES = frozenset(
    {
        FailureCode.NOT_FOUND,
        FailureCode.NOT_HTML,
        FailureCode.DUPLICATE,
        FailureCode.EXCLUDED,
        FailureCode.CRAWLER_TRAP,
        FailureCode.CRAWL_LIMIT,
        FailureCode.UNSAFE_LINK,
    }
)
_REFUSED_LINK_CODES = frozenset(
    {
        FailureCode.UNAUTHORIZED,
        FailureCode.FORBIDDEN,
        FailureCode.LOGIN_REQUIRED,
        FailureCode.CLIENT_ERROR,
        FailureCode.NO_CONTENT,
        FailureCode.SOFT_NOT_FOUND,
        FailureCode.OUT_OF_SCOPE,
        FailureCode.ROBOTS_DISALLOWED,
    }
)
"""Healthy sites have links that answer every visitor this way, such as `/admin` or an endpoint that needs POST."""


@dataclass(frozen=True)
class FailureReason:
    code: FailureCode
    message: str

    @classmethod
    def from_http_status(cls, status: int) -> FailureReason:
        """Return the reason for a response whose `status` is 300 or above."""
        return cls(FailureCode.from_http_status(status), f"HTTP {status}")

    def __str__(self) -> str:
        return self.message


class GapScope(StrEnum):
    """How much of a page's result a coverage gap puts in doubt."""

    PAGE = "page"
    """The page was not the one that a visitor gets, so no audit of it is complete."""
    AUDIT = "audit"
    """One audit has no result."""
    RULE = "rule"
    """Some rules of one audit did not test every element."""
    SUBTREE = "subtree"
    """One audit did not test the content of one element, such as a frame."""


INCOMPLETE_SCOPES = (GapScope.PAGE, GapScope.AUDIT)
"""A gap with one of these scopes makes a site provisional and a build gate exit with 2."""


class GapCode(StrEnum):
    """Why a part of an audited page was not tested."""

    RESOURCE_FAILED = "resource_failed"
    CONTENT_MISSING = "content_missing"
    PAGE_COVERED = "page_covered"
    AUDIT_FAILED = "audit_failed"
    RULE_FAILED = "rule_failed"
    SAMPLING_LIMIT = "sampling_limit"
    FINDING_LIMIT = "finding_limit"
    INTERACTION_SKIPPED = "interaction_skipped"
    IGNORED = "ignored"
    FRAME_NOT_TESTED = "frame_not_tested"
    EMBEDDED_PAGE = "embedded_page"
    CLOSED_SHADOW_ROOT = "closed_shadow_root"

    @property
    def scope(self) -> GapScope:
        match self:
            case GapCode.RESOURCE_FAILED | GapCode.CONTENT_MISSING | GapCode.PAGE_COVERED:
                return GapScope.PAGE
            case GapCode.AUDIT_FAILED:
                return GapScope.AUDIT
            case GapCode.FRAME_NOT_TESTED | GapCode.EMBEDDED_PAGE | GapCode.CLOSED_SHADOW_ROOT:
                return GapScope.SUBTREE
            case _:
                return GapScope.RULE


@dataclass(frozen=True)
class CoverageGap:
    """What one audit did not test on one page, at one viewport."""

    code: GapCode
    message: str
    rules: tuple[str, ...] = ()
    """The ids of the affected rules. Empty means every rule of the audit."""
    target: str = ""
    """For the subtree scope: the element whose content was not tested. Empty means every frame and shadow root."""

    @property
    def scope(self) -> GapScope:
        return self.code.scope

    def __str__(self) -> str:
        return self.message


def is_page_missing(outcome: str, code: FailureCode, *, is_expected: bool = False) -> bool:
    """Return whether a URL with `outcome` and `code` is a page that should have been audited.

    `is_expected` says that the URL is known to be a page: it was listed, audited before, or is in the baseline.
    """
    if code in _REFUSED_LINK_CODES:
        return is_expected
    return code not in _NOT_A_TARGET_CODES and (outcome != "skipped" or code.is_transient)
