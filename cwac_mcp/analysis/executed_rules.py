"""Determines which rules a scan ran. Its CSV files name only the rules that found something."""

import re
import tomllib
from collections import defaultdict
from pathlib import Path

from cwac_mcp.analysis.index import ResultIndex
from cwac_mcp.model.plan import STANDARD_TAGS, AuditOptions, Ignore
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.rule_record import read_rule_record
from cwac_mcp.rules.catalog import CATALOG, RuleDefinition

FORMAT_1_AXE_MINOR_VERSION = 14


def find_executed_rules(index: ResultIndex) -> dict[str, str]:
    """Return the plugin key of each rule that the scan of `index` ran, by rule id."""
    record = read_rule_record(index.scan.results_dir)
    rules = defaultdict(list, record.audits if record else _infer_rules(index))
    # A finding proves that its rule ran, which is all that is known of a CWAC checkout's own plugins.
    recorded_audits = set(record.audits if record else ())
    for audit, rule_id in index.query("SELECT DISTINCT audit, rule FROM rules"):
        if audit not in recorded_audits:
            rules[audit].append(rule_id)
    return {rule_id: audit for audit, rule_ids in rules.items() for rule_id in rule_ids}


def _infer_rules(index: ResultIndex) -> dict[str, list[str]]:
    """Return the rules that a scan with no record certainly ran, by plugin key."""
    scan = index.scan
    known = tomllib.loads(Path(__file__).with_name("unrecorded_rules.toml").read_text(encoding="utf-8"))
    options = _get_options(scan)
    minor_version = _find_axe_minor_version(index) if scan.scan_mode == "cwac" else FORMAT_1_AXE_MINOR_VERSION
    rules = {
        audit: [
            rule_id
            for tag in options.tags
            for rule_id in rules_by_tag.get(tag, ())
            if known["first_axe_minor_version"].get(rule_id, 0) <= minor_version
            and Ignore(rule=rule_id) not in options.ignore
        ]
        for audit, rules_by_tag in known["audits"].items()
    }
    if scan.scan_mode == "cwac":
        rules |= {audit: CATALOG.list_implied_rule_ids(audit) for audit in (formats.REFLOW.name, formats.FOCUS.name)}
    return rules


def _find_axe_minor_version(index: ResultIndex) -> int:
    """Return the lowest axe-core 4.x that the findings' help URLs name, or 0 if none does."""
    matches = (re.search(r"/rules/axe/4\.(\d+)/", url) for (url,) in index.query("SELECT help_url FROM rules"))
    return min((int(match[1]) for match in matches if match), default=0)


def explain_unexecuted_rule(scan: Scan, definition: RuleDefinition) -> str:
    """Return why `scan` did not run the rule of `definition`, and how to run it."""
    options, tags = _get_options(scan), set(definition.rule.tags)
    if Ignore(rule=definition.rule.id) in options.ignore:
        return "The scan was told to ignore it."
    if definition.audit == formats.AXE.name and not definition.is_runnable:
        return "axe marks it as experimental or deprecated, so no scan runs it."
    if not definition.is_runnable or not tags.isdisjoint(options.tags):
        return "The scan's engine, or its version of axe-core, is not known to have it."
    if standard := next((name for name, members in STANDARD_TAGS.items() if not tags.isdisjoint(members)), None):
        return f"It is not part of {options.standard}. Scan with the standard {standard}."
    return "It is a best practice. Scan with best practices on."


def _get_options(scan: Scan) -> AuditOptions:
    return scan.plan.options if scan.plan else AuditOptions()
