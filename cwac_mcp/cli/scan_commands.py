"""The commands that start, resume, monitor, list, cancel and remove scans."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
lazy import anyio

from cwac_mcp.cli import common
from cwac_mcp.cli.terminal import print_reply
from cwac_mcp.model.errors import InvalidInputError
lazy from cwac_mcp.cli.scan_views import ScanMonitor, open_progress_display, show_scan_list, show_status
lazy from cwac_mcp.config.request import ResumeRequest, ScanRequest
lazy from cwac_mcp.demo import serve_demo

SiteLogins = Annotated[
    Path | None, typer.Option(help="A JSON list of sites, each with url and its own keys of --login.")
]
Baseline = Annotated[Path | None, typer.Option(help="Let only issues that are not in this file fail.")]
UpdateBaseline = Annotated[
    bool, typer.Option("--update-baseline", help="Write this scan's issues to the --baseline file.")
]
Wait = Annotated[bool, typer.Option(help="With --no-wait, print the scan's id and leave it running.")]

app = typer.Typer()


@app.command("scan")
def start_scan(
    context: typer.Context,
    urls: Annotated[list[str] | None, typer.Argument(help="Where each site starts, such as example.org.")] = None,
    sites_file: Annotated[
        str | None, typer.Option(help="A CSV, .xlsx or .ods file of organisation, url and sector, or a list of URLs.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Scan three small sites that come with cwac-mcp.")] = False,
    rescan_of: Annotated[str | None, typer.Option(help="Audit this scan's pages again, with its settings.")] = None,
    audit_name: Annotated[str | None, typer.Option("--audit-name", "--name", help="A name for the scan.")] = None,
    template: Annotated[str | None, typer.Option(help="default, quick, thorough or a JSON file's path.")] = None,
    plugins: Annotated[
        list[str] | None, typer.Option("--plugin", help="KEY turns an audit on, and KEY=off off. Repeat it for more.")
    ] = None,
    max_links_per_domain: Annotated[
        int | None,
        typer.Option("--max-links-per-domain", "--max-pages", help="Pages for each site; 50 by default, 0 for all."),
    ] = None,
    viewports: Annotated[
        list[str] | None, typer.Option("--viewport", help="1280x800 or NAME=1280x800. Repeat it for more.")
    ] = None,
    engine: Annotated[
        Literal["auto", "cwac", "playwright"], typer.Option(help="auto selects CWAC if it supports the request.")
    ] = "auto",
    standard: Annotated[str | None, typer.Option(help="wcag2a, wcag2aa, wcag21aa, wcag22aa or wcag22aaa.")] = None,
    best_practices: Annotated[bool | None, typer.Option(help="Also run rules that are not part of WCAG.")] = None,
    include: Annotated[list[str] | None, typer.Option(help="Crawl only URLs that match. Repeat it for more.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="Skip URLs that match. Repeat it for more.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A rule, a CSS selector or RULE@SELECTOR. Repeat it for more.")
    ] = None,
    allow_unsafe_urls: Annotated[
        list[str] | None,
        typer.Option("--allow-unsafe-url", help="Follow this URL although it looks as if it changes data."),
    ] = None,
    consent: common.ConsentOption = None,
    follow_robots_txt: Annotated[bool | None, typer.Option(help="On by default, except on loopback.")] = None,
    ignore_https_errors: Annotated[bool | None, typer.Option(help="Accept bad TLS certificates.")] = None,
    deadline_hours: Annotated[float | None, typer.Option(help="Stop after this long; 72 by default.")] = None,
    login: common.LoginOption = None,
    site_logins: SiteLogins = None,
    storage_state: common.StorageStateOption = None,
    fail_on: common.FailOnOption = None,
    baseline: Baseline = None,
    update_baseline: UpdateBaseline = False,
    wait: Wait = True,
    as_json: common.JsonFlag = False,
) -> None:
    """Scan sites, and print the summary and leaderboard."""
    if demo and (urls or sites_file or rescan_of or not wait):
        raise InvalidInputError("--demo serves its own sites, so it excludes other sites and --no-wait.")
    if not (demo or urls or sites_file or rescan_of or site_logins):
        raise InvalidInputError("There is nothing to scan. Give URLs, --sites-file, --rescan-of or --demo.")
    services, monitor = common.create_services(), ScanMonitor(wait, as_json, fail_on, baseline, update_baseline)
    with serve_demo() if demo else nullcontext(urls or []) as sites:
        # An option with the name of a request field sets that field. A repeatable option is () if it is absent.
        fields = ScanRequest.model_fields.keys() - {"storage_state"}
        request = {name: value for name, value in context.params.items() if name in fields and value != ()} | {
            **common.read_credentials(login, storage_state),
            "urls": [*sites, *_read_site_logins(site_logins)],
            "audit_name": audit_name or ("demo" if demo else None),
            "plugins": dict(map(_parse_plugin, plugins)) if plugins else None,
            "viewport_sizes": dict(map(_parse_viewport, viewports)) if viewports else None,
            "ignore": list(map(_parse_ignore_entry, ignore)) if ignore else None,
        }
        monitor.monitor_scan(services, services.scans.start_scan(ScanRequest.model_validate(request)))


@app.command("resume")
def resume_scan(
    scan_id: common.ScanIdArgument = "latest",
    login: common.LoginOption = None,
    site_logins: SiteLogins = None,
    storage_state: common.StorageStateOption = None,
    fail_on: common.FailOnOption = None,
    baseline: Baseline = None,
    update_baseline: UpdateBaseline = False,
    wait: Wait = True,
    as_json: common.JsonFlag = False,
) -> None:
    """Continue a scan that was cancelled or interrupted."""
    services, monitor = common.create_services(), ScanMonitor(wait, as_json, fail_on, baseline, update_baseline)
    request = common.read_credentials(login, storage_state) | {"scan_id": scan_id}
    request["urls"] = _read_site_logins(site_logins)
    monitor.monitor_scan(services, services.scans.resume_scan(ResumeRequest.model_validate(request)))


@app.command("status")
def print_status(
    scan_id: common.ScanIdArgument = "latest",
    wait: Annotated[
        float, typer.Option("--wait-seconds", "--wait", min=0, help="Wait up to this long for the scan to end.")
    ] = 0,
    as_json: common.JsonFlag = False,
) -> None:
    """Show a scan's status and progress."""
    scans = common.create_services().scans
    if wait:
        with open_progress_display() as show_progress:
            status = anyio.run(scans.wait_for_scan, scan_id, wait, show_progress)
    else:
        status = scans.get_status(scan_id)
    print_reply(status, as_json, show_status)


