"""Synthetic defects: a random region of a good image, filled with something else.

They know no real defect. Outline, size, filling and strength are all drawn at random, over wide ranges.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from linelens.frames.resize import reduce
from linelens.training.fitting.augment import Freedoms, drifted
from linelens.training.fitting.examples import Examples, Pictures

Random = np.random.Generator
SIDE_SHARES, SMALL_SHARES = (0.04, 0.5), (0.04, 0.2)
"""A flaw's extent, as a share of the image's: to teach a model, and to try one."""
FLAWS_PER_IMAGE = 3
POOL_PIXELS, POOL_IMAGES = 200_000_000, (200, 9000)
PIECE = 256
LITTERED_PIXELS, LITTERED_IMAGES, LITTERED_SIDE = 7_000_000, 150, 512
LEAST_CHANGE = 20.0
"""Grey levels by which a pixel must change to count as flawed."""


def _outline(side: int, random: Random) -> np.ndarray:
    """float32 (side, side), 0 to 1: a ragged blob, a polygon or a stroke."""
    kind, shape = random.integers(3), np.zeros((side, side), np.uint8)
    if kind == 0:
        ragged = cv2.resize(
            random.random(random.integers(3, 8, 2), np.float32), (side, side), None, 0, 0, cv2.INTER_CUBIC
        )
        across = np.linspace(-1, 1, side, dtype=np.float32) ** 2
        return ((ragged + 0.6 - across - across[:, None]) * side / 4 - side / 8).clip(0, 1)
    corners = random.integers(0, side, (random.integers(3, 7), 2), np.int32)
    if kind == 1:
        cv2.fillConvexPoly(shape, cv2.convexHull(corners), 255, cv2.LINE_AA)
    else:
        path = corners[corners[:, random.integers(2)].argsort()][:: random.integers(1, 3)]
        cv2.polylines(shape, [path.copy()], False, 255, int(random.integers(1, 3 + side // 24)), cv2.LINE_AA)
    return shape.astype(np.float32) / 255


def _filling(picture: np.ndarray, under: np.ndarray, random: Random) -> np.ndarray:
    """Other pixels of the size of `under`: a piece from elsewhere, the same in another light, or another material."""
    kind, (height, width) = random.integers(3), under.shape[:2]
    if kind == 0:
        top, left = (
            random.integers(whole - part + 1) for whole, part in zip(picture.shape, (height, width), strict=False)
        )
        return picture[top : top + height, left : left + width][:: random.choice([-1, 1]), :: random.choice([-1, 1])]
    if kind == 1:
        return under + random.choice([-1, 1]) * random.uniform(35, 140)
    grain = cv2.resize(random.standard_normal(random.integers(2, 16, 2), np.float32), (width, height))[..., None]
    colour = random.uniform(0, 255) + random.normal(0, 30, under.shape[2]) * (under.shape[2] > 1) * random.integers(2)
    return colour + grain * random.uniform(0, 7) ** 2


def flawed(
    picture: np.ndarray, random: Random, shares: tuple[float, float] = SIDE_SHARES
) -> tuple[np.ndarray, np.ndarray]:
    """A picture (H, W, C) on a scale of 0 to 255 with one visible flaw, and the flaw's mask, uint8 (H, W, 1).

    Flaws favour places with detail, since those are on the part.
    """
    height, width = picture.shape[:2]
    result, mask = picture.copy(), np.zeros((height, width, 1), np.uint8)
    for _ in range(8):
        side = max(4, round((height * width) ** 0.5 * np.exp(random.uniform(*np.log(shares)))))
        places = random.integers((height, width), size=(random.integers(1, 5), 2))
        y, x = max(places.tolist(), key=lambda at: picture[at[0] : at[0] + 8 : 2, at[1] : at[1] + 8 : 2].std())
        top, left = y - side // 2, x - side // 2
        window = slice(max(top, 0), min(top + side, height)), slice(max(left, 0), min(left + side, width))
        under = picture[window].astype(np.float32)
        opacity = _outline(side, random)[max(-top, 0) :, max(-left, 0) :][: under.shape[0], : under.shape[1], None]
        change = (_filling(picture, under, random).clip(0, 255) - under) * opacity * min(1.0, random.uniform(0.5, 1.5))
        visible = np.abs(change).max(2, keepdims=True) > LEAST_CHANGE
        if visible.sum() > max(6, 0.4 * (opacity > 0.5).sum()):
            result[window], mask[window] = under + change, visible
            break
    return result, mask


def littered(pictures: Pictures, seed: int) -> Iterator[np.ndarray]:
    """Pieces of these pictures with many flaws each: a sample of all that a product's images may ever show."""
    random, pixels = np.random.default_rng(seed), 0
    for place in range(LITTERED_IMAGES):
        picture = pictures[place % len(pictures)]
        top, left = random.integers(np.maximum(np.subtract(picture.shape[:2], LITTERED_SIDE), 0) + 1)
        piece = picture[top:, left:][:LITTERED_SIDE, :LITTERED_SIDE]
        for _ in range(2 * FLAWS_PER_IMAGE):
            piece = flawed(piece, random, (0.03, 0.3))[0]
        yield piece
        if (pixels := pixels + piece[..., 0].size) > LITTERED_PIXELS:
            return


def flawed_pool(examples: Examples, good_rows: np.ndarray, wanted: int, freedoms: Freedoms, seed: int) -> Examples:
    """Moved and flawed copies of good images, or of pieces of their overviews. `groups` holds the row of each."""
    random = np.random.default_rng(seed)
    pictures = examples.images if examples.overviews is None else examples.overviews
    size_hw = np.min([pictures[row].shape[:2] for row in good_rows], axis=0)
    if examples.overviews is not None:  # the locator is local, so a piece teaches it as much for less
        size_hw = size_hw.clip(max=PIECE)
    rows = np.resize(random.permutation(good_rows), np.clip(min(wanted, POOL_PIXELS // size_hw.prod()), *POOL_IMAGES))
    images = np.empty((len(rows), *size_hw, pictures[0].shape[2]), pictures[0].dtype)
    masks = np.zeros((len(rows), *-(-size_hw // 2), 1), np.uint8)
    for place, row in enumerate(rows):
        top, left = random.integers(pictures[row].shape[:2] - size_hw + 1)
        images[place] = drifted(pictures[row][top:, left:][: size_hw[0], : size_hw[1]], random, freedoms)
        for _ in range(FLAWS_PER_IMAGE):
            images[place], mask = flawed(images[place], random)
            masks[place] |= reduce(mask * 255, 2) > 0
    return Examples(examples.targets, images, examples.labels[rows], rows, None, masks, examples.device)
