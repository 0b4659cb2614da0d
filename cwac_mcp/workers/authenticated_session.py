"""Runs one site's page jobs in its browser session: logs in once, detects a lost login, and redacts the results."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import anyio

from cwac_mcp.audits.document import PageNotAuditableError
from cwac_mcp.audits.login import LOGIN_WORDS, LoginFlow, is_login_url
from cwac_mcp.audits.page_auditor import PageAuditor, run_page_job
from cwac_mcp.browser.request_filter import block_action_writes
from cwac_mcp.browser.session import Session
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import LoginFailedError, PageError
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.page_key import compute_url_key
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials
from cwac_mcp.security.redactor import Redactor, redact_result
from cwac_mcp.workers.interface import PageTaskResult

PAGES_PER_TAB = 15
"""A tab is closed after this many pages, because its renderer's memory grows with each."""
EXPIRY_WORDS = re.compile(r"(?<![a-z])(?:expired|timed?[-_ ]?out|(?:logged|signed)[-_ ]?o(?:ut|ff))(?![a-z])", re.I)
LOGIN_REJECTED = FailureReason(
    FailureCode.LOGIN_FAILED, "the login did not work: the site still asks for one. Check the credentials and steps"
)
PAGE_NEEDS_LOGIN = FailureReason(
    FailureCode.LOGIN_LOST, "the login was lost, or does not cover this page: it asks for a login"
)
ACTIONS_NOT_REPEATED = (
    "the browser failed after the before steps began, and they change data, so they were not repeated. "
    "To run them again, resume the scan"
)

type LoadCallback = Callable[[Tab], Awaitable[None]]


