import pytest

from cwac_mcp.audits.focus.traversal import KeyPressResult, TabStop
from cwac_mcp.audits.keyboard.order import evaluate_tab_order, parse_exit_keys
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, AuditOptions
from cwac_mcp.model.reasons import GapCode
from tests.support.findings import list_failures
from tests.support.labelled import list_reported_findings, parse_expected_findings, read_labelled_page
from tests.support.pages import audit_pages
from tests.support.sites import build_page

LINK = '<p><a href="/">A link</a></p>'
KEEPS_TAB = "onkeydown=\"if (event.key === 'Tab') event.preventDefault(); if ({exit_condition}) after.focus()\""
AFTER = '<a id="after" href="/">After</a>'
SHORTCUT = "<script>onkeydown = (event) => {{ if ({test}) note.textContent = Math.random() }}</script><p id='note'></p>"
BAR = '<header id="bar" style="position: sticky; top: 0; height: 70px; background: {color}">Site</header>'


def build_editor(exit_condition):
    return f'<textarea id="editor" {KEEPS_TAB.format(exit_condition=exit_condition)}></textarea>{AFTER}'


SMALL_PAGES = {
    "a field that keeps Tab": (LINK + build_editor("false"), [("keyboard-trap", "editor")]),
    "a field that Escape leaves": (LINK + build_editor("event.key === 'Escape'"), []),
    "a way out that is named": (f"<p>Use Alt + Q to leave the editor.</p>{build_editor('event.altKey')}", []),
    "a way out that is not named": (build_editor("event.altKey"), [("keyboard-trap", "editor")]),
    "focus taken back later": (
        f'{LINK}<input id="greedy" onblur="setTimeout(() => this.focus(), 80)">{LINK}',
        [("keyboard-trap", "greedy")],
    ),
    "a page that replaces built-ins": (
        f"<script>Map = Set = Promise = null</script>{build_editor('false')}",
        [("keyboard-trap", "editor")],
    ),
    "a frame of links": (f"{LINK}<iframe srcdoc='{LINK * 3}'></iframe>{LINK}", []),
    "a dialog that holds focus": (
        f'{LINK}<div role="dialog"><button onkeydown="event.preventDefault()">Got it</button></div>{LINK}',
        [],
    ),
    "a sticky header": (BAR.format(color="white") + LINK * 60, [("focus-obscured", "bar")]),
    "a sticky header with scroll padding": (
        "<style>html { scroll-padding-top: 80px }</style>" + BAR.format(color="white") + LINK * 60,
        [],
    ),
    "a see-through header": (BAR.format(color="none") + LINK * 60, []),
    "a banner over the footer": (
        '<a href="/" style="position: absolute; bottom: 9px">Privacy</a>'
        '<div id="banner" style="position: fixed; inset: auto 0 0; height: 90px; background: silver">Cookies</div>',
        [("focus-obscured", "banner")],
    ),
    "a letter as a shortcut": (SHORTCUT.format(test="event.key === 'j'"), [("character-key-shortcut", "body")]),
    "a shortcut that opens a panel": (
        SHORTCUT.format(test="event.key === '?' && document.body.classList.add('open')"),
        [("character-key-shortcut", "body")],
    ),
    "a shortcut with Ctrl": (SHORTCUT.format(test="event.key === 'j' && event.ctrlKey"), []),
    "a key that is only cancelled": (SHORTCUT.format(test="event.key === 'j' && event.preventDefault()"), []),
    "an answer to every key": (SHORTCUT.format(test="true"), []),
    "a shortcut with a switch": (
        SHORTCUT.format(test="event.key === 'j'") + "<label><input type='checkbox'>Use shortcuts</label>",
        [],
    ),
}


@pytest.fixture(scope="module")
async def results(chromium):
    pages = {name: build_page(body) for name, (body, _) in SMALL_PAGES.items()}
    pages["labelled"] = read_labelled_page("keyboard.html")
    pages["many kinds"] = build_page("".join(f'<a class="{"x" * n}" href="/">Link</a> ' for n in range(160)))
    options = AuditOptions(standard="wcag22aa")
    return await audit_pages(chromium, pages, "keyboard_audit", viewports=DEFAULT_VIEWPORTS[1:], options=options)


async def test_keyboard_audit_reports_exactly_the_labelled_elements(results):
    assert list_reported_findings(results["labelled"]) == parse_expected_findings(read_labelled_page("keyboard.html"))


@pytest.mark.parametrize("name", SMALL_PAGES)
async def test_keyboard_audit_reports_page_level_failures(results, name):
    failures = list_failures(results[name])
    assert [finding.rule.id for finding in failures] == [rule for rule, _ in SMALL_PAGES[name][1]]
    assert all(
        part in finding.element.target for finding, (_, part) in zip(failures, SMALL_PAGES[name][1], strict=True)
    )


async def test_unreached_tab_stops_are_a_coverage_gap(results):
    assert [gap.message for gap in results["many kinds"].reports[0].result.gaps] == [
        "10 of 160 Tab stops lie beyond the limit of 150 key presses"
    ]
    assert "beyond a focus trap" in results["a field that keeps Tab"].reports[0].result.gaps[0].message


async def test_a_gap_covers_only_the_rules_or_the_frame_that_it_affects(results):
    [traversal_gap] = results["many kinds"].reports[0].result.gaps
    assert {"focus-not-visible", "keyboard-trap"} <= set(traversal_gap.rules)
    assert not {"skip-link-broken", "control-not-focusable", "dialog-focus-not-held"} & set(traversal_gap.rules)
    _, interaction_gap = results["a field that keeps Tab"].reports[0].result.gaps
    assert "hover-only-content" in interaction_gap.rules
    assert "keyboard-trap" not in interaction_gap.rules
    [frame_gap] = results["a frame of links"].reports[0].result.gaps
    assert (frame_gap.code, frame_gap.target) == (GapCode.FRAME_NOT_TESTED, "/html/body/iframe")


async def test_shortcut_dom_changes_are_reverted(results):
    [finding] = list_failures(results["a shortcut that opens a panel"])
    assert finding.element.html.startswith("<body>")


def test_parse_exit_keys_reads_only_exit_instructions():
    text = "Save with Ctrl+S. To exit the editor, press CTRL + Shift + M\nF6 moves focus on"
    assert parse_exit_keys(text) == ["Control+Shift+m", "F6"]


@pytest.mark.parametrize(("rtl", "finding_count"), [(False, 1), (True, 0)])
def test_evaluate_tab_order_follows_text_direction(rtl, finding_count):
    right, left = TabStop(0, box=[100, 0, 190, 20], rtl=rtl), TabStop(1, box=[0, 0, 90, 20], rtl=rtl)
    assert len(evaluate_tab_order([KeyPressResult(right), KeyPressResult(left, origin_ref=0)])) == finding_count


def test_evaluate_tab_order_allows_a_move_to_the_next_column():
    bottom, top = TabStop(0, box=[0, 500, 90, 520]), TabStop(1, box=[300, 0, 390, 20])
    assert evaluate_tab_order([KeyPressResult(bottom), KeyPressResult(top, origin_ref=0)]) == []
