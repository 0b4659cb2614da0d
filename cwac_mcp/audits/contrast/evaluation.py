"""Pure functions that measure contrast in screenshots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.pixels import Pixels, compute_difference_mask, crop_pixels

Box = Sequence[float]
NON_TEXT_RATIO = 3
LETTER_WIDTH_EM = 0.6
MIN_FAILING_FRACTION = 0.1
"""Of the letters of a text. Fewer may be due to a detail of a background image."""
ROUNDING_TOLERANCE = 0.03
"""The error in a ratio that blending colors in 8 bits can cause."""
MIN_RING_PIXELS = 8
_LEVELS = np.arange(256, dtype=np.float32) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], dtype=np.float32)


@dataclass(frozen=True)
class ContrastMeasurement:
    ratio: float
    foreground: str
    background: str

    def is_below(self, required: float) -> bool:
        return self.ratio < required - ROUNDING_TOLERANCE

    def build_finding(
        self, rule_id: str, ref: int, subject: str, required: float, question: str | None = None, **evidence: object
    ) -> PendingFinding:
        """Return the finding that `subject`, a part of element `ref`, is below the `required` ratio."""
        ratio = math.floor(self.ratio * 100) / 100
        colors = {"foreground": self.foreground, "background": self.background}
        measured = f"{ratio}:1 ({self.foreground} on {self.background})"
        message = f"{subject} has a contrast of {measured}, and needs {required:g}:1"
        evidence = {"ratio": ratio, "required": required, **colors, **evidence}
        return PendingFinding(rule_id, ref, message, evidence, question)


def compute_contrast(first: Pixels, second: Pixels) -> NDArray[np.float32]:
    """Return the WCAG contrast ratio of each pair of pixels in `first` and `second`."""
    luminances = [(_LINEAR[colors] * _WEIGHTS).sum(axis=-1) + 0.05 for colors in (first, second)]
    return np.asarray(np.maximum(*luminances) / np.minimum(*luminances))


def compute_median_color(pixels: Pixels) -> Pixels:
    return np.asarray(np.median(pixels.reshape(-1, 3), axis=0), dtype=np.uint8)


def measure_contrast(foreground: Pixels, background: Pixels) -> ContrastMeasurement:
    ratio = float(compute_contrast(foreground, background))
    return ContrastMeasurement(ratio, f"#{bytes(foreground).hex()}", f"#{bytes(background).hex()}")


@dataclass(frozen=True)
class TextScreenshots:
    original: Pixels
    background: Pixels
    """With the text transparent. Its shadow remains."""
    foreground: Pixels
    """With each line box filled in the text's color, under the opacity and overlays that apply to the text."""


@dataclass(frozen=True)
class TextContrastResult:
    outcome: Literal["passed", "failed", "undecided"]
    failure: ContrastMeasurement | None = None
    """The median of the failing letters."""
    has_uniform_background: bool = False


