"""One page's cookies and storage do not change another's result, and a login still holds."""

import itertools
import json
import threading

import anyio
import pytest

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.isolation import should_keep_change
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.security.credentials import build_credentials
from cwac_mcp.security.storage_state import Cookie
from tests.support.sites import Reply, build_page

SHOW_STATE = build_page("""Hello<script>
    document.title = JSON.stringify([document.cookie, {...localStorage}, {...sessionStorage}, window.name]);
</script>""")
WRITE_STATE = """Bonjour<script>
    const write = () => { localStorage.lang = sessionStorage.lang = window.name = "fr"; document.cookie = "seen=1"; };
    write();
    addEventListener("pagehide", write);
</script>"""
SET_FRENCH = Reply(build_page(WRITE_STATE), headers={"Set-Cookie": "lang=fr; Path=/"})
EMPTY_STATE = ["", {}, {}, ""]


async def load_page(session, url, **job):
    result = await run_page_job(session, PageJob(url=url, **{"audits": ()} | job))
    assert result.outcome == "audited", result.reason
    return result


async def read_state(session, url):
    return json.loads((await load_page(session, url)).title)


async def test_later_page_starts_empty_in_the_same_tab_with_a_warm_cache(chromium, serve):
    async def create_database(tab):
        database_counts.append(await tab.page.evaluate("indexedDB.databases().then((list) => list.length)"))
        await tab.page.evaluate("new Promise((resolve) => { indexedDB.open('a').onsuccess = () => resolve(); })")

    database_counts = []
    other = serve({"/": SHOW_STATE, "/fr": SET_FRENCH}, host="127.0.0.2")
    site = serve(
        {
            "/": SHOW_STATE,
            "/?lang=fr": SET_FRENCH,
            "/leave": build_page(f'{WRITE_STATE}<script>location.href = "{other.url}fr"</script>'),
            "/script": build_page('Hello<script src="/cached.js"></script>'),
            "/cached.js": Reply("", headers={"Cache-Control": "max-age=600"}),
        }
    )
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        await load_page(session, f"{site.url}?lang=fr")
        [tab] = session.contexts[0].pages
        assert await read_state(session, site.url) == EMPTY_STATE
        for url in (site.url, other.url):
            await load_page(session, f"{site.url}leave")
            assert await read_state(session, url) == EMPTY_STATE
        for _ in range(2):
            await run_page_job(session, PageJob(url=f"{site.url}script", audits=()), create_database)
        assert database_counts == [0, 0]
        assert session.contexts[0].pages == [tab]
        await session.close_idle_tabs()
        await load_page(session, f"{site.url}script")
    assert site.requests.count(("GET", "/cached.js")) == 1


async def test_concurrent_tabs_share_no_state(chromium, serve):
    french_loaded = threading.Event()

    def redirect_when_french(_):
        french_loaded.wait(60)
        return Reply(status=302, headers={"Location": "/"})

    async def hold_french_page(_):
        french_loaded.set()
        await done.wait()

    site, done = serve({"/": SHOW_STATE, "/fr": SET_FRENCH, "/slow": redirect_when_french}), anyio.Event()
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session, anyio.create_task_group() as tasks:
        tasks.start_soon(run_page_job, session, PageJob(url=f"{site.url}fr", audits=()), hold_french_page)
        state = await read_state(session, f"{site.url}slow")
        done.set()
    assert state == EMPTY_STATE


@pytest.mark.parametrize("cookies", [[], [Cookie(name="session", value="abc")]])
async def test_second_viewport_starts_as_the_first_did(chromium, serve, cookies):
    seen = []
    body = build_page(f"""<script>fetch("/seen?" + localStorage.length + sessionStorage.length); innerWidth</script>
        {WRITE_STATE}""")
    site = serve({"/": lambda request: seen.append(request.headers["Cookie"]) or body, "/seen": ""})
    async with chromium.open_session(
        SessionSpec(site_url=site.url, login=build_credentials(site.url, None, cookies)[1])
    ) as session:
        await load_page(session, site.url, audits=("title_audit",), viewports=DEFAULT_VIEWPORTS)
    assert seen == ["session=abc" if cookies else None] * 2
    assert [path for _, path in site.requests if path.startswith("/seen")] == ["/seen?00"] * 2


async def test_login_keeps_rotated_tokens_and_reverts_preferences(chromium, serve):
    counter = itertools.count(1)

    def rotate_cookie(request):
        expected = next(counter)
        if f"s={expected}" not in request.headers.get("Cookie", ""):
            return Reply(status=401)
        script = "<script>localStorage.refresh++; sessionStorage.token++</script>"
        return Reply(build_page(WRITE_STATE + script), headers={"Set-Cookie": f"s={expected + 1}"})

    site = serve({"/": SHOW_STATE, "/rotate": rotate_cookie, "/fr": SET_FRENCH})
    origin = {
        "origin": site.origin,
        "localStorage": {"refresh": "1"},
        "sessionStorage": [{"name": "token", "value": "1"}],
    }
    cookies = [Cookie(name="s", value="1"), Cookie(name="lang", value="en")]
    _, login = build_credentials(site.url, None, cookies, json.dumps({"origins": [origin]}))
    async with chromium.open_session(SessionSpec(site_url=site.url, login=login)) as session:
        async with anyio.create_task_group() as tasks:
            for path in ("rotate", "fr", "rotate", "rotate"):
                tasks.start_soon(load_page, session, site.url + path)
        await session.close_idle_tabs()
        cookie, *storage = await read_state(session, site.url)
    assert sorted(cookie.split("; ")) == ["lang=en", "s=4"]
    assert storage == [{"refresh": "4"}, {"token": "4"}, ""]


@pytest.mark.parametrize(
    ("path", "cookie"),
    [("?share=team", "pass=0f1e2d3c4b5a69788796"), ("?access_token=tok-51c0e7d2a9", "in=1"), ("", "")],
)
async def test_start_url_that_grants_access_keeps_its_cookie(chromium, serve, path, cookie):
    site = serve({"/": Reply(build_page("Hello"), headers={"Set-Cookie": cookie or "session=1"}), "/next": SHOW_STATE})
    url, login = build_credentials(site.url + path)
    async with chromium.open_session(SessionSpec(site_url=url, login=login)) as session:
        await load_page(session, url)
        for _ in range(2):
            assert (await read_state(session, f"{site.url}next"))[0] == cookie


def test_session_storage_without_an_origin_is_refused():
    with pytest.raises(InvalidInputError, match="sessionStorage"):
        build_credentials("https://a.test/", storage_state='{"cookies": [], "sessionStorage": {"token": "abc"}}')


@pytest.mark.parametrize(
    ("name", "old_value", "new_value", "is_kept"),
    [
        ("PHPSESSID", None, "abc", True),
        ("AWSALB", None, "Zk3n0aQ9x7Lw2mPq8RtY", True),
        ("id", "7", "8", True),
        ("auth", "alpha", "beta", True),
        ("session", "abc", None, True),
        ("hl", "en", "pt-BR", False),
        ("view", "grid", "list", False),
        ("view", None, "2", False),
        ("OptanonConsent", None, "groups=C0001:1,C0002:0&consentId=1", False),
        ("theme", "1", None, False),
    ],
)
def test_should_keep_change(name, old_value, new_value, is_kept):
    assert should_keep_change(name, old_value, new_value) == is_kept
