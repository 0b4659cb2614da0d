import json
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.cli import build_app, main
from cwac_mcp.config.request import ScanRequest
from cwac_mcp.model.errors import PageError
from cwac_mcp.services.scan_service import ScanService
from tests.support.mcp import build_environment, run_cli
from tests.support.results import SITE, make_audited_page, make_finding, write_scan
from tests.support.scan_directories import create_scan_directory
from tests.support.sites import BAD_IMAGE, Reply, build_page


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, which saves loading Python again. Returns the exit code, stdout and stderr."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["cwac-mcp", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def test_demo_prints_summary_and_leaderboard_as_plain_text(cli):
    code, out, err = cli("scan", "--demo")
    assert code == 0, err
    assert "image-alt" in out
    assert out.rindex("Demo Transport") < out.rindex("Demo Library") < out.rindex("Demo Parks")
    assert "\x1b" not in out + err
    assert "6 audited" in cli("status")[1]


def test_gate_fails_only_for_issues_not_in_baseline(cli, serve, tmp_path):
    site, baseline = serve({"/": build_page(BAD_IMAGE)}), tmp_path / "baseline.json"
    scan = ("scan", site.url, "--template", "quick", "--baseline", baseline)
    assert cli(*scan)[0] == 2
    assert not site.requests
    assert cli(*scan, "--update-baseline")[0] == 0
    # On a scan that is complete, resume only evaluates the gate.
    assert cli("resume", "--fail-on", "critical")[0] == 1
    assert cli("resume", "--fail-on", "critical", "--baseline", baseline)[0] == 0
    site.routes["/"] = build_page(f"{BAD_IMAGE}<button></button>")
    code, out, _ = cli(*scan, "--fail-on", "serious", "--json")
    reply = json.loads(out)
    assert (code, reply["status"], reply["summary"]["total_issues"]) == (1, "complete", 2)


def test_unscanned_site_or_row_exits_with_2(cli, serve, tmp_path):
    good, closed = serve({"/": build_page("<p>Fine</p>")}), serve({"*": Reply("No", 403)})
    (tmp_path / "sites.csv").write_text(f"name;url\nGood;{good.url}\nClosed;{closed.url}\nNone;\n")
    code, _, err = cli("scan", "--sites-file", tmp_path / "sites.csv", "--template", "quick")
    assert code == 2
    assert f"Not scanned: {closed.url}" in err
    assert "Line 4 is not scanned" in err


def test_missing_page_exits_with_2_and_keeps_baseline_entries(cli, serve, tmp_path):
    def format_links(*paths):
        return "".join(f'<p><a href="{path}">Go to {path}</a></p>' for path in paths)

    routes = {
        "/": build_page(format_links("/news", "/dead", "/admin")),
        "/news": build_page(format_links("/news/1")),
        "/news/1": build_page(BAD_IMAGE),
        "/admin": Reply("Log in", 401),
    }
    site, baseline = serve(routes), tmp_path / "baseline.json"
    scan = ("scan", site.url, "--template", "quick", "--baseline", baseline)
    assert cli(*scan, "--update-baseline")[0] == 0
    content, report = baseline.read_text(), ("report", "--format", "sarif", "--output", tmp_path / "reports")
    assert cli(*report)[0] == 0

    site.routes["/news"] = Reply("Bad gateway", 502)
    code, out, _ = cli(*scan, "--update-baseline")
    assert (code, baseline.read_text()) == (2, content)
    assert f"{site.url}news  all    HTTP 502" in out
    assert cli(*report)[0] == 0
    [result] = json.loads((tmp_path / "reports" / "report.sarif").read_bytes())["runs"][0]["results"]
    assert (result["properties"]["url"], result["properties"]["rechecked"]) == (f"{site.url}news/1", False)

    site.routes = routes
    assert cli("resume", "--baseline", baseline)[0] == 0


def test_analyze_exits_with_2_when_audit_fails_under_fail_on(cli, serve, monkeypatch):
    async def fail_audit(tab, options):
        raise PageError("an injected failure")

    monkeypatch.setitem(AUDITS, "contrast_audit", replace(AUDITS["contrast_audit"], run=fail_audit))
    assert cli("analyze", serve({"/": build_page("<p>Text</p>")}).url, "--thorough", "--fail-on", "minor")[0] == 2


def test_compare_prints_every_row_up_to_limit(cli, output_directory):
    images = [make_finding(f'<img src="image-number-{number}.png">') for number in range(150)]
    for scan_id, findings in (("aaa111111111", []), ("bbb111111111", images)):
        directory = create_scan_directory(output_directory, scan_id).path
        write_scan(directory, [make_audited_page(SITE.url, *findings)])
    assert cli("compare", "aaa", "bbb", "--limit", 5000)[1].count("image-number-") == 150


