"""Writes the rows of one or more CWAC launches to the scan directory."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cwac_mcp.engines.cwac.collector import AUDIT_TABLES, Row, RowsByTable, get_site_key
from cwac_mcp.engines.interface import Progress
from cwac_mcp.model.plan import ScanPlan, Site, get_page_limit
from cwac_mcp.results import formats
from cwac_mcp.results.formats import Table
from cwac_mcp.results.template_aware import write_template_aware
from cwac_mcp.results.writer import open_writer, read_committed_rows, rewrite_tables

TABLES = (
    *(*AUDIT_TABLES, formats.AUDIT_LOG, formats.PAGES_SCANNED, formats.PROGRESS, formats.RESPONSE_CODES),
    *(formats.ANTI_BOT, formats.PAGE_OUTCOMES, formats.COVERAGE_GAPS),
)
SCREENSHOT_DIRECTORY = "screenshots"


class ResultStore:
    """Writer for `scan_directory`. It first removes the rows of unfinished sites, which CWAC cannot resume."""

    def __init__(self, scan_directory: Path, plan: ScanPlan) -> None:
        self._directory = scan_directory
        self._plan = plan
        self._outcome_counts: Counter[str] = Counter()
        self._audited_counts: Counter[str] = Counter()
        self._finished_sites: dict[str, int] = {}
        """The audited page count by site key."""
        self.first_failure = ""
        self._writer = open_writer(scan_directory)
        if any(row["outcome"] == "audited" for row in self._read_rows(formats.PAGE_OUTCOMES)):
            self._remove_unfinished_sites()
        else:  # A scan that audited nothing restarts, since its sites may be up by now.
            self._writer.remove_files(*(table.file_name for table in TABLES))
        for table in (formats.PAGES_SCANNED, formats.PAGE_OUTCOMES):
            for row in self._read_rows(table):
                self._count_row(table, row)
        self._page_id_offset = 0

    def start_launch(self) -> None:
        """Offset the following page ids by the highest stored one. CWAC numbers pages from 1 at each launch."""
        page_ids = (int(row["page_id"]) for table in AUDIT_TABLES for row in self._read_rows(table))
        self._page_id_offset = max(page_ids, default=0)

    def list_remaining_sites(self) -> list[Site]:
        return [site for site in self._plan.sites if get_site_key(site) not in self._finished_sites]

    def add_rows(self, rows_by_table: RowsByTable, results_directory: Path) -> None:
        """Commit `rows_by_table`, with the screenshots that they name in CWAC's `results_directory`."""
        for table, rows in rows_by_table.items():
            for row in rows:
                self._count_row(table, row)
                if table in AUDIT_TABLES:
                    row["page_id"] = str(int(row["page_id"]) + self._page_id_offset)
                    row["audit_id"] = f"{row['page_id']}_{row['audit_id'].partition('_')[2]}"
                if table == formats.SCREENSHOT:
                    screenshot = (results_directory / SCREENSHOT_DIRECTORY / row["screenshot"]).read_bytes()
                    row["screenshot"] = f"{row['audit_id']}.png"
                    self._writer.add_file(f"{SCREENSHOT_DIRECTORY}/{row['screenshot']}", screenshot)
            self._writer.append(table, rows)
        self._writer.commit()

    def write_template_aware(self) -> None:
        """Write the template-aware file. CWAC's own covers only its last launch, and miscounts pages."""
        write_template_aware(self._writer)

    def get_progress(self) -> Progress:
        audited, limit = self._outcome_counts["audited"], get_page_limit(self._plan.max_links_per_domain)
        remaining_count = sum(
            max(0, limit - self._audited_counts[get_site_key(site)]) if limit > 1 else 1
            for site in self.list_remaining_sites()
        )
        return Progress(
            pages_audited=audited,
            pages_not_audited=self._outcome_counts.total() - audited,
            pages_expected=audited + remaining_count,
            sites_not_scanned=tuple(
                site.url for site in self._plan.sites if self._finished_sites.get(get_site_key(site)) == 0
            ),
        )

    def _count_row(self, table: Table, row: Row) -> None:
        if table == formats.PAGES_SCANNED:
            self._finished_sites[row["base_url"]] = int(row["number_of_pages"])
        elif table == formats.PAGE_OUTCOMES:
            self._outcome_counts[row["outcome"]] += 1
            self._audited_counts[row["base_url"]] += row["outcome"] == "audited"
            if row["reason"] and not self.first_failure:
                self.first_failure = f"{row['url']}: {row['reason']}"

    def _read_rows(self, table: Table) -> Iterator[Row]:
        return read_committed_rows(self._writer, table)

    def _remove_unfinished_sites(self) -> None:
        if self._plan.has_one_page_per_site:
            return  # A site of one page is stored only when it is finished.
        keys = set(map(get_site_key, self._plan.sites))
        unfinished = keys - {row["base_url"] for row in self._read_rows(formats.PAGES_SCANNED)}
        # CWAC excludes a nested site from the enclosing site's crawl only if one launch has both.
        prefixes = tuple(key[: key.rfind("/") + 1] if "." in key.rpartition("/")[2] else key for key in unfinished)
        stale = unfinished | {key for key in keys if key.startswith(prefixes)}
        if not stale:
            return
        kept = {table: (row for row in self._read_rows(table) if row.get("base_url") not in stale) for table in TABLES}
        self._writer = rewrite_tables(self._writer, kept)
        kept_names = {row["screenshot"] for row in self._read_rows(formats.SCREENSHOT)}
        for screenshot in self._directory.glob(f"{SCREENSHOT_DIRECTORY}/*.png"):
            if screenshot.name not in kept_names:
                screenshot.unlink()
