import csv
import io
import json
from pathlib import Path

import pytest
from PIL import Image

from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from cwac_mcp.reports.screenshot_cache import get_screenshots
from cwac_mcp.results import formats
from cwac_mcp.services.report_service import generate_report
from tests.support.code_scanning import validate_sarif
from tests.support.findings import list_failure_targets
from tests.support.results import SITE, add_audit_rows, make_audited_page, make_failed_page, make_finding, write_scan
from tests.support.sites import build_page

HOSTILE = (
    '</td></script><script>document.title="run"</script><img src=x onerror=alert(1)> | `[a](http://x.example) @all'
)


@pytest.fixture(scope="module")
async def files(tmp_path_factory, anyio_backend):
    """Three sites that were scanned, one of them in part, and one that was not."""

    def make_measured_page(url, *findings, overflow=0, **options):
        result = make_audited_page(url, *findings, viewports=DEFAULT_VIEWPORTS, **options)
        reflow = {"num_issues": int(overflow > 0), "overflow_amount_px": overflow}
        result = add_audit_rows(result, "reflow_audit", reflow, viewports=DEFAULT_VIEWPORTS[:1])
        result = add_audit_rows(result, "focus_indicator_audit", {"num_issues": int(overflow > 0), "html": "<a>"})
        return add_audit_rows(result, "language_audit", {"smog_gl": 10 + overflow / 10})

    repeated = [make_finding("<img>", target=f"/html/body/img[{n}]") for n in (2, 3)]
    best_practice = make_finding("<div>", "region", "moderate", tags=("best-practice",))
    second = Site(url="http://b.example/", organisation=SITE.organisation, sector="Health")
    third = Site(url="http://c.example/", organisation="=cmd|' /C calc'!A0", sector=HOSTILE)
    down = Site(url="http://down.example/", organisation="Down", sector="Health")
    sites = {
        SITE: [make_measured_page(f"{SITE.url}{n}", *repeated, best_practice, overflow=30 * n) for n in range(3)],
        second: [
            make_measured_page(second.url, make_finding(HOSTILE, target=HOSTILE), title=HOSTILE),
            make_failed_page(f"{second.url}x", HOSTILE),
        ],
        third: [
            make_measured_page("javascript:alert(1)", make_finding("<video>", "video-caption", question="Captions?"))
        ],
        down: [make_failed_page(down.url, "the connection was refused")],
    }
    scan = write_scan(tmp_path_factory.mktemp("scan"), sites)
    report = await generate_report(scan, ["csv", "html", "markdown", "sarif"], Settings(), screenshots=False)
    assert (report.sites_ranked, report.sites_not_scanned, report.leaderboard[0].base_url) == (3, 1, second.url)
    return {Path(path).name: Path(path) for path in report.report_files}


def read_csv_lines(files, name, columns=slice(None)):
    with files[name].open(encoding=formats.ENCODING, newline="") as file:
        return [",".join(row[columns]) for row in csv.reader(file)]


def test_axe_leaderboard_has_cwac_columns_and_occurrences(files):
    assert read_csv_lines(files, "axe_core_audit_leaderboard.csv", slice(-1)) == [
        "organisation,base_url,num_pages_scanned,num_issues,average_num_issues_per_page,percentile,"
        "num_occurrences,occurrences_per_page,pages_not_audited,coverage_percent,provisional",
        "Agency A,http://b.example/,1,2,2.0,100.0,2,2.0,1,50.0,Yes",
        "Agency A,http://a.example/,3,2,0.67,66.67,12,4.0,0,100.0,No",
        "'=cmd|' /C calc'!A0,http://c.example/,1,0,0.0,33.33,0,0.0,0,100.0,No",
    ]
    assert (
        read_csv_lines(files, "site_coverage.csv")[-1]
        == "Down,http://down.example/,Health,not_scanned,the connection was refused,0,1"
    )


def test_group_average_is_mean_of_site_averages(files):
    assert (
        read_csv_lines(files, "axe_core_audit_leaderboard_by_organisation.csv")[1]
        == "Agency A,2,4,4,1.33,100.0,14,3.0,1,80.0,Yes,0"
    )
    assert (
        read_csv_lines(files, "axe_core_audit_leaderboard_by_sector.csv")[1]
        == "Health,2,4,4,1.33,100.0,14,3.0,1,80.0,Yes,1"
    )


@pytest.mark.parametrize(
    ("audit", "columns", "first"),
    [
        ("reflow", "overflow_amount_px,num_pages_scanned", "30.0,3"),
        ("language", "smog_grade_level,num_pages_scanned", "13.0,3"),
        ("focus_indicator", "num_issues,num_pages_scanned,average_count", "2,3,0.67"),
    ],
)
def test_other_leaderboards_have_cwac_columns(files, audit, columns, first):
    rows = read_csv_lines(files, f"{audit}_audit_leaderboard.csv", slice(3 + columns.count(",")))
    assert rows[:2] == [f"organisation,base_url,{columns}", f"Agency A,{SITE.url},{first}"]


def test_markdown_is_short_and_page_text_stays_in_code_spans(files):
    text = files["report.md"].read_text(encoding="utf-8")
    assert len(text) < 4000
    assert "`http://down.example/` was not scanned: the connection was refused" in text
    assert "do not prove conformance" in text
    for line in (line for line in text.splitlines() if "<script>" in line):
        assert "<script>" not in "".join(line.split("``")[::2])


