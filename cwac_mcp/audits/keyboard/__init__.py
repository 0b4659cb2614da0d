"""The keyboard audit, which operates a page with real key presses."""

from cwac_mcp.audits.audit import Audit
from cwac_mcp.audits.evidence import deduplicate_findings
from cwac_mcp.audits.focus.sandbox import STOPS, block_side_effects
from cwac_mcp.audits.focus.traversal import traverse_tab_order
from cwac_mcp.audits.keyboard import controls, dialogs, hover, order, reactions, visibility
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import AuditResult
from cwac_mcp.model.plan import AuditOptions
from cwac_mcp.results.formats import create_issue_table
from cwac_mcp.rules.catalog import CATALOG

TRAVERSAL_RULE_IDS = (
    *visibility.INDICATOR_RULE_IDS,
    *("focus-on-aria-hidden", "keyboard-trap", "focus-order", "focus-removed", "focus-changes-context"),
)
"""The rules that test only the stops that the traversal reaches."""
INTERACTION_RULE_IDS = (
    *dialogs.DIALOG_RULE_IDS,
    *hover.HOVER_RULE_IDS,
    *("focus-obscured", "skip-link-broken", "select-changes-context", "character-key-shortcut"),
)
"""The rules whose checks must be able to focus any part of the page."""


async def run_keyboard_audit(tab: Tab, options: AuditOptions) -> AuditResult:
    async with block_side_effects(tab, options) as page:
        has_modal = await tab.call(STOPS, "cwac.stops.openDialog", returns=int | None) is not None
        traversal = await traverse_tab_order(page, TRAVERSAL_RULE_IDS)
        page.findings += order.evaluate_tab_order(traversal.presses)
        await order.check_trap(page, traversal)
        await reactions.check_focus_reactions(page, traversal)
        await visibility.check_indicators(page, traversal)
        await controls.check_controls(page)
        message = "menus, dialogs and shortcuts were not tried"
        if has_modal:  # The page behind it is inert, so no rule can test that page.
            rule_ids = [rule.id for rule in CATALOG.list_runnable_rules(AUDIT.key)]
            page.add_skip_gap(f"{message}, as a modal dialog is open", *rule_ids)
        elif traversal.cycle:
            page.add_skip_gap(f"{message}, as focus is trapped in one part of the page", *INTERACTION_RULE_IDS)
        else:
            await visibility.check_sticky_bars(page)
            await controls.check_skip_links(page)
            await hover.check_hover(page)
            await dialogs.check_dialogs(page)
            await reactions.check_selects(page)
            await reactions.check_shortcuts(page)
        return await page.document.add_findings(AuditResult(gaps=page.gaps), deduplicate_findings(page.findings))


AUDIT = Audit(create_issue_table("keyboard_audit"), "KeyboardAudit", run_keyboard_audit, disturbs_page=True)