@app.command("list")
def list_scans(
    limit: Annotated[int, typer.Option(min=1, help="How many to list, at most.")] = 20,
    offset: common.OffsetOption = 0,
    as_json: common.JsonFlag = False,
) -> None:
    """List scans, newest first."""
    print_reply(common.create_services().scans.list_scans(limit, offset, within_reply=False), as_json, show_scan_list)


@app.command("cancel")
def cancel_scan(scan_id: common.ScanIdArgument, as_json: common.JsonFlag = False) -> None:
    """Stop a scan, and keep its results so far."""
    print_reply(anyio.run(common.create_services().scans.cancel_scan, scan_id), as_json, show_status)


@app.command("prune")
def prune_scans(
    older_than: Annotated[
        float | None, typer.Option(min=0, max=100_000, metavar="DAYS", help="Only scans that ended this long ago.")
    ] = None,
    keep: Annotated[int | None, typer.Option(min=0, metavar="COUNT", help="Keep this many of the newest.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove them without asking.")] = False,
    as_json: common.JsonFlag = False,
) -> None:
    """Remove old scans, with their results and reports."""
    if older_than is None and keep is None:
        raise InvalidInputError("Select the scans to remove with --older-than DAYS, --keep COUNT or both.")
    scans = common.create_services().scans
    entries = scans.select_old_scans(older_than or 0, keep or 0)
    if not as_json:
        print("\n".join(str(entry.directory.path) for entry in entries) or "No scan is old enough to remove.")
    can_prompt = entries and not as_json and sys.stdin.isatty()
    is_confirmed = yes or (can_prompt and typer.confirm(f"Permanently remove {len(entries):,}?"))
    removed = [entry.manifest.scan_id for entry in entries if is_confirmed and scans.remove_scan(entry)]
    if as_json:
        print(json.dumps({"chosen": [entry.manifest.scan_id for entry in entries], "removed": removed}, indent=2))
    elif entries:
        print(f"Scans removed: {len(removed):,}." if is_confirmed else "Nothing was removed. To confirm, add --yes.")


def _read_site_logins(path: Path | None) -> list[Any]:
    try:
        sites = json.loads(path.expanduser().read_bytes()) if path else []
    except ValueError as error:
        location = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InvalidInputError(f"--site-logins {path} is not valid UTF-8 JSON{location}.") from None
    return sites if isinstance(sites, list) else [sites]


def _parse_plugin(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    return key, value or "on"


def _parse_viewport(text: str) -> tuple[str, dict[str, int]]:
    name, _, size = text.rpartition("=")
    width, _, height = size.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise InvalidInputError(f"--viewport {text!r} is not a size. Give one such as 1280x800 or phone=390x844.")
    return name or size, {"width": int(width), "height": int(height)}


def _parse_ignore_entry(text: str) -> str | dict[str, str]:
    rule, separator, selector = text.partition("@")
    if not separator or not all(character.isalnum() or character == "-" for character in rule):
        return text
    return {"rule": rule, "selector": selector} if rule else {"selector": selector}
