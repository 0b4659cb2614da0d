import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cwac_mcp.analysis.causes import get_component_name
from cwac_mcp.analysis.leaderboards import compute_axe_leaderboard
from cwac_mcp.analysis.listing import Filters, list_results
from cwac_mcp.analysis.records import find_issue, get_required_secrets, list_audited_sites
from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.model.errors import InvalidInputError, NotFoundError
from cwac_mcp.model.finding import FindingOutcome, PageTarget
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from cwac_mcp.model.reasons import CoverageGap, FailureCode, GapCode
from cwac_mcp.replies import REPLY_LIMIT, estimate_reply_size
from cwac_mcp.results import formats
from tests.support.results import (
    AXE,
    SITE,
    add_audit_rows,
    convert_to_cwac_scan,
    make_audited_page,
    make_failed_page,
    make_finding,
    write_scan,
)

DOWN = Site(url="http://down.example/", organisation="Down")


def make_contrast_finding(text, color):
    checks = {"color-contrast": {"fgColor": color, "bgColor": "#ffffff"}}
    return make_finding(
        text, "color-contrast", "serious", tags=("wcag2aa", "wcag143"), checks=checks, message="Too faint"
    )


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    def make_page(number, *more, **options):
        logo = make_finding(f'<img class="logo css-x{number}y7" id="logo-{number}" src="/logo.png">')
        result = make_audited_page(f"{SITE.url}{number}", logo, *more, viewports=DEFAULT_VIEWPORTS, **options)
        reflow = {"overflows": number == 1, "num_issues": int(number == 1), "overflow_amount_px": 90 * (number == 1)}
        result = add_audit_rows(result, "reflow_audit", reflow, viewports=DEFAULT_VIEWPORTS[:1])
        return add_audit_rows(result, "language_audit", {"smog_gl": 8 + number})

    pages = [
        make_page(
            1,
            make_contrast_finding("<p>One</p>", "#999999"),
            make_contrast_finding('<a class="more">Two</a>', "#999999"),
            title="=1+1",
        ),
        make_page(
            2,
            make_contrast_finding("<p>Three</p>", "#aaaaaa"),
            make_finding("<video>", "video-caption", question="Captions?"),
            ignored=2,
        ),
        make_page(3, gaps=[CoverageGap(GapCode.FRAME_NOT_TESTED, "frame /html/body/iframe: it did not load")]),
        make_failed_page(f"{SITE.url}broken"),
        make_failed_page(f"{SITE.url}gone", "HTTP 404", code=FailureCode.NOT_FOUND),
        make_failed_page(f"{SITE.url}a.pdf", "not HTML", "skipped", FailureCode.NOT_HTML),
    ]
    return write_scan(
        tmp_path_factory.mktemp("scan"),
        {SITE: pages, DOWN: [make_failed_page(DOWN.url, "HTTP 429", "blocked", FailureCode.RATE_LIMITED)]},
    )


def test_totals_cover_every_audit(scan):
    summary = summarize_scan(scan)
    assert (summary.total_issues, summary.partial) == (13, False)
    assert summary.by_audit_type == {AXE: 12, "reflow_audit": 1}
    assert summary.by_impact == {"critical": 6, "serious": 6, "moderate": 0, "minor": 0, "unrated": 1}
    assert summary.measurements["language_audit"].mean_smog_grade == 10
    rules = [(rule.rule, rule.count, rule.pages, rule.wcag) for rule in summary.top_violations]
    assert rules == [("color-contrast", 6, 2, ["1.4.3"]), ("image-alt", 6, 3, ["1.1.1"]), ("reflow", 1, 1, ["1.4.10"])]


def test_top_fixes_group_by_component_and_color_pair(scan):
    fixes = summarize_scan(scan).top_fixes
    assert [(fix.where, fix.issues, fix.pages) for fix in fixes] == [
        ("img.logo", 6, 3),
        ("#999999 on #ffffff", 4, 1),
        ("#aaaaaa on #ffffff", 2, 1),
        ("pages that are 90 px too wide", 1, 1),
    ]
    for fix in fixes:
        assert list_results(scan, Filters(fix_id=fix.fix_id)).total == fix.issues
        found = find_issue(scan, fix.example.issueId)
        assert (found.page, found.finding.rule.id) == (PageTarget(fix.example.url, DEFAULT_VIEWPORTS[0]), fix.rule)