def test_sarif_of_rescan_repeats_unrechecked_results_of_earlier_scan(cli, output_directory):
    def create_scan(scan_id, rescan_of, *pages):
        directory = create_scan_directory(output_directory, scan_id)
        directory.write_metadata(directory.read_manifest().model_copy(update={"rescan_of": rescan_of}))
        write_scan(directory.path, [make_audited_page(SITE.url), *pages])
        return directory.path

    def read_results(path):
        assert cli("report", path.name, "--format", "sarif")[0] == 0
        return json.loads((path / "reports" / "report.sarif").read_bytes())["runs"][0]["results"]

    first = create_scan("aaa111111111", None, make_audited_page(f"{SITE.url}news", make_finding("<img>")))
    create_scan("bbb111111111", "aaa111111111")
    third = create_scan("ccc111111111", "bbb111111111")
    assert len(read_results(first)) == 1
    assert [result["properties"]["rechecked"] for result in read_results(third)] == [False]
    shutil.rmtree(first)
    assert read_results(third) == []


def test_page_text_in_status_cannot_issue_ci_command(cli, output_directory):
    directory = create_scan_directory(output_directory, "abc111111111", status="failed", error="a\n::error::b\x1b[2J")
    directory.log_file.write_text(" ::stop-commands::c\nd ##[error]e\n")
    out = cli("status")[1]
    assert all(text in out for text in ("error::b", "stop-commands", "[error]e"))
    assert not re.search(r"^\s*::|##\[|\x1b", out, re.MULTILINE)


def test_sigint_cancels_scan(output_directory, serve):
    site = serve({"*": Reply("Late", delay=200)})
    command = [sys.executable, "-m", "cwac_mcp", "scan", site.url, "--json"]
    with subprocess.Popen(
        command, env=build_environment(output_directory), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stderr.readline().startswith(b"Scan ")
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, json.loads(out)["status"]) == (2, "cancelled")
    assert b"cwac-mcp resume" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scan"], "nothing to scan"),
        (["scan", "sites.csv"], "--sites-file"),
        (["scan", "localhost", "--viewport", "big"], "not a size"),
        (["scan", "localhost", "--plugin", "zoom_audit=maybe"], "plugins.zoom_audit"),
        (["scan", "localhost", "--ignore", "lable@form"], "Did you mean label?"),
        (["scan", "localhost", "--login", "no-such.json"], "no-such.json"),
        (["scan", "localhost", "--no-wait", "--fail-on", "minor"], "--no-wait"),
        (["status", "nope"], "There is no scan"),
        (["prune"], "--older-than"),
    ],
)
def test_invalid_input_exits_with_2_and_names_cause(cli, arguments, cause):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert cause in err
    assert "Traceback" not in err


def test_prune_requires_confirmation(cli, output_directory):
    directory = create_scan_directory(output_directory, "abc111111111", days_old=9)
    assert "add --yes" in cli("prune", "--older-than", 7)[1]
    assert "abc111111111" in cli("list")[1]
    assert json.loads(cli("prune", "--older-than", 7, "--yes", "--json")[1])["removed"] == ["abc111111111"]
    assert not directory.path.exists()


@pytest.mark.parametrize(
    ("command", "other_modules"), [("--help", {"pydantic", "rich"}), ("list", set()), ("status", set())]
)
def test_simple_commands_import_no_slow_library(output_directory, command, other_modules):
    create_scan_directory(output_directory, "abc111111111")
    result = run_cli(output_directory, command, PYTHONPROFILEIMPORTTIME=1)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"fastmcp", "pandas", "playwright", "numpy", *other_modules}


def test_scan_options_set_request_fields(output_directory, monkeypatch):
    requests = []

    def record_request(_, request):
        requests.append(request)
        raise SystemExit

    monkeypatch.setenv("CWAC_OUTPUT_DIR", str(output_directory))
    monkeypatch.setattr(ScanService, "start_scan", record_request)
    options = (
        "--sites-file a.csv --rescan-of b --name c --template quick --max-pages 0 --engine cwac --standard wcag2a "
        "--no-best-practices --include /d --exclude /e --exclude /f --allow-unsafe-url /g --consent keep "
        "--no-follow-robots-txt --ignore-https-errors --deadline-hours 2 --storage-state h.json "
        "--plugin reflow_audit=off --viewport 400x300 --ignore label"
    )
    for arguments in (options.split(), ["--storage-state", ""]):
        with pytest.raises(SystemExit):
            build_app()(["scan", "localhost", *arguments])
    full, minimal = requests
    assert [name for name, value in full if value is None] == ["before", "cookies", "headers"]
    assert (full.max_links_per_domain, full.exclude, full.follow_robots_txt) == (0, ["/e", "/f"], False)
    assert dict(minimal) == dict(ScanRequest(urls=["localhost"]))
