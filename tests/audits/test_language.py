import pytest

from cwac_mcp.audits.language.grades import Grades, compute_grades, count_sentences, count_syllables
from tests.support.pages import audit_pages
from tests.support.sites import Reply, build_page

# 10 words, 15 syllables, and one word of three syllables.
SENTENCE = "The family went walking, slowly, along the old stone road. "
PROSE = f"<p>{SENTENCE * 5}</p>" * 6
FRENCH = f"<p lang='fr'>{'Le gouvernement présente une information importante, aujourd’hui. ' * 9}</p>"
MENU = "<nav><ul>" + "<li><a href='/'>Administrative organisation</a></li>" * 20 + "</ul></nav>"
LONGER_WHEN_WIDE = f"""<script>
    const draw = () => document.querySelector("main").innerHTML = `{PROSE}`.repeat(innerWidth > 600 ? 2 : 1);
    draw(); onresize = draw</script>"""


def build_article(body, after="", **options):
    return build_page(f"{MENU}<main>{body}</main>{after}", title="", **options)


# Each page, and the sentences that are graded at the small and at the medium viewport.
CASES = {
    "plain": (build_article(PROSE), [30, 30]),
    "a region's English": (build_article(PROSE, lang="EN-nz"), [30, 30]),
    "another language": (build_article(PROSE, lang="mi"), []),
    "no language": (build_article(PROSE, lang=""), []),
    "a passage in another language": (build_article(PROSE + FRENCH), [30, 30]),
    "English within another language": (build_article(f"{FRENCH}<div lang='en'>{PROSE}</div>", lang="fr"), [30, 30]),
    "too short": (build_article(f"<p>{SENTENCE * 9}</p>"), []),
    "paragraphs in a list item, which count twice as in CWAC": (
        build_article(f"{PROSE}<ul><li>{PROSE}</li></ul>"),
        [90, 90],
    ),
    "hidden text": (build_article(f"{PROSE}<div hidden>{PROSE}</div>"), [30, 30]),
    "text that follows the viewport": (build_article("", LONGER_WHEN_WIDE), [30, 60]),
    "Trusted Types": (
        Reply(
            # Readability first throws a sidebar away, and then puts the page's HTML back to try again.
            build_page(f"<div class='sidebar'>{PROSE}</div>", title=""),
            headers={"Content-Security-Policy": "require-trusted-types-for 'script'"},
        ),
        [30, 30],
    ),
}


async def test_only_the_english_of_the_main_content_is_graded(chromium):
    results = await audit_pages(chromium, {name: html for name, (html, _) in CASES.items()}, "language_audit")
    assert {name: result.reason for name, result in results.items() if result.outcome != "audited"} == {}
    rows = {name: [row for report in result.reports for row in report.result.rows] for name, result in results.items()}
    assert {name: [row["num_sentences"] for row in rows[name]] for name in CASES} == {
        name: sentences for name, (_, sentences) in CASES.items()
    }
    assert {(row["flesch_kincaid_gl"], row["smog_gl"]) for found in rows.values() for row in found} == {
        ("6.010", "8.842")
    }


def test_punctuation_is_not_a_word():
    assert compute_grades([f"“{SENTENCE}” — (…) ;"] * 20) == Grades(
        sentence_count=20, word_count=200, syllable_count=300, polysyllable_count=20
    )


@pytest.mark.parametrize(
    ("word", "syllables"),
    [("road", 1), ("about", 2), ("accessibility", 6), ("doesn't", 2), ("url", 1), ("zzzzyx", 1), ("", 1)],
)
def test_syllables_come_from_the_dictionary(word, syllables):
    assert count_syllables(word) == syllables


@pytest.mark.parametrize(
    ("block", "sentences"),
    [
        ("A heading", 1),
        ("One. Two! Three?", 3),
        ("Use os.path in 3.14.", 1),
        ('"Stop." She did.', 2),
        ("Ask Dr. J. Smith, e.g. by 5 p.m. today.", 1),
        (" ¶ ", 0),
    ],
)
def test_count_sentences_skips_abbreviations(block, sentences):
    assert count_sentences(block) == sentences
