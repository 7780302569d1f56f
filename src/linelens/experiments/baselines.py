"""The weld paper's classical baselines: HOG or LBP features, with an SVM or k nearest neighbours.

The paper gives no parameters for them. These are scikit-learn's defaults, on standardised values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from skimage.feature import hog, local_binary_pattern
from sklearn.compose import TransformedTargetRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from linelens.core.targets import Target
from linelens.frames.colour import to_grey
from linelens.frames.resize import resize
from linelens.runtime.result import Result

_AREA = 128 * 128
_CELL = 16
_NEIGHBOURS = 5
_LBP_POINTS = 8


def _hog(grey: np.ndarray) -> np.ndarray:
    return hog(grey, orientations=9, pixels_per_cell=(_CELL, _CELL), cells_per_block=(2, 2))


def _lbp(grey: np.ndarray) -> np.ndarray:
    codes = local_binary_pattern(grey, _LBP_POINTS, 1).astype(np.int64)
    return np.bincount(codes.ravel(), minlength=2**_LBP_POINTS) / codes.size


class Baseline:
    """One of `tables.BASELINES`, such as `HOG+SVC`, with a learner for each target."""

    def __init__(self, name: str, targets: Sequence[Target]) -> None:
        features, self._learner = name.split("+")
        self._describe = {"HOG": _hog, "LBP": _lbp}[features]
        self._targets = targets
        self._fitted: list[Any] = []
        self.size_hw = (0, 0)

    def fit(self, images: Sequence[np.ndarray] | np.ndarray, labels: np.ndarray) -> None:
        """Learn from prepared images (H, W, C) and their labels (N, T), NaN where not known."""
        shape = np.array(images[0].shape[:2])
        height, width = np.maximum(shape * min(1.0, (_AREA / shape.prod()) ** 0.5), 2 * _CELL)
        self.size_hw = round(height), round(width)
        features = self._features(images)
        self._fitted = [
            self._new_learner(int(known.sum())).fit(features[known], column[known])
            for column, known in zip(labels.T, ~np.isnan(labels.T), strict=True)
        ]

    def judge(self, images: Sequence[np.ndarray] | np.ndarray) -> list[Result]:
        """Answers without confidences or verdicts."""
        features = self._features(images)
        results = [Result("unjudged") for _ in features]
        for target, learner in zip(self._targets, self._fitted, strict=True):
            for result, answer in zip(results, learner.predict(features).tolist(), strict=True):
                result.outputs[target.name] = target.classes[int(answer)] if target.is_class else answer
                result.intervals[target.name] = answer, answer
        return results

    def _features(self, images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        greys = (resize(to_grey(image), self.size_hw).clip(0, 255).astype(np.uint8) for image in images)
        return np.array([self._describe(grey) for grey in greys], np.float32)

    def _new_learner(self, examples: int) -> Any:
        neighbours = min(_NEIGHBOURS, examples)
        return {
            "SVC": SVC(),
            "KNC": KNeighborsClassifier(neighbours),
            "SVR": TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
            "KNR": KNeighborsRegressor(neighbours),
        }[self._learner]
