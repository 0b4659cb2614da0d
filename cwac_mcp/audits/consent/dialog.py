"""Finding the modal or consent banner that a page shows, and counting it once for its site."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypedDict

import anyio

from cwac_mcp.audits.elements import ELEMENTS, expose_closed_roots
from cwac_mcp.browser.frames import FrameWalker
from cwac_mcp.browser.isolated_world import VENDOR_DIRECTORY, IsolatedWorld, Script
from cwac_mcp.browser.tab import SETTLE, Tab
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.page import PageResult
from cwac_mcp.results.formats import TARGET_SEPARATOR

DOM = Script.from_sibling(__file__, "dom.js")
PROBE = Script.from_sibling(__file__, "probe.js", DOM)
_MODULE_SHIM = Script.from_sibling(__file__, "module_shim.js")
_HEURISTICS = Script(VENDOR_DIRECTORY / "autoconsent" / "heuristics.cjs.js", dependencies=(_MODULE_SHIM,))
CONTROLS = Script.from_sibling(__file__, "controls.js", SETTLE, PROBE, _HEURISTICS)
PAGE = Script.from_sibling(__file__, "page.js", ELEMENTS, PROBE)
FRAME_TIMEOUT_SECONDS = 5
MAX_FRAMES = 3


class _Candidate(TypedDict):
    selector: str
    frameCount: int
    isModal: bool
    isBlocking: bool


class PageProbe(TypedDict):
    wasClicked: bool
    """Whether the document has had a real click, as from a `before` step."""
    hasChangedRoute: bool
    """Whether the document's URL has changed since it loaded."""
    isPageDisabled: bool
    """Whether the main content is inert or hidden from assistive technology."""
    mayHaveClosedLayer: bool
    candidates: list[_Candidate]


class _Content(TypedDict):
    kinds: frozenset[str]
    isConsent: bool
    mentionsCookies: bool
    signature: str


@dataclass(frozen=True)
class DialogPart:
    """The part of a dialog that is in one document: the page's or a frame's."""

    world: IsolatedWorld
    index: int | None
    """The index of the candidate in the page's last probe, or None for the whole of a frame."""
    content: _Content


@dataclass(frozen=True)
class Dialog:
    """An open dialog. It is valid until the next `probe_page`."""

    selector: str
    """Matches the dialog, or its outermost shadow host."""
    is_blocking: bool
    """Whether it covers or disables the whole page."""
    parts: tuple[DialogPart, ...]

    @property
    def key(self) -> str:
        """A digest of its elements and text, which is the same on every page that shows it."""
        signature = "".join(part.content["signature"] for part in self.parts)
        return hashlib.blake2b(signature.encode(), digest_size=6).hexdigest()

    @property
    def is_consent(self) -> bool:
        return any(part.content["isConsent"] for part in self.parts)

    @property
    def is_about_cookies(self) -> bool:
        return self.is_consent and any(part.content["mentionsCookies"] for part in self.parts)

    @property
    def control_kinds(self) -> frozenset[str]:
        return frozenset().union(*(part.content["kinds"] for part in self.parts))

    async def call_predicate(self, script: Script, function: str, *args: object) -> bool:
        """Call the predicate `function` in the page, with the dialog's index before `args`."""
        return await self.parts[0].world.call(script, function, self.parts[0].index, *args, returns=bool)

    async def hide(self) -> None:
        """Hide the dialog and enable the page behind it, with no event that the page could treat as an answer."""
        await self.parts[0].world.call(PAGE, "cwac.dialogPage.hideDialog", self.parts[0].index)

    async def get_targets(self) -> frozenset[str]:
        part = self.parts[0]
        return await part.world.call(PAGE, "cwac.dialogPage.getTargets", part.index, returns=frozenset[str])

    async def may_contain(self, target: str) -> bool:
        """Return whether `target`, from an earlier load, names an element of the dialog or no element at all."""
        return bool(target) and await self.call_predicate(PAGE, "cwac.dialogPage.mayContain", target)


def is_inside(target: str, dialog_targets: Collection[str]) -> bool:
    """Return whether `target`, or a frame on the path to it, is one of `dialog_targets`."""
    prefixes = accumulate(target.split(TARGET_SEPARATOR), lambda outer, inner: f"{outer}{TARGET_SEPARATOR}{inner}")
    return any(prefix in dialog_targets for prefix in prefixes)


async def probe_page(tab: Tab) -> tuple[Dialog | None, PageProbe]:
    """Return the topmost modal or consent banner of `tab`, and the page's state. With no candidate it is one call."""
    probe = await tab.call(PROBE, "cwac.dialogProbe.probe", returns=PageProbe)
    if probe["mayHaveClosedLayer"]:
        await expose_closed_roots(await tab.get_world())
        probe = await tab.call(PROBE, "cwac.dialogProbe.probe", returns=PageProbe)
    return await _choose_dialog(tab, probe["candidates"]), probe


async def _choose_dialog(tab: Tab, candidates: list[_Candidate]) -> Dialog | None:
    """Return the first of `candidates` that is modal or asks for consent."""
    world = await tab.get_world()
    for index, candidate in enumerate(candidates):
        parts = [await _read_part(world, index)]
        for frame_index in range(min(candidate["frameCount"], MAX_FRAMES)):
            with anyio.move_on_after(FRAME_TIMEOUT_SECONDS), suppress(PageError):
                walker = FrameWalker(tab, FRAME_TIMEOUT_SECONDS / 2)
                frame = await walker.enter_frame(world, f"cwac.dialogProbe.getFrames({index})[{frame_index}]")
                parts.append(await _read_part(frame, None))
        dialog = Dialog(candidate["selector"], candidate["isBlocking"], tuple(parts))
        if dialog.is_consent or candidate["isModal"]:
            return dialog
    return None


async def _read_part(world: IsolatedWorld, index: int | None) -> DialogPart:
    content = await world.call(CONTROLS, "cwac.dialogControls.readContent", index, returns=_Content)
    return DialogPart(world, index, content)


def drop_known_dialogs(result: PageResult, known_keys: Collection[str]) -> tuple[PageResult, list[str]]:
    """Return `result` without the reports of the dialogs in `known_keys`, and the keys of the dialogs that it adds.

    A dialog on which an audit failed is not added, so that a later page audits it again.
    """
    if result.outcome != "audited":
        return result, []
    reports = [report for report in result.reports if not report.dialog or report.dialog not in known_keys]
    failed_keys = {report.dialog for report in reports if not report.ran}
    new_keys = {report.dialog for report in reports if report.dialog} - failed_keys
    return replace(result, reports=reports), sorted(new_keys)
