"""A finding: one rule that one element fails or may fail. Audits create it, and every reader returns it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from cwac_mcp.model.plan import Viewport

Rating = Literal["critical", "serious", "moderate", "minor", "unrated"]
"""An impact, or `unrated` for a finding read from a file that has no impact column."""


class FindingOutcome(StrEnum):
    FAILED = "failed"
    NEEDS_REVIEW = "needs_review"
    """The audit cannot decide, so a person must. Such a finding never counts as a failure."""


@dataclass(frozen=True)
class Rule:
    """A rule's metadata. A baseline stores only `id`."""

    id: str
    impact: Rating = "unrated"
    help: str = ""
    """The requirement, in one line."""
    description: str = ""
    help_url: str = ""
    tags: tuple[str, ...] = ()
    """In axe's notation: the level (`wcag21aa`) and each criterion (`wcag1411`)."""


@dataclass(frozen=True)
class ElementLocation:
    """An element's position and markup, as `cwac.elements.describe` returns them."""

    target: str
    """axe's XPath, with TARGET_SEPARATOR between the parts of a path through a frame or shadow host."""
    html: str
    """The outer HTML, or the opening tag if the outer HTML is longer than 300 characters."""
    context: str = ""
    """The nearest ancestors, outermost first, such as `nav#main.menu > ul > li.item`."""
    selector: str = ""
    """Set only with `AuditOptions.css_selectors`."""
    ignored_by: tuple[int, ...] = ()
    """Indexes of the `AuditOptions.ignore` entries whose selector covers the element."""
    in_scope: bool = True
    """Whether `AuditOptions.selector` covers the element."""


@dataclass(frozen=True)
class Finding:
    rule: Rule
    element: ElementLocation
    evidence: dict[str, Any] = field(default_factory=dict)
    """JSON data. `message` describes the failure in a sentence, and the other keys depend on the rule."""
    question: str | None = None
    """What a reviewer must answer. Passing it makes the outcome NEEDS_REVIEW."""

    @property
    def outcome(self) -> FindingOutcome:
        return FindingOutcome.FAILED if self.question is None else FindingOutcome.NEEDS_REVIEW

    @property
    def is_failure(self) -> bool:
        return self.outcome is FindingOutcome.FAILED

    @property
    def message(self) -> str:
        """The question of a finding that needs review, and otherwise the description of the failure."""
        return self.question or str(self.evidence.get("message", ""))

    @property
    def is_in_dialog(self) -> bool:
        """Whether a scan recorded the finding in the site's consent dialog, which it audits on one page only."""
        return "dialog" in self.evidence


@dataclass(frozen=True)
class PageTarget:
    """The page, viewport and page state in which a finding occurs."""

    url: str
    viewport: Viewport
    state: str = ""
    """The name of a state that actions lead to. Empty for the page as it loads."""
