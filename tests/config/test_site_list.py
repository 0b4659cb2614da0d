import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cwac_mcp.config.request import MAX_SITES
from cwac_mcp.config.site_list import MAX_FILE_BYTES, read_site_list
from cwac_mcp.model.errors import InvalidInputError

CLEAN = 'organisation,url,sector\nCafé,https://a.example/,Food\n"Health, Ministry of",https://b.example/x,Health\n'
SITES = [("Café", "https://a.example/", "Food"), ("Health, Ministry of", "https://b.example/x", "Health")]
SEMICOLONS = "Organization;URL;Sector\r\nCafé;a.example;Food\r\nHealth, Ministry of;b.example/x;Health\r\n"


@pytest.fixture
def read_sites(tmp_path):
    def read_content(content):
        (tmp_path / "sites.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        found = read_site_list(str(tmp_path / "sites.csv"))
        return [(site.organisation, site.url, site.sector) for site in found.sites.values()], found.row_errors

    return read_content


def quote_rows(text):
    output = io.StringIO()
    csv.writer(output, quoting=csv.QUOTE_ALL).writerows([line] for line in text.splitlines())
    return output.getvalue()


EXPORTS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "excel's hint": "sep=;\r\n" + SEMICOLONS,
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "title": "Websites,,\nQuarter 3,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "repeated header": CLEAN.replace("Food\n", "Food\norganisation,url,sector\n"),
    "rows in quotes": quote_rows(CLEAN),
    "rows in quotes, no header": quote_rows(CLEAN.partition("\n")[2]),
    "rows in quotes, then empty cells": quote_rows(CLEAN).replace("\r\n", ";;\r\n"),
    "semicolon rows in quotes": quote_rows(SEMICOLONS),
    "a million empty rows": CLEAN + ",,\r\n" * 1_000_000,
    "no header": CLEAN.partition("\n")[2],
    "other columns": '#,Sector,Site,Agency name, Website (URL) \n1,Food,One,Café,a.example\n2,Health,Two,"Health,\n'
    'Ministry of", https://b.example/x\n',
}


@pytest.mark.parametrize("export_format", EXPORTS)
def test_each_export_format_gives_same_sites(read_sites, export_format):
    assert read_sites(EXPORTS[export_format]) == (SITES, [])


@pytest.mark.parametrize(
    "content",
    [
        "a.example\nlocalhost:3000\nhttps://b.example/1,2\n",
        "# Ours\r\na.example  # the main one\r\n\r\nlocalhost:3000\r\nb.example/1,2",
        "URL\na.example\nlocalhost:3000\nhttps://b.example/1,2\n",
        'a.example,,\nlocalhost:3000,,\n"https://b.example/1,2",,\n',
    ],
)
def test_plain_url_list_is_parsed(read_sites, content):
    sites, row_errors = read_sites(content)
    assert [url for _, url, _ in sites] == ["https://a.example/", "http://localhost:3000/", "https://b.example/1,2"]
    assert not row_errors


def test_each_unusable_row_is_reported_with_its_line(read_sites):
    rows = '"Two\nlines",,A\nB,TBC,B\nC,ftp://c.example,C\nD, Dept of,d.example,D\n#1 Agency,#REF!,E\n'
    sites, row_errors = read_sites(CLEAN + rows)
    assert sites == SITES
    assert [problem.partition(" is not scanned")[0] for problem in row_errors] == [f"Line {n}" for n in (4, 6, 7, 8, 9)]


def test_table_row_starting_with_hash_is_not_comment(read_sites):
    assert read_sites("name,url\n#Hashtag Trust,a.example\n") == ([("#Hashtag Trust", "https://a.example/", "")], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN[:-12], "cut off: its last row, on line 3"),
        (CLEAN[:-40], "line 3 is not valid CSV"),
        ("https://a.example/,Café,Food\n", "no header"),
        ("url,name,URL\na.example,A,b.example\n", "two columns named"),
        ("organisation,url,sector\n", "no site"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", "CSV UTF-8"),
        pytest.param("url\n" + "-\n" * (MAX_SITES + 1), "limit", id="too long"),
        ("Iwi,Name,Website\nOne,Ana,a.example\n", "'Name' follows 'Iwi'"),
        (quote_rows("Iwi,Name,Website\nOne,Ana,a.example\n"), "'Name' follows 'Iwi'"),
        ("Name,Website,Name\nOne,a.example,Ana\n", "two columns named 'Name'"),
    ],
)
def test_ambiguous_or_truncated_file_is_rejected(read_sites, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read_sites(content)


NAME = st.text("aā ,;\"'|=#", max_size=8).map(lambda name: " ".join(name.split()))


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(NAME, NAME), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_csv_writer_output_round_trips(read_sites, names, delimiter):
    sites = [(owner, f"https://s{number}.example/a,b;c", sector) for number, (owner, sector) in enumerate(names)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("organisation", "url", "sector"), *sites])
    assert read_sites(text.getvalue()) == (sites, [])


@pytest.mark.parametrize(
    ("unit", "cause"),
    [("a.example,", "Line 1 is above"), ("a\n", "100,000 lines"), ("a," * 9999 + "\n", "2,000,000 cells")],
    ids=["one line", "many lines", "many cells"],
)
def test_oversized_list_is_refused_before_parsing(read_sites, monkeypatch, unit, cause):
    monkeypatch.delattr(csv, "reader")
    with pytest.raises(InvalidInputError, match=cause):
        read_sites(unit * (MAX_FILE_BYTES // len(unit)))


@pytest.mark.parametrize(
    ("header", "expected_organisation", "noted_heading"),
    [
        ("Department,Notes,Website", "first", None),
        ("Contact,Local Authority Name,Website", "second", None),
        ("Name of institution,Email,Website", "first", None),
        ("Department,Organisation,Website", "second", None),
        ("ID,Name,Website", "second", None),
        ("Council,Name,Website", "first", "Name"),
        ("Name,Council,Website", "second", "Name"),
        ("Department,Agency,Website", "second", "Department"),
        ("Name,Email,Website", "first", "Email"),
        ("Iwi,Contact name,Website", "", "Iwi"),
    ],
)
def test_organisation_column_is_chosen_and_ambiguity_is_noted(tmp_path, header, expected_organisation, noted_heading):
    (tmp_path / "sites.csv").write_text(f"{header}\nfirst,second,a.example\n")
    found = read_site_list(str(tmp_path / "sites.csv"))
    assert ([site.organisation for site in found.sites.values()], found.row_errors) == ([expected_organisation], [])
    assert [repr(noted_heading) in note for note in found.notes] == ([True] if noted_heading else [])
