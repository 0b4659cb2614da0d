"""Through the real server: no step that changed data is repeated, and no credential in a URL is written or returned."""

import json

import pytest

from tests.support.mcp import start_stdio_server
from tests.support.sites import BAD_IMAGE, build_page

GIVEN_TOKEN, ISSUED_TOKEN, CSRF_TOKEN = "gv7Kq2Lx9Zp4Rt8Wm3Nb", "is5Hd1Fg6Jk0Sa2Yu7Vc", "cs3Pe8Bn4Mq9Xo1Lz6Tr"
ORDER_STEPS = [{"action": "click", "selector": "button"}, {"action": "waitFor", "selector": "#thanks"}]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("scans")


@pytest.fixture(scope="module")
async def server(anyio_backend, output_directory):
    async with start_stdio_server(output_directory, BROWSER_TIMEOUT_MS=10_000) as running_server:
        yield running_server


@pytest.fixture
def shop(serve):
    form = build_page('<form method="post" action="/order"><button>Place order</button></form>')
    return serve({"/": form, "/order": build_page(f'<h1 id="thanks">Thank you</h1>{BAD_IMAGE}')})


async def test_analyze_and_remediate_place_one_order(server, shop):
    report = await server.call_tool("analyze", url=shop.url, before=ORDER_STEPS)
    issue = {"issueId": report["issues"][0]["elements"][0]["issueId"]}
    replies = [await server.call_tool("remediate", issues=[issue | extra]) for extra in ({}, {"text": "A parcel"})]
    assert [reply["fixes"][0]["status"] for reply in replies] == ["needs_text", "verified"]
    assert (await server.call_tool("analyze", url=shop.url, before=ORDER_STEPS, rule="image-alt"))["totals"][
        "total"
    ] == 1
    assert shop.requests.count(("POST", "/order")) == 1


async def test_scan_report_and_remediate_place_one_order(server, shop):
    scan_id = (await server.run_scan(urls=[shop.url], before=ORDER_STEPS))["scan_id"]
    await server.call_tool("cwac_generate_report", scan_id=scan_id)
    [row, _] = (await server.call_tool("cwac_get_results", scan_id=scan_id))["results"]
    issues = [{"issueId": row["issue_id"], "scan_id": scan_id}]
    assert "not repeated" in await server.get_tool_error("remediate", issues=issues, before=ORDER_STEPS)
    assert shop.requests.count(("POST", "/order")) == 1


async def test_url_credentials_reach_no_file_or_reply(server, serve, output_directory):
    start_path, issued_path = f"/?access_token={GIVEN_TOKEN}", f"/account?access_token={ISSUED_TOKEN}"
    form = f'<form><input type="hidden" name="csrf_token" value="{CSRF_TOKEN}"></form>'
    site = serve(
        {
            start_path: build_page(f'<a href="{issued_path}"></a>{form}', title=f"Welcome {GIVEN_TOKEN}"),
            issued_path: build_page(f'<p style="color: #ccc">Your token is {ISSUED_TOKEN}</p>{BAD_IMAGE}'),
        }
    )
    start_url = site.origin + start_path
    status = await server.run_scan(urls=[start_url], plugins={"element_audit": True})
    scan_id = status["scan_id"]
    assert "urls" in await server.get_tool_error("cwac_scan", rescan_of=scan_id)
    rescan_status = await server.run_scan(rescan_of=scan_id, urls=[start_url])
    comparison = await server.call_tool("cwac_compare_scans", before_scan_id=scan_id, after_scan_id="latest")
    assert (status["pages_audited"], rescan_status["pages_audited"]) == (2, 2)
    assert comparison["counts"] == {"new": 0, "fixed": 0, "unchanged": 6, "not_rechecked": 0}

    results = await server.call_tool("cwac_get_results", scan_id=scan_id, rule="image-alt")
    issues = [{"issueId": results["results"][0]["issue_id"], "scan_id": scan_id, "text": "A logo"}]
    remediation = await server.call_tool("remediate", issues=issues, urls=[start_url])
    assert remediation["fixes"][0]["status"] == "verified"
    replies = [
        *(status, rescan_status, comparison, results, remediation),
        await server.call_tool("cwac_generate_report", scan_id=scan_id, formats=["csv", "html", "markdown", "sarif"]),
        await server.call_tool("analyze", url=start_url),
    ]
    contents = {path: path.read_bytes() for path in output_directory.rglob("*") if path.is_file()}
    contents["replies"] = json.dumps(replies).encode()
    tokens = [token.encode() for token in (GIVEN_TOKEN, ISSUED_TOKEN, CSRF_TOKEN)]
    assert [name for name, content in contents.items() if any(token in content for token in tokens)] == []
