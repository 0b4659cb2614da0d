"""Sites behind a login, in one real scan that is stopped and resumed."""

from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from cwac_mcp.model.errors import ScanFailedError
from cwac_mcp.model.plan import DEFAULT_VIEWPORTS, Site
from cwac_mcp.security.credentials import Action, build_credentials
from cwac_mcp.security.storage_state import Cookie
from tests.support import sites as web
from tests.support.engine import EngineScan, build_plan
from tests.support.hard_sites import build_link_page, build_redirect

PASSWORD, TOKEN = "pw7", "session-3f9a1c77e2"
FORM = web.build_page(
    '<form method="post" action="/login"><input type="password" name="word"><button>Go</button></form>'
)
HIDE_IF_NARROW = "<style>@media (width < 600px) { button { display: none } }</style>"


def build_members_site(*, page_limit=99, form=FORM, form_in_place=False, notice=None):
    """The session ends at /leave or /logout, or after `page_limit` pages."""
    remaining_pages = [0]

    def log_in(request):
        if request.command == "GET" or parse_qs(request.body.decode()).get("word") != [PASSWORD]:
            return web.Reply(form, 200 if request.command == "POST" else 401)
        remaining_pages[0] = page_limit
        return web.Reply(status=303, headers={"Location": "/home", "Set-Cookie": "in=1"})

    def serve_member_page(request):
        if request.path in ("/leave", "/logout", "/bye"):
            remaining_pages[0] = 0
        if remaining_pages[0] <= 0 and notice:
            return notice
        if remaining_pages[0] <= 0 or "in=1" not in request.headers.get("Cookie", ""):
            return form if form_in_place else build_redirect("/login")
        remaining_pages[0] -= 1
        if request.path == "/password":
            return web.build_page('<label>New password <input type="password"></label>')
        pages = [f"/p{n}" for n in range(12 if page_limit < 99 else 1)]
        home = build_link_page(*pages, "/password", "/logout", f"/mine?key={PASSWORD}", title=f"Hello {PASSWORD}")
        return home.replace(
            "</body>", '<a href="/leave">Sign out</a><a href="/bye"><i class="fa-sign-out"></i></a></body>'
        )

    missing = dict.fromkeys(["/robots.txt", "/sitemap.xml"], web.Reply(status=404))
    return {"/login": log_in, "/expired": web.build_page("Goodbye"), "*": serve_member_page, **missing}


def build_login_actions(password):
    return {
        "before": [Action(action="fill", selector="input", value=password), Action(action="click", selector="button")]
    }


def serve_cookie_page(request):
    return (
        build_link_page("/a", f"/b/{TOKEN}") if TOKEN in request.headers.get("Cookie", "") else build_redirect("/login")
    )


CASES = {
    "works": (build_members_site(), "/login", build_login_actions(PASSWORD)),
    "inner page": (build_members_site(), "/reports", build_login_actions(PASSWORD)),
    "lost": (build_members_site(page_limit=3), "/", build_login_actions(PASSWORD)),
    "lost in place": (build_members_site(page_limit=3, form_in_place=True), "/", build_login_actions(PASSWORD)),
    "expired": (
        build_members_site(page_limit=3, notice=web.build_page("Goodbye", title="Session expired")),
        "/login",
        build_login_actions(PASSWORD),
    ),
    "sent to a notice": (
        build_members_site(page_limit=3, notice=build_redirect("/expired")),
        "/login",
        build_login_actions(PASSWORD),
    ),
    "wrong password": (build_members_site(), "/", build_login_actions("mistaken")),
    "wrong step": (build_members_site(), "/", {"before": [Action(action="click", selector="[[")]}),
    "cookie": ({"*": serve_cookie_page, "/login": FORM}, "/", {"cookies": [Cookie(name="s", value=TOKEN)]}),
    "old cookie": ({"*": serve_cookie_page, "/login": FORM}, "/", {"cookies": [Cookie(name="s", value="out-of-date")]}),
}


def create_scan(directory, urls, secrets, **options):
    logins = dict(build_credentials(url, **given) for url, given in zip(urls, secrets, strict=True))
    sites = [Site(url=url, needs=login.needs) for url, login in logins.items()]
    return EngineScan(directory, build_plan(*sites, **options), logins)


