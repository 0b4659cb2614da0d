"""The schema of each CSV file of a scan, and the row adapters of the model. Files are UTF-8 with a byte-order mark."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from cwac_mcp.model.finding import ElementLocation, Finding, FindingOutcome, Rating, Rule
from cwac_mcp.model.fingerprint import TRUNCATED_HTML_LENGTH
from cwac_mcp.model.reasons import CoverageGap, FailureCode, FailureReason, GapCode
from cwac_mcp.results.cells import replace_unwritable_characters

FORMAT_VERSION = 2
ENCODING = "utf-8-sig"
HTML_CELL_LENGTH = TRUNCATED_HTML_LENGTH

COMMITTED_FILE = "committed.json"
"""The committed length in bytes of each file, replaced atomically after each page. Bytes beyond those lengths, and
tables that it does not name, belong to a partly written page, and readers skip them."""

CRAWL_LOG_FILE = ".crawl.jsonl"
"""The Playwright engine's crawl events, from which a resume rebuilds each crawl."""

TARGET_SEPARATOR = " >> "
"""Joins the parts of a `target` that passes through a frame or a shadow host."""

_CRITERION_TAG = re.compile(r"wcag(\d)(\d)(\d+)")


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]

    @property
    def file_name(self) -> str:
        return f"{self.name}.csv"


PAGE_COLUMNS = ("organisation", "sector", "page_title", "base_url", "url", "viewport_size", "audit_id", "page_id")
_ISSUE_HEAD = (*PAGE_COLUMNS, "audit_type", "issue_id", "description", "target")
_ISSUE_TAIL = ("num_issues", "help", "helpUrl", "id", "impact", "html", "tags", "best-practice")
ISSUE_COLUMNS = (*_ISSUE_HEAD, *_ISSUE_TAIL)
RULE_COLUMNS = ("id", "impact", "help", "description", "helpUrl", "tags", "best-practice")
DETAIL_COLUMNS = ("html", "context", "evidence", "question")
"""The columns of ISSUE_DETAILS and NEEDS_REVIEW that the index stores for `parse_finding`. A file may lack some."""


def create_issue_table(audit: str) -> Table:
    """Return the table of an `audit` that reports findings: axe's 20 columns. A clean page has `num_issues` 0."""
    return Table(audit, ISSUE_COLUMNS)


AXE = create_issue_table("axe_core_audit")
AXE_TEMPLATE_AWARE = Table("axe_core_audit_template_aware", (*_ISSUE_HEAD, "num_pages", *_ISSUE_TAIL))
_READABILITY = ("flesch_kincaid_gl", "num_sentences", "words_per_sentence", "syllables_per_word", "smog_gl")
LANGUAGE = Table("language_audit", (*PAGE_COLUMNS, *_READABILITY, "helpUrl"))
REFLOW = Table("reflow_audit", (*PAGE_COLUMNS, "audit_type", "overflows", "num_issues", "overflow_amount_px"))
TITLE = Table("title_audit", PAGE_COLUMNS)
FOCUS = Table("focus_indicator_audit", (*PAGE_COLUMNS, "audit_type", "helpUrl", "description", "html", "num_issues"))
SCREENSHOT = Table("screenshot_audit", (*PAGE_COLUMNS, "audit_type", "screenshot"))
ELEMENT = Table("element_audit", (*PAGE_COLUMNS, "element_html"))

# CWAC's logs of a scan.
AUDIT_LOG = Table("audit_log", ("organisation", "base_url", "url", "sector"))
PAGES_SCANNED = Table("pages_scanned", ("organisation", "base_url", "number_of_pages", "sector"))
PROGRESS = Table("progress", ("time", "iteration", "total", "speed", "percent", "elapsed", "remaining"))
RESPONSE_CODES = Table("unexpected_response_codes", ("base_url", "parent_url", "url", "status_code"))
ANTI_BOT = Table("anti_bot", ("organisation", "domain", "url", "anti_bot_check", "viewport_size"))

