"""Fits the camera check: how the good images look as a whole, and how a failed camera or light would look."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression

from linelens.core.threads import ordered_map
from linelens.runtime.checks.anomaly import FALSE_ALARMS, tail_threshold
from linelens.training.calibrating.export import RawGraph
from linelens.training.calibrating.failures import FAILURES, Change
from linelens.training.fitting.augment import drifted
from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.flaws import flawed

COORDINATES = 64
FOLDS = 4
RATE = FALSE_ALARMS / 4
"""The false alarms of each of the check's scores. Most probes stay far under their lowest alarm, and add none."""
PROBE_SCALE = 20.0
"""Log-odds per unit of the score, at most."""
STEEPEST = 8.0
"""Units of the score per log-odds, at most: more would magnify rounding errors."""
PROBE_ROOM = 2.0
LOWEST_ALARM = -1.5
"""A probe's threshold in log-odds, unless ordinary images score higher."""
PIXELS, IMAGES = 30_000_000, (150, 1500)
"""The check is fitted on about this many pixels, within these many images. Each failure gets a quarter as many."""

Layer = tuple[np.ndarray, np.ndarray]
"""A weight (F, n) and a bias (n,)."""


class Camera(NamedTuple):
    """Its score is the largest of two lengths, each of half the whitened coordinates, and of the probes."""

    whiten: Layer
    probes: Layer
    reject_novelty: float = 1.0
    """What defects reach."""

    def parts(self, looks: np.ndarray) -> np.ndarray:
        """(n, 2 + probes): the Mahalanobis distances of exposure and of features, then one score for each failure."""
        whitened, probes = (looks @ weight + bias for weight, bias in (self.whiten, self.probes))
        return np.hstack([np.linalg.norm(whitened.reshape(len(looks), 2, -1), axis=2), probes])

    def rescaled(self, gains: np.ndarray, probe_offsets: np.ndarray | float) -> "Camera":
        """With `parts` multiplied by `gains`, after which the probes are raised."""
        lengths, slopes = gains[:2].repeat(COORDINATES), gains[2:]
        whiten = self.whiten[0] * lengths, self.whiten[1] * lengths
        return self._replace(whiten=whiten, probes=(self.probes[0] * slopes, self.probes[1] * slopes + probe_offsets))


def blind_camera(width: int) -> Camera:
    """One that costs as much time as a fitted one."""
    whiten, probes = ((np.zeros((width, count)), np.zeros(count)) for count in (2 * COORDINATES, len(FAILURES)))
    return Camera(whiten, probes)


def _looks(graph: RawGraph, candidate: Candidate, rows: np.ndarray, change: Change | None = None) -> np.ndarray:
    examples = candidate.examples
    pictures = examples.images if examples.overviews is None else examples.overviews

    def look(place: int) -> np.ndarray:
        picture = pictures[rows[place]]
        if change:
            changed = change(picture.astype(np.float32), np.random.default_rng(place))
            picture = changed.clip(0, 255).round().astype(picture.dtype)
        return (
            graph.looks(picture) if examples.overviews is None else graph.looks(examples.images[rows[place]], picture)
        )

    return np.array(list(ordered_map(look, range(len(rows)), torch.get_num_threads())), np.float64)


def _whitener(samples: np.ndarray) -> np.ndarray:
    """(F, COORDINATES): a map under which the distance from the mean is about the Mahalanobis distance."""
    spread = samples.std(0)
    spread = spread + 0.1 * spread.mean() + 1e-6  # a feature that was always silent must not be infinitely sensitive
    variances, axes = np.linalg.eigh(LedoitWolf().fit(samples / spread).covariance_)
    whiten = axes / np.sqrt(variances.clip(min=0) + 0.01) / spread[:, None]
    if len(whiten) <= COORDINATES:
        return np.pad(whiten, ((0, 0), (0, COORDINATES - len(whiten))))
    # A random projection keeps lengths to within a few percent, at a fraction of the cost.
    return whiten @ np.linalg.qr(np.random.default_rng(0).standard_normal((len(whiten), COORDINATES)))[0]


