import random
import string

import pytest

from cwac_mcp.analysis.compare import compare_scans
from cwac_mcp.analysis.matching import FindingMatcher
from cwac_mcp.model.finding import ElementLocation
from cwac_mcp.model.fingerprint import Fingerprint
from tests.support.results import SITE, convert_to_cwac_scan, make_audited_page, make_finding, write_scan

URL = SITE.url
IMAGE = make_finding('<img src="a.png">')


def create_fingerprint(target, html, context=""):
    return Fingerprint.from_element(ElementLocation(target, html, context))


def find_unmatched(before, after):
    """Return the indexes in `before` and in `after` that have no match."""
    pairs = FindingMatcher(after).match_all(before)
    return set(range(len(before))) - set(pairs.values()), set(range(len(after))) - pairs.keys()


def is_match(before, after, targets=("/html/body/div/p", "/html/body/div[2]/p[3]")):
    return find_unmatched(
        [create_fingerprint(targets[0], before, "")], [create_fingerprint(targets[1], after, "")]
    ) == (
        set(),
        set(),
    )


def count_changes(before, after):
    return {kind: issues for kind, issues in compare_scans(before, after).counts if issues}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('<button id=":r1:" class="css-1a2b3c"></button>', '<button id=":r9:" class="css-zzqq"></button>'),
        ('<button class="Nav_close__x7-z2"></button>', '<button class="Nav_close__abcde"></button>'),
        ('<button class="sc-bdVaJa kQwXzT"></button>', '<button class="sc-htpNat bZxPqL"></button>'),
        ('<input id="mat-input-3" aria-describedby="h-3">', '<input id="mat-input-12" aria-describedby="h-12">'),
        (
            '<button data-v-7ba5bd90="" _ngcontent-c12=""></button>',
            '<button data-v-11aa22bb="" _ngcontent-c7=""></button>',
        ),
        ('<img src="/logo.3f2a9c1d.png">', '<img src="/logo.deadbeef.png">'),
        ('<img src="/assets/logo-BxK3_a9Z.png">', '<img src="/assets/logo-Dq-wErty.png">'),
        ('<img src="/logo.png?v=17">', '<img src="/logo.png?v=18">'),
        ('<p class="apple">Opening hours</p>', '<p class="melon">Opening hours</p>'),
        ('<button id="gavelo" class="numira"></button>', '<button id="pokesa" class="datilu"></button>'),
    ],
)
def test_matcher_ignores_generated_names_and_position(before, after):
    assert is_match(before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('<img src="photo1.png">', '<img src="photo2.png">'),
        ('<a href="/product/123"></a>', '<a href="/product/456"></a>'),
        ('<button class="close"></button>', '<button class="menu"></button>'),
        ('<input id="email">', '<input id="phone">'),
        ("<p>Opening hours</p>", "<p>Contact us</p>"),
    ],
)
def test_matcher_rejects_different_element(before, after):
    assert not is_match(before, after)


def test_matcher_accepts_changed_text_but_not_changed_image_at_same_target():
    position = ("/html/body/p", "/html/body/p")
    assert is_match("<time>3 May</time>", "<time>4 May</time>", position)
    assert not is_match('<img src="cat.png">', '<img src="dog.png">', position)


@pytest.mark.parametrize("letters", [string.ascii_lowercase, string.ascii_letters + string.digits, "0123456789abcdef"])
def test_matcher_finds_only_added_element_between_random_builds(letters):
    rng = random.Random(5)

    def build_fingerprints(*more):
        def generate_name():
            return "".join(rng.choices(letters, k=rng.randint(5, 10)))

        elements = [
            f'<img id="{generate_name()}" class="{generate_name()}" src="/hero.{rng.randbytes(4).hex()}.png">',
            f'<button class="icon {generate_name()}"></button>',
            f'<input id="{generate_name()}" type="text">',
            f'<a class="{generate_name()}" href="#{generate_name()}"></a>',
            *more,
        ]
        return [
            create_fingerprint(f"/html/body/div[{rng.randint(2, 9)}]/x", html, f"div.{generate_name()}")
            for html in elements
        ]

    for _ in range(100):
        assert find_unmatched(build_fingerprints(), build_fingerprints('<img src="/new.png">')) == (set(), {4})


def test_comparison_counts_repeated_findings(tmp_path):
    before = write_scan(
        tmp_path / "a", [make_audited_page(URL, IMAGE, IMAGE, IMAGE, make_finding('<img src="old.png">'))]
    )
    after = write_scan(
        tmp_path / "b",
        [
            make_audited_page(URL, IMAGE, IMAGE, make_finding('<img src="new.png">')),
            make_audited_page(f"{URL}x", IMAGE),
        ],
    )
    comparison = compare_scans(before, after, "new", limit=1, offset=1)
    assert dict(comparison.counts) == {"new": 2, "fixed": 2, "unchanged": 2, "not_rechecked": 0}
    assert comparison.new_where_not_checked_before == 1
    assert ([issue.url for issue in comparison.new], comparison.fixed, comparison.next_offset) == (
        [f"{URL}x"],
        [],
        None,
    )


