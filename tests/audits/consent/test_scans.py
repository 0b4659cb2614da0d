"""A site's dialog in a scan: recorded once, compared across pages, and shown in the report's screenshots."""

from dataclasses import replace

import pytest

from cwac_mcp.analysis.baseline import load_baseline, write_baseline
from cwac_mcp.analysis.compare import compare_scans
from cwac_mcp.analysis.gate import evaluate_gate
from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.audits.consent.dialog import drop_known_dialogs
from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.credential_patterns import REDACTED
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from cwac_mcp.model.reasons import GapCode
from cwac_mcp.reports.screenshot_cache import get_screenshots
from tests.support.dialog_pages import (
    BLUE_IMAGE,
    CONTENT,
    COOKIE_TEXT,
    COVERED_IMAGE_PAGES,
    NAMELESS_BUTTON,
    build_choices,
    build_modal,
    get_answers,
    is_outlined_element_blue,
)
from tests.support.engine import EngineScan, build_plan, get_path, read_all_rows
from tests.support.results import make_audited_page, make_finding, open_scan, write_scan
from tests.support.sites import Reply, build_page

pytestmark = pytest.mark.anyio
AXE = "axe_core_audit"
CONSENT = COOKIE_TEXT + build_choices()
PATHS = ("/a", "/b", "/c")


def build_routes():
    return {path: build_modal(CONSENT, CONTENT.replace("Fees", f"Page {path}")) for path in PATHS} | {"*": ""}


def build_listed_plan(site, paths):
    return build_plan(Site(url=site.url, pages=tuple(site.origin + path for path in paths)))


def get_paths(scan, rule):
    return [get_path(row["url"]) for row in scan.get_rows(AXE, id=rule)]


async def test_dialog_is_recorded_once_in_a_whole_scan_and_a_resumed_one(serve, tmp_path):
    site = serve(routes := build_routes())
    site.routes["/a"] = Reply(routes["/a"], delay=0.5)  # The later pages finish first.
    whole = await EngineScan(tmp_path / "whole", build_listed_plan(site, PATHS)).run()
    assert get_paths(whole, "button-name") == ["/a"]
    assert get_paths(whole, "image-alt") == list(PATHS)

    site.routes |= {"/a": routes["/a"], "/c": Reply(routes["/c"], delay=600)}
    await EngineScan(tmp_path / "resumed", whole.plan).run_until(1)
    site.routes["/c"] = routes["/c"]
    resumed = await EngineScan(tmp_path / "resumed", whole.plan).run()
    assert read_all_rows(resumed.directory) == read_all_rows(whole.directory)


async def test_dialog_on_another_page_is_neither_fixed_nor_new(serve, tmp_path):
    site = serve(build_routes())

    async def run_scan(name, paths):
        scan = await EngineScan(tmp_path / name, build_listed_plan(site, paths)).run()
        return open_scan(scan.directory, scan.plan), get_paths(scan, "button-name")

    first, first_paths = await run_scan("first", ["/a", "/b"])
    second, second_paths = await run_scan("second", ["/b", "/a"])
    assert (first_paths, second_paths) == (["/a"], ["/b"])
    assert dict(compare_scans(first, second).counts) == {"new": 0, "fixed": 0, "unchanged": 5, "not_rechecked": 0}
    write_baseline(first, tmp_path / "baseline.json")
    gate_result = evaluate_gate(second, None, load_baseline(tmp_path / "baseline.json"))
    assert (gate_result.failing, gate_result.known) == (0, 5)

    site.routes |= {path: site.routes[path].replace(NAMELESS_BUTTON, "") for path in PATHS}
    third, _ = await run_scan("third", ["/a", "/b"])
    assert dict(compare_scans(second, third).counts) == {"new": 0, "fixed": 1, "unchanged": 4, "not_rechecked": 0}


def test_dialog_whose_audit_failed_is_left_for_a_later_page():
    result = make_audited_page("http://a.example/")
    [report] = result.reports
    result.reports += [replace(report, dialog=key, ran=key != "failed") for key in ("known", "failed", "new")]
    kept, new_keys = drop_known_dialogs(result, ["known"])
    assert ([report.dialog for report in kept.reports], new_keys) == (["", "failed", "new"], ["new"])


async def test_report_screenshots_show_the_element(serve, tmp_path, monkeypatch):
    for name in ("PAGE_TIMEOUT_SECONDS", "TOTAL_TIMEOUT_SECONDS"):
        monkeypatch.setattr(f"cwac_mcp.reports.screenshots.{name}", 300)
    sticky_header = '<header style="position:sticky;top:0;height:700px;background:#fff">Menu</header>'
    spacer = '<div style="height:2000px"></div>'
    cases = {name: (html, "/html/body/main/p/img") for name, html in COVERED_IMAGE_PAGES.items()} | {
        "sticky header": (build_page(f"{sticky_header}{spacer}{BLUE_IMAGE}{spacer}"), "/html/body/img"),
        "in the dialog": (build_modal(CONSENT + BLUE_IMAGE, "<main>Fees</main>"), "//dialog[@id='layer']/img"),
    }
    server = serve({f"/{index}": html for index, (html, _) in enumerate(cases.values())} | {"*": ""})
    pages = [
        make_audited_page(f"{server.url}{index}", make_finding(BLUE_IMAGE, name, target=target))
        for index, (name, (_, target)) in enumerate(cases.items())
    ]
    scan = write_scan(tmp_path, {Site(url=server.url): pages})
    fixes = summarize_scan(scan).top_fixes
    screenshots = await get_screenshots(scan, fixes, Settings(), private_sites=True)
    assert {fix.rule: screenshots[fix.fix_id].error for fix in fixes} == dict.fromkeys(cases, "")
    assert {fix.rule for fix in fixes if is_outlined_element_blue(screenshots[fix.fix_id].image)} == set(cases)


async def test_url_with_a_redacted_secret_is_not_loaded_for_a_screenshot(serve, tmp_path):
    server = serve({"*": build_page(BLUE_IMAGE)})
    scan = write_scan(
        tmp_path,
        {Site(url=server.url): [make_audited_page(f"{server.url}?token={REDACTED}", make_finding(BLUE_IMAGE))]},
    )
    [screenshot] = (
        await get_screenshots(scan, summarize_scan(scan).top_fixes, Settings(), private_sites=True)
    ).values()
    assert (screenshot.image, bool(screenshot.error), server.requests) == (b"", True, [])


async def test_dialog_in_the_users_own_tab_stays_open(chromium, serve):
    site = serve({"/": build_modal(CONSENT), "*": ""})
    job = PageJob(url=site.url, audits=(AXE,), viewports=DEFAULT_VIEWPORTS[1:])
    result = PageResult(site.url, site.url, "audited")
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session, session.borrow_tab() as tab:
        await tab.navigate(site.url)  # As in a tab of the user's, no viewport is set.
        auditor = PageAuditor(tab, job, result)
        await auditor.reread_page()
        await auditor.run_audits()
        assert await tab.page.locator("dialog").is_visible()
    [report] = result.reports
    assert [finding.rule.id for finding in report.result.findings] == ["button-name"]
    assert ([gap.code for gap in report.result.gaps], get_answers(site)) == ([GapCode.PAGE_COVERED], set())
