"""A page job and its result. Both are plain data, so one job serves a site scan, `analyze` and a remote worker."""

import re
from dataclasses import dataclass, field
from typing import Any

from cwac_mcp.model.finding import Finding
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions, FrozenModel, PageOutcome, Viewport
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason


@dataclass(frozen=True)
class LinkMarkup:
    """What one link element says about its URL."""

    labels: tuple[str, ...] = ()
    """Its text and accessible names, and the action that its icon shows."""
    action_attribute: str = ""
    """The name of an attribute such as `data-method`, if it has one."""


@dataclass(frozen=True, repr=False)
class CrawlHints:
    """Its URLs and words are not redacted, so only the digests may be stored."""

    document_url: str = ""
    content_digests: tuple[str, ...] = ()
    """A digest of the rendered DOM for each state in which the document was read, the first state first."""
    canonical_url: str = ""
    has_relative_links: bool = False
    """Whether a link is relative to the page's directory, so that it leads elsewhere from a copy of the page."""
    not_found_words: frozenset[str] = frozenset()
    """If the page says that it was not found: the words of its title and of its text outside links."""
    sitemap_urls: tuple[str, ...] = ()
    """From `<link rel=sitemap>`."""
    feed_urls: tuple[str, ...] = ()
    link_markup: dict[str, tuple[LinkMarkup, ...]] = field(default_factory=dict)
    """The elements that link to each URL."""


def extract_words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text.lower()))


@dataclass
class AuditResult:
    """The output of one audit at one viewport."""

    findings: list[Finding] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    """For an audit with a table of its own: the columns after `PAGE_COLUMNS` and `audit_type`."""
    image: bytes | None = None
    """A PNG, kept as `screenshots/<audit_id>.png` and named in each row's `screenshot` column."""
    gaps: list[CoverageGap] = field(default_factory=list)
    """The parts of the page that were not tested."""
    resolved_reviews: list[tuple[str, str]] = field(default_factory=list)
    """(rule id, target) of other audits' review items that this audit has decided: at this viewport or, for an audit
    that runs only at the widest, at every viewport."""


@dataclass
class AuditReport:
    audit: str
    viewport: Viewport
    result: AuditResult
    ran: bool = True
    """False when the audit could not run: it gets no rows, and `result.gaps` says why."""
    ignored: int = 0
    """The number of failures that `AuditOptions.ignore` removed."""
    dialog: str = ""
    """The key of the dialog that was audited, or empty for the report of the page itself."""


class PageJob(FrozenModel):
    url: str
    audits: tuple[str, ...]
    viewports: tuple[Viewport, ...] = DEFAULT_VIEWPORTS
    options: AuditOptions = AuditOptions()
    timeout_ms: int = 30_000
    origins: tuple[str, ...] = ()
    """If any are given, a page that ends up at another origin is skipped."""
    known_dialogs: tuple[str, ...] = ()
    """The keys of the dialogs that earlier pages of the site reported. They are dismissed without an audit."""


@dataclass
class PageResult:
    url: str
    final_url: str
    outcome: PageOutcome
    reason: FailureReason | None = None
    """Set unless the outcome is `audited`."""
    status: int | None = None
    """The HTTP status, or None if there was no response."""
    retry_after: str | None = None
    title: str = ""
    links: list[str] = field(default_factory=list)
    """Absolute, in document order, from every viewport. A fragment is kept only where it looks like a route."""
    has_password_field: bool = False
    reports: list[AuditReport] = field(default_factory=list)
    crawl_hints: CrawlHints = field(default_factory=CrawlHints)

    @property
    def failure_code(self) -> FailureCode | None:
        return self.reason.code if self.reason else None
