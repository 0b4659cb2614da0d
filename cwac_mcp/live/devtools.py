"""Finding the axe DevTools extension in the user's browsers, and driving and reading its panel through DevTools."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, TypeForm
from urllib.parse import unquote

import anyio
import platformdirs
from pydantic import TypeAdapter

from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.live.cdp import CdpConnection, CdpEndpoint, CdpTarget, strip_userinfo
from cwac_mcp.model.errors import PageError, PageTimeoutError, SetupError

TOTAL_LABELS = {
    "total": "total issues",
    "automatic": "automatic issues",
    "guided": "guided issues",
    "manual": "manual issues",
    **{impact: impact for impact in ("critical", "serious", "moderate", "minor")},
}
NUMBER = r"\d+(?:[,.' ]\d{3})*"
"""The thousands separator depends on the browser's locale."""
GROUP = re.compile(rf"^(?P<title>[^\n]*[a-z][^\n]*?)\s+\(?(?P<count>{NUMBER})\)?$", re.MULTILINE)
NOT_A_RULE = re.compile(
    rf"({'|'.join(TOTAL_LABELS.values())}|(needs )?review( issues)?|best practices?|all issues)\b:?( \S+)?$"
    r"|test url|wcag |axe-core|section$|https?://|file://",
    re.IGNORECASE,
)
ScanType = Literal["full", "partial"]

DEVTOOLS_SCRIPT = Script.from_sibling(__file__, "devtools.js")
POLL_SECONDS = 0.2
MAX_PANEL_POLLS = 40
"""A count and not a timeout, so that a busy DevTools gets more time to register the panel."""
NEW_SCAN_BUTTON = "^start new scan"
RERUN_BUTTON = "^re-?run scan"
CONFIRM_BUTTON = "^scan$"
SCAN_BUTTONS: dict[ScanType, list[str]] = {
    "full": ["^scan full page", "^full page scan", "^scan all of my page"],
    "partial": ["^partial page scan", "^scan partial page", "^scan part of my page"],
}
EXTENSION_ID = "lhdoppojpmngadmnindnejefpokejbdd"
STORE_URL = f"https://chromewebstore.google.com/detail/{EXTENSION_ID}"
NO_EXTENSION = (
    f"The axe DevTools extension has no panel in this browser. Install it there from {STORE_URL}, then close and open "
    "DevTools. `analyze` with cdpEndpoint {endpoint} can audit the same tab now, without it."
)

_ON_LINUX = ("google-chrome*", "chromium", "microsoft-edge*", "BraveSoftware/*", "browser-os", "browseros", "vivaldi")
_IN_LINUX_SANDBOXES = ("snap/chromium/common/chromium", ".var/app/*/config/*")
_ON_MAC = ("Google/Chrome*", "Chromium", "Microsoft Edge*", "BraveSoftware/*", "BrowserOS", "Vivaldi", "Arc/User Data")
_ON_WINDOWS = ("Google/Chrome*", "Chromium", "Microsoft/Edge*", "BraveSoftware/*", "BrowserOS/*", "Vivaldi")


@dataclass(frozen=True)
class PanelResults:
    totals: dict[str, int]
    test_url: str
    standard: str | None
    best_practices: bool
    axe_version: str | None
    groups: dict[str, int]
    """The issue count by rule title."""

    def matches_url(self, url: str) -> bool:
        """Return whether these results are for `url`. The panel may truncate a URL or omit its fragment."""
        shown, url = unquote(self.test_url), unquote(strip_userinfo(url))
        if shown.endswith(("…", "...")):
            return url.startswith(shown.rstrip("…."))
        return shown.rstrip("/") in (url.rstrip("/"), url.partition("#")[0].rstrip("/"))


def _parse_number(text: str) -> int:
    return int(re.sub(r"\D", "", text))


def parse_panel_text(text: str) -> PanelResults | None:
    """Return the results in `text`, or None if any total is missing. A missing total is not zero."""
    text = "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
    url = re.search(r"^Test URL:?\s+(\S+)", text, re.IGNORECASE | re.MULTILINE)
    totals = {}
    for name, label in TOTAL_LABELS.items():
        if match := re.search(rf"(?<!\S){label}:?\s+\(?({NUMBER})\)?(?!\S)", text, re.IGNORECASE):
            totals[name] = _parse_number(match[1])
    best_practices = re.search(r"Best Practices:\s*(ON|OFF)\b", text, re.IGNORECASE)
    if not url or not best_practices or totals.keys() != TOTAL_LABELS.keys():
        return None
    standard = re.search(r"\bWCAG (2)(?:\.0|\.(\d))? (A{1,3})\b", text)
    version = re.search(r"axe-core:?\s+v?(\d+\.\d+\.\d+)", text)
    groups = [group for group in GROUP.finditer(text, url.end()) if not NOT_A_RULE.match(group["title"])]
    return PanelResults(
        totals=totals,
        test_url=strip_userinfo(url[1]),
        standard=f"wcag{''.join(standard.groups('')).lower()}" if standard else None,
        best_practices=best_practices[1].upper() == "ON",
        axe_version=version[1] if version else None,
        groups={group["title"]: _parse_number(group["count"]) for group in groups},
    )


class _PanelState(TypedDict):
    text: str
    busy: bool
    cleared: NotRequired[bool]
    """Whether the previous results have left the panel since the last button press."""


