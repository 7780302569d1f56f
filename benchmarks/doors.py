"""Every family through Python, the CLI and HTTP, on few and many, small and large inputs, beside its floor and peer.

python benchmarks/doors.py OUT [--h264 DATA/waam] [--casting DATA/casting]
The inputs are drawn, and the models barely trained: only time is measured. The floor is decoding plus the bare graph,
shared between the cores. The peer is OpenCV decoding plus MobileNetV3-Small at 224x224 in its best runtime, likewise.
Both decode one file again and again, which lets the processor learn its branches. So the floor is given a second time,
"varied", with the files that `predict` reads.
"""

import argparse
import http.client
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
import simplejpeg
from line import monitor
from measure import LINELENS, machine, run_measured, show_ratios, side_by_side
from peers import best_runtime

import linelens
from linelens.core.threads import available_cores

DRAWN = 24


class Case(NamedTuple):
    size_hw: tuple[int, int]
    channels: int
    counts: tuple[int, ...]
    families: tuple[str, ...]

    @property
    def name(self) -> str:
        return "{}x{} {}".format(*self.size_hw, "grey" if self.channels == 1 else "colour")


CASES = (
    Case((128, 128), 1, (1, 1000, 100_000), ("compact",)),
    Case((333, 517), 1, (1000,), ("patches", "compact", "agents", "mobilenetv3_small_100")),
    Case((480, 640), 3, (1, 1000), ("patches", "compact")),
    Case((2160, 3840), 1, (200,), ("scouts", "compact")),
    Case((2160, 3840), 3, (200,), ("patches", "scouts")),
)


