"""Dialogs that open on load, in a real browser."""

import json

import pytest

from cwac_mcp.audits.consent.dialog import CONTROLS, PROBE
from cwac_mcp.audits.consent.dismissal import AUTOCONSENT
from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.isolated_world import IsolatedWorld
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from cwac_mcp.model.reasons import GapCode
from tests.support.dialog_pages import (
    BACKDROP,
    BAR,
    CONTENT,
    COOKIE_TEXT,
    DIALOG_RULES,
    NAMELESS_BUTTON,
    PAGE_RULES,
    PANEL,
    REMOVE,
    build_banner,
    build_button,
    build_choices,
    build_modal,
    build_overlay,
    get_answers,
)
from tests.support.sites import BAD_IMAGE, Site, build_page

pytestmark = pytest.mark.anyio
AXE = "axe_core_audit"
CONSENT = COOKIE_TEXT + build_choices()
MODAL_ROLE = 'role="dialog" aria-modal="true" aria-label="Notice"'
DISABLED_CONTENT = f'<div inert aria-hidden="true">{CONTENT}</div>'
NEWSLETTER = (
    '<form action="/answer/subscribe"><label>Email <input type="email"></label><button>Subscribe</button></form>'
)
# Removing a frame aborts its requests, so it asks to be removed only after the server has the answer.
FRAME = build_page(
    f"""{COOKIE_TEXT}<button onclick="sendAnswer('accept')">Accept all</button>
    <button onclick="sendAnswer('reject')">Reject all</button>{NAMELESS_BUTTON}
    <script>const sendAnswer = (answer) => fetch('/answer/' + answer).then(() => parent.postMessage(0, '*'))</script>"""
)


@pytest.fixture(scope="module")
async def run_job(chromium):
    """Return a function that audits HTML in one shared session, and returns the result and the site."""
    site = Site({})

    async def run_dialog_job(html, audits=(AXE,), viewports=DEFAULT_VIEWPORTS[1:], known_dialogs=(), **options):
        other_origin = site.origin.replace("127.0.0.1", "localhost")
        site.routes = {"/": html.replace("OTHER_ORIGIN", other_origin), "/frame": FRAME, "*": ""}
        site.requests.clear()
        job = PageJob(
            url=site.url,
            audits=audits,
            viewports=viewports,
            known_dialogs=known_dialogs,
            options=AuditOptions(**options),
        )
        result = await run_page_job(session, job)
        assert (result.outcome, result.reason, result.final_url) == ("audited", None, site.url)
        return result, site

    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        yield run_dialog_job
    site.close()


def get_rules(result, *, in_dialog):
    reports = [report for report in result.reports if bool(report.dialog) == in_dialog]
    return sorted(finding.rule.id for report in reports for finding in report.result.findings if finding.is_failure)


def get_gap_codes(result):
    return {gap.code for report in result.reports for gap in report.result.gaps}


def build_shadow_page(markup, script="", mode="open"):
    attach = f"const root = layer.attachShadow({{mode: '{mode}'}}); root.innerHTML = {json.dumps(markup)};"
    return build_page(f'{CONTENT}<div id="layer"></div><script>{attach}{script}</script>')


def build_frame_page(origin, style):
    frame = f'<iframe id="layer" title="Choices" src="{origin}/frame" style="{style};width:100%;border:0"></iframe>'
    return build_page(f"{CONTENT}{frame}<script>onmessage = () => {REMOVE}</script>")


