"""Blocking the side effects of key presses on a page, and restoring the page afterwards."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from cwac_mcp.audits.elements import ELEMENTS, call_cleanup, resolve_target_world
from cwac_mcp.audits.evidence import EVIDENCE, GEOMETRY, Document, PendingFinding, open_documents
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.request_filter import block_requests
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.model.reasons import CoverageGap, GapCode

HOLD = Script.from_sibling(__file__, "hold.js", GEOMETRY)
HOLD_PAGE = Script.from_sibling(__file__, "hold_page.js")
STOPS = Script.from_sibling(__file__, "stops.js", HOLD, EVIDENCE)
INERT_FRAMES = Script.from_sibling(__file__, "inert_frames.js", ELEMENTS)

RENDERING_RESOURCE_TYPES = ("stylesheet", "font", "image", "media", "script")
"""The only types of request that a sandboxed page may make, and only with GET."""
ROUTE_TIMEOUT_SECONDS = 2


@dataclass
class SandboxedPage:
    tab: Tab
    document: Document
    is_own_tab: bool
    """False in a tab that the user opened, where no irreversible interaction is tested."""
    gaps: list[CoverageGap]
    """The parts of the page that cannot be read, and then those that the checks did not test."""
    findings: list[PendingFinding] = field(default_factory=list)

    async def focus_element(self, ref: int) -> bool:
        """Focus element `ref`, and return whether it keeps focus."""
        return await self.tab.call(STOPS, "cwac.stops.focus", ref, returns=bool)

    def apply_limit[Item](self, items: list[Item], limit: int, noun: str, *rule_ids: str) -> list[Item]:
        """Return the first `limit` of `items`. Any others add a gap for `rule_ids`, whose message calls them `noun`."""
        if len(items) > limit:
            message = f"{len(items) - limit:,} {noun} lie beyond the limit of {limit}"
            self.gaps.append(CoverageGap(GapCode.SAMPLING_LIMIT, message, rule_ids))
        return items[:limit]

    def add_skip_gap(self, message: str, *rule_ids: str) -> None:
        """Add a gap for `rule_ids`, whose interaction was skipped for the reason in `message`."""
        self.gaps.append(CoverageGap(GapCode.INTERACTION_SKIPPED, message, rule_ids))


@asynccontextmanager
async def block_side_effects(tab: Tab, options: AuditOptions) -> AsyncIterator[SandboxedPage]:
    """Keep `tab` from navigating, submitting or sending data in the block. Restore its focus and scrolling on exit."""
    documents, gaps = await open_documents(tab, options)
    top, untested_frames = documents[0], [gap.target for gap in gaps if gap.target]
    route_timeout = ROUTE_TIMEOUT_SECONDS if untested_frames else None
    async with block_requests(tab, _has_side_effects, timeout_seconds=route_timeout), AsyncExitStack() as cleanups:
        cleanups.push_async_callback(call_cleanup, top.world, HOLD, "cwac.hold.end", "cwac.hold.flush")
        parent_worlds = set()
        for target in untested_frames:
            with suppress(PageError):  # The frame's parent is gone or unresponsive.
                world, inner_target = await resolve_target_world(tab, target)
                if world not in parent_worlds:
                    parent_worlds.add(world)
                    cleanups.push_async_callback(call_cleanup, world, INERT_FRAMES, "cwac.inertFrames.restoreFrames")
                await world.call(INERT_FRAMES, "cwac.inertFrames.disableFrame", inner_target)
        state = await tab.call(STOPS, "cwac.hold.begin", returns=dict[str, bool])
        reply = await tab.send_command(
            "Runtime.evaluate", expression=HOLD_PAGE.source, includeCommandLineAPI=True, silent=True
        )
        if "exceptionDetails" in reply:
            raise PageError("the page's side effects could not be blocked, so no key was pressed")
        yield SandboxedPage(tab, top, state["ownTab"], gaps)


def _has_side_effects(method: str, resource_type: str) -> bool:
    return method != "GET" or resource_type not in RENDERING_RESOURCE_TYPES
