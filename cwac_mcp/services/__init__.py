"""The operations that the MCP server and the command line share, and the process that runs a scan."""
