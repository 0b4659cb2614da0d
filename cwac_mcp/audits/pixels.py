"""Screenshots as arrays."""

from collections.abc import Sequence
from typing import Any

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from PIL import Image

from cwac_mcp.browser.screenshots import capture_image
from cwac_mcp.browser.tab import Clip, Tab

type Pixels = NDArray[np.uint8]
"""The last axis is red, green and blue."""

NOISE_THRESHOLD = 3
"""The largest difference in a channel, out of 255, between two renderings of the same content."""


async def capture_pixels(tab: Tab, clip: Clip) -> Pixels:
    """Return a screenshot of `clip` with one pixel for each CSS pixel, whatever the device pixel ratio."""
    image = await capture_image(tab, clip)
    return np.asarray(image.resize((round(clip.width), round(clip.height)), Image.Resampling.NEAREST))


def compute_difference_mask(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    """Return the mask of the pixels where `first` and `second` differ by more than NOISE_THRESHOLD."""
    differs = np.maximum(first, second) - np.minimum(first, second) > NOISE_THRESHOLD
    return np.asarray(differs[..., 0] | differs[..., 1] | differs[..., 2])


def crop_pixels(pixels: NDArray[Any], box: Sequence[float]) -> NDArray[Any]:
    """Return a view of `pixels` in `box`, which is left, top, right and bottom, and may exceed the array."""
    left, top, right, bottom = (max(0, round(edge)) for edge in box)
    return pixels[top:bottom, left:right]
