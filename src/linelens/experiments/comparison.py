"""A finished comparison: as records, a CSV file, a page, and a table for the terminal."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linelens.core.layout import Table, aligned, number
from linelens.core.targets import Target, is_mixed
from linelens.core.threads import available_cores
from linelens.evaluation import charts, pages
from linelens.evaluation.scores import ClassScore, Scores
from linelens.evaluation.tables import OUTCOMES, outcomes
from linelens.experiments.rows import Outcome
from linelens.experiments.tables import Row
from linelens.networks.registry import family_of
from linelens.runtime.rows import Cell, rows_file, write_csv

_SETTINGS = ("model", "size", "optimiser", "learning_rate", "batch_size", "steps", "augment", "seed")
_SETTINGS_OF_AGENTS = ("agents", "moves", "window", "trajectories", "estimator")


@dataclass(frozen=True)
class ComparedRow:
    row: Row
    outcome: Outcome | None
    model_file: str = ""
    error: str = ""


@dataclass(frozen=True)
class _Column:
    key: str
    heading: str
    form: str
    read: Callable[[Any], float | None]
    """From the target's score."""
    target: str

    def of(self, scores: Scores) -> float | None:
        return self.read(scores.targets[self.target]) if self.target in scores.targets else None


def _f1(name: str) -> Callable[[ClassScore], float | None]:
    return lambda score: score.classes[name].f1 if name in score.classes else None


def _columns(target: Target, alone: bool) -> list[_Column]:
    """F1 is given where it is the usual figure: for a single target of two classes."""
    figures: list[tuple[str, str, str, Callable[[Any], float | None]]]
    figures = [("r2", "R²", ".4f", lambda score: score.r2), ("mae", "MAE", ".4g", lambda score: score.mae)]
    if target.is_class:
        figures = [
            ("balanced_accuracy", "balanced accuracy", ".2%", lambda score: score.balanced_accuracy),
            ("errors", "errors", ",", lambda score: score.errors),
            *((f"f1_{name}", f"F1 {name}", ".4f", _f1(name)) for name in target.classes if alone and target.width == 2),
        ]
    return [_Column(f"{target.name}_{key}", heading, form, read, target.name) for key, heading, form, read in figures]


def _verdict_counts(scores: Scores) -> dict[str, Cell]:
    if not (parts := scores.parts):
        return {}
    return {
        "bad_parts": parts.escapes.out_of,
        "escapes": parts.escapes.count,
        "good_parts": parts.false_rejects.out_of,
        "false_rejects": parts.false_rejects.count,
        "good_sent_to_review": parts.good_sent_to_review.count,
    }


def _cell(value: Any) -> Cell:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ("x" if len(value) == 2 and isinstance(value[0], int) else ",").join(map(str, value))
    return value


