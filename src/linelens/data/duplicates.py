"""Finding repeated shots of one part, and keeping them in one group.

Parts on a fixture all look alike, so no fixed distance tells a repeat from a new part. Repeats show instead as a
few pictures that are much closer to each other than to the rest of their neighbours.
"""

from collections.abc import Iterator

import numpy as np

from linelens.frames.opencv import opencv
from linelens.frames.resize import resize

SKETCH_SIDE, _MINIATURE_SIDE, _THUMBNAIL_SIDE = 64, 32, 16
_TAPER = np.sqrt(np.outer(*[np.hanning(SKETCH_SIDE + 2)[1:-1]] * 2)).astype(np.float32)
_DOWN, _ACROSS = np.arange(-10, 11), np.arange(12)
"""The frequencies that a sketch keeps, in cycles per picture."""
_EMPHASIS = np.hypot(_DOWN[:, None], _ACROSS).astype(np.float32)
"""Finer detail is weaker, and tells more about the part than about its lighting."""
SKETCH_LENGTH = _MINIATURE_SIDE**2 + _EMPHASIS.size
_SHIFTS = np.arange(-5, 6)
"""Where a part is looked for, in pixels of a miniature from its usual place."""
_MARGIN = 4
"""Pixels of a miniature's border that an aligned thumbnail leaves out, since not every shot shows them."""
_BLUR = 0.8
"""In pixels of a miniature. It hides how an edge fell on them, which changes as the part moves."""
_NEIGHBOURS = 32
"""The longest burst of shots that can be told by its surroundings."""
_GAP = 1.8
"""How much farther than the last repeat the next neighbour must be."""
_CLOSENESS = 0.45
"""A repeat's largest distance, as a share of the distance to the farthest neighbour."""
_STILL_CLOSE = 0.65
"""The same share, for a repeat that was found before aligning."""
_FARTHEST = 0.316
"""A repeat's largest distance in any set: a correlation of 0.95."""
_GRAIN = 0.3
"""Differences between thumbnails are noise if neighbouring pixels correlate by less than this."""
_WIDE_GAP = 3.0
"""How much closer than different parts pictures must be, to make most of a class one part."""
_NOISE = 0.004
"""Distances between unit sketches that are below this come from rounding."""
_LEAF, _TREES = 1024, 4


def sketch(grey: np.ndarray) -> np.ndarray:
    """Two unit vectors of (H, W) pixels, end to end, which noise, exposure and compression hardly change.

    A miniature tells faint marks apart on a fixture. A coarse spectrum still matches when the part has shifted.
    """
    cv2 = opencv()
    small = resize(grey, (SKETCH_SIDE, SKETCH_SIDE)).astype(np.float32)
    small -= cv2.mean(small)[0]
    waves = cv2.dft(small * _TAPER, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)
    halves = resize(small, (_MINIATURE_SIDE, _MINIATURE_SIDE)), np.abs(waves[_DOWN, : len(_ACROSS), 0]) * _EMPHASIS
    return np.concatenate([half.ravel() / max(cv2.norm(half), 1e-12) for half in halves])


def exact_pairs(fingerprints: np.ndarray) -> np.ndarray:
    """(P, 2): for every later copy of a picture, the first row that holds it and the copy's row."""
    _, firsts, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    copies = np.flatnonzero(firsts[inverse] != np.arange(len(fingerprints)))
    return np.stack([firsts[inverse][copies], copies], axis=1)


