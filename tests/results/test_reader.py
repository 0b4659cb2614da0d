import csv
import io
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.analysis.listing import Filters, list_results
from cwac_mcp.analysis.summary import summarize_scan
from cwac_mcp.model.errors import InvalidInputError
from cwac_mcp.results import formats
from cwac_mcp.results.reader import list_result_files
from cwac_mcp.results.writer import ResultWriter
from tests.support.results import AXE, convert_to_cwac_scan, make_audited_page, make_finding, write_scan

HTML = ['<img src="a.png">', '<img\r\n alt="a,b;c"\n>', "<img title=Māori>"]


@pytest.fixture
def scan(tmp_path):
    return write_scan(tmp_path / "scan", [make_audited_page("http://a.example/", *map(make_finding, HTML))])


def read_cells(scan, *columns):
    return list(list_result_files(scan)[AXE].read_rows(columns))


def rewrite_csv(scan, change=lambda rows: rows, encoding="utf-8", **dialect):
    path = scan.results_dir / formats.AXE.file_name
    with path.open(encoding=formats.ENCODING, newline="") as file:
        rows = change(list(csv.reader(file)))
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding))
    return path


def test_read_rows_round_trips_any_text(tmp_path_factory, scan):
    special_text = st.sampled_from(["=1+1", "'=1", "NA", "null", "0012", "1e5", " ", "\r", "\r\n", '"', "#"])
    text = st.lists(special_text | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=4), max_size=3).map(
        "".join
    )

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.tuples(text, text), min_size=1, max_size=8))
    def check_round_trip(pairs):
        writer = ResultWriter(directory := tmp_path_factory.mktemp("scan"))
        writer.append(formats.AXE, [{"issue_id": one, "html": other, "url": "u"} for one, other in pairs])
        writer.commit()
        assert read_cells(replace(scan, results_dir=directory), "issue_id", "html", "url") == [
            (*pair, "u") for pair in pairs
        ]

    check_round_trip()


def test_cwac_directory_is_not_unescaped(tmp_path):
    scan = write_scan(tmp_path, [make_audited_page("http://a.example/", title="=1+1")])
    assert read_cells(scan, "page_title") == [("=1+1",)]
    assert read_cells(convert_to_cwac_scan(scan), "page_title") == [("'=1+1",)]


def test_reader_skips_uncommitted_rows(scan):
    with (scan.results_dir / formats.AXE.file_name).open("ab") as file:
        file.write(b"x," * 19 + b"No\r\nhalf a r")
    (scan.results_dir / "zoom_audit.csv").write_text("organisation,sec")
    running = replace(scan, status="running")
    assert read_cells(running, "html") == [(html,) for html in HTML]
    assert "zoom_audit" not in list_result_files(running)


def test_reader_skips_partial_row_of_running_cwac(scan):
    scan = replace(convert_to_cwac_scan(scan), status="running")
    path = scan.results_dir / formats.AXE.file_name
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 11), len(whole) - 1, len(whole)]:
        path.write_bytes(whole[:length])
        assert read_cells(scan, "html") == [(html,) for html in HTML[: whole[:length].count(b",No\r\n")]]


@pytest.mark.parametrize("after", [b"<img\r\n", b"Help for image-alt,", b"'wcag111']\",N", b"organisation,sec"])
def test_reader_rejects_truncated_file_of_complete_scan(scan, after):
    path = scan.results_dir / formats.AXE.file_name
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(after) + len(after)])
    with pytest.raises(InvalidInputError, match=r"axe_core_audit\.csv.* is cut off"):
        summarize_scan(convert_to_cwac_scan(scan))


def test_reader_detects_deleted_rows_and_files(scan):
    path = rewrite_csv(scan, lambda rows: rows[:-1])
    with pytest.raises(InvalidInputError, match="it has 2 issues, and the scan found 3"):
        summarize_scan(scan)
    path.unlink()
    with pytest.raises(InvalidInputError, match=r"axe_core_audit\.csv is missing"):
        summarize_scan(scan)


@pytest.mark.parametrize(
    "save_options",
    [
        {"delimiter": ";"},
        {"delimiter": "\t", "lineterminator": "\n"},
        {"quoting": csv.QUOTE_ALL},
        {"change": lambda rows: [["My results"], [], *rows, [""] * 20, []]},
        {"change": lambda rows: [[*reversed(row), "note"] for row in rows]},
        {"change": lambda rows: [[f" {name.upper()}" for name in rows[0]], *rows[1:]]},
    ],
)
def test_spreadsheet_export_gives_same_results(scan, save_options):
    expected = list_results(scan, Filters())
    rewrite_csv(scan, **save_options)
    assert list_results(scan, Filters()) == expected


def test_reader_accepts_last_row_without_line_break(scan):
    path = scan.results_dir / formats.AXE.file_name
    path.write_bytes(path.read_bytes().rstrip())
    assert summarize_scan(scan).total_issues == 3


@pytest.mark.parametrize(
    ("save_options", "message"),
    [
        ({"encoding": "cp1257"}, "is not UTF-8"),
        ({"lineterminator": "\r"}, "Macintosh line ends"),
        ({"encoding": "utf-16"}, "is not UTF-8"),
        ({"change": lambda rows: [row[:-3] for row in rows]}, "lacks the column tags, best-practice, html"),
        ({"change": lambda rows: [*rows[:2], rows[2][:9], *rows[3:]]}, "'' for num_issues"),
    ],
)
def test_unreadable_file_error_names_cause(scan, save_options, message):
    rewrite_csv(scan, **save_options)
    with pytest.raises(InvalidInputError, match=message):
        summarize_scan(scan)
