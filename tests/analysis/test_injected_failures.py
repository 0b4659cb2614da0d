"""Random failures in a second scan of unchanged sites must never give a false pass, fix or closed alert."""

import random
from dataclasses import replace

import pytest

from cwac_mcp.analysis.baseline import load_baseline, write_baseline
from cwac_mcp.analysis.compare import compare_scans
from cwac_mcp.analysis.gate import evaluate_gate
from cwac_mcp.analysis.leaderboards import compute_axe_leaderboard
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.model.errors import PageError, ScanFailedError
from cwac_mcp.model.finding import ElementLocation, Finding
from cwac_mcp.model.page import AuditReport, AuditResult, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode
from tests.support.code_scanning import CodeScanning
from tests.support.engine import RULE, EngineScan, FakeWorkerProvider, build_plan, get_path
from tests.support.fake_web import FakeWeb, get_site_urls, shorten_retry_delays
from tests.support.results import AXE, open_scan
from tests.support.sites import Reply, Site, build_page

PAGE_COUNT = 7
PAGE_FAILURE_CODES = (
    FailureCode.SERVER_ERROR,
    FailureCode.TIMEOUT,
    FailureCode.CONNECTION_FAILED,
    FailureCode.BOT_CHALLENGE,
    FailureCode.EMPTY_PAGE,
    FailureCode.PAGE_REPLACED,
)
GAP_CODES = (GapCode.RESOURCE_FAILED, GapCode.CONTENT_MISSING, GapCode.AUDIT_FAILED)


@pytest.fixture(autouse=True)
def _shorten_delays(monkeypatch):
    shorten_retry_delays(monkeypatch)


def get_page_path(number):
    return f"/page-{number}" if number else "/"


def list_child_paths(number):
    """The pages form a binary tree, so a page that fails hides its descendants."""
    return [get_page_path(child) for child in (2 * number + 1, 2 * number + 2) if child < PAGE_COUNT]


async def run_scan(directory, plan, runner=None):
    try:
        await EngineScan(directory, plan).run(runner)
    except ScanFailedError:
        return open_scan(directory, plan, "failed")
    return open_scan(directory, plan)


async def assert_no_false_result(before, after, directory, *, has_failure):
    counts = compare_scans(before, after).counts
    assert (counts.fixed, counts.new, counts.not_rechecked > 0) == (0, 0, has_failure)

    path = directory / "baseline.json"
    write_baseline(before, path)
    content = path.read_text()
    assert evaluate_gate(after, "critical").incomplete == has_failure
    assert evaluate_gate(after, None, load_baseline(path)).incomplete == has_failure
    if not after.partial:
        write_baseline(after, path)
        assert path.read_text() == content

    earlier_rows = {row.base_url: row for row in compute_axe_leaderboard(before)}
    for row in compute_axe_leaderboard(after):
        assert row.provisional or replace_percentile(row) == replace_percentile(earlier_rows[row.base_url])

    for github in (CodeScanning(), CodeScanning(directory / "report.sarif")):
        await github.upload(before)
        alerts = github.open_alerts
        await github.upload(after)
        assert github.open_alerts == alerts


def replace_percentile(row):
    """Return `row` without the one figure that depends on the other sites."""
    return row.model_copy(update={"percentile": 0})


def create_fake_result(url, failure, failed_viewport):
    """Return the result for `url`. `failure` is a FailureCode, a GapCode for `failed_viewport`, or None."""
    if isinstance(failure, FailureCode):
        return PageResult(url, url, "failed", FailureReason(failure, "an injected failure"))
    number, origin = int(get_path(url).removeprefix("/page-").strip("/") or 0), url.removesuffix(get_path(url))
    findings = [
        Finding(RULE, ElementLocation(f"/html/body/img[{n}]", f'<img src="{url}{n}">')) for n in range(number % 3 + 1)
    ]
    reports = [
        AuditReport(
            AXE, size, AuditResult(gaps=[CoverageGap(failure, "injected")]), failure is not GapCode.AUDIT_FAILED
        )
        if failure and size == failed_viewport
        else AuditReport(AXE, size, AuditResult(findings))
        for size in DEFAULT_VIEWPORTS
    ]
    links = [origin + path for path in list_child_paths(number)]
    return PageResult(url, url, "audited", status=200, links=links, reports=reports)


