"""Prepares a resumed CWAC scan to scan again each site that has a retryable page. CWAC cannot retry one page."""

import anyio

from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.engines.cwac.collector import get_site_key
from cwac_mcp.engines.interface import ScanRun
from cwac_mcp.model.errors import PageError
from cwac_mcp.results import formats
from cwac_mcp.results.retryable import PageKey, PageSelection, find_retryable_pages, remove_page_rows
from cwac_mcp.results.writer import ResultWriter, open_writer, read_committed_rows
lazy from cwac_mcp.browser.http_client import open_http_client
lazy from cwac_mcp.crawler.download import download_file

MAX_CONCURRENT_PROBES = 8


async def reopen_retryable_sites(run: ScanRun) -> None:
    """Mark each site of `run` that has a retryable page as unfinished, so that CWAC scans it again."""
    writer = open_writer(run.directory)
    if not (pages := find_retryable_pages(run.directory)):
        return
    if run.plan.has_one_page_per_site:
        selection = _select_single_pages(writer, pages)
    else:
        selection = PageSelection(site_urls=await _select_crawled_sites(run, writer, pages))
    if selection.site_urls:
        run.log(f"Sites to scan again, for their failed pages: {len(selection.site_urls):,}.")
        await anyio.to_thread.run_sync(remove_page_rows, writer, selection, {})


def _select_single_pages(writer: ResultWriter, pages: set[PageKey]) -> PageSelection:
    """Return the rows of `pages`. Their `base_url` is an origin, and only CWAC's bookkeeping names their sites."""
    urls = {url for _, url in pages}
    site_pages = {
        (row["base_url"], row["url"])
        for table in (formats.AUDIT_LOG, formats.RESPONSE_CODES)
        for row in read_committed_rows(writer, table)
        if row["url"] in urls
    }
    found_urls = {url for _, url in site_pages}
    requested = site_pages | {page for page in pages if page[1] in found_urls}
    return PageSelection(requested, site_pages, site_urls={site_url for site_url, _ in site_pages})


async def _select_crawled_sites(run: ScanRun, writer: ResultWriter, pages: set[PageKey]) -> set[str]:
    """Return the sites of `pages`, except those with results that do not respond now, whose rows would be lost."""
    site_urls = {base_url for base_url, _ in pages} & set(map(get_site_key, run.plan.sites))
    semaphore = anyio.Semaphore(MAX_CONCURRENT_PROBES)

    async def discard_unless_responding(site_url: str) -> None:
        async with semaphore, open_http_client(SessionSpec(site_url=site_url)) as client:
            try:
                response = await download_file(client, site_url, 0, run.settings.browser_timeout_ms / 1000)
            except PageError:
                response = None
        if response is None or response.status >= 429:
            run.log(f"{site_url}: its failed pages are not retried, because it does not respond.")
            site_urls.discard(site_url)

    async with anyio.create_task_group() as tasks:
        for row in read_committed_rows(writer, formats.PAGES_SCANNED):
            if row["base_url"] in site_urls and int(row["number_of_pages"]):
                tasks.start_soon(discard_unless_responding, row["base_url"])
    return site_urls
