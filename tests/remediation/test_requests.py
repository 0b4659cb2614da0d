import asyncio
import threading

from cwac_mcp.pages import background_calls
from tests.support.sites import BAD_IMAGE, build_page


async def test_deque_request_is_verified_in_the_analyzed_page(agent, serve):
    site = serve({"/": build_page(f"<h1>Harbour</h1>{BAD_IMAGE}")})
    [issue] = (await agent.analyze(site.url)).report.issues
    request = {"rule": "image-alt", "elementHtml": issue.elements[0].html, "remediation": "Add alt", "text": "A boat"}
    fixes = await agent.remediate(
        {**request, "id": "image-alt-0", "pageUrl": site.url},
        {**request, "id": 2, "pageUrl": f"{site.url}not-analyzed"},
        {"id": issue.elements[0].issueId, "text": "A boat"},
    )
    assert [fix.status for fix in fixes] == ["verified", "passes_alone", "verified"]
    assert [fix.id for fix in fixes] == ["image-alt-0", 2, issue.elements[0].issueId]


async def test_slow_trial_is_collected_by_the_next_call(agent, serve, monkeypatch):
    html = build_page(f"<h1>Harbour</h1>{BAD_IMAGE}")
    site = serve({"/": html})
    [issue_id] = (await agent.get_issue_ids(site.url)).values()
    may_respond = threading.Event()
    site.routes["/"] = lambda request: may_respond.wait(60) and html
    site.requests.clear()
    with monkeypatch.context() as patch:
        patch.setattr(background_calls, "REPLY_TIMEOUT_SECONDS", 0.1)
        [unfinished] = await agent.remediate({"issueId": issue_id, "text": "A boat"})
    may_respond.set()
    [finished] = await agent.remediate({"issueId": issue_id, "text": "A boat"})
    assert (unfinished.status, finished.status) == ("not_tried", "verified")
    assert site.requests.count(("GET", "/")) == 1


async def test_uncollected_result_is_not_returned_after_a_new_analysis(agent, serve, monkeypatch):
    site = serve({"/": build_page('<p id="p" style="color: #aaa">Pale</p>')})
    [issue_id] = (await agent.get_issue_ids(site.url)).values()
    request = {"issueId": issue_id, "css": "#p { color: #000 !important }"}
    with monkeypatch.context() as patch:
        patch.setattr(background_calls, "REPLY_TIMEOUT_SECONDS", 0)
        await agent.remediate(request)
    await asyncio.wait(agent.remediator._calls.tasks.values())
    site.routes["/"] = build_page(
        '<p id="p" style="color: #aaa">Pale</p>', head="<style>body { background: #555 }</style>"
    )
    assert list((await agent.get_issue_ids(site.url)).values()) == [issue_id]
    assert [fix.status for fix in await agent.remediate(request)] == ["failed"]
