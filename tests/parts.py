"""Small simulated datasets that a network learns in a few hundred steps."""

import csv

import cv2
import numpy as np

SIDE = 64


def part(seed, radius=12, spot=False, side=SIDE):
    """A bright disc on a grainy ground. A bad one has a dark spot on it."""
    random = np.random.default_rng(seed)
    image = np.full((side, side), 60, np.uint8)
    centre = random.integers(-6, 7, 2) + side // 2
    cv2.circle(image, centre.tolist(), radius, 170, -1)
    if spot:
        cv2.circle(image, (centre + random.integers(-3, 4, 2)).tolist(), 4, 20, -1)
    return (image + random.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8)


def write_parts(folder, count=80, convert=lambda image: image, suffix=".png", seed=0):
    """A table with a class, `state`, and a value, `radius_px`, some of which are not known."""
    folder.mkdir(parents=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "state", "radius_px"])
        for number in range(count):
            radius, spot = 10 + number * 7 % 13, number % 2 == 1
            cv2.imwrite(str(folder / f"{number}{suffix}"), convert(part([seed, number], radius, spot)))
            table.writerow([f"{number}{suffix}", "spot" if spot else "ok", "" if number % 10 == 3 else radius])
    return folder


QUICK = {"model": "compact", "good": "ok", "folds": 1, "threads": 1, "report": False, "batch_size": 16}
