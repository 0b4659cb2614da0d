"""The commands that read a scan's results."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args
lazy import json

import typer
lazy import anyio

from cwac_mcp.cli.common import JsonFlag, OffsetOption, ScanIdArgument, create_services
from cwac_mcp.cli.terminal import print_reply
from cwac_mcp.model.errors import InvalidInputError
lazy from cwac_mcp.analysis.listing import Filters
lazy from cwac_mcp.cli import report_views
lazy from cwac_mcp.services.report_service import DEFAULT_FORMATS, ReportFormat

app = typer.Typer()


@app.command("results")
def list_results(
    scan_id: ScanIdArgument = "latest",
    audit_type: Annotated[str | None, typer.Option("--audit-type", "--audit", help="Only this audit.")] = None,
    impact: Annotated[str | None, typer.Option(help="Only critical, serious, moderate, minor or unrated.")] = None,
    rule: Annotated[str | None, typer.Option(help="Only this rule, such as color-contrast.")] = None,
    url: Annotated[str | None, typer.Option(help="Only pages whose URL contains this text.")] = None,
    fix_id: Annotated[str | None, typer.Option(help="Only the issues that one of the top fixes clears.")] = None,
    needs_review: Annotated[bool, typer.Option("--needs-review", help="List the items that need review.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="At most this many rows.")] = 25,
    offset: OffsetOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """List a scan's issues, or an audit's measurements."""
    filters = Filters(
        audit_type=audit_type, impact=impact, rule=rule, url=url, fix_id=fix_id, needs_review=needs_review
    )
    reply = create_services().reports.list_results(scan_id, filters, limit, offset, within_reply=False)
    print_reply(reply, as_json, report_views.show_results)


@app.command("summary")
def print_summary(scan_id: ScanIdArgument = "latest", as_json: JsonFlag = False) -> None:
    """Show a scan's totals, what to fix first and what was not tested."""
    print_reply(create_services().reports.get_summary(scan_id), as_json, report_views.show_summary)


@app.command("report")
def generate_report(
    scan_id: ScanIdArgument = "latest",
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            "--formats",
            "-f",
            help="csv, html, markdown or sarif. Repeat it, or use commas. [default: csv,html]",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            file_okay=False,
            help="Copy the files into this directory. A report.sarif there keeps its results that were not rechecked.",
        ),
    ] = None,
    pictures: Annotated[bool, typer.Option(help="Reload up to ten pages for the HTML report's screenshots.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Write a scan's leaderboards and reports."""
    names: list[Any] = [name for text in formats or DEFAULT_FORMATS for name in text.lower().replace(",", " ").split()]
    if unknown := [name for name in names if name not in get_args(ReportFormat)]:
        raise InvalidInputError(f"--format {unknown[0]!r} is not one of {', '.join(get_args(ReportFormat))}.")
    reports = create_services().reports
    reply = anyio.run(lambda: reports.generate_report(scan_id, names, screenshots=pictures, output_directory=output))
    print_reply(reply, as_json, report_views.show_report)


@app.command("compare")
def compare_scans(
    before_scan_id: Annotated[str, typer.Argument(help="The earlier scan.")],
    after_scan_id: Annotated[str, typer.Argument(help="The later scan.")] = "latest",
    change: Annotated[
        Literal["new", "fixed", "unchanged", "not_rechecked"] | None, typer.Option(help="List only this kind.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of each kind to list.")] = 5,
    offset: OffsetOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show what is new, fixed, unchanged or not rechecked between two scans."""
    reports = create_services().reports
    reply = reports.compare_scans(before_scan_id, after_scan_id, change, limit, offset, within_reply=False)
    print_reply(reply, as_json, report_views.show_comparison)


@app.command("baseline")
def write_baseline(
    scan_id: ScanIdArgument,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The baseline file to write.")],
    as_json: JsonFlag = False,
) -> None:
    """Record a scan's issues as known, so that scan --baseline fails only for new ones."""
    update = create_services().reports.write_baseline(scan_id, file)
    reply = {"baseline": str(file.absolute()), "issues": update.entry_count, "not_rechecked": update.retained_count}
    print(json.dumps(reply, indent=2) if as_json else report_views.format_baseline_update(update, file))
