"""`analyze`: auditing one page and building its report."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace

from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.config.request import AnalyzeRequest
from cwac_mcp.config.settings import Settings
from cwac_mcp.config.templates import load_template
from cwac_mcp.model.errors import InvalidInputError, PageError, PageReplacedError
from cwac_mcp.model.finding import Finding
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import Viewport
from cwac_mcp.model.reasons import INCOMPLETE_SCOPES, GapScope
from cwac_mcp.model.urls import parse_url
from cwac_mcp.pages.page_report import IMPACTS, Issue, IssueElement, PageReport, Totals, truncate_report
from cwac_mcp.pages.state import CachedIssue, IssueCache, PageState, open_page
from cwac_mcp.replies import truncate_text
from cwac_mcp.results.formats import AXE, parse_wcag_criteria
from cwac_mcp.rules.catalog import CATALOG
from cwac_mcp.security.credentials import CredentialParameters, build_credentials
from cwac_mcp.security.redactor import redact_result
lazy from cwac_mcp.pages.screenshots import capture_page_screenshot

FINDING_AUDITS = tuple(key for key, audit in AUDITS.items() if audit.reports_findings)
SELECTOR_SCRIPT = Script.from_sibling(__file__, "selector.js")
MAX_NOT_TESTED = 20
MAX_FRESH_SECONDS = 5
"""A reply states the age of an older result, which a later call has collected."""
CONTINUATION_ADVICE = "Call analyze again with rule, and with offset to skip the elements that you have seen."
REPLAY_NOTE = "The before steps change data, so the page of the earlier call was audited again, without a reload."


@dataclass(frozen=True)
class Analysis:
    report: PageReport
    """Not truncated."""
    screenshot: bytes | None
    is_incomplete: bool
    """Whether the page as a whole, or a whole audit, was not tested."""
    finished_at: float
    """A `time.monotonic()` value."""

    def build_reply(self, rule: str | None = None, offset: int = 0) -> PageReport:
        """Return the report within the reply limit. `rule` and `offset` select the elements, and change no count."""

        def select_elements(issues: list[Issue]) -> list[Issue]:
            selected = [issue for issue in issues if rule in (None, issue.ruleId)]
            return [issue.model_copy(update={"elements": issue.elements[offset:]}) for issue in selected]

        notes = [self.report.note, rule and "Only the rule asked for is listed. totals counts every rule."]
        if (age := time.monotonic() - self.finished_at) > MAX_FRESH_SECONDS:
            notes.append(f"This is the result of your earlier call, {age:.0f} s old. Call again after any edit.")
        report = self.report.model_copy()
        report.issues, report.needsReview = select_elements(report.issues), select_elements(report.needsReview)
        report.note = " ".join(filter(None, notes)) or None
        return truncate_report(report, CONTINUATION_ADVICE)


async def analyze_page(
    request: AnalyzeRequest,
    settings: Settings,
    browser: WarmTabPool,
    issue_cache: IssueCache,
    *,
    private_site: bool = True,
    is_continuation: bool = False,
) -> Analysis:
    """Audit the page of `request`, and add its findings to `issue_cache`.

    With `is_continuation`, before steps that changed data in an earlier call are not repeated.
    """
    state, skipped_audits = _build_page_state(request, settings, private_site)
    state.steps_changed_data = is_replay = is_continuation and state.key in issue_cache.state_keys_with_writes
    screenshot, notes = None, [REPLAY_NOTE] if is_replay else []
    async with open_page(browser, state, is_replay=is_replay) as page:
        if state.steps_changed_data:
            issue_cache.state_keys_with_writes.add(state.key)
        await _check_selector(page)
        try:
            raw = await page.run_audits()
        except PageReplacedError:  # A late redirect, or a dev server's reload.
            await page.reread_page(open_details=not state.cdp_endpoint)
            raw = await page.run_audits()
        result = redact_result(raw, page.tab.redactor)
        if state.cdp_endpoint:  # remediate must find this tab, whichever is active by then.
            state.job = page.job.model_copy(update={"url": raw.final_url})
        elif raw.has_password_field and (state.spec.login or raw.final_url != raw.url):
            notes.append("This page has a password field: check that it is the page you meant, and not a login form.")
        failures = [(each.dialog, one) for each in raw.reports for one in each.result.findings if one.is_failure]
        if dialog_count := sum(bool(dialog) for dialog, _ in failures):
            notes.append(f"{dialog_count} of the failing elements are in a dialog that was audited, then dismissed.")
        if request.screenshot:
            targets = list(dict.fromkeys(finding.element.target for dialog, finding in failures if not dialog))
            screenshot, shown_count = await capture_page_screenshot(page.tab, targets) or (None, 0)
            if screenshot is None:
                notes.append("The browser drew no screenshot. If the tab is your own, bring it to the front.")
            elif shown_count < len(targets):
                notes.append(f"The screenshot shows {shown_count} of the {len(targets)} failing elements.")
        not_tested, is_incomplete = _list_gaps(result, skipped_audits)
        if is_incomplete:
            notes.insert(0, f"INCOMPLETE, so the totals may be too low: {not_tested[0]}.")
        report = _build_report(result, state, issue_cache, not_tested, " ".join(notes) or None)
        state.panel_report = report if state.cdp_endpoint else None
        state.analyzed_at = time.monotonic()
    return Analysis(report, screenshot, is_incomplete, time.monotonic())


async def _check_selector(page: PageAuditor) -> None:
    """Raise PageError unless the job's selector matches a visible element, as the result would be falsely clean."""
    if selector := page.job.options.selector:
        with page.enforce_timeout("while reading the page"):
            visibility = await page.tab.call(SELECTOR_SCRIPT, "cwac.shownMatches", selector, returns=list[bool] | None)
        if visibility is None:
            raise PageError(f"the selector {selector} is not valid CSS")
        if not any(visibility):
            cause = "every match of the selector {} is hidden" if visibility else "no element matches the selector {}"
            raise PageError(f"{cause.format(selector)}. Correct it, or reveal the element with before steps")


