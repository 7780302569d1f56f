"""The one result type, whatever the network family or the interface."""

import html
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal

from linelens.core.layout import number
from linelens.core.text import for_terminal

Verdict = Literal["pass", "reject", "review", "unjudged", "fault"]
VERDICTS: tuple[Verdict, ...] = ("pass", "reject", "review", "unjudged", "fault")
_ROWS_SHOWN = 20
ANOMALY = "anomaly"
"""The label of a finding of no known class."""


@dataclass(slots=True, frozen=True)
class Finding:
    """One defect in an image."""

    label: str
    """A defect class, or `anomaly`."""
    score: float
    """From 0.5, where it only just counts, to 1."""
    box_xyxy: tuple[int, int, int, int]
    """In source pixels; the right and bottom edges are outside it."""
    area: float
    """In mm² if the model knows its scale, and else in source pixels."""
    length: float
    """Its longest extent, in mm or in source pixels."""


class _FindsOnDemand:
    """Lets a result work out its findings when they are first read. They can cost more than a small network does."""

    __slots__ = ("_find",)
    findings: list[Finding]

    def defer_findings(self, find: Callable[["Result"], list[Finding]]) -> None:
        self._find = find
        del self.findings

    if not TYPE_CHECKING:  # which would take it for leave to read any attribute

        def __getattr__(self, name: str) -> list[Finding]:
            if name != "findings":
                raise AttributeError(f"A result has no {name!r}.", name=name, obj=self)
            self.findings = self._find(self)
            return self.findings

        def __reduce__(self) -> tuple[type, tuple]:
            return type(self), tuple(getattr(self, own.name) for own in fields(self))


@dataclass(slots=True)
class Result(_FindsOnDemand):
    """The answer for one frame. A `fault` has a reason and no outputs."""

    verdict: Verdict
    reason: str = ""
    outputs: dict[str, str | float] = field(default_factory=dict)
    """By target: the most probable class, or the value in its own units."""
    confidence: dict[str, float] = field(default_factory=dict)
    """By class target: the calibrated probability of that class."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By value target: the 90% interval."""
    risks: dict[str, float] = field(default_factory=dict)
    """By class target with good classes: the probability that the part is not good."""
    novelty: float = 0.0
    """Above 1, the image is unlike the good training images, and cannot pass."""
    scores: Sequence[float] = field(default=(), repr=False)
    """The graph's whole output row."""
    file: str = ""
    frame: int = 0
    time_s: float | None = None
    anomaly: float = 0.0
    """Above 1, some place in the image is unlike the good parts. Models without that check repeat `novelty`."""
    findings: list[Finding] = field(default_factory=list)
    """The defects that stopped the part, or that a rule allowed; the surest first."""
    check: str = ""
    """The check that decided: `class`, `limit`, `anomaly`, `allow`, `unvisited` or `camera`. Empty if none did."""
    check_target: str = ""
    """The target that this check judged, if any."""

    def _repr_html_(self) -> str:
        return _html_table([self])


class Results(list[Result]):
    """A list of results that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        counts = Counter(result.verdict for result in self)
        summary = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])
        more = f". The first {_ROWS_SHOWN} are shown" if len(self) > _ROWS_SHOWN else ""
        return f"{_html_table(self[:_ROWS_SHOWN])}<p>{summary or 'No results'}{more}.</p>"


def _shown(result: Result) -> list[tuple[str, str]]:
    """Headings and their cells."""
    cells = [("file", result.file), ("frame", str(result.frame)), ("verdict", result.verdict)]
    for name, output in result.outputs.items():
        if isinstance(output, str):
            cells.append((f"{name} (confidence)", f"{output} ({result.confidence[name]:.0%})"))
        else:
            low, high = map(number, result.intervals[name])
            cells.append((f"{name} (90% interval)", f"{number(output)} ({low} to {high})"))
    if result.outputs:
        found = Counter(finding.label for finding in result.findings)
        cells += ("anomaly", f"{result.anomaly:.2f}"), ("findings", ", ".join(f"{n} {k}" for k, n in found.items()))
    return [*cells, ("reason", result.reason)]


def _html_table(results: Sequence[Result]) -> str:
    rows = [dict(_shown(result)) for result in results]
    headings = [heading for heading in max(rows, key=len, default=()) if any(row.get(heading) for row in rows)]
    lines = ["".join(f"<th>{html.escape(heading)}</th>" for heading in headings)]
    lines += ["".join(f"<td>{html.escape(for_terminal(row.get(one, '')))}</td>" for one in headings) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
