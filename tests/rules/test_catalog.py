import re
import subprocess
import sys
from pathlib import Path

from cwac_mcp import audits
from cwac_mcp.audits.elements import ELEMENTS
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.rules.catalog import AXE_AUDIT_KEY, CATALOG
from tests.support.rule_tables import DOCS_DIRECTORY, MARKED_TABLE, render_rule_tables


def test_criteria_give_tags_and_help_url():
    rule = CATALOG["focus-removed"].rule
    assert rule.tags == ("wcag2a", "wcag2aa", "wcag211", "wcag247", "wcag321")
    assert rule.help_url == "https://www.w3.org/WAI/WCAG22/Understanding/keyboard.html"


def test_each_definition_is_complete():
    for entry in CATALOG.values():
        assert entry.audit in AUDITS
        assert entry.rule.impact in ("critical", "serious", "moderate", "minor")
        assert all([entry.rule.help, entry.rule.description, entry.fix, entry.why])
        assert entry.equivalent_rule_id in (None, *CATALOG)
    axe_reasons = [entry.why for entry in CATALOG.values() if entry.audit == AXE_AUDIT_KEY]
    assert len(set(axe_reasons)) == len(axe_reasons)


def test_each_plugin_key_is_its_audits_key():
    assert [audit.key for audit in AUDITS.values()] == list(AUDITS)


def test_own_rule_ids_match_those_in_the_audits_source():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(audits.__file__).parent.rglob("*.py"))
    own_rule_ids = {rule.id for key in AUDITS.keys() - {AXE_AUDIT_KEY} for rule in CATALOG.list_runnable_rules(key)}
    assert {rule_id for rule_id in own_rule_ids if f'"{rule_id}"' not in source} == set()
    assert set(re.findall(r'PendingFinding\(\s*"(.*?)"', source)) <= own_rule_ids


def test_runnable_rules_exclude_unstable_and_cwac_only_rules():
    axe_rule_ids = {rule.id for rule in CATALOG.list_runnable_rules(AXE_AUDIT_KEY)}
    assert axe_rule_ids & {"image-alt", "target-size", "duplicate-id", "p-as-heading"} == {"image-alt", "target-size"}
    assert [rule.id for rule in CATALOG.list_runnable_rules("focus_indicator_audit")] == ["focus-visible"]
    assert CATALOG.list_implied_rule_ids("focus_indicator_audit") == ["focus-visible", "pause-stop-hide"]


async def test_generated_axe_metadata_equals_the_browsers(chromium):
    async with chromium.open_session(SessionSpec(site_url="http://127.0.0.1/")) as session, session.borrow_tab() as tab:
        version, rules = await tab.call(ELEMENTS, "(() => [axe.version, axe.getRules()])", returns=tuple[str, list])
    catalog_rules = [entry.rule for entry in CATALOG.values() if entry.audit == AXE_AUDIT_KEY]
    assert version == CATALOG.axe_version
    assert [(rule.id, rule.help, rule.description, rule.help_url, list(rule.tags)) for rule in catalog_rules] == [
        tuple(rule[key] for key in ("ruleId", "help", "description", "helpUrl", "tags")) for rule in rules
    ]


def test_catalog_imports_no_browser_or_audit():
    code = "import sys; from cwac_mcp.rules.catalog import CATALOG; len(CATALOG); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"playwright", "cwac_mcp.browser", "cwac_mcp.audits"}.isdisjoint(modules)


def test_rule_tables_in_docs_are_current():
    pages = [path.read_text(encoding="utf-8") for path in DOCS_DIRECTORY.glob("*.md")]
    assert list(map(render_rule_tables, pages)) == pages, "Run: make reference"
    documented_audits = {audit for page in pages for _, audit in MARKED_TABLE.findall(page)}
    assert documented_audits >= {entry.audit for entry in CATALOG.values() if entry.fails_when or entry.review_when}
