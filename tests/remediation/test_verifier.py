"""What `verified` promises, and that a trial leaves the page as it was."""

import pytest

from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from cwac_mcp.model.reasons import CoverageGap, GapCode
from cwac_mcp.pages.state import PageState, open_page
from cwac_mcp.remediation.markup import parse_markup
from cwac_mcp.remediation.schemas import Fix, Surroundings, truncate_fixes
from cwac_mcp.remediation.verifier import ELEMENT_REPLACED, Patch, PatchVerifier, Snapshot
from cwac_mcp.replies import REPLY_LIMIT, estimate_reply_size
from tests.support.sites import BAD_IMAGE, Reply, build_page

IMAGE = BAD_IMAGE.replace(">", ' id="i" width="40" height="40">')
BODY = f"""<style>#p {{ color: #aaa; transition: color 9s }}</style><p id="p">Pale words</p>
<p id="other">Other words</p>{IMAGE}<button id="b" onclick="go()" style="width: 40px; height: 40px"></button>
<div id="c" role="checkbox" tabindex="0">Agree</div><p><a id="a" href="/terms"></a></p>
<p><input id="f" title="Town" autocomplete="nonsense"></p>"""
NAMED = '<button id="b" onclick="go()" style="width: 40px; height: 40px">Go</button>'

# (element, the caller's patch, None if it is a fix or else part of the reason)
PATCHES = [
    ("#p", {"css": "#p { color: #333 }"}, None),
    ("#p", {"css": "#p { color: #999 }"}, "color-contrast still fails"),
    ("#p", {"css": "#p { display: none }"}, "hides or removes the element"),
    ("#p", {"css": "#p { font-size: 0 }"}, "visible text"),
    ("#p", {"css": "#p { position: absolute; left: -9999px }"}, "hides"),
    ("#p", {"css": "#p { background: linear-gradient(#fff, #eee) }"}, "can no longer be decided"),
    ("#p", {"css": "#p { color: #333 } #other { color: #ccc }"}, "new violation of color-contrast"),
    ("#p", {"css": "#p { color: #333 } #other { visibility: hidden }"}, "visible text"),
    ("#p", {"css": "color: #333"}, "holds no rule"),
    ("#p", {"html": '<p id="p"></p>'}, "visible text"),
    ("#p", {"html": '<p id="p" aria-disabled="true">'}, "disables"),
    ("#p", {"html": '<p id="p" style="color: #222">'}, None),
    ("#i", {"html": ""}, "removes the element"),
    ("#i", {"html": IMAGE.replace(">", ' aria-hidden="true">')}, "hides or removes the element"),
    ("#i", {"html": "<span>A door</span>"}, "pictures"),
    ("#i", {"html": f"<figure>{IMAGE.replace('>', ' alt=Door>')}</figure>"}, None),
    ("#i", {"html": IMAGE.replace(">", ' alt="{{TEXT}}">')}, "gap"),
    ("#i", {"html": IMAGE.replace(">", ' alt="{{TEXT}}">'), "text": "A door"}, None),
    ("#i", {"html": '<img src="x" alt="A" onerror="fetch(\'/ran\')">'}, "could run a script"),
    ("#b", {"html": NAMED}, None),
    ("#b", {"html": NAMED + "<script>fetch('/ran')</script>"}, "<script>"),
    ("#b", {"html": NAMED + "<iframe srcdoc=\"<script>fetch('/ran')</script>\"></iframe>"}, "<iframe>"),
    ("#b", {"html": NAMED + "<a href='/x'></a>"}, "new violation of link-name"),
    ("#b", {"html": '<div id="b">Go</div>'}, "controls"),
    ("#b", {"text": " "}, "no accessible name"),
    ("#b", {"html": '<button id="b">Go</button>'}, "event handlers"),
    ("#a", {"html": '<a id="a" href="#">Terms</a>'}, "links"),
    ("#f", {"html": '<input id="f" title="Town" autocomplete="nonsense" readonly>'}, "fields"),
    ("#f", {"html": '<input id="f" title="Town" type="submit">'}, "fields"),
    ("#c", {"html": '<div id="c" tabindex="0">'}, "checkbox role"),
    ("#p", {"html": '<p id="p" aria-disabled="TRUE">'}, "disables"),
    ("#p", {"html": '<fieldset disabled><p id="p">Pale words</p></fieldset>'}, "held to the rule"),
    ("#p", {"css": "#p { color: #000; transform: scale(0.15) }"}, "visible text"),
    ("#p", {"css": "#p { color: #000; content-visibility: hidden }"}, "visible text"),
    ("#p", {"css": "#p { color: #000; filter: opacity(0.2) }"}, "filter, mask or clip"),
    ("#p", {"css": "#p { color: #000; mask: linear-gradient(#0000, #0000) }"}, "filter, mask or clip"),
    ("#p", {"css": "#p { color: #000; height: 2px; overflow: hidden }"}, "filter, mask or clip"),
]


