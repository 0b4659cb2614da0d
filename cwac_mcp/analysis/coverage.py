"""Computes what a scan tested and what it did not, by site and in total."""

from collections import Counter, defaultdict
from typing import Literal

from pydantic import BaseModel, Field

from cwac_mcp.analysis.index import ResultIndex
from cwac_mcp.model.reasons import INCOMPLETE_SCOPES, GapScope
from cwac_mcp.replies import truncate_text

INCOMPLETE_GAPS = f"gaps JOIN pages ON pages.id = page WHERE scope IN {tuple(map(str, INCOMPLETE_SCOPES))}"
"""SQL after FROM: the gaps that leave a whole page or audit untested."""
_GAP_DESCRIPTIONS = {GapScope.PAGE: "content was missing or covered on", GapScope.AUDIT: "an audit did not run on"}


class SiteCoverage(BaseModel):
    site: int = Field(exclude=True, default=0)
    organisation: str
    sector: str
    base_url: str
    state: Literal["scanned", "provisional", "not_scanned"]
    reason: str = Field(description="Why the site is provisional or was not scanned")
    pages_audited: int
    pages_missed: int = Field(description="Pages that failed or were blocked, leaving out dead and restricted links")


class NotTested(BaseModel):
    outcome: str = Field(description="failed, blocked or skipped for a whole page; untested for a part of one")
    audit: str | None = None
    reason: str
    pages: int
    example_url: str


class Coverage(BaseModel):
    sites: int
    sites_not_scanned: int
    sites_provisional: int
    pages_audited: int
    pages_partly_tested: int = Field(description="Audited pages where an audit, a viewport or a frame was not tested")
    pages_failed: int
    pages_blocked: int
    pages_skipped: int
    issues_ignored: int
    needs_review: int | None = Field(description="Items for a person to decide. Null if the engine drops them")
    pages_by_audit: dict[str, int]
    not_tested: list[NotTested] = Field(description="By reason, the commonest first")
    incomplete_sites: list[SiteCoverage] = Field(description="Those not scanned, then the provisional ones")


def compute_site_coverage(index: ResultIndex) -> list[SiteCoverage]:
    audited = dict(index.query("SELECT site, count(*) FROM pages GROUP BY site").fetchall())
    gap_counts = {
        (site, scope): page_count
        for site, scope, page_count in index.query(
            f"SELECT site, scope, count(DISTINCT page) FROM {INCOMPLETE_GAPS} GROUP BY site, scope"
        )
    }
    finished = {site for (site,) in index.query("SELECT site FROM finished_sites")}
    missing_counts: Counter[int] = Counter()
    reasons: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for site, reason, is_missing in index.query("SELECT site, reason, is_missing FROM not_audited"):
        missing_counts[site] += is_missing
        if is_missing or site not in audited:
            reasons[site][reason] += 1

    sites = []
    for site, base_url, organisation, sector in index.query("SELECT * FROM sites"):
        is_unfinished = index.scan.partial and site not in finished
        top_reason = "".join(truncate_text(reason, 200) for reason, _ in reasons[site].most_common(1))
        if site not in audited:
            explanations = [
                top_reason or ("the scan did not reach it" if is_unfinished else "no page of it was audited")
            ]
        else:
            explanations = ["the scan did not finish it"] if is_unfinished else []
            if missing_counts[site]:
                explanations.append(f"{format_count(missing_counts[site], 'page')} could not be audited ({top_reason})")
            explanations += [
                f"{description} {format_count(gap_counts[site, scope], 'page')}"
                for scope, description in _GAP_DESCRIPTIONS.items()
                if (site, scope) in gap_counts
            ]
        sites.append(
            SiteCoverage(
                site=site,
                organisation=organisation,
                sector=sector,
                base_url=base_url,
                state="not_scanned" if site not in audited else "provisional" if explanations else "scanned",
                reason="; ".join(explanations),
                pages_audited=audited.get(site, 0),
                pages_missed=missing_counts[site],
            )
        )
    return sites


def compute_coverage(index: ResultIndex) -> Coverage:
    sites = compute_site_coverage(index)
    states = Counter(site.state for site in sites)
    outcomes = Counter(dict(index.query("SELECT outcome, count(*) FROM not_audited GROUP BY outcome").fetchall()))
    reasons = index.query(
        """SELECT outcome, NULL AS audit, reason, count(*) AS pages, min(url) AS example_url FROM not_audited
           GROUP BY outcome, reason
           UNION ALL
           SELECT kind, audit, reason, count(DISTINCT page), min(url) FROM gaps JOIN pages ON pages.id = page
           WHERE kind = 'untested' GROUP BY audit, reason"""
    )
    not_tested = sorted(
        (NotTested(**row) for row in reasons), key=lambda item: (item.outcome == "skipped", -item.pages)
    )
    return Coverage(
        sites=len(sites),
        sites_not_scanned=states["not_scanned"],
        sites_provisional=states["provisional"],
        pages_audited=sum(site.pages_audited for site in sites),
        pages_partly_tested=index.query_value("SELECT count(DISTINCT page) FROM gaps WHERE kind = 'untested'"),
        pages_failed=outcomes["failed"],
        pages_blocked=outcomes["blocked"],
        pages_skipped=outcomes["skipped"],
        issues_ignored=index.query_value("SELECT total(count) FROM gaps WHERE kind = 'ignored'"),
        needs_review=index.query_value("SELECT count(*) FROM reviews")
        if index.scan.scan_mode == "playwright"
        else None,
        pages_by_audit=dict(index.query("SELECT audit, count(DISTINCT page) FROM checks GROUP BY audit").fetchall()),
        not_tested=not_tested,
        incomplete_sites=sorted((site for site in sites if site.state != "scanned"), key=lambda site: site.state),
    )


def format_count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"