class PanelDriver:
    def __init__(self, endpoint: CdpEndpoint, connection: CdpConnection, tab: CdpTarget) -> None:
        self._endpoint = endpoint
        self._connection = connection
        self._tab = tab
        self._activity = "waiting for DevTools to open"
        self._panel_missing = False

    async def run_scan(self, scan_type: ScanType, deadline: float) -> PanelResults:
        """Run a scan of `scan_type` in the panel. `deadline` is an `anyio.current_time()` value."""
        with anyio.CancelScope(deadline=deadline):
            await self._close_welcome_tabs()
            panel = await self._show_panel(await self._find_frontend())
            await self._close_welcome_tabs()
            await self._start_scan(panel, scan_type)
            return await self._wait_for_results(panel, scan_type)
        if self._panel_missing:
            raise SetupError(NO_EXTENSION.format(endpoint=self._endpoint.url))
        raise PageTimeoutError(
            f"No results were read: timed out {self._activity}. Check whether the panel shows "
            f"a prompt, or raise timeoutMs. `analyze` with cdpEndpoint {self._endpoint.url} can audit the tab now."
        )

    async def _close_welcome_tabs(self) -> None:
        """Close the extension's welcome tabs, which a new profile opens in front of the user's tab."""
        for target in await self._endpoint.list_targets():
            if target.type == "page" and target.is_welcome_page and target.id != self._tab.id:
                await self._connection.send("Target.closeTarget", targetId=target.id)
        await self._connection.send("Target.activateTarget", targetId=self._tab.id)

    async def _find_frontend(self) -> str:
        """Open DevTools for the tab, and return the target id of its frontend."""
        try:
            await self._connection.send("Target.openDevTools", targetId=self._tab.id)
        except PageError:
            self._activity = "waiting for DevTools, which this browser cannot be told to open: press F12 in the tab"
        while True:
            for target in await self._endpoint.list_targets():
                is_frontend = target.url.startswith("devtools://")
                if is_frontend and await self._call_script(target.id, "inspectedTab", returns=str) == self._tab.id:
                    return target.id
            await anyio.sleep(POLL_SECONDS)

    async def _show_panel(self, frontend: str) -> str:
        """Show the extension's panel in the DevTools target `frontend`, and return the panel's target id."""
        for _ in range(MAX_PANEL_POLLS):
            if extension := await self._call_script(frontend, "showPanel", EXTENSION_ID, returns=str):
                break
            self._panel_missing = True
            await anyio.sleep(POLL_SECONDS)
        else:
            raise SetupError(NO_EXTENSION.format(endpoint=self._endpoint.url))
        self._panel_missing, self._activity = False, "waiting for the panel to load"
        while True:
            for target in await self._endpoint.list_targets():
                if f"://{extension}/" in target.url and "/panel.html" in target.url and target.parent_id == frontend:
                    return target.id
            await anyio.sleep(POLL_SECONDS)
            await self._call_script(frontend, "showPanel", EXTENSION_ID, returns=str)

    async def _start_scan(self, panel: str, scan_type: ScanType) -> None:
        """Press the button for `scan_type`. Re-run is the last choice, because it repeats the previous scope."""
        self._activity = f"looking for the panel's button for a {scan_type} scan"
        labels = [*SCAN_BUTTONS[scan_type], NEW_SCAN_BUTTON, *([RERUN_BUTTON] if scan_type == "full" else [])]
        while (pressed := await self._call_script(panel, "press", labels, returns=str)) in (None, NEW_SCAN_BUTTON):
            if pressed:
                labels = SCAN_BUTTONS[scan_type]
            await anyio.sleep(POLL_SECONDS)

    async def _wait_for_results(self, panel: str, scan_type: ScanType) -> PanelResults:
        """Return the results once the previous ones are cleared and two consecutive reads are equal."""
        self._activity = "waiting for the panel's scan to end"
        previous, needs_confirmation = None, scan_type == "partial"
        while True:
            await anyio.sleep(POLL_SECONDS)
            state = await self._call_script(panel, "read", returns=_PanelState)
            results = None
            if state and state.get("cleared") and not state["busy"] and TOTAL_LABELS["total"] in state["text"].lower():
                self._activity = "waiting for the panel's results to be readable"
                results = parse_panel_text(state["text"])
            elif needs_confirmation:
                needs_confirmation = not await self._call_script(panel, "press", [CONFIRM_BUTTON], returns=str)
            if results and results == previous:
                return results
            previous = results

    async def _call_script[T](self, target_id: str, function: str, *args: object, returns: TypeForm[T]) -> T | None:
        """Call `function` of devtools.js in `target_id`. Return None if it has no result, or is still loading."""
        expression = f"{DEVTOOLS_SCRIPT.source}.{function}(...{json.dumps(args)})"
        with suppress(PageError):
            if (value := await self._connection.evaluate(target_id, expression)) is not None:
                return TypeAdapter[T](returns).validate_python(value)
        return None


def list_user_data_directories(platform: str = sys.platform) -> list[Path]:
    if platform == "darwin":
        globs = [(Path.home() / "Library" / "Application Support", pattern) for pattern in _ON_MAC]
    elif platform == "win32":
        local = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")
        globs = [(local, f"{pattern}/User Data") for pattern in _ON_WINDOWS]
    else:
        globs = [(platformdirs.user_config_path(), pattern) for pattern in _ON_LINUX]
        globs += [(Path.home(), pattern) for pattern in _IN_LINUX_SANDBOXES]
    return [directory for root, pattern in globs for directory in root.glob(pattern)]


def find_newest_extension(directories: Iterable[Path]) -> Path | None:
    """Return the directory of the extension's newest version, such as `4.113.2_0`, in any of `directories`."""
    pattern = f"*/Extensions/{EXTENSION_ID}/*/manifest.json"
    versions = [manifest.parent for directory in directories for manifest in directory.glob(pattern)]
    return max(versions, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)], default=None)
