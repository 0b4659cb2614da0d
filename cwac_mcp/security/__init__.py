"""Address policy, egress proxy, credentials and redaction. Nothing here imports Playwright."""
