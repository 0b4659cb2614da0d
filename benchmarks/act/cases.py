"""The examples of every ACT rule that maps to a level A or AA criterion, from a checkout of w3c/wcag-act-rules."""

import json
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.offline import serve_directory
from cwac_mcp.rules.catalog import CRITERIA

ASSETS = "content-assets/wcag-act-rules"


@dataclass(frozen=True)
class Case:
    rule: str
    rule_name: str
    title: str
    criteria: frozenset[str]
    fails: bool
    """False for a passing or an inapplicable example."""
    path: str
    """Relative to the origin that `serve_cases` yields."""


def find_act_checkout() -> Path | None:
    return Path(os.environ["ACT_PATH"]).expanduser() if os.environ.get("ACT_PATH") else None


def load_cases(checkout: Path) -> list[Case]:
    cases = []
    for entry in json.loads((checkout / ASSETS / "testcases.json").read_bytes())["testcases"]:
        required = (entry["ruleAccessibilityRequirements"] or {}).items()
        criteria = {key.partition(":")[2] for key, mapping in required if mapping.get("forConformance")} & set(CRITERIA)
        if criteria:
            cases.append(
                Case(
                    entry["ruleId"],
                    entry["ruleName"],
                    entry["testcaseTitle"],
                    frozenset(criteria),
                    entry["expected"] == "failed",
                    f"/WAI/{ASSETS}/{entry['relativePath']}",
                )
            )
    return cases


def serve_cases(checkout: Path) -> AbstractContextManager[str]:
    """Serve the examples and their assets at the paths that they have on the W3C's site, and yield the origin."""
    return serve_directory(checkout, prefix="/WAI")