@dataclass(frozen=True)
class Comparison:
    data: str
    targets: tuple[Target, ...]
    entries: list[ComparedRow]
    chosen: dict[str, Any]
    """The settings that the user gave."""
    notes: list[str]

    @property
    def _done(self) -> dict[str, Outcome]:
        return {entry.row.name: entry.outcome for entry in self.entries if entry.outcome}

    @property
    def _figures(self) -> list[_Column]:
        return [column for target in self.targets for column in _columns(target, len(self.targets) == 1)]

    @property
    def _copies(self) -> int:
        return max((done.all_images.images - done.scores.images for done in self._done.values()), default=0)

    @property
    def _choices(self) -> Table:
        """What each row that has a model file would do on a line."""
        rows = [
            [entry.row.name, *outcomes(entry.outcome.scores.parts), entry.model_file]
            for entry in self.entries
            if entry.outcome and entry.model_file
        ]
        return [["", *OUTCOMES, "model file"], *rows]

    def records(self) -> list[dict[str, Cell]]:
        """The rows of the CSV file."""
        records = []
        for entry in self.entries:
            record: dict[str, Cell] = {"name": entry.row.name}
            if done := entry.outcome:
                record |= _verdict_counts(done.scores)
                record |= {column.key: column.of(done.scores) for column in self._figures}
                record |= {"ms_per_frame": done.latency_ms, "training_s": round(done.seconds, 1)}
                if self._copies:
                    record |= {f"with_copies_{column.key}": column.of(done.all_images) for column in self._figures}
                record |= {"test_images": done.scores.images, **self._ran(entry.row, done)}
            records.append(record | {"paper": entry.row.paper, "model_file": entry.model_file, "error": entry.error})
        keys = dict.fromkeys(key for record in sorted(records, key=len, reverse=True) for key in record)
        return [{key: record.get(key) for key in keys} for record in records]

    def summary(self) -> str:
        """The table for a terminal."""
        failures = [f"{entry.row.name} failed: {entry.error}" for entry in self.entries if entry.error]
        choices = [*aligned(self._choices), ""] if self._choices[1:] else []
        return "\n".join([*choices, *aligned(self._table(lambda done: done.scores)), *aligned([[f] for f in failures])])

    def write_csv(self, path: Path) -> None:
        records = self.records()
        with rows_file(path) as file:
            write_csv(file, [list(records[0]), *(list(record.values()) for record in records)])

    def write_page(self, path: Path) -> None:
        done = self._done
        ran = {entry.row.name: self._ran(entry.row, entry.outcome) for entry in self.entries if entry.outcome}
        keys = list(dict.fromkeys(key for settings in ran.values() for key in settings))
        plotted = {"class_loss": "class loss", "value_loss": "value loss", "val_score": "validation score"}
        pages.write_page(
            path,
            Path(__file__).with_name("templates") / "comparison.html",
            data=self.data,
            notes=self.notes,
            choices=self._choices,
            table=self._table(lambda done: done.scores),
            copies=self._copies,
            with_copies=self._table(lambda done: done.all_images),
            papers={entry.row.name: entry.row.paper for entry in self.entries if entry.row.paper},
            errors={entry.row.name: entry.error for entry in self.entries if entry.error},
            ran=[
                ["", *(key.replace("_", " ") for key in keys)],
                *([name, *map(own.get, keys)] for name, own in ran.items()),
            ],
            chosen={key: _cell(value) for key, value in self.chosen.items()},
            machine=f"{platform.system()} {platform.machine()}, {available_cores()} cores",
            curves={
                label: charts.curves({name: (one.curves, key) for name, one in done.items()}, label)
                for key, label in plotted.items()
            },
            scatters={
                target.name: [
                    charts.predicted_against_true(target, one.points[target.name], title=name)
                    for name, one in done.items()
                    if target.name in one.points
                ]
                for target in self.targets
                if not target.is_class
            },
            searches={name: charts.swarm(one.search) for name, one in done.items() if one.search},
        )

    def _table(self, scores: Callable[[Outcome], Scores]) -> Table:
        headings = ["", *(f"{column.target} {column.heading}" for column in self._figures), "ms/frame", "training s"]
        return [headings] + [
            [
                name,
                *(number(column.of(scores(done)), column.form) for column in self._figures),
                number(done.latency_ms, ".3g"),
                f"{done.seconds:,.0f}",
            ]
            for name, done in self._done.items()
        ]

    def _ran(self, row: Row, done: Outcome) -> dict[str, Cell]:
        """Exactly what was run for one row."""
        keys = [*_SETTINGS, *(_SETTINGS_OF_AGENTS if done.settings.get("agents") else ()), *row.settings]
        if family_of(done.settings["model"]).fine_tunes:
            keys.append("pretrained")
        if is_mixed(row.own(self.targets)):
            keys.append("balance")
        ran = {key: _cell(done.settings[key]) for key in keys if key in done.settings}
        if done.curves:
            ran["epochs"] = done.curves[-1]["epoch"]
        if done.search:
            ran |= {"pso_particles": len(done.search[0]["positions"]), "pso_iterations": len(done.search)}
        return ran
