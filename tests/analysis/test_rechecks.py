"""The rule for "rechecked", on the outcomes and coverage gaps of real scans of one site before and after a change."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace

import pytest

from cwac_mcp.analysis.baseline import load_baseline, write_baseline
from cwac_mcp.analysis.compare import CHANGE_KINDS, compare_scans
from cwac_mcp.analysis.gate import evaluate_gate
from cwac_mcp.analysis.rechecks import RecheckCode
from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions, Ignore, Site
from cwac_mcp.model.reasons import FailureCode, GapCode
from cwac_mcp.results.directory import Scan
from tests.support import sites
from tests.support.code_scanning import CodeScanning
from tests.support.engine import EngineScan, build_plan, get_path, read_rows
from tests.support.fake_web import shorten_retry_delays
from tests.support.results import AXE, open_scan
from tests.support.sites import BAD_IMAGE, Reply, build_page

FIXED, UNCHANGED = ("fixed", None), ("unchanged", None)
SHADOW_ROOT = '<div id="host"></div><script>host.attachShadow({mode: "closed"}).innerHTML = "<p>Text</p>"</script>'
EMBED = '<embed title="Notice" type="text/html" src="/parts/notice">'
FRAMES = '<iframe title="Map" src="/parts/map"></iframe><iframe id="chat" title="Chat" src="/parts/chat"></iframe>'
CHILD_PATHS = ("/news/1", "/news/2")


def format_links(*paths):
    return "".join(f'<p><a href="{path}">Go to {path}</a></p>' for path in paths)


def format_cards(*authors):
    card = '<div class="tile"><p><a class="author" style="color:#bbb" href="mailto:{0}@a.example">{0}</a></p></div>'
    return "".join(map(card.format, authors))


def create_page(name, body):
    """Return a page whose heading is `name`, so that the crawl takes no two pages for duplicates."""
    return build_page(f"<h1>{name}</h1>{body}", title=name)


def create_routes(*, is_changed):
    """Return the site before or after the change. Each body is a pair of the two versions."""
    bodies = {
        "/fixed": (BAD_IMAGE, ""),
        "/shadow": (BAD_IMAGE + SHADOW_ROOT, SHADOW_ROOT),
        "/embed": (BAD_IMAGE + EMBED, EMBED),
        "/frames": (BAD_IMAGE + FRAMES, FRAMES),
        "/moved-frame": (
            '<div><iframe title="Map" src="/parts/map"></iframe></div>',
            '<iframe title="Advert" src="/parts/notice"></iframe><iframe title="Map" src="/parts/map"></iframe>',
        ),
        "/cards": (format_cards("Ana", "Ben", "Cai"), format_cards("Dev", "Ana", "Ben")),
        "/review": (
            '<p style="color:#bbb">Opening hours</p>',
            '<p style="color:#bbb" class="x">Opening hours</p><style>.x{background:linear-gradient(red,blue)}</style>',
        ),
        "/news": (BAD_IMAGE + format_links(*CHILD_PATHS), Reply("Bad gateway", 502)),
        "/removed": (BAD_IMAGE, Reply("Gone", 410)),
        "/restricted": (BAD_IMAGE, Reply("Forbidden", 403)),
        "/axe-fails": (BAD_IMAGE, BAD_IMAGE),
    }
    versions = {path: pair[is_changed] for path, pair in bodies.items()}
    docs_path = "/docs/" if is_changed else "/docs"
    versions |= dict.fromkeys([*CHILD_PATHS, docs_path], BAD_IMAGE)
    versions |= {
        "/": format_links(*bodies, docs_path, "/admin", "/dead"),
        "/admin": Reply("Forbidden", 403),
        "/parts/notice": "",
        "/parts/map": Reply("Not found", 404) if is_changed else BAD_IMAGE,
        "/parts/chat": "" if is_changed else BAD_IMAGE,
    }
    return {path: body if isinstance(body, Reply) else create_page(path, body) for path, body in versions.items()}


async def run_scan(directory, site, **options):
    plan = build_plan(site, exclude=("/parts/",), **options)
    with pytest.MonkeyPatch.context() as monkeypatch:
        shorten_retry_delays(monkeypatch)
        await EngineScan(directory, plan).run()
    return open_scan(directory, plan)


def group_changes(before, after):
    """Return the kind and reason code of each change, by the path of its page."""
    comparison, changes = compare_scans(before, after, limit=1000, within_reply=False), defaultdict(list)
    for kind in CHANGE_KINDS:
        for issue in getattr(comparison, kind):
            changes[get_path(issue.url)].append((kind, issue.reason_code))
    return changes


@dataclass
class ScanPair:
    before: Scan
    after: Scan


@pytest.fixture(scope="module")
async def scans(tmp_path_factory, anyio_backend):
    axe = AUDITS[AXE]

    async def fail_on_one_page(tab, options):
        if tab.page.url.endswith("/axe-fails"):
            raise PageError("an injected failure")
        return await axe.run(tab, options)

    site, directory = sites.Site(create_routes(is_changed=False)), tmp_path_factory.mktemp("rechecks")
    try:
        before = await run_scan(directory / "before", site.url, audits=(AXE, "title_audit"))
        site.routes = create_routes(is_changed=True)
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setitem(AUDITS, AXE, replace(axe, run=fail_on_one_page))
            return ScanPair(before, await run_scan(directory / "after", site.url, audits=(AXE, "title_audit")))
    finally:
        site.close()


EXPECTED_CHANGES = {
    "/fixed": [FIXED],
    "/shadow": [FIXED],
    "/embed": [FIXED],
    "/frames": [FIXED, FIXED, ("not_rechecked", RecheckCode.COVERAGE_GAP)],
    "/moved-frame": [("not_rechecked", RecheckCode.COVERAGE_GAP)],
    "/cards": [UNCHANGED] * 3,
    "/review": [("not_rechecked", RecheckCode.NEEDS_REVIEW)],
    "/news": [("not_rechecked", RecheckCode.PAGE_NOT_AUDITED)],
    "/news/1": [("not_rechecked", RecheckCode.PAGE_NOT_VISITED)],
    "/news/2": [("not_rechecked", RecheckCode.PAGE_NOT_VISITED)],
    "/removed": [FIXED],
    "/restricted": [("not_rechecked", RecheckCode.PAGE_NOT_AUDITED)],
    "/axe-fails": [("not_rechecked", RecheckCode.AUDIT_NOT_RUN)],
    "/docs/": [UNCHANGED],
}
REMAINING_PATHS = sorted(
    path.rstrip("/") for path, changes in EXPECTED_CHANGES.items() for change in changes if change != FIXED
)


def test_comparison_calls_only_rechecked_issues_fixed(scans):
    assert group_changes(scans.before, scans.after) == EXPECTED_CHANGES


def test_baseline_update_drops_only_fixed_entries(scans, tmp_path):
    path = tmp_path / "baseline.json"
    write_baseline(scans.before, path)
    assert write_baseline(scans.after, path).retained_count == 8
    assert sorted(entry["page"] for entry in json.loads(path.read_text())["issues"]) == REMAINING_PATHS


async def test_sarif_closes_only_fixed_alerts(scans, tmp_path):
    github = CodeScanning(tmp_path / "report.sarif")
    await github.upload(scans.before)
    alerts = github.open_alerts
    await github.upload(scans.after)
    assert github.open_alerts < alerts
    assert sorted(uri.removeprefix("localhost") for _, uri, _ in github.open_alerts) == REMAINING_PATHS


def test_dead_and_forbidden_links_and_small_gaps_leave_scan_complete(scans):
    coverage = summarize_scan(scans.before).coverage
    assert (coverage.pages_failed + coverage.pages_blocked, coverage.sites_provisional) == (2, 0)
    assert not evaluate_gate(scans.before, "critical").incomplete


def test_gate_names_missing_pages_and_audits(scans, tmp_path):
    def list_missing(baseline):
        verdict = evaluate_gate(scans.after, "critical", baseline)
        assert verdict.incomplete
        return {(get_path(result.url), result.audit, result.reason_code) for result in verdict.first_missing}

    expected = {("/news", None, FailureCode.SERVER_ERROR), ("/axe-fails", AXE, GapCode.AUDIT_FAILED)}
    assert list_missing(None) == expected
    write_baseline(scans.before, tmp_path / "baseline.json")
    baseline = load_baseline(tmp_path / "baseline.json")
    assert list_missing(baseline) == expected | {("/restricted", None, FailureCode.FORBIDDEN)}
    assert not evaluate_gate(scans.after, None, baseline).failed
    assert summarize_scan(scans.after).coverage.sites_provisional == 1


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"viewports": DEFAULT_VIEWPORTS[:1]}, RecheckCode.VIEWPORT_NOT_RUN),
        ({"options": AuditOptions(standard="wcag2a")}, RecheckCode.RULE_NOT_RUN),
        ({"options": AuditOptions(ignore=(Ignore(selector=".tile"),))}, RecheckCode.IGNORED),
    ],
)
async def test_narrower_settings_fix_nothing(tmp_path, serve, options, code):
    site = Site(url=serve({"/": build_page(format_cards("Ana"))}).url)
    before, after = await run_scan(tmp_path / "a", site), await run_scan(tmp_path / "b", site, **options)
    assert [change for change in group_changes(before, after)["/"] if change[0] != "new"] == [("not_rechecked", code)]


async def test_frame_that_tab_enters_does_not_hide_keyboard_fix(tmp_path, serve):
    frame = '<iframe id="chat" title="Chat" src="/parts/chat"></iframe>'
    site = serve(
        {"/": build_page(f'<button style="outline:none">Send</button>{frame}'), "/parts/chat": format_links("/")}
    )
    audits = ("keyboard_audit", "focus_indicator_audit")
    before = await run_scan(tmp_path / "a", site.url, audits=audits)
    site.routes["/"] = build_page(f"<button>Send</button>{frame}")
    after = await run_scan(tmp_path / "b", site.url, audits=audits)
    assert GapCode.FRAME_NOT_TESTED in {row["reason_code"] for row in read_rows(tmp_path / "b" / "coverage_gaps.csv")}
    assert group_changes(before, after) == {"/": [FIXED, FIXED]}
