"""Detecting focus indicators by comparing screenshots with and without focus."""

from collections.abc import Iterable
from dataclasses import dataclass

from cwac_mcp.audits.focus.sandbox import STOPS, SandboxedPage
from cwac_mcp.audits.focus.traversal import TabStop, press_key
from cwac_mcp.audits.pixels import Pixels, capture_pixels, compute_difference_mask, crop_pixels
from cwac_mcp.browser.tab import Clip

MAX_COMPARED_STOPS = 16


@dataclass(frozen=True)
class _FocusState:
    """The result of `pose` in stops.js."""

    posed: bool
    """Whether focus is where it was requested."""
    clip: Clip
    view: Clip
    box: list[float]
    ring: str
    """The element's computed outline, shadow and border."""


@dataclass(frozen=True)
class FocusScreenshots:
    """Screenshots of `clip` with an element focused, and with no element focused."""

    focused: Pixels
    blurred: Pixels
    box: list[float]
    """The element's box in the screenshots."""
    has_ring_changed: bool
    clip: Clip


async def capture_focus_screenshots(
    page: SandboxedPage, ref: int, *, full_viewport: bool = False
) -> FocusScreenshots | None:
    """Capture element `ref` with and without focus. Return None if the page prevents either state."""
    focused = await page.tab.call(STOPS, "cwac.stops.pose", ref, True, returns=_FocusState)
    if not focused.posed:
        return None
    clip = focused.view if full_viewport else focused.clip
    focused_pixels = await capture_pixels(page.tab, clip)
    blurred = await page.tab.call(STOPS, "cwac.stops.pose", ref, False, returns=_FocusState)
    if not blurred.posed:
        return None
    blurred_pixels = await capture_pixels(page.tab, clip)
    return FocusScreenshots(focused_pixels, blurred_pixels, focused.box, focused.ring != blurred.ring, clip)


async def find_missing_indicators(
    page: SandboxedPage, stops: Iterable[TabStop], rule_ids: tuple[str, ...]
) -> list[TabStop]:
    """Return one of each kind of `stops` whose focus changes no pixel. Untested kinds add a gap for `rule_ids`."""
    candidates: dict[object, TabStop] = {}
    for stop in stops:
        if not stop.frame and (stop.cover is not None or not stop.indicated):
            candidates.setdefault((stop.kind, stop.visible) if stop.cover is None else stop.cover, stop)
    sample = page.apply_limit(list(candidates.values()), MAX_COMPARED_STOPS, "kinds of focus indicator", *rule_ids)
    results = [await is_focus_visible(page, stop) for stop in sample]
    if count := results.count(None):
        message = f"the focus indicators of {count:,} controls could not be compared, as a script moves focus"
        page.add_skip_gap(message, *rule_ids)
    return [stop for stop, is_visible in zip(sample, results, strict=True) if is_visible is False]


async def is_focus_visible(page: SandboxedPage, stop: TabStop) -> bool | None:
    """Return whether focus on `stop` changes a pixel, or None if a script moves focus.

    If `stop` is covered, only the pixels in its own box count.
    """
    if stop.cover is not None:
        await page.tab.call(STOPS, "cwac.stops.scrollTo", stop.scroll)
    screenshots = await capture_focus_screenshots(page, stop.number)
    if screenshots is None:
        return None
    if stop.cover is not None:
        changed = compute_difference_mask(screenshots.focused, screenshots.blurred)
        return bool(crop_pixels(changed, screenshots.box).any())
    if await _has_changed_pixels(page, screenshots):
        return True
    # The indicator may be far from the element, or be drawn only after a real key press.
    await page.focus_element(stop.number)
    await press_key(page, "Shift+Tab")
    await press_key(page, "Tab")
    screenshots = await capture_focus_screenshots(page, stop.number, full_viewport=True)
    return None if screenshots is None else await _has_changed_pixels(page, screenshots)


async def _has_changed_pixels(page: SandboxedPage, screenshots: FocusScreenshots) -> bool:
    changed = compute_difference_mask(screenshots.focused, screenshots.blurred)
    if changed.any() and not screenshots.has_ring_changed:
        # Exclude pixels that change without focus, as those of a video do.
        changed &= ~compute_difference_mask(screenshots.blurred, await capture_pixels(page.tab, screenshots.clip))
    return bool(changed.any())
