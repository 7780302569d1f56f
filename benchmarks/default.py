"""The default, `--model auto`, on every dataset: against plain fine-tuning for as long, and on foreign images.

python benchmarks/default.py DATA SIMULATED OUT
Models and the peer's errors are kept in OUT, so a second run adds only what is missing.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from measure import machine
from tasks import Task, tasks

import linelens
from linelens.data.pixels import iter_batches
from linelens.data.read import read_dataset
from linelens.runtime.checks.camera import UNFAMILIAR
from linelens.runtime.timing import bench

SAMPLE = 40


def noisy(image: np.ndarray) -> np.ndarray:
    return image + np.random.default_rng(0).normal(0, 2.5, image.shape)


SPOILED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "black": lambda image: 0 * image,
    "white": lambda image: 0 * image + 255,
    "noise": lambda image: np.random.default_rng(0).uniform(0, 255, image.shape),
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), min(image.shape) / 40),
    "blurred before the sensor's noise": lambda image: noisy(cv2.GaussianBlur(image, (0, 0), min(image.shape) / 40)),
    "moving": lambda image: noisy(cv2.blur(image, (min(image.shape) // 8, 1))),
    "too dark": lambda image: image / 4,
    "too bright": lambda image: image * 3,
    "half covered": lambda image: image * (np.arange(image.shape[1]) > image.shape[1] // 2),
}


def pictures(task: Task) -> Iterator[np.ndarray]:
    names = task.options.get("targets")
    dataset = read_dataset(task.test, targets=names and names.split(","))
    chosen = dataset.take(np.sort(np.random.default_rng(0).permutation(len(dataset))[:SAMPLE]))
    return (frame.pixels for load in iter_batches(chosen, grey=True) for frame in load())


def familiar(model: linelens.Model, images: list[np.ndarray]) -> int:
    """How many would pass, or could if the model had a rule for passing."""
    return sum(model.predict(image.clip(0, 255).astype(np.uint8)).verdict in ("pass", "unjudged") for image in images)


def novelty(model: linelens.Model, own: list[np.ndarray], foreign: dict[str, list[np.ndarray]]) -> None:
    fitted = {name: [cv2.resize(image, own[0].shape[::-1]) for image in images] for name, images in foreign.items()}
    floats = [image.astype(np.float32) for image in own]
    counts = {name: familiar(model, list(map(spoil, floats))) for name, spoil in SPOILED.items()}
    counts |= {name: familiar(model, images) for name, images in fitted.items()}
    print(f"  spoiled or foreign, passing of {SAMPLE} each: { {name: n for name, n in counts.items() if n} or 'none' }")
    dimmed = {gain: familiar(model, [image * gain for image in floats]) for gain in (1, 0.9, 0.8, 0.7, 0.6, 0.5)}
    print(f"  passing of {SAMPLE} as the light dims: {dimmed}")


def peer_errors(task: Task, seed: int, seconds: float, cache: Path) -> dict[str, float]:
    if not cache.exists():
        from plain_timm import FineTuning

        peer = FineTuning(task, seed)
        peer.fit(seconds)
        cache.write_text(json.dumps(peer.errors()))
    return json.loads(cache.read_text())


def report(model: linelens.Model, task: Task, peer: dict[str, float]) -> None:
    found = linelens.evaluate(model, task.test)
    for name, score in found.all_images.targets.items():
        is_class = hasattr(score, "balanced_accuracy")
        error = 1 - score.balanced_accuracy if is_class else score.mae
        coverage = "" if is_class else f", coverage {score.interval_coverage:.3f}"
        print(f"  {name}: error {error:.4g}, the peer's {peer.get(name, float('nan')):.4g}{coverage}", flush=True)
    results = found.images.results
    review, unfamiliar = np.mean([[one.verdict == "review", one.reason == UNFAMILIAR] for one in results], axis=0)
    print(f"  sent to review: {review:.1%} of {len(results)} ({unfamiliar:.1%} as unfamiliar)")
    if parts := found.all_images.parts:
        told = model.card.results["evaluation"]["parts"]
        print(f"  good {parts.good}, bad {parts.bad}\n  its report said: good {told['good']}, bad {told['bad']}")
    if findings := found.all_images.findings:
        print(f"  a finding on the defect in {findings.on_defect} of {findings.rejected} rejected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "simulated", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    print(machine())
    makers = tasks(args.data, args.simulated, args.out)
    everything = {name: makers[name]() for name in args.sets or makers}
    samples = {name.partition("-")[0]: list(pictures(task)) for name, task in everything.items()}
    for name in everything:
        for seed in args.seeds:
            task, path = everything[name], args.out / f"auto-{name}-{seed}.onnx"
            if not path.exists():
                linelens.train(task.train, path, seed=seed, minutes=args.minutes, **task.options)
            model, product = linelens.load(path), name.partition("-")[0]
            seconds, latency = model.card.results["seconds"], bench(model, seconds=0.3)["latency_ms"]["median"]
            print(
                f"{name}, seed {seed}: {model.card.network} {model.card.view.size_hw}, "
                f"{seconds:.0f} s, {latency:.3g} ms"
            )
            report(
                model, task, {} if args.no_peer else peer_errors(task, seed, seconds, path.with_suffix(".peer.json"))
            )
            novelty(model, samples[product], {other: images for other, images in samples.items() if other != product})


if __name__ == "__main__":
    main()