@pytest.mark.parametrize("seed", range(24))
async def test_simulated_failures_cause_no_false_result(tmp_path, monkeypatch, seed):
    rng, site_urls = random.Random(seed), get_site_urls(3)
    FakeWeb(monkeypatch)
    plan = build_plan(*site_urls, viewports=DEFAULT_VIEWPORTS, exclude=("/unlinked/",))
    urls = [site_url + get_page_path(number)[1:] for site_url in site_urls for number in range(PAGE_COUNT)]
    failures = {url: rng.choice(PAGE_FAILURE_CODES + GAP_CODES * 2) for url in rng.sample(urls, seed % 6)}
    if seed % 4 == 3:
        failed_site = rng.choice(site_urls)
        failures |= {url: FailureCode.CERTIFICATE_INVALID for url in urls if url.startswith(failed_site)}
    viewport = rng.choice(DEFAULT_VIEWPORTS)

    before = await run_scan(
        tmp_path / "a", plan, FakeWorkerProvider(lambda url: create_fake_result(url, None, viewport))
    )
    runner = FakeWorkerProvider(lambda url: create_fake_result(url, failures.get(url), viewport), seed=seed)
    await assert_no_false_result(
        before, await run_scan(tmp_path / "b", plan, runner), tmp_path, has_failure=bool(failures)
    )


def create_routes():
    """Return three pages, each with issues that its script, its stylesheet and its API call produce."""
    routes = {}
    for name in ("", "news", "about"):
        links = "" if name else '<p><a href="/news">News</a></p><p><a href="/about">About</a></p>'
        head = f'<link rel="stylesheet" href="/{name}.css"><script defer src="/{name}.js"></script>'
        routes[f"/{name}"] = build_page(
            f'<h1>Page {name}</h1>{links}<p class="note">A note</p><main></main>', head=head
        )
        routes[f"/{name}.css"] = Reply(".note { color: #bbb }", headers={"Content-Type": "text/css"})
        script = f'fetch("/{name}.txt").then((r) => r.text()).then((t) => document.querySelector("main").innerHTML = t)'
        routes[f"/{name}.js"] = Reply(script, headers={"Content-Type": "text/javascript"})
        routes[f"/{name}.txt"] = "<input>"
    return routes


@pytest.fixture(scope="module")
def site():
    site = Site(create_routes())
    yield site
    site.close()


@pytest.fixture(scope="module")
async def before(site, tmp_path_factory, anyio_backend):
    return await run_scan(tmp_path_factory.mktemp("before"), build_plan(site.url))


@pytest.mark.parametrize(("seed", "suffix"), list(enumerate(["", ".css", ".js", ".txt", None])))
async def test_browser_failures_cause_no_false_result(tmp_path, site, before, monkeypatch, seed, suffix):
    """`suffix` chooses the resource of a random page that fails. None fails the audit."""
    rng, axe = random.Random(seed), AUDITS[AXE]
    plan, path = before.plan, rng.choice(["/news", "/about"])

    async def fail_on_one_page(tab, options):
        if tab.page.url.endswith(path):
            raise PageError("an injected failure")
        return await axe.run(tab, options)

    if suffix is None:
        monkeypatch.setitem(AUDITS, AXE, replace(axe, run=fail_on_one_page))
    else:
        failure = rng.choice([Reply("", 500), Reply("", 503), lambda request: None])
        monkeypatch.setitem(site.routes, path + suffix, failure)
    await assert_no_false_result(before, await run_scan(tmp_path / "b", plan), tmp_path, has_failure=True)
