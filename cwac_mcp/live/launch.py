"""Starting and stopping the user's live browser. It outlives the server, so its state is kept on disk."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import platformdirs
import psutil
from filelock import AsyncFileLock, BaseAsyncFileLock
from pydantic import BaseModel, ValidationError

from cwac_mcp.browser.executables import find_full_browser, is_root
from cwac_mcp.config.settings import Settings
from cwac_mcp.files import write_atomically
from cwac_mcp.live.cdp import BLANK_URL, CdpConnection, CdpEndpoint, open_connection, parse_page_url
from cwac_mcp.live.devtools import STORE_URL, find_newest_extension, list_user_data_directories
from cwac_mcp.live.replies import BrowserStarted, BrowserStopped
from cwac_mcp.model.errors import CwacError, InvalidInputError, PageError, SetupError

DEFAULT_PORT = 9222
START_TIMEOUT_SECONDS = 45
"""For the browser and its first page together. Common MCP clients time out at 60."""
MIN_NAVIGATION_SECONDS = 2
MAX_NAVIGATION_SECONDS = 30
STOP_TIMEOUT_SECONDS = 15
FLAGS = (
    *("--no-first-run", "--no-default-browser-check", "--hide-crash-restore-bubble", "--window-size=1440,900"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    # A debugging pipe sets navigator.webdriver, and some identity providers then refuse to log the user in.
    "--disable-blink-features=AutomationControlled",
    "--restore-last-session",  # Keeps session cookies, and so logins, across restarts.
)


class UserBrowser(BaseModel):
    """The schema of running.json."""

    pid: int
    """The relay's process id. The relay is the parent of the browser."""
    created: float
    socket_url: str
    """Its path is new for each run of a browser."""
    executable: str
    headless: bool
    extension_version: str | None

    @property
    def endpoint(self) -> CdpEndpoint:
        return CdpEndpoint.parse(self.socket_url)

    def list_processes(self) -> list[psutil.Process]:
        """Return the relay and its descendants, or an empty list if `pid` now belongs to another program."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(process.create_time() - self.created) < 2:
                return _filter_running([process, *process.children(recursive=True)])
        return []


def _get_state_directory() -> Path:
    """Return the directory of the profile. It holds logins, so it is outside the shareable output directory."""
    return platformdirs.user_data_path("cwac-mcp", appauthor=False) / "browser"


def find_running_browser() -> UserBrowser | None:
    try:
        running = UserBrowser.model_validate_json((_get_state_directory() / "running.json").read_bytes())
    except FileNotFoundError, ValidationError:
        return None
    return running if running.list_processes() else None


async def start_browser(settings: Settings, url: str | None, port: int, *, headless: bool) -> BrowserStarted:
    """Start the browser with its debugging endpoint on `port` unless it is running, and open `url` in a new tab."""
    address = parse_page_url(url) if url else BLANK_URL
    deadline = anyio.current_time() + START_TIMEOUT_SECONDS
    async with _lock_state_directory():
        existing = find_running_browser()
        if existing and existing.headless != headless:
            raise InvalidInputError(f"The browser is running with headless {not headless}. Call axe_browser_stop.")
        running = existing or await _launch_browser(find_full_browser(settings.cwac_browser), port, headless, deadline)
        load_error = None
        if url or not existing:
            load_error = await _open_tab(running.endpoint, address, deadline, close_blank_tabs=not existing)
    advice = f"The page did not load ({load_error}). " if load_error else ""
    advice += "Ask the user to log in and open the page, then call analyze with this cdpEndpoint."
    if running.extension_version:
        advice += " The axe DevTools extension was found, so axe_panel_scan can be used too."
    else:
        advice += f" The axe DevTools extension was not found; only axe_panel_scan needs it ({STORE_URL})."
    return BrowserStarted(
        cdpEndpoint=running.endpoint.url,
        browser=running.executable,
        profile=str(_get_state_directory() / "profile"),
        alreadyRunning=existing is not None,
        extensionFound=running.extension_version is not None,
        extensionVersion=running.extension_version,
        message=advice,
    )


async def stop_browser() -> BrowserStopped:
    async with _lock_state_directory():
        running = find_running_browser()
        if running is None:
            return BrowserStopped(stopped=False, message="No browser that axe_browser_start opened is running.")
        processes = running.list_processes()
        with anyio.move_on_after(STOP_TIMEOUT_SECONDS), suppress(CwacError):
            if await running.endpoint.fetch_socket_url() == running.socket_url:
                with suppress(CwacError):  # It may exit before it replies.
                    async with open_connection(running.endpoint) as connection:
                        await connection.send("Browser.close")  # A clean exit writes the cookies to disk.
                while _filter_running(processes):
                    await anyio.sleep(0.05)
        await _kill_processes(processes + running.list_processes())
        (_get_state_directory() / "running.json").unlink()
    return BrowserStopped(stopped=True, message="The browser has ended. Its profile keeps the logins for next time.")


def _lock_state_directory() -> BaseAsyncFileLock:
    _get_state_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    return AsyncFileLock(_get_state_directory() / "lock")


async def _launch_browser(executable: str, port: int, headless: bool, deadline: float) -> UserBrowser:
    if sys.platform == "linux" and not (headless or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise SetupError(
            "No display is available: pass DISPLAY or WAYLAND_DISPLAY to the server, or set headless to true."
        )
    profile, log_path = _get_state_directory() / "profile", _get_state_directory() / "browser.log"
    # -P: the working directory is the user's project, and nothing is to be imported from it.
    relay = [sys.executable, "-P", "-m", "cwac_mcp.live.relay", str(_find_free_port(port))]
    flags = [*FLAGS, f"--user-data-dir={profile}"]
    shutil.rmtree(profile / "Default" / "Sessions", ignore_errors=True)  # Restore cookies, but not tabs.
    installed = find_newest_extension([profile])
    extension = installed or find_newest_extension(list_user_data_directories())
    copy = _copy_extension(extension) if extension and not installed else None
    optional_flags = {
        "--headless": headless,
        "--no-sandbox": is_root(),
        "--auto-open-devtools-for-tabs": extension,
        f"--load-extension={copy}": copy,
    }
    with log_path.open("wb") as output:
        child = psutil.Popen(
            [*relay, executable, *flags, *(flag for flag, is_set in optional_flags.items() if is_set), BLANK_URL],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
            | getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    try:
        running = UserBrowser(
            pid=child.pid,
            created=child.create_time(),
            socket_url=await _wait_for_socket_url(child, log_path, deadline),
            executable=executable,
            headless=headless,
            extension_version=extension.name.partition("_")[0] if extension else None,
        )
        write_atomically(_get_state_directory() / "running.json", running.model_dump_json().encode())
        if copy:
            async with open_connection(running.endpoint) as connection:
                await _load_extension(connection, copy)
    except BaseException:
        with suppress(psutil.Error):
            await _kill_processes([child, *child.children(recursive=True)])
        raise
    return running


def _find_free_port(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise InvalidInputError(
            f"Port {port} is in use or not permitted ({os.strerror(error.errno or 0)}). Pass another `port`, or 0 "
            f"for any free one. If a browser has that port, pass cdpEndpoint http://127.0.0.1:{port} to analyze."
        ) from None


def _copy_extension(source: Path) -> Path:
    """Return a copy of the extension at `source`. Loading it changes `_metadata`, which its own browser checks."""
    copy = _get_state_directory() / "extension"
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(source, copy, ignore=shutil.ignore_patterns("_metadata"))


async def _wait_for_socket_url(child: psutil.Popen, log_path: Path, deadline: float) -> str:
    """Return the WebSocket URL that the relay writes to `log_path`. An open port might be another program's."""
    with anyio.CancelScope(deadline=deadline):
        while child.poll() is None:
            if match := re.search(rb"DevTools listening on (ws://127\.0\.0\.1:\S+)\s", log_path.read_bytes()):
                return match[1].decode()
            await anyio.sleep(0.05)
    log_tail = log_path.read_text(encoding="utf-8", errors="replace")[-600:]
    raise SetupError(f"The browser did not open its debugging port. Run: cwac-mcp doctor --full\n{log_tail}")


