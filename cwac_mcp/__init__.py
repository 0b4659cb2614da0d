"""Scan websites for accessibility faults, from an MCP client or the command line."""
