"""Fits the novelty check: what the good training images look like, and how far from that is too far."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression
from torch import nn

from linelens.networks.base import Network, good_and_bad
from linelens.networks.novelty import Novelty, Vitals
from linelens.training.examples import Examples
from linelens.training.spoil import SPOILERS, Change

COORDINATES = 64
FOLDS = 4
ODD_SHARE = 0.015
"""The oddest training images do not set the thresholds: one black frame among them would let anything through."""
MARGIN = 1.25
FEWEST_GOOD = 12
"""With fewer good images, or only one group of them, the bad ones count as ordinary too."""
SAMPLED_DEFECTS = 300
PROBE_SCALE = 20.0
"""Log-odds per unit of novelty, at most."""
STEEPEST = 2.0
"""Novelty per log-odds, at most: more would magnify rounding errors."""
PROBE_ROOM = 2.0
LOWEST_ALARM = -1.5
"""A probe's threshold in log-odds, unless ordinary images score higher."""
SPOILED_PIXELS, SPOILED_IMAGES = 10_000_000, (50, 150)
"""Each probe learns from about this many spoiled pixels, within these many images."""


class Familiarity(NamedTuple):
    vitals: Vitals
    novelty: Novelty
    reject_novelty: float
    """What the known defects reach."""
    held_out: np.ndarray
    """Each row's novelty, from a check that was fitted without it; NaN if it was not scored."""


