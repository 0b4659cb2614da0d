"""Our shortcuts must give stock axe's findings. Each case is built to trip one of them."""

import random

import anyio
import pytest

from cwac_mcp.browser.isolated_world import IsolatedWorld, Script
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from tests.support.sites import build_page
from tests.support.stock_axe import run_stock_axe

DARK = "background: #222"
COVER = "position: absolute; inset: 0"
CONTRAST_TRAPS = f"""
<style>.veil {{ position: relative }} .veil::before {{ content: ""; {COVER}; {DARK} }}</style>
<p style="color: #767676">Just enough</p><p style="color: #777">Just short</p>
<p style="color: #888; font-size: 24px">Large</p><p style="color: #888; font-size: 23px">Nearly large</p>
<p style="color: #888; font: bold 19px serif">Large and bold</p>
<p style="color: #888; font: 600 19px serif">Not bold</p>
<div style="opacity: .3"><p>Faded by a parent</p></div>
<p style="color: rgb(0 0 0 / .4)">Clear ink</p><p style="-webkit-text-fill-color: #ccc">Filled</p>
<p style="color: oklch(.8 0 0)">Another colour space</p>
<p style="background: rgb(0 0 0 / .8)">On a clear layer</p>
<div style="position: relative"><div style="{COVER}; {DARK}"></div><p style="position: relative">Over a peer</p></div>
<div style="position: relative"><p>Under a sibling</p><div id="lid" style="{COVER}; {DARK}"></div></div>
<div style="position: relative; z-index: 0"><p>Over a sunken one</p><i style="{COVER}; {DARK}; z-index: -1"></i></div>
<p style="position: relative; z-index: 0">Over its own child<i style="{COVER}; {DARK}; z-index: -1"></i></p>
<div style="{DARK}; height: 20px"></div><p style="margin-top: -20px">Pulled up</p>
<div style="{DARK}; height: 0"><p style="color: #eee">Outside its parent</p></div>
<div style="{DARK}"><p style="color: #eee; float: left">Floated out</p></div><br clear="all">
<div style="{DARK}; visibility: hidden"><p style="color: #eee; visibility: visible">In a hidden parent</p></div>
<div style="{DARK}; display: contents"><p style="color: #eee">In no box</p></div>
<div style="{DARK}"><p style="color: #eee; translate: 0 40px; margin-bottom: 60px">Moved away</p></div>
<p id="gradient" style="background: linear-gradient(#000, #fff)">On a gradient</p>
<p id="veiled" class="veil">Under a pseudo-element</p>
<p style="color: #fff; text-shadow: 0 0 3px #eee">Shadowed</p><p style="-webkit-text-stroke: 2px #ddd">Outlined</p>
<div style="{DARK}"><p style="color: #fff; mix-blend-mode: multiply">Blended</p></div>
<div style="{DARK}; height: 40px; overflow: auto"><p style="color: #eee; margin: 90px 0">Scrolled</p>
<p>Dark on dark</p></div>
<input aria-label="a" value="Field" style="color: #ccc"><select aria-label="b" style="color: #ccc"><option>One</select>
<x-box><template shadowrootmode="open"><div style="{DARK}"><slot></slot></div></template><p>Slotted</p></x-box>
"""
RULE_TRAPS = """
<a href="/"><span aria-hidden="true">Hidden</span></a><a href="/"><span hidden>Hidden</span></a>
<a href="/"><b style="visibility: hidden">Hidden</b></a><a href="/">&nbsp;</a><a href="/"><span inert>Inert</span></a>
<a href="/"><span role="textbox">Field</span></a><a href="/"><script>0</script></a>
<a href="/" style="display: block; content-visibility: hidden"><b>Skipped</b></a>
<p>Some words around <a href="/" style="text-decoration: none; color: #003">a plain link</a> in a sentence.</p>
<p style="text-decoration: underline">Some words around <a href="/" style="color: #003">a link</a> in a sentence.</p>
<ul role="navigation"><li>Lost</li></ul><div><li>Lost</li></div><ul>Text<li>Item</li></ul>
<ul><li role="button">X</li></ul>
<dl role="navigation"><dt>Lost</dt></dl><div><dd>Lost</dd></div>
<div role="button" tabindex="0"><a href="/">Nested</a></div><button><a href="/">Nested</a></button>
<span aria-checked="true" aria-nonsense="1" aria-live="often">Attributes</span><span aria-label="Named"></span>
<button aria-label="Send">Cancel order</button><input aria-label="c" autocomplete="nonsense">
<div style="height: 20px; overflow-y: scroll"><p style="height: 90px">One</p><p>Two</p></div>
<div hidden><span aria-nonsense="1">Hidden</span><ul role="navigation"><li>Hidden</li></ul></div>
<div id="twice"><img src="data:,"></div><div id="twice"><svg role="img"></svg><img id="it's" src="data:,"></div>
"""
BARE = 'href="/" style="text-decoration: none; color: #003"'
LINK_TRAPS = f"""
<ul><li><a {BARE}>Alone</a></li><li><a {BARE}>One</a> <a {BARE}>Two</a><ul><li>Nested words only</li></ul></li></ul>
<p><span><b>Some words, deep in other elements</b></span> <a {BARE}>link</a></p>
<p><a>Some words in an anchor with no address</a> <a {BARE}>link</a></p>
<p><a href="/" role="note">Some words in a link that is no link</a> <a {BARE}>link</a></p>
<p><span style="display: inline-block">Some words in a box on the line</span> <a {BARE}>link</a></p>
<p><span style="display: contents">Some words in no box at all</span> <a {BARE}>link</a></p>
<a href="/" style="display: block; color: #000">Words in a block <span role="link" style="color: #003">link</span></a>
<x-text><template shadowrootmode="open"><p>Some words in a shadow root <slot></slot></p></template>
<a {BARE}>link</a></x-text>
<div style="{DARK}; color: #fff">Some words on dark <span><a href="/" style="all: unset; color: #ddf">link</a></span>
</div>
<div style="{DARK}; color: #fff; height: 40px; overflow: auto" tabindex="0">
<p style="margin: 90px 0">Some scrolled words <a href="/" style="all: unset; color: #ddf">link</a></p></div>
<p style="letter-spacing: 0.01em ! IMPORTANT">Tight</p><p style="letter-spacing: 0.01em">Loose enough</p>
"""
SENTENCE = f"Some words around <a {BARE}>a link</a> in a sentence."
# All its text plainly has enough contrast, so that no element needs axe's grid.
SLOT_TRAPS = f"""
<p>Plain</p>
<x-text><template shadowrootmode="open"><p><slot>{SENTENCE}</slot></p>
<dl><slot name="terms"><dt>Term</dt><dd>Meaning</dd></slot></dl></template></x-text>
<x-text><template shadowrootmode="open">No slot</template><label for="field">Not shown</label></x-text>
<input id="field"><input>
"""
BOXED_SLOT_TRAPS = f"""
<x-box><template shadowrootmode="open"><div><slot style="display: block; {DARK}"></slot></div></template>
<p>Dark on dark</p></x-box>
<x-box><template shadowrootmode="open"><div><slot style="display: block">{SENTENCE}</slot></div></template></x-box>
<p>{SENTENCE}</p>
"""
STYLES = [
    *("color: #111", "color: #eee", "color: #777", "color: rgb(0 0 0 / .6)", "font-size: 25px", "opacity: .7"),
    *("background: #fff", "background: #111", "background: #888", "background: rgb(0 0 0 / .5)") * 2,
    *("position: relative", "position: relative; top: 15px", "position: absolute", "position: sticky; top: 0"),
    *("z-index: -1", "z-index: 2", "float: left", "display: inline", "display: flex", "margin-top: -12px"),
    *("height: 12px", "width: 60px", "overflow: auto", "overflow: hidden", "padding: 6px", "transform: scale(.9)"),
]


