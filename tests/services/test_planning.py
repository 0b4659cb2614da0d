import json

import pytest
from pydantic import ValidationError

from cwac_mcp.config.access_policy import AccessPolicy
from cwac_mcp.config.request import ResumeRequest, ScanRequest
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import InvalidInputError, SetupError, format_user_error
from cwac_mcp.model.plan import Site
from cwac_mcp.services.logins import restore_logins
from cwac_mcp.services.planning import build_scan_plan, select_engine
from cwac_mcp.services.registry import ScanRegistry

A, B = "https://a.example/", "https://b.example/"
FILL = [{"action": "fill", "selector": "#password", "value": "hunter2"}]
LOCAL, REMOTE = AccessPolicy(), AccessPolicy(remote=True)


def build_plan(access=LOCAL, **request):
    return build_scan_plan(ScanRequest.model_validate({"urls": [A]} | request), ScanRegistry(Settings()), access)


def get_plan_error(access=LOCAL, **request):
    with pytest.raises((InvalidInputError, ValidationError)) as error:
        build_plan(access, **request)
    return format_user_error(error.value)


def test_parameters_override_configured_template(monkeypatch, tmp_path):
    template = {"standard": "wcag22aa", "best_practices": True, "exclude": ["/old/*"], "plugins": {"zoom_audit": True}}
    (tmp_path / "ours.json").write_text(json.dumps(template))
    monkeypatch.setenv("CWAC_TEMPLATE", str(tmp_path / "ours.json"))
    plan, _ = build_plan(plugins={"title_audit": False}, best_practices=False, max_links_per_domain=0)
    assert plan.audits == ("axe_core_audit", "language_audit", "reflow_audit", "zoom_audit")
    assert (plan.options.standard, plan.options.best_practices) == ("wcag22aa", False)
    assert (plan.exclude, plan.max_links_per_domain) == (("/old/*",), 0)
    assert plan.sites == (Site(url=A, organisation="a.example"),)


def test_list_parameter_accepts_json_string():
    plan, _ = build_plan(urls=json.dumps([A, {"url": B}]), exclude='["/old/*", "/tmp/*"]')
    assert [site.url for site in plan.sites] == [A, B]
    assert plan.exclude == ("/old/*", "/tmp/*")


@pytest.mark.parametrize(("name", "text"), [("urls", "[::1]:3000"), ("ignore", "[hidden]"), ("ignore", "[true]")])
def test_other_text_in_brackets_is_one_entry(name, text):
    assert ScanRequest.model_validate({name: text}) == ScanRequest.model_validate({name: [text]})


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"urls": []}, "nothing to scan"),
        ({"urls": [A, "ftp://a.example"]}, "urls[1]: 'ftp://a.example' is not an http or https URL"),
        ({"urls": ["http://169.254.169.254/"]}, "cloud metadata"),
        ({"audit_name": "../up"}, "not a path"),
        ({"plugins": {"axe_audit": True}}, "Did you mean axe_core_audit?"),
        ({"template": "quick", "plugins": {"axe_core_audit": False}}, "Every plugin is off"),
        ({"ignore": ["colour-contrast"]}, "Did you mean color-contrast?"),
        ({"ignore": ["footer"]}, '{"selector": "footer"}'),
        ({"ignore": ["div[id="]}, "not a CSS selector"),
        ({"ignore": ["//div[@id='a']"]}, "not a CSS selector"),
        ({"max_links_per_domain": 10**7}, "limit"),
        ({"viewport_sizes": {name: {"width": 400, "height": 400} for name in "ab"}}, "same size"),
        ({"standard": "wcag3"}, "standard: Input should be 'wcag2a'"),
        ({"urls": [A, B], "before": FILL}, "top-level fill"),
        ({"urls": [A, B], "cookies": [{"name": "id", "value": "hunter2"}]}, "no domain"),
        ({"urls": [A, B], "cookies": [{"name": "id", "value": "hunter2", "domain": "c.example"}]}, "matches none"),
        ({"urls": ["me:hunter2@a.example", "you:hunter2@a.example"]}, "different logins"),
        ({"before": [{"action": "fill", "value": ["hunter2"]}]}, "before[0].selector: is required"),
        ({"storage_state": {"cookies": "hunter2"}}, "storage_state.cookies: Input should be a list."),
    ],
)
def test_invalid_request_error_names_cause_and_omits_secret(request_, cause):
    message = get_plan_error(**request_)
    assert cause in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    "selector",
    ["a[href^='https://x:y']", "nav > :is(a, b):not(.c:hover)", ".md\\:flex", "my-card:state(on)", "#\\31 a"],
)
def test_valid_css_selector_is_accepted(selector):
    assert build_plan(ignore=[selector])[0].options.ignore[0].selector == selector


