"""Audits many small pages in one tab, which costs far less than a session for each."""

from contextlib import closing

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from tests.support.sites import Site


async def audit_pages(chromium, pages, *audits, **job):
    """Return the PageResult of each of `pages`, a map of name to HTML or Reply. `job` has PageJob fields."""
    with closing(Site({f"/{index}": body for index, body in enumerate(pages.values())})) as site:
        async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
            return {
                name: await run_page_job(session, PageJob(url=f"{site.url}{index}", audits=audits, **job))
                for index, name in enumerate(pages)
            }
