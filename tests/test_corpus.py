"""The corpus server, on small stand-ins for the real sites."""

import csv
import json
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import pytest

from benchmarks.corpus import CorpusError, serve_corpus, serving
from benchmarks.corpus.__main__ import main
from benchmarks.corpus.sites import SITES, Backend, SiteDefinition
from cwac_mcp.security.credentials import Action

BACKEND_SOURCE = """
import os, sqlite3, sys
from wsgiref.simple_server import make_server

def application(environ, start_response):
    with sqlite3.connect(os.environ["CORPUS_DATA_DIR"] + "/site.sqlite") as connection:
        connection.execute("INSERT INTO session VALUES ('visit')")
        if environ["REQUEST_METHOD"] == "POST":
            connection.execute("UPDATE page SET body = ?", [environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))])
    start_response("200 OK", [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")])
    return [environ["HTTP_HOST"].encode()]

host, port = sys.argv[1].split(":")
make_server(host, int(port), application).serve_forever()
"""


@pytest.fixture(autouse=True)
def corpus_directory(tmp_path, monkeypatch):
    files = {
        "mantis/index.html": "shell",
        "realworld/fixtures/user.json": "user",
        "realworld/fixtures/articles.json": "all",
        "realworld/fixtures/articles-of-tag.json": "tagged",
        "cms/backend.py": BACKEND_SOURCE,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "cms/data").mkdir()
    with closing(sqlite3.connect(tmp_path / "cms/data/site.sqlite")) as connection:
        connection.executescript("CREATE TABLE session (id); CREATE TABLE page AS SELECT 'original' AS body")
    backend = Backend((sys.executable, "backend.py", "{address}"), volatile_tables=("sess*",))
    sites = [*SITES, SiteDefinition("cms", 0, "cms", backend=backend)]
    monkeypatch.setattr(serving, "SITES", [replace(site, port=0) for site in sites])
    monkeypatch.setenv("CWAC_CORPUS_DIR", str(tmp_path))
    return tmp_path


def send_request(site, path, body=None):
    with closing(HTTPConnection(site.origin.removeprefix("http://"))) as connection:
        connection.request("POST" if body else "GET", path, body)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def test_routes_get_the_application_shell_and_missing_files_get_404():
    with serve_corpus(["mantis"]) as sites:
        status, body, headers = send_request(sites["mantis"], "/color?version=1.2")
        assert (status, body) == (200, "shell")
        assert headers["Content-Security-Policy"].startswith("default-src 'self'")
        assert send_request(sites["mantis"], "/robots.txt")[0] == 404
        assert sites["mantis"].requests == [("GET", "/color?version=1.2"), ("GET", "/robots.txt")]


def test_fixtures_answer_api_requests():
    with serve_corpus(["realworld"]) as sites:
        site = sites["realworld"]
        assert send_request(site, "/api/users/login", b"{}")[1] == "user"
        assert send_request(site, "/api/articles?limit=10")[1] == "all"
        assert send_request(site, "/api/articles?limit=10&tag=css")[1] == "tagged"
        assert send_request(site, "/fixtures/")[0] == 404


def test_digests_detect_only_content_changes_and_each_run_has_its_own_database():
    with serve_corpus(["cms"]) as sites:
        site = sites["cms"]
        initial_digests = site.compute_table_digests()
        _, host, headers = send_request(site, "/")
        assert f"http://{host}" == site.origin
        assert headers.get_all("Set-Cookie") == ["a=1", "b=2"]
        assert site.compute_table_digests() == initial_digests
        send_request(site, "/", b"edited")
        assert site.compute_table_digests()["page"] != initial_digests["page"]
    with serve_corpus(["cms"]) as sites:
        assert sites["cms"].compute_table_digests() == initial_digests


@pytest.mark.parametrize("name", ["govuk", "unknown-site"])
def test_error_names_a_missing_or_unknown_site(name):
    with pytest.raises(CorpusError, match=name), serve_corpus(["mantis", name]):
        pass


def test_error_has_the_output_of_a_backend_that_exits(corpus_directory):
    (corpus_directory / "cms/backend.py").write_text("raise SystemExit('invalid settings')")
    with pytest.raises(CorpusError, match="invalid settings"), serve_corpus(["cms"]):
        pass


def test_command_gets_the_site_files_and_sets_the_exit_code(tmp_path, capsys):
    script = """
import csv, os, urllib.request
url = next(csv.DictReader(open(os.environ["CWAC_CORPUS_SITES"])))["url"]
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"edited").close()
raise SystemExit(3)
"""
    output_directory = tmp_path / "output"
    options = ["--sites", "cms,realworld", "--output-directory", str(output_directory)]
    assert main([*options, "--", sys.executable, "-c", script]) == 3
    assert "page" in capsys.readouterr().err
    assert (output_directory / "cms.log").read_text() == "POST /\n"
    rows = csv.DictReader((output_directory / "sites.csv").read_text().splitlines())
    assert [row["organisation"] for row in rows] == ["cms", "realworld"]
    (login,) = json.loads((output_directory / "logins.json").read_text())
    assert [Action.model_validate(step).action for step in login["before"]] == ["fill", "fill", "click", "waitFor"]
