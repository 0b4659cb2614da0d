"""What a reader of scan results must know about CWAC: its configuration file, its implied rules and its limits."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cwac_mcp.model.finding import Rule
from cwac_mcp.model.plan import ScanPlan
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.rule_record import write_rule_record
from cwac_mcp.rules.catalog import AXE_AUDIT_KEY, CATALOG, UNSTABLE_AXE_TAGS

LIMITS_NOTE = "CWAC does not test inside frames, and drops what axe could not decide."
NO_REVIEW_ITEMS_NOTE = "CWAC drops what axe could not decide. Scan with engine playwright to get those items."
# The checkout may have any version of axe-core, so the catalog cannot answer, and no Node is at hand to run it.
_AXE_RULE = re.compile(r'\{id:"([\w-]+)",((?:(?!\{id:").)*?\btags:\[(.*?)\][^{]*)')


@dataclass(frozen=True)
class ScanLayout:
    """The settings that determine which rows a scan's files should have."""

    viewport_sizes: dict[str, str] = field(default_factory=dict)
    """The `viewport_size` cell by viewport name. CWAC's focus audit can leave another height in a row's own cell."""
    audits: tuple[str, ...] = ()
    has_one_page_per_site: bool = False


def read_stored_config(results_directory: Path) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the `config.json` that CWAC wrote to `results_directory`, and the keys of its enabled plugins."""
    config = json.loads((results_directory / "config.json").read_bytes())
    return config, tuple(key for key, plugin in config["audit_plugins"].items() if plugin["enabled"])


def read_scan_layout(scan: Scan) -> ScanLayout:
    """Return the layout from the plan of `scan`, or from `config.json` in a directory that CWAC wrote."""
    if plan := scan.plan:
        sizes = {viewport.name: viewport.size_text for viewport in plan.viewports}
        return ScanLayout(sizes, plan.audits, plan.has_one_page_per_site)
    try:
        config, audits = read_stored_config(scan.results_dir)
        sizes = {
            name: str({"width": size["width"], "height": size["height"]})
            for name, size in config["viewport_sizes"].items()
        }
        return ScanLayout(sizes, audits, config["max_links_per_domain"] == 1)
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return ScanLayout()


@cache
def infer_rule(audit: str, help_url: str) -> Rule:
    """Return the rule of a reflow or focus indicator row with `help_url`. Those files have no rule or impact column."""
    focus_rule_id = "pause-stop-hide" if "pause-stop-hide" in help_url else "focus-visible"
    rule = CATALOG["reflow" if audit == formats.REFLOW.name else focus_rule_id].rule
    return replace(rule, impact="unrated", description=rule.help)


def decode_path(path: str) -> str:
    """Return the URL `path` without percent-encoding, which CWAC applies twice."""
    return unquote(unquote(path)) or "/"


def find_recheck_limit(target: str, audit: str) -> str | None:
    """Return why CWAC cannot recheck a finding that the Playwright engine's `audit` made at `target`, or None."""
    if formats.TARGET_SEPARATOR in target:
        return "CWAC does not test inside frames, and names elements in shadow roots in another way"
    return "CWAC tests focus for the first few key presses only" if audit == formats.FOCUS.name else None


def record_cwac_rules(scan_directory: Path, plan: ScanPlan, checkout_directory: Path) -> None:
    rules = {audit: rule_ids for audit in plan.audits if (rule_ids := CATALOG.list_implied_rule_ids(audit))}
    if AXE_AUDIT_KEY in plan.audits:
        source_path = checkout_directory / "node_modules" / "axe-core" / "axe.min.js"
        source = source_path.read_text(encoding="utf-8") if source_path.exists() else ""
        excluded_tags = UNSTABLE_AXE_TAGS if plan.options.best_practices else UNSTABLE_AXE_TAGS | {"best-practice"}
        rules[AXE_AUDIT_KEY] = [
            rule_id
            for rule_id, definition, tags in _AXE_RULE.findall(source)
            if "enabled:!1" not in definition and excluded_tags.isdisjoint(re.findall(r'"(.*?)"', tags))
        ]
    write_rule_record(scan_directory, rules)
