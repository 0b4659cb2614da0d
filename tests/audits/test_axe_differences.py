"""Where our axe audit differs from stock axe on purpose, and the pages on which stock axe fails."""

import pytest

from cwac_mcp.audits.elements import ELEMENTS, resolve_target_world
from cwac_mcp.audits.focus import sandbox as hold
from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.audits.registry import AUDITS
from cwac_mcp.browser import isolated_world
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS
from cwac_mcp.model.reasons import GapCode
from tests.support.findings import list_failure_targets, list_failures
from tests.support.pages import audit_pages
from tests.support.sites import BAD_IMAGE, build_page

DESKTOP = DEFAULT_VIEWPORTS[1:]


def list_findings(result):
    list_failures(result)
    findings = [(report.audit, each) for report in result.reports for each in report.result.findings]
    return sorted((audit, each.rule.id, each.element.target, each.is_failure) for audit, each in findings)


def list_gaps(result):
    return [(report.audit, gap.code, gap.target) for report in result.reports for gap in report.result.gaps]


async def test_contrast_is_measured_against_the_canvas_of_the_color_scheme(chromium):
    body = """<h1>Default</h1><a href="/">Link</a><p id="light" style="color: #aaa">Light grey</p>
        <p id="dark" style="color: #555">Dark grey</p>"""

    def style_page(css, content=body):
        return build_page(content, head=f"<style>{css}</style>")

    dark = ":root { color-scheme: dark }"
    cases = {
        "property": (style_page(dark), "dark", "#121212"),
        "meta tag": (build_page(body, head='<meta name="color-scheme" content="dark">'), "dark", "#121212"),
        "translucent body": (style_page(f"{dark} body {{ background: #ffffff10 }}"), "dark", "#212121"),
        "opaque body": (style_page(f"{dark} body {{ background: #000; height: 0 }}"), "dark", "#000000"),
        "both schemes": (style_page(":root { color-scheme: light dark }"), "light", "#ffffff"),
        "frame": (build_page(f"<iframe title='a' height=400 srcdoc='{style_page(dark)}'></iframe>"), "dark", "#121212"),
    }
    pages = {name: html for name, (html, *_) in cases.items()}
    for name, result in (await audit_pages(chromium, pages, "axe_core_audit", viewports=DESKTOP)).items():
        _, element_id, background = cases[name]
        [finding] = result.reports[0].result.findings
        assert finding.is_failure, name
        assert finding.element.target.endswith(f"//p[@id='{element_id}']"), name
        assert finding.evidence["checks"]["color-contrast"]["bgColor"] == background, name


def build_host(shadow_html, light_html="", mode="closed"):
    return f'<div><template shadowrootmode="{mode}">{shadow_html}</template>{light_html}</div>'


async def test_closed_shadow_roots_give_the_findings_of_open_ones(chromium):
    def build_shadow_page(mode):
        item = '<div role="treeitem">Leaf</div>'
        return build_page(
            build_host('<div role="tree" aria-label="Files"><slot></slot></div>', item, mode)
            + build_host("<p><slot></slot></p>", item, mode)
            + build_host('<div style="background: #000"><slot></slot></div>', '<p style="color: #eee">Light</p>', mode)
            + build_host(build_host(BAD_IMAGE, mode=mode), "<input><!-- Not slotted, so not rendered. -->", mode)
            + build_host("<iframe title='a' srcdoc='<input>'></iframe>", mode=mode)
            + f"<iframe title='b' srcdoc='{build_host('<input>', mode=mode)}'></iframe>"
            + f"<section>{'<div>' * 200}{build_host('<button></button>', mode=mode)}{'</div>' * 200}</section>"
            + f"<p id=p></p><script>p.attachShadow({{ mode: '{mode}' }}).innerHTML = '<img alt=a.png>'</script>"
        )

    pages = {mode: build_shadow_page(mode) for mode in ("open", "closed")}
    results = await audit_pages(chromium, pages, "axe_core_audit", "content_audit", viewports=DESKTOP)
    assert list_findings(results["closed"]) == list_findings(results["open"])
    assert list_gaps(results["closed"]) == []
    assert [rule for rule, _ in list_failure_targets(results["closed"])] == [
        *("alt-file-name", "aria-required-parent", "button-name", "image-alt", "label", "label")
    ]


