"""Fix tasks: one for each issue of a `remediate` call, each run alone on its unpatched page."""

import logging
import re
from collections.abc import Sequence
from difflib import get_close_matches
from html import escape

from cwac_mcp.audits.consent.dialog import Dialog, is_inside, probe_page
from cwac_mcp.audits.content.languages import detect_language_mismatch
from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser.tab import Tab
from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.errors import CwacError, InvalidInputError, PageError
from cwac_mcp.model.finding import Finding
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, STANDARD_TAGS, AuditOptions
from cwac_mcp.model.reasons import INCOMPLETE_SCOPES, CoverageGap
from cwac_mcp.pages.screenshots import capture_element_screenshot
from cwac_mcp.pages.state import CachedIssue, PageState, open_page
from cwac_mcp.remediation.markup import STANDALONE_SPEC, STANDALONE_URL, load_standalone_page, parse_markup
from cwac_mcp.remediation.schemas import TEXT_PLACEHOLDER, Change, Fix, FixStatus, IssueRequest, Surroundings
from cwac_mcp.remediation.verifier import Patch, PatchVerifier
from cwac_mcp.replies import truncate_text
from cwac_mcp.results.formats import AXE, parse_wcag_criteria
from cwac_mcp.rules.catalog import CATALOG
from cwac_mcp.security.redactor import Redactor

CONTEXT_LENGTH = 160
PASSED = "Applied in the live page: the rule passed, and no new violation appeared."
PASSED_ALONE = (
    "The element was checked on its own, not in its page: there the rule passed, with no new violation. "
    "To verify the patch, analyze the page and send the issueId."
)
HAS_SECRET = f" Where it reads {REDACTED}, keep what the source has."
NEEDS_PAGE = "Not tried: this rule cannot be checked on an element on its own. Use analyze."
NO_FAILURE_ALONE = (
    "The element was checked on its own, and there the rule does not fail: the failure depends on its page. "
    "Analyze the page and send the issueId."
)
KEYWORD = re.compile(
    r' (?:tabindex="(?:0|-1)"|aria-[a-z]+="(?:true|false|mixed|\d{1,3})"|(?:xml:)?lang="[a-z]{2,3}(?:-[A-Z]{2})?"'
    r'|(?:role|scope|autocomplete)="[a-z -]+")'
)
"""Attributes whose values a fixer takes from a standard's list, and not from the page."""

logger = logging.getLogger(__name__)


class FixTask:
    """One issue of a call, and its `fix` so far. `issue` is None for a standalone element, which has no page."""

    def __init__(self, request: IssueRequest, issue: CachedIssue | None) -> None:
        self.request, self.issue = request, issue
        self.screenshot: bytes | None = None
        self.is_done = False
        self.error: CwacError | None = None
        """Why the page failed before this task was done."""
        self.text = None if request.text is None else " ".join(request.text.split())
        self.html = request.html
        if self.html and self.text is not None:
            self.html = self.html.replace(TEXT_PLACEHOLDER, escape(self.text))
        self.markup = None if self.html is None else parse_markup(self.html)
        rule_id = issue.finding.rule.id if issue else (request.rule or "").strip().lower()
        self.definition = definition = CATALOG.get(rule_id)
        if issue:
            self.audit = issue.audit
        elif definition and not definition.is_implied:
            self.audit = definition.audit
        else:
            close_ids = get_close_matches(rule_id, [key for key in CATALOG if not CATALOG[key].is_implied], 3)
            example = " or ".join(close_ids) or "image-alt"
            raise InvalidInputError(f"Unknown rule {rule_id[:60]!r}. Give a ruleId from analyze, such as {example}.")
        self.tags = definition.rule.tags if definition else ()
        self.fix = Fix(
            id=request.id,
            issueId=request.issueId,
            rule=rule_id,
            summary=definition.fix if definition else "This version does not run that rule.",
            reasoning=definition.why if definition else "",
            wcag=parse_wcag_criteria(self.tags),
            verified=False,
            status="not_tried",
            verification="Not tried.",
        )

    def set_result(self, status: FixStatus, verification: str) -> None:
        self.is_done = True
        self.fix.status, self.fix.verified, self.fix.verification = status, status == "verified", verification

    def build_job(self, job: PageJob) -> PageJob:
        """Return `job` for the whole page, with axe, this task's audit, and its audits that do not change the page."""
        options = job.options.model_copy(update={"selector": None, "ignore": (), "css_selectors": True})
        if not set(self.tags) & set(options.tags):
            standard = next((name for name, tags in STANDARD_TAGS.items() if set(tags) & set(self.tags)), None)
            options = options.model_copy(update={"standard": standard} if standard else {"best_practices": True})
        passive_audits = [key for key in job.audits if not AUDITS[key].disturbs_page]
        audits = tuple(key for key in AUDITS if key in (AXE.name, self.audit, *passive_audits))
        return job.model_copy(update={"audits": audits, "options": options})


