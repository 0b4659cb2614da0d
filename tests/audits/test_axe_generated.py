"""Our failures and review items equal stock axe's on generated pages. benchmarks/equality.py runs more seeds."""

from contextlib import closing

import pytest

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from tests.support.generated_pages import PageGenerator
from tests.support.sites import Site
from tests.support.stock_axe import compare_with_stock_axe

# The second has every rule. One of them, target-size, turns the thin grid off.
RULE_SETS = (AuditOptions(), AuditOptions(standard="wcag22aaa", best_practices=True))


@pytest.fixture(scope="module")
async def compare_generated_page(chromium):
    with closing(Site({})) as site, closing(Site({}, host="127.0.0.2")) as other_site:
        async with chromium.open_session(SessionSpec(site_url=site.url)) as session:

            async def compare_findings(seed, frame_count):
                comparisons = []

                async def compare_loaded_page(tab):
                    comparisons.append(await compare_with_stock_axe(tab, RULE_SETS[seed % 2]))

                url = PageGenerator(seed, site, other_site).add_page(frame_count)
                job = PageJob(url=url, audits=(), viewports=DEFAULT_VIEWPORTS[1:])
                result = await run_page_job(session, job, compare_loaded_page)
                assert result.outcome == "audited", result.reason
                return comparisons[0]

            yield compare_findings


@pytest.mark.parametrize(("seed", "frame_count"), list(enumerate([3, 3, 3, 3, 3, 2, 0, 0, 0, 0])))
async def test_findings_equal_those_of_stock_axe(compare_generated_page, seed, frame_count):
    comparison = await compare_generated_page(seed, frame_count)
    assert (comparison.only_ours, comparison.only_stock, comparison.gaps) == ({}, {}, [])
    assert comparison.equal
