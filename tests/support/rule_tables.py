"""Generates the rule tables of the docs from the catalog. `make reference` writes them."""

import re
from pathlib import Path

from cwac_mcp.results.formats import parse_wcag_criteria
from cwac_mcp.rules.catalog import CATALOG

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
MARKED_TABLE = re.compile(r"(<!-- rules: (\w+) -->\n).*?(?=<!-- end of rules -->)", re.DOTALL)


def format_rule_table(audit):
    lines = ["| Rule | Criteria | Impact | Fails when | Needs review when |", "|---|---|---|---|---|"]
    for rule in CATALOG.list_runnable_rules(audit):
        entry, criteria = CATALOG[rule.id], ", ".join(parse_wcag_criteria(rule.tags))
        lines.append(f"| `{rule.id}` | {criteria} | {rule.impact} | {entry.fails_when} | {entry.review_when} |")
    return "\n".join(lines)


def render_rule_tables(markdown):
    """Return `markdown` with the current table between each pair of markers."""
    return MARKED_TABLE.sub(lambda match: f"{match[1]}\n{format_rule_table(match[2])}\n\n", markdown)


def write_rule_tables():
    for path in DOCS_DIRECTORY.glob("*.md"):
        path.write_text(render_rule_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
