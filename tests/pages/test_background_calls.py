import asyncio

import pytest

from cwac_mcp.pages import background_calls
from cwac_mcp.pages.background_calls import BackgroundCalls, StillRunningError


async def test_slow_call_runs_once_and_is_collected_by_the_next_call(monkeypatch):
    calls, may_finish, starts = BackgroundCalls(), asyncio.Event(), []

    async def run_audit():
        starts.append(None)
        await may_finish.wait()
        return len(starts)

    with monkeypatch.context() as patch, pytest.raises(StillRunningError):
        patch.setattr(background_calls, "REPLY_TIMEOUT_SECONDS", 0.01)
        await calls.run("key", run_audit)
    may_finish.set()
    assert [await calls.run("key", run_audit), await calls.run("key", run_audit)] == [1, 2]
