"""Numbers as people type them: decimal commas, thousands separators and units. What is ambiguous is refused."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from linelens.data.tables import Table
from linelens.data.workbooks import StoredNumber

_NOT_KNOWN = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "-", "--", "?", "\u2013", "\u2014"}
_CELL = re.compile(r"([+-]?)([.,]?[0-9](?:[0-9.,' ]{0,40}[0-9])?\.?)([eE][+-]?[0-9]{1,3})?( ?)([^\s0-9.,+-]\S{0,11})?")
_GLUED_UNIT = re.compile(r"%|°[CF]?|[kmμ]?(?:W|V|A|N|J|m|s|g|Hz|Pa)(?:/\w+)?|cm(?:/\w+)?|bar|px|rpm")
_DIGITS = {
    ".": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+)(?:\.[0-9]*)?"),
    ",": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]+)?"),
}
"""The forms of a number, by its decimal mark."""
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'")


@dataclass(frozen=True)
class Reading:
    values: dict[str, float]
    """The number meant, by the decimal marks that the text allows."""
    unit: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


def is_blank(cell: str) -> bool:
    """Whether a cell among numbers says "not known"."""
    return cell.casefold() in _NOT_KNOWN


@lru_cache(maxsize=1 << 16, typed=True)
def read_number(cell: str) -> Reading | None:
    match = _CELL.fullmatch(unicodedata.normalize("NFKC", cell).translate(_PLAIN_SIGNS).removeprefix("'"))
    if not match:
        return None
    sign, digits, exponent, space, unit = match.groups("")
    if unit and not space and not _GLUED_UNIT.fullmatch(unit):
        return None
    values = {
        mark: float(sign + re.sub(f"[^0-9{mark}]", "", digits).replace(",", ".") + exponent)
        for mark, form in _DIGITS.items()
        if form.fullmatch(digits) and not (mark == "," and isinstance(cell, StoredNumber))
    }
    return Reading(values, unit) if values and all(map(math.isfinite, values.values())) else None


def read_values(table: Table, key: str) -> np.ndarray:
    """A column as float64, with NaN where not known. Raises DataError naming a cell that is not clearly a number."""
    readings: dict[int, Reading] = {}
    for index, cell in enumerate(table.columns[key]):
        if reading := read_number(cell):
            readings[index] = reading
        elif not is_blank(cell):
            fix = f"Correct it, leave it empty, or make the column a class with --targets {table.names[key]}:class."
            raise table.error(key, index, f"is not a number. {fix}")
    values = np.full(len(table.rows), np.nan)
    units = Counter(reading.unit for reading in readings.values())
    usual = max(units, key=units.__getitem__, default="")
    sure = {
        index: next(iter(reading.values.values())) for index, reading in readings.items() if not reading.is_ambiguous
    }
    mark = _decimal_mark(table, key) if len(sure) < len(readings) else ""
    # A few strays must also fit the rest: `2.000` among 1500 and 1800 is hardly 2.
    sizes = [abs(value) for value in sure.values() if value] if len(sure) >= 2 * len(readings) / 3 else []
    least, most = min(sizes, default=0), max(sizes, default=math.inf)
    for index, reading in readings.items():
        if reading.unit != usual:
            others = f"are in {usual}" if usual else "have no unit"
            raise table.error(key, index, f"differs from the column's other cells, which {others}. Write all alike.")
        value = sure[index] if index in sure else reading.values.get(mark)
        if value is None or (index not in sure and not least / 100 <= abs(value) <= most * 100):
            low, high = sorted(reading.values.values(), key=abs)
            fix = f"Write it without a thousands separator, or with a fourth decimal ({low:.4f})."
            raise table.error(key, index, f"could mean {low:g} or {high:g}. {fix}")
        values[index] = value
    return values


def _decimal_mark(table: Table, key: str) -> str:
    """The mark that the column's clear cells use, or else the table's; empty if that does not settle it."""
    for columns in ([table.columns[key]], [cells for name, cells in table.columns.items() if name != "file"]):
        readings = (read_number(cell) for cells in columns for cell in cells if not isinstance(cell, StoredNumber))
        marks = {next(iter(reading.values)) for reading in readings if reading and len(reading.values) == 1}
        if marks:
            return marks.pop() if len(marks) == 1 else ""
    # Spreadsheets separate cells with semicolons where the decimal mark is a comma.
    usual = "," if table.delimiter == ";" else "."
    other = "." if usual == "," else ","
    return "" if any(other in cell for cell in table.columns[key] if read_number(cell)) else usual
