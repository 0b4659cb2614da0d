import json

import pytest

from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.model.plan import Site
from cwac_mcp.reports import sarif
from tests.support.code_scanning import CodeScanning, validate_sarif
from tests.support.results import SITE, make_audited_page, make_failed_page, make_finding, write_scan

URL = SITE.url
IMAGE = make_finding('<img src="a.png">')
BUTTON = make_finding("<button></button>", "button-name", target="/html/body/button")


@pytest.fixture
def github(tmp_path):
    return CodeScanning(tmp_path / "previous.sarif")


async def test_fingerprint_survives_build_and_equals_released_one(tmp_path):
    async def upload_build(build, port):
        site = Site(url=f"http://localhost:{port}/")
        logo = make_finding(f'<img class="{build}" src="/logo.{build}.png">', target=f"/html/body/img[{port}]")
        github = CodeScanning()
        await github.upload(
            write_scan(tmp_path / build, {site: [make_audited_page(f"{site.url}m%C4%81ori/?a=1", logo)]})
        )
        return github.open_alerts

    released_alert = ("image-alt", "localhost/m%C4%81ori/index", "cc924fdf0dfe642bd8328ac5d9b2f4fe:1")
    assert await upload_build("0a1b2c3d", 3000) == await upload_build("9f8e7d6c", 4000) == {released_alert}


async def test_incomplete_scan_without_previous_file_closes_no_alert(tmp_path):
    github = CodeScanning()
    await github.upload(write_scan(tmp_path / "a", [make_audited_page(URL), make_audited_page(f"{URL}news", IMAGE)]))
    alerts = github.open_alerts
    await github.upload(write_scan(tmp_path / "b", [make_audited_page(URL, BUTTON), make_failed_page(f"{URL}news")]))
    assert alerts < github.open_alerts
    await github.upload(write_scan(tmp_path / "c", [make_audited_page(URL), make_audited_page(f"{URL}news")]))
    assert not github.open_alerts


async def test_unrechecked_alert_stays_open_until_rechecked(tmp_path, github):
    await github.upload(
        write_scan(tmp_path / "a", [make_audited_page(URL, BUTTON), make_audited_page(f"{URL}news", IMAGE)])
    )
    expected = {alert for alert in github.open_alerts if alert[0] == "image-alt"}
    for name, pages in {
        "b": [make_audited_page(URL), make_failed_page(f"{URL}news")],
        "c": [make_failed_page(URL)],
        "d": [make_audited_page(URL)],
    }.items():
        validate_sarif(await github.upload(write_scan(tmp_path / name, pages)))
        assert github.open_alerts == expected
    await github.upload(write_scan(tmp_path / "e", [make_audited_page(URL), make_audited_page(f"{URL}news")]))
    assert not github.open_alerts


async def test_alert_keeps_identity_when_text_and_url_spelling_change(tmp_path, github):
    def create_scan(name, path, text):
        issue = make_finding(f"<time>{text}</time>", "color-contrast", target="/html/body/time")
        return write_scan(tmp_path / name, [make_audited_page(f"{URL}{path}", issue)])

    await github.upload(create_scan("a", "docs", "3 May"))
    alerts = github.open_alerts
    await github.upload(create_scan("b", "docs/", "4 May"))
    assert github.open_alerts == alerts


async def test_single_loopback_site_is_rechecked_on_another_port(tmp_path, github):
    first, second = (Site(url=f"http://localhost:{port}/") for port in (3000, 4000))
    await github.upload(write_scan(tmp_path / "a", {first: [make_audited_page(first.url, IMAGE)]}))
    await github.upload(write_scan(tmp_path / "b", {second: [make_audited_page(second.url)]}))
    assert not github.open_alerts


async def test_result_limit_keeps_open_alerts_and_then_worst(tmp_path, github, monkeypatch):
    monkeypatch.setattr(sarif, "MAX_RESULTS", 2)
    minor, moderate = make_finding("<ul>", "list", "minor"), make_finding("<a>", "link-name", "moderate")
    await github.upload(write_scan(tmp_path / "a", [make_audited_page(URL, minor)]))
    await github.upload(write_scan(tmp_path / "b", [make_audited_page(URL, minor, moderate, IMAGE)]))
    assert {rule for rule, *_ in github.open_alerts} == {"list", "image-alt"}


async def test_more_than_5000_issues_keep_worst(tmp_path):
    minor = [make_finding(f"<ul>{number}</ul>", "list", "minor") for number in range(5000)]
    github = CodeScanning()
    log = await github.upload(write_scan(tmp_path, [make_audited_page(URL, *minor, IMAGE)]))
    assert (len(github.open_alerts), log["runs"][0]["results"][-1]["ruleId"]) == (5000, "image-alt")


async def test_previous_file_of_other_site_is_not_repeated(tmp_path, github):
    await github.upload(write_scan(tmp_path / "a", [make_audited_page(URL, IMAGE)]))
    other = Site(url="http://b.example/")
    log = await github.upload(write_scan(tmp_path / "b", {other: [make_audited_page(other.url)]}))
    assert not log["runs"][0]["results"]


async def test_released_file_is_repeated_without_credentials(tmp_path, github):
    log = await github.upload(write_scan(tmp_path / "a", [make_audited_page(f"{URL}news?x=1", IMAGE)]))
    del log["runs"][1], log["runs"][0]["properties"]["hosts"]
    [result] = log["runs"][0]["results"]
    result["properties"] = {name: result["properties"][name] for name in ("issueId", "impact", "url")}
    github.previous_path.write_text(json.dumps(log).replace("x=1", "access_token=s3cr3tvalue"))
    alerts = github.open_alerts
    log = await github.upload(write_scan(tmp_path / "b", [make_audited_page(URL)]))
    assert github.open_alerts == alerts
    assert "s3cr3tvalue" not in json.dumps(log)


async def test_redacted_url_gives_valid_uri(tmp_path, github):
    validate_sarif(
        await github.upload(write_scan(tmp_path / "a", [make_audited_page(f"{URL}reset/[redacted]", IMAGE)]))
    )
    assert [uri for _, uri, _ in github.open_alerts] == ["a.example/reset/%5Bredacted%5D"]


@pytest.mark.parametrize("content", ["", "[]", '{"runs": []}', '{"runs": [{"tool": {}, "results": []}]}'])
async def test_damaged_previous_file_is_error(tmp_path, github, content):
    github.previous_path.write_text(content)
    with pytest.raises(InvalidInputError, match=r"previous\.sarif"):
        await github.upload(write_scan(tmp_path / "a", [make_audited_page(URL)]))
