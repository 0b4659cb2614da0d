"""The audits that press keys change nothing, on the server or in the user's tab."""

import base64
import hashlib

import anyio
import pytest

from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.plan import AuditOptions
from tests.support.findings import list_failures
from tests.support.sites import build_page

TEXT_FRAME = b"\x81"
ACTIONS = [
    "fetch('/change/post', {method: 'POST'})",
    "fetch('/change/get')",
    "navigator.sendBeacon('/change/beacon')",
    "with (new XMLHttpRequest) open('DELETE', '/change/xhr'), send()",
    "setTimeout(() => fetch('/change/soon', {method: 'PUT'}), 20)",
    "setTimeout(() => fetch('/change/later', {method: 'PUT'}), 900)",
    "order.submit()",
    "order.requestSubmit()",
    "location = '/change/location'",
    "window.open('/change/window')",
    "document.write('Gone')",
    "blank.click()",
    "Object.assign(document.createElement('a'), {href: '/change/loose', target: '_blank'}).click()",
    "frames[0].location = '/change/frame'",
    "worker.postMessage(0)",
    "socket.send('change')",
    "history.back()",
]
SIDE_EFFECT_PAGE = build_page(
    '<form id="order" action="/change/form" method="post"><input aria-label="Name"><button>Order</button></form>'
    '<a id="blank" href="/change/blank" target="_blank">New tab</a><iframe src="/frame" tabindex="-1"></iframe>'
    + "".join(f'<p><button onfocus="{action}">Act</button></p>' for action in ACTIONS)
    + "<script>const worker = new Worker('/worker.js'), socket = new WebSocket(`ws://${location.host}/socket`)</script>"
)
USER_PAGE = build_page(
    """<button aria-controls="box" onclick="box.hidden = false; document.body.className = 'dim'">Open</button>
    <textarea id="draft" onkeydown="this.value += '\\t'; event.preventDefault()">Hi</textarea>
    <select onchange="document.title = 'changed'"><option>A<option>B</select>
    <div id="pane" style="height: 60px; overflow: auto"><p style="height: 300px"></p><a href="/">Deep</a></div>
    <p style="height: 2000px; background: linear-gradient(#fff, #eee)">Words</p><input id="here" value="typed">
    <p style="height: 2000px"></p><a href="/">End</a><div id="box" role="dialog" hidden><button>Stuck</button></div>
    <script>onkeydown = ({key}) => { if (key === 'e') document.title = 'archived' }</script>"""
)
READ_STATE = """() => [location.href, document.title, document.activeElement.id, scrollY, pane.scrollTop, draft.value,
    box.hidden, document.body.className, document.querySelectorAll('*').length, document.adoptedStyleSheets.length,
    CSS.highlights.size, here.selectionStart, here.selectionEnd, String(open), String(setTimeout)]"""


@pytest.fixture
async def user_tab(chromium):
    context = await (await chromium.start()).new_context()
    yield await Tab.attach(await context.new_page())
    await context.close()


async def test_sandbox_blocks_requests_and_navigation_on_focus(audit_page):
    request_paths = []

    def handle_socket(request):
        key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        request.send_response(101)
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        for header in {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}.items():
            request.send_header(*header)
        request.end_headers()
        if request.rfile.read(1) == TEXT_FRAME:
            request_paths.append("/change/socket")

    routes = {
        "/socket": handle_socket,
        "/": SIDE_EFFECT_PAGE,
        "/frame": build_page("Frame"),
        "/worker.js": "onmessage = () => fetch('/change/worker', {method: 'POST'})",
        "*": lambda request: request_paths.append(request.path) or "",
    }
    result = await audit_page(routes, audits=("keyboard_audit", "contrast_audit", "focus_indicator_audit"))
    assert [path for path in request_paths if path.startswith("/change")] == []
    assert "focus-changes-context" in {finding.rule.id for finding in list_failures(result)}


async def test_sandbox_cancels_pending_timers_on_exit(user_tab, serve):
    field = """<input onblur="setTimeout(() => fetch('/save', {method: 'POST'}), 800)">"""
    site = serve({"/": build_page(field), "*": ""})
    await user_tab.page.goto(site.url)
    await AUDITS["keyboard_audit"].run(user_tab, AuditOptions())
    await anyio.sleep(1)
    await user_tab.page.evaluate("fetch('/free', {method: 'POST'})")
    assert [path for method, path in site.requests if method == "POST"] == ["/free"]


async def test_sandbox_restores_user_tab_state(user_tab, serve):
    await user_tab.page.goto(serve({"/": USER_PAGE}).url)
    await user_tab.page.evaluate("here.focus(); here.setSelectionRange(1, 3); scrollTo(0, 1700); pane.scrollTop = 25")
    before = await user_tab.page.evaluate(READ_STATE)
    keyboard = await AUDITS["keyboard_audit"].run(user_tab, AuditOptions())
    await AUDITS["contrast_audit"].run(user_tab, AuditOptions())
    assert await user_tab.page.evaluate(READ_STATE) == before
    assert "dialog-focus-not-moved" in {finding.rule.id for finding in keyboard.findings}
    assert sum("your own tab" in gap.message for gap in keyboard.gaps) == 2
