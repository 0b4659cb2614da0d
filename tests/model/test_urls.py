import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.urls import parse_url, resolve_url, split_url, split_userinfo


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("example.org", "https://example.org/"),
        ("  WWW.Example.org/Docs?a=1#/two\n", "https://www.example.org/Docs?a=1#/two"),
        ("//example.org/a", "https://example.org/a"),
        ("example.org:443", "https://example.org/"),
        ("example.org:80/a", "http://example.org/a"),
        ("example.org:8080", "http://example.org:8080/"),
        ("localhost:3000", "http://localhost:3000/"),
        ("app.localhost", "http://app.localhost/"),
        ("intranet/index.html", "http://intranet/index.html"),
        ("example.org/a.txt", "https://example.org/a.txt"),
        ("intranet", "http://intranet/"),
        ("192.168.1.5/a b", "http://192.168.1.5/a%20b"),
        ("[::1]:8000", "http://[::1]:8000/"),
        ("HTTP://example.org:80/a/../b", "http://example.org/b"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("māori.nz/ā", "https://xn--mori-qsa.nz/%C4%81"),
        ("https://example.org/a%20b", "https://example.org/a%20b"),
        ("https://example.org/@me?next=a,https://b.example", "https://example.org/@me?next=a,https://b.example"),
        ("me:secret@localhost:3000", "http://me:secret@localhost:3000/"),
    ],
)
def test_parse_url_normalizes_like_address_bar(text, url):
    assert parse_url(text) == url


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file:///tmp/page.html", "not an http or https URL"),
        ("javascript:void(0)", "not an http or https URL"),
        ("C:\\sites\\index.html", "not an http or https URL"),
        ("", "not a URL"),
        ("./index.html", "not a URL"),
        ("/var/www/index.html", "not a URL"),
        ("me@example.org", "not a URL"),
        ("sites.csv", "a file.*sites_file"),
        ("lists/Our sites.CSV", "a file.*sites_file"),
        ("/home/me/sites.txt", "a file.*sites_file"),
        ("index.html", "a file.*over HTTP"),
        ("3000", "not a URL"),
        ("https//example.org", "not a URL"),
        ("two words", "not a URL"),
        ("a.example,b.example", "not a valid name"),
        ("a.example\nb.example", "more than one URL"),
        ("https://a.example/ https://b.example/", "more than one URL"),
        ("https://a.example/" + "x" * 9000, "longer than"),
    ],
)
def test_parse_url_rejects_non_http_input(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_url(text)


@pytest.mark.parametrize("text", ["ftp://me:hunter2@a.example", "https://me:hunter2#x@a.example", "me:hunter2@a b"])
def test_parse_url_error_omits_password(text):
    with pytest.raises(InvalidInputError) as raised:
        parse_url(text)
    assert "hunter2" not in str(raised.value)


def test_split_userinfo_decodes_password():
    assert split_userinfo(parse_url("https://me:p%40ss@a.example/x")) == ("https://a.example/x", "me", "p@ss")


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.sampled_from(["", "http://", "a.example", "https://a.example/"]), st.text("a1.:/@%#?[]\\ ā\0\ud800", max_size=12)
)
def test_parse_url_is_idempotent_or_raises(start, rest):
    try:
        url = parse_url(start + rest)
    except InvalidInputError:
        return
    assert url.startswith(("http://", "https://"))
    assert parse_url(url) == url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTPS://me:[redacted]@A.example:8443/x?y#z", ("https", "A.example:8443", "a.example", 8443, "/x")),
        ("http://[::1]:3000/a]", ("http", "[::1]:3000", "::1", 3000, "/a]")),
        ("http://[::1]", ("http", "[::1]", "::1", None, "")),
        ("about:blank", ("about", "", "", None, "blank")),
        ("/a//b?next=http://c.example", ("", "", "", None, "/a//b")),
        ("data:text/html,<a href=//a.example>", ("data", "", "", None, "text/html,<a href=//a.example>")),
    ],
)
def test_split_url_returns_components(url, expected):
    parts = split_url(url)
    assert (
        parts.scheme,
        parts.host,
        parts.hostname,
        parts.port,
        parts.path.removeprefix(f"{parts.scheme}:"),
    ) == expected


def test_resolve_url_returns_none_for_invalid_reference():
    assert resolve_url("http://a.example/x/y", "../z") == "http://a.example/z"
    assert resolve_url("http://a.example/", "http://[") is None
