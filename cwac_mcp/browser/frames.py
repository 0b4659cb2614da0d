"""Enters the frames of a page, with one set of limits and one treatment of frames that fail."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio

from cwac_mcp.browser.isolated_world import IsolatedWorld
from cwac_mcp.browser.tab import MAX_SCRIPT_REDIRECTS, Tab
from cwac_mcp.model.errors import PageError, PageReplacedError

MAX_FRAMES = 50


class FrameWalker:
    """One traversal of the frames of `tab`. The frames share `wait_seconds` to finish rendering; None skips that."""

    def __init__(self, tab: Tab, wait_seconds: float | None = None) -> None:
        self._tab = tab
        self._wait_seconds = wait_seconds
        self._frame_count = 0

    async def map_frames[Result](
        self,
        parent: IsolatedWorld,
        expressions: Sequence[str],
        visit: Callable[[int, IsolatedWorld], Awaitable[Result]],
    ) -> list[Result | PageError]:
        """Return `visit(index, world)`, or its error, for the frame element that each of `expressions` gives.

        The frames are visited in order, and `visit` may recurse. They are opened concurrently first, so that the
        timeouts of unresponsive frames overlap.
        """

        async def open_early(expression: str) -> None:
            with suppress(PageError):  # It is raised again in the loop below.
                await parent.open_child(expression)

        async with anyio.create_task_group() as group:
            for expression in expressions[:MAX_FRAMES]:
                group.start_soon(open_early, expression)
        results: list[Result | PageError] = []
        for index, expression in enumerate(expressions):
            try:
                results.append(await visit(index, await self.enter_frame(parent, expression)))
            except PageError as error:
                results.append(error)
        return results

    async def enter_frame(self, parent: IsolatedWorld, expression: str) -> IsolatedWorld:
        """Return the world of the frame element that `expression` gives in `parent`, after any script redirects."""
        if self._frame_count >= MAX_FRAMES:
            raise PageError(f"the page has more than {MAX_FRAMES} frames")
        for _ in range(MAX_SCRIPT_REDIRECTS):
            world = await parent.open_child(expression)
            try:
                await self._wait_until_rendered(world)
            except PageReplacedError:
                parent.discard_child(world)
            else:
                self._frame_count += 1
                return world
        raise PageError("its scripts keep redirecting")

    async def _wait_until_rendered(self, world: IsolatedWorld) -> None:
        if self._wait_seconds is not None:
            deadline = anyio.current_time() + self._wait_seconds
            try:
                await self._tab.wait_for_frame(world, self._wait_seconds)
            finally:
                self._wait_seconds = max(0, deadline - anyio.current_time())


async def open_target_frame(world: IsolatedWorld, target: str) -> IsolatedWorld:
    """Return the world of the first frame on the path `target`. `world` must have loaded elements.js."""
    return await world.open_child(f"cwac.elements.locate({json.dumps(target)}).element")


async def map_targets[Value](
    world: IsolatedWorld,
    targets: Sequence[str],
    read: Callable[[IsolatedWorld, Sequence[str]], Awaitable[Sequence[tuple[Value, str | None]]]],
    combine: Callable[[Value, Value], Value],
) -> list[Value]:
    """Return a value for each of `targets`, with one call of `read` for each document that they pass through.

    `read` returns each target's value, and the rest of the target if that value is a frame's. The result for such a
    target is `combine(frame_value, inner_value)`.
    """
    results = await read(world, targets)
    values = [value for value, _ in results]
    inner_targets_by_frame: dict[str, dict[int, str]] = defaultdict(dict)
    for index, (_, inner_target) in enumerate(results):
        if inner_target:
            inner_targets_by_frame[targets[index].removesuffix(inner_target)][index] = inner_target
    for inner_targets in inner_targets_by_frame.values():
        frame = await open_target_frame(world, targets[min(inner_targets)])
        inner_values = await map_targets(frame, list(inner_targets.values()), read, combine)
        for index, inner_value in zip(inner_targets, inner_values, strict=True):
            values[index] = combine(values[index], inner_value)
    return values
