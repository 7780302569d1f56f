"""`compact` on simulated welds: split by frame, on new welds, the balance search, speed and memory.

python benchmarks/make_welds.py WELDS && python benchmarks/make_welds.py NEW --seed 1 --random 20
python benchmarks/welds.py WELDS NEW OUT
"""

import argparse
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from measure import LINELENS, machine, run_measured, show_ratios, side_by_side
from peers import best_runtime

import linelens
from linelens.core.threads import available_cores

PEER = ("mobilenetv2_100", (256, 128), 1)


def show(title: str, targets: dict[str, dict[str, Any]]) -> None:
    words = [
        f"{name}: {score['errors']} errors in {score['count']}, balanced accuracy {score['balanced_accuracy']:.4f}"
        if score["kind"] == "class"
        else f"{name}: R2 {score['r2']:.3f}, MAE {score['mae']:.1f}, coverage {score['interval_coverage']:.3f}"
        for name, score in targets.items()
    ]
    print(f"{title}\n  " + "\n  ".join(words), flush=True)


def train(welds: Path, path: Path, **options: Any) -> linelens.Model:
    model = linelens.train(welds, path, model="compact", good="ok", **options)
    print(f"\n{options}: {model.card.results['seconds']:.0f} s, {model.card.settings['steps']} steps a fit")
    return model


def by_frame(welds: Path, new: Path, out: Path) -> None:
    show(
        "Split by frame", train(welds, out / "welds-by-frame.onnx", split="frame").card.results["evaluation"]["targets"]
    )


def new_welds(welds: Path, new: Path, out: Path) -> None:
    figures = linelens.evaluate(train(welds, out / "welds.onnx"), new).as_dict()
    show("New welds, each frame alone", figures["targets"])
    show("New welds, per weld", figures["targets_per_video"])
    print(f"  verdicts: good {figures['parts']['good']}, bad {figures['parts']['bad']}")


def balance(welds: Path, new: Path, out: Path) -> None:
    """The search against A = 0 given the same total time. Pass welds other than the test's as NEW."""
    start = time.monotonic()
    searched = train(welds, out / "welds-pso.onnx", balance="pso", folds=1, epochs=30)
    minutes = (time.monotonic() - start) / 60
    print(f"A = {searched.card.settings['balance']:.4f}, after {len(searched.card.results['search'])} iterations")
    show("PSO", linelens.evaluate(searched, new).as_dict()["targets"])
    plain = train(welds, out / "welds-a0.onnx", folds=1, epochs=10_000, minutes=minutes)
    show("A = 0", linelens.evaluate(plain, new).as_dict()["targets"])


def speed(welds: Path, new: Path, out: Path) -> None:
    model, videos = linelens.load(out / "welds.onnx"), sorted(new.glob("*.avi"))
    runtime, open_peer = best_runtime(*PEER)
    local, pixels = threading.local(), np.zeros((1, 1, 256, 128), np.float32)

    def peer_calls(count: int) -> None:
        if not hasattr(local, "call"):
            local.call = open_peer()
        for _ in range(count):
            local.call(pixels)

    frames, cores, calls_each = sum(1 for _ in model.stream(videos)), available_cores(), 500
    with ThreadPoolExecutor(cores) as pool:
        calls = {
            "ours": lambda: deque(map(model.rows.cells, model.stream(videos)), 0),
            "peer": lambda: list(pool.map(peer_calls, [calls_each] * cores)),
        }
        times = side_by_side(calls, 0)
    per_frame = {
        "linelens": times["ours"] / frames,
        f"bare MobileNetV2 in {runtime}": times["peer"] / (calls_each * cores),
    }
    show_ratios(f"Video files to rows, all cores, per frame: {1000 / per_frame['linelens']:,.0f} frames/s", per_frame)


def memory(welds: Path, new: Path, out: Path) -> None:
    source, frames = cv2.VideoCapture(str(min(new.glob("*.avi")))), []
    while (read := source.read())[0]:
        frames.append(read[1][..., 0].copy())
    for repeats in (2, 20):
        path = out / "long.avi"
        video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"Y800"), 1000, frames[0].shape[::-1], isColor=False)
        deque(map(video.write, frames * repeats), 0)
        video.release()
        seconds, megabytes = run_measured([*LINELENS, "predict", out / "welds.onnx", path])
        print(f"linelens predict on {repeats * len(frames):,} frames: {seconds:.2f} s, {megabytes:.0f} MB")
        path.unlink()


def main() -> None:
    rows = {row.__name__: row for row in (by_frame, new_welds, speed, memory, balance)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("welds", "new", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows)[:4])
    args = parser.parse_args()
    print(machine())
    for row in args.rows:
        rows[row](args.welds, args.new, args.out)


if __name__ == "__main__":
    main()
