"""The state of a page (viewport, login and before steps, or a user's tab): opening it, and caching its issues."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from cwac_mcp.audits.document import PageNotAuditableError
from cwac_mcp.audits.login import LoginFlow
from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.request_filter import block_action_writes
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.live.attach import attach_to_tab, show_panel
from cwac_mcp.model.errors import NotFoundError, PageError
from cwac_mcp.model.finding import Finding, PageTarget
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import Viewport
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.model.urls import get_storable_url, parse_url
from cwac_mcp.pages.page_report import PageReport
from cwac_mcp.rules.catalog import CATALOG
from cwac_mcp.security.address_policy import is_loopback
from cwac_mcp.security.credentials import MAX_ACTIONS, Action, Credentials
from cwac_mcp.security.redactor import Redactor
from cwac_mcp.security.secret import dump_with_secrets

TAB_STATE_SCRIPT = Script.from_sibling(__file__, "as_it_stands.js", SETTLE)
STEPS_NOT_REPEATED = (
    "its before steps change data, so they are not repeated, and the page that they led to is no longer open. "
    "To run them again, call analyze without rule and offset"
)
MAX_CACHED_ISSUES = 100_000
"""Past this count, the oldest issues are evicted."""


@dataclass(eq=False)
class PageState:
    """What is needed to open a page again as it was audited."""

    job: PageJob
    """It has one viewport."""
    spec: SessionSpec
    cdp_endpoint: str | None = None
    """Set for a tab of the user's browser, which is not reloaded. An empty `job.url` means the active tab."""
    panel_report: PageReport | None = None
    """The report that `analyze` showed in that tab. It is removed during each audit, and restored afterwards."""
    steps_changed_data: bool = False
    link_path: tuple[str, ...] = ()
    """The redacted URLs of the links to follow from `job.url`, for a page whose own URL holds a credential."""
    analyzed_at: float | None = None
    """The `time.monotonic()` at which `analyze` finished. None for a page of a scan."""

    @property
    def key(self) -> str:
        """A digest that is equal for states with the same page, options and login."""
        identity = (self.job.model_dump_json(), dump_with_secrets(self.spec), self.link_path)
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    @property
    def target(self) -> PageTarget:
        """The page, with the selectors of the before steps as the name of its state."""
        steps = self.spec.login.before if self.spec.login else ()
        return PageTarget(self.job.url, self.job.viewports[0], ", ".join(step.selector for step in steps))


@asynccontextmanager
async def open_page(browser: WarmTabPool, state: PageState, *, is_replay: bool = False) -> AsyncIterator[PageAuditor]:
    """Yield the page in `state`. A PageError, from here or from the block, is raised redacted and with advice.

    `is_replay` says that an earlier call reached this state. Steps that changed data are then not repeated: the tab
    that they left is used, and it is an error if that tab has been closed.
    """
    job, login = state.job, state.spec.login
    try:
        if state.cdp_endpoint:
            async with attach_to_tab(state.cdp_endpoint, job.url or None) as tab:
                yield await _prepare_attached_page(tab, job)
                if state.panel_report:
                    await show_panel(tab, state.panel_report)
            return
        if is_replay:
            async with browser.borrow_retained_tab(state.key) as retained_tab:
                if retained_tab:
                    page = PageAuditor(retained_tab, job)
                    await page.reread_page()
                    yield page
                    return
            if state.steps_changed_data:
                raise PageError(STEPS_NOT_REPEATED)
        async with browser.borrow_tab(state.spec) as tab:
            page = PageAuditor(tab, job)
            if login and login.before:
                page = await _run_before_steps(page, login, block_writes=is_replay)
                if tab.has_action_writes:
                    state.steps_changed_data = True
                    browser.retain_tab(state.key, tab)
            else:
                await page.load_page()
            for redacted_url in state.link_path:
                page = await _follow_redacted_link(page, redacted_url)
            yield page
    except PageError as error:
        cause = str(error).rstrip(".")
        subject = "The tab" if state.cdp_endpoint else job.url  # A tab's URL can contain typed secrets.
        message = f"{subject} was not audited: {cause}. {_get_advice(error, job.url)}".strip()
        raise PageError(Redactor([login]).redact_text(message), error.code) from None


async def _run_before_steps(page: PageAuditor, login: Credentials, *, block_writes: bool) -> PageAuditor:
    """Run the steps of `login`. With `block_writes`, raise PageError where they would change data."""
    tab = page.tab
    if block_writes:
        await block_action_writes(tab)
    try:
        return await LoginFlow().open_page(tab, login, page.job, page.result, keeps_action_state=True)
    finally:
        if block_writes and tab.has_action_writes:
            raise PageError(STEPS_NOT_REPEATED)


