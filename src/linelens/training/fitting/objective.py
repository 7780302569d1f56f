"""The loss of the weld paper's Eq. 1, for any targets, and the scaling of values that goes with it."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from torch import Tensor, nn

from linelens.core.targets import Target, score_slices
from linelens.evaluation import metrics

_VALUE_LOSSES: dict[str, Callable[..., Tensor]] = {
    "squared": nn.functional.mse_loss,
    "absolute": partial(nn.functional.smooth_l1_loss, beta=0.1),  # rounded off, so that the last steps settle
}


class ValueScale:
    """Values are learned at zero mean and unit deviation, and reported in their own units."""

    def __init__(self, targets: Sequence[Target], labels: np.ndarray) -> None:
        self.means, self.deviations = np.zeros(len(targets)), np.ones(len(targets))
        for column, target in enumerate(targets):
            if not target.is_class:
                self.means[column] = np.nanmean(labels[:, column])
                self.deviations[column] = np.nanstd(labels[:, column]) or 1.0

    def standardise(self, labels: np.ndarray) -> np.ndarray:
        return ((labels - self.means) / self.deviations).astype(np.float32)


class MixedLoss:
    """10^A * cross-entropy + the error of values, each averaged over its targets. An unknown label adds nothing."""

    def __init__(self, targets: Sequence[Target], balance: float, value_loss: str = "squared") -> None:
        self._error = _VALUE_LOSSES[value_loss]
        self._columns = list(zip(targets, score_slices(targets), strict=True))
        self._classes = sum(target.is_class for target in targets)
        self._class_weight = 10.0**balance
        self.last: tuple[Tensor, Tensor]
        """Each row's class loss and value loss in the latest call."""

    def __call__(self, outputs: Tensor, labels: Tensor) -> Tensor:
        outputs = outputs.float()
        class_loss = value_loss = outputs.new_zeros(len(outputs))
        for (target, span), column in zip(self._columns, labels.T, strict=True):
            known, truth = ~column.isnan(), column.nan_to_num()
            weight = known / known.float().mean().clamp(min=0.2)  # a sparse column counts nearly as much as a full one
            if target.is_class:
                loss = nn.functional.cross_entropy(outputs[:, span], truth.long(), reduction="none")
                class_loss = class_loss + loss * weight / self._classes
            else:
                loss = self._error(outputs[:, span.start], truth, reduction="none")
                value_loss = value_loss + loss * weight / (len(self._columns) - self._classes)
        self.last = class_loss.detach(), value_loss.detach()
        return self._class_weight * class_loss + value_loss


def fitness(outputs: np.ndarray, labels: np.ndarray, targets: Sequence[Target]) -> float:
    """Eq. 6 for any targets: mean balanced accuracy plus mean R², of outputs (N, K) against labels (N, T)."""
    accuracies, r2s = [], []
    for target, span, truth in zip(targets, score_slices(targets), labels.T, strict=True):
        if target.is_class:
            accuracies.append(metrics.balanced_accuracy(truth, outputs[:, span].argmax(1)))
        else:
            r2s.append(metrics.r2(truth, outputs[:, span.start]))
    measured = ([score for score in scores if math.isfinite(score)] for scores in (accuracies, r2s))
    return float(sum(np.mean(scores) for scores in measured if scores))
