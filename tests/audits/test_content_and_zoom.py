"""Each fixture labels its elements with the rules that they fail, raise a question for, or pass."""

import io
import math
import re
import wave
from contextlib import closing

import pytest

from cwac_mcp.audits import content, zoom
from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions, Ignore
from cwac_mcp.model.reasons import GapCode
from cwac_mcp.rules.catalog import CATALOG
from tests.support.findings import list_failure_targets, list_failures
from tests.support.labelled import PAGES, list_reported_findings, parse_expected_findings, read_labelled_page
from tests.support.sites import Reply, Site, build_page

FIXTURES = {
    name: read_labelled_page(name)
    for kind in ("content", "zoom")
    for name in sorted(f"{kind}/{file.name}" for file in (PAGES / kind).iterdir())
}
OPTIONS = AuditOptions(standard="wcag22aa")
IMAGE = Reply(
    '<svg xmlns="http://www.w3.org/2000/svg" width="60" height="60"/>', headers={"Content-Type": "image/svg+xml"}
)


def build_tone():
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(128 + int(20 * math.sin(step / 3)) for step in range(8000 * 6)))
    return sound.getvalue()


@pytest.fixture(scope="module")
async def audit_fixture(chromium):
    routes = {f"/{name}": html for name, html in FIXTURES.items()}
    with closing(Site({**routes, "/tone.wav": build_tone(), "*": IMAGE})) as site:
        async with chromium.open_session(SessionSpec(site_url=site.url)) as session:

            async def run_fixture_job(name):
                job = PageJob(url=site.url + name, audits=(f"{name.partition('/')[0]}_audit",), options=OPTIONS)
                return await run_page_job(session, job)

            yield run_fixture_job


@pytest.mark.parametrize("name", FIXTURES)
async def test_findings_equal_fixture_labels(audit_fixture, name):
    assert list_reported_findings(await audit_fixture(name)) == parse_expected_findings(FIXTURES[name])


@pytest.mark.parametrize("audit", [content.AUDIT, zoom.AUDIT], ids=lambda audit: audit.key)
def test_each_rule_has_passing_and_failing_fixtures(audit):
    html = "".join(FIXTURES.values())
    rules = {rule.id for rule in CATALOG.list_runnable_rules(audit.key)}
    assert rules <= set(" ".join(re.findall(r'data-passes="(.*?)"', html)).split())
    assert rules <= {rule for _, _, rule in parse_expected_findings(html)}
    assert rules


async def test_evidence_names_the_language(audit_fixture):
    languages = {
        f.element.target: f.evidence["language"] for f in list_failures(await audit_fixture("content/languages.html"))
    }
    assert languages == {"//p[@id='french']": "fr", "//p[@id='maori']": "mi", "//span[@id='part']": "fr"}


async def test_frames_are_named_ignored_or_reported_as_untested(audit_page):
    frames = (
        '<iframe id="a" src="/inner"></iframe><iframe id="b" src="/inner"></iframe><iframe id="c" src="/cut"></iframe>'
    )
    routes = {
        "/": build_page(frames),
        "/inner": build_page('<img id="i" src="x" alt="photo">'),
        "/cut": lambda request: None,
    }
    result = await audit_page(routes, audits=("content_audit",), ignore=(Ignore(selector="#b"),))
    assert list_failure_targets(result) == [("alt-placeholder", "//iframe[@id='a'] >> //img[@id='i']")]
    assert [(gap.code, gap.target) for gap in result.reports[0].result.gaps] == [
        (GapCode.FRAME_NOT_TESTED, "//iframe[@id='c']"),
        (GapCode.RESOURCE_FAILED, ""),
    ]


async def test_zoom_restores_attached_tab(chromium, serve):
    site = serve({"/": FIXTURES["zoom/text.html"]})
    state = "[innerWidth, innerHeight, scrollY, document.adoptedStyleSheets.length, document.documentElement.outerHTML]"
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        own = await session.contexts[0].new_page()
        await own.goto(site.url)
        await own.evaluate("scrollTo(0, 700)")
        before = await own.evaluate(state)
        tab = await Tab.attach(own)
        result = await zoom.AUDIT.run(tab, OPTIONS)
        assert await own.evaluate(state) == before
    assert tab.viewport is None
    assert "zoom-text-clipped" in {finding.rule.id for finding in result.findings}


async def test_resolved_review_is_dropped_at_every_viewport(audit_page):
    frames = '<iframe title="Map" src="/north"></iframe><iframe id="s" title="Map" src="/south"></iframe>'
    routes = {
        "/": build_page(frames),
        "/north": build_page("<p>Northland</p>"),
        "/south": build_page("<p>Southland</p>"),
    }

    async def list_review_widths(*audits):
        result = await audit_page(routes, audits=audits, viewports=DEFAULT_VIEWPORTS)
        findings = [(report.viewport.width, one) for report in result.reports for one in report.result.findings]
        return {width for width, one in findings if one.question and one.element.target == "//iframe[@id='s']"}

    assert await list_review_widths("axe_core_audit") == {320, 1280}
    assert await list_review_widths("axe_core_audit", "content_audit") == set()
