"""Hiding the banners and sticky bars that cover an element, for its screenshot."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from cwac_mcp.audits.consent.dialog import DOM
from cwac_mcp.audits.elements import ELEMENTS, call_cleanup, resolve_target_world
from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.browser.tab import Tab
from cwac_mcp.results.formats import TARGET_SEPARATOR

OCCLUSION = Script.from_sibling(__file__, "occlusion.js", ELEMENTS, DOM)
MAX_NESTED_TARGETS = 20


@asynccontextmanager
async def hide_occluding_layers(tab: Tab, targets: Sequence[str]) -> AsyncIterator[None]:
    """Make the fixed and sticky elements that lie over `targets` transparent for the duration of the block."""
    top = await tab.get_world()
    targets_by_world: dict[IsolatedWorld, list[str]] = defaultdict(list, {top: list(targets)})
    for target in [target for target in targets if TARGET_SEPARATOR in target][:MAX_NESTED_TARGETS]:
        world, inner_target = await resolve_target_world(tab, target)
        if world is not top:
            targets_by_world[world].append(inner_target)
    async with AsyncExitStack() as cleanups:
        for world, world_targets in targets_by_world.items():
            cleanups.push_async_callback(call_cleanup, world, OCCLUSION, "cwac.occlusion.showLayers")
            await world.call(OCCLUSION, "cwac.occlusion.hideLayers", world_targets)
        yield