async def test_caller_patch_is_verified_or_rejected_with_reason(agent, serve):
    site = serve({"/": build_page(BODY)})
    ids = {selector: issue_id for (_, selector), issue_id in (await agent.get_issue_ids(site.url)).items()}
    fixes = await agent.remediate(*({"issueId": ids[selector], **patch} for selector, patch, _ in PATCHES))
    wrong = [
        (patch, fix.verification)
        for (_, patch, reason), fix in zip(PATCHES, fixes, strict=True)
        if fix.verified != (reason is None) or (reason or "") not in fix.verification
    ]
    assert wrong == []
    assert ("GET", "/ran") not in site.requests


async def test_patch_keeps_added_keywords_and_redacts_secrets(agent, serve):
    url = serve({"/": build_page('<div role="checkbox" tabindex="0" title="admin">Agree</div>')}).url
    [issue_id] = (await agent.get_issue_ids(url, cookies={"consent": "false", "user": "admin"})).values()
    [fix] = await agent.remediate({"issueId": issue_id})
    assert fix.html == '<div role="checkbox" tabindex="0" title="[redacted]" aria-checked="false">Agree</div>'
    assert fix.verified and "keep what the source has" in fix.verification


async def test_patches_are_verified_under_strict_csp(agent, serve):
    policy = {"Content-Security-Policy": "default-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"}
    html = build_page("<p id='p'>Pale</p><button id='b'></button>", head="<link rel='stylesheet' href='/a.css'>")
    ids = await agent.get_issue_ids(serve({"/": Reply(html, headers=policy), "/a.css": "p { color: #aaa }"}).url)
    fixes = await agent.remediate(
        {"issueId": ids["color-contrast", "#p"]}, {"issueId": ids["button-name", "#b"], "html": "<button>Go</button>"}
    )
    assert [fix.status for fix in fixes] == ["verified", "verified"]


async def test_patch_is_never_tried_on_another_element(agent, serve):
    site = serve({"/": build_page('<img src="/cat.png"><img src="/dog.png">')})
    cat, dog = (await agent.get_issue_ids(site.url)).values()
    site.routes["/"] = build_page('<img src="/dog.png">')
    gone, moved = await agent.remediate({"issueId": cat, "text": "A cat"}, {"issueId": dog, "text": "A dog"})
    assert (gone.status, gone.html) == ("not_tried", None)
    assert (moved.verified, moved.html) == (True, '<img src="/dog.png" alt="A dog">')


async def test_standalone_element_is_checked_but_not_verified(agent, serve):
    site = serve({})
    image = f'<img src="{site.url}a.png" onerror="fetch(\'{site.url}\')">'
    message = "insufficient color contrast of 2.32 (foreground color: #aaaaaa, background color: #ffffff)"
    worded, contrast, styled_elsewhere = await agent.remediate(
        {"rule": "image-alt", "elementHtml": image, "text": "A map"},
        {"rule": "color-contrast", "elementHtml": '<p class="note">Pale</p>', "description": message},
        {"rule": "color-contrast", "elementHtml": '<p class="note">Pale</p>'},
    )
    assert [fix.status for fix in (worded, contrast, styled_elsewhere)] == ["passes_alone", "passes_alone", "not_tried"]
    assert all("on its own" in fix.verification and not fix.verified for fix in (worded, contrast, styled_elsewhere))
    assert (worded.wcag, "#767676" in contrast.css) == (["1.1.1"], True)
    assert site.requests == []
    with pytest.raises(InvalidInputError, match="image-alt"):
        await agent.remediate({"rule": "img-alt", "elementHtml": "<img>"})


