import pytest

from cwac_mcp.live.devtools import EXTENSION_ID, find_newest_extension, list_user_data_directories


@pytest.mark.parametrize(
    ("platform", "older", "newer"),
    [
        ("linux", ".config/google-chrome", "snap/chromium/common/chromium"),
        ("darwin", "Library/Application Support/Google/Chrome", "Library/Application Support/BrowserOS"),
        ("win32", "AppData/Local/Google/Chrome/User Data", "AppData/Local/Microsoft/Edge/User Data"),
    ],
)
def test_find_newest_extension_searches_all_profiles(platform, older, newer, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    assert find_newest_extension(list_user_data_directories(platform)) is None
    for directory, profile, version in [(older, "Default", "4.99.0_0"), (newer, "Profile 2", "4.113.2_1")]:
        extension = tmp_path / directory / profile / "Extensions" / EXTENSION_ID / version
        extension.mkdir(parents=True)
        (extension / "manifest.json").write_text("{}")
        assert find_newest_extension(list_user_data_directories(platform)) == extension