def build_random_boxes(seed, count=120):
    generator = random.Random(seed)

    def build_box(depth):
        inner = "".join(
            build_box(depth - 1) if depth and generator.random() < 0.7 else "Some text"
            for _ in range(generator.randint(1, 2))
        )
        return f'<div style="{"; ".join(generator.sample(STYLES, generator.randint(1, 3)))}">{inner}</div>'

    return "".join(f'<div style="position: relative; min-height: 70px">{build_box(2)}</div>' for _ in range(count))


PAGES = {
    "contrast": build_page(CONTRAST_TRAPS),
    "rules": build_page(RULE_TRAPS),
    "links": build_page(LINK_TRAPS),
    "slots": build_page(SLOT_TRAPS),
    "slots and a dialog": build_page(f"{SLOT_TRAPS}<dialog open>Open</dialog>"),
    "slots with boxes": build_page(BOXED_SLOT_TRAPS),
    "field named like a method": build_page(
        f"<form><input name='hasAttribute' aria-label='a'></form><p>{SENTENCE}</p>"
    ),
    "text far from its box": build_page(
        "<p style='color: #aaa; height: 9px; line-height: 2000px'>Far below its box</p>"
        "<img src='data:,' style='position: absolute; top: 3000px; width: 9px; height: 9px'>"
    ),
    "open dialog": build_page(
        "<p style='color: #aaa'>Behind</p><dialog open><p style='color: #aaa'>In front</p></dialog>"
    ),
    "dark body": build_page(
        "<p>Dark</p><p style='color: #eee'>Light</p>", head=f"<style>body {{ {DARK}; height: 0 }}</style>"
    ),
    "dark root": build_page(
        "<p style='margin-top: 50px'>Below the body</p>",
        head=f"<style>html {{ {DARK} }} body {{ background: #fff; height: 9px; padding: 1px }}</style>",
    ),
    "random boxes": build_page(build_random_boxes(1)),
}


