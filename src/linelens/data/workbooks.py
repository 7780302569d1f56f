"""The visible sheets of an Excel workbook, as rows of text."""

import re
import warnings
import zipfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from linelens.core.errors import DataError, needs_extra
from linelens.core.text import without_invisible

_SHEET_ROWS, _SHEET_COLUMNS = 1 << 20, 1000
_MERGED = re.compile(rb'[<:]mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')


class StoredNumber(str):
    """A workbook cell that holds a number, not typed text: its dot is certainly a decimal point."""


def read_sheets(path: Path, check_size: Callable[[int], None]) -> dict[str, list[list[str]]]:
    """By title. `check_size` is given the unpacked bytes first, and may raise DataError."""
    with needs_extra("train"):
        import openpyxl
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return {sheet.title: _sheet_rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except (DataError, PermissionError):
        raise
    except Exception as error:  # noqa: BLE001 - damage shows as errors of zip, XML and openpyxl alike
        raise DataError(f"{path} cannot be read as an Excel workbook: {error}.") from None


def _sheet_rows(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # The stated size is often wrong, or the whole grid.
    rows = islice(sheet.iter_rows(values_only=True), _SHEET_ROWS)
    texts = [["" if cell is None else _cell_text(cell) for cell in row[:_SHEET_COLUMNS]] for row in rows]
    _fill_merged(sheet, texts)
    return texts


def _fill_merged(sheet: Any, rows: list[list[str]]) -> None:
    """A cell that is merged over several rows speaks for them all, but is stored in the first alone."""
    from openpyxl.utils import column_index_from_string

    with sheet._get_source() as source:  # A sheet that is read row by row does not tell its merged cells.
        merged = _MERGED.findall(source.read())
    for letters, first, last in merged:
        place, (top, *below) = column_index_from_string(letters.decode()) - 1, rows[int(first) - 1 : int(last)] or [[]]
        for row in filter(any, below if place < len(top) else []):
            row += [""] * (place + 1 - len(row))
            row[place] = top[place]


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        return StoredNumber(f"{cell:.15g}")
    return without_invisible(str(cell)).strip()
