"""The checks of `cwac-mcp doctor`: everything that a scan needs on this machine."""

import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cwac_mcp.audits.elements import AXE_CORE
from cwac_mcp.browser.downloads import download_in_session
from cwac_mcp.browser.http_client import open_http_client
from cwac_mcp.browser.install import check_browser, install_browser
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.settings import Settings
from cwac_mcp.config.templates import load_template
from cwac_mcp.crawler.download import download_file
from cwac_mcp.engines.cwac.checkout import validate_checkout
from cwac_mcp.model.credential_patterns import redact_credentials
from cwac_mcp.model.download import Download
from cwac_mcp.model.errors import PageError, SetupError, format_user_error
from cwac_mcp.model.plan import ScanMode
from cwac_mcp.model.urls import parse_url
from cwac_mcp.rules.catalog import CATALOG
from cwac_mcp.security.credentials import build_credentials
from cwac_mcp.security.egress_proxy import connect_to_proxy
from cwac_mcp.security.trust_store import CA_VARIABLES, get_browser_environment, read_ca_variable
from cwac_mcp.security.upstream_proxy import ProxySettings
from cwac_mcp.workers.cluster import check_cluster

CheckState = Literal["ok", "unused", "fault"]
MIN_FREE_MEGABYTES = 200


class Check(BaseModel):
    name: str
    state: CheckState
    detail: str
    """For a failed check, the cause and the remedy."""


class Diagnosis(BaseModel):
    ok: bool
    checks: list[Check]
    auto_engine: ScanMode | None = None
    """The engine that `auto` selects for a scan that either engine could run."""


async def install_browsers(settings: Settings, full: bool, on_output: Callable[[str], None]) -> Diagnosis:
    checks = [Check(name="browser", state="ok", detail=await install_browser(settings, on_output))]
    if full:
        detail = await install_browser(settings, on_output, full=True)
        checks.append(Check(name="live browser", state="ok", detail=detail))
    return Diagnosis(ok=True, checks=checks)


async def run_diagnostics(settings: Settings, full: bool, url: str | None = None) -> Diagnosis:
    """Run every check. `full` adds a headed browser, and `url` a request to that address."""
    proxies, template = ProxySettings.from_environment(), settings.cwac_template
    no_cluster = None if settings.cwac_cluster else "CWAC_CLUSTER is not set, so scans run on this machine."
    no_proxy = None if proxies.urls else "HTTPS_PROXY and HTTP_PROXY are not set."
    no_ca = None if any(map(os.environ.get, CA_VARIABLES)) else "SSL_CERT_FILE and SSL_CERT_DIR are not set."
    checks = [
        await _run_check("browser", lambda: check_browser(settings)),
        *([await _run_check("live browser", lambda: check_browser(settings, full=True))] if full else []),
        await _run_check("axe-core", _check_axe_core),
        *_check_cwac(settings),
        await _run_check("template", lambda: f"{template} ({load_template(template).standard})"),
        await _run_check("output folder", lambda: _check_output_directory(settings.cwac_output_dir)),
        await _run_check("cluster", lambda: check_cluster(settings), no_cluster),
        await _run_check("proxy", lambda: check_proxies(proxies), no_proxy),
        await _run_check("private CA", check_certificates, no_ca),
        *([await _run_check("url", lambda: check_url(url, settings))] if url else []),
    ]
    passed_names = {check.name for check in checks if check.state == "ok"}
    engine: ScanMode | None = None
    if "CWAC" in passed_names and not settings.cwac_cluster:
        engine = "cwac"
    elif {"cluster" if settings.cwac_cluster else "browser", "axe-core"} <= passed_names:
        engine = "playwright"
    detail = f"`auto` selects {engine}" if engine else "Neither engine can run until the failed checks above pass."
    if engine == "cwac":
        detail += ", or playwright for a scan that needs a feature that CWAC lacks"
    checks.append(Check(name="engine", state="ok" if engine else "fault", detail=detail))
    return Diagnosis(ok=all(check.state != "fault" for check in checks), checks=checks, auto_engine=engine)


