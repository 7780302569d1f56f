"""Fits a candidate on each fold, and keeps its answers on the rows that were held out."""

import hashlib
import math
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from linelens.core.console import say
from linelens.core.targets import score_slices
from linelens.networks.base import Network
from linelens.networks.pooled import PooledNetwork
from linelens.networks.registry import family_of
from linelens.training.candidate import Candidate
from linelens.training.examples import Examples
from linelens.training.loop import Record, fit, predict
from linelens.training.plan import Fold
from linelens.training.teacher import teacher_masks

FEW_STEPS = 100
ENOUGH_MASKS = 100
"""Fewer do not show everywhere that a defect can be, so a teacher's heat maps guide the agents instead."""
WATCHED_ROWS = 1000
"""At most this many validation images are scored during a fit."""


@dataclass(frozen=True)
class Run:
    """What all the fits of one command share."""

    workspace: Path
    """A folder for checkpoints and journals, removed once the model is written."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())


@dataclass
class Trial:
    candidate: Candidate
    networks: list[Network]
    """One per fold. A stop leaves out the folds that had not finished, unless none had."""
    record: Record
    """Of the first fold. The others take as many steps."""
    rows: np.ndarray
    """The held-out rows."""
    outputs: np.ndarray
    """(n, K): their outputs, each from a network that never saw the row's group."""
    labels: np.ndarray
    """(n, T), standardised. NaN also where the network had no example of the class to learn from."""


@torch.no_grad()
def _undo_shrinkage(network: Network, examples: Examples, rows: np.ndarray) -> None:
    """Dropout pulls values towards their mean. Refit each one's slope without it, on the rows it was trained on."""
    if isinstance(network, PooledNetwork):
        outputs = predict(network, examples, rows)
        for target, span, truth in zip(
            examples.targets, score_slices(examples.targets), examples.labels[rows].T, strict=True
        ):
            known = ~np.isnan(truth)
            if not target.is_class and known.any() and outputs[known, span].std() > 0.3:
                slope, intercept = np.polyfit(outputs[known, span.start], truth[known], 1).tolist()
                network.heads.weight[span] *= slope
                network.heads.bias[span] = network.heads.bias[span] * slope + intercept


def _fit(
    candidate: Candidate, run: Run, rows: np.ndarray, stage: str, start: Network | None = None, **changes: Any
) -> tuple[Network, Record]:
    network, title = candidate.build(), f"{candidate.name}{stage}"
    if start:
        network.load_state_dict(start.state_dict())
    identity = msgspec.json.encode([candidate.settings, candidate.plan.key, title])
    checkpoint = run.workspace / f"{hashlib.sha256(identity).hexdigest()[:24]}.safetensors"
    started = time.monotonic()
    lesson = candidate.lesson(rows, title=title, checkpoint=checkpoint, stop=run.stop, **changes)
    masked = sum(mask is not None for mask in candidate.plan.dataset.masks[rows]) * candidate.settings.use_masks
    if candidate.settings.teacher and masked < ENOUGH_MASKS and not network.overview_factor:
        lesson.examples = replace(lesson.examples, masks=teacher_masks(lesson))
    if isinstance(lesson.examples.masks, np.ndarray):
        network.look_at(torch.from_numpy(lesson.examples.masks[rows[:: 1 + len(rows) // 2000], ..., 0].mean(0)).float())
    if lesson.seconds is not None:
        lesson.seconds -= time.monotonic() - started
    record = fit(network, lesson)
    if candidate.settings.dropout and not candidate.settings.recipe:
        _undo_shrinkage(network, lesson.examples, rows[:: 1 + len(rows) // WATCHED_ROWS])
    return network, record


def _watched(candidate: Candidate, fold: Fold) -> np.ndarray:
    """The held rows that the learning curve shows: not those of a class that the fold cannot learn."""
    examples, most = candidate.examples, WATCHED_ROWS // (8 if candidate.plan.cross_validated else 1)
    unfair = np.isnan(fold.testable(examples.targets, examples.labels)) & ~np.isnan(examples.labels[fold.held])
    rows = fold.held if unfair.any(1).all() else fold.held[~unfair.any(1)]
    return rows[:: 1 + len(rows) // most]


def run_trial(candidate: Candidate, run: Run, seconds: float, teacher: Trial | None = None) -> Trial:
    """Fit every fold, leaving enough of `seconds` for `final_network`. A `teacher` is distilled, fold by fold."""
    plan, deadline = candidate.plan, time.monotonic() + seconds
    examples, everything = candidate.examples, np.arange(len(plan.dataset))
    networks: list[Network] = []
    records: list[Record] = []
    for number, fold in enumerate(plan.folds):
        changes: dict[str, Any] = {}
        if records:
            changes["steps"] = records[0].total
        elif math.isfinite(seconds):
            changes["seconds"] = (deadline - time.monotonic()) / (len(plan.folds) + plan.cross_validated)
        if not records:  # out-of-fold answers are the headline, so they must not choose the state
            changes |= {"validation": _watched(candidate, fold), "keeps_best": not plan.cross_validated}
        if teacher:
            taught = predict(teacher.networks[number], teacher.candidate.examples, everything)
            changes["teacher_outputs"] = torch.from_numpy(taught).to(examples.device)
        stage = f", fold {number + 1} of {len(plan.folds)}" * plan.cross_validated + ", distilled" * bool(teacher)
        network, record = _fit(candidate, run, fold.fitted, stage, **changes)
        if not records or record.step == record.total:
            networks.append(network)
            records.append(record)
        if run.stop.is_set():
            break
    if records[0].total < min(candidate.steps, FEW_STEPS) and not run.stop.is_set():
        say(f"Note: there was time for only {records[0].total} steps of {candidate.name}. Give it more --minutes.")
    done = plan.folds[: len(networks)]
    outputs = [predict(network, examples, fold.held) for network, fold in zip(networks, done, strict=True)]
    labels = [fold.testable(examples.targets, examples.labels) for fold in done]
    rows = np.concatenate([fold.held for fold in done])
    return Trial(candidate, networks, records[0], rows, np.concatenate(outputs), np.concatenate(labels))


def final_network(trial: Trial, run: Run) -> Network:
    """The network to ship: after cross-validation, one more that is fitted to all the rows."""
    plan = trial.candidate.plan
    if plan.cross_validated and not run.stop.is_set():
        everything = np.arange(len(plan.dataset))
        # The folds have taken most of the time. Going on from one of them doubles what the shipped network gets.
        start = trial.networks[0] if family_of(trial.candidate.settings.model).fine_tunes else None
        network, record = _fit(trial.candidate, run, everything, ", all images", start, steps=trial.record.total)
        if record.step == record.total:
            return network
    return trial.networks[0]
