"""Findings and sites read back from a scan, a baseline or a SARIF file, and the weights that rank findings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, Protocol

from pydantic import Field

from cwac_mcp.analysis.index import ResultIndex, open_index
from cwac_mcp.model.errors import NotFoundError
from cwac_mcp.model.finding import Finding, FindingOutcome, PageTarget, Rule
from cwac_mcp.model.fingerprint import Fingerprint
from cwac_mcp.model.interface_names import format_name
from cwac_mcp.model.page_key import compute_url_key
from cwac_mcp.model.plan import FrozenModel, Ignore, ScanMode, SecretKind, Site, StoredModel, parse_viewport
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.formats import DETAIL_COLUMNS, parse_finding

TABLES_BY_OUTCOME = {FindingOutcome.FAILED: "issues", FindingOutcome.NEEDS_REVIEW: "reviews"}
# CWAC's rows have no details, so they get the truncated `html` of the audit's own file.
_DETAIL_SQL = ", ".join(
    f"coalesce(details.{column}, {'elements.html' if column == 'html' else "''"})" for column in DETAIL_COLUMNS
)
IMPACT_WEIGHTS: dict[str, int] = {"critical": 8, "serious": 4, "moderate": 2, "minor": 1, "unrated": 4}
"""The unrated reflow and focus indicator audits both test level AA, so they weigh as serious."""
IMPACT_WEIGHT_SQL = (
    f"CASE impact {' '.join(f"WHEN '{name}' THEN {value}" for name, value in IMPACT_WEIGHTS.items())} END"
)


class DetectionSettings(FrozenModel, StoredModel):
    """The settings that decide whether another scan could make a finding. Baselines and SARIF store these fields."""

    engine: ScanMode = Field("playwright", alias="engine")
    ignore: tuple[Ignore, ...] = Field((), alias="ignore")
    """The entries that have a selector. None of them hid the finding."""
    selector: str | None = Field(None, alias="selector")

    @classmethod
    def from_scan(cls, scan: Scan) -> DetectionSettings:
        if scan.plan is None:
            return cls(engine=scan.scan_mode)
        ignore = tuple(entry for entry in scan.plan.options.ignore if entry.selector)
        return cls(engine=scan.scan_mode, ignore=ignore, selector=scan.plan.options.selector)


@dataclass(slots=True, eq=False)
class FindingRecord[Source]:
    """A stored `finding` with its `page`, and the values by which it is matched. Records compare by identity."""

    finding: Finding
    page: PageTarget
    page_key: str
    fingerprint: Fingerprint
    settings: DetectionSettings
    source: Source
    """The scan row, baseline entry or SARIF result that it was read from."""


class ScanRow(NamedTuple):
    """The cells of a scan's row that describe neither the finding nor its page target."""

    row_id: int
    issue_id: str
    audit: str
    base_url: str
    organisation: str
    page_title: str


type ScanRecord = FindingRecord[ScanRow]


