"""Small simulated datasets for `linelens demo`: lathe-turned castings, and melt pools seen from above."""

import csv
from pathlib import Path

import av
import numpy as np

from linelens.core.errors import SettingsError
from linelens.frames.encoding import encode
from linelens.frames.opencv import opencv

cv2 = opencv()
CASTING_SIDE = 160
CASTINGS_PER_CLASS = {"train": 300, "val": 100, "test": 60}
GOOD_CASTINGS = {("train", "ok"): 80, ("test", "ok"): 30, ("test", "defect"): 30}
WELD_HW = (192, 96)
WELDS = {"train": 40, "test": 8}
WELD_FRAMES, WELD_FPS = 30, 500


def draw_demo(kind: str, folder: Path, seed: int = 0) -> Path:
    """Draw the `good`, `casting` or `weld` set into `folder`, and return that. The same seed gives the same files."""
    painters = {"good": _good_castings, "casting": _castings, "weld": _welds}
    if kind not in painters:
        raise SettingsError(f"There is no {kind!r} demo: choose good, casting or weld.")
    folder.mkdir(parents=True, exist_ok=True)
    painters[kind](folder, np.random.default_rng(seed))
    return folder


def _step(distance: np.ndarray, softness: float = 1.0) -> np.ndarray:
    """0 to 1 as `distance` crosses zero: an edge without jaggies."""
    return (0.5 + distance / (2 * softness)).clip(0, 1)


def _texture(random: np.random.Generator, size_hw: tuple[int, int], across: float, down: float) -> np.ndarray:
    """Noise of unit strength whose grains have those sizes."""
    grains = cv2.GaussianBlur(random.standard_normal(size_hw, np.float32), (0, 0), sigmaX=across, sigmaY=down)
    return grains / grains.std()


def _exposed(scene: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (scene + 2 * random.standard_normal(scene.shape, np.float32)).clip(0, 255).astype(np.uint8)


def _write_castings(folder: Path, count: int, random: np.random.Generator) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, count + 1):
        jpeg = encode(_casting(random, folder.name == "defect"), ".jpg")
        (folder / f"{folder.name}_{number:03}.jpg").write_bytes(jpeg)


def _castings(folder: Path, random: np.random.Generator) -> None:
    for split, count in CASTINGS_PER_CLASS.items():
        for label in ("ok", "defect"):
            _write_castings(folder / split / label, count, random)


def _good_castings(folder: Path, random: np.random.Generator) -> None:
    """Only the test holds defects."""
    for (split, label), count in GOOD_CASTINGS.items():
        _write_castings(folder / split / label, count, random)


def _casting(random: np.random.Generator, defective: bool) -> np.ndarray:
    """A turned flange on a bright table. Defects are blowholes in its faces, and fins on its rim."""
    size_hw = (CASTING_SIDE, CASTING_SIDE)
    axis = np.arange(CASTING_SIDE, dtype=np.float32) - CASTING_SIDE / 2
    y, x = axis[:, None] + random.uniform(-3, 3), axis + random.uniform(-3, 3)
    radius, angle, light = np.hypot(x, y), np.arctan2(y, x), random.uniform(0, 2 * np.pi)
    facing, rim = np.cos(angle - light), np.full(size_hw, 66, np.float32)
    tones = np.interp(radius, [15, 17, 28, 30, 33, 48, 50, 52, 63, 66], [30, 175, 165, 80, 115, 125, 85, 170, 160, 110])
    bevels = np.interp(radius, [15, 16, 18, 27, 30, 33, 47, 50, 53, 62, 66], [0, -40, 0, 0, 45, 0, 0, -45, 0, 0, 50])
    grooves = np.interp(radius, np.arange(0, 120, 0.8), random.normal(0, 3, 150))
    metal = tones * (1 + 0.16 * (2 * facing**2 - 1)) + bevels * facing + grooves + 2 * _texture(random, size_hw, 1, 1)
    for _ in range(random.integers(1, 4) if defective else 0):
        where = random.uniform(0, 2 * np.pi)
        if random.random() < 0.25:
            spread = (1 - np.cos(angle - where)) / random.uniform(0.01, 0.03)
            rim += np.exp(-(spread**2)) * (9 + 2.5 * np.sin(angle * 31))
            continue
        reach, size = random.choice([26, 40, 56]) + random.uniform(-2, 2), random.uniform(4.5, 7)
        dx, dy = x - reach * np.cos(where), y - reach * np.sin(where)
        inside = size * (
            1 + 0.1 * np.sin(np.multiply.outer(np.arctan2(dy, dx), (2, 3)) + np.array([where, size])).sum(axis=-1)
        ) - np.hypot(dx, dy)
        lip = np.exp(-((inside + 1) ** 2)) * (dx * np.cos(light) + dy * np.sin(light)) / size
        metal = metal * (1 - 0.88 * _step(inside)) - 45 * lip
    shadow = _step(66 - np.hypot(x + 4 * np.cos(light), y + 4 * np.sin(light)), 6)
    table = (212 + 0.12 * radius * facing) * (1 - 0.4 * shadow)
    part = _step(rim - radius)
    return _exposed((metal * part + table * (1 - part)) * random.uniform(0.92, 1.08), random)


