"""The settings and pages of an earlier scan, which a rescan repeats."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from cwac_mcp.analysis.records import list_audited_sites
from cwac_mcp.config.templates import Template, load_template
from cwac_mcp.engines.cwac.config import read_template_fields
from cwac_mcp.engines.playwright.crawl_log import read_parent_urls
from cwac_mcp.model.credential_patterns import REDACTED, redact_credentials
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import ScanPlan, Site
from cwac_mcp.model.reasons import FailureCode, is_page_missing
from cwac_mcp.results import formats
from cwac_mcp.results.directory import Scan
from cwac_mcp.results.format_1 import read_upgraded_rows
from cwac_mcp.results.reader import list_result_files


def read_scan_settings(scan: Scan) -> Template:
    default = load_template("default")
    try:
        fields = _extract_plan_settings(scan.plan) if scan.plan else read_template_fields(scan.results_dir)
        # A CWAC checkout may have plugins of its own, which cwac-mcp does not run.
        plugin_keys = [*default.plugins, *(scan.plan.audits if scan.plan else ())]
        plugins = {key: key in fields["plugins"] for key in plugin_keys}
        return Template.model_validate(default.model_dump() | fields | {"plugins": plugins})
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise InvalidInputError(f"Cannot read the config.json of scan {scan.scan_id}. Pass a template.") from None


def _extract_plan_settings(plan: ScanPlan) -> dict[str, Any]:
    names = set(Template.model_fields)
    return {
        **plan.model_dump(include=names),
        **plan.options.model_dump(include=names),
        "plugins": plan.audits,
        "viewport_sizes": {size.name: size.model_dump(exclude={"name"}) for size in plan.viewports},
    }


def get_rescan_sites(scan: Scan) -> list[Site]:
    """Return the sites of `scan`, each with the pages that were audited, failed or were blocked.

    A crawled site with no audited page has `pages` None, so that it is crawled again. Page URLs are redacted, since
    a format 1 scan holds credentials; `Site.url` is not.
    """
    planned_sites = {site.url: site for site in (scan.plan.sites if scan.plan else ())}
    parent_urls = _read_redacted_parent_urls(scan)
    failed_pages = _read_failed_pages(scan)
    sites = []
    for site in list_audited_sites(scan):
        planned_site = planned_sites.get(site.url, site)
        if site.pages is None or (scan.plan and scan.plan.has_one_page_per_site):
            pages, unconfirmed_pages = site.pages or planned_site.pages, planned_site.unconfirmed_pages
        else:
            failures = {url: failure for url, failure in failed_pages[site.url].items() if url not in site.pages}
            expected_urls = set(planned_site.pages or ()) - set(planned_site.unconfirmed_pages)
            pages = (*site.pages, *failures)
            unconfirmed_pages = tuple(
                url
                for url, failure in failures.items()
                if url not in expected_urls and not is_page_missing(*failure, is_expected=False)
            )
        pages = pages and tuple(dict.fromkeys(map(redact_credentials, pages)))
        changes = {
            "pages": pages,
            "unconfirmed_pages": tuple(map(redact_credentials, unconfirmed_pages)),
            "parent_urls": tuple(_select_ancestors(pages or (), parent_urls).items()),
        }
        sites.append(site.model_copy(update=changes))
    return sites


def find_link_path(scan: Scan, url: str) -> list[str]:
    """Return the URLs that lead to `url` in `scan`, from the nearest one that is not redacted to `url` itself."""
    ancestors = _select_ancestors([url], _read_redacted_parent_urls(scan)) if REDACTED in url else {}
    return list(dict.fromkeys([url, *ancestors.values()]))[::-1]


def _read_redacted_parent_urls(scan: Scan) -> dict[str, str]:
    parent_urls = dict(pair for site in (scan.plan.sites if scan.plan else ()) for pair in site.parent_urls)
    for url, parent_url in read_parent_urls(scan.results_dir).items():
        parent_urls.setdefault(redact_credentials(url), redact_credentials(parent_url))
    return parent_urls


def _read_failed_pages(scan: Scan) -> dict[str, dict[str, tuple[str, FailureCode]]]:
    """Return the outcome and code of each page of `scan` that failed or was blocked, by `base_url` and URL."""
    pages: dict[str, dict[str, tuple[str, FailureCode]]] = defaultdict(dict)
    for row in read_upgraded_rows(list_result_files(scan), formats.PAGE_OUTCOMES):
        outcome, code = row["outcome"], formats.parse_reason_cells(row).code
        if outcome != "audited" and (outcome != "skipped" or code.is_transient):
            pages[row["base_url"]][row["url"]] = outcome, code
    return pages


def _select_ancestors(urls: Iterable[str], parent_urls: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of `parent_urls` that lead from each redacted URL in `urls` up to one that is not."""
    selected: dict[str, str] = {}
    for url in urls:
        while REDACTED in url and url in parent_urls and url not in selected:
            selected[url] = parent_urls[url]
            url = selected[url]
    return selected
