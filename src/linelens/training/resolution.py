"""Chooses the patch model's body and input size, by how well its memory alone ranks defects over good parts."""

import math
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec import structs

from linelens.data.pixels import load_pixels
from linelens.frames.resize import resize
from linelens.networks.base import good_and_bad
from linelens.networks.patches.body import Size, sizes_at_hand
from linelens.training.calibrating.latency import latency_ms
from linelens.training.choice import Errors, acceptable, ranking_errors
from linelens.training.fitting.defaults import candidate_for, sizing
from linelens.training.fitting.flaws import SMALL_SHARES, flawed
from linelens.training.fitting.patches.bank import features_of, remember
from linelens.training.fitting.patches.candidate import PatchCandidate
from linelens.training.planning.plan import Plan
from linelens.training.settings import Settings


class Rung(NamedTuple):
    body: Size
    side: int
    """The input has at most as many pixels as a square of this side."""


LARGE = Rung("large", 384), Rung("large", 256)
"""The reference, and a faster one."""
SMALL = Rung("small", 320)
"""It finds less, so it is only a last resort."""
FINER = Rung("large", 576)
"""Tried on real defects only: synthetic ones always ask for more pixels."""
REMEMBERED, GOOD, BAD = 80, 60, 80
"""The images that each rung sees."""
ENOUGH_DEFECTS = 20
"""With fewer groups of real defects, synthetic ones decide alone."""
LIKELY = 0.5
"""Standard errors by which a faster rung must be within the tolerance. So few images could seldom make that sure."""
EASY = 0.05
"""1 - AUROC, under which a faster rung may be taken."""


def _candidates(plan: Plan, settings: Settings, rungs: tuple[Rung, ...]) -> dict[Rung, PatchCandidate]:
    """One for each different choice that the settings, the images and `--max-latency` leave."""
    found: dict[Settings, tuple[Rung, PatchCandidate]] = {}
    for rung in rungs:
        if rung.body == (settings.body or rung.body) and rung.body in sizes_at_hand(settings):
            own = structs.replace(settings, body=rung.body, **sizing(plan, settings, rung.side**2))
            candidate = candidate_for(plan, own)
            assert isinstance(candidate, PatchCandidate)
            found.setdefault(own, (rung, candidate))
    most = settings.max_latency
    return {rung: candidate for rung, candidate in found.values() if not most or latency_ms(candidate) <= most}


@torch.no_grad()
def _scores(candidate: PatchCandidate, pictures: list[np.ndarray], source_scale: float, remembered: int) -> np.ndarray:
    """The anomaly scores of all but the first pictures, which make the memory."""
    network, view = candidate.build(), candidate.view
    features = []
    for picture in pictures:
        height, width = (max(1, round(side * view.scale / source_scale)) for side in picture.shape[:2])
        resized = resize(picture, view.size_hw or (height, width))
        features.append(features_of(network, resized.reshape(*resized.shape[:2], -1)))
    remember(network, features[:remembered], candidate.settings.seed)
    return np.array([network.anomaly(own)[0].item() for own in features[remembered:]])


def _misses(measured: Errors) -> float:
    return float(measured.shares.sum())


def _no_worse(measured: dict[Rung, Errors], groups: np.ndarray) -> list[Rung]:
    """Where the memory finds the defects hard, its ranking says little about the detail that the heads will need."""
    is_easy = min(map(_misses, measured.values())) < EASY
    rungs = [rung for rung in measured if is_easy or rung.side >= next(iter(measured)).side]
    places = acceptable([[measured[rung]] for rung in rungs], groups, LIKELY if is_easy else math.inf)
    return [rungs[place] for place in places]


def _whole(narrowed: PatchCandidate, settings: Settings) -> PatchCandidate:
    """A memory that has a hard product and few labels to help it needs every channel, if the settings allow."""
    whole = replace(narrowed, settings=structs.replace(narrowed.settings, narrow=bool(settings.narrow)))
    return narrowed if settings.max_latency and latency_ms(whole) > settings.max_latency else whole


def choose_resolution(plan: Plan, settings: Settings) -> tuple[PatchCandidate | None, list[dict[str, Any]]]:
    """The fastest that finds enough, and a table. None if `--max-latency` allows none.

    Synthetic flaws stand for the kinds of defect that nobody has shown yet, so real ones can only ask for more.
    """
    normal, fold, groups = candidate_for(plan, settings).normal, plan.folds[0], plan.dataset.groups
    random = np.random.default_rng(settings.seed)
    known, good = (
        random.permutation(rows[normal[rows]])[:most] for rows, most in zip(fold, (REMEMBERED, GOOD), strict=True)
    )
    is_bad = good_and_bad(torch.from_numpy(plan.dataset.labels), plan.dataset.targets)[1].numpy()
    bad = random.permutation(np.flatnonzero(is_bad))[:BAD]
    real = len(np.unique(groups[bad])) >= ENOUGH_DEFECTS
    candidates = _candidates(plan, settings, (*LARGE, *[FINER] * real)) or _candidates(plan, settings, (SMALL,))
    if len(candidates) < 1 + real or not (len(known) and len(good)):
        return next(iter(candidates.values()), None), []

    finest = max(candidates.values(), key=lambda candidate: np.prod(candidate.size_hw))
    rows = np.concatenate([known, good, bad if real else bad[:0]])
    pictures = list(finest.blanked(load_pixels(plan.dataset.take(rows), finest.view)))
    pictures += [flawed(pictures[len(known) + place % len(good)], random, SMALL_SHARES)[0] for place in range(BAD)]
    flaws, defects = {}, {}
    table: dict[Rung, dict[str, Any]] = {}
    for rung, candidate in candidates.items():
        scores = _scores(candidate, pictures, finest.view.scale, len(known))
        flaws[rung] = ranking_errors(scores[: len(good)], scores[-BAD:])
        table[rung] = {
            "features": "{} {}x{}".format(rung.body, *candidate.size_hw),
            "AUROC on synthetic flaws": round(1 - _misses(flaws[rung]), 3),
        }
        if real:
            defects[rung] = ranking_errors(scores[: len(good)], scores[len(good) : -BAD])
            table[rung]["on defects"] = round(1 - _misses(defects[rung]), 3)
    easy = [rung for rung in candidates if _misses(flaws[rung]) < EASY]
    enough = [rung for rung in candidates if rung in easy or rung.side >= next(iter(candidates)).side]
    enough = _no_worse({rung: defects[rung] for rung in enough}, groups[bad]) if real else enough
    chosen = min(enough, key=attrgetter("side"))
    shown = [row | {"chosen": "yes" * (rung == chosen)} for rung, row in table.items()]
    return candidates[chosen] if real or easy else _whole(candidates[chosen], settings), shown