def _build_page_state(request: AnalyzeRequest, settings: Settings, private_site: bool) -> tuple[PageState, list[str]]:
    """Return the state for `request` with its defaults resolved, and a `notTested` line for each skipped audit."""
    template = load_template(request.template or settings.cwac_template)
    url, login, skipped = "", None, []
    is_enabled = template.plugins if request.thorough is None else dict.fromkeys(FINDING_AUDITS, request.thorough)
    audits = [key for key in FINDING_AUDITS if key == AXE.name or is_enabled.get(key)]
    if request.cdpEndpoint:
        load_parameters = ("viewportWidth", "viewportHeight", *CredentialParameters.model_fields)
        if given := [name for name in load_parameters if getattr(request, name)]:
            raise InvalidInputError(
                f"cdpEndpoint audits the open tab without loading it. Leave out {', '.join(given)}."
            )
        disturbing = [key for key in audits if AUDITS[key].disturbs_page or AUDITS[key].viewports == "320"]
        skipped = [f"{key}: it would disturb your tab. Run it by url, without cdpEndpoint" for key in disturbing]
        audits = [key for key in audits if key not in disturbing]
    elif not request.url:
        raise InvalidInputError("Give the url of the page, or a cdpEndpoint to audit the tab that is open.")
    if request.url:
        url, login = build_credentials(
            parse_url(request.url), request.before, request.cookies, request.storage_state, request.headers
        )
    default_standard = template.standard if "standard" in template.model_fields_set else "wcag22aa"
    options = template.options.model_copy(
        update={
            "standard": request.standard or default_standard,
            "best_practices": template.best_practices if request.bestPractices is None else request.bestPractices,
            "selector": (request.selector or "").strip() or None,
            "consent": request.consent or template.consent,
            "css_selectors": True,
        }
    )
    widest = max(template.viewports, key=lambda viewport: viewport.width)
    viewport = Viewport(
        name="analyze", width=request.viewportWidth or widest.width, height=request.viewportHeight or widest.height
    )
    job = PageJob(
        url=url, audits=tuple(audits), viewports=(viewport,), options=options, timeout_ms=settings.browser_timeout_ms
    )
    spec = SessionSpec(
        site_url=url, login=login, ignore_https_errors=template.ignore_https_errors, private_site=private_site
    )
    return PageState(job=job, spec=spec, cdp_endpoint=request.cdpEndpoint), skipped


def _list_gaps(result: PageResult, skipped_audits: list[str]) -> tuple[list[str], bool]:
    """Return the lines of `notTested`, widest scope first, and whether a page or audit gap is among them."""
    incomplete: list[str] = []
    partial = list(skipped_audits)
    for report in result.reports:
        for gap in report.result.gaps:
            if gap.scope is GapScope.PAGE:  # Every audit reports it.
                if (line := f"page: {gap}") not in incomplete:
                    incomplete.insert(0, line)
            else:
                (incomplete if gap.scope in INCOMPLETE_SCOPES else partial).append(f"{report.audit}: {gap}")
    lines = [truncate_text(line, 240) for line in incomplete + partial]
    if len(lines) > MAX_NOT_TESTED:
        lines[MAX_NOT_TESTED:] = [f"and {len(lines) - MAX_NOT_TESTED} more"]
    return lines, bool(incomplete)


def _build_report(
    result: PageResult, state: PageState, issue_cache: IssueCache, not_tested: list[str], note: str | None
) -> PageReport:
    groups: dict[tuple[bool, str, str], list[tuple[str, Finding]]] = defaultdict(list)
    for report in result.reports:
        for finding in report.result.findings:
            issue_id = issue_cache.add_issue(CachedIssue(replace(finding, evidence={}), report.audit, state))
            groups[finding.is_failure, finding.rule.id, finding.rule.impact].append((issue_id, finding))
    ranked = sorted(groups, key=lambda key: (IMPACTS.index(key[2]), -len(groups[key]), key))
    issues = [_build_issue(groups[key]) for key in ranked if key[0]]
    return PageReport(
        engine=" + ".join(["axe-core", *(key for key in state.job.audits if key != AXE.name)]),
        axeVersion=CATALOG.axe_version,
        standard=state.job.options.standard,
        bestPractices=state.job.options.best_practices,
        testUrl=truncate_text(result.final_url, 2000),
        totals=Totals.from_issues(issues),
        issues=issues,
        needsReview=[_build_issue(groups[key]) for key in ranked if not key[0]],
        notTested=not_tested or None,
        ignored=sum(report.ignored for report in result.reports) or None,
        note=note,
    )


def _build_issue(findings: list[tuple[str, Finding]]) -> Issue:
    rule = findings[0][1].rule
    elements, previous_detail = [], ""
    for issue_id, finding in findings:
        detail = truncate_text(finding.message, 260)
        selector, html = truncate_text(finding.element.selector, 1000), truncate_text(finding.element.html, 400)
        elements.append(
            IssueElement(
                issueId=issue_id, selector=selector, html=html, detail=detail if detail != previous_detail else None
            )
        )
        previous_detail = detail
    return Issue(
        ruleId=rule.id,
        title=rule.help,
        description=rule.description,
        impact=rule.impact,
        wcag=parse_wcag_criteria(rule.tags),
        helpUrl=rule.help_url.partition("?")[0],
        elementsAffected=len(findings),
        elements=elements,
    )
