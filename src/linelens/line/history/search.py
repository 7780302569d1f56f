"""Finds and counts results. The list, the counts and the export all go through one Filter, so they agree."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

from linelens.line.history import tallies
from linelens.line.history.rows import as_json
from linelens.line.history.shifts import shift_around
from linelens.line.history.store import History

MAX_ID = 2**63 - 1
WHAT_IF_RESULTS = 100_000


@dataclass(frozen=True)
class Filter:
    """An empty field lets every result through. `since` is included, and `until` is not."""

    since: float = -math.inf
    until: float = math.inf
    part_id: str = ""
    product: str = ""
    camera: str = ""
    verdict: Sequence[str] = ()
    kind: Sequence[str] = ()
    defect: str = ""

    def condition(self) -> tuple[str, list[object]]:
        """SQL for all but the times, and its values."""
        # The index of part ids leaves out the empty ones, and SQLite uses it only if the query does so too.
        terms = ["part_id != ''" if self.part_id else "1"]
        values: list[object] = []
        for name in ("part_id", "product", "camera", "defect", "verdict", "kind"):
            if wanted := getattr(self, name):
                wanted = [wanted] if isinstance(wanted, str) else wanted
                terms.append(f"{name} IN ({', '.join('?' * len(wanted))})")
                values += wanted
        return " AND ".join(terms), values


class _Span(NamedTuple):
    """Consecutive ids, some of which meet a filter."""

    first: int
    last: int
    earliest: float
    latest: float
    block: int | None
    """Its summary, if it has one that can answer for the filter."""


class Search:
    """The results that meet a filter at this moment. Later ones are left out."""

    def __init__(self, history: History, wanted: Filter, after: int = 0, before: int = MAX_ID) -> None:
        """Only ids between `after` and `before` count."""
        self._history, self._wanted = history, wanted
        self._condition, self._values = wanted.condition()
        first, last = min(after, history.last_id) + 1, min(before - 1, history.last_id)
        first_open = 0 if wanted.part_id else tallies.first_open(history)
        spans = []
        blocks = first // tallies.BLOCK, min(last // tallies.BLOCK, first_open - 1)
        summaries = self._times("block", "earliest", "latest", "tallies WHERE block", *blocks) if first_open else []
        for block, earliest, latest in summaries:
            start, end = tallies.ids_of(block)
            is_whole = first <= max(start, 1) and end <= last
            spans.append(_Span(max(start, first), min(end, last), earliest, latest, block if is_whole else None))
        ids = max(first, first_open * tallies.BLOCK), last
        for block, earliest, latest in self._times(f"id / {tallies.BLOCK}", "time", "time", "results WHERE id", *ids):
            start, end = tallies.ids_of(block)
            spans.append(_Span(max(start, first), min(end, last), earliest, latest, None))
        self._spans = [span for span in spans if span.latest >= wanted.since and span.earliest < wanted.until]

    def is_empty(self) -> bool:
        return not self.records(1, newest_first=True)

    def _times(self, block: str, earliest: str, latest: str, rows: str, least: int, most: int) -> list[Any]:
        """Each block that has such results, with the times of its earliest and latest."""
        [(text,)] = self._history.query(
            "SELECT json_group_array(json_array(number, json(quote(earliest)), json(quote(latest)))) FROM "
            f"(SELECT {block} AS number, min({earliest}) AS earliest, max({latest}) AS latest "
            f"FROM {rows} BETWEEN ? AND ? AND {self._condition} GROUP BY 1)",
            least,
            most,
            *self._values,
        )
        return sorted(msgspec.json.decode(text))

    def clauses(self, *, newest_first: bool = False) -> Iterator[list[Any]]:
        """WHERE clauses, each followed by its values, that select the results a block at a time."""
        for span in reversed(self._spans) if newest_first else self._spans:
            where, *values = self._where(span.first, span.last, self._wanted.since, self._wanted.until)
            yield [f"{where} ORDER BY results.id{' DESC' * newest_first}", *values]

    def records(self, limit: int, *, newest_first: bool = False) -> list[dict[str, Any]]:
        """Up to `limit` of them."""
        records: list[dict[str, Any]] = []
        for clause, *values in self.clauses(newest_first=newest_first):
            records += self._history.records(f"{clause} LIMIT ?", *values, limit - len(records))
            if len(records) == limit:
                break
        return records

    def counts(self, *columns: str, since: float = -math.inf, until: float = math.inf) -> Counter[tuple[str, ...]]:
        """How many there are of each combination of `columns`, in a part of the filter's time if one is given."""
        since, until, names = max(since, self._wanted.since), min(until, self._wanted.until), ", ".join(columns)
        blocks, rows = [], []
        for span in self._spans:
            if span.block is not None and since <= span.earliest and span.latest < until:
                blocks.append(span.block)
            elif span.latest >= since and span.earliest < until:
                where, *values = self._where(span.first, span.last, since, until)
                rows += self._history.query(f"SELECT {names}, count(*) FROM results {where} GROUP BY {names}", *values)
        if blocks:
            rows += self._history.query(
                f"SELECT {names}, sum(count) FROM tallies WHERE block IN (SELECT value FROM json_each(?)) "
                f"AND {self._condition} GROUP BY {names}",
                as_json(blocks),
                *self._values,
            )
        counts: Counter[tuple[str, ...]] = Counter()
        for *key, count in rows:
            counts[tuple(key)] += count
        return counts

    def by_shift(self, starts: Sequence[str]) -> Iterator[tuple[float, float, dict[str, int]]]:
        """The start, end and counts by verdict of each shift that has results, newest first."""
        until = self._wanted.until
        while ends := [min(span.latest, math.nextafter(until, 0)) for span in self._spans if span.earliest < until]:
            since, end = shift_around(max(ends), starts)
            if counts := self.counts("verdict", since=since, until=end):
                yield since, end, {verdict: count for (verdict,), count in counts.items()}
            if (until := since) <= self._wanted.since:
                return

    def what_if(self, score: Literal["risk", "anomaly"], threshold: float) -> dict[str, int]:
        """What a threshold on that score would have done to the newest results that have one."""
        check = "class" if score == "risk" else "anomaly"
        totals = Counter(results=0, stopped=0, newly_stopped=0, newly_passed=0)
        for clause, *values in self.clauses(newest_first=True):
            [counts] = self._history.query(
                f"SELECT count(*), total(stopped), total(over AND NOT stopped), total(NOT over AND decided_by = ?) "
                f"FROM (SELECT {score} >= ? AS over, verdict IN ('reject', 'review') AS stopped, decided_by "
                f"FROM results {clause}) WHERE over IS NOT NULL AND decided_by != 'allow'",
                check,
                threshold,
                *values,
            )
            totals.update(dict(zip(totals, map(int, counts), strict=True)))
            if totals["results"] >= WHAT_IF_RESULTS:
                break
        return dict(totals)

    def _where(self, first: int, last: int, since: float, until: float) -> list[Any]:
        where = f"WHERE results.id BETWEEN ? AND ? AND time >= ? AND time < ? AND {self._condition}"
        return [where, first, last, since, until, *self._values]
