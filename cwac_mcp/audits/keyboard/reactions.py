"""Checks for unexpected reactions to focus, to an arrow key in a select, and to a character key."""

from collections.abc import Iterable
from typing import TypedDict

from cwac_mcp.audits.evidence import PendingFinding, compile_words
from cwac_mcp.audits.focus.sandbox import SandboxedPage
from cwac_mcp.audits.focus.traversal import TabTraversal, press_key
from cwac_mcp.audits.keyboard.controls import CONTROLS
from cwac_mcp.browser.isolated_world import Script

REACTIONS = Script.from_sibling(__file__, "reactions.js", CONTROLS)
CONTEXT_CHANGES = ("load another page", "open a window", "submit a form", "open a browser dialog")
"""The names that hold.js and hold_page.js give to the blocked side effects that change the context."""
WARNING_WORDS = compile_words(r"automatically|immediately|will (re)?(load|open|take|go|update|refresh|redirect)")
SETTING_WORDS = compile_words(r"shortcuts?|hot ?keys?|key(s|board)?|settings?|preferences?|accessibility")
MAX_SELECTS = 5


class _FocusReaction(TypedDict):
    attempts: list[str]
    dropped: bool


class _Select(TypedDict):
    number: int
    chosen: int
    key: str
    text: str


class _ShortcutSearch(TypedDict):
    restless: bool
    """Whether the page also changes with no key press."""
    key: str | None
    controls: list[str]
    number: int
    english: bool


async def check_focus_reactions(page: SandboxedPage, traversal: TabTraversal) -> None:
    """Report the stops of `traversal` that change the context or drop focus.

    Each candidate is focused again, because a timer of the page may have caused the first reaction.
    """
    for press in traversal.presses:
        ref = press.stop.number if press.stop else press.dropped
        if ref is None or (press.dropped is None and not _find_context_change(press.attempts)):
            continue
        reaction = await page.tab.call(REACTIONS, "cwac.reactions.refocus", ref, returns=_FocusReaction)
        if change := _find_context_change(reaction["attempts"]):
            message = f"The page tries to {change} as soon as this has focus"
            page.findings.append(PendingFinding("focus-changes-context", ref, message, {"keys": ["Tab"]}))
        elif reaction["dropped"]:
            message = "A script takes focus away as soon as this control has it"
            page.findings.append(PendingFinding("focus-removed", ref, message, {"keys": ["Tab"]}))


async def check_selects(page: SandboxedPage) -> None:
    """Report the selects in which an arrow key changes the context with no warning."""
    rule_id = "select-changes-context"
    selects = await page.tab.call(REACTIONS, "cwac.reactions.selects", returns=list[_Select])
    if selects and not page.is_own_tab:
        page.add_skip_gap("no option of a select was changed, as this is your own tab", rule_id)
        return
    for select in page.apply_limit(selects, MAX_SELECTS, "selects", rule_id):
        if not await page.focus_element(select["number"]):
            continue
        press = await press_key(page, select["key"])
        await page.tab.call(REACTIONS, "cwac.reactions.choose", select["number"], select["chosen"])
        if (change := _find_context_change(press.attempts)) and not WARNING_WORDS.search(select["text"]):
            message = f"The page tries to {change} as soon as an arrow key moves to another option"
            page.findings.append(PendingFinding(rule_id, select["number"], message, {"keys": [select["key"]]}))


async def check_shortcuts(page: SandboxedPage) -> None:
    """Report the first character key that the page reacts to while no control has focus."""
    rule_id = "character-key-shortcut"
    if not await page.tab.call(REACTIONS, "cwac.reactions.hearsKeys", returns=bool):
        return
    if not page.is_own_tab:
        page.add_skip_gap("single-character shortcuts were not tried, as this is your own tab", rule_id)
        return
    search = await page.tab.call(REACTIONS, "cwac.reactions.findShortcut", returns=_ShortcutSearch)
    if search["restless"]:
        page.add_skip_gap("single-character shortcuts were not tried, as the page changes without input", rule_id)
    if search["restless"] or search["key"] is None:
        return
    message, question = f"The key {search['key']} acts on the page while no control has focus", None
    if not search["english"] or any(SETTING_WORDS.search(name) for name in search["controls"]):
        question = "Can this shortcut be turned off, or changed to need Ctrl or Alt?"
    else:
        message += ", and no control offers to turn it off"
    page.findings.append(PendingFinding(rule_id, search["number"], message, {"keys": [search["key"]]}, question))


def _find_context_change(attempts: Iterable[str]) -> str | None:
    return next((attempt for attempt in attempts if attempt in CONTEXT_CHANGES), None)
