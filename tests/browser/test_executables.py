import sys

import pytest

from cwac_mcp.browser import executables
from cwac_mcp.browser.executables import find_browser, find_full_browser
from cwac_mcp.model.errors import SetupError


@pytest.fixture
def install_program(tmp_path, monkeypatch):
    """A machine with no browser, and a function that puts a program on it."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path / "downloads"))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(executables, "HEADLESS_SHELLS", executables.HEADLESS_SHELLS[:2])
    monkeypatch.setattr(executables, "is_sandbox_restricted", lambda: False)

    def create_program(name, complete=True):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o755)
        if complete and name.startswith("downloads/"):
            (tmp_path / "downloads" / name.split("/")[1] / "INSTALLATION_COMPLETE").touch()
        return str(path)

    return create_program


def test_find_browser_prefers_headless_shell_and_find_full_browser_skips_it(install_program, monkeypatch):
    with pytest.raises(SetupError, match="doctor --install-browser"):
        find_browser(None)
    install_program("downloads/chromium-999/chrome-linux/chrome")
    newest = install_program("downloads/chromium-1260/chrome-linux-arm64/chrome")
    install_program("downloads/chromium-1300/chrome-linux64/chrome", complete=False)
    assert find_browser(None) == newest
    chrome = install_program("bin/google-chrome")
    assert find_browser(None) == chrome
    shell = install_program(
        "downloads/chromium_headless_shell-1260/chrome-headless-shell-linux64/chrome-headless-shell"
    )
    assert find_browser(None) == shell
    assert find_full_browser(None) == find_full_browser(shell) == chrome
    monkeypatch.setattr(executables, "is_sandbox_restricted", lambda: True)
    assert find_browser(None) == chrome
    assert install_program("bin/chromium-headless-shell") == find_browser(None)


@pytest.mark.parametrize(
    "name",
    [
        "chromium-1260/chrome-mac-arm64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing",
        "chromium-1260/chrome-win64/chrome.exe",
        "chromium_headless_shell-1260/chrome-headless-shell-mac-x64/chrome-headless-shell",
        "chromium_headless_shell-1260/chrome-headless-shell-win64/chrome-headless-shell.exe",
    ],
)
def test_find_browser_finds_playwright_downloads_of_other_systems(install_program, name):
    assert install_program(f"downloads/{name}") == find_browser(None)


def test_find_browser_normalizes_configured_path(install_program, tmp_path):
    program = install_program("Applications/BrowserOS.app/Contents/MacOS/BrowserOS")
    for typed in (program, f'"{program}" ', "~/Applications/BrowserOS.app"):
        assert find_browser(typed) == find_full_browser(typed) == program
    install_program("bin/chromium")
    with pytest.raises(SetupError, match="CWAC_BROWSER"):
        find_browser(str(tmp_path / "missing"))
