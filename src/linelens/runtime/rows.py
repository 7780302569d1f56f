"""The one serialisation of results: the same fields in CSV, JSON lines, HTTP and MQTT."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

import msgspec

from linelens.core.targets import Target
from linelens.core.text import for_spreadsheet, for_terminal
from linelens.runtime.result import Result

Cell = str | int | float | None
_FIXED = ("file", "frame", "verdict", "reason")


class RowFormat:
    """Lays out the results of one model."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = [(target.name, target.is_class) for target in targets]
        self.columns = list(_FIXED)
        for name, is_class in self._targets:
            column = f"predicted_{name}" if name in _FIXED else name
            self.columns += (
                [column, f"{column}_confidence"] if is_class else [column, f"{column}_low", f"{column}_high"]
            )

    def cells(self, result: Result) -> list[Cell]:
        """One cell per column; None where a fault has no answer."""
        cells: list[Cell] = [result.file, result.frame, result.verdict, result.reason]
        if not result.outputs:
            return cells + [None] * (len(self.columns) - len(cells))
        for name, is_class in self._targets:
            cells.append(result.outputs[name])
            if is_class:
                cells.append(result.confidence[name])
            else:
                cells += result.intervals[name]
        return cells

    def record(self, result: Result) -> dict[str, Cell]:
        return dict(zip(self.columns, self.cells(result), strict=True))


def write_csv(stream: TextIO, rows: Iterable[Sequence[Cell]]) -> None:
    """Write rows, or a header, so that text stays text in a spreadsheet."""
    csv.writer(stream, lineterminator="\n").writerows(
        [for_spreadsheet(for_terminal(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows
    )


def write_jsonl(stream: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    stream.write(msgspec.json.Encoder().encode_lines(dict(zip(columns, row, strict=True)) for row in rows).decode())
