"""Attaching to a browser that the user launched, and the results panel in its page."""

import asyncio
from contextlib import asynccontextmanager

import anyio
import pytest
from playwright.async_api import async_playwright

from cwac_mcp.audits.page_auditor import PageAuditor
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.live.attach import PANEL_SCRIPT, PANEL_STYLES, attach_to_tab, show_panel
from cwac_mcp.live.cdp import CdpEndpoint, open_connection
from cwac_mcp.model.errors import NotFoundError, PageTimeoutError
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.pages.analyze import FINDING_AUDITS
from cwac_mcp.pages.page_report import IMPACTS, Issue, IssueElement, PageReport, Totals
from tests.support.live import run_external_browser
from tests.support.sites import Reply, build_page

STRICT = {"Content-Security-Policy": "default-src 'none'; require-trusted-types-for 'script'; trusted-types 'none'"}
WATCHED = """<script>
  seen = [];
  for (const type of ["focus", "blur", "visibilitychange", "resize"]) addEventListener(type, () => seen.push(type));
  matchMedia("(prefers-color-scheme: dark)").onchange = () => seen.push("colours");
</script>"""
MARKUP = '<img id="far" onerror="alert(1)">'


def build_issue(impact, *selectors):
    return Issue(
        ruleId="a-rule",
        title=f"A {impact} fault",
        description="What the rule asks for",
        impact=impact,
        wcag=["1.1.1"],
        elementsAffected=len(selectors) + 1,
        elements=[IssueElement(issueId="1", selector=selector, html=MARKUP) for selector in selectors],
    )


ISSUES = [build_issue(impact, "#host >> #far", "#gone") for impact in IMPACTS]
REPORT = PageReport(
    engine="axe-core",
    axeVersion="4",
    standard="wcag22aa",
    bestPractices=False,
    testUrl="",
    totals=Totals.from_issues(ISSUES),
    issues=ISSUES,
    needsReview=[build_issue("serious", "h1")],
    notTested=["frame /html/body/iframe: it did not load"],
)


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory, display):
    with run_external_browser(tmp_path_factory.mktemp("browser"), display, "--force-dark-mode", "about:blank") as port:
        yield CdpEndpoint.parse(str(port))


@asynccontextmanager
async def open_user_tabs(endpoint, *urls):
    """Open each of `urls` in order, so that the last is the active tab."""
    async with open_connection(endpoint) as connection:
        ids = []
        for url in urls:
            ids.append((await connection.send("Target.createTarget", url="about:blank"))["targetId"])
            await connection.send("Page.navigate", ids[-1], url=url)
            await wait_until(connection, ids[-1], "document.readyState === 'complete' && location.protocol === 'http:'")
        yield connection, ids
        for tab_id in ids:
            await connection.send("Target.closeTarget", targetId=tab_id)


async def wait_until(connection, tab_id, condition):
    with anyio.fail_after(30):
        while not await connection.evaluate(tab_id, condition):
            await anyio.sleep(0.05)


async def test_attach_affects_only_the_selected_tab(endpoint, serve):
    # Another origin, and so another process: a tab that is stuck holds up those that share its own.
    site, other = serve({"*": build_page(WATCHED)}), serve({"/": build_page("<p>Busy</p>"), "/never": Reply(delay=240)})
    urls = (other.url.replace("127.0.0.1", "localhost"), f"{site.origin}/behind?step=4", f"{site.origin}/front")
    async with open_user_tabs(endpoint, *urls) as (connection, (busy, behind, front)):
        block_script = "const request = new XMLHttpRequest(); request.open('GET', '/never', false); request.send()"
        await connection.evaluate(busy, f"void setTimeout(() => {{ {block_script} }})")
        await wait_until(connection, behind, "document.hidden")
        for tab_id in (behind, front):
            await connection.evaluate(tab_id, "seen = []")

        async with attach_to_tab(endpoint.url) as tab:
            assert tab.page.url == urls[2]
            assert await tab.page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
        assert await connection.evaluate(behind, "seen") == []
        assert not {"colours", "resize"} & set(await connection.evaluate(front, "seen"))

        async with attach_to_tab(endpoint.url, f"{site.origin}/behind") as tab:
            assert tab.page.url == urls[1]
        await wait_until(connection, behind, "document.hidden")
        assert [tab.id for tab in await endpoint.list_tabs()] == [front, behind, busy]
        assert [path for _, path in site.requests if "favicon" not in path] == ["/behind?step=4", "/front"]

        with pytest.raises(NotFoundError, match=r"Open tabs: .*/front"):
            await endpoint.find_tab(f"{site.origin}/elsewhere")


