import base64
import io
import json
from contextlib import aclosing, suppress
from dataclasses import replace

import anyio
import psutil
import pytest
from PIL import Image

from cwac_mcp.audits.axe.run import run_axe
from cwac_mcp.browser.screenshots import OUTLINE_COLOR
from cwac_mcp.browser.warm_tabs import WarmTabPool
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import InvalidInputError, PageError
from cwac_mcp.pages.analyze import REPLAY_NOTE
from cwac_mcp.replies import REPLY_LIMIT, estimate_reply_size
from tests.support.agent import Agent
from tests.support.mcp import run_cli, start_stdio_server
from tests.support.sites import BAD_IMAGE, Reply, build_page

FORM = build_page('<input type="password" id="p" title="P"><details><summary>More</summary><b id="in">In</b></details>')


async def test_analyze_applies_selector_viewport_and_template(agent, serve, tmp_path):
    body = f"""<style>@media (width < 500px) {{ #p {{ color: #bbb }} }}</style>
        <div id="a"><p id="p">Pale when narrow</p><button></button></div>{BAD_IMAGE}<p hidden>Shut</p>"""
    url = serve({"/": build_page(body)}).url
    template = tmp_path / "ours.json"
    template.write_text(json.dumps({"standard": "wcag2aa", "ignore": ["button-name"]}))
    report = (await agent.analyze(url, selector="#a", viewportWidth=320, template=str(template))).report
    assert [issue.ruleId for issue in report.issues] == ["color-contrast"]
    assert (report.standard, report.ignored, report.totals.serious, report.issues[0].wcag) == (
        "wcag2aa",
        1,
        1,
        ["1.4.3"],
    )
    for selector, cause in {"#b": "no element matches", "[hidden]": "is hidden", "p[": "not valid CSS"}.items():
        with pytest.raises(PageError, match=cause):
            await agent.analyze(url, selector=selector)


async def test_truncated_reply_keeps_counts_and_supports_offset(agent, serve):
    images = "".join(f'<img src="data:,{number}">' for number in range(400))
    analysis = await agent.analyze(serve({"/": build_page(f"{images}<button></button>")}).url)
    reply = analysis.build_reply()
    shown = len(reply.issues[0].elements)
    assert estimate_reply_size(reply) <= REPLY_LIMIT and "offset" in reply.note
    assert [(issue.elementsAffected, bool(issue.elements)) for issue in reply.issues] == [(400, True), (1, True)]
    assert "s old" in replace(analysis, finished_at=analysis.finished_at - 60).build_reply().note
    assert analysis.build_reply("image-alt", shown).issues[0].elements[0].html == f'<img src="data:,{shown}">'


async def test_screenshot_outlines_failures_and_masks_secrets(agent, serve):
    body = """<style>* { margin: 0 } button { position: absolute; left: 100px; top: 1500px; width: 50px; height: 50px }
        </style><p id="p" style="font-size: 40px"></p><button></button><script>p.append(document.cookie)</script>"""
    cookies = [{"name": "a", "value": "cookie-0123456789"}]
    analysis = await agent.analyze(serve({"/": build_page(body)}).url, screenshot=True, cookies=cookies)
    image = Image.open(io.BytesIO(analysis.screenshot))
    assert image.getpixel((98, 1520)) == OUTLINE_COLOR
    assert image.crop((5, 5, 250, 38)).getcolors() == [(245 * 33, (0, 0, 0))]


async def test_analyze_errors_include_advice(agent, serve):
    closed = serve({})
    closed.close()
    with pytest.raises(PageError, match="dev server may not be running"):
        await agent.analyze(closed.url)
    with pytest.raises(PageError, match=r"HTTP 403.*needs a login"):
        await agent.analyze(serve({"/": Reply(build_page("No"), 403)}).url)
    with pytest.raises(InvalidInputError, match="Leave out viewportWidth"):
        await agent.analyze(None, cdpEndpoint="127.0.0.1:1", viewportWidth=320)


async def test_step_error_names_the_step_and_omits_its_value(agent, serve):
    steps = [
        {"action": "click", "selector": "summary"},
        {"action": "waitFor", "selector": "#in"},
        {"action": "fill", "selector": "#in", "value": "hush-hush-1"},
    ]
    with pytest.raises(PageError, match=r"step 3 \(fill #in\) failed: that element is not a text field") as failure:
        await agent.analyze(serve({"/": Reply(FORM, 401)}).url, before=steps)
    assert "hush" not in str(failure.value)