@pytest.mark.parametrize(
    ("html", "target", "context", "name"),
    [
        ('<a class="nav-link is-active" href="/x">X</a>', "", "", "a.nav-link"),
        ('<button class="Card_close__x7Yz2 sc-bdVaJa">', "", "", "button.Card_close__*"),
        ('<input id="field-123" type="text">', "", "", "input#field-*[type=text]"),
        ('<img src="1.png">', "", "main > div#sponsors > span > a", "img in div#sponsors"),
        ('<img src="2.png">', "//div[@id='sponsors']/span[4]/a/img", "", "img in div#sponsors"),
        ('<a href="/">', "", "body > footer > div.css-1q2w3e > p", "a in footer"),
        ("<pre>", "", "div.body > section#a-heading > div", "pre in div.body"),
        ("<dl>", "/html/body/dl/dd[3]/dl", "", "dl in dl"),
        ('<html class="page-about">', "/html", "", "the page template"),
    ],
)
def test_component_name_omits_text_position_and_generated_names(html, target, context, name):
    assert get_component_name(html, target, context) == name


def test_coverage_counts_untested_pages_and_sites(scan):
    covered = summarize_scan(scan).coverage
    assert covered.model_dump(exclude={"not_tested", "incomplete_sites", "pages_by_audit"}) == {
        "sites": 2,
        "sites_not_scanned": 1,
        "sites_provisional": 1,
        "pages_audited": 3,
        "pages_partly_tested": 1,
        "pages_failed": 2,
        "pages_blocked": 1,
        "pages_skipped": 1,
        "issues_ignored": 4,
        "needs_review": 2,
    }
    assert [(site.base_url, site.state, site.reason) for site in covered.incomplete_sites] == [
        (DOWN.url, "not_scanned", "HTTP 429"),
        (SITE.url, "provisional", "1 page could not be audited (HTTP 500)"),
    ]


def test_logged_page_without_axe_rows_counts_as_untested(tmp_path):
    timed_out = make_audited_page(f"{SITE.url}slow", audit="title_audit", rows=[{}])
    pages = [
        add_audit_rows(make_audited_page(SITE.url), "title_audit", {}),
        timed_out,
        make_audited_page(f"{SITE.url}lost", viewports=()),
    ]
    scan = convert_to_cwac_scan(write_scan(tmp_path, pages))
    covered = summarize_scan(scan).coverage
    assert (covered.pages_by_audit[AXE], covered.pages_partly_tested, covered.pages_failed) == (1, 1, 1)
    assert covered.needs_review is None
    [row] = compute_axe_leaderboard(scan)
    assert (row.num_pages_scanned, row.pages_not_audited, row.provisional) == (1, 2, True)


def test_index_includes_unknown_audit_file(tmp_path):
    scan = convert_to_cwac_scan(write_scan(tmp_path, [make_audited_page(SITE.url, make_finding("<img>"))]))
    (tmp_path / "future_audit.csv").write_bytes((tmp_path / formats.AXE.file_name).read_bytes())
    assert summarize_scan(scan).by_audit_type == {AXE: 1, "future_audit": 1}
    assert [row.num_occurrences for row in compute_axe_leaderboard(scan)] == [1]


def test_single_page_sites_on_one_origin_are_ranked_separately(tmp_path):
    sites = [Site(url=f"http://gov.example/{name}", organisation=name) for name in "abc"]
    pages = [
        [make_audited_page(sites[0].url, make_finding("<img>"))],
        [make_audited_page(sites[1].url)],
        [make_failed_page(sites[2].url)],
    ]
    scan = write_scan(tmp_path, dict(zip(sites, pages, strict=True)), max_links_per_domain=1)
    assert [(row.organisation, row.num_issues, row.provisional) for row in compute_axe_leaderboard(scan)] == [
        ("a", 1, False),
        ("b", 0, False),
    ]
    assert [(site.organisation, site.reason) for site in summarize_scan(scan).coverage.incomplete_sites] == [
        ("c", "HTTP 500")
    ]
    assert [site.pages for site in list_audited_sites(scan)] == [(site.url,) for site in sites]


@pytest.mark.parametrize(
    ("filters", "total"),
    [
        ({}, 13),
        ({"audit_type": "AxeCoreAudit"}, 12),
        ({"audit_type": "reflow"}, 1),
        ({"audit_type": "language_audit", "url": "/2"}, 1),
        ({"impact": "Critical"}, 6),
        ({"impact": "minor"}, 0),
        ({"rule": "color-contrast", "url": "a.example/1"}, 4),
        ({"needs_review": True}, 2),
    ],
)
def test_list_results_applies_filters(scan, filters, total):
    results = list_results(scan, Filters(**filters))
    assert results.total == len(results.results) == total


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"audit_type": "zoom_audit"}, "no audit 'zoom_audit'. It ran: axe_core_audit"),
        ({"rule": "colour-contrast"}, "nearest with findings here: color-contrast"),
        ({"rule": "keyboard-trap"}, "no audit 'keyboard_audit'"),
        ({"url": "/broken"}, "No audited page .* failed: HTTP 500"),
        ({"audit_type": "language_audit", "impact": "minor"}, "only url can filter"),
        ({"fix_id": "fix-0"}, "No issue has the fix_id"),
    ],
)
def test_list_results_rejects_filter_for_untested_scope(scan, filters, message):
    with pytest.raises((InvalidInputError, NotFoundError), match=message):
        list_results(scan, Filters(**filters))


