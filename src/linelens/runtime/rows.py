"""The one serialisation of results: the same fields in CSV, JSON lines, HTTP and MQTT."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import msgspec

from linelens.core.files import replacing
from linelens.core.targets import Target
from linelens.core.text import for_spreadsheet, for_terminal
from linelens.runtime.result import Finding, Result

Cell = str | int | float | None
_FIXED = ("file", "frame", "verdict", "reason")
_RESERVED = (*_FIXED, "frames", "stretches", "bad_frames")
_FLOAT = "%.7g"  # the digits that the network's float32 has


class RowFormat:
    """Lays out the results of one model."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = [(target.name, target.is_class) for target in targets]
        self.columns = list(_FIXED)
        forms = ["%s", "%d", "%s", "%s"]
        for name, is_class in self._targets:
            suffixes = ("", "_confidence") if is_class else ("", "_low", "_high")
            while any(name + suffix in (*_RESERVED, *self.columns) for suffix in suffixes):
                name = f"predicted_{name}"
            self.columns += [name + suffix for suffix in suffixes]
            forms += ["%s", _FLOAT] if is_class else [_FLOAT] * 3
        self._risks = [target.name for target in targets if target.good]
        for name in (*(f"{name}_risk" for name in self._risks), "anomaly", "findings"):
            while name in self.columns:  # a target of that name keeps its column
                name = f"linelens_{name}"
            self.columns.append(name)
        self._line = ",".join([*forms, *[_FLOAT] * (len(self._risks) + 1), "%d"]) + "\n"

    def cells(self, result: Result) -> list[Cell]:
        """One cell per column; None where a fault has no answer."""
        # A name that is not valid Unicode cannot be written as JSON.
        file = result.file if result.file.isascii() else result.file.encode(errors="backslashreplace").decode()
        cells: list[Cell] = [file, result.frame, result.verdict, result.reason]
        if not result.outputs:
            return cells + [None] * (len(self.columns) - len(cells))
        for name, is_class in self._targets:
            output = result.outputs[name]
            if is_class:
                cells += output, float(_FLOAT % result.confidence[name])
            else:
                low, high = result.intervals[name]
                cells += float(_FLOAT % output), float(_FLOAT % low), float(_FLOAT % high)
        cells += [float(_FLOAT % result.risks[name]) if name in result.risks else None for name in self._risks]
        return [*cells, float(_FLOAT % result.anomaly), len(result.findings)]

    def record(self, result: Result) -> dict[str, Any]:
        """The row for JSON, in which the findings are a list."""
        cells: list[Any] = self.cells(result)
        cells[-1] = [finding_record(finding) for finding in result.findings]
        return dict(zip(self.columns, cells, strict=True))

    def csv(self, result: Result) -> str:
        """The line of `cells`, several times faster than `csv_line` makes it."""
        outputs = result.outputs
        if not outputs or len(result.risks) < len(self._risks):
            return csv_line(self.cells(result))
        cells: list[Cell] = [_field(result.file), result.frame, result.verdict, _field(result.reason)]
        for name, is_class in self._targets:
            if is_class:
                cells += _field(outputs[name]), result.confidence[name]
            else:
                cells.append(outputs[name])
                cells += result.intervals[name]
        return self._line % (*cells, *result.risks.values(), result.anomaly, len(result.findings))


def finding_record(finding: Finding) -> dict[str, Any]:
    return {
        "label": finding.label,
        "score": finding.score,
        "box_xyxy": list(finding.box_xyxy),
        "area": finding.area,
        "length": finding.length,
    }


def _escaped(text: str) -> str:
    text = for_spreadsheet(for_terminal(text))
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text or ";" in text else text


_field = lru_cache(maxsize=256)(_escaped)


def _fields(cells: Iterable[Cell]) -> list[str]:
    return [_field(cell) if isinstance(cell, str) else "" if cell is None else str(cell) for cell in cells]


def csv_line(row: Sequence[Cell]) -> str:
    """A row or a header, written so that text stays text in a spreadsheet."""
    return ",".join(_fields(row)) + "\n"


def csv_column(cells: Sequence[Any]) -> Sequence[str]:
    """The fields that `csv_line` makes of these cells, several times faster if all are plain text or finite numbers."""
    if isinstance(cells[0], str):
        with suppress(TypeError):  # not all are text
            # Text is escaped for a character that it holds, or for the one that it begins with.
            samples = "".join(texts := set(cells)), *{text.lstrip(" ")[:1] for text in texts}
            if all(_escaped(sample) == sample for sample in samples):
                return cells
    elif '"' not in (numbers := msgspec.json.encode(cells).decode()):
        fields = numbers[1:-1].replace("null", "").split(",")
        if "e" in numbers or "0.0000" in numbers:  # Python spells very small and large numbers otherwise
            return [field and str(cell) for field, cell in zip(fields, cells, strict=True)]
        return fields
    return _fields(cells)


def write_csv(stream: TextIO, rows: Iterable[Sequence[Cell]]) -> None:
    stream.writelines(map(csv_line, rows))


@contextmanager
def rows_file(path: Path) -> Iterator[TextIO]:
    """A UTF-8 file that replaces `path` once complete. A .csv starts with the byte-order mark that Excel needs."""
    encoding = "utf-8-sig" if path.suffix.lower() == ".csv" else "utf-8"
    with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as file:
        yield file
