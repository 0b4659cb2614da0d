"""Checks the Tab order: whether it follows the visual order, and whether a cycle in it is a keyboard trap."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import TypedDict

from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.sandbox import STOPS, SandboxedPage
from cwac_mcp.audits.focus.traversal import KeyPressResult, TabStop, TabTraversal, press_key
from cwac_mcp.browser.isolated_world import Script

QUESTION = "Does the order in which Tab visits these controls still make sense?"
MAX_ROW_GAP_PX = 60
TRAPS = Script.from_sibling(__file__, "traps.js", STOPS)
KEY_NAMES = {"ctrl": "Control", "control": "Control", "alt": "Alt", "option": "Alt", "shift": "Shift", "esc": "Escape"}
KEY_COMBINATION = re.compile(
    r"\b(?:(?:ctrl|control|alt|option|shift)\s*[+-]\s*)+(?:f\d\d?|tab|esc(?:ape)?|enter|[a-z0-9])\b|\bf[2-9]\b", re.I
)
EXIT_INSTRUCTION = re.compile(r"\b(exit|leave|escape|out of|focus|next|move|skip|continue)\b", re.I)
EXIT_CONTROL_NAME = re.compile(r"\b(help|how to|close|exit|leave|cancel|dismiss|done|accept|agree|ok|continue)\b", re.I)
MAX_EXIT_KEYS = 4


class _Direction(StrEnum):
    UP = "up the page"
    OTHER_COLUMN = "up to another column"
    BACK_IN_ROW = "back along the row"


def evaluate_tab_order(presses: Sequence[KeyPressResult]) -> list[PendingFinding]:
    """Report the `presses` that move backwards. One that tabindex causes within a form fails; others need review."""
    stops = {press.stop.number: press.stop for press in presses if press.stop}
    moves = [(stops[press.origin_ref], press.stop) for press in presses if press.stop and press.origin_ref in stops]
    findings, reversed_kinds = [], set()
    for before, after in moves:
        direction = _get_backward_direction(before, after)
        if direction is None:
            continue
        evidence = {"keys": ["Tab"], "from_box": before.box, "to_box": after.box}
        if before.tabindex > 0:
            fails = before.form is not None and before.form == after.form and direction is not _Direction.OTHER_COLUMN
            message = f"Because of tabindex={before.tabindex}, Tab goes {direction} from this control"
            findings.append(
                PendingFinding("focus-order", before.number, message, evidence, None if fails else QUESTION)
            )
        elif direction is _Direction.BACK_IN_ROW and before.kind == after.kind and before.kind not in reversed_kinds:
            reversed_kinds.add(before.kind)
            message = "The layout reverses these controls, so Tab goes back along the row"
            findings.append(PendingFinding("focus-order", after.number, message, evidence, QUESTION))
    return findings


def _get_backward_direction(before: TabStop, after: TabStop) -> _Direction | None:
    """Return the direction from `before` to `after`, or None unless it is against the reading order."""
    if not before.box or not after.box or before.number == after.number:
        return None
    (left, top, right, bottom), (next_left, next_top, next_right, next_bottom) = before.box, after.box
    if next_bottom <= top:
        return _Direction.UP if next_left < right and left < next_right else _Direction.OTHER_COLUMN
    same_row = top < (next_top + next_bottom) / 2 < bottom and next_top < (top + bottom) / 2 < next_bottom
    gap = next_left - right if before.rtl else left - next_right
    return _Direction.BACK_IN_ROW if same_row and gap >= -1 and (before.tabindex > 0 or gap < MAX_ROW_GAP_PX) else None


class _CycleContext(TypedDict):
    inDialog: bool
    hasButton: bool
    hasField: bool
    names: list[str]
    text: str


def parse_exit_keys(text: str) -> list[str]:
    """Return the key combinations that `text` gives for moving focus on, in Playwright's notation."""
    sentences = filter(EXIT_INSTRUCTION.search, re.split(r"[.\n]", text))
    combinations = (
        "+".join(KEY_NAMES.get(key, key.title() if key[1:] else key) for key in re.split(r"\s*[+-]\s*", keys.lower()))
        for sentence in sentences
        for keys in KEY_COMBINATION.findall(sentence)
    )
    return list(dict.fromkeys(combinations))[:MAX_EXIT_KEYS]


async def check_trap(page: SandboxedPage, traversal: TabTraversal) -> None:
    """Report the cycle of `traversal`, unless Shift+Tab, Escape, an arrow key or a key named on the page exits it."""
    stops = [press.stop for press in traversal.cycle if press.stop]
    if not stops:
        return
    refs = [stop.number for stop in stops]
    context = await page.tab.call(TRAPS, "cwac.traps.describe", refs, returns=_CycleContext)
    # A dialog is meant to keep focus until one of its controls is activated.
    if context["inDialog"] and context["hasButton"]:
        return
    question: str | None = "Can focus leave this part of the page with Escape, or with a key that the page names?"
    if not page.is_own_tab:
        message = "Tab never leaves this part of the page"
        page.findings.append(PendingFinding("keyboard-trap", refs[0], message, {}, question))
        return
    positions = {press.position for press in traversal.cycle}
    press_count = len(traversal.cycle) + 1
    sequences = [["Shift+Tab"] * press_count]
    sequences += [[key, *["Tab"] * press_count] for key in ("Escape", *parse_exit_keys(context["text"]))]
    if not context["hasField"]:
        sequences += [[key] for key in ("ArrowDown", "ArrowRight", "ArrowUp", "ArrowLeft")]
    for keys in sequences:
        for key in keys:
            if (await press_key(page, key)).position not in positions:
                return
    needs_review = stops[0].frame or any(EXIT_CONTROL_NAME.search(name) for name in context["names"])
    question = "Does one of these controls lead out, or tell the user which key does?" if needs_review else None
    message = f"Focus cannot leave {'this control' if len(stops) == 1 else f'this group of {len(stops)} controls'}"
    evidence = {"keys": list(dict.fromkeys(["Tab", *(keys[0] for keys in sequences)]))}
    page.findings.append(PendingFinding("keyboard-trap", refs[0], message, evidence, question))