STATEFUL = """<span id="s">Name</span><input id="f"><ul id="u"><iframe title="F" srcdoc="<p>In"></iframe></ul>
<button aria-expandd="true" id="b" class="x">Go</button><div style="height: 3000px"></div>"""
READ = """() => [document.documentElement.outerHTML, document.activeElement.id, f.value, scrollY, frames[0].mark,
  document.adoptedStyleSheets.length, [...document.querySelectorAll("*")].every((element) => element.mark)]"""


def open_axe_page(agent, url):
    options = AuditOptions(css_selectors=True)
    job = PageJob(url=url, audits=("axe_core_audit",), viewports=DEFAULT_VIEWPORTS[1:], options=options)
    return open_page(agent.browser, PageState(job=job, spec=SessionSpec(site_url=url)))


async def test_rerendered_element_does_not_verify_an_ineffective_patch(agent, serve):
    html = build_page('<div id="app"><p class="pale">A cat</p></div><style>.pale { color: #aaa }</style>')
    no_effect = {"css": "p { margin: 1px }"}
    async with open_axe_page(agent, serve({"/": html}).url) as page:
        verifier = await PatchVerifier.create(page)
        [finding] = verifier.baseline.findings
        await page.tab.page.evaluate("app.innerHTML += ''")
        assert (await verifier.find_best_patch(finding, no_effect)).refused == ELEMENT_REPLACED
        await page.tab.page.evaluate("app.innerHTML += ''")
        assert (await verifier.find_best_patch(await verifier.match_finding(finding), {"text": None})).refused is None
        await page.tab.page.evaluate("app.innerHTML = app.innerHTML.replace('cat', 'dog')")
        assert await verifier.match_finding(finding) is None


async def test_new_gap_rejects_a_patch_even_if_another_gap_has_gone():
    baseline, patched = (
        Snapshot([], [CoverageGap(code, code)], {}) for code in (GapCode.SAMPLING_LIMIT, GapCode.AUDIT_FAILED)
    )
    reason = await PatchVerifier(None, baseline)._get_rejection_reason(("label", "1"), patched, Patch(last=True))
    assert GapCode.AUDIT_FAILED in reason


async def test_undo_restores_the_original_elements(agent, serve):
    async with open_axe_page(agent, serve({"/": build_page(STATEFUL)}).url) as page:
        await page.tab.page.fill("#f", "typed")
        mark = "[frames[0], ...document.querySelectorAll('*')].forEach((one) => (one.mark = 1)); scrollTo(0, 500)"
        await page.tab.page.evaluate(mark)
        before = await page.tab.page.evaluate(READ)
        verifier = await PatchVerifier.create(page)
        failures = [finding for finding in verifier.baseline.findings if finding.is_failure]
        assert sorted(finding.rule.id for finding in failures) == ["aria-valid-attr", "label", "list"]
        for finding in failures:
            assert (await verifier.find_best_patch(finding, {"text": None})).refused is None
            await verifier.find_best_patch(
                finding, {"markup": parse_markup("<textarea></textarea>"), "css": "p { color: red }"}
            )
        assert await page.tab.page.evaluate(READ) == before


def test_parse_markup_keeps_table_cells_and_rejects_oversized_input():
    [cell] = parse_markup('<td xml:lang="mi">A &amp; B<!-- note --></td>')
    assert (cell["tag"], cell["attributes"], cell["children"]) == ("td", {"xml:lang": "mi"}, ["A & B"])
    assert parse_markup('<html lang="en">')[0]["open"]
    for oversized in ("<b>" * 200, "<br>" * 3000):
        with pytest.raises(InvalidInputError):
            parse_markup(oversized)


def test_truncate_fixes_keeps_every_fix():
    prose = {"summary": "s" * 150, "reasoning": "r" * 150, "verification": "v" * 300, "status": "failed"}
    context = Surroundings(textBefore="a" * 160, textAfter="b" * 160)
    fixes = [Fix(rule="list", html="h" * 200 * n, wcag=[], verified=False, context=context, **prose) for n in range(25)]
    reply = truncate_fixes(fixes)
    assert estimate_reply_size(reply) <= REPLY_LIMIT and len(reply.fixes) == 25 and reply.note
    assert reply.fixes[1].html and "ask for this issue alone" in reply.fixes[24].summary
