"""Runs axe-core on a page and its frames."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NotRequired, TypedDict

from cwac_mcp.audits.elements import ELEMENTS, expose_closed_roots, join_frame_path
from cwac_mcp.browser.frames import FrameWalker
from cwac_mcp.browser.isolated_world import VENDOR_DIRECTORY, IsolatedWorld, Script
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions, Impact
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.rules.catalog import CATALOG

PLAIN_CONTRAST = Script.from_sibling(__file__, "plain_contrast.js")
SIEVE = Script.from_sibling(__file__, "sieve.js", ELEMENTS, PLAIN_CONTRAST)
THIN_GRID = Script.from_sibling(__file__, "thin_grid.js", SIEVE)
CANVAS = Script.from_sibling(__file__, "canvas.js")
RUN = Script.from_sibling(__file__, "run.js", THIN_GRID, CANVAS)
GATHER_INTERNALS = Script(VENDOR_DIRECTORY / "axe-core" / "gather-internals.js")
FRAMES_WAIT_SECONDS = 2.5
"""For all of a page's frames together to render."""
SUBTREE_NAMES = {GapCode.FRAME_NOT_TESTED: "frame", GapCode.EMBEDDED_PAGE: "embedded page"}


class _Frame(TypedDict):
    reference: str
    """`<frameKey>:<index>`, as is each reference to an element."""
    context: object
    expected: bool
    """Whether its `src` names a page."""


class _Survey(TypedDict):
    frameKey: str
    context: object
    blank: bool
    failed: bool
    status: int
    embedded: list[str]
    customElements: bool
    frames: list[_Frame]


class _Node(TypedDict):
    references: list[str]
    """The frame elements that lead to the element, and then the element."""
    impact: NotRequired[Impact | None]
    failed: bool
    message: str
    checks: dict[str, object]


class _RuleResult(TypedDict):
    id: str
    error: NotRequired[str]
    nodes: list[_Node]


async def run_axe(tab: Tab, options: AuditOptions, *, only_rule_ids: Sequence[str] | None = None) -> AuditResult:
    """Run `only_rule_ids`, or else the stable rules of the standard of `options`."""
    request = {"tags": options.tags, "only": only_rule_ids}
    return await _AxeRun(FrameWalker(tab, FRAMES_WAIT_SECONDS), options, request).run(await tab.get_world())


