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

from linelens.core.errors import DataError
from linelens.core.targets import Target
from linelens.runtime.result import Result

Images = Sequence[np.ndarray] | np.ndarray
_AREA = 128 * 128
_CELL = 16
_NEIGHBOURS = 5
_LBP_POINTS = 8


def _hog(grey: np.ndarray) -> np.ndarray:
    return hog(grey, orientations=9, pixels_per_cell=(_CELL, _CELL), cells_per_block=(2, 2))


def _lbp(grey: np.ndarray) -> np.ndarray:
    codes = local_binary_pattern(grey, _LBP_POINTS, 1).astype(np.int64)
    return np.bincount(codes.ravel(), minlength=2**_LBP_POINTS) / codes.size


def feature_size(size_hw: tuple[int, int]) -> tuple[int, int]:
    """The size at which features are taken: of the same shape, and small enough to keep the SVM quick."""
    scale = min(1.0, (_AREA / (size_hw[0] * size_hw[1])) ** 0.5)
    return max(2 * _CELL, round(size_hw[0] * scale)), max(2 * _CELL, round(size_hw[1] * scale))


class Baseline:
    """One of `tables.BASELINES`, such as `HOG+SVC`, with a learner for each target."""

    def __init__(self, name: str, targets: Sequence[Target], images: Images, labels: np.ndarray) -> None:
        """Learn from prepared grey images (H, W, 1) and their labels (N, T), NaN where not known."""
        describe, self._learner = name.split("+")
        self._describe = {"HOG": _hog, "LBP": _lbp}[describe]
        self._targets = targets
        features = self._features(images)
        self._fitted = []
        for target, column, known in zip(targets, labels.T, ~np.isnan(labels.T), strict=True):
            if len(np.unique(column[known])) < 2:
                raise DataError(f"{name} needs two different labels of {target.name} among the training images.")
            self._fitted.append(self._new_learner(int(known.sum())).fit(features[known], column[known]))

    def judge(self, images: Images) -> list[Result]:
        """Answers without confidences or verdicts."""
        features = self._features(images)
        results = [Result("unjudged") for _ in features]
        for target, learner in zip(self._targets, self._fitted, strict=True):
            for result, answer in zip(results, learner.predict(features).tolist(), strict=True):
                result.outputs[target.name] = target.classes[int(answer)] if target.is_class else answer
                result.intervals[target.name] = answer, answer
        return results

    def _features(self, images: Images) -> np.ndarray:
        greys = (image[..., 0].clip(0, 255).astype(np.uint8) for image in images)
        return np.array([self._describe(grey) for grey in greys], np.float32)

    def _new_learner(self, examples: int) -> Any:
        neighbours = min(_NEIGHBOURS, examples)
        return {
            "SVC": SVC(),
            "KNC": KNeighborsClassifier(neighbours),
            "SVR": TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
            "KNR": KNeighborsRegressor(neighbours),
        }[self._learner]
