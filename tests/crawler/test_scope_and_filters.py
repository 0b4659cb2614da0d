"""URL keys, scope, URL filters and the frontier."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.crawler.frontier import Frontier
from cwac_mcp.crawler.scope import Scope, SiteIndex, UrlFilter
from cwac_mcp.model.page_key import compute_site_url_key, strip_tracking_parameters
from cwac_mcp.model.urls import split_url

SITE = "https://example.org"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("/a?b=1&c=2", "/a?c=2&utm_source=x&b=1", True),
        ("/a/", "/a/index.html#top", True),
        ("/m%C4%81ori", "/m%c4%81ori;jsessionid=7", True),
        ("/", "/#/", True),
        ("/#/a", "/#!/a", True),
        ("/", "/#/a", False),
        ("/a?page=1", "/a?page=2", False),
        ("/a", "/A", False),
        ("/a?pk_id=1", "/a?pk_id=2", False),
        ("/a", "/a?pk_campaign=x&mc_cid=1", True),
        ("/a/b", "/a%2Fb", False),
        ("/%E9", "/%E8", False),
        ("/?q=a%2Bb", "/?q=a+b", False),
    ],
)
def test_url_key_identifies_same_page(one, other, same):
    assert (compute_site_url_key(SITE + one) == compute_site_url_key(SITE + other)) == same


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.sampled_from("/?#&=%;!a1._"), max_size=20))
def test_tracking_parameters_do_not_change_url_key(tail):
    url = f"{SITE}/{tail}"
    assert compute_site_url_key(strip_tracking_parameters(url).url) == compute_site_url_key(url)
    assert compute_site_url_key(
        split_url(url)._replace(query=f"utm_term=1&{split_url(url).query}").url
    ) == compute_site_url_key(url)


@pytest.mark.parametrize(
    ("base", "link", "page"),
    [
        ("/news", f"{SITE}/news/a", "/news/a"),
        ("/news", f"{SITE}/newsletter", None),
        ("/docs/index.html", f"{SITE}/docs/b.html", "/docs/b.html"),
        ("/v1.2", f"{SITE}/other", None),
        ("/", "http://example.org/old", "/old"),
        ("/", "https://name:word@example.org/a", "/a"),
        ("/", "https://example.org.evil.test/", None),
        ("/", "https://example.org@evil.test/", None),
        ("/", "https://sub.example.org/", None),
        ("/", "https://example.org:8443/", None),
        ("/", f"{SITE}/report.PDF?v=2", None),
    ],
)
def test_resolve_link_applies_scope(base, link, page):
    resolved = Scope(SITE + base, SiteIndex([SITE + base])).resolve_link(split_url(link))
    assert (resolved and resolved.url) == (page and SITE + page)


@pytest.mark.parametrize(
    ("base", "final", "root"),
    [
        ("/", "https://new.example/en/home", ("https://new.example", ("en",))),
        ("/", "https://new.example/agencies/old", ("https://new.example", ("agencies", "old"))),
        ("/old", f"{SITE}/new/Welcome/", (SITE, ("new",))),
        ("/topics/home", f"{SITE}/topics/home/", None),
    ],
)
def test_start_redirect_to_home_page_adds_its_directory(base, final, root):
    assert Scope(SITE + base, SiteIndex([SITE + base])).compute_redirect_root(final) == root


def test_first_site_in_directory_owns_other_pages():
    urls = [f"{SITE}/{name}.html" for name in "abc"]
    scopes = [Scope(url, SiteIndex(urls[:2])) for url in urls[:2]]
    assert [[scope.contains_url(split_url(url)) for url in urls] for scope in scopes] == [
        [True, False, True],
        [False, True, False],
    ]


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("/docs/*", "/docs /docs/ /docs/a/b?c", "/docsearch /old/docs/a"),
        ("/docs", "/docs /docs/a /docs?x=1", "/docsearch /"),
        ("*/archive/*", "/archive/1 /a/archive/", "/archives/1"),
        ("docs/*", "/docs/a /v1/docs/a", "/mydocs/a"),
        ("example.org/a/*", "/a/b", "/b/a"),
        ("*.php", "/a.php /b/c.php?d=1", "/a.phpx"),
        ("?print=[1]", "/a?print=[1] /?print=%5B1%5D", "/aprint=1"),
        (f"{SITE}/māori", "/m%C4%81ori/a", "/maori"),
        ("*a*a*a*a*a*a*a*a*b", "/aaaaaaaab", "/" + "a" * 1500),
    ],
)
def test_url_filter_matches_patterns(pattern, matched, unmatched):
    for paths, matches in ((matched, True), (unmatched, False)):
        for path in paths.split():
            assert UrlFilter(include=[pattern]).is_allowed(SITE + path) == matches, path
            assert UrlFilter(include=["*"], exclude=[pattern]).is_allowed(SITE + path) != matches, path


def pop_sample(urls, size):
    frontier = Frontier()
    for url in urls:
        frontier.add(url)
    return [frontier.pop() for _ in range(size)]


def test_sample_is_varied_and_independent_of_link_order():
    urls = [f"{SITE}/news/{2000 + n % 20}/{n}" for n in range(500)] + [f"{SITE}/search?q={n}" for n in range(500)]
    urls += [f"{SITE}/{part}/{name}" for part in ("help", "shop") for name in "abc"] + [f"{SITE}/contact"]
    sample_urls = pop_sample(urls, 12)
    parts = Counter(split_url(url).segments[0] for url in sample_urls)
    assert parts == {"news": 3, "help": 3, "shop": 3, "search": 2, "contact": 1}
    assert pop_sample(random.Random(1).sample(urls, len(urls)), 12) == sample_urls
    assert sorted(pop_sample(urls, len(urls))) == sorted(urls)
