"""The page job: load a page once, decide whether it can be audited, and audit it at each viewport."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import anyio

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.consent.handler import DialogHandler
from cwac_mcp.audits.document import PageNotAuditableError, check_response, read_document
from cwac_mcp.audits.elements import is_ignored
from cwac_mcp.audits.fades import MAX_WATCH_SECONDS, freeze_fading_text
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser.session import Session
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import PageError, PageReplacedError, PageTimeoutError
from cwac_mcp.model.finding import Finding
from cwac_mcp.model.page import AuditReport, AuditResult, PageJob, PageResult
from cwac_mcp.model.plan import AuditOptions, Viewport
from cwac_mcp.model.reasons import CoverageGap, FailureCode, GapCode
from cwac_mcp.rules.catalog import AXE_AUDIT_KEY

REFLOW_VIEWPORT = Viewport(name="reflow", width=320, height=450)
RENDER_GRACE_SECONDS = 5
MAX_LOADS = 3
"""The first, one without a third-party resource that blocked rendering, and one retry."""
SECONDS_PER_ELEMENT = 0.004
"""Added to an audit's timeout, so that a large page is not mistaken for a hung one."""
MAX_FINDINGS = 25_000
"""For each audit and viewport of a page."""


async def run_page_job(
    session: Session, job: PageJob, on_loaded: Callable[[Tab], Awaitable[None]] | None = None
) -> PageResult:
    """Load and audit `job` in a tab of `session`, calling `on_loaded` in between. A PageError becomes the outcome."""
    result = PageResult(job.url, job.url, "audited")
    try:
        async with session.borrow_tab() as tab:
            auditor = PageAuditor(tab, job, result)
            try:
                try:
                    await auditor.load_page()
                    if on_loaded:
                        await on_loaded(tab)
                    await auditor.run_audits()
                except PageReplacedError:  # A late redirect: the page to audit is the one that it led to.
                    result.title, result.links = "", []
                    await auditor.reread_page()
                    await auditor.run_audits()
            except PageNotAuditableError as error:
                result.outcome, result.reason, result.reports = error.outcome, error.reason, []
            await tab.clear_document()
    except PageError as error:
        result.outcome, result.reason, result.reports = "failed", error.reason, []
    return result


class PageAuditor:
    """The steps of a page job, for callers that act on the tab between them. Each fills in `result`, unredacted."""

    def __init__(self, tab: Tab, job: PageJob, result: PageResult | None = None) -> None:
        self.tab = tab
        self.job = job
        self.result = result or PageResult(job.url, job.url, "audited")
        self._timeout_seconds = job.timeout_ms / 1000
        self._element_count = 0
        self.dialogs = DialogHandler(self)

    def enforce_timeout(self, activity: str, factor: int = 1, extra_seconds: float = 0) -> AbstractContextManager[None]:
        """Limit the block to `factor` times the job's timeout plus `extra_seconds`. An error names `activity`."""
        return self.tab.enforce_timeout(self._timeout_seconds * factor + extra_seconds, activity)

    async def load_page(self, viewport: Viewport | None = None) -> None:
        """Load the job's URL at `viewport`, and again if a resource that it needs failed, or one blocked rendering.

        Raises PageNotAuditableError for a page that cannot be audited, and PageError for one that did not load.
        """
        has_retried = False
        for load_number in range(1, MAX_LOADS + 1):
            await self._navigate(viewport or self.job.viewports[0])
            await self._wait_for_page(open_details=True)
            outcome = self.tab.loader.outcome
            if load_number == MAX_LOADS or (self.result.status or 200) >= 400:
                break
            if outcome.has_new_blocked_url:
                continue
            if has_retried or not outcome.failed_requests:
                break
            has_retried = True
            await anyio.sleep(outcome.retry_delay_seconds)
        await self._read_page()

    async def reread_page(self, *, open_details: bool = True) -> None:
        """Wait for the current document to render, and read it into the result. Raises as `load_page` does."""
        await self._wait_for_page(open_details=open_details)
        await self._read_page()

    async def _navigate(self, viewport: Viewport) -> None:
        tab, result = self.tab, self.result
        self.dialogs.record_load()
        with self.enforce_timeout("while loading"):
            if tab.reset_state:
                await tab.reset_state()
            await tab.resize(viewport)
            try:
                response = await tab.navigate(self.job.url)
            except PageError as error:
                if error.code is FailureCode.NOT_HTML:
                    raise PageNotAuditableError(error.code, "not HTML: it is a download", "skipped") from None
                if error.code is FailureCode.NO_CONTENT:
                    message = "the server answered with no page, as HTTP 204 does"
                    raise PageNotAuditableError(error.code, message) from None
                raise
            result.final_url, result.status = tab.url, response.status
            result.retry_after = response.headers.get("retry-after")
            check_response(response.status, response.headers)
            await tab.wait_until_parsed(self._timeout_seconds)

    async def _wait_for_page(self, *, open_details: bool) -> None:
        with self.enforce_timeout("while the page's scripts ran", extra_seconds=RENDER_GRACE_SECONDS):
            await self.tab.wait_until_rendered(open_details=open_details, timeout_seconds=self._timeout_seconds)

    async def _read_page(self) -> None:
        with self.enforce_timeout("while the page's scripts ran", extra_seconds=RENDER_GRACE_SECONDS):
            self._element_count = await read_document(self.tab, self.job, self.result)

    async def run_audits(self) -> PageResult:
        """Run the job's audits on the page in its current state, and return `result` with only the new reports."""
        self.result.reports = []
        audits = [audit for key, audit in AUDITS.items() if key in self.job.audits]
        steps = [(viewport, audit) for audit in audits for viewport in _select_viewports(audit, self.job.viewports)]
        order = list(dict.fromkeys([*self.job.viewports, REFLOW_VIEWPORT]))
        # The audits that disturb the page come last, and go back through the viewports, which saves a resize.
        steps.sort(
            key=lambda step: (step[1].disturbs_page, order.index(step[0]) * (-1 if step[1].disturbs_page else 1))
        )
        for viewport, audit in steps:
            self.result.reports.append(await self._run_step(audit, viewport, steps))
        failures = [report.result.gaps[0] for report in self.result.reports if not report.ran]
        if steps and len(failures) == len(steps):
            raise PageError(failures[0].message)
        self.dialogs.add_results(self.result.reports)
        drop_resolved_reviews(self.result.reports)
        return self.result

    async def run_audit(self, audit: Audit, viewport: Viewport, options: AuditOptions) -> AuditReport:
        """Run `audit` with `options` on the page as it is, and label the report with `viewport`."""
        factor, extra_seconds = 3 if audit.disturbs_page else 1, self._element_count * SECONDS_PER_ELEMENT
        try:
            with self.enforce_timeout(f"in {audit.key}", factor, extra_seconds):
                result = await audit.run(self.tab, options)
            if audit.key == AXE_AUDIT_KEY:
                with self.enforce_timeout(f"in {audit.key}", factor, extra_seconds + MAX_WATCH_SECONDS):
                    if await freeze_fading_text(self.tab, result):
                        result = await audit.run(self.tab, options)
        except PageError as error:
            return _build_failure_report(audit, viewport, error)
        return build_report(audit, viewport, result, options)

    async def _run_step(self, audit: Audit, viewport: Viewport, steps: list[tuple[Viewport, Audit]]) -> AuditReport:
        """Bring the page to `viewport`, dismiss its dialogs, and run `audit`, which is one of `steps`."""
        try:
            if self.tab.is_broken:
                raise PageError("the page had stopped answering")
            await self.apply_viewport(viewport)
            await self.dialogs.prepare_page((viewport, audit), steps)
        except PageError as error:
            return _build_failure_report(audit, viewport, error)
        report = await self.run_audit(audit, viewport, self.job.options)
        report.result.gaps += self.tab.loader.outcome.gaps
        return report

    async def apply_viewport(self, viewport: Viewport) -> None:
        """Resize the page to `viewport`, and reload it if its scripts depend on the size at load."""
        tab = self.tab
        if tab.viewport is None or tab.viewport.size_text == viewport.size_text:
            return
        with self.enforce_timeout("while resizing"):
            await tab.resize(viewport)
            # A page whose resources have just failed twice would only be waited for again.
            can_reload = tab.is_reloadable and not tab.loader.outcome.failed_requests
            needs_reload = can_reload and await tab.needs_reload_after_resize()
        await (self.load_page(viewport) if needs_reload else self.reread_page())


