"""Auditing one page on request: page states, `analyze`, the issue cache and the page report."""
