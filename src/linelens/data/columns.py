"""Which columns of a table are targets, and whether each is a class or a value."""

import re
from collections.abc import Sequence

import numpy as np

from linelens.core.errors import DataError, SettingsError, did_you_mean
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.data.dataset import SPLIT_NAMES
from linelens.data.listing import encode_classes, is_untagged, quoted, split_kind
from linelens.data.numbers import is_blank, read_number, read_values
from linelens.data.tables import Table, column_key

RESERVED = ("file", "group", "split", "mask", "start", "end")
_LAST_WORDS = {
    "a group": "group item part piece workpiece run batch lot charge sample specimen session trial job order "
    "wafer panel coil serial sn experiment video clip recording",
    "an id": "id uid uuid no nr num number index idx frame barcode file filename path url name "
    "operator inspector annotator user camera station machine",
    "a date": "date datetime timestamp time day datum created modified at",
    "a note": "note notes comment comments remark remarks description memo kommentar bemerkung",
}
_ANY_WORDS = {"id", "uuid", "serial", "date", "timestamp", "note", "notes", "comment", "comments"}
_LABEL_WORDS = {"class", "label", "defect", "category", "grade"}
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3})[-/. ]\d{2,4}\b|\d\d?:\d\d|20\d\d[01]\d[0-3]\d\b"
)
_SMALL_COUNT = 20
_COORDINATES = re.compile(r"[\[( ]*(?:[\d.]+[\]\[(),; ]+){3,}[\d.]+[\]) ]*")
_CODE = re.compile("0[0-9]+")
_SHEET_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")

Labels = tuple[Target, np.ndarray]


class UnclearColumnsError(DataError):
    """Some columns do not look like targets. Carries the settings that the message proposes."""

    def __init__(self, message: str, targets: Sequence[str] = (), group: str | None = None) -> None:
        super().__init__(message)
        self.targets, self.group = list(targets), group

    @property
    def options(self) -> str:
        return _options(self.targets, self.group)


def _options(targets: Sequence[str], group: str | None) -> str:
    return f"--targets {quoted(','.join(targets) or 'COLUMN')}" + (f" --group {quoted(group)}" if group else "")


def find_column(table: Table, name: str, option: str) -> str:
    key = column_key(name)
    if key not in table.columns:
        names = list(table.names.values())
        hint = did_you_mean(name, names)
        raise SettingsError(f"{option}: {table.path} has no column {name!r}.{hint} It has: {', '.join(names)}.")
    return key


def read_splits(table: Table) -> list[str]:
    """Each row's side of the supplied split, or nothing."""
    cells = table.columns.get("split", [""] * len(table.rows))
    for index, cell in enumerate(cells):
        if cell and cell.casefold() not in SPLIT_NAMES:
            raise table.error("split", index, "is not train, val or test.")
    return [SPLIT_NAMES.get(cell.casefold(), "") for cell in cells]


def named_targets(table: Table, entries: Sequence[str]) -> list[Labels]:
    """The columns that `--targets` names."""
    kinds: dict[str, str] = {}
    for name, kind in map(split_kind, entries):
        key = find_column(table, name, "--targets")
        if key in kinds or key == "file":
            raise SettingsError(f"--targets cannot name {name!r}{' twice' if key in kinds else ''}.")
        kinds[key] = kind
    return [_read(table, key, kind) for key, kind in kinds.items()]


def known_targets(table: Table, known: Sequence[Target]) -> list[Labels]:
    """The labels for a model's targets. A model trained on class folders binds to a table's only other column."""
    keys = [column_key(target.name) for target in known]
    if keys == ["label"] and "label" not in table.columns:
        others = [key for key in table.columns if key not in RESERVED and not _oddity(table, key)]
        keys = others if len(others) == 1 else keys
    if not any(key in table.columns for key in keys):
        raise DataError(
            f"{table.path} has no column for any of the model's targets: {', '.join(t.name for t in known)}. "
            f"It has: {', '.join(table.names.values())}."
        )
    return [_bind(table, key, target) for key, target in zip(keys, known, strict=True)]


def _bind(table: Table, key: str, target: Target) -> Labels:
    if key not in table.columns:
        return target, np.full(len(table.rows), np.nan)
    return _read_classes(table, key, target) if target.is_class else (target, read_values(table, key))


def inferred_targets(table: Table, group: str | None, notes: list[str], good: set[str]) -> list[Labels]:
    """Every column without another job. Raises UnclearColumnsError rather than learn an id, a date or a note.

    A column that never varies is a target only if it holds one of the `good` classes.
    """
    keys = [key for key in table.columns if key not in (*RESERVED, group)]
    kinds = {key: set(map(name_key, set(table.columns[key]))) - {""} for key in keys}
    varied = {kind for key in keys if len(kinds[key]) > 1 for kind in kinds[key]}
    idle = [key for key in keys if len(kinds[key]) < 2 and not kinds[key] & (good - varied)]
    if len(idle) < len(keys):
        notes += [f"Column {table.names[key]} never varies, and is left out." for key in idle]
        keys = [key for key in keys if key not in idle]
    if not keys:
        raise DataError(f"{table.path} has no column of labels. Add one, such as 'label', beside 'file'.")
    odd = {key: kind for key in keys if (kind := _oddity(table, key))}
    if odd:
        raise _proposal(table, keys, odd, group)
    return [_read(table, key, "") for key in keys]