def _drift(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The small changes of light and place that any line has."""
    return np.roll(picture, random.integers(-2, 3, 2), (0, 1)) * random.uniform(0.88, 1.12)


@torch.no_grad()
def _inputs(
    network: Network, vitals: Vitals, examples: Examples, rows: np.ndarray, change: Change | None
) -> np.ndarray:
    random, found = np.random.default_rng(0), []
    for batch in examples.in_order(rows):
        pictures = batch.images if batch.overviews is None else batch.overviews
        if change:
            changed = np.stack([change(picture, random) for picture in pictures.float().cpu().numpy()])
            pictures = torch.from_numpy(changed.clip(0, 255).round().astype(np.float32)).to(examples.device)
        answer = network(pictures) if batch.overviews is None else network(batch.images, pictures)
        found.append(torch.cat([vitals(pictures), answer.features], 1))
    return torch.cat(found).double().cpu().numpy()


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


class _Check(NamedTuple):
    """Unscaled: two distances (vitals, features), then one log-odds for each way of spoiling."""

    centre: np.ndarray
    whiten: np.ndarray
    probes: np.ndarray
    probe_offsets: np.ndarray

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        centred = inputs - self.centre
        distances = np.linalg.norm((centred @ self.whiten).reshape(len(inputs), 2, -1), axis=2)
        return np.hstack([distances, centred @ self.probes + self.probe_offsets])


def _fit_check(ordinary: np.ndarray, spoiled: list[np.ndarray], vitals_width: int) -> _Check:
    centre, whiten = ordinary.mean(0), np.zeros((ordinary.shape[1], 2 * COORDINATES))
    whiten[:vitals_width, :COORDINATES] = _whitener(ordinary[:, :vitals_width])
    whiten[vitals_width:, COORDINATES:] = _whitener(ordinary[:, vitals_width:])
    spread = ordinary.std(0)
    spread = np.concatenate([part + 0.3 * part.mean() + 1e-6 for part in np.split(spread, [vitals_width])])
    probes, offsets = np.zeros((ordinary.shape[1], len(spoiled))), np.zeros(len(spoiled))
    for kind, bad in enumerate(spoiled):
        inputs = (np.vstack([ordinary, bad]) - centre) / spread
        probe = LogisticRegression(C=0.1, solver="newton-cg").fit(inputs, np.arange(len(inputs)) >= len(ordinary))
        probes[:, kind], offsets[kind] = probe.coef_[0] / spread, probe.intercept_[0]
    return _Check(centre, whiten, probes, offsets)


def _linear(weight: np.ndarray, bias: np.ndarray) -> nn.Linear:
    layer = nn.Linear(*weight.shape)
    layer.load_state_dict({"weight": torch.from_numpy(weight.T), "bias": torch.from_numpy(bias)})
    return layer


def _held_out_folds(groups: np.ndarray) -> Iterator[np.ndarray]:
    numbers = np.unique(groups, return_inverse=True)[1]
    numbers = numbers if numbers.max() else np.arange(len(groups))
    for fold in np.unique(numbers % FOLDS):
        yield numbers % FOLDS == fold


def _highest_usual(scores: np.ndarray) -> np.ndarray:
    """The highest of each score, once the images that are oddest on any score are set aside."""
    distances = scores[:, :2] / (1.5 * np.quantile(scores[:, :2], 0.9, axis=0) + 1e-6)
    oddness = np.maximum(distances.max(1), 1 + (scores[:, 2:].max(1) - LOWEST_ALARM) / PROBE_SCALE)
    odd = max(int(ODD_SHARE * len(scores)), int(oddness.max() > 1.5))
    return scores[np.argsort(oddness)[: len(scores) - odd]].max(0)


def vitals_for(network: Network, size_hw: tuple[int, int], channels: int) -> Vitals:
    factor = network.overview_factor or 1
    return Vitals(channels, (size_hw[0] // factor, size_hw[1] // factor), any_size=bool(network.overview_factor))


def _fit_ordinary(network: Network, vitals: Vitals, examples: Examples, rows: np.ndarray) -> tuple[_Check, np.ndarray]:
    """A check whose distances end at 1 and whose probes sound at 0, and the rows' scores.

    Both come from groups that it was not fitted on, since new parts will be such groups.
    """
    plain, drifted = (_inputs(network, vitals, examples, rows, change) for change in (None, _drift))
    width = vitals.width
    pixels = np.prod((examples.images if examples.overviews is None else examples.overviews)[0].shape[:2])
    few = rows[np.linspace(0, len(rows) - 1, np.clip(SPOILED_PIXELS // pixels, *SPOILED_IMAGES), dtype=int)]
    spoiled = [_inputs(network, vitals, examples, few, spoil) for spoil in SPOILERS]
    scores = np.zeros((len(rows), 2 + len(SPOILERS)))
    for held in _held_out_folds(examples.groups[rows]):
        check = _fit_check(np.vstack([plain[~held], drifted[~held]]), spoiled, width)
        scores[held] = check.scores(plain[held])
    check = _fit_check(np.vstack([plain, drifted]), spoiled, width)
    usual = _highest_usual(scores)
    radii = MARGIN * np.maximum(usual[:2], np.quantile(check.scores(drifted)[:, :2], 0.95, axis=0)) + 1e-6
    alarms = np.maximum(usual[2:], LOWEST_ALARM)
    check = check._replace(whiten=check.whiten / radii.repeat(COORDINATES), probe_offsets=check.probe_offsets - alarms)
    return check, np.hstack([scores[:, :2] / radii, scores[:, 2:] - alarms])


def _room_for_defects(scores: np.ndarray) -> tuple[float, np.ndarray]:
    """From the scores of known defects: the novelty up to which a reject stands, and each probe's novelty per log-odds.

    A probe reaches that novelty just beyond the defects, so a failed camera still goes to review.
    """
    if not len(scores):
        return 1.0, np.full(len(SPOILERS), 1 / PROBE_SCALE)
    room = scores[:, 2:].max(0).clip(min=0) + PROBE_ROOM
    distance = MARGIN * np.quantile(scores[:, :2].max(1), 1 - ODD_SHARE, method="higher")
    limit = float(max(distance, 1 + room.max() / PROBE_SCALE))
    return limit, np.minimum((limit - 1) / room, STEEPEST)


def fit_familiarity(
    network: Network, vitals: Vitals, examples: Examples, shuffled: np.ndarray, count: int, *, score_all: bool
) -> Familiarity:
    """Fit to the first `count` good rows of `shuffled`. Gross defects among them would make a blur look ordinary."""
    vitals.to(examples.device)
    bad = good_and_bad(torch.from_numpy(examples.labels[shuffled]), examples.targets)[1].numpy()
    if (~bad).sum() < FEWEST_GOOD or len(np.unique(examples.groups[shuffled[~bad]])) < 2:
        bad[:] = False
    ordinary, defective = np.sort(shuffled[~bad][:count]), np.sort(shuffled[bad][:SAMPLED_DEFECTS])
    scores = np.full((len(shuffled), 2 + len(SPOILERS)), np.nan)
    check, scores[ordinary] = _fit_ordinary(network, vitals, examples, ordinary)
    others = np.setdiff1d(shuffled, ordinary) if score_all else defective
    if len(others):
        scores[others] = check.scores(_inputs(network, vitals, examples, others, None))
    limit, slopes = _room_for_defects(scores[defective])
    probes = _linear(check.probes * slopes, 1 + (check.probe_offsets - check.centre @ check.probes) * slopes)
    novelty = Novelty(_linear(check.whiten, -check.centre @ check.whiten), 2, probes)
    return Familiarity(vitals, novelty, limit, np.hstack([scores[:, :2], 1 + scores[:, 2:] * slopes]).max(1))
