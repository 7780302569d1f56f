import csv
import io

import numpy as np
from handmade import TARGETS
from hypothesis import given
from hypothesis import strategies as st

from linelens.core.targets import Target
from linelens.runtime.result import Result
from linelens.runtime.rows import RowFormat, csv_line


def parsed(line):
    (row,) = csv.reader(io.StringIO(line))
    return row


@given(st.text(), st.text(), st.floats(allow_nan=False, allow_infinity=False, width=32))
def test_the_fast_line_holds_the_same_cells_and_no_formula(file, label, value):
    rows = RowFormat(TARGETS)
    outputs = {"state": label, "level": value}
    result = Result(
        "reject", label, outputs, {"state": 0.9}, {"level": (value - 1, value + 1)}, {"state": 0.5}, file=file, frame=3
    )
    fast, plain = parsed(rows.csv(result)), parsed(csv_line(rows.cells(result)))
    assert fast[:5] == plain[:5]
    assert list(map(float, fast[5:])) == list(map(float, plain[5:]))
    assert not any(cell.lstrip(" ").startswith(("=", "+", "-", "@")) for cell in fast[:5])


def test_floats_have_the_digits_of_float32():
    value = float(np.float32(0.1))
    result = Result("pass", "", {"level": value}, intervals={"level": (value, value)})
    assert RowFormat(TARGETS[1:]).record(result)["level"] == 0.1


def test_targets_never_take_another_column():
    columns = RowFormat([Target("verdict", ("a", "b")), Target("x_low"), Target("x")]).columns
    assert len(set(columns)) == len(columns) == 14