DISMISSED = {
    "native modal": (build_modal(CONSENT), {"reject"}),
    "aria-modal": (build_overlay(CONSENT, attributes=MODAL_ROLE), {"reject"}),
    "overlay with no role": (build_overlay(CONSENT), {"reject"}),
    "fixed banner": (build_banner(CONSENT), {"reject"}),
    "banner in the flow": (
        build_page(f'<div id="layer" class="cookie-banner">{CONSENT}{NAMELESS_BUTTON}</div>{CONTENT}'),
        {"reject"},
    ),
    "German": (
        build_modal("<p>Wir verwenden Cookies.</p>" + build_choices(accept="Alle akzeptieren", reject="Alle ablehnen")),
        {"reject"},
    ),
    "shadow root": (
        build_shadow_page(f"<dialog>{CONSENT}{NAMELESS_BUTTON}</dialog>", "root.firstChild.showModal()"),
        {"reject"},
    ),
    "closed shadow root": (
        build_shadow_page(
            f'<div style="{BACKDROP}"><div style="{PANEL}">{CONSENT}{NAMELESS_BUTTON}</div></div>', mode="closed"
        ),
        {"reject"},
    ),
    "banner in a frame": (build_frame_page("", BAR), {"reject"}),
    "modal in a cross-origin frame": (build_frame_page("OTHER_ORIGIN", f"{BACKDROP};height:100%"), {"reject"}),
    "hidden from webdriver": (build_overlay(CONSENT, script=f"if (navigator.webdriver) {REMOVE}"), {"reject"}),
    "reloads after the answer": (
        build_overlay(
            COOKIE_TEXT + "<button onclick=\"document.cookie = 'answer=no'; location.reload()\">Reject all</button>",
            script=f"if (document.cookie.includes('answer=no')) {REMOVE}",
        ),
        set(),
    ),
    "content drawn after the answer": (
        build_modal(
            COOKIE_TEXT + build_choices(f"{REMOVE}; setTimeout(() => document.body.append(late.content), 200)"),
            content=f'<template id="late">{CONTENT}</template>',
        ),
        {"reject"},
    ),
    "accept only": (
        build_overlay(COOKIE_TEXT + build_button("Accept", "accept"), DISABLED_CONTENT, MODAL_ROLE),
        set(),
    ),
    "named by its class": (
        build_overlay("<p>May we enable analytics?</p>" + build_choices(), attributes='class="cookie-notice"'),
        {"reject"},
    ),
    "unstyled, over a disabled page": (
        build_page(
            f"{DISABLED_CONTENT}<div {MODAL_ROLE}>{COOKIE_TEXT}"
            f"{build_button('Accept', 'accept')}{NAMELESS_BUTTON}</div>"
        ),
        set(),
    ),
    "acknowledge only": (build_banner(COOKIE_TEXT + build_button("OK", "accept")), set()),
    "closing is the only choice": (
        build_modal(
            COOKIE_TEXT + build_button("Close", "accept"), script="layer.onclose = () => fetch('/answer/accept')"
        ),
        set(),
    ),
    "accept or close": (
        build_modal(COOKIE_TEXT + build_button("Accept", "accept") + build_button("×", "close")),
        {"close"},
    ),
    "newsletter": (build_overlay(NEWSLETTER + build_button("No thanks", "close")), {"close"}),
    "French close button": (build_overlay(NEWSLETTER + build_button("Fermer", "close")), {"close"}),
    "Escape": (build_overlay(NEWSLETTER, script=f"onkeydown = ({{key}}) => key == 'Escape' && {REMOVE}"), set()),
    "terms": (
        build_overlay("<p>Our terms have changed.</p>" + build_choices(accept="Accept", reject="Decline")),
        set(),
    ),
    "close sends a POST": (
        build_overlay(
            f"<button onclick=\"fetch('/answer/seen', {{method: 'POST'}}).then(() => {REMOVE})\">Close</button>"
        ),
        set(),
    ),
    "close leaves the page": (build_overlay("<button onclick=\"location = '/answer/left'\">Close</button>"), set()),
}


@pytest.mark.parametrize("name", DISMISSED)
async def test_dialog_and_page_are_both_audited(run_job, name):
    html, expected_answers = DISMISSED[name]
    result, site = await run_job(html)
    assert get_rules(result, in_dialog=True) == DIALOG_RULES
    assert get_rules(result, in_dialog=False) == PAGE_RULES
    assert get_gap_codes(result) == set()
    assert get_answers(site) == expected_answers


@pytest.mark.parametrize("script", ["", "innerWidth"], ids=["resized", "reloaded"])
async def test_dialog_is_audited_at_each_viewport(run_job, script):
    narrow_failure = f"<style>@media (min-width: 600px) {{ p img {{ display: none }} }}</style><p>{BAD_IMAGE}</p>"
    html = build_modal(CONSENT + narrow_failure, script=script)
    result, _ = await run_job(html, viewports=DEFAULT_VIEWPORTS)
    assert {
        (report.viewport.name, bool(report.dialog)): sorted(finding.rule.id for finding in report.result.findings)
        for report in result.reports
    } == {
        ("small", True): ["button-name", "image-alt"],
        ("medium", True): ["button-name"],
        ("small", False): PAGE_RULES,
        ("medium", False): PAGE_RULES,
    }
    [key] = {report.dialog for report in result.reports} - {""}
    later, _ = await run_job(html, viewports=DEFAULT_VIEWPORTS, known_dialogs=(key,))
    assert later.reports == [report for report in result.reports if not report.dialog]


