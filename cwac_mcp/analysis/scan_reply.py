"""What replies about a scan's results share: their common fields, findings, pagination and truncation of page text."""

import re
from typing import Any

from pydantic import BaseModel, Field

from cwac_mcp.analysis.records import ScanRecord
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.finding import Rating
from cwac_mcp.model.plan import ScanMode, ScanStatus
from cwac_mcp.replies import truncate_text
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.formats import parse_wcag_criteria


class ScanReply(BaseModel):
    scan_id: str
    scan_mode: ScanMode
    status: ScanStatus
    partial: bool = Field(description="True unless the scan is complete: the figures cover the pages done so far")
    notes: list[str] = Field(default_factory=list, description="What the reply leaves out, and how to get it")


def build_scan_fields(scan: Scan, *notes: str) -> dict[str, Any]:
    partial_note = f"These results are partial: the scan's status is {scan.status}." if scan.partial else ""
    return {
        "scan_id": scan.scan_id,
        "scan_mode": scan.scan_mode,
        "status": scan.status,
        "partial": scan.partial,
        "notes": [note for note in (partial_note, *notes) if note],
    }


def validate_pagination(limit: int, offset: int) -> None:
    if limit < 1 or offset < 0:
        raise InvalidInputError(
            f"limit must be 1 or more, and offset 0 or more. Got limit={limit} and offset={offset}."
        )


def truncate_strings[Model: BaseModel](model: Model, length: int = 300) -> Model:
    """Return a copy of `model` with every string, at any depth, truncated to `length`."""

    def truncate_value(value: object) -> object:
        if isinstance(value, BaseModel):
            return truncate_strings(value, length)
        if isinstance(value, list):
            return [truncate_value(item) for item in value]
        return truncate_text(value, length) if type(value) is str else value

    return model.model_copy(update={name: truncate_value(value) for name, value in model})


class Issue(BaseModel):
    """The names are those of CWAC's columns."""

    audit_type: str = Field(description="The audit's plugin key")
    issue_id: str = Field(description="Give it to remediate as issueId, with the scan_id")
    id: str = Field(description="The rule")
    impact: Rating
    help: str
    wcag: list[str]
    organisation: str
    base_url: str
    url: str
    page_title: str
    viewport_size: str
    target: str
    html: str
    message: str = Field(description="What is wrong or, for an item that needs review, the question to answer")
    helpUrl: str


def create_issue(record: ScanRecord) -> Issue:
    finding, row = record.finding, record.source
    return Issue(
        audit_type=row.audit,
        issue_id=row.issue_id,
        id=finding.rule.id,
        impact=finding.rule.impact,
        help=finding.rule.help,
        wcag=parse_wcag_criteria(finding.rule.tags),
        organisation=row.organisation,
        base_url=row.base_url,
        url=record.page.url,
        page_title=row.page_title,
        viewport_size=record.page.viewport.size_text,
        target=finding.element.target,
        html=finding.element.html,
        message=finding.message,
        helpUrl=finding.rule.help_url,
    )


def is_web_url(text: str) -> bool:
    """Return whether `text` is an http or https URL that is safe to use as a link."""
    return re.fullmatch(r"https?://[^\s<>\"]+", text) is not None