def _welds(folder: Path, random: np.random.Generator) -> None:
    rows = [["file", "split", "state", "power_w", "speed_mm_s"]]
    for split, count in WELDS.items():
        (folder / split).mkdir(exist_ok=True)
        # Both settings cover their range evenly, in unrelated orders. Faster welds hump more often.
        powers, speeds = ((random.permutation(count) + 0.5) / count for _ in range(2))
        humps = (speeds + random.normal(0, 0.3, count)).argsort().argsort() >= count / 2
        for power, speed, humping in zip(powers, speeds, humps, strict=True):
            name = f"{split}/weld{len(rows):02}.avi"
            _record(folder / name, _weld(random, float(power), float(speed), humping))
            rows.append(
                [name, split, "humping" if humping else "ok", f"{1500 + 1500 * power:.0f}", f"{200 + 200 * speed:.0f}"]
            )
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows(rows)


def _weld(random: np.random.Generator, power: float, speed: float, humping: bool) -> list[np.ndarray]:
    """The camera follows the laser. Power (0 to 1) widens the pool, speed draws it out, and humps trail behind."""
    height, width = WELD_HW
    travel = round(5 + 4 * speed)
    plate = 62 + 5 * _texture(random, (height + travel * WELD_FRAMES, width), 0.7, 9)
    frames = []
    for index in range(WELD_FRAMES):
        moved = travel * index
        x = np.arange(width, dtype=np.float32) - width / 2 + random.normal(0, 0.8)
        behind = height - 32 + random.normal(0, 0.8) - np.arange(height, dtype=np.float32)[:, None]
        half, length = (9 + 12 * power) * random.normal(1, 0.015), (45 + 55 * speed) * random.normal(1, 0.02)
        swell = np.sin((behind - moved) / 6.5) * _step(behind - length, 12) * humping
        bead_half = half * (0.8 + 0.38 * swell)
        crown = (1 - (x / bead_half) ** 2).clip(0, 1)
        ripples = np.sin((behind - moved + x**2 / half) * 0.9)
        bead = 48 + crown * (52 + 8 * ripples + 50 * swell)
        scene = plate[moved : moved + height]
        scene = scene + (bead - scene) * _step(bead_half - np.abs(x)) * (behind > 0)
        # A half disc in front of the keyhole, and a long tail behind it.
        distance = np.hypot(x / half, behind / np.where(behind > 0, length, half))
        melt = 235 - 70 * distance**2 + 9 * _texture(random, WELD_HW, 2, 5)
        scene += 55 * np.exp(-0.6 * distance**2)
        scene += (melt - scene) * _step((1 - distance) * half)
        keyhole = np.hypot(x, behind / 1.3) / (0.3 * half * random.uniform(0.85, 1.15))
        scene += 50 * np.exp(-((keyhole - 1.3) ** 2)) - 215 * np.exp(-(keyhole**4))
        frames.append(_exposed(scene * random.uniform(0.95, 1.05), random))
    return frames


def _record(path: Path, frames: list[np.ndarray]) -> None:
    with av.open(path.absolute(), "w") as container:
        stream = container.add_stream("mjpeg", WELD_FPS, options={"qmin": "2", "qmax": "2"})
        stream.height, stream.width, stream.pix_fmt = *WELD_HW, "yuvj420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
