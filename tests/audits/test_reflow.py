import pytest

from cwac_mcp.model.plan import AuditOptions, Ignore
from cwac_mcp.model.reasons import GapCode
from cwac_mcp.services.validation import check_options
from tests.support.pages import audit_pages
from tests.support.sites import build_page

WIDE = '<div style="width: 1000px; height: 20px"></div>'
LONG = '<div style="height: 2000px"></div>'
SHELL = "html, body { height: 100%; overflow: hidden } main { height: 100%; overflow: auto }"


def build_styled_page(body, css=""):
    return build_page(body, head=f"<style>body {{ margin: 0 }} {css}</style>")


CASES = {
    "fits": (build_styled_page(LONG), 0),
    "wide": (build_styled_page(WIDE + LONG), 680),
    "quirks mode": (build_styled_page(WIDE + LONG).removeprefix("<!doctype html>"), 680),
    "right to left": (build_styled_page(WIDE + LONG, "html { direction: rtl }"), 680),
    "smooth scrolling": (build_styled_page(WIDE, "html { scroll-behavior: smooth }"), 680),
    "before the start of the line": (build_styled_page('<p style="position: absolute; left: -9999px">Skip</p>'), 0),
    "clipped by the body": (build_styled_page(WIDE + LONG, "body { overflow-x: hidden }"), 0),
    "held by a dialog": (build_styled_page(WIDE + LONG, "body { overflow: hidden }"), 680),
    "in a scroller of its own": (build_styled_page(f'<div style="overflow: auto">{WIDE}{LONG}</div>'), 0),
    "app shell": (build_styled_page(f"<main>{WIDE}{LONG}</main>", SHELL), 680),
    "vertical text": (build_styled_page(WIDE, "html { writing-mode: vertical-rl }"), 0),
}


async def test_overflow_is_what_a_user_can_scroll_at_320_px(chromium):
    results = await audit_pages(chromium, {name: html for name, (html, _) in CASES.items()}, "reflow_audit")
    assert {name: [report.result.rows for report in result.reports] for name, result in results.items()} == {
        name: [[{"overflows": pixels > 0, "num_issues": int(pixels > 0), "overflow_amount_px": pixels}]]
        for name, (_, pixels) in CASES.items()
    }


