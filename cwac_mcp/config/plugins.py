"""The registration of every audit. It names modules, so that checking a request imports none of them."""

PLUGIN_MODULES = {
    "axe_core_audit": "axe",
    "language_audit": "language",
    "reflow_audit": "reflow",
    "title_audit": "title",
    "screenshot_audit": "screenshot",
    "element_audit": "element_search",
    "contrast_audit": "contrast",
    "focus_indicator_audit": "focus_indicator",
    "keyboard_audit": "keyboard",
    "content_audit": "content",
    "zoom_audit": "zoom",
}
"""The module in `cwac_mcp.audits` that defines `AUDIT` for each plugin key, in the order that the audits run."""