def test_sarif_has_fields_required_by_github(files):
    [run] = json.loads(files["report.sarif"].read_bytes())["runs"]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == len(results) == 24
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in results)
    assert results[0]["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "a.example/0"}
    [invocation] = run["invocations"]
    assert invocation["executionSuccessful"]
    assert "down.example/ was not scanned" in str(invocation["toolExecutionNotifications"])


def test_sarif_validates_against_the_official_schema(files):
    validate_sarif(json.loads(files["report.sarif"].read_bytes()))


async def test_html_report_passes_all_audits(files, audit_page):
    audits = [key for key in AUDITS if key not in ("screenshot_audit", "element_audit", "language_audit")]
    html = files["report.html"].read_text(encoding="utf-8")
    result = await audit_page(html, audits, DEFAULT_VIEWPORTS, 120_000, standard="wcag22aa", best_practices=True)
    assert list_failure_targets(result) == []
    assert not any(row.get("num_issues") for report in result.reports for row in report.result.rows)


async def test_html_report_works_offline_by_keyboard_and_escapes_page_text(files, chromium):
    async with await (await chromium.start()).new_context(offline=True, bypass_csp=True) as context:
        tab = await context.new_page()
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        await tab.goto(files["report.html"].as_uri())
        assert requests == [files["report.html"].as_uri()]
        assert await tab.locator("script, img, a[href^=javascript]").count() == 1
        assert HOSTILE in await tab.locator("#sites").text_content()
        assert "Down" not in await tab.locator("#leaderboards").inner_text()
        assert "Down Not scanned" in await tab.locator("#not-tested").inner_text()

        await tab.get_by_label("Filter by").press_sequentially("a.example/2")
        assert "1 of 4 sites" in await tab.get_by_role("status").inner_text()
        await tab.locator("summary:visible").press("Enter")
        assert await tab.locator(".pages a:visible").all_inner_texts() == [f"{SITE.url}2"]


async def test_screenshots_outline_element_are_cached_and_report_errors(tmp_path, serve):
    box = '<b class="box" style="display:block;width:60px;height:40px;margin:30px;background:#00f"></b>'
    server = serve(
        {"/": build_page(f'<p style="height:3000px"></p>{box}<iframe src="/in"></iframe>'), "/in": build_page(box)}
    )
    site, private = Site(url=server.url), Site(url=f"{server.url}private/", needs=("cookies",))
    findings = [
        make_finding(box, "plain", target="/html/body/b"),
        make_finding(box, "framed", target="/html/body/iframe >> /html/body/b"),
        make_finding(box, "moved", target="/html/body/div[3]/b"),
        make_finding("<nav>", "removed", target="/html/body/p"),
    ]
    pages = [make_audited_page(site.url, *findings), make_audited_page(f"{site.url}gone", make_finding("<i>", "gone"))]
    scan = write_scan(
        tmp_path, {site: pages, private: [make_audited_page(private.url, make_finding("<i>", "private"))]}
    )
    fixes = summarize_scan(scan).top_fixes
    rules = {fix.fix_id: fix.rule for fix in fixes}

    refused = await get_screenshots(scan, fixes, Settings(), private_sites=False)
    assert not any(screenshot.image for screenshot in refused.values()) and not server.requests

    screenshots = {
        rules[fix_id]: screenshot
        for fix_id, screenshot in (await get_screenshots(scan, fixes, Settings(), True)).items()
    }
    assert [screenshots[rule].error for rule in ("removed", "gone", "private")] == [
        "the element is no longer on the page",
        "HTTP 404",
        "the site was scanned behind a login, which is not stored",
    ]
    for rule in ("plain", "framed", "moved"):
        image = Image.open(io.BytesIO(screenshots[rule].image)).convert("RGB")
        pixels = {(x, y): image.getpixel((x, y)) for x in range(image.width) for y in range(image.height)}
        outline = [point for point, (red, green, _) in pixels.items() if red > 170 and green < 70]
        middle = tuple((min(axis) + max(axis)) // 2 for axis in zip(*outline, strict=True))
        assert pixels[middle][0] < 30 and pixels[middle][2] > 220, rule

    without_browser = await get_screenshots(scan, fixes, Settings(cwac_browser=str(tmp_path / "none")), True)
    assert {rules[fix_id] for fix_id, screenshot in without_browser.items() if screenshot.image} == {
        "plain",
        "framed",
        "moved",
    }


async def test_long_list_is_collapsed_except_for_filter_and_print(tmp_path, chromium):
    sites = [Site(url=f"http://site-{n}.example/", organisation=f"Māori {n}") for n in range(30)]
    scan = write_scan(tmp_path, {site: [make_audited_page(site.url)] for site in sites})
    [path] = (await generate_report(scan, ["html"], Settings())).report_files
    async with await (await chromium.start()).new_context() as context:
        tab = await context.new_page()
        await tab.goto(Path(path).as_uri())
        rows = tab.locator(".ranking tbody tr:visible")
        assert await rows.count() == 15
        await tab.emulate_media(media="print")
        assert await rows.count() == 30
        await tab.emulate_media(media="screen")
        await tab.get_by_label("Filter by").fill("maori 29")
        assert await rows.count() == 1
        await tab.get_by_label("Filter by").fill("")
        await tab.get_by_role("button", name="Show all 30").first.press("Enter")
        assert await rows.count() == 30


async def test_scan_without_audited_page_is_not_reported_as_clean(tmp_path):
    scan = write_scan(tmp_path, [make_failed_page(SITE.url)], status="failed")
    report = await generate_report(scan, ["csv", "html", "markdown", "sarif"], Settings())
    assert (report.leaderboard, report.sites_not_scanned, report.partial) == ([], 1, True)
    for name in ("report.html", "report.md"):
        text = (scan.reports_dir / name).read_text(encoding="utf-8")
        assert "nothing is known" in text and "found no issues" not in text and "0 issues" not in text
