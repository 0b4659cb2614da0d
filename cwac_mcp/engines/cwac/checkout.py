"""Validates an installed CWAC, with its Python, browser and chromedriver, and checks that it supports a plan."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from cwac_mcp.browser.executables import BROWSER_COMMANDS, find_full_browser
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import InvalidInputError, SetupError
from cwac_mcp.model.plan import ScanPlan
from cwac_mcp.model.urls import split_url

LIMITATIONS = (
    "CWAC follows links that look as if they change data, leaves consent dialogs open, "
    "does not audit inside frames, lists nothing for review, caps reflow overflow at 100 px "
    'and is several times slower. Use engine "playwright" for those.'
)
DEFAULT_CONFIG = "config/config_default.json"

# Run by CWAC's own Python. Compiling the sources shows whether that Python is new enough for them.
_PROBE = (
    "import pathlib, selenium\n"
    "for path in pathlib.Path('src').glob('*.py'): compile(path.read_bytes(), str(path), 'exec')"
)
# The paths of CWAC's `auto`, in every version so far. A build for another platform fails to start.
BUNDLED_BROWSER_GLOBS = [f"chrome/*/chrome-*/{name}" for name in ("chrome", "chrome.exe", "*.app/Contents/MacOS/*")]
BUNDLED_DRIVER_GLOBS = ("chromedriver/*/chromedriver-*/chromedriver*", "drivers/chromedriver*")
SYSTEM_DRIVERS = ("chromedriver", "chromium.chromedriver")


@dataclass(frozen=True)
class Checkout:
    """A validated CWAC checkout."""

    path: Path
    python: Path
    browser: Path
    driver: Path
    defaults: dict[str, Any]
    """Its own default config. The keys differ between versions."""

    @property
    def accepts_browser_flags(self) -> bool:
        """Whether it reads CHROME_EXTRA_ARGS, which an older CWAC does not."""
        return any(b"CHROME_EXTRA_ARGS" in path.read_bytes() for path in self.path.glob("src/*.py"))


def require_support(plan: ScanPlan, settings: Settings) -> Checkout:
    """Return the checkout in `settings`. Raises SetupError if it is unusable, or InvalidInputError if `plan` is."""
    advice = 'Use engine "playwright" or "auto".'
    if not plan.private_sites:
        raise InvalidInputError(f"This server keeps scans off its private network, which CWAC cannot do. {advice}")
    try:
        checkout = validate_checkout(settings)
    except SetupError as error:
        raise SetupError(f"CWAC cannot run. {error} The Playwright engine needs none of that.") from None
    if features := list_unsupported_features(plan, checkout):
        raise InvalidInputError(f"CWAC cannot do this: {', '.join(features)}. {advice}")
    return checkout


def evaluate_support(plan: ScanPlan, settings: Settings) -> tuple[bool, str]:
    """Return whether the engine `auto` selects CWAC for `plan`, and the `engine_reason`."""
    if not plan.private_sites:
        return False, "This server keeps scans off its private network, which only Playwright can do."
    if settings.cwac_path is None:
        return False, "CWAC is not installed (CWAC_PATH is not set), so the built-in Playwright engine runs."
    try:
        if features := list_unsupported_features(plan, validate_checkout(settings)):
            return False, f"Playwright runs, because CWAC cannot do this: {', '.join(features)}."
    except SetupError as error:
        return False, f"Playwright runs, because CWAC cannot. {error}"
    return True, f"CWAC is installed and can do all that was asked. {LIMITATIONS}"


def validate_checkout(settings: Settings) -> Checkout:
    """Return the checkout in `settings`, or raise SetupError with the cause and its fix. It blocks on subprocesses."""
    path = settings.cwac_path
    if path is None:
        raise SetupError("CWAC_PATH is not set. To use CWAC, set it to a CWAC checkout.")
    if not (path / "cwac.py").is_file():
        raise SetupError(f"CWAC_PATH is {path}, which has no cwac.py. Set it to the top of a CWAC checkout.")
    defaults = _read_json(path / DEFAULT_CONFIG)
    plugins = defaults.get("audit_plugins")
    if not isinstance(plugins, dict) or not all(isinstance(plugin, dict) for plugin in plugins.values()):
        raise SetupError(f"{path / DEFAULT_CONFIG} has no audit_plugins that CWAC can use. Restore the original.")
    for directory in (path, path / "config", path / "base_urls", path / "results"):
        if directory.exists() and not os.access(directory, os.W_OK):
            raise SetupError(f"CWAC must write in {directory}, and this user may not. Use a checkout of your own.")
    package = _read_json(path / "package.json") if (path / "package.json").exists() else {}
    for name in package.get("dependencies") or {}:
        if not (path / "node_modules" / name).is_dir():
            raise SetupError(f"CWAC lacks its npm package {name}. Run `npm install` in {path}.")
    python = _validate_python(path, settings.cwac_python)
    return Checkout(path, python, *_find_browser_and_driver(path, defaults, settings.cwac_browser), defaults)


def list_unsupported_features(plan: ScanPlan, checkout: Checkout) -> list[str]:
    """Return a short description of each feature of `plan` that `checkout` does not support."""
    sites, options = plan.sites, plan.options
    urls = [site.url.partition("#")[0] for site in sites]
    features = {
        f"the standard {options.standard}": options.standard != "wcag21aa",
        f"consent {options.consent}": options.consent != "reject",
        "ignore": bool(options.ignore),
        "selector": bool(options.selector),
        "include": bool(plan.include),
        "exclude": bool(plan.exclude),
        "ignore_https_errors": plan.ignore_https_errors,
        "keeping off the private network": not plan.private_sites,
        "the address rules, in this older version": os.name == "nt" and not checkout.accepts_browser_flags,
        "logging in": any(set(site.needs) - {"headers"} for site in sites),
        "headers": any("headers" in site.needs for site in sites),
        "rescan_of": any(site.pages is not None for site in sites),
        # CWAC would encode it a second time, and request another page.
        "a URL with an encoded path": any("%" in split_url(url).path for url in urls),
        "a URL with a fragment": any(split_url(site.url).fragment for site in sites),
        # CWAC's urlparse would drop the delimiter, and record its rows under a site that is not in the plan.
        "a URL with a bare ? or ;": any(urlparse(url).geturl() != url for url in urls),
        # The name becomes part of a file's name.
        "a viewport name with punctuation": not all(re.fullmatch(r"[\w -]+", size.name) for size in plan.viewports),
    }
    # An older CWAC has no title audit, but axe's rows hold the titles too.
    known = [*checkout.defaults["audit_plugins"], *(["title_audit"] if "axe_core_audit" in plan.audits else [])]
    plugins = [key for key in plan.audits if key not in known]
    return plugins + [feature for feature, is_requested in features.items() if is_requested]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise SetupError(f"{path} cannot be read ({error}). Restore the file that came with CWAC.") from None


def _validate_python(checkout: Path, configured_python: Path | None) -> Path:
    python = configured_python or checkout / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    advice = f"In {checkout}, run `python3 -m venv .venv && .venv/bin/pip install -r requirements.txt`"
    advice += " with Python 3.12 or later, or set CWAC_PYTHON."
    try:
        probe = subprocess.run(
            [python, "-B", "-c", _PROBE], cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else "it timed out"
        raise SetupError(f"CWAC's Python, {python}, does not start: {cause}. {advice}") from None
    if probe.returncode:
        cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SetupError(f"{python} cannot run CWAC with Selenium: {cause}. {advice}")
    return python


def _find_browser_and_driver(
    checkout: Path, config: Mapping[str, Any], configured_browser: str | None
) -> tuple[Path, Path]:
    """Return a matching browser and driver, preferring those in `checkout` to the system's. Raises SetupError."""
    errors: list[str] = []

    @cache
    def get_major(program: Path) -> str | None:
        try:
            return _read_major_version(program)
        except SetupError as error:
            errors.append(str(error))
            return None

    drivers = _find_bundled(checkout, config.get("chrome_driver_location"), BUNDLED_DRIVER_GLOBS)
    drivers += _find_on_path(SYSTEM_DRIVERS)
    browsers = _find_bundled(checkout, config.get("chrome_binary_location"), BUNDLED_BROWSER_GLOBS)
    with suppress(SetupError):
        browsers.append(Path(find_full_browser(configured_browser)))
    browsers += _find_on_path(BROWSER_COMMANDS)
    for driver in filter(get_major, dict.fromkeys(drivers)):
        for browser in browsers:
            if get_major(browser) == get_major(driver):
                return browser, driver
        found = ", ".join(sorted(set(filter(None, map(get_major, browsers))))) or "none"
        errors.append(f"{driver} needs Chrome {get_major(driver)} (found: {found})")
    raise SetupError(
        f"CWAC has no chromedriver that works: {'; '.join(errors) or 'none was found in the checkout or on PATH'}. "
        f"Run `npm install` in {checkout}, or install the system's chromium and chromedriver."
    )


def _find_bundled(checkout: Path, location: str | None, patterns: Iterable[str]) -> list[Path]:
    if location and location != "auto":
        return [checkout / location]
    return [path for pattern in patterns for path in sorted(checkout.glob(pattern), reverse=True)]


def _find_on_path(names: Iterable[str]) -> list[Path]:
    return [Path(path).absolute() for path in map(shutil.which, names) if path]


def _read_major_version(program: Path) -> str:
    try:
        result = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except OSError as error:
        raise SetupError(f"{program} does not start on this machine ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise SetupError(f"{program} --version timed out") from None
    version = re.search(rb"(\d+)\.\d+\.\d+", result.stdout)
    if result.returncode or not version:
        cause = result.stderr.decode(errors="replace").strip()[-200:] or "it gave no version"
        raise SetupError(f"{program} does not start on this machine ({cause})")
    return version[1].decode()