def evaluate_text_contrast(
    screenshots: TextScreenshots, lines: Sequence[Box], font_size: float, required: float
) -> TextContrastResult:
    """Evaluate the text in `lines` against the `required` ratio, letter by letter.

    A letter fails if its 90th percentile contrast is too low, and passes if its 25th percentile is high enough.
    """
    letters = [letter for line in lines for letter in _measure_letters(screenshots, line, font_size)]
    if not letters:
        return TextContrastResult("undecided")
    failures = sorted((high for _, high in letters if high.is_below(required)), key=lambda high: high.ratio)
    is_uniform = len({high.background for _, high in letters}) == 1
    if len(failures) >= min(len(letters), max(2, MIN_FAILING_FRACTION * len(letters))):
        return TextContrastResult("failed", failures[len(failures) // 2], is_uniform)
    return TextContrastResult("passed" if all(low >= required for low, _ in letters) else "undecided", None, is_uniform)


def _measure_letters(
    screenshots: TextScreenshots, line: Box, font_size: float
) -> list[tuple[float, ContrastMeasurement]]:
    """Return the 25th and 90th percentile contrast of each letter-wide slice of `line` that has text."""
    background, foreground = crop_pixels(screenshots.background, line), crop_pixels(screenshots.foreground, line)
    strokes = compute_difference_mask(crop_pixels(screenshots.original, line), background)
    mask = _dilate_mask(strokes) & compute_difference_mask(foreground, background)
    width = max(4, round(font_size * LETTER_WIDTH_EM))
    starts = [start for start in range(0, strokes.shape[1], width) if strokes[:, start : start + width].sum() >= 4]
    front, back = foreground[mask], background[mask]
    if mask.any() and (back == back[0]).all() and (front == front[0]).all():
        uniform = measure_contrast(front[0], back[0])
        return [(uniform.ratio, uniform)] * len(starts)
    ratios = compute_contrast(foreground, background)
    letters = []
    for columns in (np.s_[:, start : start + width] for start in starts):
        ranked = np.argsort(ratios[columns][mask[columns]])
        if ranked.size:
            front, back = foreground[columns][mask[columns]], background[columns][mask[columns]]
            low, high = ranked[ranked.size // 4], ranked[ranked.size * 9 // 10]
            letters.append((float(compute_contrast(front[low], back[low])), measure_contrast(front[high], back[high])))
    return letters


def _dilate_mask(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.pad(mask, 1)
    return mask | padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]


def measure_placeholder(screenshot: Pixels, box: Box, rgba: Sequence[float]) -> ContrastMeasurement | None:
    """Return the contrast of text of color `rgba` with the fill of `box`, or None if `box` shows no text."""
    field = crop_pixels(screenshot, box)
    if not field.size:
        return None
    fill = compute_median_color(field)
    if not 0 < compute_difference_mask(field, fill).mean() < 0.5:
        return None
    blended = np.asarray(rgba[:3]) * rgba[3] + fill * (1 - rgba[3])
    return measure_contrast(np.round(blended).astype(np.uint8), fill)


def measure_boundary(screenshot: Pixels, boxes: Sequence[Box]) -> ContrastMeasurement | None:
    """Return the highest contrast across the middle of a side of `boxes`: a field's box, then its wrappers'.

    Only the top and bottom of a wrapper are sampled, because a label may start at its side.
    """
    edges = []
    for index, box in enumerate(boxes):
        left, top, right, bottom = (round(edge) for edge in box)
        x, y = round(boxes[0][0] + boxes[0][2]) // 2, (top + bottom) // 2
        samples = (
            crop_pixels(screenshot, (x, top - 3, x + 1, top + 3))[:, 0:1],
            crop_pixels(screenshot, (x, bottom - 3, x + 1, bottom + 3))[::-1, 0:1],
            crop_pixels(screenshot, (left - 3, y, left + 3, y + 1))[0:1],
            crop_pixels(screenshot, (right - 3, y, right + 3, y + 1))[0:1, ::-1],
        )
        for sample in (each.reshape(-1, 3) for each in samples[: 2 if index else 4] if each.size):
            edges += [measure_contrast(sample[compute_contrast(sample, end).argmax()], end) for end in sample[[0, -1]]]
    return max(edges, key=lambda edge: edge.ratio, default=None)


def measure_ring(focused: Pixels, blurred: Pixels, box: Box) -> ContrastMeasurement | None:
    """Return the best contrast of the focus indicator of the element in `box`, or None if it has no indicator.

    Each changed pixel is compared with its `blurred` color, with the element's fill and with its surroundings.
    """
    changed = compute_difference_mask(focused, blurred)
    if changed.sum() < MIN_RING_PIXELS:
        return None
    element = np.zeros_like(changed)
    crop_pixels(element, box)[:] = True
    indicator = focused[changed]
    surroundings = compute_median_color(blurred[~element] if not element.all() else blurred)
    fill = compute_median_color(focused[element]) if element.any() else surroundings
    # Text that keeps its color on a new fill changes at its antialiased edges, but is not part of the indicator.
    interior = np.zeros_like(changed)
    crop_pixels(interior, _inset_box(box))[:] = True
    edge, inside = ~interior[changed, None], element[changed, None]
    before = blurred[changed]
    backgrounds = np.stack([before, np.where(edge, surroundings, before), np.where(edge & inside, fill, before)])
    ratios = compute_contrast(indicator, backgrounds)
    index = np.argsort(ratios.max(axis=0))[-MIN_RING_PIXELS]
    return measure_contrast(indicator[index], backgrounds[ratios[:, index].argmax(), index])


def has_recolored_text(focused: Pixels, blurred: Pixels, box: Box) -> bool:
    """Return whether focus gives the text or icon in `box` a new color that contrasts with an unchanged fill."""
    after, before = (crop_pixels(each, _inset_box(box)) for each in (focused, blurred))
    if not after.size or compute_difference_mask(fill := compute_median_color(after), compute_median_color(before)):
        return False
    recolored = compute_difference_mask(after, before) & (compute_contrast(after, fill) >= NON_TEXT_RATIO)
    return bool(recolored.sum() >= MIN_RING_PIXELS)


def _inset_box(box: Box) -> Box:
    return box[0] + 4, box[1] + 4, box[2] - 4, box[3] - 4