def group_records[Record, Key](records: Iterable[Record], get_key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[get_key(record)].append(record)
    return groups


class FindingSet[Source](Protocol):
    def list_page_keys(self) -> Iterable[str]: ...

    def list_findings(self, page_key: str) -> list[FindingRecord[Source]]: ...

    def list_dialog_findings(self) -> list[FindingRecord[Source]]: ...


class StoredFindings[Source]:
    """The findings of a baseline or a SARIF file."""

    def __init__(self, records: Iterable[FindingRecord[Source]]) -> None:
        self._records = group_records(records, lambda record: record.page_key)

    def list_page_keys(self) -> Iterable[str]:
        return self._records.keys()

    def list_findings(self, page_key: str) -> list[FindingRecord[Source]]:
        return self._records.get(page_key, [])

    def list_dialog_findings(self) -> list[FindingRecord[Source]]:
        return [record for records in self._records.values() for record in records if record.finding.is_in_dialog]


class ScanFindings:
    """The findings of a scan, read from `index` on demand.

    `compute_key` returns the page key of a URL. With `mask_names`, fingerprints have the form that a baseline stores.
    """

    def __init__(
        self, index: ResultIndex, compute_key: Callable[[str], str] = compute_url_key, *, mask_names: bool = False
    ) -> None:
        self.index = index
        self.compute_key = cache(compute_key)
        self.settings = DetectionSettings.from_scan(index.scan)
        self._mask_names = mask_names
        self._get_rule = cache(self._read_rule)
        self._get_page = lru_cache(maxsize=64)(self._read_page)
        self._get_finding = lru_cache(maxsize=16_384)(self._create_finding)

    def select(
        self, condition: str, *values: object, outcome: FindingOutcome = FindingOutcome.FAILED
    ) -> Iterator[ScanRecord]:
        """Yield the findings with `outcome` that meet the SQL `condition`, in row order. The table alias is `found`."""
        rows = self.index.query(
            f"""SELECT found.rowid, issue_id, page, viewport, rule, target, {_DETAIL_SQL}
                FROM {TABLES_BY_OUTCOME[outcome]} AS found CROSS JOIN elements ON elements.id = element
                LEFT JOIN details ON details.id = detail WHERE {condition} ORDER BY found.rowid""",
            *values,
        )
        rows.row_factory = None  # Tuples unpack faster than sqlite3.Row objects.
        for row_id, issue_id, page_id, viewport_id, rule_id, target, *details in rows:
            page, page_key, base_url, organisation, title = self._get_page(page_id, viewport_id)
            finding, fingerprint, audit = self._get_finding(rule_id, outcome, target, *details)
            source = ScanRow(row_id, issue_id, audit, base_url, organisation, title)
            yield FindingRecord(finding, page, page_key, fingerprint, self.settings, source)

    def list_page_keys(self) -> Iterable[str]:
        return self._page_ids.keys()

    def get_page_ids(self, page_key: str) -> list[int]:
        return self._page_ids.get(page_key, [])

    def list_findings(self, page_key: str, outcome: FindingOutcome = FindingOutcome.FAILED) -> list[ScanRecord]:
        page_ids = self.get_page_ids(page_key)
        return [record for page_id in page_ids for record in self.select("page = ?", page_id, outcome=outcome)]

    def list_dialog_findings(self) -> list[ScanRecord]:
        if not self.index.query_value("SELECT EXISTS (SELECT 1 FROM details WHERE in_dialog)"):
            return []
        return list(self.select("found.detail IN (SELECT id FROM details WHERE in_dialog)"))

    @cached_property
    def _page_ids(self) -> dict[str, list[int]]:
        page_ids = defaultdict(list)
        for page_id, url in self.index.query("SELECT id, url FROM pages"):
            page_ids[self.compute_key(url)].append(page_id)
        return page_ids

    def _read_page(self, page_id: int, viewport_id: int) -> tuple[PageTarget, str, str, str, str]:
        """Return the page's target, key, base URL, organisation and title."""
        url, size, viewport_name, base_url, organisation, title = self.index.query(
            """SELECT url, size, name, base_url, organisation, title
               FROM pages JOIN sites ON sites.id = site, viewports WHERE pages.id = ? AND viewports.id = ?""",
            page_id,
            viewport_id,
        ).fetchone()
        page = PageTarget(url, parse_viewport(size, viewport_name))
        return page, self.compute_key(url), base_url, organisation, title

    def _read_rule(self, rule_id: int) -> tuple[Rule, str]:
        """Return the rule in row `rule_id` of `rules`, and the key of its audit."""
        row = self.index.query("SELECT * FROM rules WHERE id = ?", rule_id).fetchone()
        tags = tuple(row["tags"].split())
        return Rule(row["rule"], row["impact"], row["help"], row["description"], row["help_url"], tags), row["audit"]

    def _create_finding(
        self, rule_id: int, outcome: FindingOutcome, target: str, *details: str
    ) -> tuple[Finding, Fingerprint, str]:
        rule, audit = self._get_rule(rule_id)
        finding = parse_finding(rule, outcome, target, dict(zip(DETAIL_COLUMNS, details, strict=True)))
        fingerprint = Fingerprint.from_element(finding.element)
        return finding, fingerprint.mask_generated_names() if self._mask_names else fingerprint, audit


def find_issue(scan: Scan, issue_id: str) -> ScanRecord:
    """Return the first finding of `scan` with `issue_id`, which identical elements across a site share."""
    with open_index(scan) as index:
        for outcome in FindingOutcome:
            for record in ScanFindings(index).select("issue_id = ?", issue_id.strip().lower(), outcome=outcome):
                return record
    raise NotFoundError(
        f"Scan {scan.scan_id} has no issue {issue_id[:40]!r}. {format_name('cwac_get_results')} gives each issue_id."
    )


def list_audited_sites(scan: Scan) -> list[Site]:
    """Return the sites of `scan` with their audited pages. `pages` is None if none was, so that a rescan crawls."""
    if scan.plan and scan.plan.has_one_page_per_site:  # Its files name each site by the origin alone.
        return [site.model_copy(update={"pages": site.pages or (site.url,)}) for site in scan.plan.sites]
    with open_index(scan) as index:
        pages = defaultdict(list)
        for site, url in index.query("SELECT site, url FROM pages"):
            pages[site].append(url)
        return [
            Site(
                url=base_url,
                organisation=organisation,
                sector=sector,
                needs=get_required_secrets(scan, base_url),
                pages=tuple(pages[site]) or None,
            )
            for site, base_url, organisation, sector in index.query("SELECT * FROM sites")
        ]


def find_planned_sites(scan: Scan, base_url: str) -> list[Site]:
    """Return the sites of the plan of `scan` whose rows have `base_url`. Several may share an origin."""
    plan = scan.plan
    return [site for site in plan.sites if base_url in (site.url, plan.get_base_url(site))] if plan else []


def get_required_secrets(scan: Scan, base_url: str) -> tuple[SecretKind, ...]:
    return next((site.needs for site in find_planned_sites(scan, base_url) if site.needs), ())