def get_own_target(finding):
    """Stock axe does not name the host of a shadow root."""
    return finding.element.target.rpartition(" >> ")[2]


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize("standard", ["wcag21aa", "wcag22aaa"])
async def test_findings_equal_stock_axe_findings(audit_page, chromium, name, standard):
    result = await audit_page(PAGES[name], viewports=DEFAULT_VIEWPORTS, standard=standard)
    tab = await (await chromium.start()).new_page()
    for report in result.reports:
        stock = await run_stock_axe(tab, result.url, report.viewport, AuditOptions(standard=standard).tags)
        expected = sorted((rule, target, html) for rule, target, html, _ in stock["violations"])
        ours = [each for each in report.result.findings if each.is_failure]
        assert expected
        assert sorted((each.rule.id, get_own_target(each), each.element.html) for each in ours) == expected
        assert not report.result.gaps
        review_items = {(each.rule.id, get_own_target(each)) for each in report.result.findings if each.question}
        assert review_items <= {(rule, target) for rule, target, *_ in stock["incomplete"]}
        if name == "contrast":
            undecided = " ".join(each.element.html for each in report.result.findings if each.question)
            assert all(text in undecided for text in ("Under a sibling", "On a gradient", "Under a pseudo-element"))
    await tab.close()


async def test_table_review_items_equal_stock_axe_items(audit_page, chromium):
    generator = random.Random(1)
    starts = ["<th>"] * 5 + ["<td>"] * 5 + ["<th scope=row>", "<th scope=COL>", "<td scope=row>", "<td colspan=2>"]

    def build_table():
        rows = (
            "".join(f"{generator.choice(starts)}Cell" for _ in range(generator.choice([1, 2, 2, 3]))) for _ in range(3)
        )
        return f"<table><caption>Table</caption><tr>{'<tr>'.join(rows)}</table>"

    result = await audit_page(build_page("".join(build_table() for _ in range(600))), viewports=DEFAULT_VIEWPORTS[:1])
    (report,) = result.reports
    tab = await (await chromium.start()).new_page()
    stock = await run_stock_axe(tab, result.url, report.viewport, AuditOptions().tags)
    await tab.close()
    expected = {target for rule, target, *_ in stock["incomplete"] if rule == "th-has-data-cells"}
    assert 0 < len(expected) < 500
    assert {each.element.target for each in report.result.findings if each.rule.id == "th-has-data-cells"} == expected


async def test_scripts_load_after_cancelled_call(chromium, tmp_path):
    small, large, main = (tmp_path / f"{name}.js" for name in ("small", "large", "main"))
    small.write_text("cwac.answer = 42;")
    large.write_text("for (const end = Date.now() + 500; Date.now() < end; );")
    main.write_text("cwac.ask = () => cwac.answer;")
    script = Script(main, dependencies=(Script(small), Script(large, is_resident=True)))
    tab = await (await chromium.start()).new_page()
    cdp = await tab.context.new_cdp_session(tab)
    world = await IsolatedWorld.open(tab, cdp, (await cdp.send("Page.getFrameTree"))["frameTree"]["frame"]["id"])
    with anyio.move_on_after(0.1):
        await world.call(script, "cwac.ask")
    assert await world.call(script, "cwac.ask", returns=int) == 42
    await tab.close()
