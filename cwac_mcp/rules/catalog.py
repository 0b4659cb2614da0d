"""The metadata and guidance of every rule, and WCAG 2.2's level A and AA criteria, read without a browser.

`definitions/<plugin key>.toml` declares an audit's rules. A table is named by the rule id, and holds `criteria`,
`impact`, `help`, `description` and the fields of RuleDefinition after `audit`.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cwac_mcp.model.finding import Rule

AXE_AUDIT_KEY = "axe_core_audit"
AXE_METADATA_PATH = Path(__file__).parents[1] / "vendor" / "axe-core" / "rules.json"
UNSTABLE_AXE_TAGS = frozenset({"experimental", "deprecated"})


class Criterion(NamedTuple):
    level_tag: str
    name: str

    @property
    def url(self) -> str:
        slug = re.sub(r"[(),]", "", self.name).lower().replace(" ", "-")
        return f"https://www.w3.org/WAI/WCAG22/Understanding/{slug}.html"


CRITERIA = {
    number: Criterion(**fields)
    for number, fields in tomllib.loads(Path(__file__).with_name("criteria.toml").read_text(encoding="utf-8")).items()
}


@dataclass(frozen=True)
class RuleDefinition:
    rule: Rule
    audit: str
    """The plugin key of the audit that reports the rule."""
    fix: str
    """What to do, in an imperative sentence or two."""
    why: str
    """Whom a failure affects, and how."""
    words: str | None = None
    """What the `text` parameter of `remediate` must say, if the fix needs new text."""
    fails_when: str = ""
    review_when: str = ""
    """Both are cells of the rule table in the docs."""
    is_runnable: bool = True
    """Whether a scan on the Playwright engine can run it."""
    is_implied: bool = False
    """Whether its audit's CSV file has no rule column, so that readers infer the rule."""
    equivalent_rule_id: str | None = None
    """For an implied rule, the rule that reports the same failure on an element."""


class RuleCatalog(Mapping[str, RuleDefinition]):
    """The definition of each rule, by rule id. The files are read on first use."""

    def __getitem__(self, rule_id: str) -> RuleDefinition:
        return self._definitions[rule_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)

    def list_runnable_rules(self, audit: str) -> list[Rule]:
        """Return the rules that `audit`, a plugin key, can run on the Playwright engine."""
        return [entry.rule for entry in self.values() if entry.audit == audit and entry.is_runnable]

    def list_implied_rule_ids(self, audit: str) -> list[str]:
        return [rule_id for rule_id, entry in self.items() if entry.audit == audit and entry.is_implied]

    @property
    def axe_version(self) -> str:
        return str(self._axe_metadata["version"])

    @cached_property
    def _axe_metadata(self) -> Any:
        return json.loads(AXE_METADATA_PATH.read_bytes())

    @cached_property
    def _definitions(self) -> dict[str, RuleDefinition]:
        paths = sorted(Path(__file__).with_name("definitions").glob("*.toml"))
        tables = {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in paths}
        axe_guidance = tables.pop(AXE_AUDIT_KEY)
        definitions = [_parse_axe_rule(fields, axe_guidance[fields["id"]]) for fields in self._axe_metadata["rules"]]
        for audit, rules in tables.items():
            definitions += [_parse_own_rule(audit, rule_id, fields) for rule_id, fields in rules.items()]
        return {definition.rule.id: definition for definition in definitions}


def _parse_axe_rule(fields: dict[str, Any], guidance: dict[str, Any]) -> RuleDefinition:
    rule = Rule(tags=tuple(fields.pop("tags")), **fields)
    return RuleDefinition(rule, AXE_AUDIT_KEY, **guidance, is_runnable=UNSTABLE_AXE_TAGS.isdisjoint(rule.tags))


def _parse_own_rule(audit: str, rule_id: str, fields: dict[str, Any]) -> RuleDefinition:
    """Return the definition for the TOML table `fields`. Its criteria give the tags, and the first the help URL."""
    numbers = fields.pop("criteria")
    level_tags = dict.fromkeys(CRITERIA[number].level_tag for number in numbers)
    tags = (*level_tags, *(f"wcag{number.replace('.', '')}" for number in numbers))
    metadata = {name: fields.pop(name) for name in ("impact", "help", "description")}
    return RuleDefinition(Rule(rule_id, **metadata, help_url=CRITERIA[numbers[0]].url, tags=tags), audit, **fields)


CATALOG = RuleCatalog()
