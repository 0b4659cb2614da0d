from dataclasses import replace

import pytest

from cwac_mcp.analysis.compare import compare_scans
from cwac_mcp.analysis.listing import Filters, list_results
from cwac_mcp.analysis.rechecks import RecheckCode
from cwac_mcp.engines.cwac.quirks import record_cwac_rules
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import AuditOptions, Ignore
from cwac_mcp.results.rule_record import RULE_RECORD_FILE, read_rule_record, record_playwright_rules
from cwac_mcp.rules.catalog import AXE_METADATA_PATH
from tests.support.results import (
    AXE,
    SITE,
    convert_to_cwac_scan,
    make_audited_page,
    make_failed_page,
    make_finding,
    write_scan,
)


@pytest.fixture
def scan(tmp_path):
    pages = [make_audited_page("http://a.example/", make_finding("<img>")), make_failed_page("http://a.example/down")]
    return write_scan(tmp_path, pages, options=AuditOptions(ignore=(Ignore(rule="label"),)))


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("target-size", "standard wcag22aa"),
        ("region", "best practice"),
        ("duplicate-id", "deprecated"),
        ("label", "ignore it"),
        ("reflow", "no audit 'reflow_audit'"),
    ],
)
def test_list_results_rejects_unexecuted_rule(scan, rule, why):
    with pytest.raises(InvalidInputError, match=why):
        list_results(scan, Filters(rule=rule))


def test_list_results_for_passed_rule_notes_unaudited_pages(scan):
    results = list_results(scan, Filters(rule="link-name"))
    assert results.total == 0
    assert "could not be audited, and so have no rows: 1" in results.notes[0]


LABEL_MISMATCH = make_finding('<a aria-label="x">y</a>', "label-content-name-mismatch", tags=("wcag21a",))
FRAMED_IMAGE = make_finding("<img>", target="/html/body/iframe >> /html/body/img")


def list_changes(before, after):
    comparison = compare_scans(before, after)
    return {issue.id: issue.reason_code for issue in (*comparison.fixed, *comparison.not_rechecked)}


def test_rule_that_cwacs_older_axe_lacks_is_not_rechecked(tmp_path):
    source_path = tmp_path / "cwac" / "node_modules" / "axe-core" / "axe.min.js"
    source_path.parent.mkdir(parents=True)
    source = AXE_METADATA_PATH.with_name("axe.min.js").read_text(encoding="utf-8")
    source_path.write_text(source.replace('"wcag21a","wcag253"', '"wcag21a","experimental"'), encoding="utf-8")
    before = write_scan(
        tmp_path / "a", [make_audited_page(SITE.url, LABEL_MISMATCH, make_finding("<input>", "label"), FRAMED_IMAGE)]
    )
    (tmp_path / "b").mkdir()
    record_cwac_rules(tmp_path / "b", before.plan, tmp_path / "cwac")
    assert "target-size" not in read_rule_record(tmp_path / "b").audits[AXE]
    assert list_changes(before, write_scan(tmp_path / "b", [make_audited_page(SITE.url)], scan_mode="cwac")) == {
        "label": None,
        "label-content-name-mismatch": RecheckCode.RULE_NOT_RUN,
        "image-alt": RecheckCode.ENGINE_LIMIT,
    }


@pytest.mark.parametrize(
    ("axe_version", "unchecked_rules"),
    [("4.14", set()), ("4.13", {"label-content-name-mismatch"}), ("", {"label-content-name-mismatch", "summary-name"})],
)
def test_rules_of_cwac_directory_follow_axe_version_in_help_url(tmp_path, axe_version, unchecked_rules):
    issues = [LABEL_MISMATCH, make_finding("<summary>", "summary-name"), make_finding("<input>", "label")]
    image = make_finding("<img>")
    image = replace(
        image, rule=replace(image.rule, help_url=f"https://rules.example/rules/axe/{axe_version}/image-alt")
    )
    after = convert_to_cwac_scan(write_scan(tmp_path / "b", [make_audited_page(SITE.url, image)]))
    changes = list_changes(write_scan(tmp_path / "a", [make_audited_page(SITE.url, *issues)]), after)
    assert (len(changes), {rule for rule, code in changes.items() if code}) == (3, unchecked_rules)


def test_resume_records_only_rules_that_every_attempt_ran(scan):
    path = scan.results_dir / RULE_RECORD_FILE
    path.write_text(path.read_text().replace('"link-name"', '"retired-rule"'))
    record_playwright_rules(scan.results_dir, scan.plan)
    rules = set(read_rule_record(scan.results_dir).audits[AXE])
    assert rules & {"image-alt", "link-name", "retired-rule", "label"} == {"image-alt"}
    path.unlink()
    record_playwright_rules(scan.results_dir, scan.plan)
    assert not path.exists()