def _reach(count: int) -> int:
    return min(_NEIGHBOURS, max(count // 3, 2))


def repeats_among(points: np.ndarray) -> np.ndarray:
    """(P, 2) rows of unit vectors that are much closer to each other than to the rest of their neighbours."""
    reach = _reach(len(points))
    return _repeats(*_neighbours(points, reach)) if len(points) > reach else np.empty((0, 2), np.int64)


def near_pairs(sketches: np.ndarray) -> np.ndarray:
    """(P, 2) rows of sketches that are repeats of each other. Takes time in step with N log N."""
    reach = _reach(len(sketches))
    if len(sketches) <= reach:
        return np.empty((0, 2), np.int64)
    points = _thumbnails(sketches)
    rows, distances = _neighbours(points, reach)
    in_place, bursts = _repeats(rows, distances), _long_bursts(points, rows, distances)
    points = _aligned(sketches)
    rows, distances = _neighbours(points, reach)
    # Where parts lie anywhere, two that happen to lie alike are close, but only until all are aligned.
    in_place = in_place[_apart(points, in_place) < _STILL_CLOSE * distances[in_place, -1].max(axis=1)]
    points = sketches[:, _MINIATURE_SIDE**2 :].astype(np.float32)
    pairs = [in_place, bursts, _repeats(rows, distances), repeats_among(points)]
    return np.unique(np.vstack(pairs), axis=0)


def _apart(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    blocks = np.array_split(pairs, len(pairs) // _LEAF + 1)
    return np.concatenate([np.linalg.norm(points[some[:, 0]] - points[some[:, 1]], axis=1) for some in blocks])


def miniatures(sketches: np.ndarray) -> Iterator[np.ndarray]:
    """As float32 (B, H, W), a few at a time to bound the memory."""
    for start in range(0, len(sketches), _LEAF):
        some = sketches[start : start + _LEAF, : _MINIATURE_SIDE**2]
        yield some.astype(np.float32).reshape(-1, _MINIATURE_SIDE, _MINIATURE_SIDE)


def _unit(pictures: np.ndarray) -> np.ndarray:
    """(B, H, W) pictures as (B, H*W) vectors of mean 0 and length 1."""
    flat = pictures.reshape(len(pictures), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-12)


def _thumbnails(sketches: np.ndarray) -> np.ndarray:
    halving = np.eye(_THUMBNAIL_SIDE, dtype=np.float32).repeat(2, axis=1)
    return np.vstack([_unit(halving @ some @ halving.T) for some in miniatures(sketches)])


def _sampling(places: np.ndarray) -> np.ndarray:
    """(..., P, W) weights that read a miniature's blurred rows or columns at (..., P) places."""
    offsets = places.clip(0, _MINIATURE_SIDE - 1)[..., None] - np.arange(_MINIATURE_SIDE)
    weights = np.exp(-np.square(offsets / _BLUR, dtype=np.float32).clip(max=40) / 2)
    return weights / weights.sum(axis=-1, keepdims=True)


def _peaks(scores: np.ndarray) -> np.ndarray:
    """The shift at which each row of (B, len(_SHIFTS)) scores peaks, to a fraction of a pixel."""
    best = scores[:, 1:-1].argmax(axis=1)
    before, at, after = np.take_along_axis(scores, best[:, None] + np.arange(3), axis=1).T
    return _SHIFTS[best + 1] + ((after - before) / (4 * at - 2 * (before + after)).clip(1e-9)).clip(-1, 1)


def _aligned(sketches: np.ndarray) -> np.ndarray:
    """Unit thumbnails, each moved to where it best fits the set's mean. Repeats then match without a search by pair."""
    mean = next(miniatures(sketches[:: len(sketches) // _LEAF + 1])).mean(axis=0)
    moves = _sampling(np.arange(_MINIATURE_SIDE) - _SHIFTS[:, None])
    templates = _unit(np.concatenate(moves[:, None] @ mean @ moves.mT))
    grid = np.linspace(_MARGIN, _MINIATURE_SIDE - 1 - _MARGIN, _THUMBNAIL_SIDE - 1)
    found = []
    for some in miniatures(sketches):
        scores = (some.reshape(len(some), -1) @ templates.T).reshape(len(some), len(_SHIFTS), -1)  # (B, down, across)
        every, (row, column) = np.arange(len(some)), np.divmod(scores.reshape(len(some), -1).argmax(1), len(_SHIFTS))
        down, across = _peaks(scores[every, :, column]), _peaks(scores[every, row])
        found.append(_unit(_sampling(grid + down[:, None]) @ some @ _sampling(grid + across[:, None]).mT))
    return np.vstack(found)


def _long_bursts(thumbnails: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Pairs within each cluster that holds all its members' neighbours, and in which pictures differ only by noise."""
    farthest = distances[:, -1]
    first, place = np.nonzero(distances < np.minimum(_GAP * farthest[rows], _FARTHEST))
    clusters = joined(np.arange(len(rows)), np.stack([first, rows[first, place]], axis=1))
    pairs = [np.empty((0, 2), np.int64)]
    for cluster in np.flatnonzero(np.bincount(clusters) > rows.shape[1]):
        members = np.flatnonzero(clusters == cluster)
        some = thumbnails[members[:: len(members) // _LEAF + 1]].reshape(-1, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
        rest = some - some.mean(axis=0)
        shared = max(np.mean(rest[:, 1:] * rest[:, :-1]), np.mean(rest[:, :, 1:] * rest[:, :, :-1]))
        if shared < _GRAIN * np.mean(rest**2):
            pairs.append(np.stack([members[:-1], members[1:]], axis=1))
    return np.vstack(pairs)


def _repeats(rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
    count = len(rows)
    close = distances[:, :-1] < np.minimum(_CLOSENESS * distances[:, -1:], _FARTHEST)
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


def clear_repeats(sketches: np.ndarray, pairs: np.ndarray, different: np.ndarray) -> np.ndarray:
    """Which pairs of rows are far closer than the `different` rows, one for each part, are to their nearest."""
    if len(different) < 3 or not len(pairs):
        return np.zeros(len(pairs), bool)
    different = different[:: len(different) // _LEAF + 1]
    rows, places = np.unique(np.concatenate([different, pairs.ravel()]), return_inverse=True)
    points = _aligned(sketches[rows])
    usual = np.median(_neighbours(points[places[: len(different)]], 1)[1])
    return _WIDE_GAP * _apart(points, places[len(different) :].reshape(-1, 2)) < usual
