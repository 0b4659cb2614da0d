"""The MCP server."""

import os

# When it is imported, FastMCP reads `.env` in the working directory, which is the user's project and not ours.
os.environ["FASTMCP_ENV_FILE"] = os.devnull
