"""One-sided 95% upper bounds on a failure rate, such as the share of bad parts that escape."""

import math

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95


def upper_bound(failures: float, trials: float) -> float:
    """The Clopper-Pearson bound. The counts may be fractions, as those of `grouped_upper_bound` are."""
    if failures >= trials:
        return 1.0
    if failures == 0:
        return 1 - (1 - CONFIDENCE) ** (1 / trials)
    # A quantile of Beta(a, b), integrated over the log-odds, where it is bell-shaped: the line PC has no SciPy.
    a, b = failures + 1, trials - failures
    edges = math.log(a / b) + math.sqrt(1 / a + 1 / b) * np.linspace(-30, 30, 12001)
    odds = (edges[1:] + edges[:-1]) / 2
    log_density = a * odds - (a + b) * np.logaddexp(0, odds)
    mass = np.exp(log_density - log_density.max()).cumsum()
    return 1 / (1 + math.exp(-np.interp(CONFIDENCE * mass[-1], mass, edges[1:])))


def lower_bound(count: float, trials: float) -> float:
    return 1 - upper_bound(trials - count, trials)


def independent_trials(groups: ArrayLike) -> float:
    """What parts are worth, from one group number each.

    Shots of one item tend to fail together, and a set without failures cannot show how strongly. So the
    worst is assumed: a group is worth one trial (Kish's effective number, when groups differ in size).
    """
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum()) if len(sizes) else 0.0


def grouped_upper_bound(failed: ArrayLike, groups: ArrayLike) -> float:
    """The bound for parts that come in groups, from one flag and one group number per part."""
    trials = independent_trials(groups)
    return upper_bound(float(np.mean(np.asarray(failed))) * trials, trials) if trials else 1.0


def parts_needed(rate: float) -> int:
    """How many independent bad parts must all be caught to show an escape rate of at most `rate`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-rate))