@pytest.fixture(scope="module")
async def crawl(anyio_backend, tmp_path_factory):
    sites = {name: web.Site(case[0]) for name, case in CASES.items()}
    urls = {name: sites[name].origin + case[1] for name, case in CASES.items()}
    scan = await create_scan(
        tmp_path_factory.mktemp("logins"), urls.values(), [case[2] for case in CASES.values()]
    ).run()
    yield SimpleNamespace(scan=scan, sites=sites, urls=urls, get_outcomes=lambda name: scan.get_outcomes(urls[name]))
    for site in sites.values():
        site.close()


def test_scan_logs_in_once_and_skips_logout_links(crawl):
    assert crawl.scan.get_audited_paths(crawl.urls["works"]) == ["/home", "/mine?key=[redacted]", "/p0", "/password"]
    requests = crawl.sites["works"].requests
    assert requests.count(("POST", "/login")) == 1
    assert ("GET", f"/mine?key={PASSWORD}") in requests
    assert not {"/leave", "/logout", "/bye"} & {path for _, path in requests}
    assert crawl.scan.get_audited_paths(crawl.urls["cookie"]) == ["/", "/a", "/b/[redacted]"]


def test_requested_page_is_loaded_after_login(crawl):
    assert crawl.scan.get_audited_paths(crawl.urls["inner page"]) == ["/reports"]


@pytest.mark.parametrize("name", ["lost", "lost in place", "expired", "sent to a notice"])
def test_lost_login_fails_page_and_login_page_is_not_audited(crawl, name):
    rows = crawl.scan.get_rows("page_outcomes", base_url=crawl.urls[name])
    outcomes = {(row["outcome"], row["reason_code"]) for row in rows}
    assert outcomes == {("audited", ""), ("failed", "login_lost"), ("skipped", "unsafe_link")}
    assert len(crawl.scan.get_audited_paths(crawl.urls[name])) <= 3
    assert not crawl.scan.get_rows("axe_core_audit", base_url=crawl.urls[name], id="label")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("wrong password", "the login did not work"), ("old cookie", "did not work"), ("wrong step", "step 1 (click [[)")],
)
def test_failed_login_has_reason(crawl, name, reason):
    [outcome] = crawl.get_outcomes(name).values()
    assert outcome.startswith("failed")
    assert reason in outcome


async def test_actions_run_at_widest_viewport(serve, tmp_path):
    site = serve(build_members_site(form=FORM.replace("<form", f"{HIDE_IF_NARROW}<form")))
    options = {"viewports": DEFAULT_VIEWPORTS, "audits": ("title_audit",), "max_links_per_domain": 1}
    scan = await create_scan(tmp_path, [site.url], [build_login_actions(PASSWORD)], **options).run()
    assert scan.get_audited_paths(site.url) == ["/home"]
    assert len(scan.get_rows("title_audit")) == len(DEFAULT_VIEWPORTS)


def test_no_secret_is_written(crawl):
    written = b"".join(path.read_bytes() for path in crawl.scan.directory.iterdir()) + str(crawl.scan.output).encode()
    assert b"Hello [redacted]" in written
    assert not [secret for secret in (PASSWORD, TOKEN) if secret.encode() in written]


async def test_resume_survives_wrong_login_and_restores_redacted_link(serve, tmp_path):
    site = serve({"/": serve_cookie_page, "/a": build_link_page(), "/login": FORM, f"/b/{TOKEN}": web.Reply(delay=600)})
    await create_scan(tmp_path, [site.url], [CASES["cookie"][2]]).run_until(1)
    site.routes[f"/b/{TOKEN}"] = build_link_page()
    with pytest.raises(ScanFailedError, match="could not be resumed: the login did not work"):
        await create_scan(tmp_path, [site.url], [CASES["old cookie"][2]]).run()
    scan = await create_scan(tmp_path, [site.url], [CASES["cookie"][2]]).run()
    assert scan.get_outcomes(site.url) == dict.fromkeys(["/", "/a", "/b/[redacted]"], "audited")
