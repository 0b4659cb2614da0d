"""The shared server, in a process of its own."""

import json
import re
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import anyio
import httpx2
import pytest
import trustme
from fastmcp import Client
from fastmcp.client.transports import StreamableHttpTransport

from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.server.http import HttpOptions
from tests.support.mcp import Server, build_environment, run_cli
from tests.support.sites import BAD_IMAGE, Site, build_page

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@contextmanager
def start_http_server(output_dir, *options):
    """Start a shared server with `options`, and yield its URL."""
    command = [sys.executable, "-m", "cwac_mcp", "serve", "--http", "--port", "0", *map(str, options)]
    env = build_environment(output_dir, CWAC_MCP_TOKEN=TOKEN)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[1] for line in process.stderr if (found := re.search(r"Serving MCP at (\S+)", line)))
        finally:
            process.terminate()
            assert TOKEN not in process.communicate()[1]


@asynccontextmanager
async def connect_client(url, mode="auto", verify=None):
    async with Client(StreamableHttpTransport(url, headers=BEARER, verify=verify), mode=mode) as client:
        yield Server(client, None)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("output")


@pytest.fixture(scope="module")
def site():
    site = Site({"/": build_page(f'{BAD_IMAGE}<a href="/next">Next</a>'), "/next": build_page(BAD_IMAGE)})
    yield site
    site.close()


@pytest.fixture(scope="module")
def strict_url(output):
    allowed = ("--allow-host", "Scans.Example.org:8443", "--allow-origin", "https://App.example:443/")
    with start_http_server(output, *allowed) as url:
        yield url


@pytest.fixture(scope="module")
async def scan_id(output, site, tmp_path_factory):
    """A scan of a loopback site, over TLS on a server that allows those, with 20 clients polling it."""
    authority, pem = trustme.CA(), tmp_path_factory.mktemp("tls") / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    results = []

    async def poll_scan(number):
        async with connect_client(url, "legacy" if number % 2 else "auto", trust) as client:
            assert f"nonesuch-{number}'" in await client.get_tool_error(
                "cwac_scan_status", scan_id=f"nonesuch-{number}"
            )
            status = await client.wait_for_scan(started["scan_id"])
            summary = await client.call_tool("cwac_get_summary", scan_id=started["scan_id"])
            results.append((status["scan_id"], status["status"], status["pages_audited"], summary["total_issues"]))

    with start_http_server(output, "--allow-private", "--tls-cert", pem) as url:
        async with connect_client(url, verify=trust) as first:
            started = await first.call_tool(
                "cwac_scan", urls=[site.url], viewport_sizes={"one": {"width": 800, "height": 600}}
            )
        async with anyio.create_task_group() as group:
            for number in range(20):
                group.start_soon(poll_scan, number)
    assert results == [(started["scan_id"], "complete", 2, 2)] * 20
    return started["scan_id"]


