"""The names of tools and parameters in messages, spelled for the interface that the user is calling."""

from contextvars import ContextVar

IS_COMMAND_LINE = ContextVar("is_command_line", default=False)
"""True while a command runs. The server and the scan process use the names of the MCP tools."""

_COMMANDS = {
    "cwac_scan_status": "status",
    "cwac_list_scans": "list",
    "cwac_get_results": "results",
    "cwac_get_summary": "summary",
    "cwac_generate_report": "report",
}


def format_name(name: str) -> str:
    """Return the MCP tool or snake_case parameter `name`, or on the command line its command or flag."""
    if not IS_COMMAND_LINE.get():
        return name
    return f"`cwac-mcp {_COMMANDS[name]}`" if name in _COMMANDS else "--" + name.replace("_", "-")


def format_argument(parameter: str, value: object) -> str:
    """Return `parameter` with `value`, such as `offset=25` or `--offset 25`."""
    return f"{format_name(parameter)}{' ' if IS_COMMAND_LINE.get() else '='}{value}"