def _proposal(table: Table, keys: list[str], odd: dict[str, str], group: str | None) -> UnclearColumnsError:
    targets = [table.names[key] for key in keys if key not in odd]
    repeating = [key for key in odd if odd[key] in ("a group", "an id") and 2 < _distinct(table, key) < len(table.rows)]
    group = group or max(repeating, key=lambda key: (odd[key] == "a group", _distinct(table, key)), default=None)
    group = table.names[group] if group and group != "group" else None
    command = f"linelens train {quoted(str(table.path))} {_options(targets, group)}"
    reasons = "; ".join(f"column {table.names[key]} looks like {kind}" for key, kind in odd.items())
    message = f"In {table.path}, {reasons}, not something to learn from a picture. Name the targets:\n  {command}"
    return UnclearColumnsError(message, targets, group)


def _distinct(table: Table, key: str) -> int:
    return len(set(table.columns[key]) - {""})


def _oddity(table: Table, key: str) -> str:
    """What a column seems to be, if not a target."""
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", table.names[key]).casefold()) or ["unnamed"]
    if words[0] == "unnamed":
        return "an id"
    telling = {words[-1]} | _ANY_WORDS.intersection(words)
    if words[0] in _LABEL_WORDS:
        telling.discard("name")
    for kind, names in _LAST_WORDS.items():
        if telling.intersection(names.split()):
            return kind
    cells = [cell for cell in table.columns[key] if cell]
    distinct = set(cells)
    if distinct and all(map(_COORDINATES.fullmatch, distinct - {"[]"})):
        return "a box (which needs four columns, such as xmin, ymin, xmax and ymax)"
    if 2 * sum(bool(_DATE.match(cell)) for cell in distinct) > len(distinct):
        return "a date"
    if all(cell.isascii() and cell.isdigit() and len(cell) < 40 for cell in distinct):
        numbers = sorted(map(int, distinct))
        counts_up = len(cells) == len(distinct) > 5 and numbers[-1] - numbers[0] < 1.2 * len(numbers)
        return "an id" if counts_up or min(map(len, distinct), default=0) > 6 else ""
    if _mostly_numbers(cells):
        return ""
    if sum(map(len, distinct)) > 40 * len(distinct):
        return "a note"
    if len(distinct) > 7 and len({re.sub(r"\d+", "0", cell) for cell in distinct}) == 1:
        return "an id"
    return "an id or a note" if len(distinct) > max(7, len(cells) / 2) else ""


def worded_columns(table: Table) -> list[str]:
    """The keys of the columns that may hold the names of classes."""
    return [
        key
        for key, cells in table.columns.items()
        if key not in RESERVED and not _oddity(table, key) and any(cell and not read_number(cell) for cell in cells)
    ]


def _mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(bool(read_number(cell)) and not _CODE.fullmatch(cell) for cell in filled) >= len(filled) > 0


def _read(table: Table, key: str, kind: str) -> Labels:
    cells, target = table.columns[key], Target(table.names[key].lower().replace(" ", "_"))
    distinct = set(cells) - {""}
    codes = 3 * sum(bool(_CODE.fullmatch(cell)) for cell in distinct) >= len(distinct)
    if kind == "class" or (not kind and (codes or not _mostly_numbers(cells))):
        return _read_classes(table, key, target)
    values = read_values(table, key)
    if kind == "count":
        if len(odd := np.flatnonzero((values < 0) | (values % 1 > 0))):
            raise table.error(key, int(odd[0]), "is not a count. Write a whole number from 0, or leave out :count.")
        return Target(target.name, count=True), values
    if kind or not np.isin(values[~np.isnan(values)], (0, 1)).all():
        return target, values
    return encode_classes(target, ["" if np.isnan(value) else f"{value:.0f}" for value in values])


def count_proposals(labels: Sequence[Labels], entries: Sequence[str]) -> list[str]:
    """A note with the `--targets` that would make counts of the values that are small whole numbers."""
    kinds = {column_key(name): kind for name, kind in map(split_kind, entries) if kind}
    counts = [
        target.name
        for target, values in labels
        if not target.is_class and column_key(target.name) not in kinds
        if np.isin(values[~np.isnan(values)], range(_SMALL_COUNT + 1)).all()
    ]
    kinds |= dict.fromkeys(map(column_key, counts), "count")
    words = [f"{target.name}:{kinds.get(column_key(target.name), '')}".removesuffix(":") for target, _ in labels]
    note = (
        f"Small whole numbers fill {' and '.join(counts)}. For a count, add --targets {quoted(','.join(words))}, "
        "so that an answer of 3.06 is 3 and meets a limit of 3."
    )
    return [note] if counts else []


def _read_classes(table: Table, key: str, target: Target) -> Labels:
    cells = table.columns[key]
    names = {cell: cell for cell in cells}
    for cell in names:
        if _SHEET_ERROR.fullmatch(cell):
            raise table.error(key, cells.index(cell), "is a spreadsheet error, not a class. Correct it or clear it.")
        # Programs write whole numbers as 1.0 once their column has a gap.
        if (whole := re.fullmatch("(-?[0-9]+)[.,]00?", cell)) and cell not in target.classes:
            names[cell] = whole[1]
        elif is_untagged(cell) or (target.classes == ("0", "1") and is_blank(cell)):
            names[cell] = ""
    return encode_classes(target, [names[cell] for cell in cells])
