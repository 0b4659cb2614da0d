"""Ranks a scan's root causes by the weight of the issues that one edit would clear."""

from pydantic import BaseModel, Field

from cwac_mcp.analysis.causes import PAGE_TEMPLATE
from cwac_mcp.analysis.index import ResultIndex
from cwac_mcp.analysis.records import ScanFindings
from cwac_mcp.analysis.scan_reply import create_issue
from cwac_mcp.model.finding import Rating
from cwac_mcp.rules.catalog import CATALOG


class Example(BaseModel):
    issueId: str = Field(description="Give it to remediate, with the scan_id")
    url: str
    viewport_size: str
    target: str
    html: str
    message: str


class Fix(BaseModel):
    fix_id: str = Field(description="Give it to cwac_get_results as fix_id to list the issues")
    rule: str
    audit_type: str
    impact: Rating
    help: str
    wcag: list[str]
    what_to_change: str
    where: str = Field(description="The component or the pair of colours, as the site's pages name it")
    organisation: str
    base_url: str
    issues: int = Field(description="How many it clears")
    pages: int
    example: Example
    helpUrl: str

    @property
    def is_page_level(self) -> bool:
        """Whether the failure belongs to the whole page rather than to one element."""
        return self.where == PAGE_TEMPLATE or not self.example.html


def list_top_fixes(index: ResultIndex, limit: int, *, per_site: bool = False) -> list[Fix]:
    """Return the `limit` heaviest fixes of the scan, or of each site if `per_site`. Page count breaks ties."""
    groups = index.query(
        f"""WITH ranked AS (
              SELECT *, row_number() OVER (PARTITION BY {"site" if per_site else "NULL"}
                                           ORDER BY weight DESC, pages DESC, fix_id) AS rank
              FROM cause_totals JOIN causes ON causes.id = cause)
            SELECT * FROM ranked WHERE rank <= ? ORDER BY rank""",
        limit,
    ).fetchall()
    findings, fixes = ScanFindings(index), []
    for group in groups:
        [issue] = map(create_issue, findings.select("found.rowid = ?", group["example"]))
        fixes.append(
            Fix(
                **issue.model_dump(),
                fix_id=group["fix_id"],
                rule=issue.id,
                what_to_change=get_fix_advice(issue.id) or issue.help,
                where=group["name"],
                issues=group["issues"],
                pages=group["pages"],
                example=Example(**issue.model_dump(), issueId=issue.issue_id),
            )
        )
    return fixes


def get_fix_advice(rule_id: str) -> str:
    return CATALOG[rule_id].fix if rule_id in CATALOG else ""
