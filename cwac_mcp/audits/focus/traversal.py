"""Traversing the Tab order of a page with real key presses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from cwac_mcp.audits.evidence import build_frame_gap
from cwac_mcp.audits.focus.sandbox import STOPS, SandboxedPage
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import CoverageGap, GapCode

MAX_UNSAMPLED_STOPS = 30
"""On a page with more stops, the traversal skips those of a kind that it has visited twice."""
MAX_PRESSES = 150
MAX_PRESSES_PER_STOP = 25
"""Applies to a frame, a media player or a date field, which have stops inside them."""
FRAME_TIMEOUT_SECONDS = 3


@dataclass(frozen=True)
class TabStop:
    """A focused element. The field names are the keys that `facts` in stops.js returns."""

    number: int
    """The element's reference."""
    place: int | None = None
    """Its index in the expected Tab order."""
    kind: int = 0
    """Equal for elements that are likely to have the same styles and event handlers."""
    alike: int = 0
    """The number of other stops of its kind."""
    box: list[int | float] | None = None
    """In document coordinates. None if it is invisible, wraps, or is in a fixed or scrolled container."""
    visible: bool = True
    cover: int | None = None
    """The reference of the fixed or sticky element that covers it."""
    scroll: Sequence[float] = (0, 0)
    indicated: bool = False
    """Whether it has a caret or the browser's default focus ring, and so needs no screenshot."""
    frame: bool = False
    compound: bool = False
    """Whether it has internal stops that a script cannot observe."""
    editor: bool = False
    tabindex: int = 0
    form: int | None = None
    rtl: bool = False
    aria_hidden: bool = False


@dataclass(frozen=True)
class KeyPressResult:
    """The focus state after one key press."""

    stop: TabStop | None
    """None if no element of the page has focus."""
    origin_ref: int | None = None
    dropped: int | None = None
    """The reference of an element that received focus and lost it to a script."""
    attempts: tuple[str, ...] = ()
    """The side effects that the sandbox blocked."""
    inner_ref: int | None = None
    """The reference of the focused element inside `stop`, if that is a frame."""

    @property
    def position(self) -> tuple[int, int | None] | None:
        return (self.stop.number, self.inner_ref) if self.stop else None


@dataclass
class TabTraversal:
    presses: list[KeyPressResult] = field(default_factory=list)
    cycle: list[KeyPressResult] = field(default_factory=list)
    """The presses that repeat, if Tab never leaves one part of the page."""

    @property
    def stops(self) -> list[TabStop]:
        """The distinct stops, in the order of their first visit."""
        stops: dict[int, TabStop] = {}
        for press in self.presses:
            if press.stop:
                stops.setdefault(press.stop.number, press.stop)
        return list(stops.values())


async def press_key(page: SandboxedPage, key: str, origin_ref: int | None = None) -> KeyPressResult:
    """Press `key` and return the focus state once the page has reacted. `origin_ref` is copied to the result."""
    await page.tab.press_key(key)
    press = await page.tab.call(STOPS, "cwac.stops.look", returns=KeyPressResult)
    return replace(press, origin_ref=origin_ref, inner_ref=await _get_inner_ref(page, press.stop))


async def traverse_tab_order(page: SandboxedPage, rule_ids: tuple[str, ...]) -> TabTraversal:
    """Press Tab through `page`. Stops that are not reached add a coverage gap for `rule_ids`."""
    traversal = TabTraversal()
    presses = traversal.presses
    stop_count = await page.tab.call(STOPS, "cwac.stops.survey", returns=int)
    await page.tab.call(STOPS, "cwac.stops.toStart")
    first_indexes: dict[object, int] = {}
    press: KeyPressResult | None = await press_key(page, "Tab")
    while press and (press.stop or press.dropped is not None):
        key = press.position or press.dropped
        if key in first_indexes and not _has_unobservable_stops(press):
            cycle = [each for each in presses[first_indexes[key] :] if each.stop]
            # Some browsers wrap from the last stop to the first, which is not a trap.
            wraps = stop_count > 1 and {0, stop_count - 1} <= {each.stop.place for each in cycle if each.stop}
            traversal.cycle = cycle if press.stop and not wraps else []
            break
        first_indexes.setdefault(key, len(presses))
        presses.append(press)
        if len(presses) >= MAX_PRESSES:
            break
        press = await _advance_focus(page, presses, skip_similar=stop_count > MAX_UNSAMPLED_STOPS)
    frames = await page.document.describe_elements([stop.number for stop in traversal.stops if stop.frame])
    page.gaps += [build_frame_gap(frame, "its controls were not tested") for frame in frames]
    has_left_page = press is not None and press.stop is None and press.dropped is None
    if not has_left_page and (unvisited_count := await page.tab.call(STOPS, "cwac.stops.unvisited", returns=int)):
        limit = f"the limit of {MAX_PRESSES} key presses" if len(presses) >= MAX_PRESSES else "a focus trap"
        message = f"{unvisited_count:,} of {stop_count:,} Tab stops lie beyond {limit}"
        page.gaps.append(CoverageGap(GapCode.SAMPLING_LIMIT, message, rule_ids))
    return traversal


def _has_unobservable_stops(press: KeyPressResult) -> bool:
    return press.stop is not None and (press.stop.compound or (press.stop.frame and press.inner_ref is None))


async def _advance_focus(
    page: SandboxedPage, presses: list[KeyPressResult], *, skip_similar: bool
) -> KeyPressResult | None:
    """Move focus on from the last of `presses`. Return None if that needs a script, and the script fails."""
    stop = presses[-1].stop
    if stop is None:
        return await press_key(page, "Tab")
    press_count = sum(press.stop is not None and press.stop.number == stop.number for press in presses)
    # An editor may insert Tab as a character, which would change the user's text.
    if press_count >= MAX_PRESSES_PER_STOP or (stop.editor and not page.is_own_tab):
        press = await page.tab.call(STOPS, "cwac.stops.stepOver", returns=KeyPressResult | None)
        return replace(press, inner_ref=await _get_inner_ref(page, press.stop)) if press else None
    origin_ref = None
    if skip_similar and not (stop.frame or stop.compound):
        origin_ref = await page.tab.call(STOPS, "cwac.stops.skipAlike", returns=int | None)
    return await press_key(page, "Tab", stop.number if origin_ref is None else origin_ref)


async def _get_inner_ref(page: SandboxedPage, stop: TabStop | None) -> int | None:
    """Return the reference of the focused element inside `stop`, or None unless `stop` is a readable frame."""
    if stop and stop.frame:
        with anyio.move_on_after(FRAME_TIMEOUT_SECONDS), suppress(PageError):
            frame = await (await page.tab.get_world()).open_child(f"cwac.stops.at({stop.number})")
            return await frame.call(STOPS, "cwac.stops.focusedInFrame", returns=int | None)
    return None