ROWS = "<tr><th>Day<th>Hours<tr><td>Monday<td>Six until nine"
TABLE = f'<table style="width: 600px">{ROWS}</table>'
PROSE = "Swimming lessons are held in the small pool on Saturday mornings throughout the year."
WIDE_TEXT = f'<p style="width: 600px">{PROSE}</p>'
SHRINK_TO_FIT = '<div style="display: table">{}</div>'
CLIPPER = '<div style="overflow: hidden">{}</div>'
# The page, its overflow in pixels, and its outcome.
CONTENT_CASES = {
    "data table": (build_styled_page(f"<p>{PROSE}</p>{TABLE}"), 280, "passes"),
    "data table, right to left": (
        build_styled_page(f"<p>{PROSE}</p>{TABLE}", "html { direction: rtl }"),
        280,
        "passes",
    ),
    "data table in an app shell": (build_styled_page(f"<main><p>{PROSE}</p>{TABLE}</main>", SHELL), 280, "passes"),
    "data table behind a dialog": (build_styled_page(TABLE + LONG, "body { overflow: hidden }"), 280, "passes"),
    "data table that widens its wrapper": (
        build_styled_page(SHRINK_TO_FIT.format(f"<h2>Hours</h2>{TABLE}")),
        280,
        "passes",
    ),
    "ARIA grid": (build_styled_page(f'<div role="grid" style="width: 600px">{PROSE}</div>'), 280, "passes"),
    "diagram": (build_styled_page('<figure style="margin: 0"><svg width="600"></svg></figure>'), 280, "passes"),
    "data table that widens prose": (build_styled_page(SHRINK_TO_FIT.format(f"<p>{PROSE}</p>{TABLE}")), 280, "fails"),
    "data table and wide text": (build_styled_page(TABLE + WIDE_TEXT), 280, "fails"),
    "data table and a wide field": (build_styled_page(f'{TABLE}<input style="width: 400px">'), 280, "fails"),
    "layout table": (
        build_styled_page(f'<table style="width: 600px"><tr><td><h1>Pool</h1>{PROSE}</table>'),
        280,
        "fails",
    ),
    "frame": (build_styled_page('<iframe style="width: 600px; border: 0"></iframe>'), 280, "review"),
    "code": (build_styled_page('<pre style="width: 600px">book --lane 3</pre>'), 280, "review"),
    "text cut by the body": (build_styled_page(WIDE_TEXT, "body { overflow-x: hidden }"), 0, "fails"),
    "text cut by the root": (build_styled_page(WIDE_TEXT, "html { overflow-x: clip }"), 0, "fails"),
    "text cut by both": (build_styled_page(WIDE_TEXT, "html, body { overflow-x: hidden }"), 0, "fails"),
    "text cut by a wrapper": (build_styled_page(CLIPPER.format(WIDE_TEXT)), 0, "fails"),
    "text cut in a sticker": (build_styled_page(CLIPPER.format(f'<div class="sticker">{WIDE_TEXT}</div>')), 0, "fails"),
    "data table cut by a wrapper": (build_styled_page(CLIPPER.format(TABLE.replace("Monday", PROSE))), 0, "fails"),
    "carousel": (build_styled_page(CLIPPER.format(f'<div class="carousel">{WIDE_TEXT}</div>')), 0, "passes"),
    "ellipsis": (
        build_styled_page(CLIPPER.format(PROSE), "div { white-space: nowrap; text-overflow: ellipsis }"),
        0,
        "passes",
    ),
    "closed drawer": (
        build_styled_page('<nav style="position: absolute; left: 100%">Menu</nav>', "body { overflow-x: hidden }"),
        0,
        "passes",
    ),
}


async def test_only_content_that_wcag_does_not_exempt_is_an_issue(chromium):
    results = await audit_pages(chromium, {name: html for name, (html, *_) in CONTENT_CASES.items()}, "reflow_audit")
    outcomes = {}
    for name, result in results.items():
        [report] = result.reports
        [row] = report.result.rows
        assert all(finding.question for finding in report.result.findings)
        outcome = "fails" if row["num_issues"] else "review" if report.result.findings else "passes"
        outcomes[name] = (row["overflow_amount_px"], outcome)
    assert outcomes == {name: (pixels, outcome) for name, (_, pixels, outcome) in CONTENT_CASES.items()}


@pytest.mark.parametrize(
    ("options", "issue_count", "gap_codes"),
    [
        (AuditOptions(standard="wcag2a"), 0, []),
        (AuditOptions(ignore=(Ignore(rule="reflow"),)), 0, [GapCode.IGNORED]),
        (AuditOptions(ignore=(Ignore(selector=".advert"),)), 0, [GapCode.IGNORED]),
        (AuditOptions(ignore=(Ignore(selector=".other"), Ignore(rule="focus-visible"))), 1, []),
    ],
)
async def test_the_standard_and_ignore_apply_to_the_issue_and_not_the_measure(
    chromium, options, issue_count, gap_codes
):
    check_options(options)
    advert = '<aside class="advert">{}</aside>'
    pages = {
        280: build_styled_page(advert.format(WIDE_TEXT)),
        0: build_styled_page(advert.format(CLIPPER.format(WIDE_TEXT))),
    }
    for pixels, result in (await audit_pages(chromium, pages, "reflow_audit", options=options)).items():
        [report] = result.reports
        assert report.result.rows == [
            {"overflows": pixels > 0, "num_issues": issue_count, "overflow_amount_px": pixels}
        ]
        assert [gap.code for gap in report.result.gaps] == gap_codes
