"""Words in labels, class names and roles match whole."""

import pytest

from cwac_mcp.audits.content.forms import CONTACT_DATA_WORDS, SEARCH
from cwac_mcp.audits.content.media import MUTE_WORDS, PAUSE_WORDS
from cwac_mcp.audits.keyboard.reactions import WARNING_WORDS
from tests.audits.test_content_and_zoom import build_tone
from tests.support.findings import list_failure_targets
from tests.support.pages import audit_pages
from tests.support.sites import build_page


@pytest.mark.parametrize(
    ("pattern", "matching_texts", "other_texts"),
    [
        (
            PAUSE_WORDS,
            ["Play", "btn_pause", "togglePlayButton", "vjs-play-control"],
            ["display-flex", "Promotion", "Stopover"],
        ),
        (MUTE_WORDS, ["Unmute", "js-volume2"], ["Commute", "text-muted", "Resounding"]),
        (SEARCH, ["Search", "siteSearchInput", "searchbox", "q "], ["Research topic", "Findings", "quantity"]),
        (CONTACT_DATA_WORDS, ["Your e-mail", "you@example.org"], ["Microphone", "Automobile"]),
        (WARNING_WORDS, ["This will open a page"], ["Your choice will govern"]),
    ],
)
def test_patterns_match_whole_words(pattern, matching_texts, other_texts):
    assert [text for text in matching_texts + other_texts if pattern.search(text)] == matching_texts


async def test_a_class_that_contains_play_does_not_stop_audio(audit_page):
    body = '<audio autoplay loop src="/tone.wav"></audio><button class="display-flex text-muted">Menu</button>'
    result = await audit_page({"/": build_page(body), "/tone.wav": build_tone()}, audits=("content_audit",))
    assert list_failure_targets(result) == [("autoplay-no-control", "/html/body/audio")]


BLINKING = """<style>@keyframes blink {{ to {{ opacity: 0 }} }}</style>
    <p class="{}" style="animation: blink 1s infinite">Get the new timetable</p>"""
TABLE = (
    "<table><thead><tr><th {0}>Place<th {0}>Year</thead><tr><td>Old Mill<td>1880<tr><td>Customs House<td>1902</table>"
)
PASSWORD = '<form><div>{}<div><input id="password" type="password" placeholder="Enter password"></div></div></form>'
CASES = {
    "download": (BLINKING.format("download"), ["motion-no-pause"]),
    "loading": (BLINKING.format("isLoading"), []),
    "font stack": (
        '<style>p::before { content: "Closed on Sundays"; font-family: Arial, "Segoe UI Symbol" }</style><p></p>',
        ["css-content-text"],
    ),
    "label inside a word": ('<label>Age <input aria-label="Message"></label>', ["field-label-not-in-name"]),
    "label spaced otherwise": ('<label>E-mail <input aria-label="Work email"></label>', []),
    "header with two roles": (TABLE.format('role="columnheader button"'), []),
    "header with another role": (TABLE.format('role="cell"'), ["table-headers-missing"]),
    "label for a missing id": (PASSWORD.format('<label for="gone">Password</label>'), ["label-not-associated"]),
    "label for nothing": (PASSWORD.format("<p><label>Password</label></p>"), ["label-not-associated"]),
    "field names in MathML": ("<math><input name=q><select></select></math><img alt=photo>", ["alt-placeholder"]),
    "label for the field": (PASSWORD.format('<label for="password">Password</label>'), []),
}


async def test_the_content_audit_reads_whole_words_and_role_tokens(chromium):
    results = await audit_pages(
        chromium, {name: build_page(body) for name, (body, _) in CASES.items()}, "content_audit"
    )
    assert {name: [rule for rule, _ in list_failure_targets(result)] for name, result in results.items()} == {
        name: rules for name, (_, rules) in CASES.items()
    }
