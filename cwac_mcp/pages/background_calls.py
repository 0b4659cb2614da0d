"""Replying before an MCP client times out, while the work continues for the next call to collect."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from functools import partial

from cwac_mcp.model.errors import CwacError

REPLY_TIMEOUT_SECONDS = 45
RESULT_LIFETIME_SECONDS = 600


class StillRunningError(CwacError):
    """The call did not finish within REPLY_TIMEOUT_SECONDS."""


class BackgroundCalls[Result]:
    """Tasks by key. A key is removed when its result is collected, or RESULT_LIFETIME_SECONDS after its task ends."""

    def __init__(self) -> None:
        self.tasks: dict[Hashable, asyncio.Task[Result]] = {}

    def start_task(self, keys: Iterable[Hashable], coroutine: Coroutine[object, object, Result]) -> None:
        self.tasks |= dict.fromkeys(keys, asyncio.create_task(coroutine))

    async def collect_tasks(self, keys: Sequence[Hashable]) -> list[asyncio.Task[Result]]:
        """Wait up to REPLY_TIMEOUT_SECONDS, and return the task of each of `keys`. Finished tasks are removed."""
        tasks = [self.tasks[key] for key in keys]
        try:
            await asyncio.wait(tasks, timeout=REPLY_TIMEOUT_SECONDS)
        finally:
            for key, task in zip(keys, tasks, strict=True):
                if task.done():
                    self._remove_task(key, task)
                else:
                    task.add_done_callback(partial(self._schedule_expiry, key))
        return tasks

    async def run(self, key: str, start: Callable[[], Coroutine[object, object, Result]]) -> Result:
        """Return the result of the uncollected call with `key`, or else of `start()`. Raises StillRunningError."""
        if key not in self.tasks:
            self.start_task([key], start())
        task = self.tasks[key]
        try:
            await self.collect_tasks([key])
        except asyncio.CancelledError:
            self._remove_task(key, task)
            task.cancel()
            raise
        if not task.done():
            raise StillRunningError(
                f"The audit is still running after {REPLY_TIMEOUT_SECONDS} s. Call analyze again with the same "
                "parameters to get its result: nothing is repeated."
            )
        return task.result()

    async def aclose(self) -> None:
        for task in self.tasks.values():
            task.cancel()
        await asyncio.gather(*self.tasks.values(), return_exceptions=True)

    def _schedule_expiry(self, key: Hashable, task: asyncio.Task[Result]) -> None:
        task.get_loop().call_later(RESULT_LIFETIME_SECONDS, self._remove_task, key, task)

    def _remove_task(self, key: Hashable, task: asyncio.Task[Result]) -> None:
        if self.tasks.get(key) is task:
            del self.tasks[key]
