"""`analyze` and `remediate` on pages with a dialog that opens on load."""

import pytest

from tests.support.dialog_pages import (
    BLUE_IMAGE,
    CONTENT,
    COOKIE_TEXT,
    COVERED_IMAGE_PAGES,
    DIALOG_RULES,
    NAMELESS_BUTTON,
    PAGE_RULES,
    build_choices,
    build_modal,
    get_answers,
    is_outlined_element_blue,
)
from tests.support.sites import build_page

pytestmark = pytest.mark.anyio
CONSENT_PAGE = build_modal(COOKIE_TEXT + build_choices())


def get_rules(analysis):
    return sorted(issue.ruleId for issue in analysis.report.issues)


async def test_remediate_verifies_patches_in_the_dialog_and_behind_it(agent, serve):
    site = serve({"/": CONSENT_PAGE, "*": ""})
    issue_ids = await agent.get_issue_ids(site.url)
    assert sorted(rule for rule, _ in issue_ids) == DIALOG_RULES + PAGE_RULES
    fixes = await agent.remediate(*({"issueId": issue_id, "text": "Fees"} for issue_id in issue_ids.values()))
    assert {fix.rule: fix.status for fix in fixes} == dict.fromkeys(DIALOG_RULES + PAGE_RULES, "verified")
    assert get_answers(site) == {"reject"}


async def test_identical_elements_in_the_dialog_and_the_page_are_told_apart(agent, serve):
    site = serve({"/": build_modal(COOKIE_TEXT + build_choices() + BLUE_IMAGE, f"<main>{BLUE_IMAGE}</main>"), "*": ""})
    images = {
        selector: one for (rule, selector), one in (await agent.get_issue_ids(site.url)).items() if rule == "image-alt"
    }
    fixes = await agent.remediate(*({"issueId": issue_id, "text": "A map"} for issue_id in images.values()))
    assert len(images) == 2
    assert {fix.issueId: (fix.selector, fix.status) for fix in fixes} == {
        issue_id: (selector, "verified") for selector, issue_id in images.items()
    }


async def test_dialog_that_a_step_opened_stays_open(agent, serve):
    opener = '<button id="open" onclick="layer.showModal()">Cookie settings</button>'
    dialog = f'<dialog id="layer" aria-label="Cookies">{COOKIE_TEXT}{build_choices()}{NAMELESS_BUTTON}</dialog>'
    site = serve({"/": build_page(CONTENT + opener + dialog), "*": ""})
    analysis = await agent.analyze(site.url, before=[{"action": "click", "selector": "#open"}])
    assert (get_rules(analysis), analysis.report.notTested, get_answers(site)) == (DIALOG_RULES, None, set())


ROUTER = "onclick = () => { history.pushState(0, '', '/fees'); layer.showModal(); onclick = null; return false }"
START_PAGES = {
    "new document": build_page('<a href="/fees">Fees</a>'),
    "new route": build_modal(
        COOKIE_TEXT + build_choices(), f'<a href="/fees">Fees</a>{CONTENT}', f"layer.close(); {ROUTER}"
    ),
}


@pytest.mark.parametrize("name", START_PAGES)
async def test_dialog_on_the_page_that_steps_lead_to_is_dismissed(agent, serve, name):
    site = serve({"/": START_PAGES[name], "/fees": CONSENT_PAGE, "*": ""})
    steps = [{"action": "click", "selector": "a"}, {"action": "waitFor", "selector": "h1"}]
    analysis = await agent.analyze(site.url, before=steps)
    assert (get_rules(analysis), get_answers(site)) == (DIALOG_RULES + PAGE_RULES, {"reject"})


@pytest.mark.parametrize(
    ("name", "consent"), [*((name, "reject") for name in COVERED_IMAGE_PAGES), ("consent banner", "keep")]
)
async def test_screenshots_show_the_covered_element(agent, serve, name, consent):
    site = serve({"/": COVERED_IMAGE_PAGES[name], "*": ""})
    analysis = await agent.analyze(site.url, screenshot=True, consent=consent)
    assert is_outlined_element_blue(analysis.screenshot)
    [image] = [issue.elements[0] for issue in analysis.report.issues if issue.ruleId == "image-alt"]
    await agent.remediate({"issueId": image.issueId})
    assert is_outlined_element_blue(agent.screenshots[0])