def _unscaled(ordinary: np.ndarray, failed: list[np.ndarray], exposure_width: int) -> Camera:
    """Its probes give log-odds."""
    centre, whiten = ordinary.mean(0), np.zeros((ordinary.shape[1], 2 * COORDINATES))
    whiten[:exposure_width, :COORDINATES] = _whitener(ordinary[:, :exposure_width])
    whiten[exposure_width:, COORDINATES:] = _whitener(ordinary[:, exposure_width:])
    spread = np.concatenate([part + 0.3 * part.mean() + 1e-6 for part in np.split(ordinary.std(0), [exposure_width])])
    probes, offsets = np.zeros((ordinary.shape[1], len(failed))), np.zeros(len(failed))
    for kind, bad in enumerate(failed):
        inputs = (np.vstack([ordinary, bad]) - centre) / spread
        probe = LogisticRegression(C=0.1, solver="newton-cg").fit(inputs, np.arange(len(inputs)) >= len(ordinary))
        probes[:, kind], offsets[kind] = probe.coef_[0] / spread, probe.intercept_[0]
    return Camera((whiten, -centre @ whiten), (probes, offsets - centre @ probes))


def _held_out_folds(groups: np.ndarray) -> Iterator[np.ndarray]:
    numbers = np.unique(groups, return_inverse=True)[1]
    numbers = numbers if numbers.max() else np.arange(len(groups))
    for fold in np.unique(numbers % FOLDS):
        yield numbers % FOLDS == fold


def _room_for_defects(parts: np.ndarray) -> tuple[float, np.ndarray]:
    """From defects' distances and log-odds: the score up to which a reject stands, and each probe's slope.

    A probe reaches that score just beyond the defects, so a failed camera still goes to review.
    """
    reached = np.quantile(parts, 1 - FALSE_ALARMS, axis=0, method="higher")
    room = reached[2:].clip(min=0) + PROBE_ROOM
    limit = float(max(1.25 * reached[:2].max(), 1 + room.max() / PROBE_SCALE))
    return limit, np.minimum((limit - 1) / room, STEEPEST)


def fit_camera(graph: RawGraph, candidate: Candidate, scored: np.ndarray) -> tuple[Camera, np.ndarray]:
    """The check, and its scores for the rows `scored`, each from a check that was fitted without the row's group.

    It is fitted to good images alone: gross defects among them would make a blur look ordinary.
    """
    examples, looks = candidate.examples, partial(_looks, graph, candidate)
    pixels = np.prod(candidate.size_hw) / (graph.factor or 1) ** 2
    count = int(np.clip(PIXELS / pixels, *IMAGES))
    shuffled = np.random.default_rng(candidate.settings.seed).permutation(len(candidate.normal))
    good, bad = (shuffled[candidate.normal[shuffled] == wanted][:count] for wanted in (True, False))
    few, copies = np.resize(good, min(count // 4, IMAGES[0])), np.resize(good, max(len(good), IMAGES[0]))
    drift: Callable[..., np.ndarray] = partial(drifted, freedoms=candidate.freedoms)

    ordinary, groups = np.vstack([looks(good), looks(copies, drift)]), examples.groups[np.concatenate([good, copies])]
    failed = [looks(few, failure) for failure in FAILURES]
    held_out = np.zeros((len(ordinary), 2 + len(FAILURES)))
    for held in _held_out_folds(groups):
        held_out[held] = _unscaled(ordinary[~held], failed, graph.exposure_width).parts(ordinary[held])
    usual = np.array([tail_threshold(column, RATE) for column in held_out.T])
    gains, alarms = np.append(1 / (usual[:2] + 1e-6), np.ones(len(FAILURES))), np.maximum(usual[2:], LOWEST_ALARM)
    camera = _unscaled(ordinary, failed, graph.exposure_width).rescaled(gains, -alarms)

    defects = [looks(few, lambda picture, random: flawed(picture, random)[0]), *([looks(bad)] if len(bad) else [])]
    limit, slopes = _room_for_defects(camera.parts(np.vstack(defects)))
    camera = camera.rescaled(np.append([1, 1], slopes), 1)._replace(reject_novelty=limit)

    scores = np.zeros(len(shuffled))
    own = held_out[: len(good)]
    scores[good] = np.hstack([own[:, :2] * gains[:2], 1 + (own[:, 2:] - alarms) * slopes]).max(1)
    if len(others := np.setdiff1d(scored, good)):
        scores[others] = camera.parts(looks(others)).max(1)
    return camera, scores[scored]