class AuthenticatedSession:
    def __init__(self, session: Session, *, is_replay: bool) -> None:
        """Wrap `session`. `is_replay` says that the site's `before` actions may have run in an earlier session."""
        self.session = session
        self.task_count = 0
        self._is_replay = is_replay
        self._login = session.spec.login
        self._has_actions = bool(self._login and self._login.before)
        self._redactor = Redactor([self._login])
        self._login_lock = anyio.Lock()
        self._flow = LoginFlow()
        self._landing_page: PageResult | None = None
        """The first page after the login."""
        self._login_failure: FailureReason | None = None
        self._page_counts: WeakKeyDictionary[Tab, int] = WeakKeyDictionary()

    @property
    def has_started_actions(self) -> bool:
        return self._is_replay or self._flow.has_started

    @property
    def is_retired(self) -> bool:
        """Whether its browser is being replaced. A session with a login stays until that dies, to log in only once."""
        return self.session.process.is_dead if self._login else self.session.process.is_retired

    async def run_job(self, job: PageJob, on_loaded: Callable[[], None]) -> PageTaskResult:
        page_count = 0

        async def handle_load(tab: Tab) -> None:
            nonlocal page_count
            on_loaded()
            page_count = self._page_counts[tab] = self._page_counts.get(tab, 0) + 1

        if self._login:
            response = await self._run_with_login(self._login, job, handle_load)
        else:
            response = self._build_response(await run_page_job(self.session, job, handle_load))
        # Actions may leave their login in sessionStorage, which ends with the tab.
        if page_count >= PAGES_PER_TAB and not self._has_actions:
            await self.session.close_idle_tabs()
        return response

    async def _run_with_login(self, login: Credentials, job: PageJob, on_loaded: LoadCallback) -> PageTaskResult:
        async with self._login_lock:
            if not (self._landing_page or self._login_failure):
                is_start = job.url == login.url
                result = await self._log_in(login, job if is_start else _build_probe_job(login.url, job), on_loaded)
                if is_start and not self._login_failure:
                    return self._build_response(result)
                if not (self._landing_page or self._login_failure):
                    code = result.failure_code or FailureCode.UNKNOWN
                    reason = FailureReason(code, f"the login page: {result.reason}")
                    return self._build_response(PageResult(job.url, job.url, "failed", reason))
        if self._login_failure:
            return self._build_response(PageResult(job.url, job.url, "failed", self._login_failure))
        return await self._verify_login(await run_page_job(self.session, job, on_loaded), job)

    async def _log_in(self, login: Credentials, job: PageJob, on_loaded: LoadCallback) -> PageResult:
        """Run `job` as the session's first page. Sets the landing page or the login failure, or neither for a retry."""
        if login.before and self._flow.end_url is None:
            result = await self._run_actions(login, job, on_loaded)
        else:
            job = job.model_copy(update={"url": self._flow.end_url or job.url})
            result = await run_page_job(self.session, job, on_loaded)
        if self._login_failure:
            return result
        # Actions that type no password may only have closed a banner, on a login page that is to be audited.
        expects_login = self._flow.form_url or (_is_redirected(result) and not self._has_actions)
        if _is_unauthorized(result) or (expects_login and self._flow.shows_login_form(result)):
            self._login_failure = LOGIN_REJECTED
        elif result.status and not (result.status >= 400 and result.reason and result.reason.code.is_transient):
            self._landing_page = replace(result, links=[], reports=[])
        return result

    async def _run_actions(self, login: Credentials, job: PageJob, on_loaded: LoadCallback) -> PageResult:
        """Run the actions of `login`, and audit the page as they leave it. A repeated run must not change data."""
        result, blocks_writes = PageResult(job.url, job.url, "audited"), self.has_started_actions
        try:
            async with self.session.borrow_tab() as tab:
                if blocks_writes:
                    await block_action_writes(tab)
                try:
                    try:
                        await self._flow.open_page(tab, login, job, result)
                    finally:
                        if blocks_writes and tab.has_action_writes:
                            raise LoginFailedError(ACTIONS_NOT_REPEATED, FailureCode.BROWSER_FAILED)
                    await on_loaded(tab)
                    await PageAuditor(tab, job.model_copy(update={"url": result.final_url}), result).run_audits()
                except PageNotAuditableError as error:
                    result.outcome, result.reason, result.reports = error.outcome, error.reason, []
                await tab.clear_document()
        except PageError as error:
            result.outcome, result.reason, result.reports = "failed", error.reason, []
            self._login_failure = error.reason if isinstance(error, LoginFailedError) else None
        return result

    async def _verify_login(self, result: PageResult, job: PageJob) -> PageTaskResult:
        """Fail `result` if the login was lost. A real page may look like a login, so the landing page is reloaded."""
        assert self._landing_page
        shows_login = self._flow.shows_login_form(result) or is_login_url(result.final_url)
        is_sent_to_login = shows_login and _is_redirected(result) and not is_login_url(result.url)
        is_denied = is_sent_to_login or _is_unauthorized(result)
        has_left_origin = split_url(result.final_url).origin != split_url(result.url).origin
        if is_denied or result.has_password_field or result.status == 403 or has_left_origin or _is_notice(result):
            reloaded = await run_page_job(self.session, _build_probe_job(self._landing_page.final_url, job))
            if evidence := _find_logout_evidence(self._landing_page, reloaded):
                self._login_failure = FailureReason(FailureCode.LOGIN_LOST, f"the login was lost: the site {evidence}")
        if not (self._login_failure or is_denied):
            return self._build_response(result)
        reason = self._login_failure or PAGE_NEEDS_LOGIN
        result = PageResult(result.url, result.final_url, "failed", reason, result.status)
        return self._build_response(result, login_lost=True)

    def _build_response(self, result: PageResult, *, login_lost: bool = False) -> PageTaskResult:
        redacted = redact_result(result, self._redactor)
        pairs = zip([redacted.final_url, *redacted.links], [result.final_url, *result.links], strict=True)
        real_urls = {redacted_url: url for redacted_url, url in pairs if redacted_url != url}
        failure = self._login_failure
        failure = failure and replace(failure, message=self._redactor.redact_text(failure.message))
        return PageTaskResult(redacted, real_urls, login_lost, failure)


def _build_probe_job(url: str, job: PageJob) -> PageJob:
    """Return a job that loads `url` with the options of `job` and runs no audit."""
    return job.model_copy(update={"url": url, "audits": (), "origins": ()})


def _find_logout_evidence(landing_page: PageResult, reloaded: PageResult) -> str | None:
    """Return how `reloaded`, a new load of `landing_page`, shows that the login was lost, or None."""
    if (reloaded.status == 403 and landing_page.outcome == "audited") or _is_unauthorized(reloaded):
        return f"now answers {reloaded.reason}"
    has_new_form = reloaded.has_password_field and not landing_page.has_password_field
    if has_new_form or (_is_redirected(reloaded) and is_login_url(reloaded.final_url)):
        return "shows its login page again"
    if _is_notice(reloaded) and not _is_notice(landing_page):
        return "now says that the session has ended, or asks to log in"
    return None


def _is_notice(result: PageResult) -> bool:
    """Return whether the title or redirect target of `result` names a login or an expired session."""
    parts = split_url(result.final_url)
    redirect_target = f"{parts.path}#{parts.route}" if _is_redirected(result) else ""
    return bool(LOGIN_WORDS.search(result.title) or EXPIRY_WORDS.search(f"{result.title} {redirect_target}"))


def _is_redirected(result: PageResult) -> bool:
    return compute_url_key(result.url) != compute_url_key(result.final_url)


def _is_unauthorized(result: PageResult) -> bool:
    return result.status == 401 or result.failure_code is FailureCode.UNAUTHORIZED
