import pytest

from cwac_mcp.model.page_key import compute_url_key


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("https://a.test/docs", "https://A.test/docs/", True),
        ("https://a.test", "https://user@a.test/index.html", True),
        ("https://a.test/m%C4%81ori%20a", "https://a.test/m%25C4%2581ori%2520a", True),
        ("https://a.test/a?access_token=abc123", "https://a.test/a?access_token=[redacted]", True),
        ("https://a.test/a?b=1&access_token=abc123", "https://a.test/a?b=1", True),
        ("https://a.test/a", "https://b.test/a", False),
        ("https://a.test/a%3Fb", "https://a.test/a?b", False),
        ("https://a.test/?a=1%26b=2", "https://a.test/?a=1&b=2", False),
    ],
)
def test_compute_url_key(first, second, is_same):
    assert (compute_url_key(first) == compute_url_key(second)) == is_same
