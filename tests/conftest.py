import os

import pytest

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from cwac_mcp.security.trust_store import CA_VARIABLES
from tests.support.sites import Site


def pytest_configure():
    """Remove the machine's proxy and CA variables, before any fixture or child process can read them."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name in (*CA_VARIABLES, "REQUESTS_CA_BUNDLE"):
            del os.environ[name]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _isolate_settings(monkeypatch, tmp_path):
    """Hide the developer's settings and scans from the test, except the choice of browser."""
    for name in Settings.model_fields:
        if name != "cwac_browser" and name.upper() in os.environ:
            monkeypatch.delenv(name.upper())
    monkeypatch.setenv("CWAC_OUTPUT_DIR", str(tmp_path / "output"))


@pytest.fixture
def serve():
    """Start a loopback Site that lasts for the test."""
    sites = []

    def start(routes, **options):
        sites.append(Site(routes, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture(scope="session")
async def chromium(anyio_backend):
    async with open_browser_pool(Settings()) as browser:
        yield browser


@pytest.fixture
def audit_page(chromium, serve):
    """Run a page job on HTML, or on "/" of a map of routes. Other keywords are AuditOptions."""

    async def run(routes, audits=("axe_core_audit",), viewports=DEFAULT_VIEWPORTS[1:], timeout_ms=30_000, **options):
        site = serve({"/": routes} if isinstance(routes, str) else routes)
        job = PageJob(
            url=site.url, audits=audits, viewports=viewports, timeout_ms=timeout_ms, options=AuditOptions(**options)
        )
        async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
            return await run_page_job(session, job)

    return run
