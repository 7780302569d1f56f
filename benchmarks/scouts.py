"""`scouts`: simulated 4K plates, real Kolektor cracks, speed against dense networks, and how time grows with size.

python benchmarks/make_plates.py SIMULATED/plates && python benchmarks/make_plates.py SIMULATED/plates_test --seed 1
python benchmarks/scouts.py DATA SIMULATED OUT
"""

import argparse
import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from measure import machine, show_ratios, side_by_side
from peers import peer_calls
from tasks import kolektor

import linelens
from linelens.evaluation.metrics import average_precision
from linelens.frames.sources import read_still

SIZES_HW = ((240, 416), (720, 1280), (1080, 1920), (2160, 3840), (4320, 7680))
TILE = 224


def _train(args: argparse.Namespace, data: Path, name: str, **options: object) -> linelens.Model:
    options = {"model": "scouts", "good": "ok", "folds": 1, "threads": args.threads} | options
    return linelens.train(data, args.out / f"{name}.onnx", report=False, **options)


def plates(args: argparse.Namespace) -> None:
    for masks in (True, False):
        model = _train(args, args.simulated / "plates", f"plates-masks-{masks}", use_masks=masks)
        scores = linelens.evaluate(model, args.simulated / "plates_test").scores
        score, seconds = scores.targets["surface"], model.card.results["seconds"]
        print(f"plates, masks {masks}: F1 {score.classes['pit'].f1:.4f}, {score.errors} errors; {seconds:.0f} s")
        print(f"  good {scores.parts.good}, bad {scores.parts.bad}", flush=True)


def _cracks(args: argparse.Namespace, masks: bool, steps: int | None) -> None:
    precisions, is_bad, risks = [], [], []
    for fold in range(3):
        task = kolektor(args.data, args.out, fold, masks)
        found = linelens.evaluate(_train(args, task.train, "kolektor", steps=steps, **task.options), task.test)
        precisions.append(found.scores.targets["surface"].average_precision)
        is_bad += list(found.parts.is_bad == 1)
        risks += [result.risks["surface"] for result in found.parts.results]
    each, pooled = ", ".join(f"{precision:.3f}" for precision in precisions), average_precision(is_bad, risks)
    print(f"Kolektor, masks {masks}: average precision {np.mean(precisions):.3f} ({each}); pooled {pooled:.3f}")


def cracks(args: argparse.Namespace) -> None:
    _cracks(args, masks=True, steps=500)


def cracks_without_masks(args: argparse.Namespace) -> None:
    _cracks(args, masks=False, steps=None)


def extensions(args: argparse.Namespace) -> None:
    """On Kolektor's cross-validation within the first training set."""
    task = kolektor(args.data, args.out, masks=True)
    for name in ("none", "window_shapes", "attention", "step_lengths"):
        options = task.options | {"folds": 2, "steps": 300, "pretrained_locator": False}
        options |= {} if name == "none" else {name: True}
        models = [_train(args, task.train, "extension", seed=seed, **options) for seed in range(3)]
        scores = [model.card.results["evaluation"]["targets"]["surface"] for model in models]
        precisions = ", ".join(f"{score['average_precision']:.3f}" for score in scores)
        print(f"{name}: average precision {precisions}; errors {[score['errors'] for score in scores]}", flush=True)


def speed(args: argparse.Namespace) -> None:
    model = linelens.load(args.out / "plates-masks-True.onnx", threads=1)
    plate = cv2.imread(str(args.simulated / "plates_test" / "images" / "0000.jpg"), cv2.IMREAD_GRAYSCALE)
    whole = {"size": plate.shape, "steps": 1, "batch_size": 2, "max_frames": 16, "use_masks": False}
    dense = _train(args, args.simulated / "plates", "dense", model="compact", **whole)
    calls = {"linelens": partial(model.predict, plate), "compact at full resolution": partial(dense.predict, plate)}
    peers = peer_calls("mobilenetv3_small_100", (TILE, TILE), 1)
    tiles = math.prod(math.ceil(side / TILE) for side in plate.shape)
    times = side_by_side(calls | peers)
    times |= {f"{tiles} tiles, MobileNetV3-Small, {name}": tiles * times.pop(name) for name in peers}
    show_ratios("One 4K plate from an array, one thread", times)

    print("\nMegapixels, ms to judge, ms to decode a JPEG")
    for size_hw in SIZES_HW:
        image = np.ascontiguousarray(np.tile(plate, (2, 2))[: size_hw[0], : size_hw[1]])
        jpeg = simplejpeg.encode_jpeg(image[..., None], 92, "gray")
        calls = {
            "judge": partial(model.graph.scores, image[None, ..., None]),
            "decode": partial(read_still, jpeg, grey=True),
        }
        times = side_by_side(calls, 1)
        print(f"{image.size / 1e6:6.1f} {times['judge']:8.2f} {times['decode']:8.2f}")


def main() -> None:
    rows = {row.__name__: row for row in (plates, cracks, cracks_without_masks, extensions, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "simulated", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    print(machine())
    for row in args.rows:
        rows[row](args)


if __name__ == "__main__":
    main()
