"""Label tables as people save them: from a CSV, TSV or Excel file to named columns of text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import webencodings

from linelens.core.errors import DataError, needs_extra
from linelens.core.text import name_key

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, ".txt")
MAX_TABLE_BYTES = 256 << 20
_FILE_KEYS = ("file", "filename", "file_name", "filepath", "file_path", "path", "image_path", "image", "video")
_TITLE_ROWS = 50
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")


class StoredNumber(str):
    """A workbook cell that holds a number, not typed text: its dot is certainly a decimal point."""


def column_key(name: str) -> str:
    """The form in which column names are compared: `Power W` is `power_w`."""
    return "_".join(name_key(name).replace("_", " ").split())


@dataclass
class Table:
    path: Path
    columns: dict[str, list[str]]
    """Trimmed cells, by `column_key`. The column of paths is always `file`."""
    names: dict[str, str]
    """Each column's name as typed."""
    rows: list[int]
    """Each row's number in a spreadsheet."""
    delimiter: str
    """Empty for a workbook."""

    def error(self, key: str, index: int, problem: str) -> DataError:
        cell = self.columns[key][index]
        return DataError(f"{self.path}, row {self.rows[index]}, column {self.names[key]}: {cell[:200]!r} {problem}")


def read_table(path: Path) -> Table:
    """The header is the first row with a `file` cell. Titles above it and empty rows are skipped."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is larger than the limit for a label table, {MAX_TABLE_BYTES >> 20} MiB.")
    rows, delimiter = (_workbook_rows(path), "") if path.suffix.lower() in WORKBOOK_SUFFIXES else _text_rows(path)
    at = _header_at(rows)
    if at is None:
        first = next((", ".join(row) for row in rows if any(row)), "")
        found = f"Its first row is {first[:200]!r}." if first else "It is empty."
        raise DataError(f"{path} needs a header row with a column called 'file' that names the images. {found}")
    header = rows[at]
    body = {
        number: row
        for number, row in enumerate(rows[at + 1 :], at + 2)
        if any(row) and row != header and not (row[0].startswith("#") and not any(row[1:]) and len(header) > 1)
    }
    if not body:
        raise DataError(f"{path} has a header but no rows.")
    for number, row in body.items():
        if any(row[len(header) :]):
            raise DataError(
                f"{path}, row {number}: there are more cells than the header's {len(header)}. "
                f"Put quotes around any cell that contains {delimiter!r}."
            )
    table = Table(path, {}, {}, list(body), delimiter)
    keys = [column_key(name) for name in header]
    keys[keys.index(next(key for key in _FILE_KEYS if key in keys))] = "file"
    for place, (key, name) in enumerate(zip(keys, header, strict=True)):
        cells = [row[place] if place < len(row) else "" for row in body.values()]
        if not key and not any(cells):
            continue
        key = key or f"unnamed_{place + 1}"
        if key in table.columns:
            raise DataError(f"{path} has two columns called {name!r}. Rename or delete one.")
        table.columns[key], table.names[key] = cells, " ".join(name.split()) or key
    return table


def _header_at(rows: Sequence[list[str]]) -> int | None:
    """Of the first rows with a file column, the fullest: a title may say `File, labels.xlsx`."""
    found = [at for at, row in enumerate(rows[:_TITLE_ROWS]) if any(column_key(cell) in _FILE_KEYS for cell in row)]
    return max(found[:2], key=lambda at: sum(map(bool, rows[at])) - 0.5 * (at != found[0]), default=None)


def _trimmed(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    return ([cell.strip() for cell in row] for row in rows)


def _text_rows(path: Path) -> tuple[list[list[str]], str]:
    try:
        text = _INVISIBLE.sub("", webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: the text is not UTF-8. Save it as 'CSV UTF-8' or as .xlsx.") from None

    def parse(delimiter: str) -> Iterator[list[str]]:
        return _trimmed(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))

    def header_width(delimiter: str) -> int:
        rows = list(islice(parse(delimiter), _TITLE_ROWS))
        at = _header_at(rows)
        return 0 if at is None else len(rows[at])

    try:
        delimiter = max(",;\t|", key=header_width)
        rows = list(parse(delimiter))
    except csv.Error as error:
        raise DataError(f"{path} cannot be read as a table: {error}. Look for a quote that is not closed.") from None
    for number, row in enumerate(rows, 1):
        # A cell that has swallowed the following rows holds their separators and file names.
        if any("\n" in cell and re.search(rf"\n[^\n]*\.\w{{3,4}}(?:{re.escape(delimiter)}|$)", cell) for cell in row):
            raise DataError(f"{path}, row {number}: a quote is opened and not closed.")
    return rows, delimiter


def _workbook_rows(path: Path) -> list[list[str]]:
    """The one visible sheet that has a file column."""
    with needs_extra("train"):
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}.") from None
    texts = {name: [[_cell_text(cell) for cell in row] for row in rows] for name, rows in sheets.items()}
    labelled = [name for name, rows in texts.items() if _header_at(rows) is not None]
    if len(labelled) > 1:
        raise DataError(f"{path} has a file column on several sheets: {', '.join(labelled)}. Keep one, or join them.")
    return texts[labelled[0]] if labelled else next(iter(texts.values()), [])


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        return StoredNumber(f"{cell:.15g}")
    return _INVISIBLE.sub("", str(cell)).strip()
