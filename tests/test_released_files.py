"""What release 0.1.0 stored must open, resume, compare and gate in every later release."""

import json
from pathlib import Path

import pytest

from cwac_mcp.results import formats
from tests.support.engine import read_rows
from tests.support.mcp import run_cli
from tests.support.released import build_routes, copy_released_files
from tests.support.sites import BAD_IMAGE, build_page

FINISHED_SCAN_ID = "f0823e573ec2"
INTERRUPTED_SCAN_ID = "fd1fcbb31fe8"


@pytest.fixture
def site(serve):
    return serve(build_routes())


@pytest.fixture
def output_directory(site, tmp_path):
    copy_released_files(site, tmp_path / "scans")
    return tmp_path / "scans"


def run_json_command(output_directory, *arguments):
    process = run_cli(output_directory, *arguments, "--json")
    assert process.stdout, process.stderr
    return json.loads(process.stdout)


def test_finished_scan_opens_with_every_issue_and_outcome(output_directory):
    summary = run_json_command(output_directory, "summary", FINISHED_SCAN_ID)
    coverage = summary["coverage"]
    assert (summary["status"], summary["total_issues"]) == ("complete", 18)
    assert (coverage["pages_audited"], coverage["pages_failed"], coverage["pages_skipped"]) == (10, 2, 2)
    assert coverage["pages_partly_tested"] == 1
    assert [site["pages_missed"] for site in coverage["incomplete_sites"]] == [1]


def test_interrupted_scan_resumes_and_equals_finished_scan(output_directory):
    status = run_json_command(output_directory, "status", INTERRUPTED_SCAN_ID)
    assert (status["status"], status["pages_audited"]) == ("interrupted", 3)
    process = run_cli(output_directory, "resume", INTERRUPTED_SCAN_ID)
    assert process.returncode == 0, process.stderr
    comparison = run_json_command(output_directory, "compare", FINISHED_SCAN_ID, INTERRUPTED_SCAN_ID)
    assert comparison["counts"] == {"new": 0, "fixed": 0, "unchanged": 18, "not_rechecked": 0}
    finished, resumed = (
        sorted((row["url"], row["outcome"]) for row in read_rows(path))
        for path in sorted(output_directory.glob("*/page_outcomes.csv"))
    )
    assert resumed == finished
    assert_format_2(status["results_dir"])


def assert_format_2(results_directory):
    assert json.loads(Path(results_directory, "manifest.json").read_bytes())["format_version"] == 2
    for table in (formats.PAGE_OUTCOMES, formats.COVERAGE_GAPS):
        rows = read_rows(Path(results_directory, table.file_name))
        assert {tuple(row) for row in rows} == {table.columns}
        assert all(row["reason_code"] or row["outcome"] == "audited" for row in rows)


def test_resume_of_finished_scan_retries_its_server_error(site, output_directory):
    status = run_json_command(output_directory, "status", FINISHED_SCAN_ID)
    assert (status["status"], status["resumable"], status["retryable_page_count"]) == ("complete", True, 1)
    site.routes |= {"/broken": build_page('<a href="/behind">Behind</a>'), "/behind": build_page(BAD_IMAGE)}
    status = run_json_command(output_directory, "resume", FINISHED_SCAN_ID)
    assert (status["status"], status["resumable"], status["retryable_page_count"]) == ("complete", False, 0)
    assert (status["pages_audited"], status["pages_not_audited"], status["summary"]["total_issues"]) == (12, 3, 20)
    results_directory = Path(status["results_dir"])
    urls = [row["url"] for row in read_rows(results_directory / "page_outcomes.csv")]
    assert len(urls) == len(set(urls)) == 15
    assert [row["number_of_pages"] for row in read_rows(results_directory / "pages_scanned.csv")] == ["12"]
    assert [row["status_code"] for row in read_rows(results_directory / "unexpected_response_codes.csv")] == ["404"]
    assert ("GET", "/page0") not in site.requests
    assert_format_2(results_directory)


def test_resume_refuses_finished_scan_whose_table_was_edited(output_directory):
    (table_path,) = output_directory.glob(f"*{FINISHED_SCAN_ID}/axe_core_audit.csv")
    table_path.write_bytes(content := table_path.read_bytes() + b"A note\r\n")
    process = run_cli(output_directory, "resume", FINISHED_SCAN_ID)
    assert (process.returncode, table_path.read_bytes()) == (2, content)
    assert json.loads(table_path.with_name("state.json").read_bytes())["status"] == "complete"


def test_baseline_gates_new_scan(site, output_directory):
    site.routes["/broken"] = build_page("<h1>Repaired</h1>")
    arguments = ("scan", site.url, "--baseline", output_directory / "baseline.json")
    process = run_cli(output_directory, *arguments)
    assert process.returncode == 0, process.stdout + process.stderr
    site.routes["/page0"] = build_page(f"<h1>Page 0</h1>{BAD_IMAGE}")
    site.routes["/page1"] = build_page("<h1>Page 1</h1>")
    assert run_cli(output_directory, *arguments).returncode == 1
    comparison = run_json_command(output_directory, "compare", FINISHED_SCAN_ID, "latest")
    assert comparison["counts"] == {"new": 2, "fixed": 2, "unchanged": 16, "not_rechecked": 0}
