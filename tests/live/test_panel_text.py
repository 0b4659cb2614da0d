import pytest

from cwac_mcp.live.devtools import parse_panel_text

TOTALS = [
    *(("TOTAL ISSUES", "1,204"), ("Automatic Issues", "1,200"), ("Guided Issues", "3"), ("Manual Issues", "1")),
    *(("Critical", "4"), ("Serious", "1,200"), ("Moderate", "0"), ("Minor", "0")),
]
GROUPS = [("Elements must meet minimum color contrast ratio thresholds", "1,200"), ("Manual checks are due", "4")]


def build_panel_text(totals=TOTALS, form="{}\n{}", url="https://example.org/a%20b"):
    lines = [f"Test URL\n{url}", "Re-run scan", *(form.format(*total) for total in totals)]
    lines += ["Best Practices: ON", "WCAG 2.2 AA", "Total Issues: 1,204", *(form.format(*group) for group in GROUPS)]
    return "\n\n".join(lines)


@pytest.mark.parametrize("form", ["{}\n{}", "{}\t{}", "{} ({})", "  {}\r\n\r\n{}\u00a0"])
def test_parse_panel_text_accepts_any_layout(form):
    results = parse_panel_text(build_panel_text(form=form))
    assert list(results.totals.values()) == [1204, 1200, 3, 1, 4, 1200, 0, 0]
    assert (results.standard, results.best_practices, results.axe_version) == ("wcag22aa", True, None)
    assert results.groups == {title: int(count.replace(",", "")) for title, count in GROUPS}


@pytest.mark.parametrize("mark", [".", "'", "\u202f"])
def test_parse_panel_text_accepts_locale_separators(mark):
    assert parse_panel_text(build_panel_text().replace(",", mark)) == parse_panel_text(build_panel_text())


def test_parse_panel_text_strips_userinfo():
    results = parse_panel_text(build_panel_text(url="https://ana:secret@example.org/@ana"))
    assert results.test_url == "https://example.org/@ana"
    assert results.matches_url("https://ana:secret@example.org/@ana")


@pytest.mark.parametrize("missing", range(1, len(TOTALS)))
def test_parse_panel_text_rejects_missing_total(missing):
    assert parse_panel_text(build_panel_text(TOTALS[:missing] + TOTALS[missing + 1 :])) is None


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("https://example.org/a%20b?c#d", True),
        ("https://example.org/a%20b?c", True),
        ("https://example.org/a…", True),
        ("https://example.org/a", False),
        ("https://example.org/a%20b?c#other", False),
    ],
)
def test_matches_url_allows_only_truncation_or_missing_fragment(shown, same):
    assert parse_panel_text(build_panel_text(url=shown)).matches_url("https://example.org/a%20b?c#d") is same
