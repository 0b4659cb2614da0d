"""The axe-core audit."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.axe.run import run_axe
from cwac_mcp.results import formats

AUDIT = Audit(formats.AXE, "AxeCoreAudit", run_axe)
