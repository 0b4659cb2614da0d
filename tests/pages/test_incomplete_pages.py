"""A page that was not fully tested is reported as incomplete, and no patch on it is verified."""

from tests.support.dialog_pages import COOKIE_TEXT, build_choices, build_overlay
from tests.support.sites import BAD_IMAGE, Reply, build_page


async def test_failed_stylesheet_leads_the_reply_and_prevents_verified(agent, serve):
    html = build_page(f"<h1>Fees</h1>{BAD_IMAGE}", head='<link rel="stylesheet" href="/site.css">')
    analysis = await agent.analyze(serve({"/": html, "/site.css": Reply(status=500)}).url)
    reply = analysis.build_reply()
    [gap] = reply.notTested
    assert analysis.is_incomplete and gap.startswith("page: ") and "site.css" in gap and gap in reply.note
    [fix] = await agent.remediate({"issueId": reply.issues[0].elements[0].issueId, "text": "A map"})
    assert (fix.status, fix.verified) == ("not_tried", False)
    assert 'alt="A map"' in fix.html and "site.css" in fix.verification


async def test_open_dialog_prevents_verified_only_for_the_page_behind_it(agent, serve):
    html = build_overlay(COOKIE_TEXT + build_choices(), f"<main><h1>Fees</h1>{BAD_IMAGE}</main>")
    analysis = await agent.analyze(serve({"/": html, "*": ""}).url, consent="keep")
    assert analysis.is_incomplete
    requests = [{"issueId": issue.elements[0].issueId, "text": "Fees"} for issue in analysis.report.issues]
    statuses = {fix.rule: fix.status for fix in await agent.remediate(*requests)}
    assert statuses == {"button-name": "verified", "image-alt": "not_tried"}
