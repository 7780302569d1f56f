"""Findings: sizes and counts of drawn defects, boxes on circuit boards, and what a finding costs.

python benchmarks/findings.py OUT [--pcb DATA/pcb]
The plates are simulated.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from measure import machine, show_ratios, side_by_side
from peers import detector_calls

import linelens

SIDE = 320
PLATES = 150


def plate(seed: int, kind: str) -> tuple[np.ndarray, list[float]]:
    """A brushed plate with one or two scratches, or one to five pits, and the length of each."""
    random = np.random.default_rng([seed, len(kind)])
    grain = cv2.GaussianBlur(random.standard_normal((SIDE, SIDE), np.float32), (0, 0), sigmaX=6, sigmaY=0.7)
    image = 140 + 5 * grain / grain.std() + np.linspace(-1, 1, SIDE) * random.uniform(-15, 15)
    marks, lengths = np.zeros((SIDE, SIDE), np.uint8), []
    wanted = {"ok": 0, "scratch": random.integers(1, 3), "pit": random.integers(1, 6)}[kind]
    while len(lengths) < wanted:
        length = np.exp(random.uniform(np.log(10), np.log(200))) if kind == "scratch" else random.uniform(5, 10)
        angle, centre = random.uniform(0, np.pi), random.uniform(length / 2 + 6, SIDE - length / 2 - 6, 2)
        mark = np.zeros_like(marks)
        if kind == "pit":
            cv2.circle(mark, np.int32(16 * centre).tolist(), int(8 * length), 255, -1, cv2.LINE_AA, 4)
        else:
            half = (length - 2) / 2 * np.array([np.cos(angle), np.sin(angle)])
            cv2.line(mark, *np.int32(16 * np.array([centre - half, centre + half])).tolist(), 255, 2, cv2.LINE_AA, 4)
        if not (cv2.dilate(mark, np.ones((17, 17))) & marks).any():  # marks that touch would be one
            marks, lengths = np.maximum(marks, mark), [*lengths, length]
    image = image - marks / 255 * random.uniform(45, 90) + random.normal(0, 3, image.shape)
    return image.clip(0, 255).astype(np.uint8), lengths


def drawn(out: Path) -> None:
    if not (path := out / "drawn.onnx").exists():
        for kind in ("ok", "scratch", "pit"):
            (out / "drawn" / kind).mkdir(parents=True, exist_ok=True)
            for seed in range(40):
                cv2.imwrite(str(out / "drawn" / kind / f"{seed}.png"), plate(seed, kind)[0])
        linelens.train(out / "drawn", path, good="ok", minutes=3)
    model = linelens.load(path, threads=1)
    for kind in ("scratch", "pit"):
        exact, close = [], []
        for seed in range(1000, 1000 + PLATES):
            image, lengths = plate(seed, kind)
            found = sorted((one.length for one in model.predict(image).findings if one.label == kind), reverse=True)
            exact.append(len(found) == len(lengths))
            for true, measured in zip(sorted(lengths, reverse=True), [*found, *[0] * len(lengths)], strict=False):
                close.append(abs(measured - true) <= max(3, true / 10))
        print(f"{kind}: {np.mean(close):.0%} of lengths within 10% or 3 pixels; {np.mean(exact):.0%} of counts exact")
    good, bad = plate(999, "ok")[0], plate(999, "scratch")[0]
    prepared = model.prepare(model.read(good))[None]
    calls = {"the graph alone": lambda: model.graph.run(prepared)}
    calls |= {"a passing part": lambda: model.predict(good), "a scratched one": lambda: model.predict(bad)}
    show_ratios("predict", side_by_side(calls), "the graph alone")


def boards(folder: Path, out: Path) -> None:
    if not (path := out / "pcb.onnx").exists():
        linelens.train(folder, path, good="ok")
    model = linelens.load(path, threads=1)
    found = linelens.evaluate(model, folder).scores.findings
    image = model.read(next((folder / "test").rglob("*.png"), None) or next((folder / "test").rglob("*.jpg"))).pixels
    print(f"pcb: class and box {found.class_and_box}")
    calls = {"linelens": lambda: model.predict(image)} | detector_calls()
    show_ratios(f"predict at {model.card.view.size_hw}", side_by_side(calls, 6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--pcb", type=Path, help="measure this set instead")
    args = parser.parse_args()
    print(machine())
    boards(args.pcb, args.out) if args.pcb else drawn(args.out)


if __name__ == "__main__":
    main()
