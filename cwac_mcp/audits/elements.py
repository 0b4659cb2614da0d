"""Naming and locating elements across frames and shadow roots, and reverting a script's changes to them."""

from contextlib import suppress
from dataclasses import replace

import anyio

from cwac_mcp.browser.frames import open_target_frame
from cwac_mcp.browser.isolated_world import VENDOR_DIRECTORY, IsolatedWorld, Script
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.finding import ElementLocation
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.results.formats import TARGET_SEPARATOR

AXE_CORE = Script(VENDOR_DIRECTORY / "axe-core" / "axe.min.js", is_resident=True)
ELEMENTS = Script.from_sibling(__file__, "elements.js", AXE_CORE, SETTLE)
CLOSED_ROOTS = Script.from_sibling(__file__, "closed_roots.js", SETTLE)
MAX_CLOSED_ROOTS = 1000
CLEANUP_TIMEOUT_SECONDS = 5


def join_frame_path(path: list[ElementLocation]) -> ElementLocation:
    """Return the last element of `path`, with the frame elements before it in its target and selector."""
    if len(path) == 1:
        return path[0]
    return replace(
        path[-1],
        target=TARGET_SEPARATOR.join(step.target for step in path),
        selector=TARGET_SEPARATOR.join(step.selector for step in path if step.selector),
        ignored_by=tuple({index for step in path for index in step.ignored_by}),
        in_scope=path[0].in_scope,
    )


async def expose_closed_roots(world: IsolatedWorld) -> list[CoverageGap]:
    """Make the closed shadow roots of `world` readable as open ones, and return a gap if some remain closed."""
    if not await world.call(CLOSED_ROOTS, "cwac.closedRoots.needsSearch", returns=bool):
        return []
    # Only CDP sees them. Its HTML is one string; the node tree costs many times more, and few pages have one.
    if 'shadowrootmode="closed"' not in await world.get_outer_html():
        return []
    node_ids = await world.find_closed_roots()
    await world.call_with_nodes("cwac.closedRoots.exposeRoots", node_ids[:MAX_CLOSED_ROOTS])
    if (excess_count := len(node_ids) - MAX_CLOSED_ROOTS) > 0:
        await world.call(CLOSED_ROOTS, "cwac.closedRoots.resetSearch")  # So that each audit reports the gap.
        message = f"{excess_count:,} closed shadow roots exceed the limit of {MAX_CLOSED_ROOTS:,}"
        return [CoverageGap(GapCode.CLOSED_SHADOW_ROOT, message)]
    return []


async def resolve_target_world(tab: Tab, target: str) -> tuple[IsolatedWorld, str]:
    """Return the world that holds the element of `target`, and the target to give `cwac.elements.locate` there."""
    world = await tab.get_world()
    while TARGET_SEPARATOR in target:
        await expose_closed_roots(world)
        if not (inner_target := await world.call(ELEMENTS, "cwac.elements.restOf", target, returns=str)):
            break
        world, target = await open_target_frame(world, target), inner_target
    return world, target


def is_ignored(rule_id: str, element: ElementLocation, options: AuditOptions) -> bool:
    return any(
        entry.rule in (None, rule_id) and (entry.selector is None or index in element.ignored_by)
        for index, entry in enumerate(options.ignore)
    )


async def call_cleanup(world: IsolatedWorld, script: Script, *functions: str) -> None:
    """Call `functions` in `world`, even if the task is cancelled. A document that is gone or hangs is ignored."""
    with anyio.move_on_after(CLEANUP_TIMEOUT_SECONDS, shield=True), suppress(PageError):
        for function in functions:
            await world.call(script, function)