async def _follow_redacted_link(page: PageAuditor, redacted_url: str) -> PageAuditor:
    """Load the link of `page` that reads `redacted_url` once it is redacted, unless `page` redirected there."""
    if page.tab.redactor.redact_text(page.result.final_url) == redacted_url:
        return page
    url = next((link for link in page.result.links if page.tab.redactor.redact_text(link) == redacted_url), None)
    if url is None:
        raise PageError(f"it no longer links to {redacted_url}", FailureCode.SECRET_MISSING)
    linked_page = PageAuditor(page.tab, page.job.model_copy(update={"url": url}))
    linked_page.tab.redactor = page.tab.redactor.extend_from_urls([url])
    await linked_page.load_page()
    return linked_page


async def _prepare_attached_page(tab: Tab, job: PageJob) -> PageAuditor:
    """Return the user's `tab` as a page at its current size, with a redactor for the passwords typed in it."""
    with tab.enforce_timeout(job.timeout_ms / 1000, "while reading the tab"):
        width, height, passwords = await tab.call(
            TAB_STATE_SCRIPT, "cwac.asItStands", returns=tuple[int, int, list[str]]
        )
    # Some frameworks copy what is typed into the field's value attribute.
    typed = tuple(Action(action="fill", selector="input", value=password) for password in passwords[:MAX_ACTIONS])
    for step in typed:
        step.mark_as_password()
    tab.redactor = Redactor([Credentials(url=job.url, before=typed)])
    viewport = Viewport.model_construct(name="window", width=width, height=height)
    page = PageAuditor(tab, job.model_copy(update={"viewports": (viewport,)}))
    await page.reread_page(open_details=False)
    return page


def _get_advice(error: PageError, url: str) -> str:
    match error.code:
        case FailureCode.CONNECTION_REFUSED if is_loopback(url):
            return "The dev server may not be running: start it, and check the port."
        case FailureCode.CONNECTION_REFUSED:
            return "The site or its dev server may be down: start it, and check the port."
        case FailureCode.UNAUTHORIZED if not isinstance(error, PageNotAuditableError):
            return "The site asks for an HTTP password: give it in the URL, as user:password@host."
        case FailureCode.UNAUTHORIZED | FailureCode.FORBIDDEN:
            return "If the page needs a login, give before steps, cookies or storage_state."
        case FailureCode.BOT_CHALLENGE | FailureCode.RATE_LIMITED:
            return "Open the page with axe_browser_start, and analyze it with cdpEndpoint."
        case FailureCode.TIMEOUT:
            return "If the page is only slow, raise BROWSER_TIMEOUT_MS."
        case FailureCode.NAME_NOT_RESOLVED | FailureCode.CONNECTION_FAILED | FailureCode.REDIRECT_FAILED:
            return "Check the URL."
        case _:
            return "Check the URL." if isinstance(error, PageNotAuditableError) else ""


@dataclass(frozen=True)
class CachedIssue:
    """A redacted finding, with the key of its audit and the state in which to reopen its page."""

    finding: Finding
    audit: str
    state: PageState

    @classmethod
    def from_scan(cls, finding: Finding, audit: str, state: PageState) -> CachedIssue:
        """Return the issue for a scan's `finding`. A rule that locates no element is replaced by its equivalent."""
        if (definition := CATALOG.get(finding.rule.id)) and definition.equivalent_rule_id:
            equivalent = CATALOG[definition.equivalent_rule_id]
            element = replace(finding.element, html="") if finding.rule.id == "reflow" else finding.element
            finding, audit = Finding(equivalent.rule, element), equivalent.audit
        return cls(finding, audit, state)


class IssueCache:
    """The findings that `analyze` has reported, kept in memory so that `remediate` can find them."""

    def __init__(self) -> None:
        self._issues: dict[str, CachedIssue] = {}
        self.state_keys_with_writes: set[str] = set()
        """The `PageState.key` of each analysis whose before steps changed data."""

    def __contains__(self, issue_id: str) -> bool:
        return issue_id in self._issues

    def add_issue(self, issue: CachedIssue) -> str:
        """Store `issue` and return its id, which is stable across analyses of one page and depends on no secret."""
        finding, state = issue.finding, issue.state
        identity = (state.target, state.cdp_endpoint, finding.rule.id, finding.element.target, finding.element.html)
        issue_id = hashlib.shake_256(ascii(identity).encode()).hexdigest(6)
        self._issues.pop(issue_id, None)
        self._issues[issue_id] = issue
        if len(self._issues) > MAX_CACHED_ISSUES:
            del self._issues[next(iter(self._issues))]
        return issue_id

    def get_issue(self, issue_id: str) -> CachedIssue:
        issue_id = issue_id.strip().lower()
        if issue_id not in self._issues:
            raise NotFoundError(
                f"This server has reported no issue {issue_id[:40]!r} since it started. Run analyze again for "
                "fresh ids, or add scan_id if the issue is from a site scan."
            )
        return self._issues[issue_id]

    def find_by_markup(self, rule_id: str, html: str, page_url: str) -> CachedIssue | None:
        url = get_storable_url(parse_url(page_url))
        for issue in reversed(self._issues.values()):
            is_same_element = (issue.finding.rule.id, issue.finding.element.html) == (rule_id, html)
            if is_same_element and get_storable_url(issue.state.job.url) == url:
                return issue
        return None
