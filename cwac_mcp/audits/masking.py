"""Masking a login's secrets in screenshots."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TypedDict

import anyio

from cwac_mcp.audits.elements import call_cleanup
from cwac_mcp.browser.frames import FrameWalker
from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.errors import PageError

MASKING = Script.from_sibling(__file__, "masking.js", SETTLE)
FRAME_TIMEOUT_SECONDS = 3


class _Survey(TypedDict):
    texts: list[str]
    frames: int


@asynccontextmanager
async def mask_secrets(tab: Tab) -> AsyncIterator[None]:
    """Black out, in the block, each text or field of `tab` that has a secret, and each unreadable frame."""
    walker, redactor = FrameWalker(tab), tab.redactor

    async def mask_document(world: IsolatedWorld) -> None:
        survey = await world.call(MASKING, "cwac.masking.survey", returns=_Survey)
        cleanups.push_async_callback(call_cleanup, world, MASKING, "cwac.masking.uncover")
        secret_indexes = [index for index, text in enumerate(survey["texts"]) if redactor.redact_text(text) != text]
        await world.call(MASKING, "cwac.masking.cover", secret_indexes)
        for index in range(survey["frames"]):
            with anyio.move_on_after(FRAME_TIMEOUT_SECONDS), suppress(PageError):
                await mask_document(await walker.enter_frame(world, f"cwac.masking.frame({index})"))
                continue
            await world.call(MASKING, "cwac.masking.coverFrame", index)

    async with AsyncExitStack() as cleanups:
        if redactor:
            await mask_document(await tab.get_world())
        yield
