"""The build gate and the baseline file. test_rechecks.py has the cases that need a real scan's coverage gaps."""

import json

import pytest

from cwac_mcp.analysis.baseline import load_baseline, write_baseline
from cwac_mcp.analysis.gate import evaluate_gate
from cwac_mcp.analysis.listing import Filters, list_results
from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import AuditOptions, Ignore, Site
from cwac_mcp.model.reasons import FailureCode
from tests.support.results import (
    SITE,
    convert_to_cwac_scan,
    make_audited_page,
    make_failed_page,
    make_finding,
    write_scan,
)

URL = SITE.url
IMAGE = make_finding('<img src="a.png">')


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


def test_fail_on_counts_issues_at_or_above_impact(tmp_path):
    pages = [
        make_audited_page(
            URL,
            make_finding("<p>", "a", "moderate"),
            make_finding("<p>", "b", "serious"),
            make_finding("<p>", question="?"),
        )
    ]
    scan = write_scan(tmp_path, pages)
    failing = {level: evaluate_gate(scan, level).failing for level in (None, "critical", "serious", "minor")}
    assert failing == {None: 0, "critical": 0, "serious": 1, "minor": 2}


def test_baseline_fails_only_new_issues_for_any_build_or_address(tmp_path, path):
    def write_build_scan(name, host, page_path, *more):
        logo = make_finding(f'<img class="css-{name}" src="/logo.{name}.png">', target=f"//img[@id='i-{name}']")
        return write_scan(tmp_path / name, {Site(url=host): [make_audited_page(f"{host}{page_path}", logo, *more)]})

    assert write_baseline(write_build_scan("0a1b2c3d", "http://localhost:3000/", "about"), path).entry_count == 1
    first = path.read_text()
    preview = write_build_scan("9f8e7d6c", "https://preview.example/", "about/?utm_source=x")
    assert not evaluate_gate(preview, "minor", load_baseline(path)).failed
    write_baseline(preview, path)
    assert path.read_text() == first
    verdict = evaluate_gate(
        write_build_scan("5a5b5c5d", "http://localhost:4000/", "about", IMAGE), None, load_baseline(path)
    )
    assert (verdict.failed, verdict.known) == (True, 1)
    assert [issue.html for issue in verdict.first_failing] == [IMAGE.element.html]


def test_scan_of_several_hosts_does_not_update_baseline_of_one(tmp_path, path):
    pages = {SITE: [make_audited_page(URL, IMAGE)]}
    write_baseline(write_scan(tmp_path / "a", pages), path)
    content, other = path.read_text(), Site(url="http://b.example/")
    with pytest.raises(InvalidInputError, match="one host"):
        write_baseline(write_scan(tmp_path / "b", pages | {other: [make_audited_page(other.url)]}), path)
    assert path.read_text() == content


def test_baseline_of_several_hosts_gates_scan_of_one(tmp_path, path):
    other = Site(url="http://b.example/")
    write_baseline(
        write_scan(
            tmp_path / "a", {SITE: [make_audited_page(URL, IMAGE)], other: [make_audited_page(other.url, IMAGE)]}
        ),
        path,
    )
    scan = write_scan(tmp_path / "b", [make_audited_page(URL, IMAGE)])
    verdict = evaluate_gate(scan, None, load_baseline(path))
    assert (verdict.failed, verdict.known, verdict.known_not_rechecked) == (False, 1, 1)
    assert write_baseline(scan, path).entry_count == 2


@pytest.mark.parametrize(
    ("stored_page", "url_path"),
    [("/māori kupu", "m%C4%81ori%20kupu"), ("/a/b?c", "a%2Fb%3Fc"), ("/docs/?b=2&a=1", "docs?a=1&b=2")],
)
def test_version_1_page_names_match(tmp_path, path, stored_page, url_path):
    entry = {"page": stored_page, "rule": "image-alt", "viewport": "1280x800", "html": "<img>", "target": "/img"}
    path.write_text(json.dumps({"cwac_mcp_baseline": 1, "issues": [entry]}))
    scan = write_scan(tmp_path / "a", [make_audited_page(URL + url_path, make_finding("<img>"))])
    assert evaluate_gate(scan, None, load_baseline(path)).known == 1


