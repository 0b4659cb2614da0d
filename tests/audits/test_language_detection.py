import pytest

from cwac_mcp.audits.content.languages import detect_language_mismatch


@pytest.mark.parametrize(
    ("text", "tag", "language"),
    [
        ("Applications close at the end of the month, and late ones are not read.", "FR", "en"),
        ("Applications close at the end of the month, and late ones are not read.", "mi", "en"),
        ("申し込みは今月末で締め切られます。遅れたものは受け付けません。", "en-NZ", "ja"),
        ("Ka kati ngā tono ā te mutunga o te marama nei.", "en", "mi"),
        ("Ka kati ngā tono ā te mutunga o te marama nei.", "mi", None),
        ("Søknadsfristen går ut ved slutten av måneden, og sene søknader blir ikke lest.", "nb", None),
        ("Søknadsfristen går ut ved slutten av måneden, og sene søknader blir ikke lest.", "da", None),
        ("E tapunia talosaga i le faaiuga o le masina lenei.", "en", None),
        ("Applications close at the end of the month.", "x-private", None),
        ("Applications close at the end of the month.", "", None),
        ("/usr/lib/x86_64 foo_bar() 2024-01-01 a@b.example", "de", None),
        ("Au revoir", "de", None),
    ],
)
def test_detect_language_mismatch_reports_only_clear_mismatches(text, tag, language):
    assert detect_language_mismatch(text, tag, min_word_count=3) == language
