"""Pages that render late, and a way to load many of them at once, since most of their time is spent waiting."""

import base64
import hashlib
from contextlib import closing

import anyio

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.loading.policy import WaitLimits
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from tests.support.sites import BAD_IMAGE, Reply, Site, build_page

HEADER = "<header><h1>Harbour Council</h1><nav><a href='/'>Home</a></nav></header>"
ARTICLE = "<p>" + "The harbour is open to small boats from sunrise to sunset. " * 10 + "</p>"
LATE_CONTENT = f"{BAD_IMAGE}<input><button></button><a href='/late'>Late link</a>"
LATE_FAILURES = ["button-name", "image-alt", "label"]
RENDER = f"const render = () => {{ app.innerHTML = `{LATE_CONTENT}`; }};"
NO_ANSWER = Reply(delay=600)
# Like React's: slices of work, each of which posts a message to start the next. Nothing else shows that it is busy.
TIME_SLICING = """const channel = new MessageChannel();
    let sliceCount = 150;
    channel.port1.onmessage = () => {
      for (const end = performance.now() + 5; performance.now() < end; );
      if (--sliceCount) channel.port2.postMessage(null); else render();
    };
    onload = () => channel.port2.postMessage(null);"""
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def build_site(script, content="Loading…", *, after="", head="", **routes):
    """Return the routes of a page with a static header, `content` in `#app`, and a `script` that can call `render`.

    A keyword names a route: `app_js` is `/app.js`.
    """
    body = f"{HEADER}<main><div id='app'>{content}</div></main><script>{RENDER}{script}</script>{after}"
    return {"/": build_page(body, head=head), **{"/" + name.replace("_", "."): reply for name, reply in routes.items()}}


def accept_websocket(request):
    digest = hashlib.sha1((request.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
    request.send_response(101)
    request.send_header("Upgrade", "websocket")
    request.send_header("Connection", "Upgrade")
    request.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
    request.end_headers()


def serve_websocket(delay):
    """Return a route that accepts a WebSocket, and sends it one message after `delay` seconds."""

    def handle_request(request):
        accept_websocket(request)
        if not request.server.closing.wait(delay):
            request.wfile.write(b"\x81\x02go")
        request.server.closing.wait()

    return handle_request


def shorten_limits(monkeypatch, required=4):
    """Make the waits short without shortening the deadlines, which a busy machine needs."""
    limits = WaitLimits(total=30, required=required, work=10, uncertain=2, optional=1, poll=0.5)
    monkeypatch.setattr(WaitLimits, "from_timeout", lambda _: limits)


async def load_sites(chromium, routes_by_name, audit="title_audit", viewports=DEFAULT_VIEWPORTS[1:]):
    """Run a page job on "/" of each map of routes. Return the results and the sites' requests, each by name."""
    results, requests = {}, {}
    limiter = anyio.CapacityLimiter(6)

    async def load_site(name, routes):
        async with limiter:
            with closing(Site(routes)) as site:
                async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
                    job = PageJob(url=site.url, audits=(audit,), viewports=viewports)
                    results[name] = await run_page_job(session, job)
                requests[name] = site.requests

    async with anyio.create_task_group() as group:
        for name, routes in routes_by_name.items():
            group.start_soon(load_site, name, routes)
    return results, requests


def get_gap_codes(result):
    """Return the codes of the gaps of `result`, which must be the same in each of its reports."""
    assert result.outcome == "audited", result.reason
    codes, *other_codes = {tuple(gap.code for gap in report.result.gaps) for report in result.reports}
    assert not other_codes, [report.result.gaps for report in result.reports]
    return list(codes)


def has_late_link(result):
    return any(link.endswith("/late") for link in result.links)


def get_failed_rules(result):
    assert result.outcome == "audited", result.reason
    return sorted(each.rule.id for report in result.reports for each in report.result.findings if not each.question)
