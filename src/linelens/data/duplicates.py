"""Finding repeated shots of one part, and keeping them in one group.

Parts on a fixture all look alike, so no fixed distance tells a repeat from a new part. Repeats show instead as a
few pictures that are much closer to each other than to the rest of their neighbours.
"""

from collections.abc import Iterator

import numpy as np

from linelens.frames.opencv import opencv
from linelens.frames.resize import resize

_SIDE, _THUMBNAIL_SIDE = 64, 16
_TAPER = np.sqrt(np.outer(*[np.hanning(_SIDE + 2)[1:-1]] * 2)).astype(np.float32)
_DOWN, _ACROSS = np.arange(-10, 11), np.arange(12)
"""The frequencies that a sketch keeps, in cycles per picture."""
_EMPHASIS = np.hypot(_DOWN[:, None], _ACROSS).astype(np.float32)
"""Finer detail is weaker, and tells more about the part than about its lighting."""
SKETCH_LENGTH = _THUMBNAIL_SIDE**2 + _EMPHASIS.size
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
    """Two unit vectors of (H, W) pixels, end to end, which noise, exposure and compression hardly change.

    A thumbnail tells faint marks apart on a fixture. A coarse spectrum still matches when the part has shifted.
    """
    cv2 = opencv()
    small = resize(grey, (_SIDE, _SIDE)).astype(np.float32)
    small -= cv2.mean(small)[0]
    waves = cv2.dft(small * _TAPER, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)
    halves = resize(small, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)), np.abs(waves[_DOWN, : len(_ACROSS), 0]) * _EMPHASIS
    return np.concatenate([half.ravel() / max(cv2.norm(half), 1e-12) for half in halves])


def exact_pairs(fingerprints: np.ndarray) -> np.ndarray:
    """(P, 2): for every later copy of a picture, the first row that holds it and the copy's row."""
    _, firsts, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    copies = np.flatnonzero(firsts[inverse] != np.arange(len(fingerprints)))
    return np.stack([firsts[inverse][copies], copies], axis=1)


def near_pairs(sketches: np.ndarray) -> np.ndarray:
    """(P, 2) rows of sketches that are repeats of each other by either half. Takes time in step with N log N."""
    halves = np.hsplit(sketches, [_THUMBNAIL_SIDE**2])
    return np.unique(np.vstack([_repeats(half.astype(np.float32)) for half in halves]), axis=0)


def _repeats(sketches: np.ndarray) -> np.ndarray:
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