def _build_failure_report(audit: Audit, viewport: Viewport, error: PageError) -> AuditReport:
    """Return the report of an `audit` that raised `error`, or raise `error` if it concerns the whole page."""
    if isinstance(error, PageTimeoutError | PageReplacedError | PageNotAuditableError) and not audit.disturbs_page:
        raise error
    gap = CoverageGap(GapCode.AUDIT_FAILED, str(error))
    return AuditReport(audit.key, viewport, AuditResult(gaps=[gap]), ran=False)


def _select_viewports(audit: Audit, viewports: tuple[Viewport, ...]) -> tuple[Viewport, ...]:
    if audit.viewports == "widest":
        return (max(viewports, key=lambda viewport: viewport.width),)
    if audit.viewports == "320":
        return (next((viewport for viewport in viewports if viewport.width == 320), REFLOW_VIEWPORT),)
    return viewports


def build_report(audit: Audit, viewport: Viewport, result: AuditResult, options: AuditOptions) -> AuditReport:
    """Return the report of `result`, filtered by the standard, `selector` and `ignore` of `options`."""
    tags = set(options.tags)
    selected = [each for each in result.findings if each.element.in_scope and not tags.isdisjoint(each.rule.tags)]
    kept = [finding for finding in selected if not is_ignored(finding.rule.id, finding.element, options)]
    ignored_count = sum(finding.is_failure for finding in selected) - sum(finding.is_failure for finding in kept)
    gaps = result.gaps
    if len(kept) > MAX_FINDINGS:
        message = f"{len(kept) - MAX_FINDINGS:,} findings past the limit of {MAX_FINDINGS:,} were cut"
        gaps = [*gaps, CoverageGap(GapCode.FINDING_LIMIT, message)]
        kept = sorted(kept, key=lambda finding: not finding.is_failure)[:MAX_FINDINGS]
    return AuditReport(audit.key, viewport, replace(result, findings=kept, gaps=gaps), ignored=ignored_count)


def drop_resolved_reviews(reports: list[AuditReport]) -> None:
    """Remove from `reports` the review items that another audit decided at the same viewport.

    An audit that runs only at the widest viewport decides the item wherever the element has the same HTML.
    """
    resolvers = {(each.viewport, *item): each.audit for each in reports for item in each.result.resolved_reviews}
    if not resolvers:
        return
    resolved_everywhere = {
        (finding.rule.id, finding.element.target, finding.element.html)
        for report in reports
        for finding in report.result.findings
        if (key := resolvers.get((report.viewport, finding.rule.id, finding.element.target)))
        and AUDITS[key].viewports == "widest"
    }

    def is_resolved(viewport: Viewport, finding: Finding) -> bool:
        item = finding.rule.id, finding.element.target
        is_decided = (viewport, *item) in resolvers or (*item, finding.element.html) in resolved_everywhere
        return is_decided and not finding.is_failure

    for report in reports:
        findings = report.result.findings
        report.result.findings = [each for each in findings if not is_resolved(report.viewport, each)]
