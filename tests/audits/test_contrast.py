import numpy as np
import pytest

from cwac_mcp.audits.contrast import run_contrast_audit
from cwac_mcp.audits.contrast.evaluation import TextScreenshots, evaluate_text_contrast, measure_contrast
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from tests.support.findings import list_failure_targets, list_failures
from tests.support.labelled import list_reported_findings, parse_expected_findings, read_labelled_page
from tests.support.pages import audit_pages
from tests.support.sites import build_page

ON_GRADIENT = '<p style="color: {}; background: linear-gradient(#fff, #fefefe); margin-bottom: {}px">Some words</p>'
BACKDROP = '<div style="position: fixed; inset: 0"><nav><div style="height: 99px; background: #fffc"></div></nav></div>'
SINGLE_CHARACTERS = {"one": ("1", "#5cb85c"), "two": ("2", "#888"), "faint": ("A", "#bbb"), "icon": ("X", "#888")}
FIELD = '<p style="position: absolute; margin: 0; top: {top}px"><label>{label} <input id="{label}"></label></p>'
# Some labels start with a stroke at the edge of their wrapper. One field crosses the edge of the viewport.
FIELD_TOPS = {"Colour": 300, "Height": 400, "Size": 785, "Shape": 1000}


@pytest.fixture(scope="module")
async def results(chromium):
    pages = {
        "labelled": read_labelled_page("contrast.html"),
        "covered": build_page(ON_GRADIENT.format("#333", 0) + BACKDROP),
        "long": build_page(ON_GRADIENT.format("#333", 900) * 10),
        "single characters": build_page(
            "<h1>Pages</h1>"
            + "".join(
                f'<button id="{name}" style="all: unset; outline: revert; padding: 9px; color: {color}">{text}</button>'
                for name, (text, color) in SINGLE_CHARACTERS.items()
            )
        ),
        "like fields": build_page(
            "".join(FIELD.format(label=label, top=top) for label, top in FIELD_TOPS.items()),
            head="<style>body { height: 2000px } input { border: 1px solid #ccc; padding: 6px }</style>",
        ),
        "covered field": build_page(f'<input aria-label="Name" style="border: 1px solid #ccc">{BACKDROP}'),
    }
    return await audit_pages(chromium, pages, "axe_core_audit", "contrast_audit", viewports=DEFAULT_VIEWPORTS[1:])


def list_reviews(result):
    return [finding for report in result.reports for finding in report.result.findings if finding.question]


async def test_contrast_audit_reports_labelled_elements_and_resolves_reviews(results):
    assert list_reported_findings(results["labelled"]) == parse_expected_findings(read_labelled_page("contrast.html"))


async def test_text_under_a_backdrop_stays_in_review(results):
    assert (list_failures(results["covered"]), len(list_reviews(results["covered"]))) == ([], 1)


async def test_text_past_the_limit_stays_in_review(results):
    assert len(list_reviews(results["long"])) == 2
    assert [gap.message for gap in results["long"].reports[1].result.gaps] == [
        "2 texts that need review lie beyond the limit of 8 screenfuls"
    ]


async def test_a_single_character_fails_unless_it_would_pass_as_an_icon(results):
    result = results["single characters"]
    assert [target for _, target in list_failure_targets(result)] == [
        f"//button[@id='{name}']" for name in ("faint", "one", "two")
    ]
    assert [finding.element.target for finding in list_reviews(result)] == ["//button[@id='icon']"]


async def test_similar_fields_fail_regardless_of_label_and_position(results):
    assert list_failure_targets(results["like fields"]) == [
        ("field-boundary-contrast", f"//input[@id='{label}']") for label in sorted(FIELD_TOPS)
    ]


async def test_a_field_that_cannot_be_measured_is_a_gap_for_the_field_rules(results):
    [gap] = results["covered field"].reports[1].result.gaps
    assert set(gap.rules) == {"placeholder-contrast", "field-boundary-contrast"}


async def test_contrast_audit_runs_without_axe_audit_and_reports_colors(audit_page):
    [finding] = list_failures(await audit_page(build_page(ON_GRADIENT.format("#999", 0)), audits=("contrast_audit",)))
    assert (finding.evidence["foreground"], finding.evidence["required"]) == ("#999999", 4.5)
    assert finding.evidence["ratio"] == pytest.approx(2.84, abs=0.03)


async def test_second_run_measures_text_added_after_the_first(chromium, serve):
    site = serve({"/": build_page(ON_GRADIENT.format("#333", 0))})
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session, session.borrow_tab() as tab:
        await tab.navigate(site.url)
        await tab.wait_until_rendered()
        assert (await run_contrast_audit(tab, AuditOptions())).findings == []
        await tab.page.evaluate("html => document.body.innerHTML += html", ON_GRADIENT.format("#999", 0))
        [finding] = (await run_contrast_audit(tab, AuditOptions())).findings
    assert finding.evidence["foreground"] == "#999999"


def build_gray(level, shape=()):
    return np.full((*shape, 3), level, dtype=np.uint8)


def test_measure_contrast_matches_wcag_ratio():
    assert measure_contrast(build_gray(0), build_gray(255)).ratio == pytest.approx(21)
    assert measure_contrast(build_gray(0x76), build_gray(255)).ratio == pytest.approx(4.54, abs=0.005)


@pytest.mark.parametrize(("dark_columns", "outcome"), [(0, "passed"), (10, "undecided"), (60, "failed")])
def test_evaluate_text_contrast_outcome_depends_on_failing_letter_count(dark_columns, outcome):
    background, foreground = build_gray(255, (16, 200)), build_gray(0, (16, 200))
    background[:, :dark_columns] = 40
    original = background.copy()
    original[4:12, ::3] = 0
    assert (
        evaluate_text_contrast(TextScreenshots(original, background, foreground), [(0, 0, 200, 16)], 16, 4.5).outcome
        == outcome
    )
