"""The head on the whole scene, and the weights with which all heads' opinions are added."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge

from linelens.core.targets import Target, score_slices
from linelens.networks.heat import against_good
from linelens.networks.patches.network import PatchNetwork
from linelens.training.fitting.examples import rarity
from linelens.training.fitting.patches.bank import Shot

SCENE_VARIANCE = 10.0
"""The variance that a scene head's answers are expected to have, before any label is seen."""
NEVER = -8.0
"""The logit of a class that a fold has no example of."""
TRUST_SPREAD, LEAN_SPREAD = 0.3, 3.0
"""How far from equal weights, and from no offset, the held-out answers are expected to pull."""


def _evidence(target: Target, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Balanced weights for rows, which add up to the number of groups: more frames of one scene prove no more."""
    weights = rarity([target], truth[:, None])
    return weights * len(np.unique(groups)) / weights.sum()


def fit_scene(network: PatchNetwork, shots: list[Shot], labels: np.ndarray, groups: np.ndarray) -> None:
    """A linear head on the whole image, from the shots' own labels (n, T) and groups."""
    pooled = torch.stack([shot.pooled for shot in shots]).double().cpu().numpy()
    mean, spread = pooled.mean(0), pooled.std(0) + 1e-3
    inputs, penalty = (pooled - mean) / spread, pooled.shape[1] / SCENE_VARIANCE
    weight, bias = np.zeros(network.scene.weight.shape), np.zeros(network.scene.out_features)
    for target, span, truth in zip(network.targets, score_slices(network.targets), labels.T, strict=True):
        known = ~np.isnan(truth)
        if not known.any():
            continue
        data = inputs[known], truth[known], _evidence(target, truth[known], groups[known])
        if not target.is_class:
            ridge = Ridge(penalty / SCENE_VARIANCE).fit(*data)
            weight[span], bias[span] = ridge.coef_, ridge.intercept_
            continue
        columns = span.start + np.unique(truth[known]).astype(int)
        bias[span], bias[columns] = NEVER, 0
        if len(columns) > 1:
            logistic = LogisticRegression(C=1 / penalty, max_iter=500).fit(*data)
            columns = columns[-len(logistic.coef_) :]  # of two classes, the first is the reference
            weight[columns], bias[columns] = logistic.coef_, logistic.intercept_
    weight /= spread
    network.scene.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias - weight @ mean)})


@torch.no_grad()
def settle_scene_heat(network: PatchNetwork, shots: list[Shot]) -> None:
    """The scene head's weights, applied to each fine cell. A value's map shows what raises and what lowers it."""
    fine = [shot.features.fine.float() for shot in shots[:: 1 + len(shots) // 50]]
    mean = torch.cat([maps.mean((2, 3)) for maps in fine]).mean(0)
    means, maxima = network.scene.weight.chunk(2, 1)
    weight = against_good(network.targets).to(mean.device) @ (means + maxima)[:, : len(mean)]
    network.scene_heat.load_state_dict({"weight": weight[..., None, None], "bias": -weight @ mean})
    peaks = torch.cat([network.scene_heat(maps).abs().amax((2, 3)) for maps in fine])
    for column, (target, span) in enumerate(zip(network.targets, score_slices(network.targets), strict=True)):
        if column != network.column and len(target.classes) != 1:
            network.full_heat[target.name] = float(peaks[:, span].amax(1).quantile(0.75)) + 1e-6


def _class_trust(opinions: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    heads = opinions.shape[1]
    voiced = opinions.any((0, 2))
    usual = np.concatenate([voiced / max(voiced.sum(), 1), np.zeros(opinions.shape[2])])
    spreads = np.where(np.arange(len(usual)) < heads, TRUST_SPREAD, LEAN_SPREAD)

    def surprise(guess: np.ndarray) -> float:
        chances = log_softmax(np.einsum("nmk,m->nk", opinions, guess[:heads]) + guess[heads:], axis=1)
        return float(np.square((guess - usual) / spreads).sum() / 2 - weights @ chances[np.arange(len(truth)), truth])

    best = minimize(surprise, usual, bounds=[(0, None)] * heads + [(None, None)] * opinions.shape[2]).x
    return best[:heads], best[heads:]


def fit_trust(
    targets: tuple[Target, ...], opinions: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From held-out opinions (n, M, K): the weight (M, K) of each, and an offset (K,)."""
    trust, lean = np.ones(opinions.shape[1:]), np.zeros(opinions.shape[2])
    for target, span, truth in zip(targets, score_slices(targets), labels.T, strict=True):
        known = ~np.isnan(truth)
        if target.is_class and known.any():
            weights = _evidence(target, truth[known], groups[known])
            own, lean[span] = _class_trust(opinions[known][..., span].astype(float), truth[known].astype(int), weights)
            trust[:, span] = own[:, None]
    return trust, lean
