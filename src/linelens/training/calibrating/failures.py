"""Ways in which a camera or a light fails, and made-up other products. The camera check learns to recognise each."""

from collections.abc import Callable

import cv2
import numpy as np

Random = np.random.Generator
Change = Callable[[np.ndarray, Random], np.ndarray]
"""Takes a float32 picture (H, W, C) on a scale of 0 to 255, and may leave that range."""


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


def _smeared(picture: np.ndarray, random: Random) -> np.ndarray:
    """Out of focus, or moving. That happens before the sensor adds its noise, so the noise stays sharp."""
    reach = random.uniform(1.5, 3 + min(picture.shape[:2]) / 60)
    if random.random() < 0.6:
        soft = cv2.GaussianBlur(picture, (0, 0), reach)
    else:
        length = round(4 * reach)
        soft = cv2.blur(picture, (length, 1) if random.integers(2) else (1, length))
    own = np.median(np.abs(np.diff(np.diff(picture, axis=0), axis=1))) / 1.35  # the noise's deviation, if Gaussian
    noise = random.uniform(0.5, 1.2) * own + random.uniform(0, 2)
    return soft.reshape(picture.shape) + random.standard_normal(picture.shape, np.float32) * noise


def _noisy(picture: np.ndarray, random: Random) -> np.ndarray:
    base = picture if random.random() < 0.3 else random.uniform(60, 200)
    return base + random.standard_normal(picture.shape, np.float32) * random.uniform(15 + 25 * (base is picture), 80)


def _covered(picture: np.ndarray, random: Random) -> np.ndarray:
    covered = picture.copy()
    side = np.rot90(covered, int(random.integers(4)))
    side[: round(len(side) * random.uniform(0.45, 0.8))] = random.choice([0, 255, random.uniform(0, 255)])
    return covered


def _grain(shape_hw: tuple[int, ...], random: Random) -> np.ndarray:
    """Noise (H, W, 1) of unit deviation, with a grain of any size and direction."""
    cells = [max(2, round(side / 2 ** random.uniform(0, 4))) for side in shape_hw]
    return cv2.resize(random.standard_normal(cells, np.float32), shape_hw[::-1])[..., None]


def _surface(picture: np.ndarray, random: Random, roughness: float = 32) -> np.ndarray:
    """A made-up material, whose shading and grain reach `roughness` grey levels."""
    shape = picture.shape[:2]
    shading = cv2.resize(random.standard_normal(random.integers(2, 9, 2), np.float32), shape[::-1])[..., None]
    colour = random.uniform(30, 220) + random.normal(0, 25, picture.shape[2]) * random.integers(2)
    strengths = roughness / 2 ** random.uniform(0, 6, 3)
    return colour + strengths[0] * shading + sum(strength * _grain(shape, random) for strength in strengths[1:])


def _empty(picture: np.ndarray, random: Random) -> np.ndarray:
    """A plain background with no part on it."""
    return _surface(picture, random, roughness=6)


def _objects(picture: np.ndarray, random: Random) -> np.ndarray:
    """Made-up parts, lying on a made-up material."""
    scene, size = _surface(picture, random), np.array(picture.shape[1::-1])
    for _ in range(random.integers(1, 6)):
        outline = (size * random.uniform(0.2, 0.8, 2)).tolist(), (size * random.uniform(0.1, 0.9, 2)).tolist(), 0
        inside = cv2.ellipse(np.zeros(picture.shape[:2], np.uint8), outline, 1, -1)
        scene = np.where(inside[..., None], _surface(picture, random) * random.uniform(0.2, 1.2), scene)
    return scene


def _glow(picture: np.ndarray, random: Random) -> np.ndarray:
    """A made-up scene that is dark but for a few bright places."""
    shading = cv2.resize(random.random(random.integers(3, 10, 2)), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    light = (shading.clip(0) / shading.max()) ** random.uniform(2, 10)
    return _surface(picture, random) * (random.uniform(0, 0.2) + random.uniform(0.7, 2.5) * light[..., None])


FAILURES: tuple[Change, ...] = (
    *(_dark, _bright, _flat, _blurred, _smeared, _noisy, _covered),
    *(_surface, _empty, _objects, _glow),
)