def test_stored_credentials_match_and_are_not_repeated(tmp_path, path):
    html, page = '<img src="/a.png?api_key=sesame-word">', "/in?access_token=sesame-word"
    entries = [
        {"page": name, "rule": "image-alt", "viewport": "1280x800", "html": html, "target": "/img"}
        for name in (page, f"/unvisited{page}")
    ]
    path.write_text(json.dumps({"cwac_mcp_baseline": 1, "issues": entries}))
    scan = convert_to_cwac_scan(write_scan(tmp_path / "a", [make_audited_page(URL + page[1:], make_finding(html))]))
    assert evaluate_gate(scan, None, load_baseline(path)).known == 1
    assert write_baseline(scan, path).entry_count == 2
    replies = list_results(scan, Filters()).model_dump_json() + summarize_scan(scan).model_dump_json()
    assert "sesame-word" not in path.read_text() + replies


def test_unchanged_ignore_selector_does_not_retain_fixed_entry(tmp_path, path):
    def update_baseline(name, selectors, *findings):
        options = AuditOptions(ignore=tuple(Ignore(selector=selector) for selector in selectors))
        scan = write_scan(tmp_path / name, [make_audited_page(URL, *findings, ignored=1)], options=options)
        return write_baseline(scan, path).entry_count

    assert update_baseline("a", [".ad"], IMAGE) == 1
    assert update_baseline("b", [".ad", "main"]) == update_baseline("c", [".ad", "main"]) == 1
    assert update_baseline("d", [".ad"]) == 0


def test_baseline_replaces_no_other_file_and_needs_complete_scan(tmp_path):
    path = tmp_path / "package.json"
    with pytest.raises(InvalidInputError, match=r"cannot be read.*cwac-mcp baseline"):
        load_baseline(path)
    path.write_text('{"name": "mine"}')
    with pytest.raises(InvalidInputError, match="is not a baseline"):
        write_baseline(write_scan(tmp_path / "a", [make_audited_page(URL)]), path)
    assert path.read_text() == '{"name": "mine"}'
    with pytest.raises(InvalidInputError, match="needs a complete scan"):
        write_baseline(write_scan(tmp_path / "b", [make_audited_page(URL)], status="cancelled"), tmp_path / "new.json")


@pytest.mark.parametrize(
    ("code", "link_count", "is_listed", "is_incomplete"),
    [
        (FailureCode.NOT_FOUND, 19, True, False),
        (FailureCode.ROBOTS_DISALLOWED, 19, False, False),
        (FailureCode.ROBOTS_DISALLOWED, 1, True, True),
        (FailureCode.OUT_OF_SCOPE, 19, False, False),
        (FailureCode.OUT_OF_SCOPE, 1, True, True),
        (FailureCode.UNAUTHORIZED, 19, False, False),
        (FailureCode.FORBIDDEN, 9, False, False),
        (FailureCode.FORBIDDEN, 19, False, True),
        (FailureCode.FORBIDDEN, 1, True, True),
        (FailureCode.BOT_CHALLENGE, 1, False, True),
        (FailureCode.UNKNOWN, 1, False, True),
    ],
)
def test_gate_and_ranking_agree_on_missing_pages(tmp_path, code, link_count, is_listed, is_incomplete):
    urls = [f"{URL}{number}" for number in range(link_count)]
    site = Site(url=URL, pages=(URL, *urls) if is_listed else None)
    scan = write_scan(tmp_path, {site: [make_audited_page(URL), *(make_failed_page(url, code=code) for url in urls)]})
    assert evaluate_gate(scan, "minor").incomplete == is_incomplete
    assert summarize_scan(scan).coverage.sites_provisional == is_incomplete


def test_rescan_of_link_that_was_always_forbidden_is_complete(tmp_path):
    admin_url = f"{URL}admin"
    site = Site(url=URL, pages=(URL, admin_url), unconfirmed_pages=(admin_url,))
    scan = write_scan(
        tmp_path, {site: [make_audited_page(URL), make_failed_page(admin_url, code=FailureCode.FORBIDDEN)]}
    )
    assert not evaluate_gate(scan, "minor").incomplete


def test_site_that_answers_404_everywhere_fixes_nothing(tmp_path, path):
    write_baseline(write_scan(tmp_path / "a", [make_audited_page(URL, IMAGE)]), path)
    scan = write_scan(tmp_path / "b", [make_failed_page(URL, code=FailureCode.NOT_FOUND)])
    assert write_baseline(scan, path).retained_count == 1
