"""Auditing and dismissing the dialogs of one page, and adding their results to the page's reports."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, replace

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.consent.dialog import PAGE, Dialog, PageProbe, is_inside, probe_page
from cwac_mcp.audits.consent.dismissal import dismiss_dialog
from cwac_mcp.model.errors import PageReplacedError
from cwac_mcp.model.page import AuditReport
from cwac_mcp.model.plan import Viewport
from cwac_mcp.model.reasons import CoverageGap, GapCode
lazy from cwac_mcp.audits.page_auditor import PageAuditor

MAX_DISMISSALS = 6
DISMISSAL_TIMEOUT_SECONDS = 30
"""Added to the job's timeout for the waits of one dismissal."""
LEFT_OPEN = CoverageGap(
    GapCode.PAGE_COVERED, "a modal dialog was left open, so the page behind it was not fully tested"
)
NOT_CLOSED = CoverageGap(
    GapCode.PAGE_COVERED, "an overlay could not be closed, so it was hidden: a visitor may get another page behind it"
)
REOPENED = CoverageGap(GapCode.PAGE_COVERED, "a dialog keeps opening over the page")
PAGE_DISABLED = CoverageGap(GapCode.PAGE_COVERED, "the main content is inert or aria-hidden, so it was not tested")
PAGE_HIDDEN = CoverageGap(GapCode.PAGE_COVERED, "the page stayed hidden after its dialog was dismissed")

AuditStep = tuple[Viewport, Audit]


@dataclass(frozen=True)
class _DialogEffect:
    """How dialogs affected one audit of the page."""

    gap: CoverageGap | None = None
    kept_targets: frozenset[str] = frozenset()
    """The elements of a dialog that stayed open. Their findings are in the dialog's own reports."""


