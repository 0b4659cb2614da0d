import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from cwac_mcp.engines.cwac.collector import RowTail

CELLS = st.text('a,"\n\rā ', max_size=6)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.fixed_dictionaries({"a": CELLS, "b": CELLS}), max_size=5), st.integers(1, 9))
def test_read_rows_returns_each_complete_row_once(tmp_path_factory, rows, step):
    text = io.StringIO(newline="")
    csv.writer(text).writerows([["a", "b"], *([row["a"], row["b"]] for row in rows)])
    data = text.getvalue().encode("utf-8-sig")
    tail = RowTail(tmp_path_factory.mktemp("tail") / "rows.csv")
    seen = tail.read_rows()
    for end in range(step, len(data) + step, step):
        tail.path.write_bytes(data[:end])
        seen += tail.read_rows()
    assert seen == rows