async def test_fill_value_is_typed_only_at_its_origin(agent, serve):
    other = serve({"/": FORM})
    site = serve({"/": Reply(status=302, headers={"Location": other.url})})
    fill = {"action": "fill", "selector": "#p", "value": "hush-hush-1"}
    with pytest.raises(PageError, match="so it was not typed"):
        await agent.analyze(site.url, before=[fill])
    assert (await agent.analyze(site.url, before=[fill | {"origin": other.origin}])).report.testUrl == other.url


async def test_cookies_and_password_are_sent_only_to_their_site(agent, serve):
    received = []

    def require_password(request):
        received.append((request.server, request.headers["Authorization"], request.headers["Cookie"]))
        if not request.headers["Authorization"]:
            return Reply(status=401, headers={"WWW-Authenticate": "Basic"})
        return build_page(f'<img alt="" src="{other.url}">')

    other, site = serve({"/": require_password}, host="127.0.0.2"), serve({"/": require_password})
    analysis = await agent.analyze(site.url.replace("//", "//me:p%40ss@"), cookies={"a": "b"})
    assert analysis.report.testUrl == site.url
    assert (site, f"Basic {base64.b64encode(b'me:p@ss').decode()}", "a=b") in received
    assert {tuple(sent) for server, *sent in received if server is other} == {(None, None)}


async def test_continuation_does_not_repeat_a_write_after_its_tab_has_closed(agent, serve):
    form = build_page('<form method="post" action="/order"><button>Place order</button></form>')
    site = serve({"/": form, "/order": build_page(f'<h1 id="thanks">Thank you</h1>{BAD_IMAGE}')})
    steps = [{"action": "click", "selector": "button"}, {"action": "waitFor", "selector": "#thanks"}]
    await agent.analyze(site.url, before=steps)
    report = (await agent.analyze(site.url, before=steps, is_continuation=True)).report
    assert report.note == REPLAY_NOTE
    issue_id = report.issues[0].elements[0].issueId
    async with agent.browser.borrow_retained_tab(agent.issue_cache.get_issue(issue_id).state.key) as tab:
        await tab.page.close()
    site.requests.clear()
    with pytest.raises(PageError):
        await agent.analyze(site.url, before=steps, is_continuation=True)
    with pytest.raises(PageError):
        await agent.remediate({"issueId": issue_id})
    assert site.requests == []


async def test_calls_share_no_state_and_idle_browser_exits(serve):
    visit = "<script>if (localStorage.seen || document.cookie) document.write('<input>');"
    visit += "localStorage.seen = document.cookie = 'a=1'</script>"
    cached = {"Cache-Control": "max-age=999"}
    site = serve({"/": Reply(build_page(visit + BAD_IMAGE), headers=cached)})
    earlier = set(psutil.Process().children())
    async with aclosing(WarmTabPool(Settings(), run_axe, idle_seconds=0.5)) as browser:
        agent = Agent(browser)
        assert (await agent.analyze(site.url)).report.totals.total == 1
        site.routes["/"] = Reply(build_page(visit), headers=cached)
        assert (await agent.analyze(site.url)).report.totals.total == 0
        with anyio.fail_after(60):
            while set(psutil.Process().children()) - earlier:
                await anyio.sleep(0.1)


async def test_analyze_recovers_from_killed_browser_or_driver(serve, tmp_path):
    site = serve({"/": build_page(BAD_IMAGE)})
    async with start_stdio_server(tmp_path) as server:
        await server.call_tool("analyze", url=site.url)
        for killed_process in ("browser", "driver"):
            (driver,) = (child for child in server.process.children() if child.children())
            for process in [driver] if killed_process == "driver" else driver.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            assert (await server.call_tool("analyze", url=site.url))["totals"]["total"] == 1


def test_analyze_command_reads_login_file_and_sets_exit_code(serve, tmp_path):
    site = serve({"/": lambda request: build_page(BAD_IMAGE if request.headers["Cookie"] == "a=b" else "")})
    (tmp_path / "login.json").write_text('{"cookies": [{"name": "a", "value": "b"}]}', encoding="utf-16")
    run = run_cli(tmp_path, "analyze", site.url, "--login", tmp_path / "login.json", "--fail-on", "serious")
    assert (run.returncode, "image-alt" in run.stdout, "Issues: 1 (1 critical)" in run.stdout) == (1, True, True)