def test_list_results_unescapes_cells(scan):
    assert list_results(scan, Filters(), limit=1).results[0].page_title == "=1+1"
    assert list_results(scan, Filters(needs_review=True)).results[0].message == "Captions?"


def test_list_audited_sites_leaves_pages_unset_for_unscanned_site(scan):
    assert list_audited_sites(scan) == [SITE.model_copy(update={"pages": tuple(f"{SITE.url}{n}" for n in "123")}), DOWN]


def test_pagination_returns_every_row_within_reply_limit(tmp_path):
    long = '",\x01' * 1500
    sites = {
        Site(url=f"http://s{n}.example/{long}", organisation=long): [
            make_audited_page(
                f"http://s{n}.example/{long}",
                make_finding(f"<p>{long}", f"r{n}", target=long, message=long),
                title=long,
            ),
            make_failed_page(f"http://s{n}.example/x{long}", f"{n}{long}"),
        ]
        for n in range(30)
    }
    scan = write_scan(tmp_path, sites)
    summary = summarize_scan(scan)
    assert estimate_reply_size(summary) <= REPLY_LIMIT
    assert (summary.total_issues, summary.total_fixes) == (30, 30)
    assert summary.top_fixes and "Left out" in summary.notes[-1]
    offset, rules = 0, []
    while offset is not None:
        page = list_results(scan, Filters(), 1000, offset)
        assert estimate_reply_size(page) <= REPLY_LIMIT
        offset, rules = page.next_offset, rules + [row.id for row in page.results]
    assert rules == [f"r{n}" for n in range(30)]


def test_offset_selects_rows_across_blocks(tmp_path):
    findings = [make_finding(f"<p>{n}", impact="minor" if n % 3 else "critical") for n in range(3500)]
    scan = write_scan(
        tmp_path, [make_audited_page(f"{SITE.url}{n}", *findings[n * 700 : n * 700 + 700]) for n in range(5)]
    )
    critical = [item.element.html for item in findings[::3]]
    for offset in (0, 330, 333, 660, 1160, 5000):
        page = list_results(scan, Filters(impact="critical"), 400, offset, within_reply=False)
        assert (page.total, [row.html for row in page.results]) == (len(critical), critical[offset : offset + 400])


def test_running_scan_summary_is_partial_and_includes_new_pages(tmp_path):
    scan = write_scan(tmp_path, [], status="running")
    assert "No page was audited" in " ".join(summarize_scan(scan).notes)
    write_scan(tmp_path, [make_audited_page(SITE.url, make_finding("<img>"))], status="running")
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(summarize_scan, [scan] * 6))
    assert {(summary.total_issues, summary.partial) for summary in summaries} == {(1, True)}
    assert compute_axe_leaderboard(scan)[0].provisional
    assert len(list(scan.reports_dir.glob(".cache/index-*"))) == 1


def test_summary_works_without_writable_cache(scan, tmp_path):
    (tmp_path / "file").touch()
    uncached = summarize_scan(replace(scan, reports_dir=tmp_path / "file" / "reports"))
    assert uncached.model_dump() == summarize_scan(scan).model_dump()


def test_cached_query_imports_no_large_library(scan):
    summarize_scan(scan)
    program = (
        "import pickle, sys; from cwac_mcp.analysis import listing, summary; scan = pickle.load(sys.stdin.buffer); "
        "summary.summarize_scan(scan); listing.list_results(scan, listing.Filters(rule='image-alt')); "
        "print({'pandas', 'playwright', 'numpy', 'jinja2'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(scan), capture_output=True, check=True)
    assert done.stdout.strip() == b"set()"


def test_findings_round_trip_through_scan_files(tmp_path):
    failure = make_finding(f"<p>{'=' * 200}</p>", context="main > div.card", message="Māori", ratios=[1.5, None])
    review = make_finding("<video>", "video-caption", question="Captions?")
    scan = write_scan(tmp_path, [make_audited_page(SITE.url, failure, review)])
    issues = [list_results(scan, Filters(needs_review=value)).results[0] for value in (False, True)]
    findings = [find_issue(scan, issue.issue_id).finding for issue in issues]
    assert findings == [failure, review]
    assert [finding.outcome for finding in findings] == [FindingOutcome.FAILED, FindingOutcome.NEEDS_REVIEW]


def test_evidence_with_escaped_lone_surrogate_is_readable():
    assert formats.parse_evidence(r'{"message": "a\ud800"}') == {"message": "a\ufffd"}


def test_site_does_not_require_secrets_of_nested_site(tmp_path):
    sites = [Site(url="http://a.example/docs"), Site(url="http://a.example/docs/staff", needs=("cookies",))]
    scan = write_scan(tmp_path, {site: [make_audited_page(site.url)] for site in sites})
    assert [get_required_secrets(scan, site.url) for site in sites] == [(), ("cookies",)]
