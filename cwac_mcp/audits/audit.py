"""The declaration of an audit."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results.formats import ISSUE_COLUMNS, Table
lazy from cwac_mcp.browser.tab import Tab


@dataclass(frozen=True)
class Audit:
    table: Table
    """Its name is the plugin key."""
    audit_type: str
    run: Callable[[Tab, AuditOptions], Awaitable[AuditResult]]
    """Raises PageError if it cannot run. PageAuditor applies the standard, `selector` and `ignore` afterwards."""
    viewports: Literal["each", "widest", "320"] = "each"
    disturbs_page: bool = False
    """It presses keys, scrolls or restyles. It runs after every audit that does not, and undoes what it can."""

    @property
    def key(self) -> str:
        return self.table.name

    @property
    def reports_findings(self) -> bool:
        return self.table.columns == ISSUE_COLUMNS
