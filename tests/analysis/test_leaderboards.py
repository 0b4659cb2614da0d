from cwac_mcp.analysis.coverage import compute_site_coverage
from cwac_mcp.analysis.index import open_index
from cwac_mcp.analysis.leaderboards import compute_leaderboards
from cwac_mcp.model.plan import Site
from tests.support.results import make_audited_page, make_failed_page, write_scan


def test_sector_grouping_ignores_case_and_spacing(tmp_path):
    sectors = ["local  government", "Local government", "Local government", "Local Government.", "LOCAL GOVERNMENT"]
    *up, down = (Site(url=f"http://{position}.example/", sector=sector) for position, sector in enumerate(sectors))
    scan = write_scan(
        tmp_path, {site: [make_audited_page(site.url)] for site in up} | {down: [make_failed_page(down.url)]}
    )
    with open_index(scan) as index:
        [board] = compute_leaderboards(index, sites := compute_site_coverage(index))
    [group] = board.compute_group_rows("sector", sites)
    assert (group["sector"], group["num_sites"], group["sites_not_ranked"]) == ("Local government", 4, 1)
