"""Checks that a browser starts, and installs one if none does."""

import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

import anyio

from cwac_mcp.browser import executables
from cwac_mcp.browser.executables import BrowserError, find_browser, find_full_browser, is_root, is_sandbox_restricted
from cwac_mcp.browser.process import BrowserProcess
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import SetupError

# The first that is on PATH is used. Values: its install arguments, headless shell package and full browser package.
PACKAGE_MANAGERS: dict[str, tuple[str, str | None, str]] = {
    "apt-get": ("install --yes --no-install-recommends", "chromium-headless-shell", "chromium"),
    "dnf": ("install --assumeyes", "chromium-headless", "chromium"),
    "zypper": ("--non-interactive install", None, "chromium"),
    "pacman": ("--sync --needed --noconfirm", None, "chromium"),
    "brew": ("install --cask", None, "google-chrome"),
    "winget": ("install --exact --id", None, "Google.Chrome"),
}
SANDBOX_ADVICE = (
    "This system does not let it make a sandbox, without which a scanned page could attack this machine. Install "
    "Google Chrome or the system's Chromium; in a container, allow user namespaces (see docs/clients.md)."
)


async def check_browser(settings: Settings, *, full: bool = False) -> str:
    """Launch the browser that would be used, and return its path and version. Raises SetupError if it fails."""
    executable = (find_full_browser if full else find_browser)(settings.cwac_browser)
    try:
        process = await BrowserProcess.launch(executable, 0)
    except BrowserError as error:
        if not is_root() and (is_sandbox_restricted() or "sandboxing failed" in error.output.lower()):
            raise BrowserError(f"{error.cause} {SANDBOX_ADVICE}") from None
        if settings.cwac_browser and executable == find_browser(settings.cwac_browser):  # Installing would not help.
            raise BrowserError(f"{error.cause} Correct CWAC_BROWSER, or unset it.", output=error.output) from None
        command = executables.FULL_INSTALL_COMMAND if full else executables.INSTALL_COMMAND
        raise BrowserError(error.cause, command, error.output) from None
    await process.close()
    return f"{executable} (version {process.browser.version})"


async def install_browser(settings: Settings, report_progress: Callable[[str], None], *, full: bool = False) -> str:
    """Run install commands until `check_browser` succeeds, and return its result."""
    commands = _iterate_install_commands(full)
    while True:
        try:
            return await check_browser(settings, full=full)
        except BrowserError as error:
            if settings.cwac_browser and not full:
                raise SetupError(f"Nothing was installed, because CWAC_BROWSER chooses the browser. {error}") from None
            cause = error.cause
        for command in commands:
            report_progress(f"Running: {shlex.join(command)}")
            # Its output goes to stderr, since stdout may be JSON.
            if (await anyio.run_process(command, stdin=None, stdout=2, stderr=None, check=False)).returncode == 0:
                break
        else:
            raise SetupError(
                "No browser could be installed. Run one of the commands above with the rights or network that it "
                f"needs, or install Chrome, Edge or Chromium yourself. {cause}"
            )


def _iterate_install_commands(full: bool) -> Iterator[list[str]]:
    playwright = [sys.executable, "-m", "playwright"]
    sudo = []
    if sys.platform == "linux" and not is_root() and shutil.which("sudo"):
        sudo = ["sudo"] if sys.stdin.isatty() else ["sudo", "--non-interactive"]
    if not is_sandbox_restricted():
        yield [*playwright, "install", "chromium", "--no-shell" if full else "--only-shell"]
    manager = next(filter(shutil.which, PACKAGE_MANAGERS), None)
    if manager == "apt-get":
        with suppress(BrowserError):  # A browser that is installed and does not start may lack libraries.
            (find_full_browser if full else find_browser)(None)
            yield [*sudo, *playwright, "install-deps", "chromium"]
        yield [*sudo, manager, "update"]
    if manager:
        install, shell, browser = PACKAGE_MANAGERS[manager]
        for package in filter(None, [browser] if full else [shell, browser]):
            yield [*sudo, manager, *install.split(), package]
