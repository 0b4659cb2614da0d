"""Finds the executable of a Chromium-family browser, without starting it."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import platformdirs

from cwac_mcp.model.errors import SetupError

INSTALL_COMMAND = "cwac-mcp doctor --install-browser"
FULL_INSTALL_COMMAND = f"{INSTALL_COMMAND} --full"

HEADLESS_SHELLS = ("chromium-headless-shell", "chrome-headless-shell", "/usr/lib64/chromium-browser/headless_shell")
BROWSER_COMMANDS = (
    *("google-chrome", "google-chrome-stable", "microsoft-edge", "microsoft-edge-stable"),
    *("chromium", "chromium-browser", "browseros"),
)
MAC_APPS = ("Google Chrome", "Microsoft Edge", "Chromium", "BrowserOS")
WINDOWS_PROGRAMS = (
    "Google/Chrome/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
    "Chromium/Application/chrome.exe",
    "BrowserOS/BrowserOS/Application/chrome.exe",
)
# Relative to a Playwright download. The wildcards match each system and architecture.
SHELL_PATTERNS = ("chrome-*/chrome-headless-shell", "chrome-*/chrome-headless-shell.exe", "chrome-*/headless_shell")
BROWSER_PATTERNS = ("chrome-*/chrome", "chrome-*/chrome.exe", "chrome-*/*.app/Contents/MacOS/*")
APPARMOR_SETTING_PATH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class BrowserError(SetupError):
    """No browser was found, or one did not start. The message adds `install_command` and the browser's `output`."""

    def __init__(self, cause: str, install_command: str = "", output: str = "") -> None:
        super().__init__(f"{cause}{install_command and ' Run: '}{install_command}\n{output}".rstrip())
        self.cause, self.output = cause, output


def find_browser(configured_path: str | None) -> str:
    """Return the path of the fastest browser for headless work, or `configured_path`, the CWAC_BROWSER setting."""
    if configured_path:
        return _resolve_configured_path(configured_path)
    candidates = chain(_iterate_headless_shells(), _iterate_full_browsers())
    return _find_executable(candidates, "No Chromium-family browser was found.", INSTALL_COMMAND)


def find_full_browser(configured_path: str | None) -> str:
    """Return the path of a browser that has windows and extensions: `configured_path`, unless it is headless."""
    if configured_path and "headless" not in Path(path := _resolve_configured_path(configured_path)).name:
        return path
    cause = "No Chrome, Edge, Chromium or BrowserOS was found."
    return _find_executable(_iterate_full_browsers(), cause, FULL_INSTALL_COMMAND)


def is_root() -> bool:
    """Return whether the user is root, who cannot use Chromium's sandbox."""
    return hasattr(os, "geteuid") and os.geteuid() == 0


def is_sandbox_restricted() -> bool:
    """Return whether AppArmor lets only packaged browsers create a sandbox, as on Ubuntu."""
    return not is_root() and APPARMOR_SETTING_PATH.is_file() and APPARMOR_SETTING_PATH.read_bytes().strip() == b"1"


def _resolve_configured_path(configured_path: str) -> str:
    path = Path(configured_path.strip().strip('"')).expanduser()
    if path.suffix == ".app":
        path = path / "Contents" / "MacOS" / path.stem
    cause = f"No program at {configured_path!r}, which CWAC_BROWSER names, was found. Correct the setting, or unset it."
    return _find_executable([path], cause)


def _find_executable(candidates: Iterable[Path | str], cause: str, install_command: str = "") -> str:
    for candidate in candidates:
        if path := shutil.which(str(candidate)):
            return str(Path(path).absolute())
    raise BrowserError(cause, install_command)


def _iterate_headless_shells() -> Iterator[Path | str]:
    """Yield the system's shells first, which have their libraries. A shell is a quarter faster than a full browser."""
    yield from HEADLESS_SHELLS
    if is_sandbox_restricted():
        yield from BROWSER_COMMANDS
    yield from _iterate_downloads("chromium_headless_shell", SHELL_PATTERNS)


def _iterate_full_browsers() -> Iterator[Path | str]:
    if sys.platform == "darwin":
        for app in MAC_APPS:
            for directory in (Path("/Applications"), Path.home() / "Applications"):
                yield directory / f"{app}.app" / "Contents" / "MacOS" / app
    elif sys.platform == "win32":
        roots = list(filter(None, map(os.environ.get, ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA"))))
        yield from (Path(root, program) for program in WINDOWS_PROGRAMS for root in roots)
    yield from BROWSER_COMMANDS
    yield from _iterate_downloads("chromium", BROWSER_PATTERNS)


def _iterate_downloads(name: str, patterns: tuple[str, ...]) -> Iterator[Path]:
    """Yield the files that match `patterns` in Playwright's finished downloads of `name`, newest first."""
    markers = _get_download_directory().glob(f"{name}-[0-9]*/INSTALLATION_COMPLETE")
    for marker in sorted(markers, key=lambda path: (len(path.parent.name), path.parent.name), reverse=True):
        for pattern in patterns:
            yield from marker.parent.glob(pattern)


def _get_download_directory() -> Path:
    configured_path = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    if configured_path == "0" and (spec := find_spec("playwright")) and spec.origin:
        return Path(spec.origin).parent / "driver" / "package" / ".local-browsers"
    return Path(configured_path) if configured_path else platformdirs.user_cache_path() / "ms-playwright"
