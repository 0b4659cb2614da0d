"""The tools and commands, on real scans of a site whose generated names change at each load."""

import json
import secrets
from pathlib import Path

from tests.support.mcp import run_cli, start_stdio_server
from tests.support.sites import Reply, build_page


def build_route(color, links=""):
    def serve_page(_):
        name, spacers = f"css-{secrets.token_hex(3)}", "<p></p>" * secrets.randbelow(5)
        body = (
            f'{spacers}<p class="{name}">Faint \x1b[2J</p><div id="x{secrets.token_hex(4)}">'
            f'<a class="{name}" href="/">Home</a>'
            f'</div>{spacers}<img class="{name}" src="/logo.{secrets.token_hex(4)}.png">{links}'
        )
        return build_page(body, head=f"<style>.{name} {{ color: {color} }}</style>")

    return serve_page


async def test_scan_fix_rescan_and_compare(tmp_path, serve):
    links = '<p><a href="/a">About</a></p>'
    site = serve({"/": build_route("#aaa", links), "/a": build_route("#aaa")})
    async with start_stdio_server(tmp_path) as server:

        async def rescan_and_compare():
            later = (await server.run_scan(rescan_of=first))["scan_id"]
            return (await server.call_tool("cwac_compare_scans", before_scan_id=first, after_scan_id=later))["counts"]

        first = (await server.run_scan(urls=[site.url], plugins={"language_audit": False}))["scan_id"]
        summary = await server.call_tool("cwac_get_summary", scan_id=first)
        fixes = {fix["where"]: (fix["issues"], fix["pages"]) for fix in summary["top_fixes"]}
        assert fixes == {"#aaaaaa on #ffffff": (8, 2), "img in html > body": (4, 2)}
        results = await server.call_tool("cwac_get_results", scan_id=first, impact="critical", limit=3)
        assert (results["scan_mode"], results["total"], results["next_offset"]) == ("playwright", 4, 3)
        assert "offset=3" in results["notes"][-1]
        titles = await server.call_tool("cwac_get_results", scan_id=first, audit_type="title_audit")
        assert titles["results"][0]["page_title"] == "A test page"
        report = await server.call_tool("cwac_generate_report", scan_id=first, formats=["html"])
        assert Path(report["report_files"][0]).read_text(encoding="utf-8").count("data:image/webp") == 2
        assert report["leaderboard"][0]["occurrences_per_page"] == 6
        assert "formats" in await server.get_tool_error("cwac_generate_report", scan_id=first, formats=["pdf"])

        site.routes["/a"] = Reply(build_page("<p>Sorry</p>"), 500)
        assert await rescan_and_compare() == {"new": 0, "fixed": 0, "unchanged": 6, "not_rechecked": 6}
        site.routes |= {"/": build_route("#333", links), "/a": build_route("#333")}
        assert await rescan_and_compare() == {"new": 0, "fixed": 8, "unchanged": 4, "not_rechecked": 0}

    assert "--offset 1" in run_cli(tmp_path, "results", first, "--limit", 1).stdout
    assert json.loads(run_cli(tmp_path, "summary", first, "--json").stdout) == summary
    listed = run_cli(tmp_path, "results", first, "--rule", "color-contrast").stdout
    assert "8 of 8 rows" in listed and "Faint" in listed and "\x1b" not in listed
    assert "0 new, 8 fixed, 4 unchanged, 0 not rechecked" in run_cli(tmp_path, "compare", first).stdout
    assert run_cli(tmp_path, "report", "-f", "markdown,sarif", "-o", tmp_path / "out").returncode == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.md", "report.sarif"}
