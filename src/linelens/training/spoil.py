"""Ways in which a camera or a light fails. The novelty check learns to recognise each."""

from collections.abc import Callable

import cv2
import numpy as np

Random = np.random.Generator


def _dark(picture: np.ndarray, random: Random) -> np.ndarray:
    return picture * random.uniform(0.05, 0.4)


def _bright(picture: np.ndarray, random: Random) -> np.ndarray:
    return picture * random.uniform(2.2, 5) if random.random() < 0.6 else picture + random.uniform(100, 180)


def _flat(picture: np.ndarray, random: Random) -> np.ndarray:
    level = random.choice([0, 255, picture.mean(), random.uniform(0, 255)])
    return level + (picture - picture.mean()) * random.uniform(0, 0.2) * random.integers(2)


def _blurred(picture: np.ndarray, random: Random) -> np.ndarray:
    sigma = random.uniform(1.5, 3 + min(picture.shape[:2]) / 40)
    return cv2.GaussianBlur(picture, (0, 0), sigma).reshape(picture.shape)


def _noisy(picture: np.ndarray, random: Random) -> np.ndarray:
    base = picture if random.random() < 0.3 else random.uniform(60, 200)
    return base + random.standard_normal(picture.shape, np.float32) * random.uniform(15 + 25 * (base is picture), 80)


def _covered(picture: np.ndarray, random: Random) -> np.ndarray:
    covered = picture.copy()
    side = np.rot90(covered, int(random.integers(4)))
    side[: round(len(side) * random.uniform(0.45, 0.8))] = random.choice([0, 255, random.uniform(0, 255)])
    return covered


SPOILERS: tuple[Callable[[np.ndarray, Random], np.ndarray], ...] = (_dark, _bright, _flat, _blurred, _noisy, _covered)
"""Each takes a float32 picture (H, W, C) on a scale of 0 to 255, and may leave that range."""
