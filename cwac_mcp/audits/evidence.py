"""The documents of a page, in which audits capture evidence to evaluate as plain data."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypedDict

from cwac_mcp.audits.elements import ELEMENTS, expose_closed_roots, join_frame_path
from cwac_mcp.browser.frames import FrameWalker
from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.rules.catalog import CATALOG

GEOMETRY = Script.from_sibling(__file__, "geometry.js", SETTLE)
WORDS = Script.from_sibling(__file__, "words.js")
EVIDENCE = Script.from_sibling(__file__, "evidence.js", ELEMENTS, GEOMETRY, WORDS)
_WORD_START = r"(?:(?<![^\W\d_])|(?<=[a-z])(?=[A-Z]))"
_WORD_END = r"(?:(?![^\W\d_])|(?<=[a-z])(?=[A-Z]))"

type Number = int | float
"""For a number that is stored as evidence: `float` would turn 16 into 16.0."""


class ElementFacts(TypedDict):
    ref: int
    """The index that `cwac.evidence.refer` gave the element."""


class TextFacts(ElementFacts):
    text: str


class _FrameFacts(ElementFacts):
    expected: bool
    """Whether its `src` names a page."""


class _Survey(TypedDict):
    url: str
    empty: bool
    frames: list[_FrameFacts]


@dataclass(frozen=True)
class PendingFinding:
    """A finding whose element is still a reference, since only the elements of findings are worth describing."""

    rule_id: str
    ref: int
    """The index by which the audit's script knows the element."""
    message: str
    evidence: Mapping[str, object] = field(default_factory=dict)
    question: str | None = None
    """Set if the finding needs review."""
    resolved_rule_id: str | None = None
    """The axe rule whose review item on the same element this finding decides."""


def deduplicate_findings(pending_findings: Iterable[PendingFinding]) -> list[PendingFinding]:
    """Return the last of `pending_findings` for each rule and element."""
    return list({(pending.rule_id, pending.ref): pending for pending in pending_findings}.values())


@dataclass(frozen=True, eq=False)
class Document:
    world: IsolatedWorld
    options: AuditOptions
    frame: ElementLocation | None = None
    """The frame element that holds the document, or None for the top document."""

    async def describe_elements(self, refs: Sequence[int]) -> list[ElementLocation]:
        if not refs:
            return []
        arguments = refs, self.options.model_dump()
        elements = await self.world.call(EVIDENCE, "cwac.evidence.describe", *arguments, returns=list[ElementLocation])
        return [join_frame_path([self.frame, element]) for element in elements] if self.frame else elements

    async def add_findings(self, result: AuditResult, pending_findings: Sequence[PendingFinding]) -> AuditResult:
        refs = list(dict.fromkeys(pending.ref for pending in pending_findings))
        elements = dict(zip(refs, await self.describe_elements(refs), strict=True))
        for pending in pending_findings:
            element, evidence = elements[pending.ref], {"message": pending.message, **pending.evidence}
            result.findings.append(Finding(CATALOG[pending.rule_id].rule, element, evidence, pending.question))
            if pending.resolved_rule_id:
                result.resolved_reviews.append((pending.resolved_rule_id, element.target))
        return result

    @contextmanager
    def catch_frame_error(self, gaps: list[CoverageGap]) -> Iterator[None]:
        """Add a PageError of the block to `gaps` as this frame's gap. For the top document, it propagates."""
        try:
            yield
        except PageError as error:
            if self.frame is None:
                raise
            gaps.append(build_frame_gap(self.frame, error))


def build_frame_gap(frame: ElementLocation, reason: PageError | str) -> CoverageGap:
    """Return the gap for the content of `frame`, which was not tested because of `reason`."""
    return CoverageGap(GapCode.FRAME_NOT_TESTED, f"frame {frame.target}: {reason}", target=frame.target)


async def open_documents(tab: Tab, options: AuditOptions) -> tuple[list[Document], list[CoverageGap]]:
    """Return the top document and each visible frame's, breadth first, and a gap for each frame that failed."""
    walker = FrameWalker(tab)
    gaps: list[CoverageGap] = []

    async def survey_document(_: int, world: IsolatedWorld) -> tuple[IsolatedWorld, _Survey]:
        gaps.extend(await expose_closed_roots(world))
        return world, await world.call(EVIDENCE, "cwac.evidence.survey", returns=_Survey)

    world, survey = await survey_document(0, await tab.get_world())
    queue = [(Document(world, options), survey["frames"])]
    for parent, frames in queue:
        with parent.catch_frame_error(gaps):
            elements = await parent.describe_elements([frame["ref"] for frame in frames])
            expressions = [f"cwac.evidence.elementOf({frame['ref']})" for frame in frames]
            results = await walker.map_frames(parent.world, expressions, survey_document)
            for frame, element, result in zip(frames, elements, results, strict=True):
                if isinstance(result, PageError):
                    gaps.append(build_frame_gap(element, result))
                    continue
                world, survey = result
                is_blank = survey["url"] == "about:blank" and survey["empty"] and frame["expected"]
                if is_blank or survey["url"].startswith("chrome-error:"):
                    gaps.append(build_frame_gap(element, "it did not load"))
                else:
                    queue.append((Document(world, options, element), survey["frames"]))
    return [document for document, _ in queue], gaps


def compile_words(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to match whole words in any case. Non-letters and camelCase separate words."""
    return re.compile(f"{_WORD_START}(?i:{pattern}){_WORD_END}")