async def run_fix_tasks(tasks: Sequence[FixTask], settings: Settings, browser: WarmTabPool) -> None:
    """Fill in the fix of each of `tasks`, or its error. Each page is opened once."""
    for state in dict.fromkeys(task.issue.state for task in tasks if task.issue):
        group = {task: task.issue.finding for task in tasks if task.issue and task.issue.state is state}
        try:
            async with open_page(browser, state, is_replay=True) as page:
                async for dialog in page.dialogs.iterate_dialogs():
                    await _verify_in_dialog(page, dialog, group)
                await _verify_in_page(page, state, group)
        except CwacError as error:
            for task in group:
                if not task.is_done:
                    task.error, task.fix.verification = error, f"Not tried. {truncate_text(str(error), 400)}"
    if standalone_tasks := [task for task in tasks if task.issue is None]:
        async with browser.borrow_tab(STANDALONE_SPEC, uses_spare=False) as tab:
            for task in standalone_tasks:
                await _verify_standalone(tab, task, settings.browser_timeout_ms)


async def _get_verifier(page: PageAuditor, task: FixTask, verifiers: dict[PageJob, PatchVerifier]) -> PatchVerifier:
    """Return the verifier with the audits that `task` needs, adding it to the cache `verifiers` if it is new."""
    if (job := task.build_job(page.job)) not in verifiers:
        verifiers[job] = await PatchVerifier.create(PageAuditor(page.tab, job))
    return verifiers[job]


async def _verify_in_dialog(page: PageAuditor, dialog: Dialog, findings: dict[FixTask, Finding]) -> None:
    verifiers: dict[PageJob, PatchVerifier] = {}
    with page.enforce_timeout("while reading a dialog"):
        targets = await dialog.get_targets()
        tasks = [one for one in findings if not one.is_done and await dialog.may_contain(findings[one].element.target)]
    for task in tasks:
        verifier = await _get_verifier(page, task, verifiers)
        if finding := await verifier.match_finding(findings[task], targets):
            await _verify_patch(verifier, page, finding, task)


async def _verify_in_page(page: PageAuditor, state: PageState, findings: dict[FixTask, Finding]) -> None:
    """Run each task of `findings` that is not done."""
    verifiers: dict[PageJob, PatchVerifier] = {}
    for task in (task for task in findings if not task.is_done):
        verifier = await _get_verifier(page, task, verifiers)
        if finding := await verifier.match_finding(findings[task]):
            await _verify_patch(verifier, page, finding, task)
        elif gap := page.dialogs.coverage_gap or next(iter(verifier.baseline.gaps), None):
            cause = truncate_text(page.tab.redactor.redact_text(gap.message), 200)
            task.set_result("not_tried", f"Not tried: the issue was not found again, and this was not tested: {cause}")
        else:
            login = " The page now asks for a password." if page.result.has_password_field and state.spec.login else ""
            task.set_result("not_tried", f"Not tried: the page no longer has this issue.{login} Run analyze again.")


async def _verify_standalone(tab: Tab, task: FixTask, timeout_ms: int) -> None:
    """Run `task` on a page that holds only the element of its request."""
    job = PageJob(url=STANDALONE_URL, audits=(), viewports=DEFAULT_VIEWPORTS[1:], timeout_ms=timeout_ms)
    job = task.build_job(job.model_copy(update={"options": AuditOptions(standard="wcag22aa")}))
    if any(AUDITS[key].disturbs_page for key in job.audits):
        task.set_result("not_tried", NEEDS_PAGE)
        return
    try:
        await load_standalone_page(page := PageAuditor(tab, job), task.request)
        verifier = await PatchVerifier.create(page)
        if finding := next((one for one in verifier.baseline.findings if one.rule.id == task.fix.rule), None):
            await _verify_patch(verifier, page, finding, task)
            task.fix.selector = None
        else:
            task.set_result("not_tried", NO_FAILURE_ALONE)
    except PageError as error:
        task.set_result("not_tried", f"Not tried: checking the element on its own failed: {error}")


