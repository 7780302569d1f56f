"""Whether the network that was fitted to all the images behaves like the twins that set its thresholds."""

from typing import NamedTuple

import numpy as np

from linelens.networks.base import Network
from linelens.runtime.card import Card
from linelens.training.calibrating.judging import verdicts
from linelens.training.calibrating.thresholds import Calibration
from linelens.training.fitting.answers import predict
from linelens.training.fitting.trial import Trial

IMAGES = 90
"""Of good parts, and as many of bad ones."""
TOLERANCE = 0.1


class Agreement(NamedTuple):
    holds: bool
    words: str


def agreement(trial: Trial, network: Network, card: Card, calibration: Calibration) -> Agreement:
    """No image is new to `network`, so each is compared with a twin that was fitted to it too."""
    candidate, folds = trial.candidate, trial.candidate.plan.folds
    random = np.random.default_rng(candidate.settings.seed)

    def cleared(own: Network, rows: np.ndarray) -> list[bool]:
        answers = predict(own, candidate.examples, rows)
        return [not result.check for result in verdicts(card, calibration, answers, np.zeros(len(rows)))]

    holds, figures = True, []
    for name, side in (("good", candidate.normal), ("bad", ~candidate.normal)):
        samples = [
            np.sort(random.permutation(fold.fitted[side[fold.fitted]])[: IMAGES // len(folds)]) for fold in folds
        ]
        pairs = [(twin, rows) for twin, rows in zip(trial.networks, samples, strict=True) if len(rows)]
        if pairs:
            twins = np.concatenate([cleared(twin, rows) for twin, rows in pairs])
            final = np.array(cleared(network, np.concatenate(samples)))
            # Two differences in a handful of images are chance.
            holds &= abs(int(final.sum()) - int(twins.sum())) <= max(TOLERANCE * len(final), 2)
            kind = name if any(target.good for target in card.targets) else "training"
            figures.append(f"{final.sum()} of {len(final)} {kind} images, and its twins {twins.sum()}")
    compared = f"On images that both had learned from, the model fitted to all of them cleared {'; '.join(figures)}."
    return Agreement(holds, compared if holds else f"{compared} They disagree, so the first twin was saved instead.")