class _AxeRun:
    def __init__(self, walker: FrameWalker, options: AuditOptions, request: object) -> None:
        self._walker = walker
        self._options = options
        self._request = request
        self._documents: dict[str, tuple[IsolatedWorld, list[str]]] = {}
        """Each document's world, and the references of the frame elements that lead to it, by frame key."""
        self._subtree_gaps: list[tuple[list[str], GapCode, str]] = []
        self._closed_root_gaps: list[CoverageGap] = []

    async def run(self, top: IsolatedWorld) -> AuditResult:
        survey = await self._survey_document(top, None, [])
        if survey["frames"]:
            partials = await self._run_frames(top, survey, [])
            results = await top.call(RUN, "cwac.axe.finishRun", partials, self._request, returns=list[_RuleResult])
        else:
            arguments = survey["context"], self._request, await _gather_internals(top, survey)
            results = await top.call(RUN, "cwac.axe.run", *arguments, returns=list[_RuleResult])
        elements = await self._describe_elements([node["references"] for each in results for node in each["nodes"]])

        def locate_element(path: list[str]) -> ElementLocation | None:
            return join_frame_path([elements[step] for step in path]) if elements.keys() >= set(path) else None

        result = AuditResult()
        for rule_result in results:
            rule_id = rule_result["id"]
            if error := rule_result.get("error"):
                result.gaps.append(CoverageGap(GapCode.RULE_FAILED, f"rule {rule_id}: {error}", (rule_id,)))
            for node in rule_result["nodes"]:
                if (node["failed"] or rule_id != "frame-tested") and (element := locate_element(node["references"])):
                    result.findings.append(_build_finding(rule_id, node, element))
        result.gaps += self._closed_root_gaps
        for path, code, reason in self._subtree_gaps:
            if (element := locate_element(path)) and (element.in_scope or code is GapCode.FRAME_NOT_TESTED):
                message = f"{SUBTREE_NAMES[code]} {element.target}: {reason}"
                result.gaps.append(CoverageGap(code, message, target=element.target))
        return result

    async def _survey_document(self, world: IsolatedWorld, context: object, path: list[str]) -> _Survey:
        selector = None if context else self._options.selector
        self._closed_root_gaps += await expose_closed_roots(world)
        survey = await world.call(RUN, "cwac.axe.survey", context, selector, returns=_Survey)
        self._documents[survey["frameKey"]] = world, path
        for reference in survey["embedded"]:
            self._subtree_gaps.append(([*path, reference], GapCode.EMBEDDED_PAGE, "only frames are entered"))
        return survey

    async def _run_frames(self, world: IsolatedWorld, survey: _Survey, path: list[str]) -> list[object]:
        """Return axe's partial results for `world` and its frames, depth first, with None for an untested frame."""
        frames = survey["frames"]

        async def run_frame(index: int, frame_world: IsolatedWorld) -> list[object]:
            frame_path = [*path, frames[index]["reference"]]
            frame_survey = await self._survey_document(frame_world, frames[index]["context"], frame_path)
            if frame_survey["status"] >= 400:
                raise PageError(f"HTTP {frame_survey['status']}")
            if frame_survey["failed"] or (frame_survey["blank"] and frames[index]["expected"]):
                raise PageError("it did not load")
            return await self._run_frames(frame_world, frame_survey, frame_path)

        arguments = survey["context"], self._request, await _gather_internals(world, survey)
        partials = [await world.call(RUN, "cwac.axe.runPartial", *arguments, returns=object)]
        expressions = [f"cwac.axe.elementOf({json.dumps(frame['reference'])})" for frame in frames]
        for frame, result in zip(frames, await self._walker.map_frames(world, expressions, run_frame), strict=True):
            if isinstance(result, PageError):
                self._subtree_gaps.append(([*path, frame["reference"]], GapCode.FRAME_NOT_TESTED, str(result)))
            partials += [None] if isinstance(result, PageError) else result
        return partials

    async def _describe_elements(self, node_paths: list[list[str]]) -> dict[str, ElementLocation]:
        """Return the element for each reference of `node_paths`, a gap or a frame. A frame that fails becomes a gap."""
        paths = [
            *node_paths,
            *(path for path, *_ in self._subtree_gaps),
            *(path for _, path in self._documents.values()),
        ]
        references_by_frame = defaultdict(list)
        for reference in dict.fromkeys(step for path in paths for step in path):
            references_by_frame[reference.partition(":")[0]].append(reference)
        elements: dict[str, ElementLocation] = {}
        for frame_key, references in references_by_frame.items():
            (world, frame_path), options = self._documents[frame_key], self._options.model_dump()
            try:
                described = await world.call(
                    RUN, "cwac.axe.describe", references, options, returns=list[ElementLocation]
                )
                elements.update(zip(references, described, strict=True))
            except PageError as error:
                if not frame_path:
                    raise
                self._subtree_gaps.append((frame_path, GapCode.FRAME_NOT_TESTED, str(error)))
        return elements


async def _gather_internals(world: IsolatedWorld, survey: _Survey) -> object:
    """Return the ElementInternals of the custom elements of `world`, which only the page's main world can read."""
    return await world.call_in_page(GATHER_INTERNALS.source) if survey["customElements"] else None


def _build_finding(rule_id: str, node: _Node, element: ElementLocation) -> Finding:
    rule = replace(CATALOG[rule_id].rule, impact=node.get("impact") or "moderate")
    question = None if node["failed"] else node["message"] or rule.help
    return Finding(rule, element, {"message": node["message"], "checks": node["checks"]}, question)
