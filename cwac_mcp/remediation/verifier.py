"""Verifying a patch: apply it to the open page, audit the page, undo it, and compare with the unpatched page."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import anyio

from cwac_mcp.analysis.matching import FindingMatcher
from cwac_mcp.audits.consent.dialog import is_inside
from cwac_mcp.audits.elements import ELEMENTS, resolve_target_world
from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.frames import map_targets
from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.finding import Finding
from cwac_mcp.model.fingerprint import Fingerprint
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.remediation.schemas import Change
from cwac_mcp.results.formats import TARGET_SEPARATOR

_PATCH = Script.from_sibling(__file__, "patch.js", ELEMENTS)
_FIXERS = ("common", "names", "aria", "widgets", "structure", "values", "colour", "layout", "added")
_PARTS = ("diff", "morph", "census", *(f"fixers/{name}" for name in _FIXERS))
_DEPENDENCIES = [Script.from_sibling(__file__, f"{name}.js") for name in _PARTS]
TRIAL_SCRIPT = Script.from_sibling(__file__, "trial.js", _PATCH, *_DEPENDENCIES)
UNDO_TIMEOUT_SECONDS = 10
FRAME_ELEMENT_RULES = ("frame-focusable-content",)
"""axe reports these rules on a frame's document, but the patch is for the frame element."""
ELEMENT_REPLACED = "the page's own script replaced the element during the trial"

type FindingKey = tuple[str, str]
"""A rule id and an element id."""


@dataclass
class Patch:
    """A patch and the result of its trial. The first fields are what `cwac.trial.apply` returns. Not redacted."""

    last: bool
    """Whether there is no further candidate patch."""
    refused: str | None = None
    """Why the patch is not a fix."""
    summary: str = ""
    css: str = ""
    cssOnly: bool = False
    newColour: str | None = None
    needs: str | None = None
    """What the text for its placeholder must say. Such a patch is not evaluated."""
    changes: tuple[Change, ...] = ()
    other_fixed_count: int = 0


class _UndoResult(TypedDict):
    changes: tuple[Change, ...]
    held: bool
    """Whether the patched element was still in the page."""


@dataclass(frozen=True)
class Snapshot:
    """The result of one audit of the page."""

    findings: list[Finding]
    gaps: list[CoverageGap]
    element_ids: dict[str, str]
    """By target. An element keeps its id when a patch moves or replaces it."""

    def get_key(self, finding: Finding) -> FindingKey:
        return finding.rule.id, self.element_ids[finding.element.target]

    def count_failures(self) -> Counter[FindingKey]:
        return Counter(self.get_key(finding) for finding in self.findings if finding.is_failure)

    def count_gaps(self) -> Counter[tuple[GapCode, tuple[str, ...]]]:
        return Counter((gap.code, gap.rules) for gap in self.gaps)


