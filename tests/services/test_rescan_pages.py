"""Which pages a rescan audits, and how a resume or rescan finds a page whose URL is redacted."""

import itertools

import pytest

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.request import ScanRequest
from cwac_mcp.config.settings import Settings
from cwac_mcp.crawler.scope import UrlFilter
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.page import PageResult
from cwac_mcp.model.reasons import FailureCode, FailureReason
from cwac_mcp.services.planning import build_scan_plan
from cwac_mcp.services.registry import ScanRegistry
from tests.support.engine import EngineScan, FakeWorkerProvider, build_plan, get_path
from tests.support.fake_web import shorten_retry_delays
from tests.support.released import build_routes, copy_released_files
from tests.support.scan_directories import create_scan_directory
from tests.support.sites import BAD_IMAGE, Reply, build_page

TOKEN_PREFIX = "s3cr3tT0k3n"


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    shorten_retry_delays(monkeypatch)


def plan_request(**request):
    return build_scan_plan(ScanRequest.model_validate(request), ScanRegistry(Settings()), AccessPolicy())


def create_scan(scan_id, plan, logins=None):
    directory = create_scan_directory(Settings().cwac_output_dir, scan_id)
    directory.write_metadata(plan)
    return EngineScan(directory.path, plan, logins or {})


async def test_rescan_audits_pages_that_failed_or_were_blocked(serve):
    site_url = serve({}).url
    statuses = {f"{site_url}{index}": 502 for index in range(16)}
    statuses |= {f"{site_url}gone": 404, f"{site_url}private": 403, f"{site_url}blocked": 202}

    def load_page(url):
        if url == site_url:
            return [*statuses, f"{site_url}file"]
        if url not in statuses:
            return PageResult(url, url, "skipped", FailureReason(FailureCode.NOT_HTML, "not HTML"))
        if statuses[url] == 202:
            return PageResult(url, url, "blocked", FailureReason(FailureCode.BOT_CHALLENGE, "a challenge"))
        return PageResult(url, url, "failed", FailureReason.from_http_status(statuses[url]), statuses[url])

    await create_scan("abc111111111", build_plan(site_url)).run(FakeWorkerProvider(load_page))
    plan, _ = plan_request(rescan_of="abc")
    assert set(plan.sites[0].unconfirmed_pages) == {f"{site_url}gone", f"{site_url}private"}
    rescan = await create_scan("def111111111", plan).run(FakeWorkerProvider(lambda url: []))
    assert list(rescan.get_outcomes(site_url).values()) == ["audited"] * 20


def test_rescan_of_format_1_scan_lists_its_failed_pages(serve):
    copy_released_files(serve(build_routes()), Settings().cwac_output_dir)
    plan, _ = plan_request(rescan_of="f0823e573ec2")
    assert len(plan.sites[0].pages) == 12
    assert {"/broken", "/missing"} <= set(map(get_path, plan.sites[0].pages))


def test_rescan_rejects_url_without_login():
    create_scan_directory(Settings().cwac_output_dir, "abc111111111")
    with pytest.raises(InvalidInputError, match="without rescan_of"):
        plan_request(rescan_of="abc", urls=["https://a.example/"])
    _, targets = plan_request(rescan_of="abc", urls=["https://user:password@a.example/"])
    assert list(targets.logins) == ["https://a.example/"]


def test_rescan_keeps_credential_of_format_1_start_url_out_of_plan():
    url = f"https://a.example/?access_token={TOKEN_PREFIX}"
    create_scan("abc111111111", build_plan(url, max_links_per_domain=1))
    plan, targets = plan_request(rescan_of="abc")
    assert TOKEN_PREFIX not in plan.model_dump_json()
    assert [login.url for login in targets.logins.values()] == [url]


@pytest.mark.parametrize("pattern", ["access_token={}", "/a?access_token={}", "*access_token={}*", "*?access_token=*"])
def test_stored_pattern_has_no_credential_and_still_matches(pattern):
    pattern = pattern.format(TOKEN_PREFIX)
    plan, _ = plan_request(urls=["a.example"], exclude=[pattern])
    assert TOKEN_PREFIX not in plan.model_dump_json()
    patterns = UrlFilter(exclude=plan.exclude)
    assert not patterns.is_allowed(f"https://a.example/a?access_token={TOKEN_PREFIX}")
    assert patterns.is_allowed("https://a.example/a")


async def test_redacted_pages_are_found_again_from_their_parents(serve):
    """Each link has a new token, and only the tokens of the current run work."""
    token_indexes, valid_tokens, broken_paths = itertools.count(), set(), {"/second"}
    links = {"/": ["/first", "/removed"], "/first": ["/second"], "/second": [], "/removed": []}

    def handle_request(request):
        path, _, token = request.path.partition("?access_token=")
        if token not in valid_tokens or path in broken_paths:
            return Reply("Error", 502 if token in valid_tokens else 403)
        valid_tokens.add(token := f"{TOKEN_PREFIX}{next(token_indexes)}")
        anchors = "".join(f'<a href="{link}?access_token={token}">Link</a>' for link in links[path])
        return build_page(f"<h1>{path}</h1>{BAD_IMAGE}{anchors}")

    def read_codes(scan):
        return {get_path(row["url"]).partition("?")[0]: row["reason_code"] for row in scan.get_rows("page_outcomes")}

    async def run_with_new_tokens(scan):
        valid_tokens.clear()
        valid_tokens.add(f"{TOKEN_PREFIX}start")
        return await scan.run()

    start_url = f"{serve(dict.fromkeys(links, handle_request)).url}?access_token={TOKEN_PREFIX}start"
    plan, targets = plan_request(urls=[start_url], template="quick")
    scan = await run_with_new_tokens(create_scan("abc111111111", plan, targets.logins))
    assert read_codes(scan) == dict.fromkeys(links, "") | {"/second": FailureCode.SERVER_ERROR}
    broken_paths.clear()
    assert read_codes(await run_with_new_tokens(scan)) == dict.fromkeys(links, "")

    with pytest.raises(InvalidInputError, match="urls"):
        plan_request(rescan_of="abc")
    links["/"].remove("/removed")
    plan, targets = plan_request(rescan_of="abc", urls=[start_url])
    rescan = await run_with_new_tokens(create_scan("def111111111", plan, targets.logins))
    assert read_codes(rescan) == dict.fromkeys(links, "") | {"/removed": FailureCode.SECRET_MISSING}
    next_plan, _ = plan_request(rescan_of="def", urls=[start_url])
    assert dict(next_plan.sites[0].parent_urls) == dict(plan.sites[0].parent_urls)
    files = filter(lambda path: path.is_file(), Settings().cwac_output_dir.rglob("*"))
    assert [path.name for path in files if TOKEN_PREFIX.encode() in path.read_bytes()] == []
