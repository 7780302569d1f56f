"""Edited copies of a photo, as augmentation tools write them: told by their names, or flipped and turned by content."""

import re
from collections import defaultdict

import numpy as np

from linelens.data.dataset import Dataset
from linelens.data.duplicates import miniatures, repeats_among
from linelens.data.pixels import map_frames
from linelens.frames.colour import to_grey
from linelens.frames.frame import Frame
from linelens.frames.opencv import opencv

_ROBOFLOW = re.compile(r"(?:_(?:jpe?g|png|bmp|tiff?|webp))*[._-]rf[._-][0-9a-z]{20,32}(?![0-9a-z]).*")
_EDIT = r"(?:aug(?:mented)?|[hv]?flip(?:ped|h|v|lr|ud)?|mirror(?:ed)?|rot(?:ated?)?|copy|kopie|copie|copia)"
_EDITS = re.compile(rf"^{_EDIT}_?\d*_|(?:[ ._-]+{_EDIT}(?:[ _-]?\(?\d+\)?)?)+$")
_MOST_COPIES = 100
"""A name that more files share is a camera's, such as `image`, and tells nothing."""
_WAVES = 12
"""How many of a miniature's coarsest cosine waves, down and across, describe it."""
_GRAIN_SIDE = 128
_SAME_GRAIN = 0.3
"""By how much more two pictures' grain must correlate in one turn than in the others."""
_PAIRS_AT_ONCE = 2048


def named_copies(dataset: Dataset) -> np.ndarray:
    """(P, 2) rows: a photo, and a still whose name calls it a copy, such as `7_flip.png` or `7_jpg.rf.HASH.jpg`.

    Photos in different classes often share a name, so the labels must agree, unless a crop may have cut off a shape.
    """
    originals, exports, edits = defaultdict(list), defaultdict(list), []
    for row in np.flatnonzero(dataset.is_still).tolist():
        name, is_exported = _ROBOFLOW.subn("", dataset.files[row].stem.casefold())
        bare, labels = _EDITS.sub("", name), b"" if dataset.shape_counts else dataset.labels[row].tobytes()
        if is_exported:
            exports[name, labels].append(row)
        if bare != name or is_exported:
            edits.append((row, (bare, labels)))
        if bare == name and len(exports[name, labels] if is_exported else ()) < 2:
            originals[bare, labels].append(row)
    # Roboflow keeps no original, and forgets the folders.
    pairs = [(rows[0], row) for rows in exports.values() if len(rows) <= _MOST_COPIES for row in rows[1:]]
    for row, key in edits:
        found = [other for other in originals[key][:_MOST_COPIES] if other != row]
        beside = [other for other in found if dataset.files[other].parent == dataset.files[row].parent]
        if (beside or len(found) == 1) and len(exports[key]) <= _MOST_COPIES:
            pairs.append(((beside or found)[0], row))
    return np.array(pairs, np.int64).reshape(-1, 2)


def turned_candidates(sketches: np.ndarray) -> np.ndarray:
    """(P, 2) rows of sketches that look most alike when one is flipped or turned."""
    if not len(sketches):
        return _no_pairs()
    pairs = repeats_among(np.vstack([*map(_without_turn, miniatures(sketches))]))
    return pairs[[_agreements(*next(miniatures(sketches[pair]))).argmax() > 0 for pair in pairs]]


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), np.int64)


def _agreements(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The products of two square pictures in all eight flips and turns, starting with none."""
    return np.array([np.sum(first * np.rot90(side, turns)) for side in (second, second.T) for turns in range(4)])


def _without_turn(pictures: np.ndarray) -> np.ndarray:
    """Unit vectors of (B, S, S) pictures. A flip changes the signs of cosine waves, and a turn also swaps them."""
    side, orders = pictures.shape[1], np.arange(_WAVES, dtype=np.float32)
    cosines = np.cos(np.pi * orders[:, None] * (np.arange(side, dtype=np.float32) + 0.5) / side)
    waves = np.abs(cosines @ pictures @ cosines.T) * (1 + np.hypot(orders[:, None], orders))
    ordered = np.where(np.tri(_WAVES, dtype=bool), np.maximum(waves, waves.mT), np.minimum(waves, waves.mT))
    flat = ordered.reshape(len(pictures), -1)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-12)


def turned_copies(dataset: Dataset, candidates: np.ndarray) -> np.ndarray:
    """The pairs of rows that are one photo, flipped or turned.

    Two symmetrical parts can mirror each other in a miniature. Only a copy also mirrors the grain and the noise.
    """
    found = [_no_pairs()]
    for start in range(0, len(candidates), _PAIRS_AT_ONCE):
        pairs = candidates[start : start + _PAIRS_AT_ONCE]
        rows, places = np.unique(pairs, return_inverse=True)
        grains = dict(map_frames(dataset.take(rows), _grain, grey=False))
        found.append(pairs[[_is_turned(grains[first], grains[second]) for first, second in places.reshape(-1, 2)]])
    return np.vstack(found)


def _grain(frame: Frame) -> np.ndarray:
    """Whether each pixel is lighter or darker than its neighbours, so that edges count no more than noise does."""
    cv2, size = opencv(), (_GRAIN_SIDE, _GRAIN_SIDE)
    if frame.pixels is None:
        return np.zeros(size, np.int8)
    # Our own resize pads odd sides at one end, which would shift a flipped copy.
    small = cv2.resize(to_grey(frame.pixels).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return np.sign(small - cv2.blur(small, (3, 3))).astype(np.int8)


def _is_turned(first: np.ndarray, second: np.ndarray) -> bool:
    scores = _agreements(first, second)
    most = np.sqrt(np.count_nonzero(first) * np.count_nonzero(second))
    return bool(scores.argmax() and scores.max() - np.median(scores) > _SAME_GRAIN * most)
