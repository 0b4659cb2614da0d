"""Each case is markup with one failure, and the expected markup or CSS of its patch."""

import colorsys
import re

import pytest

from tests.support.sites import BAD_IMAGE, Site, build_page

STYLE = """<style>section { margin: 30px } .note { color: #5b9bd5 } .plain a { text-decoration: none; color: #00e }
.tiny { width: 12px; height: 12px; padding: 0 } .scroll { height: 30px; overflow: auto }</style>"""

CASES = {
    "span-label": (
        "label",
        '<span>Name</span> <input name="n">',
        '<label for="n">Name</label> <input name="n" id="n">',
    ),
    "text-label": (
        "label",
        '<input type="checkbox" id="k">Keep',
        '<input type="checkbox" id="k"><label for="k">Keep</label>',
    ),
    "lost-label": ("label", '<label for="x">Town</label><input id="town">', '<label for="town">Town</label>'),
    "role": ("aria-roles", '<div role="buton" tabindex="0">Go</div>', '<div role="button" tabindex="0">Go</div>'),
    "attribute": (
        "aria-valid-attr",
        '<button aria-expandd="true">A</button>',
        '<button aria-expanded="true">A</button>',
    ),
    "value": (
        "aria-valid-attr-value",
        '<button aria-pressed="yes">B</button>',
        '<button aria-pressed="true">B</button>',
    ),
    "state": ("aria-allowed-attr", '<button aria-selected="true">C</button>', '<button aria-pressed="true">C</button>'),
    "required": ("aria-required-attr", '<b role="checkbox">D</b>', '<b role="checkbox" aria-checked="false">D</b>'),
    "children": (
        "aria-required-children",
        '<div role="list"><b>E</b></div>',
        '<div role="list"><b role="listitem">E</b></div>',
    ),
    "parent": (
        "aria-required-parent",
        '<div><b role="tab">F</b></div>',
        '<div role="tablist"><b role="tab">F</b></div>',
    ),
    "hidden": ("aria-hidden-focus", '<a href="/" aria-hidden="true">G</a>', '<a href="/">G</a>'),
    "token": (
        "autocomplete-valid",
        '<input title="H" autocomplete="zip">',
        '<input title="H" autocomplete="postal-code">',
    ),
    "lang": ("valid-lang", '<p lang="Māori">Kia ora</p>', '<p lang="mi">Kia ora</p>'),
    "list": ("list", "<ul><li>I</li><ul><li>J</li></ul></ul>", "<ul><li>I<ul><li>J</li></ul></li></ul>"),
    "item": ("listitem", "<li>K</li>", "<ul><li>K</li></ul>"),
    "terms": ("definition-list", "<dl><dt>L</dt><p>M</p></dl>", "<dl><dt>L</dt><dd><p>M</p></dd></dl>"),
    "headers": (
        "td-headers-attr",
        '<table><tr><th id="h">N</th></tr><tr><td headers="h q">O</td></tr></table>',
        '<table><tbody><tr><th id="h">N</th></tr><tr><td headers="h">O</td></tr></tbody></table>',
    ),
    "scroll": (
        "scrollable-region-focusable",
        '<div class="scroll">P<br>Q<br>R<br>S</div>',
        '<div class="scroll" tabindex="0">P<br>Q<br>R<br>S</div>',
    ),
    "spacing": (
        "avoid-inline-spacing",
        '<p style="letter-spacing: 0 !important">T u</p>',
        '<p style="letter-spacing: 0">T u</p>',
    ),
    "link": (
        "link-in-text-block",
        '<div class="plain">Read all of <a id="l" href="/">this</a> before you start.</div>',
        "#l { text-decoration: underline; }",
    ),
    "size": (
        "target-size",
        '<button class="tiny" id="t" title="V"></button><button style="height: 30px">Wide</button>',
        "#t { min-width: 24px; min-height: 24px; }",
    ),
}
OTHERS = f"""<p class="note" id="one">One</p><p class="note">Two</p>
<h2>Our office</h2><p>Before {BAD_IMAGE.replace(">", ' id="i" width="40" height="40">')} after</p>
<iframe title="Inner" src="/inner"></iframe>
<x-card><template shadowrootmode="open"><style>p {{ color: #aaa }}</style><p>In shadow</p></template></x-card>"""


@pytest.fixture(scope="module")
async def issue_ids(agent):
    body = "".join(f'<section id="case-{name}">{markup}</section>' for name, (_, markup, _) in CASES.items())
    head = f'{STYLE}<meta name="viewport" content="width=device-width, user-scalable=no">'
    inner = Site({"/": build_page("<p>Size</p><select><option>1</select>")}, host="127.0.0.2")
    site = Site({"/": build_page(body + OTHERS.replace("/inner", inner.url), head=head)})
    yield await agent.get_issue_ids(site.url)
    site.close()
    inner.close()