class PatchVerifier:
    """Tries patches on one page, one at a time. `baseline` is the latest snapshot of the unpatched page."""

    def __init__(self, page: PageAuditor, baseline: Snapshot) -> None:
        self._page = page
        self.baseline = baseline
        self._css_snapshots: dict[tuple[str, str], Snapshot] = {}
        """By root and CSS. Many findings share one stylesheet rule, which then needs only one audit."""

    @classmethod
    async def create(cls, page: PageAuditor) -> PatchVerifier:
        page.dialogs.is_enabled = False  # A patch may be for a dialog, which must stay open.
        return cls(page, await _take_snapshot(page))

    async def match_finding(self, earlier: Finding, within: Collection[str] | None = None) -> Finding | None:
        """Return the finding of `baseline` that is the redacted `earlier`, inside the targets `within` if given."""
        redact = self._page.tab.redactor.redact_text
        for _ in range(2):
            candidates = [
                finding
                for finding in self.baseline.findings
                if finding.rule.id == earlier.rule.id and (within is None or is_inside(finding.element.target, within))
            ]
            elements = [finding.element for finding in candidates]
            matcher = FindingMatcher([Fingerprint(redact(one.target), redact(one.html), "", False) for one in elements])
            if (index := matcher.find_strict_match(Fingerprint.from_element(earlier.element))) is None:
                break
            target = elements[index].target
            if await _identify_targets(self._page, [target]) == {target: self.baseline.element_ids[target]}:
                return candidates[index]
            await self._refresh_baseline()  # The page has put another element at that target.
        return None

    async def find_best_patch(self, finding: Finding, request: dict[str, Any]) -> Patch | None:
        """Return the first patch for `finding` that passes or needs text, else the first that was tried, or None.

        `finding` is from `baseline`, and `request` holds the caller's arguments for `cwac.trial.apply`.
        """
        key, target = self.baseline.get_key(finding), finding.element.target
        root = target.rpartition(TARGET_SEPARATOR)[0]
        if root and finding.rule.id in FRAME_ELEMENT_RULES:
            target = root
        world, inner_target = await resolve_target_world(self._page.tab, target)
        request = {**request, "target": inner_target, "rule": finding.rule.id, "evidence": finding.evidence}
        rejected: list[Patch] = []
        while patch := await self._try_patch(world, key, root, request, len(rejected)):
            if not patch.refused:
                return patch
            rejected.append(patch)
            if patch.last:
                break
        return next((one for one in rejected if one.summary), patch)

    async def read_context(self, finding: Finding) -> dict[str, str]:
        """Return the text around the element of `finding`, by field name of `Surroundings`."""
        world, target = await resolve_target_world(self._page.tab, finding.element.target)
        with self._page.enforce_timeout("during a trial", 2):
            return await world.call(TRIAL_SCRIPT, "cwac.trial.context", target, returns=dict[str, str])

    async def _try_patch(
        self, world: IsolatedWorld, key: FindingKey, root: str, request: dict[str, Any], index: int
    ) -> Patch | None:
        """Apply, evaluate and undo the candidate patch at `index`. Return None if there is no such candidate."""
        patched = None
        try:
            with self._page.enforce_timeout("during a trial", 2):
                patch = await world.call(TRIAL_SCRIPT, "cwac.trial.apply", request, index, returns=Patch | None)
            if patch and not patch.refused and not patch.needs:
                cache = self._css_snapshots if patch.cssOnly else {}
                patched = cache[root, patch.css] = cache.get((root, patch.css)) or await _take_snapshot(self._page)
        finally:
            with anyio.move_on_after(UNDO_TIMEOUT_SECONDS, shield=True) as undo_scope:
                undone = await world.call(TRIAL_SCRIPT, "cwac.trial.undo", returns=_UndoResult)
        if undo_scope.cancelled_caught:
            raise PageError("the page stopped responding during a trial")
        if patch:
            patch.changes = undone["changes"]
            if patch.needs:
                patch.refused = None
            elif patched:
                is_kept = undone["held"]
                patch.refused = await self._get_rejection_reason(key, patched, patch) if is_kept else ELEMENT_REPLACED
                fixed = self.baseline.count_failures() - patched.count_failures()
                patch.other_fixed_count = len(fixed.keys() - {key})
        return patch

    async def _get_rejection_reason(self, key: FindingKey, patched: Snapshot, patch: Patch) -> str | None:
        """Return why the snapshot `patched` does not show that `patch` fixes the finding `key`, or None."""
        rule_id = key[0]
        new_gaps = patched.count_gaps() - self.baseline.count_gaps()
        if gap := next((gap for gap in patched.gaps if (gap.code, gap.rules) in new_gaps), None):
            return f"part of the page could not be tested with it applied ({gap})"
        for finding in (finding for finding in patched.findings if finding.rule.id == rule_id):
            if patched.get_key(finding) == key:
                verdict = "still fails" if finding.is_failure else "can no longer be decided"
                return f"{rule_id} {verdict}: {finding.message}"
            if patch.newColour and f'"{patch.newColour}"' in json.dumps(finding.evidence):
                return "the colour does not suit every element that shares the rule"
        if not _find_new_findings(self.baseline, patched, rule_id):
            return None
        await self._refresh_baseline()  # The page may have changed by itself since the baseline.
        if key not in map(self.baseline.get_key, self.baseline.findings):
            return ELEMENT_REPLACED
        if not (added := _find_new_findings(self.baseline, patched, rule_id)):
            return None
        first = added[0]
        more = f", and {len(added) - 1} more" if len(added) > 1 else ""
        effect = "causes a new violation of" if first.is_failure else "leaves undecided"
        return f"it {effect} {first.rule.id} ({first.rule.help}) at {first.element.selector}{more}"

    async def _refresh_baseline(self) -> None:
        self.baseline = await _take_snapshot(self._page)
        self._css_snapshots.clear()


def _find_new_findings(before: Snapshot, after: Snapshot, rule_id: str) -> list[Finding]:
    """Return the new failures of any rule in `after`, and its new findings of `rule_id` that need review."""
    new_failures = after.count_failures() - before.count_failures()
    known_keys = set(map(before.get_key, before.findings))

    def is_new(finding: Finding) -> bool:
        key = after.get_key(finding)
        return key in new_failures if finding.is_failure else finding.rule.id == rule_id and key not in known_keys

    return list(filter(is_new, after.findings))


async def _take_snapshot(page: PageAuditor) -> Snapshot:
    reports = (await page.run_audits()).reports
    findings = [finding for report in reports for finding in report.result.findings]
    gaps = [gap for report in reports for gap in report.result.gaps]
    return Snapshot(findings, gaps, await _identify_targets(page, [finding.element.target for finding in findings]))


async def _identify_targets(page: PageAuditor, targets: list[str]) -> dict[str, str]:
    """Return the id of the element at each of `targets`. Within a frame, it starts with the frame's id."""

    async def read_ids(world: IsolatedWorld, targets: Sequence[str]) -> list[tuple[str, str]]:
        results = await world.call(TRIAL_SCRIPT, "cwac.trial.identify", targets, returns=list[tuple[int | str, str]])
        return [(str(element_id), inner_target) for element_id, inner_target in results]

    with page.enforce_timeout("during a trial"):
        ids = await map_targets(await page.tab.get_world(), targets, read_ids, "{} {}".format)
    return dict(zip(targets, ids, strict=True))
