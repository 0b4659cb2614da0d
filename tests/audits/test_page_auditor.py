import anyio
import psutil
import pytest

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Ignore
from cwac_mcp.model.reasons import FailureCode
from tests.support import hard_pages
from tests.support.findings import list_failure_targets, list_failures
from tests.support.sites import BAD_IMAGE, Reply, build_page

IMAGE_FOUND = [("image-alt", "/html/body/img")]


def build_job(url, timeout_ms=30_000):
    return PageJob(url=url, audits=("axe_core_audit",), viewports=DEFAULT_VIEWPORTS[1:], timeout_ms=timeout_ms)


def list_rules_by_viewport(result):
    list_failures(result)
    return {report.viewport.name: [each.rule.id for each in report.result.findings] for report in result.reports}


@pytest.mark.parametrize("name", hard_pages.AUDITED)
async def test_a_hard_page_gives_the_findings_of_a_plain_one(audit_page, name):
    assert list_failure_targets(await audit_page(hard_pages.AUDITED[name])) == IMAGE_FOUND


@pytest.mark.parametrize("name", hard_pages.HUNG)
async def test_a_hung_page_fails_and_the_next_is_audited(chromium, serve, name):
    site = serve({**hard_pages.HUNG[name], "/good": build_page(BAD_IMAGE)})
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        hung = await run_page_job(session, build_job(site.url, timeout_ms=2000))
        assert (hung.outcome, hung.reports, [page for context in session.contexts for page in context.pages]) == (
            "failed",
            [],
            [],
        )
        assert hung.failure_code is FailureCode.TIMEOUT
        assert list_failure_targets(await run_page_job(session, build_job(f"{site.url}good"))) == IMAGE_FOUND


async def test_pagehide_loop_does_not_block_next_page(chromium, serve):
    script = "<script>onpagehide = () => { for (;;); }; setTimeout(onpagehide, 20000)</script>"
    site = serve({"/": build_page(BAD_IMAGE + script), "/good": build_page(BAD_IMAGE)})
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        for path in ("", "good"):
            assert list_failure_targets(await run_page_job(session, build_job(site.url + path))) == IMAGE_FOUND


async def test_a_crashed_tab_fails_and_the_next_page_is_audited(chromium, serve):
    cdp = await (await chromium.start()).new_browser_cdp_session()

    async def list_renderer_pids():
        processes = (await cdp.send("SystemInfo.getProcessInfo"))["processInfo"]
        return {process["id"] for process in processes if process["type"] == "renderer"}

    async def crash_once_running():
        while ("GET", "/running") not in site.requests:
            await anyio.sleep(0.05)
        for pid in await list_renderer_pids() - others:
            psutil.Process(pid).kill()

    others = await list_renderer_pids()
    site = serve(
        {
            "/": build_page("<script src='/running'></script>"),
            "/running": Reply(delay=600),
            "/good": build_page(BAD_IMAGE),
        }
    )
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        async with anyio.create_task_group() as group:
            group.start_soon(crash_once_running)
            crashed = await run_page_job(session, build_job(site.url))
        assert crashed.outcome == "failed"
        assert crashed.failure_code is FailureCode.BROWSER_FAILED
        assert list_failure_targets(await run_page_job(session, build_job(f"{site.url}good"))) == IMAGE_FOUND


async def test_twenty_thousand_paragraphs_are_audited(audit_page):
    body = BAD_IMAGE + "<p>Some words</p>" * 19_999 + "<p style='color: #bbb'>Faint</p>"
    assert list_failure_targets(await audit_page(build_page(body))) == [
        ("color-contrast", "/html/body/p[20000]"),
        *IMAGE_FOUND,
    ]


@pytest.mark.parametrize(
    "is_wide",
    ["innerWidth > 600", "matchMedia('(min-width: 600px)').matches", "document.body.offsetWidth > 600"],
)
async def test_a_layout_chosen_in_script_is_loaded_again(audit_page, is_wide):
    body = f"<script>document.write({is_wide} ? '<input>' : '{BAD_IMAGE}')</script>"
    result = await audit_page(build_page(body), viewports=DEFAULT_VIEWPORTS)
    assert list_rules_by_viewport(result) == {"small": ["image-alt"], "medium": ["label"]}


async def test_a_layout_chosen_in_css_needs_one_load(chromium, serve):
    style = "<style>@media (min-width: 600px) { img { display: none } }</style>"
    site = serve({"/": build_page(BAD_IMAGE + "<script>matchMedia('print')</script>", head=style)})
    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        result = await run_page_job(session, PageJob(url=site.url, audits=("axe_core_audit",)))
    assert list_rules_by_viewport(result) == {"small": ["image-alt"], "medium": []}
    assert site.requests.count(("GET", "/")) == 1


async def test_closed_details_are_audited(audit_page):
    names = "".join(f"<details name='one'><summary>More</summary>{BAD_IMAGE}</details>" for _ in range(2))
    assert [rule for rule, _ in list_failure_targets(await audit_page(build_page(names)))] == ["image-alt"] * 2


async def test_ignored_findings_are_counted(audit_page):
    body = f"<div class='ad'>{BAD_IMAGE}<input></div><nav>{BAD_IMAGE}<input></nav><button></button>"
    ignore = (Ignore(selector=".ad"), Ignore(rule="label", selector="nav"), Ignore(rule="button-name"))
    result = await audit_page(build_page(body), ignore=ignore)
    assert (list_failure_targets(result), result.reports[0].ignored) == ([("image-alt", "/html/body/nav/img")], 4)


@pytest.mark.parametrize(
    ("reply", "outcome", "code"),
    [
        (Reply(build_page("Sorry"), 500), "failed", FailureCode.SERVER_ERROR),
        (Reply("", 404), "failed", FailureCode.from_http_status(404)),
        (Reply(build_page("Moved"), 302), "failed", FailureCode.from_http_status(302)),
        (Reply("", 204), "failed", FailureCode.NO_CONTENT),
        (Reply(build_page("Slow down"), 429), "blocked", FailureCode.RATE_LIMITED),
        (Reply(build_page("Please wait", title="Just a moment..."), 200), "blocked", FailureCode.BOT_CHALLENGE),
        (Reply("%PDF-1.4", headers={"Content-Type": "application/pdf"}), "skipped", FailureCode.NOT_HTML),
        (Reply("{}", headers={"Content-Type": "application/json"}), "skipped", FailureCode.NOT_HTML),
        (
            Reply("<svg xmlns='http://www.w3.org/2000/svg'/>", headers={"Content-Type": "image/svg+xml"}),
            "skipped",
            FailureCode.NOT_HTML,
        ),
    ],
)
async def test_unauditable_response_has_outcome_and_failure_code(audit_page, reply, outcome, code):
    result = await audit_page({"/": reply})
    assert (result.outcome, result.reports) == (outcome, [])
    assert result.failure_code is code