async def test_attach_does_not_dismiss_javascript_dialogs(endpoint, serve, monkeypatch):
    async with open_user_tabs(endpoint, serve({"/": build_page("")}).url) as (connection, (tab_id,)):
        await connection.send("Page.enable", tab_id)
        async with attach_to_tab(endpoint.url) as tab:
            opened = anyio.Event()
            tab.cdp.on("Page.javascriptDialogOpening", lambda _: opened.set())
            await tab.cdp.send("Page.enable")
            await tab.page.evaluate("void setTimeout(() => { answer = confirm('Pay now?') }, 100)")
            await opened.wait()
            await anyio.sleep(0.3)
        monkeypatch.setattr("cwac_mcp.browser.tab.CONNECT_TIMEOUT_SECONDS", 1)
        with pytest.raises(PageTimeoutError, match="close any dialog"):
            async with attach_to_tab(endpoint.url):
                pass
        await connection.send("Page.handleJavaScriptDialog", tab_id, accept=True)
        assert await connection.evaluate(tab_id, "answer") is True


async def test_panel_works_by_keyboard_under_strict_csp_after_detach(endpoint, serve):
    far = '<div id="host"><template shadowrootmode="open"><p id="far">Far down</p></template></div>'
    body = f"<dialog><h1>Checkout</h1><button>Pay</button>{'<br>' * 200}{far}</dialog>"
    async with open_user_tabs(endpoint, serve({"/": Reply(build_page(body), headers=STRICT)}).url) as (
        connection,
        (tab_id,),
    ):
        await connection.evaluate(tab_id, "document.querySelector('dialog').showModal()")
        async with attach_to_tab(endpoint.url) as tab:
            assert await show_panel(tab, REPORT)

        async with async_playwright() as playwright:
            user = await playwright.chromium.connect_over_cdp(await endpoint.fetch_socket_url(), no_defaults=True)
            shown = next(one for one in user.contexts[0].pages if one.url.startswith("http"))
            panel = shown.get_by_role("complementary", name="Accessibility results")
            assert await panel.get_by_role("heading", level=2).inner_text() == "12 accessibility issues"
            assert await panel.evaluate("panel => getComputedStyle(panel).width") == "400px"
            for key in ("Alt+Shift+KeyR", "Tab", "Tab", "Enter", "Tab", "Enter"):
                await shown.keyboard.press(key)
            assert await panel.get_by_role("button", pressed=True).inner_text() == MARKUP
            box = await shown.locator(".box").bounding_box()
            assert box == pytest.approx(await shown.locator("#far").bounding_box(), abs=1)
            assert 0 < box["y"] < await shown.evaluate("innerHeight")
            for key in ("Tab", "Space"):
                await shown.keyboard.press(key)
            assert "no longer" in await panel.get_by_role("status").inner_text()
            await shown.keyboard.press("Escape")
            assert await panel.count() == 0
            assert (
                await shown.evaluate("document.querySelector('dialog').open && document.activeElement.innerText")
                == "Pay"
            )


async def test_panel_omits_markup_from_another_origins_frame(endpoint, serve, agent):
    other = serve({"/": build_page('<img id="private-id" src="/private-balance.png">')})
    site = serve({"/": build_page(f'<img src="/own.png"><iframe title="Bank" src="{other.url}"></iframe>')})
    async with open_user_tabs(endpoint, site.url) as (connection, (tab_id,)):
        await wait_until(connection, tab_id, "document.readyState === 'complete'")
        report = (await agent.analyze(None, cdpEndpoint=endpoint.url)).report
        shown = await connection.evaluate(tab_id, "document.querySelector('cwac-results-panel').shadowRoot.innerHTML")
    assert "private-balance" in report.model_dump_json()
    assert "own.png" in shown and "private" not in shown