async def _load_extension(connection: CdpConnection, directory: Path) -> None:
    """Load the extension in `directory` through CDP, since branded Chrome ignores --load-extension."""
    with suppress(PageError):
        loaded = (await connection.send("Extensions.getExtensions"))["extensions"]
        if any(Path(extension["path"]) == directory.resolve() for extension in loaded):
            return
    with suppress(PageError):
        await connection.send("Extensions.loadUnpacked", path=str(directory))


async def _open_tab(endpoint: CdpEndpoint, url: str, deadline: float, *, close_blank_tabs: bool) -> str | None:
    """Open `url` in a new tab, so that its DevTools has the extension. Return the navigation error, or None."""
    load_error = None
    async with open_connection(endpoint) as connection:
        tab = (await connection.send("Target.createTarget", url=BLANK_URL))["targetId"]
        timeout = min(max(deadline - anyio.current_time(), MIN_NAVIGATION_SECONDS), MAX_NAVIGATION_SECONDS)
        with anyio.move_on_after(timeout):  # A page may be waiting for the user, as with a password prompt.
            load_error = (await connection.send("Page.navigate", tab, url=url)).get("errorText")
            while not load_error and url != BLANK_URL and tab in await _list_blank_tabs(endpoint):
                await anyio.sleep(0.05)
        for blank in await _list_blank_tabs(endpoint) - {tab} if close_blank_tabs else ():
            await connection.send("Target.closeTarget", targetId=blank)
    return load_error


async def _list_blank_tabs(endpoint: CdpEndpoint) -> set[str]:
    targets = await endpoint.list_targets()
    return {target.id for target in targets if target.type == "page" and target.url in (BLANK_URL, "")}


def _filter_running(processes: list[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


async def _kill_processes(processes: list[psutil.Process]) -> None:
    for process in _filter_running(processes):
        with suppress(psutil.Error):
            process.kill()
    with anyio.move_on_after(5, shield=True):
        while _filter_running(processes):
            await anyio.sleep(0.05)
    psutil.wait_procs(processes, timeout=0)  # Reaps the relay if it is our child.
