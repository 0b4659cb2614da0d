"""The `doctor` and `serve` commands."""

from pathlib import Path
from typing import Annotated

import typer
lazy import anyio

from cwac_mcp.cli.common import EXIT_ERROR, JsonFlag, initialize_settings
from cwac_mcp.cli.terminal import create_console, print_reply
lazy from cwac_mcp.server.app import serve_stdio
lazy from cwac_mcp.server.http import HttpOptions, serve_http
lazy from cwac_mcp.services.diagnostics import Diagnosis, install_browsers, run_diagnostics

STATE_STYLES = {"ok": "green", "unused": "dim", "fault": "bold red"}

app = typer.Typer()


@app.command("doctor")
def run_doctor(
    install_browser: Annotated[
        bool,
        typer.Option(
            "--install-browser",
            help="Install a browser unless one works, and check nothing else: Playwright's download, or the system's "
            "package where that cannot be reached.",
        ),
    ] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Check or install a headed browser too, for axe_browser_start.")
    ] = False,
    url: Annotated[
        str | None, typer.Option(help="Also request this URL, to test the proxy's credentials and the private CA.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the browser, axe-core, CWAC, the output directory, the cluster, the proxy and the private CA."""
    settings = initialize_settings()
    if install_browser:
        diagnosis = anyio.run(install_browsers, settings, full, create_console(stderr=True).print)
    else:
        diagnosis = anyio.run(run_diagnostics, settings, full, url)
    print_reply(diagnosis, as_json, _show_diagnosis)
    if not diagnosis.ok:
        raise typer.Exit(EXIT_ERROR)


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    console = create_console()
    for check in diagnosis.checks:
        console.print(f"{check.state:<8}", style=STATE_STYLES[check.state], end="")
        console.print(f"{check.name:<15}{check.detail}", soft_wrap=True)


@app.command("serve")
def serve_mcp(
    http: Annotated[bool, typer.Option("--http", help="Serve Streamable HTTP at /mcp. Needs CWAC_MCP_TOKEN.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 selects a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name by which callers reach this server. Repeat it for more.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(help="An Origin header to accept, besides the server's own. Repeat it for more.")
    ] = None,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Let callers scan private and loopback addresses.")
    ] = False,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's key, unless it is in that file.")] = None,
) -> None:
    """Serve MCP: on stdio, or with --http to a team."""
    if tls_key and not tls_cert:
        raise typer.BadParameter("--tls-key needs --tls-cert.")
    if http:
        options = HttpOptions(host, port, allow_host or (), allow_origin or (), allow_private, tls_cert, tls_key)
        serve_http(initialize_settings(), options)
    elif allow_host or allow_origin or allow_private or tls_cert or (host, port) != ("127.0.0.1", 8000):
        raise typer.BadParameter("These options are for the HTTP server. Add --http.")
    else:
        serve_stdio(initialize_settings())