def test_access_control_covers_every_route(strict_url):
    rejections = [
        ({}, 401),
        *(({"Authorization": wrong}, 401) for wrong in ("Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN)),
        ({"Authorization": b"Bearer \xff"}, 401),
        *((BEARER | {"Origin": origin}, 403) for origin in ("https://other.example", "null", "http://localhost:3000")),
        *((BEARER | {"Host": host}, 421) for host in ("other.example", "other.example@127.0.0.1", "[", "")),
    ]
    root = strict_url.removesuffix("/mcp")
    with httpx2.Client(trust_env=False, timeout=60) as client:
        for path in ("/mcp", "/mcp/", "/", "/.well-known/oauth-protected-resource", f"/mcp?access_token={TOKEN}"):
            for method in ("GET", "POST", "DELETE", "OPTIONS"):
                statuses = [
                    client.request(method, root + path, headers=headers_sent).status_code
                    for headers_sent, _ in rejections
                ]
                assert statuses == [status for _, status in rejections], (method, path)
        accepts = BEARER | {"Accept": "application/json, text/event-stream"}
        for headers_sent in ({}, {"Origin": root}, {"Origin": "https://app.example"}, {"Host": "scans.example.org"}):
            assert client.post(strict_url, headers=accepts | headers_sent, json=PING).status_code == 200, headers_sent


async def test_shared_server_rejects_file_paths_and_live_browser(strict_url, site, tmp_path):
    file = tmp_path / "file.json"
    file.write_text("{}")
    async with connect_client(strict_url) as client:
        tools = {tool.name: tool.input_schema["properties"] for tool in await client.client.list_tools()}
        assert not [name for name in tools if name.startswith("axe_")]
        assert "cdpEndpoint" not in tools["analyze"] and "sites_file" not in tools["cwac_scan"]
        assert "shared server" in await client.get_tool_error("analyze", cdpEndpoint=site.url)
        for tool, arguments in [
            ("cwac_scan", {"sites_file": str(file)}),
            ("cwac_scan", {"urls": [site.url], "template": str(file)}),
            ("cwac_scan", {"urls": [site.url], "storage_state": str(file)}),
            ("cwac_scan", {"urls": [{"url": site.url, "storage_state": str(file)}]}),
            ("analyze", {"url": site.url, "template": str(file)}),
            ("analyze", {"url": site.url, "storage_state": str(file)}),
        ]:
            assert "shared server" in await client.get_tool_error(tool, **arguments), (tool, arguments)


async def test_shared_server_blocks_private_addresses_of_earlier_scan(strict_url, site, scan_id):
    site.requests.clear()
    async with connect_client(strict_url) as client:
        assert "private" in await client.get_tool_error("cwac_scan", urls=[site.url])
        assert "private" in await client.get_tool_error("cwac_scan", rescan_of=scan_id)
        assert "private" in await client.get_tool_error("analyze", url=site.url)
        issue_id = (await client.call_tool("cwac_get_results", scan_id=scan_id))["results"][0]["issue_id"]
        issues = [{"issueId": issue_id, "scan_id": scan_id, "text": "A dot"}]
        fixed = await client.client.call_tool("remediate", {"issues": issues}, raise_on_error=False)
        assert "private" in fixed.content[0].text
        assert "shared server" in await client.get_tool_error("remediate", issues=issues, storage_state="state.json")
        await client.call_tool("cwac_generate_report", scan_id=scan_id, formats=["html"])
    assert site.requests == []


async def test_reports_are_resources(strict_url, scan_id):
    async with connect_client(strict_url) as client:
        report = await client.call_tool(
            "cwac_generate_report", scan_id=scan_id, formats=["csv", "html", "markdown", "sarif"]
        )
        read = client.client.read_resource
        listed = json.loads((await read(f"cwac://scans/{scan_id}/reports"))[0].text)
        assert sorted(entry["uri"] for entry in listed) == sorted(report["report_resources"])
        for uri, path in zip(report["report_resources"], report["report_files"], strict=True):
            assert (await read(uri))[0].text.encode() == await anyio.Path(path).read_bytes()
        for name in ("..%2Fplan.json", "..%2Faxe_core_audit.csv", "plan.json"):
            with pytest.raises(Exception, match=r"no such report|not found|Unknown resource"):
                await read(f"cwac://scans/{scan_id}/reports/{name}")


@pytest.mark.parametrize(
    "options",
    [
        {"host": ""},
        *({"allow_hosts": [host]} for host in ("", "*", "*.example.org", "a.example,b.example", "a.example b.example")),
        *(
            {"allow_origins": [origin]}
            for origin in ("*", "null", "app.example", "https://a.example,https://b.example")
        ),
    ],
)
def test_http_options_reject_unmatchable_host_or_origin(options):
    with pytest.raises(InvalidInputError, match="takes one"):
        HttpOptions(**{"host": "127.0.0.1", "port": 0} | options)


def test_http_options_accept_ports_urls_and_custom_schemes():
    HttpOptions("::", 0, ["[::1]:8000", "https://scans.example.org/mcp"], ["vscode-file://app", "http://[::1]:3000"])


def test_serve_rejects_short_token(tmp_path):
    result = run_cli(tmp_path, "serve", "--http", "--port", "0", CWAC_MCP_TOKEN="password")
    assert (result.returncode, "CWAC_MCP_TOKEN" in result.stderr) == (2, True)