def draw(folder: Path, size_hw: tuple[int, int], channels: int) -> list[Path]:
    files = [folder / ("ok" if number % 2 else "bad") / f"{number}.jpg" for number in range(DRAWN)]
    for number, file in enumerate(files):
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            coarse = np.random.default_rng(number).integers(60, 200, (size_hw[0] // 8, size_hw[1] // 8, channels))
            cv2.imwrite(str(file), cv2.resize(coarse.astype(np.uint8), size_hw[::-1]), [cv2.IMWRITE_JPEG_QUALITY, 90])
    return files


def linked(folder: Path, files: list[Path], count: int) -> Path:
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            os.link(files[number % len(files)], folder / f"{number}.jpg")
    return folder


def barely_trained(data: Path, family: str) -> Path:
    path = data.with_name(f"{data.name}-{family}.onnx")
    if not path.exists():
        linelens.train(data, path, model=family, good="ok", steps=2, folds=1, report=False)
    return path


def timed(call: Callable[[], object]) -> float:
    return side_by_side({"": call}, 0.3, rounds=1)[""]


def for_each(call: Callable[[Any], object], items: Iterable[Any]) -> None:
    deque(map(call, items), 0)


def rows_from(model: linelens.Model, source: Path) -> None:
    for_each(model.rows.cells, model.stream(source))


def beside_http(path: Path, jpeg: bytes, seconds: float) -> dict[str, float]:
    """The milliseconds of `predict` and of POST /predict, from a client that costs next to nothing."""
    with monitor(path) as served, closing(http.client.HTTPConnection(served.url.removeprefix("http://"))) as client:

        def post() -> None:
            client.request("POST", "/predict", jpeg)
            client.getresponse().read()

        return side_by_side({"predict": partial(linelens.load(path).predict, jpeg), "HTTP": post}, seconds)


def uploads(args: argparse.Namespace) -> None:
    """HTTP also stores each result on disk before it answers."""
    for case in (case for case in CASES if case.channels == 3):
        data = args.out / case.name.replace(" ", "-")
        jpeg = draw(data, case.size_hw, case.channels)[0].read_bytes()
        for family in case.families:
            show_ratios(f"{case.name} JPEG, {family}", beside_http(barely_trained(data, family), jpeg, 8), "predict")


def stills(args: argparse.Namespace) -> None:
    peer, cores = best_runtime("mobilenetv3_small_100", (224, 224), 3)[1](), available_cores()
    print("ms per image: Python on 1 and all threads, CLI with its start, HTTP, floor, varied floor, peer; CLI's MB")
    for case in CASES:
        data = args.out / case.name.replace(" ", "-")
        files = draw(data, case.size_hw, case.channels)
        jpeg = files[0].read_bytes()
        decode = partial(simplejpeg.decode_jpeg, colorspace="gray" if case.channels == 1 else "rgb")
        decode_ms = timed(partial(decode, jpeg))
        varied_ms = timed(partial(for_each, decode, [file.read_bytes() for file in files])) / len(files)
        peer_ms = timed(lambda file=files[0]: peer(cv2.dnn.blobFromImage(cv2.imread(str(file)), 1 / 255, (224, 224))))
        for family in case.families:
            path = barely_trained(data, family)
            one, many = linelens.load(path, threads=1), linelens.load(path)
            graph_ms = timed(partial(one.graph.scores, one.prepare(one.read(jpeg))[None]))
            http_ms = beside_http(path, jpeg, 0.6)["HTTP"]
            for count in case.counts:
                source, shared = linked(data.with_name(f"{data.name}-{count}"), files, count), min(count, cores)
                calls = {"one": partial(rows_from, one, source), "many": partial(rows_from, many, source)}
                python_ms = [ms / count for ms in side_by_side(calls, 0.6, rounds=3).values()]
                seconds, megabytes = run_measured([*LINELENS, "predict", path, source])
                yardsticks_ms = [ms / shared for ms in (decode_ms + graph_ms, varied_ms + graph_ms, peer_ms)]
                figures = (*python_ms, 1000 * seconds / count, http_ms, *yardsticks_ms)
                print(f"{case.name:17}{family:22}{count:7}", *(f"{ms:8.3f}" for ms in figures), f"{megabytes:5.0f}")


def verbs(args: argparse.Namespace) -> None:
    data = args.out / "cold"
    image, model = draw(data, (300, 300), 1)[0], barely_trained(data, "compact")
    commands = {
        "import onnxruntime, cv2": [sys.executable, "-c", "import linelens, onnxruntime, cv2"],
        "--help": [*LINELENS, "--help"],
        "predict, one image": [*LINELENS, "predict", model, image],
        "info": [*LINELENS, "info", model],
        "explain, one image": [*LINELENS, "explain", model, image, "-o", args.out / "explained"],
        f"check, {DRAWN} images": [*LINELENS, "check", data],
        f"evaluate, {DRAWN} images": [*LINELENS, "evaluate", model, data],
    }
    print("ms from a cold start, median of 7")
    seconds = np.median([[run_measured(command)[0] for command in commands.values()] for _ in range(7)], axis=0)
    for name, each in zip(commands, seconds, strict=True):
        print(f"  {name:26}{1000 * each:6.0f}  {each / seconds[0]:.2f}x")


def video(args: argparse.Namespace) -> None:
    def decode() -> int:
        with av.open(source) as container:
            container.streams.video[0].thread_type = "AUTO"
            return sum(1 for _ in container.decode(video=0))

    source = min(args.h264.glob("*.mp4"))
    draw(args.out / "video", (800, 1280), 1)
    model = linelens.load(barely_trained(args.out / "video", "compact"))
    times, frames = side_by_side({"ours": partial(rows_from, model, source), "decode": decode}, 0), decode()
    print(f"H.264, ms per frame: {times['ours'] / frames:.3f}; decoding alone {times['decode'] / frames:.3f}")


def training(args: argparse.Namespace) -> None:
    """Ever longer runs, each from the start, until one makes at most 3 errors. This picks no model."""
    from plain_timm import FineTuning
    from tasks import Task

    task = Task(args.casting / "train", args.casting / "test", {})
    options = {"model": "trimmed", "size": 150, "good": "ok_front", "report": False}
    for steps in (300, 600, 1200, 2400):
        start = time.monotonic()
        model = linelens.train(task.train, args.out / "race.onnx", steps=steps, **options)
        seconds = time.monotonic() - start
        errors = linelens.evaluate(model, task.test).all_images.targets["label"].errors
        print(f"trimmed, {steps} steps: {seconds:.0f} s, {errors} errors", flush=True)
        if errors <= 3:
            break
    for seconds in (20, 40, 80, 160, 320):
        peer = FineTuning(task, 0)
        peer.fit(seconds)
        errors = int((peer.outputs().argmax(1) != peer.test.labels[:, 0]).sum())
        print(f"MobileNetV3-Small: {seconds} s, {errors} errors", flush=True)
        if errors <= 3:
            break


def main() -> None:
    rows = {row.__name__: row for row in (stills, uploads, verbs, video, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--h264", type=Path, help="a folder of 1280x800 MP4 files")
    parser.add_argument("--casting", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows)
    args = parser.parse_args()
    print(machine())
    for row in args.rows or [
        "stills",
        "uploads",
        "verbs",
        *["video"] * bool(args.h264),
        *["training"] * bool(args.casting),
    ]:
        rows[row](args)


if __name__ == "__main__":
    main()
