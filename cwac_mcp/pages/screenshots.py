"""Screenshots of a page or an element with failures outlined. Outlines are drawn on the image, not in the page."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypedDict

import anyio
from PIL import Image

from cwac_mcp.audits.consent.occlusion import hide_occluding_layers
from cwac_mcp.audits.elements import ELEMENTS
from cwac_mcp.audits.masking import mask_secrets
from cwac_mcp.browser.frames import map_targets, open_target_frame
from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.browser.screenshots import capture_image, draw_outline
from cwac_mcp.browser.tab import Clip, Tab
from cwac_mcp.model.errors import PageError

GEOMETRY_SCRIPT = Script.from_sibling(__file__, "pictures.js", ELEMENTS)
MAX_PAGE_HEIGHT = 4000
MAX_OUTLINES = 1000
MAX_PNG_BYTES = 700_000
ELEMENT_SCREENSHOT_SIZE = (400, 400)
ELEMENT_MARGIN = 24
CAPTURE_TIMEOUT_SECONDS = 15
"""A background tab may never paint."""


class _View(TypedDict):
    x: float
    y: float
    width: int
    height: int
    pageHeight: int


@dataclass(frozen=True)
class _Box(Clip):
    rest: str | None = None
    """For the box of a frame, the part of the target that is inside it."""


async def capture_page_screenshot(tab: Tab, targets: Sequence[str]) -> tuple[bytes, int] | None:
    """Return a PNG with `targets` outlined, and how many it shows. Of the user's tab it covers only the viewport."""
    targets = targets[:MAX_OUTLINES]
    with anyio.move_on_after(CAPTURE_TIMEOUT_SECONDS), suppress(PageError):
        view = await tab.call(GEOMETRY_SCRIPT, "cwac.pictures.view", returns=_View)
        boxes = await get_boxes(await tab.get_world(), targets)
        is_full_page = tab.viewport is not None and view["pageHeight"] > view["height"]
        clip = Clip(view["x"], 0, view["width"], min(view["pageHeight"], MAX_PAGE_HEIGHT)) if is_full_page else None
        image = await _capture_masked_image(tab, view, targets, clip)
        scroll_y = view["y"] if is_full_page else 0
        shown_count = sum(draw_outline(image, replace(box, y=box.y + scroll_y)) for box in boxes if box)
        return _encode_png(image), shown_count
    return None


async def capture_element_screenshot(tab: Tab, target: str) -> bytes | None:
    """Return a PNG of the element at `target`, outlined and with a margin, or None if it has no area."""
    worlds: list[IsolatedWorld] = []
    with anyio.move_on_after(CAPTURE_TIMEOUT_SECONDS), suppress(PageError):
        try:
            world, rest = await tab.get_world(), target
            while rest:
                worlds.append(world)
                await world.call(GEOMETRY_SCRIPT, "cwac.pictures.scrollTo", rest)
                if inner := await world.call(ELEMENTS, "cwac.elements.restOf", rest, returns=str | None):
                    world = await open_target_frame(world, rest)
                rest = inner or ""
            [box] = await get_boxes(worlds[0], [target])
            view = await tab.call(GEOMETRY_SCRIPT, "cwac.pictures.view", returns=_View)
            image = await _capture_masked_image(tab, view, [target])
        finally:
            with anyio.move_on_after(CAPTURE_TIMEOUT_SECONDS, shield=True):
                for world in reversed(worlds):
                    await world.call(GEOMETRY_SCRIPT, "cwac.pictures.scrollBack")
        if box and draw_outline(image, box):
            right = min(box.x + box.width + ELEMENT_MARGIN, image.width)
            bottom = min(box.y + box.height + ELEMENT_MARGIN, image.height)
            image = image.crop((max(box.x - ELEMENT_MARGIN, 0), max(box.y - ELEMENT_MARGIN, 0), right, bottom))
            image.thumbnail(ELEMENT_SCREENSHOT_SIZE)
            return _encode_png(image)
    return None


async def get_boxes(world: IsolatedWorld, targets: Sequence[str]) -> Sequence[Clip | None]:
    """Return the box of each of `targets` in the viewport of `world`, or None if it has no element."""
    return await map_targets(world, targets, _read_boxes, _offset_box)


async def _read_boxes(world: IsolatedWorld, targets: Sequence[str]) -> list[tuple[_Box | None, str | None]]:
    boxes = await world.call(GEOMETRY_SCRIPT, "cwac.pictures.boxes", targets, returns=list[_Box | None])
    return [(box, box.rest if box else None) for box in boxes]


def _offset_box(frame: _Box | None, box: _Box | None) -> _Box | None:
    """Return `box` in the coordinates of the document that holds `frame`, or `frame` if `box` is not visible in it."""
    if frame and box and 0 <= box.y < frame.height and 0 <= box.x < frame.width:
        return replace(box, x=frame.x + box.x, y=frame.y + box.y)
    return frame


async def _capture_masked_image(tab: Tab, view: _View, targets: Sequence[str], clip: Clip | None = None) -> Image.Image:
    """Return a screenshot in CSS pixels, in which secrets are masked and no banner covers `targets`."""
    async with hide_occluding_layers(tab, targets), mask_secrets(tab):
        image = await capture_image(tab, clip, beyond_viewport=bool(clip))
    return image.resize((view["width"], round(image.height * view["width"] / image.width)))


def _encode_png(image: Image.Image) -> bytes:
    """Return `image` as a PNG, scaled down until it fits in MAX_PNG_BYTES."""
    while True:
        image.save(buffer := io.BytesIO(), "PNG", compress_level=3)
        if buffer.tell() <= MAX_PNG_BYTES:
            return buffer.getvalue()
        image = image.resize((image.width * 2 // 3 + 1, image.height * 2 // 3 + 1))