async def test_panel_stays_usable_when_shadow_dialogs_open_and_close(endpoint, serve):
    dialogs = "<dialog id=top><button>Sure</button></dialog><dialog id=under><button>Pay</button></dialog>"
    site = serve({"/": build_page(f'<div id="app"><template shadowrootmode="open">{dialogs}</template></div>')})
    async with open_user_tabs(endpoint, site.url), attach_to_tab(endpoint.url) as tab:
        panel, top, under = (tab.page.locator(selector) for selector in ("aside", "#top", "#under"))
        for dialog in (under, top):
            await dialog.evaluate("dialog => dialog.showModal()")
        await show_panel(tab, REPORT)
        await panel.locator("summary").first.click()
        await top.evaluate("dialog => dialog.close()")
        await panel.locator("summary").last.click()
        await top.evaluate("dialog => dialog.showModal()")
        await tab.press_key("Alt+Shift+KeyR")
        assert await panel.evaluate("panel => panel.getRootNode().activeElement === panel")
        await tab.press_key("Escape")
        assert await tab.page.evaluate("app.shadowRoot.activeElement.innerText") == "Sure"
        await show_panel(tab, REPORT)
        await tab.call(PANEL_SCRIPT, "cwac.panel.remove")
        assert await panel.count() == 0


async def test_remediate_in_open_tab_redacts_passwords_and_restores_panel(endpoint, serve, agent):
    copy = "oninput='this.setAttribute(`value`, this.value)'"
    fields = f'<input type="password" {copy}><input autocomplete="new-password" {copy}>'
    html = build_page(f'{fields}<iframe title="Inner" srcdoc="<input type=password {copy}>"></iframe>')
    type_in = """[...document.querySelectorAll("input"), frames[0].document.querySelector("input")]
        .forEach((field, index) => { field.value = `hush${index}`; field.oninput() })"""
    count = "document.querySelectorAll('*').length"
    async with open_user_tabs(endpoint, serve({"/": html}).url) as (connection, (tab_id,)):
        await connection.evaluate(tab_id, type_in)
        bare = await connection.evaluate(tab_id, count)
        report = (await agent.analyze(None, cdpEndpoint=endpoint.url)).report
        with_panel = await connection.evaluate(tab_id, count)
        elements = report.issues[0].elements
        assert ['value="[redacted]"' in element.html for element in elements] == [True] * 3
        [fix] = await agent.remediate({"issueId": elements[0].issueId, "text": "Password"})
        assert fix.verified and "hush" not in report.model_dump_json() + fix.model_dump_json()
        assert await connection.evaluate(tab_id, count) == with_panel > bare


async def test_attach_to_one_tab_is_exclusive(endpoint, serve):
    events = []

    async def use_tab():
        async with attach_to_tab(endpoint.url):
            events.append("enter")
            await anyio.sleep(1)
            events.append("exit")

    async with open_user_tabs(endpoint, serve({"/": build_page("")}).url):
        await asyncio.gather(use_tab(), use_tab())
    assert events == ["enter", "exit"] * 2


async def test_panel_passes_all_audits(chromium, serve):
    head = '<meta name="viewport" content="width=device-width, initial-scale=1">'
    site = serve({"/": build_page("<main><h1>Opening hours</h1></main>", title="Opening hours", head=head)})
    options = AuditOptions(standard="wcag22aa", best_practices=True)
    job = PageJob(url=site.url, audits=FINDING_AUDITS, options=options)
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session, session.borrow_tab() as tab:
        for viewport in job.viewports:
            result = PageResult(site.url, site.url, "audited")
            auditor = PageAuditor(tab, job.model_copy(update={"viewports": (viewport,)}), result)
            await auditor.load_page()
            assert not await show_panel(tab, REPORT), "nobody can see a headless browser"
            await tab.call(PANEL_SCRIPT, "cwac.panel.show", REPORT.model_dump(), PANEL_STYLES.source)
            await tab.page.locator("summary").first.click()
            await auditor.run_audits()
            assert await tab.page.locator("aside").is_visible()
            assert {report.audit for report in result.reports if report.ran} == set(FINDING_AUDITS)
            found = [finding for report in result.reports for finding in report.result.findings]
            assert [(one.rule.id, one.element.target, one.evidence) for one in found if one.question is None] == []
