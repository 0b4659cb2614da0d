import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.results.cells import escape, unescape

special_text = st.text(st.sampled_from("'=+-@ \t\r\n1.a＝\ufeff"), max_size=6)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "\r", " =1", "＝1", "-1\n=2", "'=1"])
def test_escape_quotes_formula(text):
    assert escape(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "a=b", "-1.5", "'quoted'", "<p>", "//div[@id='a']"])
def test_escape_keeps_plain_text(text):
    assert escape(text) == text


@settings(derandomize=True, max_examples=400, deadline=None)
@given(special_text | st.text())
def test_unescape_inverts_escape(text):
    assert unescape(escape(text)) == text
    assert not escape(text).lstrip().startswith(("=", "+", "@"))
