"""A stream of results as the text that `predict` writes: a row per frame or per file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any, Literal

import msgspec

from linelens.core.layout import aligned, number
from linelens.runtime.card import Card
from linelens.runtime.per_file import FileResult, per_file
from linelens.runtime.result import Result
from linelens.runtime.rows import Cell, RowFormat, csv_line

Form = Literal["csv", "jsonl", "table"]
_TABLE_ROWS = 40


class Listing:
    """Formats results, and counts the verdicts of the rows that it has made."""

    def __init__(self, card: Card, form: Form, by_file: bool) -> None:
        self.card, self.form, self.by_file = card, form, by_file
        self.verdicts: Counter[str] = Counter()
        self._rows = RowFormat(card.targets)
        self._columns = self._rows.columns
        if by_file:
            self._columns = ["file", "frames", *self._columns[2:], "stretches", "bad_frames"]

    @property
    def header(self) -> str:
        return csv_line(self._columns) if self.form == "csv" else ""

    def text(self, batches: Iterable[list[Result]]) -> Iterator[str]:
        """Whole lines, without the header, as the results arrive."""
        if self.by_file:
            return self._lines(map(self._file_row, per_file(chain.from_iterable(batches), self.card)))
        batches = map(self._counted, batches)
        if self.form == "csv":
            return ("".join(map(self._rows.csv, batch)) for batch in batches)
        return self._lines(map(self._cells, chain.from_iterable(batches)))

    def records(self, batches: Iterable[list[Result]]) -> list[dict[str, Any]]:
        """The same rows as dictionaries."""
        results = chain.from_iterable(batches)
        rows = map(self._file_row, per_file(results, self.card)) if self.by_file else map(self._cells, results)
        return [dict(zip(self._columns, row, strict=True)) for row in rows]

    def _cells(self, result: Result) -> list[Any]:
        return list(self._rows.record(result).values()) if self.form == "jsonl" else self._rows.cells(result)

    def _counted(self, batch: list[Result]) -> list[Result]:
        self.verdicts.update([result.verdict for result in batch])
        return batch

    def _file_row(self, answer: FileResult) -> list[Any]:
        file, _, *cells = self._cells(*self._counted([answer.result]))
        stretches = answer.stretches if self.form == "jsonl" else " | ".join(map(str, answer.stretches))
        return [file, answer.frames, *cells, stretches, answer.bad_frames]

    def _lines(self, rows: Iterator[list[Any]]) -> Iterator[str]:
        if self.form == "csv":
            return map(csv_line, rows)
        if self.form == "jsonl":
            return (msgspec.json.encode(dict(zip(self._columns, row, strict=True))).decode() + "\n" for row in rows)
        return map(self._table, iter(lambda: list(islice(rows, _TABLE_ROWS)), []))

    def _table(self, rows: list[list[Cell]]) -> str:
        """A screenful for a terminal: intervals as one margin, and the long texts last."""
        columns = iter(zip(self._columns, *rows, strict=True))
        shown: list[Any] = [next(columns) for _ in range(3)]
        reasons = next(columns)
        for target in self.card.targets:
            (name, *answers), (_, *second) = next(columns), next(columns)
            if target.is_class:
                cells = [f"{label} ({sure:.0%})" if label else "" for label, sure in zip(answers, second, strict=True)]
            else:
                next(columns)
                pairs = zip(answers, second, strict=True)
                cells = ["" if value is None else f"{number(value)} ±{number(value - low)}" for value, low in pairs]
            if not target.is_class or target.good != target.classes:  # `good (100%)` beside a reject would mislead
                shown.append([name, *cells])
        for _ in filter(attrgetter("good"), self.card.targets):
            next(columns)  # the risk, which the class and its confidence show well enough
        name, *anomalies = next(columns)
        shown += [name, *(number(anomaly, ".2f") for anomaly in anomalies)], next(columns)
        table = [
            ["-" if cell is None else str(cell) for cell in row] for row in zip(*shown, reasons, *columns, strict=True)
        ]
        return "\n".join(aligned(table)) + "\n\n"
