"""`--model auto`: train several candidates on the same folds, and ship the fastest that is shown to be no worse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.layout import aligned
from linelens.core.targets import score_slices
from linelens.experiments.choice import Errors, Gap, errors, gap
from linelens.networks.registry import family_of
from linelens.networks.trimmed import SOURCE
from linelens.runtime.card import FileRule
from linelens.training.calibration import calibrate
from linelens.training.candidate import Candidate, candidate_for, enlarged, shrunk
from linelens.training.latency import latency_ms
from linelens.training.plan import Plan
from linelens.training.settings import Settings
from linelens.training.trial import Run, Trial, run_trial

REFERENCE = "trimmed"
REFERENCE_FOR_VALUES = SOURCE
"""A size, a place or a setting shows in the whole scene, which only the last stages see."""
LARGE_PIXELS = 2_000_000
"""Below this, the reference can afford the image at half size or more. From here on, scouts are tried."""


@dataclass(eq=False)
class Entry:
    candidate: Candidate
    share: float
    """Of the time, relative to the other entries."""
    latency_ms: float


@dataclass(eq=False)
class Outcome:
    trial: Trial
    latency_ms: float
    name: str

    @cached_property
    def errors(self) -> list[Errors]:
        """With classes named as the shipped model would name them."""
        trial, outputs = self.trial, self.trial.outputs.copy()
        rows = trial.candidate.plan.dataset.take(trial.rows)
        gain, _, thresholds = calibrate(rows, outputs, trial.labels, trial.candidate.scale, FileRule())
        for target, span in zip(rows.targets, score_slices(rows.targets), strict=True):
            if target.is_class:
                outputs[:, span] = outputs[:, span] * gain[span] + np.log(thresholds.class_weights[target.name])
        return errors(rows.targets, outputs, trial.labels)

    def gap_to(self, holder: "Outcome") -> Gap:
        dataset = self.trial.candidate.plan.dataset
        return gap(dataset.targets, self.errors, holder.errors, dataset.groups[self.trial.rows])

    def row(self, chosen: "Outcome") -> dict[str, Any]:
        row: dict[str, Any] = {"candidate": self.name}
        candidate = self.trial.candidate
        for target, error, unit in zip(
            candidate.plan.dataset.targets, self.errors, candidate.scale.deviations, strict=True
        ):
            total = float(error.shares.sum())
            key, figure = ("balanced accuracy", 1 - total) if target.is_class else ("MAE", total * float(unit))
            row[f"{target.name} {key}"] = float(f"{figure:.4g}") if error.weights.any() else "not tested"
        return row | {"latency ms": float(f"{self.latency_ms:.3g}"), "chosen": "yes" if self is chosen else ""}


def _entries(plan: Plan, settings: Settings) -> list[Entry]:
    """The candidates, from the one that is usually most accurate on such data to the least."""
    large = plan.crop_hw[0] * plan.crop_hw[1] >= LARGE_PIXELS
    values = not all(target.is_class for target in plan.dataset.targets)
    # Values gain more from many steps than from fine detail.
    size = shrunk(plan.crop_hw, 1, LARGE_PIXELS // (10 if large or values else 4))
    size = settings.size or enlarged(size, family_of(REFERENCE).min_pixels)
    model = REFERENCE_FOR_VALUES if values else REFERENCE
    reference = candidate_for(plan, settings, model=model, size=size)
    reference.build()  # missing weights stop the run now, not after the others have trained
    shares = [(reference, 4.0)]
    # A second size is worth its time if the first is slow to train, or if few images leave time over.
    if not settings.size and not large and size[0] * size[1] > (70_000 if plan.cross_validated else 200_000):
        shares.append((candidate_for(plan, settings, model=model, size=shrunk(size, 2, LARGE_PIXELS)), 1.3))
    if not settings.size and large:
        shares.append((candidate_for(plan, settings, model="scouts"), 8.0))
    shares.append((candidate_for(plan, settings, model="compact"), 1.0 if plan.cross_validated else 2.5))
    entries = [Entry(candidate, share, latency_ms(candidate)) for candidate, share in shares]
    allowed = [entry for entry in entries if entry.latency_ms <= (settings.max_latency or entry.latency_ms)]
    for entry in entries:
        if entry not in allowed:
            say(f"Leaving out {entry.candidate.name}: it takes {entry.latency_ms:.3g} ms.")
    if not allowed:
        raise SettingsError(
            f"No candidate meets --max-latency {settings.max_latency:g}. Lower --size, or crop with --roi."
        )
    return allowed


def _choose(outcomes: list[Outcome]) -> Outcome:
    best = outcomes[0]
    for outcome in outcomes[1:]:
        best = outcome if outcome.gap_to(best).clearly_better else best
    equals = [outcome for outcome in outcomes if outcome is best or outcome.gap_to(best).no_worse]
    return min(equals, key=lambda outcome: outcome.latency_ms)


def choose(plan: Plan, settings: Settings, run: Run) -> tuple[Trial, list[dict[str, Any]]]:
    """The trial to ship, and a table of all the candidates."""
    entries = _entries(plan, settings)
    outcomes: list[Outcome] = []
    for place, entry in enumerate(entries):
        # One more fit of the winner follows cross-validation; the longest so far may be that one.
        refit = max((outcome.trial.record.seconds for outcome in outcomes), default=0) * plan.cross_validated
        seconds = (run.seconds_left - refit) * entry.share / sum(later.share for later in entries[place:])
        trial = run_trial(entry.candidate, run, seconds)
        if not outcomes or not run.stop.is_set():
            outcomes.append(Outcome(trial, entry.latency_ms, entry.candidate.name))
        if run.stop.is_set():
            break
    chosen, last = _choose(outcomes), outcomes[-1]
    # On a large set, with time to spare, the winner's answers may teach `compact` what the labels alone did not.
    spare = run.seconds_left > 1.2 * last.trial.record.seconds and not run.stop.is_set()
    if spare and not plan.cross_validated and chosen is not last and last.trial.candidate.settings.model == "compact":
        trial = run_trial(last.trial.candidate, run, run.seconds_left, teacher=chosen.trial)
        outcomes.append(Outcome(trial, last.latency_ms, f"{last.name}, distilled"))
        chosen = _choose(outcomes)
    rows = [outcome.row(chosen) for outcome in outcomes]
    say(
        "\n".join(
            [
                "Candidates, on held-out groups:",
                *aligned([list(rows[0]), *([*map(str, row.values())] for row in rows)], "  "),
            ]
        )
    )
    return chosen.trial, rows