def find_issue_id(ids, rule, part=""):
    return next(issue_id for (its_rule, selector), issue_id in ids.items() if its_rule == rule and part in selector)


async def test_computed_patches_are_verified(agent, issue_ids):
    own = [(key, issue_id) for key, issue_id in issue_ids.items() if key[0] in {rule for rule, _, _ in CASES.values()}]
    fixes = await agent.remediate(*({"issueId": issue_id} for _, issue_id in own))
    assert [(fix.rule, fix.verification) for fix in fixes if not fix.verified] == []
    patches = {
        (fix.rule, text) for fix in fixes for text in (fix.html, fix.css, *(c.html for c in fix.alsoChange or ()))
    }
    assert {(rule, expected) for rule, _, expected in CASES.values()} - patches == set()


async def test_fixes_reach_the_head_frames_shadow_roots_and_shared_rules(agent, issue_ids):
    keys = [("meta-viewport",), ("select-name", " >> "), ("color-contrast", " >> "), ("color-contrast", "#one")]
    zoom, framed, shadowed, shared = await agent.remediate(
        *({"issueId": find_issue_id(issue_ids, *key)} for key in keys)
    )
    assert all(fix.verified for fix in (zoom, framed, shadowed, shared))
    assert (zoom.html, zoom.wcag) == ('<meta name="viewport" content="width=device-width">', ["1.4.4"])
    assert framed.alsoChange[0].html == '<p><label for="select-1">Size</label></p>'
    assert shadowed.css == "p { color: #767676; }"
    assert shared.alsoFixes == 1
    color = re.fullmatch(r"\.note \{ color: #(\w{6}); \}", shared.css)[1]
    old_hue, new_hue = (colorsys.rgb_to_hls(*(part / 255 for part in bytes.fromhex(c)))[0] for c in ("5b9bd5", color))
    assert abs(old_hue - new_hue) < 0.005
    assert 4.5 <= float(re.search(r"that is ([\d.]+):1", shared.summary)[1]) < 4.6


async def test_missing_text_is_requested_and_not_generated(agent, issue_ids):
    image = find_issue_id(issue_ids, "image-alt")
    gap, worded, decoration = await agent.remediate(
        {"issueId": image}, {"issueId": image, "text": 'A "red" door'}, {"issueId": image, "text": ""}
    )
    assert (gap.status, gap.verified, gap.picture) == ("needs_text", False, 1)
    assert gap.html.endswith(' alt="{{TEXT}}">')
    assert (gap.context.heading, gap.context.textBefore[-6:], gap.context.textAfter) == (
        "Our office",
        "Before",
        "after",
    )
    assert agent.screenshots[0].startswith(b"\x89PNG")
    assert worded.verified and worded.html.endswith(' alt="A &quot;red&quot; door">')
    assert decoration.verified and decoration.html.endswith(' alt="">')


async def test_missing_lang_is_detected_from_page_text(agent, serve):
    text = "<p>Nous sommes ouverts tous les jours de la semaine, et nous répondons à vos questions avec plaisir.</p>"
    site = serve({"/": build_page(text).replace(' lang="en"', "")})
    [fix] = await agent.remediate({"issueId": find_issue_id(await agent.get_issue_ids(site.url), "html-has-lang")})
    assert (fix.verified, fix.replaces, fix.html) == (True, "<html>", '<html lang="fr">')


async def test_patches_are_verified_by_the_audit_of_the_finding(agent, serve):
    body = f"""<style>#go:focus {{ outline: none }}</style><main><h1>Tides</h1><a id="go" href="/">Tide tables</a>
        {BAD_IMAGE.replace(">", ' id="i" width="90" height="90" alt="IMG_0042.jpg">')}</main>"""
    ids = await agent.get_issue_ids(serve({"/": build_page(body, title="Tides at Akaroa")}).url, thorough=True)
    ring, no_ring, alt, same_failure = await agent.remediate(
        {"issueId": ids["focus-not-visible", "#go"]},
        {"issueId": ids["focus-not-visible", "#go"], "css": "#go:hover { outline: 2px solid }"},
        {"issueId": ids["alt-file-name", "#i"], "text": "The harbour at low tide"},
        {"issueId": ids["alt-file-name", "#i"], "text": "IMG_0043.jpg"},
    )
    assert [fix.verified for fix in (ring, no_ring, alt, same_failure)] == [True, False, True, False]
    assert ring.css.startswith("#go:focus-visible { outline: 2px solid")