async def _run_check(name: str, test: Callable[[], str | Awaitable[str]], skip_reason: str | None = None) -> Check:
    if skip_reason:
        return Check(name=name, state="unused", detail=skip_reason)
    try:
        detail = test()
        return Check(name=name, state="ok", detail=await detail if inspect.isawaitable(detail) else detail)
    except Exception as error:
        if (message := format_user_error(error)) is None:
            raise
        return Check(name=name, state="fault", detail=message)


def _check_axe_core() -> str:
    if not AXE_CORE.path.is_file():
        raise SetupError(
            f"{AXE_CORE.path} is missing. Install again from the wheel or git URL; in a checkout, run: make -B install"
        )
    return f"version {CATALOG.axe_version}"


def _check_cwac(settings: Settings) -> list[Check]:
    try:
        checkout = validate_checkout(settings)
    except SetupError as error:
        return [
            Check(name="CWAC", state="fault" if settings.cwac_path else "unused", detail=str(error)),
            Check(name="chromedriver", state="unused", detail="Only CWAC needs it."),
        ]
    return [
        Check(name="CWAC", state="ok", detail=f"{checkout.path}, run by {checkout.python}"),
        Check(name="chromedriver", state="ok", detail=f"{checkout.driver}, for {checkout.browser}"),
    ]


def _check_output_directory(path: Path) -> str:
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise SetupError(f"Cannot write to {path}: {error.strerror}. Change CWAC_OUTPUT_DIR.") from None
    free_megabytes = shutil.disk_usage(path).free // 2**20
    if free_megabytes < MIN_FREE_MEGABYTES:
        raise SetupError(f"{path} has only {free_megabytes} MB free. Change CWAC_OUTPUT_DIR, or run: cwac-mcp prune")
    return f"{path} ({free_megabytes / 1024:.1f} GB free)"


async def check_proxies(proxies: ProxySettings) -> str:
    """Parse each URL of `proxies`, and open a connection to that proxy. No request is sent."""
    descriptions = []
    for scheme in ("https", "http"):
        if proxy := proxies.get_proxy(scheme):
            try:
                (await connect_to_proxy(proxy))[1].close()
            except PageError as error:
                raise SetupError(f"{error}. Correct {scheme.upper()}_PROXY, or unset it.") from None
            descriptions.append(f"{scheme} through {proxy}{', with credentials' if proxy.authorization_line else ''}")
        else:
            descriptions.append(f"{scheme} directly")
    return f"{'; '.join(descriptions)}; not for {', '.join(['loopback', *proxies.bypass_entries])}"


def check_certificates() -> str:
    """Read each CA variable that is set, and build the browser's database from them."""
    counts = [f"{len(read_ca_variable(name))} from {name}" for name in CA_VARIABLES if os.environ.get(name)]
    get_browser_environment()
    limitation = "" if sys.platform == "linux" else ". The browser trusts only the system's store: install them there"
    return f"CA certificates: {', '.join(counts)}{limitation}"


async def check_url(url: str, settings: Settings) -> str:
    """Request `url` with the browser and the HTTP client, as a scan would. Only the browser must succeed."""
    url, login = build_credentials(parse_url(url))
    spec, timeout_seconds = SessionSpec(site_url=url, login=login), settings.browser_timeout_ms / 1000
    try:
        async with open_browser_pool(settings) as pool, pool.open_session(spec) as session:
            browser_result = _describe_response(await download_in_session(session, url, 1, timeout_seconds))
    except PageError as error:
        raise SetupError(redact_credentials(f"The browser cannot load {url}: {error}")) from None
    try:
        async with open_http_client(spec) as client:
            client_result = _describe_response(await download_file(client, url, 1, timeout_seconds))
    except PageError as error:
        client_result = f"{error.code}, so robots.txt and sitemaps are read by the browser"
    return f"browser: {browser_result}; HTTP client: {client_result}"


def _describe_response(response: Download) -> str:
    """Return the status of `response`. Raises PageError if it is a proxy's demand for credentials."""
    if response.status == 407:
        raise PageError("the proxy answered HTTP 407. Put its user name and password in HTTP_PROXY")
    return f"HTTP {response.status}"
