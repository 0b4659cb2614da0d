"""Shared by the audits that move focus: the page sandbox, the Tab traversal and focus screenshots."""
