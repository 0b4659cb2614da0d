import asyncio
import gc
from contextlib import suppress

import psutil
import pytest

from cwac_mcp.security.credentials import Action, build_credentials
from cwac_mcp.workers import authenticated_session, session_pool
from tests.support.engine import EngineScan, build_plan
from tests.support.hard_sites import build_link_page
from tests.support.sites import Reply, build_page


def list_browsers(existing_processes):
    """Return the children of the drivers that this process started after `existing_processes`."""
    return {
        browser for driver in set(psutil.Process().children()) - existing_processes for browser in driver.children()
    }


def kill_browser(browser):
    """Kill `browser` with its descendants, because the executable may be a shell script that starts the real one."""
    for process in (browser, *browser.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture(autouse=True)
async def ignore_driver_future_errors():
    """Ignore the errors that Playwright sets on unawaited futures when its driver dies."""
    loop = asyncio.get_running_loop()
    previous_handler = loop.get_exception_handler()

    def handle_exception(loop, context):
        if "reading from the driver" not in str(context.get("exception")):
            previous_handler(loop, context)

    loop.set_exception_handler(handle_exception)
    yield
    gc.collect()
    loop.set_exception_handler(previous_handler)


@pytest.mark.parametrize("killed_process", ["browser", "driver"])
async def test_browser_is_replaced_at_page_limit_and_after_crash(serve, tmp_path, monkeypatch, killed_process):
    monkeypatch.setattr(session_pool, "get_usable_cores", lambda: 1)
    monkeypatch.setattr(session_pool, "PAGES_PER_CORE", 5)
    monkeypatch.setattr(authenticated_session, "PAGES_PER_TAB", 2)
    existing_processes, browser_sets = set(psutil.Process().children()), []

    def handle_request(request):
        browser_sets.append(list_browsers(existing_processes))
        if len(browser_sets) == 2:
            for browser in browser_sets[-1]:
                browser.parent().kill() if killed_process == "driver" else kill_browser(browser)
        return build_link_page(*paths)

    paths = [f"/p{n}" for n in range(11)]
    site = serve(dict.fromkeys(["/", *paths], handle_request))
    scan = await EngineScan(tmp_path, build_plan(site.url, audits=("title_audit",))).run()
    assert scan.get_outcomes(site.url) == dict.fromkeys(["/", *paths], "audited")
    assert len(set().union(*browser_sets)) >= 3
    assert max(map(len, browser_sets)) <= 2
    assert set(psutil.Process().children()) == existing_processes


async def test_new_browser_repeats_login_but_no_action_that_changes_data(serve, tmp_path):
    existing_processes = set(psutil.Process().children())
    form = '<form method="post" action="{}"><input type="password" name="password"><button>Go</button></form>'

    def kill_browser_once(request):
        if request.server.requests.count(("GET", "/next")) == 1:
            for browser in list_browsers(existing_processes):
                kill_browser(browser)
        return build_link_page()

    routes = {
        "/": build_page(form.format("/session")),
        "/session": Reply(status=303, headers={"Location": "/home"}),
        "/home": build_page(
            '<a href="/next">Next</a><form method="post" action="/order"><button id="order">Buy</form>'
        ),
        "/order": Reply(status=303, headers={"Location": "/home"}),
        "/next": kill_browser_once,
    }
    login = [Action(action="fill", selector="input", value="pw-3f9a"), Action(action="click", selector="button")]

    async def run_scan(name, actions):
        site = serve(routes)
        logins = dict([build_credentials(site.url, before=actions)])
        scan = await EngineScan(tmp_path / name, build_plan(site.url, audits=("title_audit",)), logins).run()
        [row] = scan.get_rows("page_outcomes", url=f"{site.url}next")
        return row["reason_code"], [path for method, path in site.requests if method == "POST"]

    assert await run_scan("login", login) == ("", ["/session", "/session"])
    actions = [*login, Action(action="click", selector="#order")]
    assert await run_scan("order", actions) == ("browser_failed", ["/session", "/order", "/session"])
