"""Finding repeated shots of one part, and keeping them in one group.

Parts on a fixture all look alike, so no fixed distance tells a repeat from a new part. Repeats show instead as a
few pictures that are much closer to each other than to the rest of their neighbours.
"""

from collections.abc import Iterator

import numpy as np

from linelens.frames.resize import resize

SKETCH_SIDE = 16
_NEIGHBOURS = 32
"""The longest burst of shots that can be told from its surroundings."""
_GAP = 1.8
"""How much farther than the last repeat the next neighbour must be."""
_CLOSENESS = 0.45
"""A repeat's largest distance, as a share of the distance to the farthest neighbour."""
_LEAST_CORRELATION = 0.95
_NOISE = 0.004
"""Distances between unit sketches that are below this come from rounding."""
_LEAF, _TREES = 1024, 4


def sketch(grey: np.ndarray) -> np.ndarray:
    """A tiny copy of (H, W) pixels as a unit vector, which noise, exposure and compression hardly change."""
    small = resize(grey, (4 * SKETCH_SIDE, 4 * SKETCH_SIDE)).astype(np.float32)
    vector = resize(small, (SKETCH_SIDE, SKETCH_SIDE)).ravel()
    vector -= vector.mean()
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def exact_pairs(fingerprints: np.ndarray) -> np.ndarray:
    """(P, 2): for every later copy of a picture, the first row that holds it and the copy's row."""
    _, firsts, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    copies = np.flatnonzero(firsts[inverse] != np.arange(len(fingerprints)))
    return np.stack([firsts[inverse][copies], copies], axis=1)


def near_pairs(sketches: np.ndarray) -> np.ndarray:
    """(P, 2) rows of (N, D) sketches that are repeats of each other. Takes time in step with N log N."""
    count = len(sketches)
    reach = min(_NEIGHBOURS, max(count // 3, 2))
    if count <= reach:
        return np.empty((0, 2), np.int64)
    rows, distances = _neighbours(sketches, reach)
    close = distances[:, :-1] < np.minimum(_CLOSENESS * distances[:, -1:], np.sqrt(2 - 2 * _LEAST_CORRELATION))
    ends = close & (distances[:, 1:] > _GAP * distances[:, :-1])
    within = np.logical_or.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    first, second = np.nonzero(within)[0], rows[:, :-1][within]
    mutual = (first < second) & np.isin(first * count + second, second * count + first)
    return np.stack([first[mutual], second[mutual]], axis=1)


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the rows along random directions of the data. Close points nearly always end in the same leaf."""
    if len(rows) <= _LEAF:
        yield rows
        return
    ends = points[rng.choice(rows, 8)]
    direction = ends[:4].sum(axis=0) - ends[4:].sum(axis=0)
    heights = np.concatenate([points[some] @ direction for some in np.array_split(rows, len(rows) // _LEAF)])
    for half in np.array_split(rows[np.argsort(heights)], 2):
        yield from _leaves(points, half, rng)


def _neighbours(points: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each point's nearest others and their distances, both (N, reach), nearest first."""
    count, rng = len(points), np.random.default_rng(0)
    rows, squares = np.full((count, reach), -1), np.full((count, reach), np.inf, np.float32)
    for _ in range(1 if count <= _LEAF else _TREES):
        for leaf in _leaves(points, np.arange(count), rng):
            block = points[leaf]
            block -= block.mean(axis=0)  # Small numbers lose less to rounding.
            lengths = np.einsum("ij,ij->i", block, block)
            apart = lengths[:, None] + lengths - 2 * block @ block.T
            np.fill_diagonal(apart, np.inf)
            place = np.full(count + 1, -1)
            place[leaf] = np.arange(len(leaf))
            known = place[rows[leaf]]
            apart[np.nonzero(known >= 0)[0], known[known >= 0]] = np.inf
            apart = np.hstack([squares[leaf], apart])
            best = np.argpartition(apart, reach, axis=1)[:, :reach]
            earlier = np.take_along_axis(rows[leaf], np.minimum(best, reach - 1), axis=1)
            rows[leaf] = np.where(best < reach, earlier, leaf[np.maximum(best - reach, 0)])
            squares[leaf] = np.take_along_axis(apart, best, axis=1)
    order = np.argsort(squares, axis=1)
    distances = np.sqrt(np.take_along_axis(squares, order, axis=1).clip(0) + _NOISE**2)
    return np.take_along_axis(rows, order, axis=1), distances


def joined(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Group numbers in which both rows of every pair agree. A joined group takes its lowest number."""
    lowest = np.arange(groups.max(initial=0) + 1)
    first, second = groups[pairs.T]
    while (lowest[first] != lowest[second]).any():
        roots = lowest[first], lowest[second]
        np.minimum.at(lowest, np.maximum(*roots), np.minimum(*roots))
        while (lowest != lowest[lowest]).any():
            lowest = lowest[lowest]
    return lowest[groups]


def merge_groups(groups: np.ndarray, pairs: np.ndarray, populations: list[np.ndarray], most: float) -> np.ndarray:
    """Join the groups of each pair, except where a chain would hold over `most` of one of the `populations` (masks)."""
    merged = joined(groups, pairs)
    too_large = np.zeros(len(merged) and merged.max() + 1, bool)
    for population in populations:
        sizes = np.bincount(merged[population], minlength=len(too_large))
        too_large |= sizes > max(most * population.sum(), 2)
    return np.where(too_large[merged], groups, merged)