# The tables that CWAC does not have.
PAGE_OUTCOMES = Table("page_outcomes", ("base_url", "url", "final_url", "outcome", "reason", "reason_code"))
NEEDS_REVIEW = Table("needs_review", (*ISSUE_COLUMNS, "audit", "question"))
"""The findings that need review. `num_issues` is always 0, and `audit` is the plugin key."""
ISSUE_DETAILS = Table("issue_details", ("audit", "audit_id", "issue_id", "target", "html", "context", "evidence"))
"""One row for each issue row of any audit, with what the 20 columns lack. `evidence` is JSON."""
COVERAGE_GAPS = Table(
    "coverage_gaps",
    ("base_url", "url", "viewport_size", "audit", "kind", "count", "reason", "scope", "rules", "target", "reason_code"),
)
"""On an audited page: `kind` is `untested` (a whole audit, a frame, findings past the limit) or `ignored`."""


def format_finding_cells(finding: Finding, site_url: str, viewport_size: str) -> dict[str, object]:
    """Return the cells of every table that hold `finding`. `site_url` and `viewport_size` go into its `issue_id`."""
    rule, element = finding.rule, finding.element
    return {
        "issue_id": compute_issue_id(site_url, rule.id, replace_unwritable_characters(element.html), viewport_size),
        "num_issues": int(finding.is_failure),
        "id": rule.id,
        "impact": rule.impact,
        "help": rule.help,
        "description": rule.description,
        "helpUrl": rule.help_url,
        "tags": list(rule.tags),
        "best-practice": "Yes" if "best-practice" in rule.tags else "No",
        "target": element.target,
        "html": element.html[:HTML_CELL_LENGTH],
        "context": element.context,
        "evidence": json.dumps(finding.evidence, ensure_ascii=False),
        "question": finding.question,
    }


def parse_finding(rule: Rule, outcome: FindingOutcome, target: str, cells: Mapping[str, str]) -> Finding:
    question = cells["question"] if outcome is FindingOutcome.NEEDS_REVIEW else None
    element = ElementLocation(target, cells["html"], cells["context"])
    return Finding(rule, element, parse_evidence(cells["evidence"]), question)


def parse_rule(cells: Mapping[str, str]) -> Rule:
    """Return the rule in the `cells` of RULE_COLUMNS. The caller validates its id and impact."""
    cells = {column: cell.strip() for column, cell in cells.items()}
    impact, tags = cast(Rating, cells["impact"].lower() or "unrated"), tuple(re.findall(r"[\w.-]+", cells["tags"]))
    return Rule(cells["id"], impact, cells["help"], cells["description"], cells["helpUrl"], tags)


def parse_evidence(cell: str) -> dict[str, Any]:
    """Return the JSON object in the `evidence` cell, or an empty one if `cell` holds none."""
    try:
        evidence = json.loads(cell) if cell else {}
        if "\\ud" in cell:  # JSON can encode a lone surrogate, which no reply or report can hold.
            evidence = json.loads(replace_unwritable_characters(json.dumps(evidence, ensure_ascii=False)))
    except ValueError:
        return {}
    return evidence if isinstance(evidence, dict) else {}


def parse_reason_cells(cells: Mapping[str, str]) -> FailureReason:
    """Return the reason in the `cells` of a row of `page_outcomes.csv`. A later release's code reads as UNKNOWN."""
    code = cells["reason_code"]
    return FailureReason(FailureCode(code) if code in FailureCode else FailureCode.UNKNOWN, cells["reason"])


def format_reason_cells(reason: FailureReason | None) -> dict[str, str]:
    return {"reason": reason.message if reason else "", "reason_code": reason.code if reason else ""}


def format_gap_cells(gap: CoverageGap) -> dict[str, str]:
    return {
        "kind": "ignored" if gap.code is GapCode.IGNORED else "untested",
        "reason": gap.message,
        "scope": gap.scope,
        "rules": " ".join(gap.rules),
        "target": gap.target,
        "reason_code": gap.code,
    }


def compute_issue_id(site_url: str, rule: str, html: str, viewport_size: str) -> str:
    """Return CWAC's id for a finding. `html` must not be truncated."""
    return hashlib.shake_256((site_url + rule + html + viewport_size).encode()).hexdigest(5)


def parse_wcag_criteria(tags: Iterable[str]) -> list[str]:
    """Return the criterion numbers in axe's `tags`, such as `1.4.10` for `wcag1410`."""
    return [".".join(match.groups()) for tag in tags if (match := _CRITERION_TAG.fullmatch(tag))]
