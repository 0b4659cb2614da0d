"""Auditing and remediating single pages."""

import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing
from functools import cached_property

import anyio

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.pages.background_calls import BackgroundCalls
from cwac_mcp.security.secret import dump_with_secrets
from cwac_mcp.services.registry import ScanRegistry
lazy from cwac_mcp.audits.axe.run import run_axe
lazy from cwac_mcp.browser.warm_tabs import WarmTabPool
lazy from cwac_mcp.config.request import AnalyzeRequest
lazy from cwac_mcp.pages.analyze import Analysis, analyze_page
lazy from cwac_mcp.pages.state import IssueCache
lazy from cwac_mcp.remediation.remediator import Remediator, find_cached_issue
lazy from cwac_mcp.remediation.schemas import IssueRequest, Remediation
lazy from cwac_mcp.security.credentials import CredentialParameters
lazy from cwac_mcp.services.scan_issues import resolve_scan_issues
lazy from cwac_mcp.services.validation import check_template

logger = logging.getLogger(__name__)


class PageService:
    """Owns the browser and the issue cache. Both are created on first use, since Playwright is slow to import."""

    def __init__(self, registry: ScanRegistry, access: AccessPolicy) -> None:
        self._registry = registry
        self._settings = registry.settings
        self._access = access
        self._analyses: BackgroundCalls[Analysis] = BackgroundCalls()
        self._exit_stack = AsyncExitStack()

    @cached_property
    def _tab_pool(self) -> WarmTabPool:
        self._exit_stack.push_async_callback((pool := WarmTabPool(self._settings, run_axe)).aclose)
        return pool

    @cached_property
    def _remediator(self) -> Remediator:
        self._exit_stack.push_async_callback((remediator := Remediator(self._settings, self._tab_pool)).aclose)
        return remediator

    @cached_property
    def _issue_cache(self) -> IssueCache:
        return IssueCache()

    async def aclose(self) -> None:
        await self._analyses.aclose()
        await self._exit_stack.aclose()

    async def analyze_page(self, request: AnalyzeRequest) -> Analysis:
        """Audit the page of `request` in the shared browser.

        Raises StillRunningError before a client would time out. The same request then collects the result.
        """
        return await self._analyses.run(dump_with_secrets(request), lambda: self._run_analysis(request, self._tab_pool))

    async def analyze_page_once(self, request: AnalyzeRequest) -> Analysis:
        """Audit the page of `request` in a temporary browser, with no reply timeout."""
        async with aclosing(WarmTabPool(self._settings)) as pool:
            return await self._run_analysis(request, pool)

    async def _run_analysis(self, request: AnalyzeRequest, pool: WarmTabPool) -> Analysis:
        self._access.validate_path_parameter("template", request.template)
        self._access.validate_path_parameter("storage_state", request.storage_state)
        if request.cdpEndpoint and self._access.remote:
            raise InvalidInputError("cdpEndpoint is not available on a shared server. Pass url instead.")
        check_template(request.template or self._settings.cwac_template)
        private_site, is_continuation = self._access.private_sites, bool(request.rule or request.offset)
        return await analyze_page(
            request, self._settings, pool, self._issue_cache, private_site=private_site, is_continuation=is_continuation
        )

    async def remediate_issues(
        self, requests: Sequence[IssueRequest], credentials: CredentialParameters, urls: Sequence[str]
    ) -> tuple[Remediation, list[bytes]]:
        """Return the fixes for `requests`, and their screenshots. `credentials` and `urls` log in to scanned sites."""
        keys = {each: (each.scan_id, each.issueId) for each in requests if each.scan_id and each.issueId}
        logger.debug("Remediating %d issues, %d of them from scans", len(requests), len(keys))
        scan_issues = {}
        if keys:
            arguments = (list(keys.values()), credentials, urls, self._registry, self._access)
            scan_issues = dict(zip(keys, await anyio.to_thread.run_sync(resolve_scan_issues, *arguments), strict=True))
        return await self._remediator.remediate(
            [(each, scan_issues.get(each) or find_cached_issue(self._issue_cache, each)) for each in requests]
        )
