"""The figures of a trial, from its held-out answers."""

from dataclasses import dataclass

import numpy as np

from linelens.evaluation.scoring import Evaluation, score
from linelens.runtime.card import Card
from linelens.runtime.result import Result
from linelens.training.calibrating.judging import results, with_calibration
from linelens.training.calibrating.thresholds import Calibration, calibrate
from linelens.training.fitting.trial import Trial


@dataclass
class HeldOutParts:
    trial: Trial
    camera: np.ndarray
    """The camera check's score for each of the trial's rows."""

    def _results(self, card: Card, calibration: Calibration, among: np.ndarray) -> list[Result]:
        candidate, rows = self.trial.candidate, self.trial.rows[among]
        sizes = np.array([candidate.images[row].shape[:2] for row in rows])
        answers, dataset = self.trial.answers.take(among), candidate.plan.dataset.take(rows)
        return results(card, calibration, answers, self.camera[among], dataset, sizes)

    def _scored(self, card: Card, found: list[Result], how: str) -> Evaluation:
        trial = self.trial
        dataset, order = trial.candidate.plan.dataset.take(trial.rows), np.argsort(trial.rows)
        dataset.labels[np.isnan(trial.labels)] = np.nan
        basis = "the validation images, which also chose and calibrated the model, so the figures may flatter it"
        if len(trial.networks) > 1:
            basis = f"{len(trial.networks)}-fold cross-validation by group, {how}"
        return score(card, dataset.take(order), [found[place] for place in order], basis=basis)

    def as_shipped(self, card: Card, calibration: Calibration, how: str) -> Evaluation:
        """Under the file's own thresholds, which these same parts have set."""
        return self._scored(card, self._results(card, calibration, np.ones(len(self.camera), bool)), how)

    def out_of_fold(self, card: Card, how: str) -> Evaluation:
        """Each fold is judged by thresholds that the other folds set."""
        found: list[Result] = []
        for fold in self.trial.candidate.plan.folds[: len(self.trial.networks)]:
            own = np.isin(self.trial.rows, fold.held)
            calibration = calibrate(self.trial, None if own.all() else ~own)
            found += self._results(with_calibration(card, calibration), calibration, own)
        return self._scored(card, found, how)
