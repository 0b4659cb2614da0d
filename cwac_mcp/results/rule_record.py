"""`rules.json`, the record of the rules that a scan ran. Its CSV files name only the rules that found something."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from cwac_mcp.files import write_atomically
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import Ignore, ScanPlan, StoredModel
from cwac_mcp.results import formats
from cwac_mcp.rules.catalog import CATALOG

RULE_RECORD_FILE = "rules.json"


class RuleRecord(StoredModel):
    version: Literal[1] = Field(alias="version")
    audits: dict[str, list[str]] = Field(alias="audits")
    """The ids of the rules that ran, by plugin key."""


def read_rule_record(scan_directory: Path) -> RuleRecord | None:
    """Return the record in `scan_directory`, or None for a format 1 scan or a directory that CWAC wrote."""
    path = scan_directory / RULE_RECORD_FILE
    try:
        return RuleRecord.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        message = f"{path} is damaged, or from a later release. Restore it, or upgrade cwac-mcp."
        raise InvalidInputError(message) from None


def record_playwright_rules(scan_directory: Path, plan: ScanPlan) -> None:
    tags = set(plan.options.tags)
    rules = {
        audit: [
            rule.id
            for rule in CATALOG.list_runnable_rules(audit)
            if not tags.isdisjoint(rule.tags) and Ignore(rule=rule.id) not in plan.options.ignore
        ]
        for audit in plan.audits
    }
    write_rule_record(scan_directory, rules)


def write_rule_record(scan_directory: Path, rules: Mapping[str, Iterable[str]]) -> None:
    """Write `rules`, the rule ids by plugin key. A resumed scan keeps only the rules that every attempt ran."""
    if earlier := read_rule_record(scan_directory):
        rules = {audit: set(rule_ids) & set(earlier.audits.get(audit, ())) for audit, rule_ids in rules.items()}
    elif (scan_directory / formats.AUDIT_LOG.file_name).exists():
        return  # A release that kept no record audited the first pages, so readers go on inferring the rules.
    record = RuleRecord(version=1, audits={audit: sorted(rule_ids) for audit, rule_ids in rules.items()})
    write_atomically(scan_directory / RULE_RECORD_FILE, record.model_dump_json(indent=2).encode())
