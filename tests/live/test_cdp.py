import json

import pytest

from cwac_mcp.live.cdp import CdpEndpoint, parse_page_url
from cwac_mcp.model.errors import InvalidInputError, NotFoundError, PageTimeoutError


@pytest.mark.parametrize(
    "text", ["9222", " localhost:9222 ", "http://LOCALHOST:9222/", "ws://127.0.0.1:9222/devtools/browser/abc"]
)
def test_parse_endpoint_accepts_common_forms(text):
    assert CdpEndpoint.parse(text).url == "http://127.0.0.1:9222"


@pytest.mark.parametrize("text", ["", "localhost", "99999", "file:///tmp:1", "http://[", "169.254.169.254:80"])
def test_parse_endpoint_rejects_invalid_input(text):
    with pytest.raises(InvalidInputError):
        CdpEndpoint.parse(text)


@pytest.mark.parametrize("text", ["javascript:alert(1)", "--no-sandbox x", "chrome://settings", "http://0xa9fea9fe/"])
def test_parse_page_url_rejects_non_web_urls(text):
    with pytest.raises(InvalidInputError):
        parse_page_url(text)


async def test_find_tab_ignores_and_omits_userinfo(serve):
    tabs = [{"id": "1", "type": "page", "url": "https://ana:secret@example.org/@ana"}]
    endpoint = CdpEndpoint.parse(serve({"/json/list": json.dumps(tabs)}).url)
    for url in ("https://example.org/@ana", tabs[0]["url"]):
        assert (await endpoint.find_tab(url)).id == "1"
    with pytest.raises(NotFoundError, match=r'Open tabs: \["https://example.org/@ana"\]'):
        await endpoint.find_tab("https://example.org/other")


async def test_find_tab_waits_for_navigating_active_tab(serve, monkeypatch):
    urls = ["https://example.org/account", "", ""]

    def list_tabs(request):
        listed = {"front": urls.pop() if urls else "", "behind": "https://example.org/mail"}
        return json.dumps([{"id": name, "type": "page", "url": url} for name, url in listed.items()])

    endpoint = CdpEndpoint.parse(serve({"/json/list": list_tabs}).url)
    assert (await endpoint.find_tab(None)).id == "front"
    monkeypatch.setattr("cwac_mcp.live.cdp.LOADING_TIMEOUT_SECONDS", 0)
    with pytest.raises(PageTimeoutError, match="still loading"):
        await endpoint.find_tab(None)


@pytest.mark.parametrize("body", ["<p>A web page</p>", '{"items": []}', '["a"]'])
async def test_find_tab_rejects_non_browser_port(serve, body):
    with pytest.raises(NotFoundError, match="No browser's debugging port"):
        await CdpEndpoint.parse(serve({"*": body}).url).find_tab(None)