async def test_a_target_in_a_closed_shadow_root_is_located_after_a_fresh_load(chromium, serve):
    site, remainders = serve({"/": build_page(build_host(BAD_IMAGE))}), []

    async def locate_image(tab):
        inner_world, target = await resolve_target_world(tab, "/html/body/div >> /img")
        remainders.append(await inner_world.call(ELEMENTS, "cwac.elements.restOf", target, returns=str))

    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        await run_page_job(session, PageJob(url=site.url, audits=()), locate_image)
    assert remainders == [""]


async def test_closed_shadow_roots_past_the_limit_are_a_gap(audit_page, monkeypatch):
    monkeypatch.setattr("cwac_mcp.audits.elements.MAX_CLOSED_ROOTS", 1)
    result = await audit_page(build_page(build_host(BAD_IMAGE) * 2), viewports=DEFAULT_VIEWPORTS)
    assert list_failure_targets(result) == [("image-alt", "/html/body/div >> /img")] * 2
    assert list_gaps(result) == [("axe_core_audit", GapCode.CLOSED_SHADOW_ROOT, "")] * 2


async def test_names_that_hide_dom_properties_do_not_change_the_findings(chromium):
    tab = await (await chromium.start()).new_page()
    list_properties = (
        "(name) => { const keys = []; for (const key in window[name].prototype) keys.push(key); return keys }"
    )
    form_names = [*await tab.evaluate(list_properties, "HTMLFormElement"), "host", "constructor", "toString"]
    document_names = await tab.evaluate(list_properties, "Document")
    await tab.close()

    def build_form_page(names, image_names=(), in_shadow_root=False):
        fields = "".join(f'<input type="hidden" name="{name}">' for name in names)
        images = "".join(f'<img hidden name="{name}">' for name in image_names)
        form = f"""<form id="booking" aria-checked="true" style="color: #aaa; width: 400px">Faint text in a form
            <label>Name <input style="border: 1px solid #ddd; outline: 0"></label>{BAD_IMAGE}
            <p>Email <input placeholder="Type here"></p><a href="/" style="outline: 0">Read more</a>{fields}</form>"""
        return build_page((build_host(form, mode="open") if in_shadow_root else form) + images)

    pages = {
        "plain": build_form_page([]),
        "common names": build_form_page(["name", "id", "title", "action", "method", "target", "submit", "reset"]),
        "all names": build_form_page(form_names, document_names),
        "plain in a shadow root": build_form_page([], in_shadow_root=True),
        "all names in a shadow root": build_form_page(form_names, in_shadow_root=True),
    }
    results = await audit_pages(chromium, pages, *AUDITS, viewports=DESKTOP)
    findings = {name: list_findings(result) for name, result in results.items()}
    assert {"image-alt", "color-contrast", "aria-allowed-attr", "focus-not-visible"} <= {
        rule for _, rule, *_ in findings["plain"]
    }
    assert findings["common names"] == findings["all names"] == findings["plain"]
    assert findings["all names in a shadow root"] == findings["plain in a shadow root"]
    assert [gap for result in results.values() for gap in list_gaps(result)] == []


@pytest.mark.parametrize(
    ("trigger", "audits"),
    [
        ("onload = () => setTimeout(hang, 50)", ("content_audit", "zoom_audit", "keyboard_audit")),
        ("onresize = () => innerWidth > 500 && hang()", ()),
    ],
)
async def test_a_frame_that_hangs_is_a_gap(audit_page, serve, monkeypatch, trigger, audits):
    monkeypatch.setattr(isolated_world, "FRAME_OPEN_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(isolated_world, "FRAME_CALL_TIMEOUT_SECONDS", 3)
    monkeypatch.setattr(hold, "ROUTE_TIMEOUT_SECONDS", 0.3)
    script = f"<script>function hang() {{ for (;;); }} {trigger}</script>"
    other_site = serve({"/": build_page(f"<a href='/'>Advertisement</a>{script}")}, host="127.0.0.2")
    frame = f'<iframe title="a" style="width: 90%" src="{other_site.url}"></iframe>'
    audits = ("axe_core_audit", *audits)
    result = await audit_page(build_page(f"{BAD_IMAGE}{frame}<button>Send</button>"), audits, DEFAULT_VIEWPORTS)
    assert list_failure_targets(result) == [("image-alt", "/html/body/img")] * 2
    assert set(list_gaps(result)) == {(audit, GapCode.FRAME_NOT_TESTED, "/html/body/iframe") for audit in audits}
