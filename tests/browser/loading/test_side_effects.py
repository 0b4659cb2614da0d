"""Loading a page sends no beacon, and never repeats a step."""

import pytest

from cwac_mcp.audits.login import LoginFlow
from cwac_mcp.browser.request_filter import block_action_writes
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob, PageResult
from cwac_mcp.model.reasons import GapCode
from cwac_mcp.security.credentials import Action, Credentials
from tests.support.loading import ARTICLE, accept_websocket, build_site, get_gap_codes, has_late_link, load_sites
from tests.support.sites import Reply, build_page


async def audit_after_actions(chromium, site, *actions):
    """Return the result at both default viewports after `actions`, and whether they changed data."""
    job, result = PageJob(url=site.url, audits=("title_audit",)), PageResult(site.url, site.url, "audited")
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session, session.borrow_tab() as tab:
        auditor = await LoginFlow().open_page(tab, Credentials(url=site.url, before=actions), job, result)
        await auditor.run_audits()
        return result, tab.has_action_writes


def build_click(selector):
    return Action(action="click", selector=selector)


async def test_beacons_are_not_sent_but_keepalive_content_is_loaded(chromium):
    script = """navigator.sendBeacon('/hit');
        fetch('/hit', { method: 'POST', keepalive: true }).then(() => {});
        fetch(new Request('/hit', { method: 'POST', keepalive: true }));
        fetch('/hit', { keepalive: true }).catch(() => {});
        fetch('/hit', { keepalive: true, mode: 'no-cors' }).then(() => {});
        fetchLater('/hit', { activateAfter: 0 });
        document.querySelector('[ping]').click();
        (async () => {
          const response = await fetch('/data', { keepalive: true }).catch(() => {});
          if ((await response.text()) === 'content') setTimeout(render, 300);
        })()"""
    site = build_site(script, "<a href='#top' ping='/hit'>Top</a>", data="content")
    results, requests = await load_sites(chromium, {"page": site})
    assert has_late_link(results["page"])
    assert [request for request in requests["page"] if request[1] == "/hit"] == []


async def test_result_of_a_post_is_resized_and_never_loaded_again(chromium, serve):
    receipt = build_page(f"{ARTICLE}<script>innerWidth</script><script src='/app.js'></script>", title="Receipt")
    form = build_page("<form method='post' action='/order'><button>Place order</button></form>")
    site = serve({"/": form, "/order": receipt, "/app.js": Reply("", 503)})
    result, changed_data = await audit_after_actions(chromium, site, build_click("button"))
    assert [request for request in site.requests if request[1] in ("/", "/order")] == [("GET", "/"), ("POST", "/order")]
    assert (len(result.reports), get_gap_codes(result), changed_data) == (2, [GapCode.RESOURCE_FAILED], True)


@pytest.mark.parametrize(("last_selector", "expected"), [("#menu", False), ("#save", True)])
async def test_login_alone_does_not_count_as_changing_data(chromium, serve, last_selector, expected):
    form = build_page("<form method='post' action='/home'><input type='password'><button>Log in</button></form>")
    home = build_page(
        """<button id="menu">Menu</button><button id="save" onclick="fetch('/save', { method: 'PUT' })">Save"""
    )
    fill = Action(action="fill", selector="input", value="a-long-password")
    site = serve({"/": form, "/home": home})
    _, changed_data = await audit_after_actions(chromium, site, fill, build_click("button"), build_click(last_selector))
    assert changed_data is expected


@pytest.mark.parametrize(
    ("fields", "selectors", "expected"),
    [
        ("<input id=a type=password autocomplete='section-a new-password'>", ["#a"], True),
        ("<input id=a type=password><input type=password>", ["#a"], True),
        ("<input id=a type=password><input id=b type=password form=other>", ["#a", "#b"], True),
        ("<input id=a type=password><input type=password autocomplete=new-password hidden>", ["#a"], False),
        ("<input id=a type=password><input type=password autocomplete=new-password form=other>", ["#a"], False),
    ],
)
async def test_form_that_sets_a_password_is_not_a_login(chromium, serve, fields, selectors, expected):
    form = build_page(f"<form method=post action=/next>{fields}<button>Send</button></form><form id=other></form>")
    site = serve({"/": form, "/next": build_page(ARTICLE)})
    fills = [Action(action="fill", selector=selector, value="a-long-password") for selector in selectors]
    _, changed_data = await audit_after_actions(chromium, site, *fills, build_click("button"))
    assert changed_data is expected


@pytest.mark.parametrize(("last_actions", "expected_title"), [((), "Account"), ((build_click("#menu"),), "Home")])
async def test_login_runs_at_widest_viewport_and_loads_job_url(chromium, serve, last_actions, expected_title):
    def serve_account(request):
        is_logged_in = "session=" in request.headers.get("Cookie", "")
        return build_page("Account", title="Account") if is_logged_in else Reply("", 302, {"Location": "/login"})

    form = """<style>@media (width < 600px) { form { display: none } }</style>
        <form method="post" action="/home"><input type="password"><button>Log in</button></form>"""
    home = Reply(build_page("<button id='menu'>Menu</button>", title="Home"), headers={"Set-Cookie": "session=1"})
    url = serve({"/account": serve_account, "/login": build_page(form), "/home": home}).url + "account"
    fill = Action(action="fill", selector="input", value="a-long-password")
    credentials = Credentials(url=url, before=(fill, build_click("button"), *last_actions))
    job, result = PageJob(url=url, audits=()), PageResult(url, url, "audited")
    async with (
        chromium.open_session(SessionSpec(site_url=url, login=credentials)) as session,
        session.borrow_tab() as tab,
    ):
        await LoginFlow().open_page(tab, credentials, job, result, keeps_action_state=True)
    assert result.title == expected_title


async def test_block_action_writes_drops_websocket_messages(chromium, serve):
    def record_messages(request):
        accept_websocket(request)
        request.wfile.write(b"\x81\x02go")
        for _ in range(2):
            length = request.rfile.read(2)[1] & 0x7F
            request.rfile.read(4 + length)
            message_lengths.append(length)

    message_lengths = []
    body = """<button hidden onclick="socket.send('delete')">Delete</button><script>
        const socket = new WebSocket("/socket");
        socket.onmessage = () => { socket.send("hi"); setTimeout(() => document.body.firstChild.hidden = false, 200) };
    </script>"""
    site = serve({"/": build_page(body), "/socket": record_messages})
    job, result = PageJob(url=site.url, audits=()), PageResult(site.url, site.url, "audited")
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session, session.borrow_tab() as tab:
        await block_action_writes(tab)
        await LoginFlow().open_page(tab, Credentials(url=site.url, before=(build_click("button"),)), job, result)
        assert tab.has_action_writes
        assert message_lengths == [len("hi")]