class DialogHandler:
    def __init__(self, auditor: PageAuditor) -> None:
        self._tab = auditor.tab
        self._job = auditor.job
        self._auditor = auditor
        self.is_enabled = True
        """Clear it to audit the page as it is, with no dialog audited separately or dismissed."""
        self._is_own_load = False
        self._probed_viewport: Viewport | None = None
        self._effect = _DialogEffect()
        self._effects: dict[tuple[Viewport, str], _DialogEffect] = {}
        self._seen_keys: set[str] = set()
        self._reports: dict[tuple[str, Viewport, str], AuditReport] = {}

    @property
    def coverage_gap(self) -> CoverageGap | None:
        """The gap that dialogs have left in the page since it was loaded."""
        return self._effect.gap

    def record_load(self) -> None:
        """Record that the auditor loaded a new document, in which no `before` step has run."""
        self._is_own_load, self._probed_viewport, self._effect = True, None, _DialogEffect()

    async def prepare_page(self, step: AuditStep, steps: Sequence[AuditStep]) -> None:
        """Audit and dismiss the open dialogs before `step`, which is one of the page's `steps`."""
        viewport, audit = step
        # A timer can open a modal at any time, so each audit that reports findings gets a new probe.
        if self.is_enabled and (viewport != self._probed_viewport or audit.reports_findings):
            async for dialog in self.iterate_dialogs():
                await self._audit_dialog(dialog, viewport, steps)
            self._probed_viewport = viewport
        self._effects[viewport, audit.key] = self._effect

    def add_results(self, reports: list[AuditReport]) -> None:
        """Add the coverage gaps to the page's `reports`, and append the reports of its dialogs."""
        for report in reports:
            effect, result = self._effects.get((report.viewport, report.audit), _DialogEffect()), report.result
            if effect.gap:
                result.gaps = [*result.gaps, effect.gap]
            if effect.kept_targets:
                result.findings = [
                    finding for finding in result.findings if not is_inside(finding.element.target, effect.kept_targets)
                ]
        reports += self._reports.values()

    async def iterate_dialogs(self) -> AsyncGenerator[Dialog]:
        """Yield each dialog that opened on load while it is open, and dismiss it when the caller continues.

        A dialog that the user opened or selected is neither yielded nor dismissed.
        """
        dismissed_keys: list[str] = []
        was_blocked = False
        for _ in range(MAX_DISMISSALS):
            dialog, probe = await self._probe_page()
            if dialog is None:
                if probe["isPageDisabled"]:
                    self._effect = _DialogEffect(PAGE_DISABLED)
                break
            if effect := await self._get_user_dialog_effect(probe, dialog):
                self._effect = effect
                return
            yield dialog
            # The caller may have reloaded the page.
            dialog, _ = await self._probe_page()
            if dialog is None:
                break
            if self._job.options.consent == "keep":
                with self._auditor.enforce_timeout("while reading a dialog"):
                    self._effect = _DialogEffect(LEFT_OPEN if dialog.is_blocking else None, await dialog.get_targets())
                return
            await self._dismiss_dialog(dialog, may_answer=dismissed_keys.count(dialog.key) < 2)
            dismissed_keys.append(dialog.key)
            was_blocked |= dialog.is_blocking
        else:
            dialog, _ = await self._probe_page()
            if dialog and dialog.is_blocking:
                self._effect = _DialogEffect(REOPENED)
        if was_blocked and not self._effect.gap:
            with self._auditor.enforce_timeout("while reading the page"):
                if await self._tab.call(PAGE, "cwac.dialogPage.isPageHidden", returns=bool):
                    self._effect = _DialogEffect(PAGE_HIDDEN)

    async def _probe_page(self) -> tuple[Dialog | None, PageProbe]:
        with self._auditor.enforce_timeout("while looking for a dialog"):
            return await probe_page(self._tab)

    async def _get_user_dialog_effect(self, probe: PageProbe, dialog: Dialog) -> _DialogEffect | None:
        """Return the effect of a `dialog` that the user opened or selected, or None if it opened on load."""
        left_open = _DialogEffect(LEFT_OPEN if dialog.is_blocking else None)
        if self._tab.viewport is None:  # The user's own tab.
            return left_open
        if probe["wasClicked"] and not self._is_own_load:
            if not probe["hasChangedRoute"]:
                return _DialogEffect()
            # A single-page application may have opened it for the new route, as after a login.
            if not dialog.is_consent:
                return left_open
        if selector := self._job.options.selector:
            with self._auditor.enforce_timeout("while reading a dialog"):
                if await dialog.call_predicate(PAGE, "cwac.dialogPage.holdsSelector", selector):
                    return _DialogEffect()
        return None

    async def _dismiss_dialog(self, dialog: Dialog, *, may_answer: bool) -> None:
        """Dismiss `dialog`, or only hide it unless `may_answer`, and wait for the page behind it."""
        with self._auditor.enforce_timeout("while dismissing a dialog", extra_seconds=DISMISSAL_TIMEOUT_SECONDS):
            if may_answer:
                is_reachable = await dismiss_dialog(self._tab, dialog, accept=self._job.options.consent == "accept")
            else:
                await dialog.hide()
                is_reachable = not dialog.is_blocking
        if not is_reachable:
            self._effect = _DialogEffect(NOT_CLOSED)
        try:
            await self._auditor.reread_page()
        except PageReplacedError:  # Many sites reload to apply the answer.
            await self._auditor.reread_page()

    async def _audit_dialog(self, dialog: Dialog, viewport: Viewport, steps: Sequence[AuditStep]) -> None:
        """Audit `dialog` at `viewport` and, when it is first seen, at the other viewports of `steps`.

        A resize does not reopen a dismissed dialog, so the other viewports must be audited before the dismissal.
        """
        if dialog.key in self._job.known_dialogs:
            return
        steps = [step for step in steps if step[1].reports_findings]
        others = [] if dialog.key in self._seen_keys else [other for other, _ in steps if other != viewport]
        self._seen_keys.add(dialog.key)
        for current in dict.fromkeys([viewport, *others]):
            await self._auditor.apply_viewport(current)
            for audit in (audit for at, audit in steps if at == current):
                await self._run_audit(audit, current)
        await self._auditor.apply_viewport(viewport)

    async def _run_audit(self, audit: Audit, viewport: Viewport) -> None:
        """Run `audit` on the open dialog, unless that has been done at `viewport`."""
        dialog, _ = await self._probe_page()
        if not dialog or dialog.key in self._job.known_dialogs or (dialog.key, viewport, audit.key) in self._reports:
            return
        with self._auditor.enforce_timeout("while reading a dialog"):
            targets = await dialog.get_targets()
        options = self._job.options
        scoped = options.model_copy(update={"selector": options.selector or dialog.selector})
        report = await self._auditor.run_audit(audit, viewport, scoped)
        result = report.result
        result.findings = [finding for finding in result.findings if is_inside(finding.element.target, targets)]
        # The rest of the page is tested after the dialog is dismissed.
        result.gaps = [
            gap
            for gap in result.gaps
            if gap.code is not GapCode.INTERACTION_SKIPPED and (not gap.target or is_inside(gap.target, targets))
        ]
        self._reports[dialog.key, viewport, audit.key] = replace(report, dialog=dialog.key)
        if audit.disturbs_page and self._is_own_load:  # A key press may have answered the dialog.
            await self._auditor.load_page(viewport)
