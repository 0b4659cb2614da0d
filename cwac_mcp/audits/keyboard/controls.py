"""Checks for controls that only a pointer can operate, and for skip links with no target."""

from typing import Literal, TypedDict

from cwac_mcp.audits.evidence import PendingFinding
from cwac_mcp.audits.focus.sandbox import STOPS, SandboxedPage
from cwac_mcp.browser.isolated_world import Script

CONTROLS = Script.from_sibling(__file__, "controls.js", STOPS)
MAX_TESTED_CONTROLS = 8
UNREACHABLE_MESSAGES = {
    "listener": "This acts on a click, but cannot be given focus",
    "role": "This has the role of a control, but cannot be given focus",
    "label": "This label is the only way to set its field, which is hidden and so cannot be given focus",
    "tabindex": "tabindex=-1 takes this control out of the Tab order",
}


class _UnreachableControl(TypedDict):
    number: int
    alike: int
    sign: Literal["listener", "role", "label", "tabindex"]
    """The evidence that it is a control."""
    beside_stop: bool
    """Whether a nearby Tab stop may have the same function."""


class _CustomControl(TypedDict):
    number: int
    alike: int
    hearsKeys: bool


class _ControlSurvey(TypedDict):
    unreachable: list[_UnreachableControl]
    clickOnly: list[_CustomControl]


class _SkipLink(TypedDict):
    number: int
    href: str
    exists: bool
    scripted: bool


async def check_controls(page: SandboxedPage) -> None:
    """Report one of each kind of clickable element that cannot be focused, or that ignores Enter and Space."""
    survey = await page.tab.call(CONTROLS, "cwac.controls.survey", returns=_ControlSurvey)
    for each in survey["unreachable"]:
        needs_review = each["beside_stop"] or each["sign"] == "tabindex"
        question = "Can a keyboard user do what this control does in some other way?" if needs_review else None
        message = UNREACHABLE_MESSAGES[each["sign"]]
        evidence: dict[str, object] = {"look_alikes": each["alike"]}
        page.findings.append(PendingFinding("control-not-focusable", each["number"], message, evidence, question))
    rule_id = "control-not-operable"
    for control in page.apply_limit(survey["clickOnly"], MAX_TESTED_CONTROLS, "kinds of custom control", rule_id):
        # A control with no key listener on itself or an ancestor needs no key press.
        if not control["hearsKeys"] or await _ignores_keys(page, control["number"], "Enter", "Space"):
            evidence = {"keys": ["Enter", "Space"], "look_alikes": control["alike"]}
            message = "This takes focus and acts on a click, but neither Enter nor Space does anything"
            page.findings.append(PendingFinding(rule_id, control["number"], message, evidence))


async def check_skip_links(page: SandboxedPage) -> None:
    """Report the skip links whose target is missing or hidden, unless a script handles them."""
    for link in await page.tab.call(CONTROLS, "cwac.controls.deadSkipLinks", returns=list[_SkipLink]):
        if not link["scripted"] or await _ignores_keys(page, link["number"], "Enter"):
            message = f"The target of this skip link {'is not displayed' if link['exists'] else 'does not exist'}"
            evidence = {"keys": ["Enter"], "href": link["href"]}
            page.findings.append(PendingFinding("skip-link-broken", link["number"], message, evidence))


async def _ignores_keys(page: SandboxedPage, ref: int, *keys: str) -> bool:
    """Return whether element `ref` takes focus and the page reacts to none of `keys`."""
    for key in keys:
        if not await page.tab.call(CONTROLS, "cwac.controls.watch", ref, returns=bool):
            return False
        await page.tab.press_key(key)
        if await page.tab.call(CONTROLS, "cwac.controls.reacted", returns=bool):
            return False
    return True
