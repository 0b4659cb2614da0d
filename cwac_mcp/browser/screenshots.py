"""Captures a tab as an image, and outlines elements in it."""

import io

lazy from PIL import Image, ImageDraw

from cwac_mcp.browser.tab import Clip, Tab

OUTLINE_COLOR = (214, 0, 28)


async def capture_image(tab: Tab, clip: Clip | None = None, *, beyond_viewport: bool = False) -> Image.Image:
    """Return `Tab.capture_screenshot` as an RGB image, in device pixels."""
    return Image.open(io.BytesIO(await tab.capture_screenshot(clip, beyond_viewport=beyond_viewport))).convert("RGB")


def draw_outline(image: Image.Image, box: Clip) -> bool:
    """Outline `box`, if it is in `image`, and return whether it is. A white edge shows on any background."""
    left, top, right, bottom = box.x, box.y, box.x + box.width, box.y + box.height
    if not (box.width or box.height) or right < 0 or bottom < 0 or left >= image.width or top >= image.height:
        return False
    draw = ImageDraw.Draw(image)
    draw.rectangle((left - 4, top - 4, right + 3, bottom + 3), outline="white", width=4)
    draw.rectangle((left - 3, top - 3, right + 2, bottom + 2), outline=OUTLINE_COLOR, width=3)
    return True
