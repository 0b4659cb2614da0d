from cwac_mcp.model.reasons import GapCode
from tests.support.findings import list_failure_targets, list_failures
from tests.support.sites import BAD_IMAGE, Reply, build_page


async def test_finding_has_axe_target_html_and_tags(audit_page):
    [finding] = list_failures(await audit_page(build_page(f"<div id='a'><p>One</p><p>{BAD_IMAGE}</p></div>")))
    assert (finding.rule.id, finding.rule.impact) == ("image-alt", "critical")
    assert (finding.element.target, finding.element.html) == ("//div[@id='a']/p[2]/img", BAD_IMAGE)
    assert "wcag111" in finding.rule.tags


async def test_frames_are_audited_with_a_path_to_the_element(audit_page, serve):
    other = serve({"/": build_page("<input>"), "/never": Reply(delay=100)}, host="127.0.0.2")
    body = f"""<iframe title="a" src="{other.url}"></iframe><iframe title="b" sandbox src="/inner"></iframe>
        <div style="height: 20000px"></div><iframe title="c" loading="lazy" src="{other.url}never"></iframe>"""
    result = await audit_page({"/": build_page(body), "/inner": build_page(BAD_IMAGE)})
    assert list_failure_targets(result) == [
        ("image-alt", "/html/body/iframe[2] >> /html/body/img"),
        ("label", "/html/body/iframe >> /html/body/input"),
    ]
    assert [(gap.code, gap.target) for gap in result.reports[0].result.gaps] == [
        (GapCode.FRAME_NOT_TESTED, "/html/body/iframe[3]")
    ]


async def test_shadow_dom_is_named_through_its_host(audit_page):
    body = "<x-card id='card'><template shadowrootmode='open'><a href='/x'></a></template></x-card>"
    [finding] = list_failures(await audit_page(build_page(body), css_selectors=True))
    assert (finding.element.target, finding.element.html) == ("//x-card[@id='card'] >> /a", '<a href="/x"></a>')
    assert finding.element.selector == "#card >> a"


async def test_checks_with_several_related_nodes_run_beside_a_frame(audit_page):
    body = """<ul><div>One</div><div>Two</div></ul>
        <iframe title="Map" srcdoc="<dl><p>One</p><p>Two</p></dl>"></iframe>"""
    assert list_failure_targets(await audit_page(build_page(body))) == [
        ("definition-list", "/html/body/iframe >> /html/body/dl"),
        ("list", "/html/body/ul"),
    ]
