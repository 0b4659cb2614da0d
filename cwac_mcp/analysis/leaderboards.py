"""Ranks sites, organisations and sectors, worst first. A site with no audited page is not ranked."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from statistics import fmean, mode
from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel

from cwac_mcp.analysis.coverage import SiteCoverage, compute_site_coverage
from cwac_mcp.analysis.index import ResultIndex, open_index
from cwac_mcp.analysis.records import group_records
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan

Grouping = Literal["organisation", "sector"]
GROUPINGS: tuple[Grouping, ...] = ("organisation", "sector")
_COVERAGE_COLUMNS = ("pages_not_audited", "coverage_percent", "provisional", "sector")


class LeaderboardRow(BaseModel):
    organisation: str
    base_url: str
    num_pages_scanned: int
    num_issues: int = Field(description="Distinct rule, HTML and viewport, without best practices, as CWAC counts")
    average_num_issues_per_page: float
    percentile: float
    num_occurrences: int = Field(description="Every repeat counts")
    occurrences_per_page: float = Field(description="Unlike the average, it does not fall as more pages are scanned")
    pages_not_audited: int
    coverage_percent: float
    provisional: bool = Field(description="The site was only partly scanned")
    sector: str


class AxeLeaderboard(RootModel[list[LeaderboardRow]]):
    pass


@dataclass(frozen=True)
class Leaderboard:
    """One audit's ranking. Figures are rounded only in `rows` and group rows, so that their means are exact."""

    audit: str
    columns: tuple[str, ...]
    figures: tuple[str, ...]
    """The columns that a group takes the mean of. The first sets the order."""
    unrounded_rows: list[dict[str, Any]]

    @property
    def rows(self) -> list[dict[str, Any]]:
        figure = self.figures[0]
        ordered = sorted(self.unrounded_rows, key=lambda row: (-row[figure], row["organisation"], row["base_url"]))
        return self._format_rows(ordered, self.columns)

    def get_group_columns(self, by: Grouping) -> tuple[str, ...]:
        columns = [name for name in self.columns if name not in ("organisation", "base_url", "sector")]
        return (by, "num_sites", *columns, "sites_not_ranked")

    def compute_group_rows(self, by: Grouping, sites: list[SiteCoverage]) -> list[dict[str, Any]]:
        """Return the rows grouped `by` a column. A figure is the mean over sites, so a large site weighs no more."""
        members = group_records(self.unrounded_rows, lambda row: _compute_group_key(row[by]))
        site_counts = Counter(_compute_group_key(getattr(site, by)) for site in sites)
        groups = []
        for key, rows in members.items():
            name = mode(sorted(row[by] for row in rows))
            group: dict[str, Any] = {by: name, "num_sites": len(rows), "sites_not_ranked": site_counts[key] - len(rows)}
            for column in self.columns:
                if column in self.figures:
                    group[column] = fmean(row[column] for row in rows)
                elif column.startswith(("num_", "pages_")):
                    group[column] = sum(row[column] for row in rows)
            group["coverage_percent"] = _compute_coverage_percent(
                group["num_pages_scanned"], group["pages_not_audited"]
            )
            group["provisional"] = group["sites_not_ranked"] > 0 or any(row["provisional"] for row in rows)
            groups.append(group)
        groups.sort(key=lambda group: (-group[self.figures[0]], group[by]))
        return self._format_rows(groups, self.get_group_columns(by))

    def _format_rows(self, rows: list[dict[str, Any]], columns: tuple[str, ...]) -> list[dict[str, Any]]:
        values = sorted(row[self.figures[0]] for row in rows)
        formatted_rows = []
        for row in rows:
            value = row[self.figures[0]]
            mean_rank = (bisect_left(values, value) + 1 + bisect_right(values, value)) / 2
            cells = row | {"percentile": 100 * mean_rank / len(values)}
            formatted_rows.append(
                {name: round(cells[name], 2) if isinstance(cells[name], float) else cells[name] for name in columns}
            )
        return formatted_rows


