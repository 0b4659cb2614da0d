import sys

import pytest

from cwac_mcp.config.settings import Settings
from cwac_mcp.engines.cwac.checkout import list_unsupported_features, validate_checkout
from cwac_mcp.model.errors import SetupError
from cwac_mcp.model.plan import AuditOptions, Ignore, ScanPlan, Site
from tests.support.checkouts import BROWSER, DRIVER, FakeCheckout, write_program


@pytest.fixture(autouse=True)
def system(tmp_path, monkeypatch):
    """The directory of system executables, initially empty."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def load_checkout(path):
    return validate_checkout(Settings(cwac_path=path, cwac_python=sys.executable, cwac_browser=None))


def test_bundled_browser_and_driver_take_precedence_over_system(tmp_path, system):
    path = FakeCheckout(tmp_path).path
    write_program(system / "google-chrome", 3)
    pair = write_program(system / "chromium", 2), write_program(system / "chromedriver", 2)
    checkout = load_checkout(path)
    assert (checkout.browser, checkout.driver) == (path / BROWSER, path / DRIVER)
    (path / DRIVER).unlink()
    checkout = load_checkout(path)
    assert (checkout.browser, checkout.driver) == pair


def test_driver_for_another_platform_is_skipped(tmp_path):
    path = FakeCheckout(tmp_path).path
    (path / DRIVER).unlink()
    ours = write_program(path / "drivers/chromedriver_linux_x64", 1)
    write_program(path / "drivers/chromedriver_mac_arm64", 1).write_bytes(b"\xcf\xfa\xed\xfe\0")
    assert load_checkout(path).driver == ours


def test_configured_driver_location_is_used(tmp_path):
    path = FakeCheckout(tmp_path, chrome_driver_location="./mine/driver").path
    driver = write_program(path / "mine/driver", 1)
    assert load_checkout(path).driver == driver


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("cwac.py", None, "has no cwac.py"),
        ("config/config_default.json", "{", "config_default.json cannot be read"),
        ("config/config_default.json", '{"audit_plugins": {"axe_core_audit": true}}', "no audit_plugins that"),
        ("package.json", '{"dependencies": {"axe-core": "4"}}', "lacks its npm package axe-core.*npm install"),
        ("selenium.py", "raise ImportError('No module named selenium')", "No module named selenium.*pip install"),
        ("src/crawler.py", "syntax from a later Python", "SyntaxError.*3.12"),
        (DRIVER, None, "no chromedriver that works: none was found.*npm install"),
        (DRIVER, "\x7fELF\0", "does not start on this machine"),
        (DRIVER, "#!/bin/sh\necho no libnss3 >&2; exit 127", "no libnss3"),
        (DRIVER, "#!/bin/sh\necho ChromeDriver 99.0.1.2", r"needs Chrome 99 \(found: 1\b"),
    ],
)
def test_validate_checkout_rejects_broken_checkout_with_cause(tmp_path, file, content, message):
    path = FakeCheckout(tmp_path).path
    (path / file).parent.mkdir(exist_ok=True)
    if content is None:
        (path / file).unlink()
    else:
        (path / file).write_text(content)
    with pytest.raises(SetupError, match=message):
        load_checkout(path)


def test_validate_checkout_rejects_missing_path_or_python(tmp_path):
    with pytest.raises(SetupError, match="CWAC_PATH is not set"):
        validate_checkout(Settings())
    with pytest.raises(SetupError, match=r"\.venv.*does not start.*CWAC_PYTHON"):
        validate_checkout(Settings(cwac_path=FakeCheckout(tmp_path).path))


def test_list_unsupported_features(tmp_path):
    checkout = load_checkout(FakeCheckout(tmp_path, plugins=["axe_core_audit"]).path)
    plan = ScanPlan(audit_name="a", sites=(Site(url="http://a.test/"),), audits=("axe_core_audit",))
    assert list_unsupported_features(plan, checkout) == []
    assert list_unsupported_features(plan.model_copy(update={"audits": ("title_audit",)}), checkout) == ["title_audit"]
    changes = {
        "audits": ("axe_core_audit", "title_audit", "zoom_audit"),
        "options": AuditOptions(standard="wcag22aa", ignore=(Ignore(rule="label"),)),
        "sites": (Site(url="http://a.test/m%C4%81ori/", needs=("cookies",)),),
        "private_sites": False,
    }
    assert list_unsupported_features(plan.model_copy(update=changes), checkout) == [
        *("zoom_audit", "the standard wcag22aa", "ignore"),
        *("keeping off the private network", "logging in", "a URL with an encoded path"),
    ]
    bare = {"sites": (Site(url="http://a.test/?"),)}
    assert list_unsupported_features(plan.model_copy(update=bare), checkout) == ["a URL with a bare ? or ;"]
