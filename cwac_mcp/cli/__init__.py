"""The command line. A command imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
import sys
from io import TextIOWrapper
lazy from importlib import metadata

import typer

from cwac_mcp.cli import admin_commands, page_commands, report_commands, scan_commands
from cwac_mcp.cli.common import EXIT_ERROR, initialize_settings
from cwac_mcp.model.interface_names import IS_COMMAND_LINE
lazy from cwac_mcp.model.errors import format_user_error


def build_app() -> typer.Typer:
    # Plain tracebacks only: rich ones can show local variables, which may be secrets.
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_run_root_command)
    for module in (scan_commands, report_commands, page_commands, admin_commands):
        app.add_typer(module.app)
    return app


def _run_root_command(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version.")
) -> None:
    """Scan websites for accessibility failures. With no command, serve MCP on stdio.

    Exit codes: 0 done; 1 findings at or above --fail-on; 2 invalid input, or a site could not be scanned.
    """
    if version:
        print(metadata.version("cwac-mcp"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        gc.disable()  # Importing FastMCP allocates many objects and little garbage.
        from cwac_mcp.server.app import serve_stdio

        gc.freeze()
        gc.enable()
        if sys.stdin.isatty():
            print("Serving MCP on stdio. For the commands, run: cwac-mcp --help", file=sys.stderr)
        serve_stdio(initialize_settings())
    elif context.invoked_subcommand != "serve":
        context.with_resource(IS_COMMAND_LINE.set(True))


def main() -> None:
    atexit.register(gc.freeze)  # The final garbage collection is a large part of a short command's time.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a page's characters.
    try:
        build_app()(prog_name="cwac-mcp")
    except Exception as error:
        if (message := format_user_error(error)) is None:
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            print(f"Error: {message}", file=sys.stderr)
        # Python's own code for a crash is 1, which a CI job would read as findings.
        sys.exit(EXIT_ERROR)