def test_site_receives_only_own_secrets_and_plan_has_none(tmp_path):
    (tmp_path / "sites.csv").write_text(f"organisation,url\nAgency,{A}\nOther,{B}\nNone,\nThird,me:hunter2@c.example\n")
    plan, targets = build_plan(
        urls=[{"url": "a.example", "before": FILL}],
        sites_file=str(tmp_path / "sites.csv"),
        cookies=[{"name": "id", "value": "hunter2", "domain": "b.example"}],
    )
    assert [(site.url, site.organisation, site.needs) for site in plan.sites] == [
        (A, "Agency", ("before",)),
        (B, "Other", ("cookies",)),
        ("https://c.example/", "Third", ("url_password",)),
    ]
    assert targets.logins["https://c.example/"].password.get_secret_value() == "hunter2"
    assert targets.row_errors == ["Line 4 is not scanned: it has no URL."]
    assert "hunter2" not in plan.model_dump_json()


def test_restore_logins_names_missing_secrets_and_keeps_recipients():
    sites = [Site(url=A, needs=("before", "url_password")), Site(url=B)]

    def restore_site_logins(**fields):
        request = ResumeRequest.model_validate({"scan_id": "latest", **fields})
        return restore_logins(sites, request.urls or (), request, LOCAL)

    with pytest.raises(
        InvalidInputError, match=r"a\.example/ needs `before` and its URL with the user name and password"
    ):
        restore_site_logins()
    with pytest.raises(InvalidInputError, match="not a site of that scan"):
        restore_site_logins(urls=["c.example"])
    assert list(restore_site_logins(before=FILL, urls=["me:hunter2@a.example"])) == [A]


def test_remote_access_rejects_files_private_sites_and_cwac(tmp_path):
    path = str(tmp_path / "file.json")
    for request in ({"sites_file": path}, {"template": path}, {"storage_state": path}):
        assert "names a file on the server" in get_plan_error(REMOTE, **request)
    assert "names a file on the server" in get_plan_error(REMOTE, urls=[{"url": A, "storage_state": path}])
    assert "private address" in get_plan_error(REMOTE, urls=["localhost:3000"])
    assert build_plan(AccessPolicy(remote=True, allow_private=True), urls=["localhost:3000"])[0].private_sites

    plan, _ = build_plan(REMOTE, template="quick")
    assert not plan.private_sites
    assert select_engine("auto", plan, Settings(cwac_path=tmp_path))[0] == "playwright"
    with pytest.raises(InvalidInputError, match="private network"):
        select_engine("cwac", plan, Settings(cwac_path=tmp_path))


def test_select_engine_skips_broken_cwac_with_reason(tmp_path):
    plan, _ = build_plan()
    mode, reason = select_engine("auto", plan, Settings(cwac_path=tmp_path))
    assert mode == "playwright"
    assert "has no cwac.py" in reason
    with pytest.raises(SetupError, match=r"has no cwac\.py"):
        select_engine("cwac", plan, Settings(cwac_path=tmp_path))
    with pytest.raises(SetupError, match=r"(?s)CWAC_BROWSER.*has no cwac\.py"):
        select_engine("auto", plan, Settings(cwac_path=tmp_path, cwac_browser="no-such-browser"))
