"""A resume of a complete CWAC scan, on the stand-in for CWAC."""

from contextlib import nullcontext

import pytest

from cwac_mcp.engines.cwac import retry
from cwac_mcp.model.download import Download
from cwac_mcp.model.errors import PageError
from cwac_mcp.results import formats
from cwac_mcp.results.retryable import find_retryable_pages
from cwac_mcp.results.writer import open_writer
from tests.engines.cwac.test_engine import ScanHarness
from tests.support.checkouts import FakeCheckout
from tests.support.engine import read_all_rows


@pytest.fixture
def cwac(tmp_path):
    return FakeCheckout(tmp_path)


def bring_sites_up(cwac):
    script_path = cwac.path / "cwac.py"
    script_path.write_text(script_path.read_text().replace('kind == "down"', "False"))


def list_relaunched_urls(cwac):
    return [site["url"] for launch in cwac.read_launches()[1:] for site in launch["sites"]]


@pytest.mark.parametrize(("page_limit", "page_count"), [(50, 4), (1, 2)])
async def test_resume_scans_only_failed_site_again(cwac, tmp_path, page_limit, page_count):
    scan = await ScanHarness(cwac, tmp_path / "scan", "ok.test/", "down.test/", max_links_per_domain=page_limit).run()
    bring_sites_up(cwac)
    await scan.run()
    assert list_relaunched_urls(cwac) == ["http://down.test/"]
    assert scan.read_rows("page_outcomes", "outcome") == [("audited",)] * page_count
    assert scan.read_rows("pages_scanned", "number_of_pages") == [(str(page_count // 2),)] * 2
    assert len(set(scan.read_rows("axe_core_audit", "audit_id"))) == 2 * page_count
    assert not (scan.directory / "unexpected_response_codes.csv").exists()
    assert not scan.progress[-1].sites_not_scanned


@pytest.mark.parametrize("is_responding", [True, False])
async def test_site_with_results_is_scanned_again_only_if_it_responds(cwac, tmp_path, monkeypatch, is_responding):
    async def download_file(*_):
        if not is_responding:
            raise PageError("the connection was refused")
        return Download(200)

    monkeypatch.setattr(retry, "download_file", download_file)
    monkeypatch.setattr(retry, "open_http_client", lambda spec: nullcontext())
    scan = await ScanHarness(cwac, tmp_path / "scan", "ok.test/").run()
    writer = open_writer(scan.directory)
    row = {"base_url": "http://ok.test/", "url": "http://ok.test/x", "outcome": "failed", "reason_code": "server_error"}
    writer.append(formats.PAGE_OUTCOMES, [row])
    writer.commit()
    row_count = read_all_rows(scan.directory)["axe_core_audit.csv"].total()
    await scan.run()
    assert list_relaunched_urls(cwac) == (["http://ok.test/"] if is_responding else [])
    assert len(find_retryable_pages(scan.directory)) == (0 if is_responding else 1)
    assert read_all_rows(scan.directory)["axe_core_audit.csv"].total() == row_count
