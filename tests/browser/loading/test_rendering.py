"""A page is audited once it has rendered, or has a gap that says it did not."""

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.loading.policy import WaitLimits
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import GapCode
from tests.support.loading import (
    ARTICLE,
    LATE_FAILURES,
    NO_ANSWER,
    TIME_SLICING,
    build_site,
    get_failed_rules,
    get_gap_codes,
    has_late_link,
    load_sites,
    serve_websocket,
    shorten_limits,
)
from tests.support.sites import Reply

SOCKET = "new WebSocket(`ws://${location.host}/live`)"
FAINT_TEXT = "<p style='color: #bbb'>Faint text</p>"
HIDE_PAGE = "document.documentElement.style.opacity = 0;"


async def test_late_content_is_audited(chromium):
    sites = {
        "fetch": build_site("fetch('/data').then(render)", data=Reply(delay=3)),
        "import": build_site(
            "import('/view.js').then(render)", "<progress aria-label='Loading'></progress>", view_js=Reply(delay=4)
        ),
        "scheduler": build_site(TIME_SLICING),
        "socket": build_site(f"{SOCKET}.onmessage = render", live=serve_websocket(3)),
        "worker": build_site("new Worker('/w.js').onmessage = render", w_js="setTimeout(() => postMessage(1), 3000)"),
        "timer": build_site("onload = () => setTimeout(render, 2000)", ARTICLE),
        "transparent": build_site(
            f"{HIDE_PAGE} setTimeout(() => document.documentElement.style.opacity = 1, 4000)", ARTICLE + FAINT_TEXT
        ),
    }
    results, _ = await load_sites(chromium, sites, "axe_core_audit")
    expected = dict.fromkeys(sites, (LATE_FAILURES, [])) | {"transparent": (["color-contrast"], [])}
    assert {name: (get_failed_rules(each), get_gap_codes(each)) for name, each in results.items()} == expected


async def test_pending_work_is_awaited_however_it_is_scheduled(chromium):
    request = "const xhr = new XMLHttpRequest(); xhr.open('GET', '/data'); xhr.onload = render; xhr.send()"
    events = Reply("event: ready\ndata: 1\n\n", headers={"Content-Type": "text/event-stream"}, delay=3)
    sites = {
        "slow API, empty container": build_site("fetch('/data').then(render)", "", data=Reply(delay=6)),
        "long timer, skeleton": build_site("setTimeout(render, 4000)", "<div aria-busy='true'></div>"),
        "XHR, no indicator": build_site(request, ARTICLE, data=Reply(delay=3)),
        "import, no indicator": build_site("import('/view.js').then(render)", ARTICLE, view_js=Reply(delay=3)),
        "server-sent event": build_site("new EventSource('/news').addEventListener('ready', render)", news=events),
        "scheduler, no indicator": build_site(TIME_SLICING, ARTICLE),
        "postTask, no indicator": build_site("scheduler.postTask(render, { delay: 1000 })", ARTICLE),
        "a script that removes itself": build_site("document.currentScript.remove(); setTimeout(render, 3500)"),
        "shared worker": build_site(
            "new SharedWorker('/w.js').port.onmessage = render",
            w_js="onconnect = ({ ports }) => setTimeout(() => ports[0].postMessage(1), 1000)",
        ),
    }
    results, _ = await load_sites(chromium, sites)
    actual = {name: (has_late_link(result), get_gap_codes(result)) for name, result in results.items()}
    assert actual == dict.fromkeys(sites, (True, []))


async def test_missing_content_is_a_gap(chromium, monkeypatch):
    shorten_limits(monkeypatch, required=2)
    sites = {
        "script error": build_site("missingFunction()"),
        "silent socket, empty page": build_site(f"{SOCKET}.onmessage = render", "", live=serve_websocket(600)),
        "progress bar alone": build_site("", "<div role='progressbar' aria-label='Working' style='height: 4px'></div>"),
        "transparent": build_site(HIDE_PAGE, ARTICLE),
    }
    results, _ = await load_sites(chromium, sites, viewports=DEFAULT_VIEWPORTS)
    actual = {name: get_gap_codes(result) for name, result in results.items()}
    assert actual == {name: [GapCode.CONTENT_MISSING] for name in sites}


