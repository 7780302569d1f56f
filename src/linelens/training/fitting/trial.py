"""Fits a candidate on each fold, and keeps its answers on the rows that were held out."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from linelens.core.console import say
from linelens.networks.base import Network
from linelens.training.fitting.answers import Answers, joined, predict
from linelens.training.fitting.candidate import WATCHED_ROWS, Candidate
from linelens.training.fitting.loop import Record
from linelens.training.planning.splitting import Fold
from linelens.training.run import Run

FEW_STEPS = 100


@dataclass
class Trial:
    candidate: Candidate
    networks: list[Network]
    """The twins: one per fold. A stop leaves out the folds that had not finished, unless none had."""
    record: Record
    """Of the first fold. The others take as many steps."""
    rows: np.ndarray
    """The held-out rows."""
    answers: Answers
    """Each from a network that never saw the row's group."""
    labels: np.ndarray
    """(n, T), standardised. NaN also where the network had no example of the class to learn from."""
    anomaly_scale: float | None = None
    """Set where more rows than these have calibrated the anomaly check."""

    def first_fold(self, anomaly_scale: float) -> "Trial":
        """It keeps the whole trial's `anomaly_scale`, if the twins have one anomaly check between them."""
        own = np.isin(self.rows, self.candidate.plan.folds[0].held)
        held = self.rows[own], self.answers.take(own), self.labels[own]
        kept = anomaly_scale if self.candidate.twins_share_anomalies else None
        return Trial(self.candidate, self.networks[:1], self.record, *held, kept)


def _watched(candidate: Candidate, fold: Fold) -> np.ndarray:
    """The held rows that the learning curve shows: not those of a class that the fold cannot learn."""
    examples, most = candidate.examples, WATCHED_ROWS // (8 if candidate.plan.cross_validated else 1)
    unfair = np.isnan(fold.testable(examples.targets, examples.labels)) & ~np.isnan(examples.labels[fold.held])
    rows = fold.held if unfair.any(1).all() else fold.held[~unfair.any(1)]
    return rows[:: 1 + len(rows) // most]


def run_trial(candidate: Candidate, run: Run, seconds: float) -> Trial:
    """Fit every fold, leaving enough of `seconds` for `final_network`."""
    plan, deadline = candidate.plan, time.monotonic() + seconds
    examples = candidate.examples
    networks: list[Network] = []
    records: list[Record] = []
    for number, fold in enumerate(plan.folds):
        changes: dict[str, Any] = {}
        if records:
            changes["steps"] = records[0].total
        else:  # out-of-fold answers are the headline, so they must not choose the state
            changes |= {"validation": _watched(candidate, fold), "keeps_best": not plan.cross_validated}
            if math.isfinite(seconds):
                changes["seconds"] = candidate.seconds_per_fit(deadline)
        stage = f", fold {number + 1} of {len(plan.folds)}" * plan.cross_validated
        network, record = candidate.fit(run, fold.fitted, stage, **changes)
        if not records or record.step == record.total:
            networks.append(network)
            records.append(record)
        if run.stop.is_set():
            break
    if 0 < records[0].total < min(candidate.steps, FEW_STEPS) and not run.stop.is_set():
        say(f"Note: there was time for only {records[0].total} steps of {candidate.name}. Give it more --minutes.")
    done = plan.folds[: len(networks)]
    answers = joined([predict(network, examples, fold.held) for network, fold in zip(networks, done, strict=True)])
    labels = np.concatenate([fold.testable(examples.targets, examples.labels) for fold in done])
    rows = np.concatenate([fold.held for fold in done])
    candidate.join(networks, answers, rows, labels)
    return Trial(candidate, networks, records[0], rows, answers, labels)


def final_network(trial: Trial, run: Run) -> Network:
    """The network to ship: after cross-validation, one that has learned from all the rows."""
    refits = trial.candidate.plan.cross_validated and not run.stop.is_set()
    return (refits and trial.candidate.fit_all(run, trial.networks, trial.record.total)) or trial.networks[0]
