"""The `analyze` command."""

from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from cwac_mcp.cli import common
from cwac_mcp.cli.terminal import print_lines, print_reply
lazy from cwac_mcp.config.request import AnalyzeRequest
lazy from cwac_mcp.pages.page_report import IMPACTS, PageReport

MAX_ELEMENTS_PER_RULE = 5

app = typer.Typer()


@app.command("analyze")
def analyze_page(
    url: Annotated[str | None, typer.Argument(help="The page, such as localhost:3000.")] = None,
    width: Annotated[int | None, typer.Option("--width", "--viewport-width", help="1280 by default.")] = None,
    height: Annotated[int | None, typer.Option("--height", "--viewport-height", help="800 by default.")] = None,
    selector: Annotated[str | None, typer.Option(help="Audit only what is on and inside this CSS selector.")] = None,
    template: Annotated[str | None, typer.Option(help="A template's name or path.")] = None,
    standard: Annotated[str | None, typer.Option(help="wcag22aa, unless the template sets one.")] = None,
    best_practices: Annotated[bool | None, typer.Option(help="Also run axe's best-practice rules.")] = None,
    thorough: Annotated[
        bool | None, typer.Option(help="Also run the keyboard, zoom, contrast and content audits.")
    ] = None,
    consent: common.ConsentOption = None,
    login: common.LoginOption = None,
    storage_state: common.StorageStateOption = None,
    screenshot: Annotated[Path | None, typer.Option(help="Save a PNG here, with the failures outlined.")] = None,
    cdp_endpoint: Annotated[str | None, typer.Option(help="Audit the open tab of the browser at this address.")] = None,
    fail_on: common.FailOnOption = None,
    as_json: common.JsonFlag = False,
) -> None:
    """Audit one page."""
    request = AnalyzeRequest.model_validate(
        {
            "url": url,
            "viewportWidth": width,
            "viewportHeight": height,
            "selector": selector,
            "template": template,
            "standard": standard,
            "bestPractices": best_practices,
            "thorough": thorough,
            "consent": consent,
            "screenshot": screenshot is not None,
            "cdpEndpoint": cdp_endpoint,
            **common.read_credentials(login, storage_state),
        }
    )
    analysis = asyncio.run(common.create_services().pages.analyze_page_once(request))
    print_reply(analysis.report, as_json, _show_page_report)
    if screenshot and analysis.screenshot:
        screenshot.expanduser().write_bytes(analysis.screenshot)
    if fail_on and analysis.is_incomplete:
        print_lines("Incomplete: the page or an audit was not fully tested. 'Not tested' says why.", stderr=True)
        raise typer.Exit(common.EXIT_ERROR)
    if fail_on and any(IMPACTS.index(issue.impact) <= IMPACTS.index(fail_on) for issue in analysis.report.issues):
        raise typer.Exit(common.EXIT_FINDINGS)


def _show_page_report(report: PageReport) -> None:
    print_lines(f"{report.testUrl} ({report.standard}, {report.engine}, axe {report.axeVersion})")
    for issue in report.issues:
        criteria = f"WCAG {', '.join(issue.wcag)}" if issue.wcag else "best practice"
        print_lines("", f"{issue.impact}: {issue.title} ({issue.ruleId}, {criteria})")
        for element in issue.elements[:MAX_ELEMENTS_PER_RULE]:
            print_lines(element.selector, indent=2)
            print_lines(" ".join(element.html.split())[:160], indent=4)
        if issue.elementsAffected > MAX_ELEMENTS_PER_RULE:
            print_lines(f"and {issue.elementsAffected - MAX_ELEMENTS_PER_RULE:,} more, which --json lists", indent=2)
    counts = ", ".join(f"{count:,} {impact}" for impact, count in report.totals if count and impact != "total")
    print_lines(
        "",
        f"Issues: {report.totals.total:,}" + (f" ({counts})" if counts else ""),
        *(f"To review: {issue.title} ({issue.ruleId}): {issue.elementsAffected:,}" for issue in report.needsReview),
        *(f"Not tested: {gap}" for gap in report.notTested or ()),
        *([f"Ignored by the template: {report.ignored:,}"] if report.ignored else []),
        *([report.note] if report.note else []),
    )
