"""Sites that are difficult to crawl. Each `build_*_site` function returns one site's routes."""

import gzip
import itertools
import time

from tests.support.sites import BAD_IMAGE, Reply, build_page

CHALLENGE = build_page("<p>Verify you are human by completing the action below.</p>", title="Just a moment...")
TITLES = ["=1+1", 'a,"b"', "Māori", "<script>", "-2+3", "'@quoted"]


def build_link_page(*hrefs, **options):
    return build_page(BAD_IMAGE + "".join(f'<a href="{href}">Link</a> ' for href in hrefs), **options)


def build_redirect(location):
    return Reply(status=302, headers={"Location": location})


def build_text_reply(body, status=200):
    return Reply(body, status, {"Content-Type": "text/plain"})


def build_sitemap(kind, origin, *paths):
    entries = "".join(f"<{kind}><loc>{origin}{path}</loc></{kind}>" for path in paths)
    root = "urlset" if kind == "url" else "sitemapindex"
    return f'<?xml version="1.0"?><{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'


def _get_origin(request):
    return request.server.origin


def build_scope_site():
    return {
        "/news": build_link_page("/news/a", "/newsletter", "/"),
        "/news/a": build_link_page(),
        "/newsletter": build_link_page(),
    }


def build_nested_sites():
    paths = ["/", "/about", "/careers", "/careers/jobs", "/v1.2/docs", "/v1.2/docs/a", "/v1.2/old"]
    return dict.fromkeys(paths, build_link_page(*paths))


def build_hash_route_site():
    script = f"<script>if (location.hash == '#/two') main.innerHTML = '{BAD_IMAGE}'</script>"
    return {"/": build_page(f'<a href="#main">Skip</a> <a href="#/two">Two</a><main id="main">Home</main>{script}')}


def build_trap_site():
    counter = itertools.count()
    real_paths = [f"/{name}" for name in "abcde"]
    trap_routes = {
        "*": lambda r: build_link_page(f"n{next(counter)}/") if r.path.startswith("/t/") else Reply(status=404)
    }
    return {"/": build_link_page("/t/", *real_paths), **dict.fromkeys(real_paths, build_link_page()), **trap_routes}


def build_duplicate_url_site():
    equivalent_urls = [
        "/a?utm_source=x",
        "/a?utm_medium=y&fbclid=1",
        "/a#top",
        "/index.html",
        "/b?y=2&x=1",
        "/b?x=1&y=2&gclid=3",
    ]
    return {
        "/": build_link_page(*equivalent_urls, "/alias"),
        "/a": build_link_page("c", head='<base href="/deep/">'),
        "/b": build_link_page(),
        "/deep/c": build_link_page(),
        "/alias": build_redirect("/"),
    }


def build_start_redirect_site():
    return {
        "/old": build_redirect("/new/"),
        "/new/": build_link_page("a", "/else"),
        "/new/a": build_link_page(),
        "/else": build_link_page(),
    }


def build_slash_redirect_site():
    return {
        "/docs/": build_redirect("/docs"),
        "/docs": build_link_page("/docs/a", "/docs/"),
        "/docs/a": build_link_page(),
    }


def build_www_redirect_site():
    def handle_request(request):
        host = request.headers["Host"]
        if host.startswith("www."):
            return build_redirect(f"http://{host.removeprefix('www.')}{request.path}")
        return {"/": build_link_page("/a", f"http://www.{host}/a"), "/a": build_link_page()}.get(
            request.path, Reply(status=404)
        )

    return {"*": handle_request}


def build_inner_redirect_site(elsewhere):
    return {
        "/": build_link_page("/away", "/loop"),
        "/away": build_redirect(elsewhere),
        "/loop": build_redirect("/loop2"),
        "/loop2": build_redirect("/loop"),
    }


def build_status_site():
    return {
        "/": build_link_page("/file/7", "/b", "/gone", "/report.pdf", "/c"),
        "/file/7": Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"}),
        "/b": Reply(build_page("<p>Clean</p>"), 500),
        "/c": build_link_page(),
    }


def build_robots_404_site():
    return {"/robots.txt": Reply(build_page("User-agent: *\nDisallow: /"), 404), "/": build_link_page()}


def build_robots_503_site():
    return {"/robots.txt": build_text_reply("", 503), "/": build_link_page()}


def build_robots_disallow_site():
    return {
        "/robots.txt": build_text_reply("User-agent: cwac-mcp\nDisallow: /\n\nUser-agent: *\nAllow: /"),
        "/": build_link_page(),
    }


def build_robots_wildcard_site():
    rules = "\ufeffUser-agent: *\r\nDisallow: /\r\nAllow: /public\r\nDisallow: /public/*/draft$\r\nCrawl-delay: 1\r\n"
    paths = ["/public", "/public/a/draft", "/public/a/drafts"]
    return {
        "/robots.txt": build_redirect("/rules"),
        "/rules": build_text_reply(rules),
        **dict.fromkeys(paths, build_link_page(*paths)),
    }


def build_sitemap_site():
    children = ["/one.xml", "/two.xml.gz", "/missing.xml", "/index.xml"]
    return {
        "/robots.txt": lambda r: build_text_reply(
            f"User-agent: *\nDisallow: /in/secret\nSitemap: {_get_origin(r)}/index.xml"
        ),
        "/index.xml": lambda r: build_sitemap("sitemap", _get_origin(r), *children),
        "/one.xml": lambda r: build_sitemap("url", _get_origin(r), "/in/a", "/out", "/in/secret"),
        "/two.xml.gz": lambda r: gzip.compress(build_sitemap("url", _get_origin(r), "/in/b", "/in/a").encode()),
        **dict.fromkeys(["/in/", "/in/a", "/in/b", "/in/secret", "/out"], build_link_page()),
    }


def build_challenge_site(status):
    pages = [f"/p{n}" for n in range(12)]
    return {"/": build_link_page(*pages), **dict.fromkeys(pages, Reply(CHALLENGE, status))}


def build_rate_limited_site(rejection_times):
    """Return routes that give HTTP 429 after five pages, and append the time of each to `rejection_times`."""
    request_numbers = itertools.count(2)

    def handle_request(_):
        if next(request_numbers) <= 5:
            return build_link_page()
        rejection_times.append(time.monotonic())
        return Reply("Slow down", 429, {"Retry-After": "1"})

    pages = [f"/p{n}" for n in range(30)]
    return {"/": build_link_page(*pages), **dict.fromkeys(pages, handle_request)}


def build_count_site():
    links = '<a href="/a">A</a> <a href="/b">B</a>'
    return dict.fromkeys(["/", "/a", "/b"], build_page(BAD_IMAGE * 2 + links))


def build_unusual_text_site():
    pages = {f"/{n}": build_link_page(title=title.replace("<", "&lt;")) for n, title in enumerate(TITLES)}
    script = r"document.title = 'a\ud800b'; document.images[0].id = '=\0\r\n\udfff'"
    japanese = build_page(BAD_IMAGE, title="日本語").replace('<meta charset="utf-8">', "").encode("shift_jis")
    pages["/odd"] = build_page(f"<img src=x><script>{script}</script>")
    pages["/sjis"] = Reply(japanese, headers={"Content-Type": "text/html; charset=Shift_JIS"})
    return {"/": build_link_page(*pages), **pages}