async def test_page_still_loading_at_timeout_has_a_gap(chromium, monkeypatch):
    monkeypatch.setattr(WaitLimits, "from_timeout", lambda _: WaitLimits(total=2))
    site = build_site("(async () => { for (let i = 0; ; i++) await (await fetch(`/part${i}`)).text() })()", ARTICLE)
    results, _ = await load_sites(chromium, {"page": site | {"*": Reply("part", delay=0.1)}})
    assert get_gap_codes(results["page"]) == [GapCode.CONTENT_MISSING]


async def test_endless_activity_alone_is_no_gap(chromium, monkeypatch):
    shorten_limits(monkeypatch)
    carousel = "(async () => { for (;;) await new Promise((r) => setTimeout(r, 300)), app.classList.toggle('a') })()"
    sites = {
        "long poll, idle socket": build_site(
            f"fetch('/updates'); {SOCKET}", ARTICLE, updates=NO_ANSWER, live=serve_websocket(600)
        ),
        "carousel, clock": build_site(
            f"{carousel}; setInterval(() => time.innerHTML = `<b>${{Date.now()}}</b>`, 100)", f"{ARTICLE}<p id='time'>"
        ),
        "progress bars": build_site("", f"<progress></progress><progress value='.4'></progress>{ARTICLE}"),
        "the word as content": build_site("", "<h2>Loading</h2><p>Use bay 4.</p><button>Loading…</button>"),
        "a response that is not read": build_site(
            "fetch('/data')", ARTICLE, data=Reply("{}", headers={"Cache-Control": "no-store"})
        ),
    }
    results, requests = await load_sites(chromium, sites)
    actual = {name: (get_gap_codes(results[name]), requests[name].count(("GET", "/"))) for name in sites}
    assert actual == dict.fromkeys(sites, ([], 1))


async def test_long_poll_is_recognized_on_later_pages(chromium, serve, monkeypatch):
    shorten_limits(monkeypatch)
    site = serve(build_site("fetch('/updates?since=' + Math.random())", ARTICLE, updates=NO_ANSWER))
    is_poll = []

    async def record_polls(tab):
        is_poll.extend(request.is_poll for request in tab.loader.requests.pending)

    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        for _ in range(2):
            await run_page_job(session, PageJob(url=site.url, audits=()), record_polls)
    assert is_poll == [False, True]


async def test_fading_text_is_evaluated_at_its_most_legible(chromium):
    def build_fading_site(color):
        step = "text.style.opacity = .5 - Math.cos(time / 300) / 2; requestAnimationFrame(step)"
        return build_site(
            f"requestAnimationFrame(function step(time) {{ {step} }})",
            f"<p id='text' style='color: {color}'>Hi there</p>",
        )

    pulse = "<style>@keyframes pulse { from, 80% { color: #ccc } 90% { color: #000 } to { color: #ccc } }</style>"
    transition = "<style>p { transition: opacity .4s } .dim { opacity: .2 }</style>"
    sites = {
        "by script": build_fading_site("#000"),
        "by class": build_site(
            "setInterval(() => text.classList.toggle('dim'), 1200)", "<p id='text'>Hi there</p>", head=transition
        ),
        "by CSS": build_site("", "<p style='animation: pulse 60s infinite'>Hi there</p>", head=pulse),
        "faint at its best": build_fading_site("#bbb"),
    }
    results, _ = await load_sites(chromium, sites, "axe_core_audit")
    expected = {name: [] for name in sites} | {"faint at its best": ["color-contrast"]}
    assert {name: get_failed_rules(result) for name, result in results.items()} == expected