async def _verify_patch(verifier: PatchVerifier, page: PageAuditor, finding: Finding, task: FixTask) -> None:
    """Try the caller's patch for `finding`, or else the computed ones, and set the result of `task`."""
    fix, css, definition, redactor = task.fix, task.request.css, task.definition, page.tab.redactor
    fix.selector = truncate_text(redactor.redact_text(finding.element.selector), 300)
    if TEXT_PLACEHOLDER in f"{task.html}{task.text}":
        task.set_result("failed", f"The patch still has its {TEXT_PLACEHOLDER} gap. Send the words for it as text.")
        return
    request = {"text": task.text, "markup": task.markup, "css": css, "mayReword": bool(definition and definition.words)}
    text = (await verifier.read_context(finding))["ownText"] if "lang" in fix.rule else ""
    # The detector reports only a mismatch, so it is given two languages.
    language = detect_language_mismatch(text, "en", 6) or detect_language_mismatch(text, "cy", 6)
    patch = await verifier.find_best_patch(finding, request | {"language": language})
    logger.debug("Tried a patch for %s", fix.rule)
    if patch is None:
        task.set_result("not_tried", f"No automatic patch exists for this {fix.rule} issue. Send one as html or css.")
        return
    if task.html is not None or css:
        fix.summary, fix.html, fix.css = "Your own patch.", redactor.redact_data(task.html), redactor.redact_data(css)
        fix.reasoning += f" {definition.fix}" if definition and patch.refused else ""
    else:
        _copy_patch_to_fix(fix, patch, redactor)
    suffix = " The element was checked on its own." if task.issue is None else ""
    if patch.needs:
        fix.needsText, fix.context = patch.needs, _build_surroundings(await verifier.read_context(finding), redactor)
        task.screenshot = await capture_element_screenshot(page.tab, finding.element.target)
        task.set_result("needs_text", f"Not verified yet: send the words for {TEXT_PLACEHOLDER} as text.{suffix}")
    elif patch.refused:
        reason = truncate_text(redactor.redact_text(patch.refused).rstrip("."), 350)
        task.set_result("failed", f"Not a fix: {reason}.{suffix}")
    elif task.issue is None:
        task.set_result("passes_alone", PASSED_ALONE)
    elif gap := await _find_blocking_gap(verifier, page, finding):
        reason = truncate_text(redactor.redact_text(gap.message), 300)
        task.set_result("not_tried", f"Not verified: the rule passed, but the page was not fully tested: {reason}.")
    else:
        fix.alsoFixes = patch.other_fixed_count or None
        has_secret = REDACTED in f"{fix.replaces}{fix.html}{fix.css}{fix.alsoChange}"
        task.set_result("verified", PASSED + (HAS_SECRET if has_secret else ""))


async def _find_blocking_gap(verifier: PatchVerifier, page: PageAuditor, finding: Finding) -> CoverageGap | None:
    """Return a page or audit gap that makes a trial for `finding` unreliable. A dialog does not cover its content."""
    if gap := next((gap for gap in verifier.baseline.gaps if gap.scope in INCOMPLETE_SCOPES), None):
        return gap
    if gap := page.dialogs.coverage_gap:
        with page.enforce_timeout("while reading a dialog"):
            dialog, _ = await probe_page(page.tab)
            if dialog and is_inside(finding.element.target, await dialog.get_targets()):
                return None
    return gap


def _copy_patch_to_fix(fix: Fix, patch: Patch, redactor: Redactor) -> None:
    changes = [_redact_change(change, redactor) for change in patch.changes]
    fix.summary, fix.css = patch.summary or fix.summary, redactor.redact_text(patch.css) or None
    if changes:
        fix.replaces, fix.html, fix.alsoChange = changes[0].replaces, changes[0].html, changes[1:] or None


def _redact_change(change: Change, redactor: Redactor) -> Change:
    """Return `change` redacted, except for each keyword that it adds, which may equal a cookie such as 0 or en."""
    html = redactor.redact_text(change.html)
    for keyword in set(KEYWORD.findall(change.html)):
        redacted = redactor.redact_text(keyword)
        if keyword not in change.replaces and html.count(redacted) == change.html.count(keyword):
            html = html.replace(redacted, keyword)
    return Change(replaces=redactor.redact_text(change.replaces), html=html)


def _build_surroundings(context: dict[str, str], redactor: Redactor) -> Surroundings:
    texts = {name: " ".join(redactor.redact_text(text).split()) for name, text in context.items()}
    texts["textBefore"] = texts["textBefore"][-CONTEXT_LENGTH:]
    return Surroundings(**{name: truncate_text(text, CONTEXT_LENGTH) for name, text in texts.items() if text})
