"""Freezing fading text, so that its contrast is not evaluated in the middle of a fade."""

from cwac_mcp.audits.elements import ELEMENTS
from cwac_mcp.browser.isolated_world import Script
from cwac_mcp.browser.loading.loader import WAIT
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult

FADES = Script.from_sibling(__file__, "fades.js", ELEMENTS, WAIT)
CONTRAST_TAGS = frozenset({"wcag143", "wcag146"})
MAX_TARGETS = 300
MAX_WATCH_SECONDS = 6
"""Equal to MAX_WATCH_MS in fades.js."""


async def freeze_fading_text(tab: Tab, result: AuditResult) -> bool:
    """Freeze the fading text of `tab` at its highest contrast, and return whether `result` must be computed again.

    It runs after the audit, so that it costs nothing on a page with static text.
    """
    snapshot = tab.loader.snapshot
    if not tab.is_own or not (snapshot.has_loops or snapshot.has_timer or snapshot.has_endless_animation):
        return False
    targets = [finding.element.target for finding in result.findings if CONTRAST_TAGS.intersection(finding.rule.tags)]
    return await tab.call(FADES, "cwac.bringTextToRest", targets[:MAX_TARGETS], returns=bool)
