"""Content that waits for scrolling or for a first input appears, and the page ends as it began."""

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.browser.tab import Tab
from cwac_mcp.model.page import PageJob
from tests.support.loading import (
    ARTICLE,
    LATE_FAILURES,
    build_site,
    get_failed_rules,
    get_gap_codes,
    has_late_link,
    load_sites,
)
from tests.support.sites import Reply

SPACER = "<div style='height: 3000px'></div>"
LONG_PAGE = f"{ARTICLE}{SPACER}<p id='marker'>More</p>{SPACER}"


def observe_marker(action):
    return f"new IntersectionObserver(([entry]) => entry.isIntersecting && {action}).observe(marker)"


async def test_observer_far_down_the_page_adds_findings(chromium):
    results, _ = await load_sites(
        chromium, {"lazy": build_site(observe_marker("render()"), LONG_PAGE)}, "axe_core_audit"
    )
    assert get_failed_rules(results["lazy"]) == LATE_FAILURES


async def test_lazy_content_and_delayed_scripts_appear(chromium):
    is_in_view = "marker.getBoundingClientRect().top < innerHeight && marker.getBoundingClientRect().bottom > 0"
    delayed_script = """const load = (event) => event.isTrusted &&
        document.head.append(Object.assign(document.createElement('script'), { src: '/late.js' }));
        for (const type of ['keydown', 'mousemove', 'touchstart']) addEventListener(type, load)"""
    sites = {
        "observer, then a request": build_site(
            observe_marker("fetch('/data').then(render)"), LONG_PAGE, data=Reply(delay=0.5)
        ),
        "observer in a scroll container": build_site(
            observe_marker("render()"), f"<div style='height: 300px; overflow: auto'>{LONG_PAGE}</div>"
        ),
        "throttled scroll listener": build_site(
            f"addEventListener('scroll', () => requestAnimationFrame(() => window.marker && {is_in_view} && render()))",
            LONG_PAGE,
        ),
        "debounced listener at the end": build_site(
            "let id; onscroll = () => { clearTimeout(id); id = setTimeout(() => scrollY > 5000 && render(), 100) }",
            LONG_PAGE,
        ),
        "lazy frame": build_site(
            "onmessage = render",
            f"{ARTICLE}{SPACER * 4}<iframe loading='lazy' src='/frame'></iframe>",
            frame="<script>parent.postMessage(1)</script>",
        ),
        "trusted input": build_site(delayed_script, ARTICLE, late_js="render()"),
        "mouse movement": build_site("addEventListener('mousemove', render, { once: true })"),
    }
    results, _ = await load_sites(chromium, sites)
    actual = {name: (has_late_link(result), get_gap_codes(result)) for name, result in results.items()}
    assert actual == dict.fromkeys(sites, (True, []))


async def test_infinite_scroll_is_bounded_and_scroll_position_is_restored(chromium, serve):
    script = f"""addEventListener('scroll', () => {{
        if (scrollY + innerHeight >= document.body.scrollHeight) app.insertAdjacentHTML('beforeend', "{SPACER}");
    }})"""
    site = serve(build_site(script, ARTICLE + SPACER))
    positions = []

    async def record_positions(tab):
        positions.extend(await tab.page.evaluate("[scrollY, Math.floor(document.body.scrollHeight / 3000)]"))

    async with chromium.open_session(SessionSpec(site_url=site.url)) as session:
        await run_page_job(session, PageJob(url=site.url, audits=()), record_positions)
    assert positions == [0, 4]


async def test_external_tab_is_not_scrolled(chromium, serve):
    site = serve(build_site("onscroll = render", f"{ARTICLE}{SPACER * 4}<img loading='lazy' src='/photo'>"))
    async with await (await chromium.start()).new_context() as context:
        tab = await Tab.attach(await context.new_page())
        await tab.navigate(site.url)
        await tab.wait_until_rendered()
        assert tab.loader.snapshot.can_explore
        assert await tab.page.locator("input").count() == 0
    assert ("GET", "/photo") not in site.requests
