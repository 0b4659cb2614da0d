"""The HTML and Markdown reports."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from cwac_mcp.analysis.coverage import SiteCoverage, format_count
from cwac_mcp.analysis.fixes import list_top_fixes
from cwac_mcp.analysis.index import ResultIndex
from cwac_mcp.analysis.leaderboards import GROUPINGS, Leaderboard, find_axe_leaderboard
from cwac_mcp.analysis.scan_reply import is_web_url
from cwac_mcp.analysis.summary import Summary
from cwac_mcp.model.plan import parse_viewport
from cwac_mcp.replies import truncate_text
from cwac_mcp.reports.files import open_report_file
from cwac_mcp.reports.screenshot_cache import FixScreenshot
from cwac_mcp.results import formats
from cwac_mcp.rules.catalog import CATALOG, CRITERIA

TEMPLATES = Path(__file__).with_name("templates")
MAX_LISTED_PAGES = 30_000
"""The limit for the whole report. Each site has an equal share, and lists its worst pages."""
MAX_FIXES_PER_SITE = 3
_COLOR_PAIR = re.compile(r"#[0-9a-f]{6} on #[0-9a-f]{6}")
STANDARDS = {
    "wcag2a": "WCAG 2.0 level A",
    "wcag2aa": "WCAG 2.0 level AA",
    "wcag21aa": "WCAG 2.1 level AA",
    "wcag22aa": "WCAG 2.2 level AA",
    "wcag22aaa": "WCAG 2.2 level AAA",
}


def write_html(
    path: Path,
    index: ResultIndex,
    summary: Summary,
    sites: list[SiteCoverage],
    boards: list[Leaderboard],
    screenshots: dict[str, FixScreenshot],
) -> Path:
    scan = index.scan
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    axe = find_axe_leaderboard(boards)
    others = [board for board in boards if board is not axe]
    site_fixes = defaultdict(list)
    for fix in list_top_fixes(index, MAX_FIXES_PER_SITE, per_site=True):
        site_fixes[fix.base_url, fix.organisation].append(fix)
    criteria = Counter[str]()
    for violation in summary.top_violations:
        # A rule of level A or AA may name an AAA criterion too, which the scan did not set out to test.
        numbers = [number for number in violation.wcag if number in CRITERIA] or violation.wcag or [""]
        criteria.update(dict.fromkeys(numbers, violation.count))
    return _render_template(
        path,
        "report.html.j2",
        scan=scan,
        summary=summary,
        standard=STANDARDS[scan.plan.options.standard if scan.plan else "wcag21aa"],
        audits=index.list_audits(),
        viewports=[size for (size,) in index.query("SELECT size FROM viewports")],
        criteria=criteria.most_common(),
        screenshots=screenshots,
        ranking=axe.rows if axe else [],
        groups={name: axe.compute_group_rows(name, sites) for name in GROUPINGS} if axe else {},
        others=[(board.audit, board.figures[0], _index_rows_by_site(board)) for board in others],
        sites=sorted(sites, key=lambda site: ((site.organisation or site.base_url).casefold(), site.base_url)),
        site_pages=_list_site_pages(index, max(MAX_LISTED_PAGES // max(len(sites), 1), 50)),
        site_fixes=site_fixes,
        reviews=index.query(
            """SELECT help, count(*) AS items, count(DISTINCT page) AS pages FROM reviews
               JOIN rules ON rules.id = reviews.rule GROUP BY rules.rule ORDER BY items DESC"""
        ).fetchall(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_markdown(path: Path, summary: Summary, boards: list[Leaderboard]) -> Path:
    axe = find_axe_leaderboard(boards)
    return _render_template(path, "report.md.j2", summary=summary, ranking=axe.rows if axe else [])


def _index_rows_by_site(board: Leaderboard) -> dict[tuple[str, str], dict[str, Any]]:
    return {(row["base_url"], row["organisation"]): row for row in board.rows}


def _list_site_pages(index: ResultIndex, limit: int) -> dict[int, dict[str, Any]]:
    """Return, by site id, the issue count, up to `limit` audited and unaudited pages, and the number omitted."""
    sites: defaultdict[int, dict[str, Any]] = defaultdict(
        lambda: {"issues": 0, "audited": [], "not_audited": [], "omitted_count": 0}
    )
    audited = index.query(
        """SELECT site, url, title, (SELECT count(*) FROM issues WHERE page = pages.id) AS issues,
                  id IN (SELECT page FROM gaps WHERE kind = 'untested') AS partly
           FROM pages ORDER BY issues DESC, url"""
    )
    not_audited = index.query("SELECT *, 0 AS issues FROM not_audited ORDER BY outcome, url")
    for name, rows in (("audited", audited), ("not_audited", not_audited)):
        for row in rows:
            site = sites[row["site"]]
            site["issues"] += row["issues"]
            if len(site[name]) < limit:
                site[name].append(row)
            else:
                site["omitted_count"] += 1
    return sites


def _render_template(path: Path, template: str, **values: object) -> Path:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "integer": "{:,}".format,
        "decimal": "{:,.2f}".format,
        "format_count": format_count,
        "truncate_text": truncate_text,
        "size": lambda text: parse_viewport(text).dimensions.replace("x", "\u00a0×\u00a0"),
        "audit_name": _format_audit_name,
        "base64": lambda data: base64.b64encode(data).decode(),
        "colors": lambda text: text.split(" on ") if _COLOR_PAIR.fullmatch(text) else [],
        "code_span": _format_code_span,
        "escape_markdown": _escape_markdown,
    }
    environment.tests["web_url"] = is_web_url
    environment.globals |= {"CRITERIA": CRITERIA, "CATALOG": CATALOG, "version": version("cwac-mcp")}
    with open_report_file(path) as file:
        file.writelines(environment.get_template(template).generate(values))
    return path


def _format_audit_name(key: str) -> str:
    return "axe-core" if key == formats.AXE.name else key.removesuffix("_audit").replace("_", " ")


def _format_code_span(text: str, length: int = 100) -> str:
    """Return `text` as a Markdown code span, in which it cannot form a link, image, mention or table cell."""
    text = truncate_text(" ".join(text.split()), length).replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if len(fence) > 1 else ""
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def _escape_markdown(text: str, length: int = 300) -> str:
    """Return Markdown that displays `text` literally. Text that could become a link or mention is a code span."""
    if re.search(r"@|://|www\.|#\d", text):
        return _format_code_span(text, length)
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", truncate_text(" ".join(text.split()), length))
