import re

import anyio
import pytest

from cwac_mcp.browser.http_client import open_http_client
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.tab import SETTLE
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import PageError
from cwac_mcp.model.reasons import FailureCode
from tests.support.sites import Reply, build_page


async def test_borrow_tab_raises_when_browser_closes(monkeypatch):
    async with (
        open_browser_pool(Settings()) as chromium,
        chromium.open_session(SessionSpec(site_url="http://127.0.0.1/")) as session,
    ):

        async def close_browser_and_hang():
            await chromium.aclose()
            await anyio.sleep_forever()

        monkeypatch.setattr(session.contexts[0], "new_page", close_browser_and_hang)
        with anyio.fail_after(60), pytest.raises(PageError) as raised:
            async with session.borrow_tab():
                pass
        assert raised.value.code is FailureCode.BROWSER_FAILED


@pytest.mark.parametrize("browser_token", ["Chrome/", "Safari/"])
async def test_server_that_requires_a_browser_token_serves_the_site(chromium, serve, browser_token):
    def serve_home(request):
        user_agent = request.headers["User-Agent"]
        is_accepted = browser_token in user_agent and "cwac-mcp/" in user_agent
        return build_page("Home") if is_accepted else Reply(status=302, headers={"Location": "/unsupported"})

    site = serve({"/": serve_home, "/unsupported": build_page("Notice")})
    spec = SessionSpec(site_url=site.url)
    async with chromium.open_session(spec) as session, session.borrow_tab() as tab, open_http_client(spec) as client:
        await tab.navigate(site.url)
        assert tab.page.url == site.url
        assert await tab.page.evaluate("navigator.webdriver") is False
        assert (await client.get(site.url)).status_code == 200


async def test_feature_flags_repeat_those_of_playwright(chromium):
    cdp = await (await chromium.start()).new_browser_cdp_session()
    arguments = (await cdp.send("SystemInfo.getInfo"))["commandLine"]
    for flag in ("--enable-features", "--disable-features"):
        values = re.findall(rf"{flag}=(\S+)", arguments)
        assert len(values) > 1
        assert set(values[0].split(",")) <= set(values[-1].split(","))


async def test_call_validates_its_result_without_quoting_the_page(chromium):
    async with chromium.open_session(SessionSpec(site_url="http://127.0.0.1/")) as session, session.borrow_tab() as tab:
        assert await tab.call(SETTLE, "Object", {"count": 1}, returns=dict[str, int]) == {"count": 1}
        assert await tab.call(SETTLE, "Object", {"count": 1}) is None
        with pytest.raises(PageError) as raised:
            await tab.call(SETTLE, "Object", {"secret key": "secret value"}, returns=dict[str, int])
    assert "secret" not in str(raised.value)
