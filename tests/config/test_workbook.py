"""Site lists in .xlsx and .ods workbooks."""

import zipfile
from xml.sax.saxutils import escape

import pytest

from cwac_mcp.config import workbook
from cwac_mcp.config.site_list import read_site_list
from cwac_mcp.model.errors import InvalidInputError

RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
ROWS = [
    ["Websites, quarter 3"],
    [],
    ["", "Department", "Website", "Sector"],
    ["", "Café", "a.example", "Food"],
    ["", 111, "https://b.example/1,2", 'The "health"\nsector'],
    ["", "Three", "TBC", ""],
]
EXPECTED_SITES = {
    "line 4": ("Café", "https://a.example/", "Food"),
    "line 5": ("111", "https://b.example/1,2", 'The "health" sector'),
}


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def format_relationships(kind, targets):
    entries = (f'<Relationship Id="r{i}" Type="{RELATIONSHIPS}/{kind}" Target="{t}"/>' for i, t in enumerate(targets))
    return f"<Relationships>{''.join(entries)}</Relationships>"


def write_xlsx(path, sheets, *, hidden=(), extra_rows="", extra_elements="", links=()):
    def format_cell(reference, value):
        if isinstance(value, int):
            return f'<c r="{reference}"><v>{value}</v></c>'
        return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>' if value else ""

    members, entries = {}, ""
    for index, (name, rows) in enumerate(sheets.items()):
        state = "hidden" if name in hidden else "visible"
        entries += f'<sheet name="{name}" sheetId="{index + 1}" state="{state}" r:id="r{index}"/>'
        data = "".join(
            f'<row r="{line}">{"".join(format_cell(f"{c}{line}", v) for c, v in zip("ABCD", row, strict=False))}</row>'
            for line, row in enumerate(rows, 1)
        )
        members[f"xl/worksheets/{index}.xml"] = (
            f'<worksheet xmlns:r="{RELATIONSHIPS}"><sheetData>{data}{extra_rows}</sheetData>'
            f"{extra_elements}</worksheet>"
        )
        members[f"xl/worksheets/_rels/{index}.xml.rels"] = format_relationships("hyperlink", links)
    members["_rels/.rels"] = format_relationships("officeDocument", ["xl/workbook.xml"])
    members["xl/workbook.xml"] = f'<workbook xmlns:r="{RELATIONSHIPS}"><sheets>{entries}</sheets></workbook>'
    members["xl/_rels/workbook.xml.rels"] = format_relationships(
        "worksheet", [f"worksheets/{index}.xml" for index in range(len(sheets))]
    )
    return write_archive(path, members)


def write_ods(path, sheets, *, extra_rows=""):
    def format_cell(value):
        if isinstance(value, int):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        paragraphs = "".join(f"<text:p>{escape(line)}</text:p>" for line in value.splitlines())
        return f'<table:table-cell office:value-type="string">{paragraphs}</table:table-cell>'

    tables = ""
    for name, rows in sheets.items():
        data = "".join(f"<table:table-row>{''.join(map(format_cell, row or ['']))}</table:table-row>" for row in rows)
        tables += f'<table:table table:name="{name}">{data}{extra_rows}</table:table>'
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{tables}</office:document-content>",
    }
    return write_archive(path, members)


def read_sites(path):
    found = read_site_list(str(path))
    return {line: (site.organisation, site.url, site.sector) for line, site in found.sites.items()}, found.row_errors


@pytest.mark.parametrize(("write", "name"), [(write_xlsx, "a.xlsx"), (write_ods, "a.ods"), (write_xlsx, "a.csv")])
def test_sheet_with_sites_is_read_with_its_row_numbers(tmp_path, write, name):
    sites, row_errors = read_sites(write(tmp_path / name, {"Cover": [["About this list"]], "Empty": [], "Sites": ROWS}))
    assert sites == EXPECTED_SITES
    assert [problem[:6] for problem in row_errors] == ["Line 6"]


def test_two_sheets_with_sites_are_refused_unless_one_is_hidden(tmp_path):
    sheets = {"Archive": [["old.example"]], "Sites": ROWS}
    with pytest.raises(InvalidInputError, match="'Archive', 'Sites'"):
        read_sites(write_xlsx(tmp_path / "a.xlsx", sheets))
    assert read_sites(write_xlsx(tmp_path / "a.xlsx", sheets, hidden=["Archive"]))[0] == EXPECTED_SITES


def test_hyperlinks_and_merged_cells_are_applied(tmp_path):
    rows = [["Council", "Website"], ["One", "Home page"], ["", "b.example"]]
    elements = '<mergeCells><mergeCell ref="A2:A3"/></mergeCells>'
    elements += '<hyperlinks><hyperlink ref="B2" r:id="r0"/><hyperlink ref="B3" r:id="r1"/></hyperlinks>'
    links = ["https://a.example/", "https://stale.example/"]
    sites, row_errors = read_sites(
        write_xlsx(tmp_path / "a.xlsx", {"Sites": rows}, extra_elements=elements, links=links)
    )
    assert list(sites.values()) == [("One", "https://a.example/", ""), ("One", "https://b.example/", "")]
    assert not row_errors


@pytest.mark.parametrize("cell", ["Z100000", "ZZ100000", "XFD1048576"])
def test_xlsx_with_a_distant_cell_is_refused(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(workbook, "MAX_MEMORY_BYTES", 150_000_000)
    row = f'<row><c r="{cell}"><v>1</v></c></row>'
    with pytest.raises(InvalidInputError, match="limit"):
        read_sites(write_xlsx(tmp_path / "a.xlsx", {"Sites": ROWS}, extra_rows=row))


def test_ods_with_repeated_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_MEMORY_BYTES", 150_000_000)
    cell = '<table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    with pytest.raises(InvalidInputError, match="limit"):
        read_sites(write_ods(tmp_path / "a.ods", {"Sites": ROWS}, extra_rows=row))


def test_archive_above_the_uncompressed_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNCOMPRESSED_BYTES", 1_000_000)
    with pytest.raises(InvalidInputError, match="Uncompressed"):
        read_sites(write_xlsx(tmp_path / "a.xlsx", {"Sites": ROWS}, extra_rows=" " * 1_000_000))


def test_archive_that_is_no_workbook_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="not a readable"):
        read_sites(write_archive(tmp_path / "a.docx", {"word/document.xml": "<document/>"}))
