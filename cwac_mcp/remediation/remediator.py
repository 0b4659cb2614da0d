"""The entry point of `remediate`. Fix tasks that outlast the reply continue, for the next call to collect."""

from collections.abc import Hashable, Sequence

from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.config.settings import Settings
from cwac_mcp.pages.background_calls import BackgroundCalls
from cwac_mcp.pages.state import CachedIssue, IssueCache
from cwac_mcp.remediation.fix_task import FixTask, run_fix_tasks
from cwac_mcp.remediation.schemas import IssueRequest, Remediation, truncate_fixes

STILL_RUNNING = "Not tried yet: its trial is still running. Send the same issue again to get the result."


class Remediator:
    def __init__(self, settings: Settings, browser: WarmTabPool) -> None:
        self._settings = settings
        self._browser = browser
        self._calls: BackgroundCalls[None] = BackgroundCalls()
        self._fix_tasks: dict[Hashable, FixTask] = {}

    async def remediate(
        self, requests: Sequence[tuple[IssueRequest, CachedIssue | None]]
    ) -> tuple[Remediation, list[bytes]]:
        """Return the reply for `requests` and the images that it refers to. Raises only if no page could be opened."""
        # A result is collected only with the same login, and not after the page has been analyzed again.
        keys = [(request, issue and (issue.state.key, issue.state.analyzed_at)) for request, issue in requests]
        pending = {key: task for key, task in self._fix_tasks.items() if key in self._calls.tasks}
        new = {key: FixTask(*pair) for key, pair in zip(keys, requests, strict=True) if key not in pending}
        if new:
            self._calls.start_task(new, run_fix_tasks(list(new.values()), self._settings, self._browser))
        self._fix_tasks = pending | new
        tasks = [self._fix_tasks[key] for key in keys]
        for key, task, call in zip(keys, tasks, await self._calls.collect_tasks(keys), strict=True):
            if call.done():
                call.result()
            elif task.is_done:
                self._calls.tasks.pop(key, None)
            else:
                task.fix.verification = STILL_RUNNING
        if tasks[0].error and all(task.error for task in tasks):
            raise tasks[0].error
        images = list(dict.fromkeys(task.screenshot for task in tasks if task.screenshot))
        numbers = [images.index(task.screenshot) + 1 if task.screenshot else None for task in tasks]
        fixes = [task.fix.model_copy(update={"picture": number}) for task, number in zip(tasks, numbers, strict=True)]
        return truncate_fixes(fixes), images

    async def aclose(self) -> None:
        """Cancel the fix tasks that are still running."""
        await self._calls.aclose()


def find_cached_issue(issue_cache: IssueCache, request: IssueRequest) -> CachedIssue | None:
    """Return the issue that `request` names by id, or by page, rule and markup. None means a standalone element."""
    if request.issueId or not (request.rule and request.elementHtml) or str(request.id) in issue_cache:
        return issue_cache.get_issue(request.issueId or str(request.id))
    if not request.pageUrl:
        return None
    return issue_cache.find_by_markup(request.rule.strip().lower(), request.elementHtml.strip(), request.pageUrl)
