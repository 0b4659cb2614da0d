"""Runs a site's `before` actions, and then opens the requested page. Scans, `analyze` and `remediate` share it."""

import re

from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.actions import load_first_page, run_actions
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import CrawlHints, PageJob, PageResult
from cwac_mcp.model.page_key import compute_url_key
from cwac_mcp.model.urls import split_url
from cwac_mcp.security.credentials import Credentials

LOGIN_WORDS = re.compile(r"(?<![a-z])(?:(?:log|sign)[-_ ]?(?:in|on)|sso|o?auth(?:orize|enticate)?)(?![a-z])", re.I)


class LoginFlow:
    """One run of a site's actions. Its attributes say how far it got, also after `open_page` has raised."""

    def __init__(self) -> None:
        self.has_started = False
        """Whether the first action has begun."""
        self.form_url: str | None = None
        """Where the actions began, once they have ended, if they typed a password."""
        self.end_url: str | None = None
        """Where the actions ended, once they have."""

    async def open_page(
        self, tab: Tab, credentials: Credentials, job: PageJob, result: PageResult, *, keeps_action_state: bool = False
    ) -> PageAuditor:
        """Run `credentials.before` in `tab`, read the page of `job` into `result`, and return its auditor.

        The actions run at the widest viewport, where no control is collapsed into a menu. The page that they end on is
        kept as they leave it, unless `job.url` is another page or the login diverted the tab from it. With
        `keeps_action_state`, a diverted tab is kept too if an action follows the login.
        """
        auditor = PageAuditor(tab, job, result)
        await load_first_page(tab, credentials.url, max(job.viewports, key=lambda each: each.width), job.timeout_ms)
        start_url, self.has_started = tab.url, True
        await run_actions(tab, credentials.before, job.timeout_ms)
        self.form_url = start_url if any(action.is_password for action in credentials.before) else None
        self.end_url = tab.url
        await auditor.reread_page()
        if job.url == credentials.url:
            is_kept = keeps_action_state and tab.loader.requests.records_writes
            needs_load = not is_kept and self._was_diverted(result)
        else:
            needs_load = job.url != tab.redactor.redact_text(result.final_url)
        if needs_load:
            result.title, result.links, result.crawl_hints = "", [], CrawlHints()
            await auditor.load_page()
        return auditor

    def shows_login_form(self, result: PageResult) -> bool:
        is_named = is_login_url(result.final_url) or LOGIN_WORDS.search(result.title)
        is_at_form = self.form_url and split_url(self.form_url)[:2] == split_url(result.final_url)[:2]
        return result.has_password_field and bool(is_named or is_at_form)

    def _was_diverted(self, result: PageResult) -> bool:
        """Whether an inner page was requested, and the site redirected to its login form and then elsewhere."""
        if not self.form_url or self.shows_login_form(result):
            return False
        requested = split_url(result.url)
        form_key, page_key = (compute_url_key(url, include_origin=False) for url in (self.form_url, result.url))
        is_elsewhere = compute_url_key(result.final_url) != compute_url_key(result.url)
        return bool(requested.segments or requested.route) and form_key != page_key and is_elsewhere


def is_login_url(url: str) -> bool:
    parts = split_url(url)
    return bool(LOGIN_WORDS.search(f"{parts.origin}{parts.path}#{parts.route}"))
