"""The keys and columns of stored files are released. A change here needs a new format version."""

import pytest
from pydantic import Field

from cwac_mcp.analysis.baseline import Baseline, BaselineEntry
from cwac_mcp.analysis.records import DetectionSettings
from cwac_mcp.model.plan import AuditOptions, FrozenModel, Ignore, ScanPlan, Site, StoredModel, Viewport
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Manifest, ScanState
from cwac_mcp.results.rule_record import RuleRecord

JSON_KEYS = {
    ScanPlan: "audit_name sites audits viewports options max_links_per_domain include exclude allow_unsafe_urls "
    "follow_robots_txt ignore_https_errors private_sites deadline_hours",
    Site: "url organisation sector needs pages parent_urls unconfirmed_pages",
    Viewport: "name width height",
    AuditOptions: "standard best_practices ignore selector css_selectors element_selector consent",
    Ignore: "rule selector",
    Manifest: "format_version scan_id audit_name scan_mode engine_reason started_at site_count unusable_row_count "
    "notes rescan_of",
    ScanState: "status waiting error pid directory_id updated_at elapsed_seconds pages_audited pages_not_audited "
    "pages_expected seconds_left sites_not_scanned",
    RuleRecord: "version audits",
    Baseline: "cwac_mcp_baseline settings issues",
    BaselineEntry: "page rule viewport html target context cut in_dialog settings",
    DetectionSettings: "engine ignore selector",
}
PAGE = "organisation sector page_title base_url url viewport_size audit_id page_id"
ISSUE = f"{PAGE} audit_type issue_id description target num_issues help helpUrl id impact html tags best-practice"
CSV_COLUMNS = {
    "axe_core_audit": ISSUE,
    "axe_core_audit_template_aware": ISSUE.replace("num_issues", "num_pages num_issues"),
    "language_audit": f"{PAGE} flesch_kincaid_gl num_sentences words_per_sentence syllables_per_word smog_gl helpUrl",
    "reflow_audit": f"{PAGE} audit_type overflows num_issues overflow_amount_px",
    "title_audit": PAGE,
    "focus_indicator_audit": f"{PAGE} audit_type helpUrl description html num_issues",
    "screenshot_audit": f"{PAGE} audit_type screenshot",
    "element_audit": f"{PAGE} element_html",
    "audit_log": "organisation base_url url sector",
    "pages_scanned": "organisation base_url number_of_pages sector",
    "progress": "time iteration total speed percent elapsed remaining",
    "unexpected_response_codes": "base_url parent_url url status_code",
    "anti_bot": "organisation domain url anti_bot_check viewport_size",
    "page_outcomes": "base_url url final_url outcome reason reason_code",
    "needs_review": f"{ISSUE} audit question",
    "issue_details": "audit audit_id issue_id target html context evidence",
    "coverage_gaps": "base_url url viewport_size audit kind count reason scope rules target reason_code",
}


@pytest.mark.parametrize("model", JSON_KEYS)
def test_json_keys_are_unchanged(model):
    assert list(model.model_json_schema(mode="serialization")["properties"]) == JSON_KEYS[model].split()


@pytest.mark.parametrize("model", JSON_KEYS)
def test_json_keys_are_explicit_aliases(model):
    assert [field.alias for field in model.model_fields.values()] == JSON_KEYS[model].split()


def test_renamed_field_keeps_its_stored_key():
    class RenamedModel(FrozenModel, StoredModel):
        new_name: int = Field(alias="old_name")

    stored_json = RenamedModel(new_name=1).model_dump_json()
    assert stored_json == '{"old_name":1}'
    assert RenamedModel.model_validate_json(stored_json).new_name == 1


def test_csv_columns_are_unchanged():
    tables = [value for value in vars(formats).values() if isinstance(value, formats.Table)]
    assert {table.name: " ".join(table.columns) for table in tables} == CSV_COLUMNS