def compute_axe_leaderboard(scan: Scan) -> list[LeaderboardRow]:
    def compute_rows() -> AxeLeaderboard:
        board = _compute_leaderboard(index, formats.AXE.name, compute_site_coverage(index))
        return AxeLeaderboard.model_validate(board.rows)

    with open_index(scan) as index:
        return index.get_or_compute(AxeLeaderboard, compute_rows).root


def compute_leaderboards(index: ResultIndex, sites: list[SiteCoverage]) -> list[Leaderboard]:
    """Return a leaderboard of `sites` for each audit in `index` that has a figure to rank by."""
    ranked = {*index.list_audits(with_issues=True), formats.LANGUAGE.name}
    return [_compute_leaderboard(index, audit, sites) for audit in index.list_audits() if audit in ranked]


def find_axe_leaderboard(boards: list[Leaderboard]) -> Leaderboard | None:
    return next((board for board in boards if board.audit == formats.AXE.name), None)


def _compute_leaderboard(index: ResultIndex, audit: str, sites: list[SiteCoverage]) -> Leaderboard:
    scanned = (
        "SELECT site, count(DISTINCT page) FROM checks JOIN pages ON pages.id = page WHERE audit = ? GROUP BY site"
    )
    pages = dict(index.query(scanned, audit).fetchall())
    rows = {site.site: _format_site_cells(site, pages[site.site], audit) for site in sites if site.site in pages}
    if audit in (formats.REFLOW.name, formats.LANGUAGE.name):
        figure = "overflow_amount_px" if audit == formats.REFLOW.name else "smog_grade_level"
        means = index.query(
            """SELECT site, avg(figure) FROM measurements JOIN pages ON pages.id = page
               WHERE audit = ? AND figure IS NOT NULL GROUP BY site""",
            audit,
        )
        columns = ("organisation", "base_url", figure, "num_pages_scanned", *_COVERAGE_COLUMNS)
        return Leaderboard(audit, columns, (figure,), [rows[site] | {figure: mean} for site, mean in means])

    counts = {
        site: (distinct, occurrences)
        for site, distinct, occurrences in index.query(
            """SELECT site, count(DISTINCT repeat), count(*) FROM issues JOIN pages ON pages.id = page
               WHERE rule IN (SELECT id FROM rules WHERE audit = ? AND NOT best_practice) GROUP BY site""",
            audit,
        )
    }
    for site, row in rows.items():
        distinct, occurrences = counts.get(site, (0, 0))
        if audit == formats.FOCUS.name:
            row |= {"num_issues": occurrences, "average_count": occurrences / pages[site]}
        else:
            row |= {"num_issues": distinct, "average_num_issues_per_page": distinct / pages[site]}
            row |= {"num_occurrences": occurrences, "occurrences_per_page": occurrences / pages[site]}
    if audit == formats.FOCUS.name:
        focus = ("organisation", "base_url", "num_issues", "num_pages_scanned", "average_count", *_COVERAGE_COLUMNS)
        return Leaderboard(audit, focus, ("average_count",), list(rows.values()))
    figures = ("average_num_issues_per_page", "occurrences_per_page")
    return Leaderboard(audit, tuple(LeaderboardRow.model_fields), figures, list(rows.values()))


def _format_site_cells(site: SiteCoverage, pages: int, audit: str) -> dict[str, Any]:
    # A page with too little English has no reading grade, and that is no gap.
    without_rows = 0 if audit == formats.LANGUAGE.name else site.pages_audited - pages
    missed = site.pages_missed + without_rows
    return {
        "organisation": site.organisation,
        "base_url": site.base_url,
        "sector": site.sector,
        "num_pages_scanned": pages,
        "pages_not_audited": missed,
        "coverage_percent": _compute_coverage_percent(pages, missed),
        "provisional": site.state != "scanned",
    }


def _compute_group_key(name: str) -> str:
    """Return `name` normalized, since a site list may spell one sector in several ways."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _compute_coverage_percent(scanned: int, missed: int) -> float:
    return 100 * scanned / (scanned + missed)
