"""`compact` on the casting set: test errors over three seeds, training's cost, and speed against MobileNetV3-Small.

python benchmarks/casting.py DATA/casting OUT
"""

import argparse
import statistics
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from measure import LINELENS, machine, run_measured, show_ratios, side_by_side
from peers import best_runtime, peer_calls

import linelens
from linelens.core.threads import available_cores

PEER = ("mobilenetv3_small_100", (224, 224), 3)


def accuracy(data: Path, out: Path, seeds: list[int], threads: int | None) -> None:
    errors = []
    for seed in seeds:
        path = out / f"casting-{seed}.onnx"
        options = [
            "--good",
            "ok_front",
            "--model",
            "compact",
            "--seed",
            seed,
            "--threads",
            threads or available_cores(),
        ]
        seconds, megabytes = run_measured([*LINELENS, "train", data, "-o", path, *options])
        found = linelens.evaluate(path, data / "test")
        everything, new = (scores.targets["label"] for scores in (found.all_images, found.scores))
        errors.append(everything.errors)
        print(
            f"seed {seed}: {everything.errors} errors of {everything.count}, {new.errors} of the {new.count} that are "
            f"no copies; F1 of ok_front {everything.classes['ok_front'].f1:.5f}; {seconds:.0f} s, {megabytes:.0f} MB",
            flush=True,
        )
    print(f"median: {statistics.median(errors)} errors")


def speed(data: Path, path: Path) -> None:
    files = sorted((data / "train").rglob("*.jpeg"))
    model = linelens.load(path, threads=1)
    defective, grey = (cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in (files[0], files[-1]))
    rgb = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    ours = {"linelens": lambda: model.predict(grey), "linelens, given RGB": lambda: model.predict(rgb)}
    ours["linelens, a defective part"] = lambda: model.predict(defective)
    ours["linelens, a defective part with its findings"] = lambda: model.predict(defective).findings
    show_ratios("predict(array) against the peer's bare call, one thread", side_by_side(ours | peer_calls(*PEER)))

    runtime, open_peer = best_runtime(*PEER)
    local = threading.local()

    def peer_row(file: Path) -> tuple[str, int]:
        if not hasattr(local, "call"):
            local.call = open_peer()
        blob = cv2.dnn.blobFromImage(cv2.imread(str(file)), 1 / 255, PEER[1], swapRB=True)
        return str(file), int(np.argmax(local.call(blob)))

    model = linelens.load(path)
    cv2.setNumThreads(0)
    with ThreadPoolExecutor(available_cores()) as pool:
        calls = {
            "linelens": lambda: deque(map(model.rows.cells, model.stream(data / "train")), 0),
            f"OpenCV and {runtime}": lambda: deque(pool.map(peer_row, files), 0),
        }
        times = side_by_side(calls, 0, rounds=3)
    show_ratios("JPEG files to rows, all cores, per image", {name: ms / len(files) for name, ms in times.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2], help="none: time OUT/casting-0.onnx only")
    parser.add_argument("--threads", type=int, help="train on this many threads, and time nothing")
    args = parser.parse_args()
    print(machine())
    if args.seeds:
        accuracy(args.data, args.out, args.seeds, args.threads)
    if not args.threads:
        speed(args.data, args.out / "casting-0.onnx")


if __name__ == "__main__":
    main()