async def test_autoconsent_is_loaded_only_for_a_dialog_that_needs_it(run_job, monkeypatch):
    call, loaded_scripts = IsolatedWorld.call, []

    async def record_call(world, script, *args, **kwargs):
        loaded_scripts.append(script)
        return await call(world, script, *args, **kwargs)

    async def get_loaded_scripts(html):
        loaded_scripts.clear()
        await run_job(html)
        return [script for script in (PROBE, CONTROLS, AUTOCONSENT) if script in loaded_scripts]

    monkeypatch.setattr(IsolatedWorld, "call", record_call)
    assert await get_loaded_scripts(build_page(CONTENT)) == [PROBE]
    assert loaded_scripts.count(PROBE) == 1
    assert await get_loaded_scripts(build_banner(CONSENT)) == [PROBE, CONTROLS]
    unknown_platform = build_banner(COOKIE_TEXT + build_button("Got it", "accept"))
    assert await get_loaded_scripts(unknown_platform) == [PROBE, CONTROLS, AUTOCONSENT]
    assert await get_loaded_scripts(unknown_platform) == [PROBE, CONTROLS]


async def test_stacked_dialogs_are_each_audited(run_job):
    second = '<dialog id="second"><a href="/offer"></a><form method="dialog"><button>Close</button></form></dialog>'
    html = build_modal(COOKIE_TEXT + build_choices(f"{REMOVE}; second.showModal()"), CONTENT + second)
    result, _ = await run_job(html)
    assert get_rules(result, in_dialog=True) == ["button-name", "link-name"]
    assert get_rules(result, in_dialog=False) == PAGE_RULES
    assert get_gap_codes(result) == set()


@pytest.mark.parametrize(("consent", "expected_answer"), [("reject", "reject"), ("accept", "accept")])
async def test_autoconsent_answers_a_platform_that_it_knows(run_job, consent, expected_answer):
    """Klaro's rule opts out through the page's own API, and opts in by class name."""
    notice = f"""<div id="layer" class="klaro">
        <div class="cookie-notice" role="dialog" aria-label="Cookies" style="{BAR}">
        {COOKIE_TEXT}{NAMELESS_BUTTON}
        <button class="cm-btn-accept-all" onclick="answer(true)">Sweet as</button></div></div>
        <script>
          const answer = (accepted) => {{ fetch('/answer/' + (accepted ? 'accept' : 'reject')); {REMOVE} }};
          let choice = true;
          const manager = {{ changeAll: (value) => (choice = value), saveAndApplyConsents: () => answer(choice) }};
          window.klaro = {{ show() {{}}, getManager: () => manager }};
        </script>"""
    result, site = await run_job(build_page(CONTENT + notice), consent=consent)
    assert get_answers(site) == {expected_answer}
    assert (get_rules(result, in_dialog=True), get_rules(result, in_dialog=False)) == (DIALOG_RULES, PAGE_RULES)


async def test_accept_presses_the_accept_button(run_job):
    result, site = await run_job(build_modal(CONSENT), consent="accept")
    assert (get_answers(site), get_rules(result, in_dialog=False)) == ({"accept"}, PAGE_RULES)


@pytest.mark.parametrize(
    ("html", "expected_rules", "expected_gaps"),
    [(build_modal(CONSENT), [], {GapCode.PAGE_COVERED}), (build_banner(CONSENT), PAGE_RULES, set())],
    ids=["modal", "banner"],
)
async def test_keep_leaves_the_dialog_open(run_job, html, expected_rules, expected_gaps):
    result, site = await run_job(html, consent="keep")
    assert (get_rules(result, in_dialog=True), get_rules(result, in_dialog=False)) == (DIALOG_RULES, expected_rules)
    assert (get_answers(site), get_gap_codes(result)) == (set(), expected_gaps)


