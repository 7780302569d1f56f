"""Label tables as people save them: from a CSV, TSV or Excel file to named columns of text."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import webencodings

from linelens.core.errors import DataError, SettingsError
from linelens.core.files import refuse_pipe
from linelens.core.text import from_spreadsheet, name_key, without_invisible
from linelens.data.workbooks import read_sheets

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, ".txt")
MAX_TABLE_BYTES = 256 << 20
_FILE_KEYS = (
    *("file", "filename", "file_name", "filepath", "file_path", "path", "image_path", "image", "video"),
    *("image_name", "image_file", "image_filename", "img", "image_id"),
    *("imageid", "imagename", "imagefile", "imagepath", "img_name", "img_path", "photo", "picture"),
)
_CODE_PAGES = "cp1252 (Western Europe), cp1250 (Central Europe), gbk (China) or cp932 (Japan)"
_BOX_HEADER = ["file", "xmin", "ymin", "xmax", "ymax", "class"]
"""Of RetinaNet's table of boxes, which has none."""
_PIXEL = re.compile(r"[0-9.]*")
_TITLE_ROWS = 50
_END = "\ufeff"
"""A last line added to the text. A quote that is never closed swallows it."""


class NoHeaderError(DataError):
    """No column names the images."""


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


def read_table(path: Path, encoding: str | None = None) -> Table:
    """The header is the first row with a `file` cell. Titles above it and empty rows are skipped."""
    _check_bytes(path, refuse_pipe(path).stat().st_size)
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    rows, delimiter = (_workbook_rows(path), "") if is_workbook else _text_rows(path, encoding)
    at, start = _header_at(rows), 2
    if at is None and len(rows[:1] and rows[0]) == len(_BOX_HEADER) and all(map(_PIXEL.fullmatch, rows[0][1:5])):
        rows, at, start = [_BOX_HEADER, *rows], 0, 1
    if at is None:
        first = next((", ".join(row) for row in rows if any(row)), "")
        found = f"Its first row is {first[:200]!r}." if first else "It is empty."
        raise NoHeaderError(f"{path} needs a header row with a column called 'file' that names the images. {found}")
    header = rows[at]
    body = {
        number: row
        for number, row in enumerate(rows[at + 1 :], at + start)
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


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise DataError(f"{path} holds more than the limit for a label table, {MAX_TABLE_BYTES >> 20} MiB.")


def _header_at(rows: Sequence[list[str]]) -> int | None:
    """Of the first rows with a file column, the fullest: a title may say `File, labels.xlsx`."""
    found = [at for at, row in enumerate(rows[:_TITLE_ROWS]) if any(column_key(cell) in _FILE_KEYS for cell in row)]
    return max(found[:2], key=lambda at: sum(map(bool, rows[at])) - 0.5 * (at != found[0]), default=None)


def _trimmed(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    return ([from_spreadsheet(cell.strip()) for cell in row] for row in rows)


def read_text(path: Path, encoding: str | None) -> str:
    """A byte-order mark decides, then `encoding`, which is that of `--encoding`; the default is UTF-8."""
    try:
        codec = webencodings.Encoding("", codecs.lookup(encoding or "utf-8"))
        return without_invisible(webencodings.decode(path.read_bytes(), codec, errors="strict")[0])
    except LookupError:
        raise SettingsError(f"--encoding {encoding} is not known. Name one such as {_CODE_PAGES}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path}, line {line}: the text is not {encoding or 'UTF-8'}. Save it as UTF-8 (in Excel, 'CSV UTF-8'), "
            f"or name its code page with --encoding: {_CODE_PAGES}."
        ) from None


def _text_rows(path: Path, encoding: str | None) -> tuple[list[list[str]], str]:
    text = read_text(path, encoding)

    def parse(delimiter: str) -> Iterator[list[str]]:
        lines = io.StringIO(f"{text}\n{_END}", newline="")
        return _trimmed(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))

    def header_width(delimiter: str) -> int:
        rows = list(islice(parse(delimiter), _TITLE_ROWS))
        at = _header_at(rows)
        return 0 if at is None else len(rows[at])

    try:
        delimiter = max(",;\t|", key=header_width)
        rows = list(parse(delimiter))
    except csv.Error as error:
        raise DataError(f"{path} cannot be read as a table: {error}. Look for a quote that is not closed.") from None
    if rows.pop() != [_END]:
        raise DataError(f"{path}, row {len(rows) + 1}: a quote is opened and never closed.")
    swallowed_row = re.compile(rf"\n[^\n]*\.[A-Za-z][A-Za-z0-9]{{2,3}}{re.escape(delimiter)}\S")
    for number, row in enumerate(rows, 1):
        if any(map(swallowed_row.search, row)):
            raise DataError(f"{path}, row {number}: a quote is opened, and not closed until a later row.")
    return rows, delimiter


def _workbook_rows(path: Path) -> list[list[str]]:
    """The one visible sheet that has a file column."""
    sheets = read_sheets(path, partial(_check_bytes, path))
    labelled = [name for name, rows in sheets.items() if _header_at(rows) is not None]
    if len(labelled) > 1:
        raise DataError(f"{path} has a file column on several sheets: {', '.join(labelled)}. Keep one, or join them.")
    return sheets[labelled[0]] if labelled else next(iter(sheets.values()), [])