def create_cards(*authors, html='<a class="author" href="/people/{0}">{0}</a>'):
    context = "main > div.grid > div.tile > p.byline"
    return [
        create_fingerprint(f"/html/body/main/div/div[{position}]/p/a", html.format(author), context)
        for position, author in enumerate(authors, 2)
    ]


@pytest.mark.parametrize(
    "html",
    [
        '<a class="author" href="/people/{0}">{0}</a>',
        '<span title="Posts by {0}">By {0}</span>',
        '<a href="/people/{0}"><img src="/avatars/{0}.png"></a>',
    ],
)
def test_changed_author_in_list_of_cards_is_same_issue(html):
    before = create_cards("ana", "ben", "cai", html=html)
    assert find_unmatched(before, create_cards("ana", "dev", "cai", html=html)) == (set(), set())
    assert find_unmatched(before, create_cards("ana", "dev", "cai", "eru", html=html)) == (set(), {3})


def test_shifted_list_of_cards_has_no_new_issue():
    assert find_unmatched(create_cards("ana", "ben", "cai"), create_cards("dev", "ana", "ben")) == (set(), set())


def test_other_component_in_list_of_cards_is_new_issue():
    after = create_cards("ana", "ben") + create_cards("1", "2", "3", html='<a class="tag" href="/tags/{0}">{0}</a>')[2:]
    assert find_unmatched(create_cards("ana", "ben", "cai"), after) == ({2}, {2})


def test_terminal_comparison_lists_every_row(tmp_path):
    images = [make_finding(f'<img src="{number}.png" data-text="{"x" * 400}">') for number in range(150)]
    before, after = (
        write_scan(tmp_path / "a", [make_audited_page(URL)]),
        write_scan(tmp_path / "b", [make_audited_page(URL, *images)]),
    )
    assert compare_scans(before, after, limit=5000).next_offset is not None
    comparison = compare_scans(before, after, limit=5000, within_reply=False)
    assert [issue.html for issue in comparison.new] == [image.element.html for image in images]


def test_comparison_tolerates_truncated_html_and_double_encoded_paths(tmp_path):
    def make_link_finding(name, position):
        words = "and so on " * 12
        return make_finding(
            f'<a class="{name}" href="/report">The annual report {words}</a>', target=f"/html/body/a[{position}]"
        )

    cwac = convert_to_cwac_scan(
        write_scan(tmp_path / "a", [make_audited_page(f"{URL}m%25C4%2581ori", make_link_finding("css-1x", 2))])
    )
    ours = write_scan(tmp_path / "b", [make_audited_page(f"{URL}m%C4%81ori", make_link_finding("css-22yy33zz", 3))])
    assert count_changes(cwac, ours) == count_changes(ours, cwac) == {"unchanged": 1}


BUTTON = '<button id="b-{0}" data-key="{0}" title="Close">{0}</button>'


@pytest.mark.parametrize(
    ("earlier", "candidates", "expected_index"),
    [
        (("/img[2]", "<img>"), [("/img[1]", "<img>"), ("/img[2]", "<img>")], 1),
        (("/img[2]", "<img>"), [("/img[2]", '<img src="b.png">'), ("/img[3]", "<img>")], 1),
        (("/img[2]", "<img>"), [("/img[1]", "<img>"), ("/img[3]", "<img>")], None),
        (("/img", '<img src="a.png?v=1" class="x">'), [("/img", '<img src="a.png?v=2" class="y">')], 0),
        (("/img", '<img src="3f2a9c1d.png">'), [("/img", '<img src="7be04a55.png">')], None),
        (("/img", '<img data-src="cat.png">'), [("/img", '<img data-src="dog.png">')], None),
        (("/p", "<p>Opening hours</p>"), [("/p", "<p>Contact us</p>")], None),
        (("//*[@id='b-1']", BUTTON.format(1)), [("//*[@id='b-2']", BUTTON.format(2))], 0),
        (("//*[@id='b-1']", BUTTON.format(1)), [(f"//*[@id='b-{n}']", BUTTON.format(n)) for n in (2, 3)], None),
        (("", f"<p>{'x' * 97}"), [("/p[1]", "<p>y</p>"), ("/p[2]", f"<p>{'x' * 200}</p>")], 1),
        (("", ""), [("/div", "<div>")], 0),
        (("", ""), [], None),
    ],
)
def test_strict_match_never_selects_different_element(earlier, candidates, expected_index):
    matcher = FindingMatcher([create_fingerprint(*candidate) for candidate in candidates])
    assert matcher.find_strict_match(create_fingerprint(*earlier)) == expected_index
