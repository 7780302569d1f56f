"""The figures of a trial that has no test set, from its held-out answers."""

from typing import Any

import numpy as np
import torch
from msgspec import structs

from linelens.evaluation.scoring import Evaluation, score
from linelens.runtime.verdicts import Judge
from linelens.training.calibration import Calibration, calibrate
from linelens.training.export import to_scores
from linelens.training.shipping import Shipment
from linelens.training.trial import Trial


def held_out_evaluation(trial: Trial, shipment: Shipment, *, chosen: bool) -> Evaluation:
    """The trial's figures. In cross-validation, each fold is judged by thresholds that the other folds set."""
    candidate, plan = trial.candidate, trial.candidate.plan
    results: list[Any] = []
    max_escape = candidate.settings.max_escape

    def calibrated(by: np.ndarray, max_escape: float | None = None) -> Calibration:
        rows, rule = plan.dataset.take(trial.rows[by]), shipment.card.file_rule
        return calibrate(rows, trial.outputs[by], trial.labels[by], candidate.scale, rule, max_escape)

    # The bound of --max-escape is a statement about all the held-out parts, so all of them set that threshold.
    strict = calibrated(np.ones(len(trial.rows), bool), max_escape) if max_escape else None
    for fold in plan.folds[: len(trial.networks)]:
        own = np.isin(trial.rows, fold.held)
        gain, offset, thresholds = calibrated(np.ones_like(own) if own.all() else ~own)
        if strict:
            gain, offset = strict.gain, strict.offset
            thresholds = structs.replace(thresholds, bands=strict.thresholds.bands)
        thresholds = structs.replace(thresholds, reject_novelty=shipment.card.thresholds.reject_novelty)
        columns = to_scores(torch.from_numpy(trial.outputs[own] * gain + offset), plan.dataset.targets)
        scores = np.column_stack([*columns, shipment.novelty[fold.held], np.zeros(len(fold.held))])
        results += map(Judge(structs.replace(shipment.card, thresholds=thresholds)), scores.tolist())
    dataset = plan.dataset.take(trial.rows)
    dataset.labels[np.isnan(trial.labels)] = np.nan
    for result, file, frame in zip(results, dataset.files, dataset.frames, strict=True):
        result.file, result.frame = str(file), int(frame)
    basis = "the validation images, which also chose and calibrated the model, so the figures may flatter it"
    if len(trial.networks) > 1:
        basis = f"{len(trial.networks)}-fold cross-validation by group, calibrated " + (
            "to meet --max-escape" if max_escape else "out of fold"
        )
        basis += "; the same folds chose between candidates" * chosen
    order = np.argsort(trial.rows)
    return score(shipment.card, dataset.take(order), [results[place] for place in order], basis=basis)
