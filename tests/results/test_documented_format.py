import re
from pathlib import Path

import pytest

from cwac_mcp.model.reasons import FailureCode, GapCode
from cwac_mcp.results import formats

DOCUMENT = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")


def test_every_failure_code_is_documented_with_its_transience():
    documented = dict(re.findall(r"^\| `(\w+)` \| (yes|no) \|", DOCUMENT, re.M))
    assert documented == {code: "yes" if code.is_transient else "no" for code in FailureCode}


def test_every_gap_code_is_documented_with_its_scope():
    assert dict(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", DOCUMENT, re.M)) == {code: code.scope for code in GapCode}


@pytest.mark.parametrize("table", [formats.PAGE_OUTCOMES, formats.COVERAGE_GAPS])
def test_every_coverage_column_is_documented(table):
    row = re.search(rf"^\| `{table.file_name}` \|.*", DOCUMENT, re.M)[0]
    assert [column for column in table.columns if f"`{column}`" not in row] == []
    assert f"format version {formats.FORMAT_VERSION}" in DOCUMENT
