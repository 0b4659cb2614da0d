"""Evaluates the measurements of a page at each size and spacing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypedDict

from cwac_mcp.audits.evidence import ElementFacts, Number, PendingFinding, TextFacts

MIN_OVERFLOW_PX = 8
"""About one letter."""


class Clip(TextFacts):
    """A box that hides text. `shown`, `sliced` and `split` count lines or text nodes."""

    axis: Literal["x", "y"]
    px: Number | None
    box: list[Number | None]
    shown: int
    sliced: int
    split: int
    truncated: bool
    opens: bool


class Overlap(TextFacts):
    other: str
    px: list[Number | None]


class Overflow(TextFacts):
    kind: Literal["text", "table", "code"]
    layout: bool
    width: Number | None
    px: Number


class Rotation(ElementFacts):
    degrees: Number


class Notice(TextFacts):
    pinned: bool


ShrunkText = TypedDict("ShrunkText", {"ref": int, "px": Number, "from": Number})


class Layout(TypedDict):
    """What `cwac.zoom.measure` returns for one document."""

    clipped: list[Clip]
    overlaps: list[Overlap]
    wide: list[Overflow]
    shrunk: list[ShrunkText]
    turns: list[Rotation]
    notices: list[Notice]
    blocks: int


@dataclass
class Measurements:
    spaced: Layout
    zoomed: Layout
    """At 200%, in landscape."""
    narrow: Layout
    """At 400%, in portrait."""
    normal: Layout | None = None
    """Measured only if `needs_normal`."""

    @property
    def needs_normal(self) -> bool:
        return any(state["clipped"] or state["overlaps"] for state in (self.spaced, self.zoomed))


def evaluate_measurements(page: Measurements) -> list[PendingFinding]:
    findings = [*_evaluate_text_scaling(page), *_evaluate_overflow(page.narrow), *_evaluate_orientation(page)]
    findings += _evaluate_clipping("reflow-text-clipped", "At 320 px", page.narrow, page.zoomed)
    if page.normal:
        findings += [
            *_evaluate_clipping("zoom-text-clipped", "At 200% zoom", page.zoomed, page.normal),
            *_evaluate_clipping("spacing-text-clipped", "With wider spacing", page.spaced, page.normal),
            *_evaluate_overlaps("zoom-text-overlap", "At 200% zoom", page.zoomed, page.normal),
            *_evaluate_overlaps("spacing-text-overlap", "With wider spacing", page.spaced, page.normal),
        ]
    return findings


def _evaluate_clipping(rule_id: str, condition: str, state: Layout, baseline: Layout) -> Iterator[PendingFinding]:
    baseline_keys = {(clip["ref"], clip["axis"]) for clip in baseline["clipped"]}
    failed_refs, has_review = set(), False
    for clip in state["clipped"]:
        is_new = (clip["ref"], clip["axis"]) not in baseline_keys
        # Text that is wholly outside a box is an inactive slide or panel, unless the change pushed it out.
        is_pushed_out = is_new and clip["axis"] == "y" and clip["shown"]
        if clip["ref"] in failed_refs or not (clip["sliced"] or clip["split"] or is_pushed_out):
            continue
        edge = "side" if clip["axis"] == "x" else "bottom"
        message = f"{condition}, {clip['px']} px of text is cut off at the {edge}"
        evidence = {"clipped_px": clip["px"], "axis": clip["axis"], "box_px": clip["box"], "text": clip["text"]}
        is_intended = clip["truncated"] or (clip["opens"] and not (is_new and clip["sliced"]))
        if not is_intended and (is_new or rule_id == "zoom-text-clipped"):
            failed_refs.add(clip["ref"])
            yield PendingFinding(rule_id, clip["ref"], message, evidence)
        elif is_new and not clip["opens"] and not has_review:
            has_review = True
            question = "Can the whole of this text, and of others shortened like it, be read some other way?"
            yield PendingFinding(rule_id, clip["ref"], message, evidence, question)


def _evaluate_overlaps(rule_id: str, condition: str, state: Layout, baseline: Layout) -> Iterator[PendingFinding]:
    baseline_keys = {overlap["ref"] for overlap in baseline["overlaps"]}
    for overlap in state["overlaps"]:
        if overlap["ref"] not in baseline_keys:
            evidence = {"text": overlap["text"], "other_text": overlap["other"], "overlap_px": overlap["px"]}
            message = f"{condition}, the text and other text lie over each other"
            yield PendingFinding(rule_id, overlap["ref"], message, evidence)


def _evaluate_text_scaling(page: Measurements) -> Iterator[PendingFinding]:
    narrow = {text["ref"]: text["px"] for text in page.narrow["shrunk"]}
    for text in page.zoomed["shrunk"]:
        if text["ref"] in narrow and narrow[text["ref"]] * 4 < 1.5 * text["from"]:
            sizes = {"100%": text["from"], "200%": text["px"] * 2, "400%": narrow[text["ref"]] * 4}
            message = "The text is hardly larger at 400% zoom"
            yield PendingFinding("zoom-text-fixed-size", text["ref"], message, {"screen_px": sizes})


def _evaluate_overflow(narrow: Layout) -> Iterator[PendingFinding]:
    failed_refs, has_review = set(), False
    for wide in narrow["wide"]:
        if wide["px"] < MIN_OVERFLOW_PX or wide["ref"] in failed_refs:
            continue
        message = f"At 320 px, its text runs {wide['px']} px past the edge of the window"
        evidence = {"overflow_px": wide["px"], "width_px": wide["width"], "text": wide["text"]}
        # WCAG lets a data table scroll, and code whose lines must not be broken.
        if wide["kind"] == "text" or wide["layout"]:
            failed_refs.add(wide["ref"])
            yield PendingFinding("reflow-overflow", wide["ref"], message, evidence)
        elif wide["kind"] == "code" and not has_review:
            has_review = True
            question = "Would this preformatted text, and the rest like it, lose its meaning if its lines wrapped?"
            yield PendingFinding("reflow-overflow", wide["ref"], message, evidence, question)


def _evaluate_orientation(page: Measurements) -> Iterator[PendingFinding]:
    landscape = {rotation["ref"]: rotation["degrees"] for rotation in page.zoomed["turns"]}
    for rotation in page.narrow["turns"]:
        if rotation["ref"] in landscape and abs((rotation["degrees"] - landscape[rotation["ref"]]) % 180 - 90) <= 2:
            degrees = {"portrait_degrees": rotation["degrees"], "landscape_degrees": landscape[rotation["ref"]]}
            message = "The page turns by a quarter when the device does"
            yield PendingFinding("orientation-lock", rotation["ref"], message, degrees)
    for state, other in ((page.narrow, page.zoomed), (page.zoomed, page.narrow)):
        other_refs = {notice["ref"] for notice in other["notices"]}
        for notice in state["notices"]:
            if notice["ref"] not in other_refs and (notice["pinned"] or state["blocks"] < min(4, other["blocks"] + 1)):
                message = "A notice to turn the device takes the place of the page"
                yield PendingFinding("orientation-lock", notice["ref"], message, {"text": notice["text"]})
