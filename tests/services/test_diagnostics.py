"""`cwac-mcp doctor`, through the command line."""

import json
import shutil
from contextlib import closing

import pytest
import trustme

from cwac_mcp.browser.executables import find_browser
from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import SetupError
from cwac_mcp.security.upstream_proxy import ProxySettings
from cwac_mcp.services.diagnostics import check_certificates, check_proxies
from tests.support.mcp import run_cli
from tests.support.network import PROXY_PASSWORD, ForwardProxy, create_server_context
from tests.support.sites import Reply


def test_failed_checks_name_remedy(tmp_path):
    (tmp_path / "file").touch()
    result = run_cli(tmp_path / "file" / "scans", "doctor", "--json", CWAC_PATH=tmp_path, CWAC_TEMPLATE="nonesuch")
    diagnosis = json.loads(result.stdout)
    checks = {check["name"]: check for check in diagnosis["checks"]}
    failed_names = {name for name, check in checks.items() if check["state"] == "fault"}
    assert (result.returncode, diagnosis["auto_engine"]) == (2, "playwright")
    assert failed_names == {"CWAC", "template", "output folder"}
    assert "CWAC_OUTPUT_DIR" in checks["output folder"]["detail"]


def test_install_falls_back_to_system_package_once(tmp_path, serve):
    mirror = serve({"*": Reply(status=503)})
    programs, calls = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    link = f"{shutil.which('ln')} -s '{find_browser(Settings().cwac_browser)}' '{programs}/chromium-headless-shell'"
    (programs / "apt-get").write_text(f'#!/bin/sh\necho "$1" >> "{calls}"\n[ "$1" = update ] || {link}\n')
    (programs / "apt-get").chmod(0o755)
    bare_machine = {
        "PATH": programs,
        "CWAC_BROWSER": "",
        "PLAYWRIGHT_BROWSERS_PATH": tmp_path / "downloads",
        "PLAYWRIGHT_DOWNLOAD_HOST": mirror.origin,
        "PLAYWRIGHT_CHROMIUM_DOWNLOAD_HOST": mirror.origin,
    }
    for _ in range(2):
        result = run_cli(tmp_path, "doctor", "--install-browser", "--json", **bare_machine)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["checks"][0]["detail"].startswith(f"{programs}/chromium-headless-shell")
        assert calls.read_text().split() == ["update", "install"]
    assert result.stderr == ""


def test_install_does_not_replace_configured_broken_browser(tmp_path):
    result = run_cli(tmp_path, "doctor", "--install-browser", CWAC_BROWSER=shutil.which("false"))
    assert result.returncode == 2
    assert "Nothing was installed" in result.stderr and "Running" not in result.stderr
    assert "Correct CWAC_BROWSER" in result.stderr and "--install-browser" not in result.stderr


def test_proxy_and_private_ca_are_checked_with_a_url(tmp_path, serve):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    site = serve({"/": "Hello"}, tls=create_server_context(authority.issue_cert("127.0.0.1")))
    with closing(ForwardProxy()) as proxy:
        variables = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": tmp_path / "ca.pem", "XDG_CACHE_HOME": tmp_path}
        variables["CWAC_BROWSER"] = find_browser(Settings().cwac_browser)
        result = run_cli(tmp_path, "doctor", "--json", "--url", site.url, **variables)
    states = {check["name"]: check["state"] for check in json.loads(result.stdout)["checks"]}
    assert [states[name] for name in ("proxy", "private CA", "url")] == ["ok"] * 3
    assert (proxy.authority in result.stdout, len(site.requests)) == (True, 2)
    assert PROXY_PASSWORD[-9:] not in result.stdout + result.stderr


async def test_unusable_proxy_and_ca_file_fail_checks(serve, monkeypatch, tmp_path):
    not_tls = serve({}).origin.replace("http://", "https://user:hunter2@")
    for url in (not_tls, "socks5://user:hunter2@127.0.0.1:1"):
        with pytest.raises(SetupError, match="HTTPS_PROXY") as raised:
            await check_proxies(ProxySettings({"https": url}, ()))
        assert "hunter2" not in str(raised.value)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(SetupError, match="SSL_CERT_FILE"):
        check_certificates()
