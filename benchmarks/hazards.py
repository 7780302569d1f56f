"""Good castings with defects painted on that no training has seen, or moved as parts are on a line.

python benchmarks/hazards.py MODEL.onnx DATA/casting/test
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

import linelens

Random = np.random.Generator
IMAGES = 100


def _place(image: np.ndarray, random: Random) -> np.ndarray:
    """A point (x, y) on the impeller's face."""
    angle, reach = random.uniform(0, 2 * np.pi), random.uniform(0.15, 0.35) * len(image)
    return (len(image) / 2 + reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)


def nut(image: np.ndarray, random: Random) -> np.ndarray:
    centre, corners = _place(image, random), np.arange(6) * np.pi / 3 + random.random()
    outline = (centre + 18 * np.column_stack([np.cos(corners), np.sin(corners)])).astype(np.int32)
    return cv2.circle(cv2.fillPoly(image.copy(), [outline], 200), centre.tolist(), 8, 40, -1)


def blob(image: np.ndarray, random: Random) -> np.ndarray:
    centre = _place(image, random).tolist()
    level = 30 if image[centre[1], centre[0]] > 90 else 200
    return cv2.ellipse(image.copy(), centre, (14, 9), random.uniform(0, 180), 0, 360, level, -1)


def scratch(image: np.ndarray, random: Random) -> np.ndarray:
    centre, angle = _place(image, random), random.uniform(0, np.pi)
    half = (35 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    return cv2.line(image.copy(), (centre - half).tolist(), (centre + half).tolist(), 235, 2, cv2.LINE_AA)


def cover(image: np.ndarray, random: Random) -> np.ndarray:
    """A tenth of the image."""
    half = round(len(image) * 0.1**0.5 / 2)
    centre = _place(image, random).clip(half, len(image) - half)
    return cv2.rectangle(image.copy(), (centre - half).tolist(), (centre + half).tolist(), 128, -1)


def torn(image: np.ndarray, random: Random) -> np.ndarray:
    """The lower half is a tenth of the width out of line, as when a frame is read while it is written."""
    middle = len(image) // 2
    return np.vstack([image[:middle], np.roll(image[middle:], random.choice([-1, 1]) * len(image) // 10, 1)])


def _warped(image: np.ndarray, degrees: float, shift_xy: np.ndarray | float) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D((image.shape[1] / 2, len(image) / 2), degrees, 1)
    matrix[:, 2] += shift_xy
    return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


CHANGES: dict[str, Callable[[np.ndarray, Random], np.ndarray]] = {
    "as they are": lambda image, _: image,
    "moved by 5%": lambda image, random: _warped(image, 0, random.permutation([random.choice([-15, 15]), 0])),
    "turned by 5 degrees": lambda image, random: _warped(image, random.choice([-5, 5]), 0),
    **{change.__name__: change for change in (nut, blob, scratch, cover, torn)},
    **{f"{gain:.0%} of the light": lambda image, _, gain=gain: np.uint8(image * gain) for gain in (0.9, 0.8, 0.6)},
}


def peaks_that_turn(model: linelens.Model, images: list[np.ndarray]) -> float:
    """The share of rejected images whose surest finding follows a half turn, to within a sixth of the image."""
    follows = []
    for image in images:
        found = [model.predict(np.ascontiguousarray(one)).findings for one in (image, image[::-1, ::-1])]
        if all(found):
            plain, turned = (np.reshape(findings[0].box_xyxy, (2, 2)).mean(0) for findings in found)
            follows.append(np.linalg.norm(plain + turned - len(image)) < len(image) / 6)
    return float(np.mean(follows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    model = linelens.load(args.model)
    good, bad = (
        [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in sorted((args.folder / name).iterdir())[::2][:IMAGES]]
        for name in ("ok_front", "def_front")
    )
    for name, change in CHANGES.items():
        verdicts = [model.predict(change(image, np.random.default_rng(n))).verdict for n, image in enumerate(good)]
        print(f"{name:<22}" + ", ".join(f"{verdicts.count(one)} {one}" for one in ("pass", "review", "reject")))
    print(f"The surest finding turns with the image in {peaks_that_turn(model, bad):.0%} of defective parts.")


if __name__ == "__main__":
    main()