COVERED = {
    "no way out": build_overlay("<p>Members only.</p>" + build_button("Close account", "deleted")),
    "reject does nothing": build_overlay(COOKIE_TEXT + "<button>Reject all</button>"),
    "reopens": build_modal(
        COOKIE_TEXT + build_button("Reject all", "reject", "layer.close()").replace("fetch", "String"),
        script="setInterval(() => { layer.style.display = ''; layer.open || layer.showModal() }, 10)",
    ),
    "cookie wall": build_modal(COOKIE_TEXT + build_button("Accept", "accept"), content=f"<div hidden>{CONTENT}</div>"),
}


@pytest.mark.parametrize("name", COVERED)
async def test_page_that_stays_covered_is_a_gap(run_job, name, monkeypatch):
    monkeypatch.setattr("cwac_mcp.audits.consent.dismissal.CLOSE_TIMEOUT_MS", 100)
    result, site = await run_job(COVERED[name])
    assert GapCode.PAGE_COVERED in get_gap_codes(result)
    assert get_rules(result, in_dialog=True) == DIALOG_RULES
    assert get_answers(site) == set()


async def test_disabled_page_with_no_dialog_is_a_gap(run_job):
    result, _ = await run_job(build_page(DISABLED_CONTENT))
    assert get_gap_codes(result) == {GapCode.PAGE_COVERED}


CLOSE = build_button("Close", "close")
NOT_DIALOGS = {
    "app shell": f'<div style="position:fixed;inset:0;background:#fff"><h1>Mail</h1>{BAD_IMAGE}<input>{CLOSE}</div>',
    "fixed background": f'<div style="{BACKDROP}"></div><div style="position:relative;background:#fff">{CONTENT}</div>',
    "sticky header": f'<header style="position:sticky;top:0"><a href="/c">Cookies</a>{CLOSE}</header>{CONTENT}',
    "chat widget": f'{CONTENT}<div role="dialog" aria-label="Chat" style="{BAR}">Can we help? {CLOSE}</div>',
    "closed drawer": f'{CONTENT}<div {MODAL_ROLE} style="{PANEL};translate:200%">{CLOSE}</div>',
    "inline example": f"<div {MODAL_ROLE}>An example. {CLOSE}</div>{CONTENT}",
    "cookie settings page": CONTENT.replace("</main>", f'<form class="cookie-settings">{CONSENT}</form></main>'),
    "recipe": f'<div class="cookie-card">Oat cookies {build_button("Add to basket", "add")}</div>{CONTENT}',
}


@pytest.mark.parametrize("name", NOT_DIALOGS)
async def test_page_content_is_not_taken_for_a_dialog(run_job, name):
    result, site = await run_job(build_page(NOT_DIALOGS[name]))
    assert [report.dialog for report in result.reports] == [""]
    assert (get_rules(result, in_dialog=False), get_gap_codes(result), get_answers(site)) == (PAGE_RULES, set(), set())


@pytest.mark.parametrize(
    ("selector", "expected_rules", "expected_answers"),
    [("main", PAGE_RULES, {"reject"}), ("dialog", DIALOG_RULES, set())],
)
async def test_selector_chooses_the_page_or_the_dialog(run_job, selector, expected_rules, expected_answers):
    result, site = await run_job(build_modal(CONSENT), selector=selector)
    assert (get_rules(result, in_dialog=True), get_rules(result, in_dialog=False)) == ([], expected_rules)
    assert (get_answers(site), get_gap_codes(result)) == (expected_answers, set())


async def test_colors_are_measured_without_the_overlay(run_job):
    style = f"<style>#layer::before {{ content: ''; {BACKDROP} }}</style>"
    gradient = "background:linear-gradient(#fff,#f4f4f4);padding:1em"
    content = f"""<main><div style="{gradient}"><p style="color:#333">Dark grey on white</p></div>
        <div style="{gradient}"><p id="faint" style="color:#ccc">Light grey on white</p></div></main>"""
    dialog = f'<div id="layer"><div {MODAL_ROLE} style="{BAR}">{COOKIE_TEXT}<button>Accept</button></div></div>'
    result, _ = await run_job(
        build_page(content + dialog, head=style), audits=(AXE, "contrast_audit", "keyboard_audit")
    )
    [finding] = [finding for report in result.reports for finding in report.result.findings]
    assert (finding.element.target, finding.question) == ("//p[@id='faint']", None)
    assert "#cccccc" in json.dumps(finding.evidence)
    assert get_gap_codes(result) == set()
