"""How fast files become frames, next to the bare decoder, and how the audit grows with a set.

python benchmarks/reading.py --jpegs CASTING/test --raw-avi WELDS --h264 WAAM --audit CASTING --scale 73480
"""

import argparse
import platform
import tempfile
import threading
import time
import timeit
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import simplejpeg

from linelens.core.threads import available_cores, ordered_map
from linelens.data.audit import audit
from linelens.data.read import read_dataset
from linelens.data.splits import folds, hold_out
from linelens.frames.resize import reduce
from linelens.frames.sources import find_files, frame_batches
from linelens.frames.view import View, prepare


def report(name, work, repeats=3):
    """Print the best of a few runs of `work`, which returns its number of frames."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        frames = work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = map(min, zip(*runs, strict=True))
    print(f"| {name} | {frames:,} | {wall:.2f} | {frames / wall:,.0f} | {cpu / frames * 1e6:,.1f} |", flush=True)


def read_all(folder, threads):
    return sum(ordered_map(lambda load: len(load()), frame_batches([folder], grey=True, threads=threads), threads))


def bare_jpegs(files):
    return sum(simplejpeg.decode_jpeg(file.read_bytes(), "GRAY") is not None for file in files)


def bare_videos(files):
    count = 0
    for file in files:
        with av.open(str(file)) as video:
            video.streams.video[0].thread_count = 1
            count += sum(1 for _ in video.decode(video=0))
    return count


def check(folder):
    found = audit(read_dataset(folder))
    found.summary()
    hold_out(found.dataset, 0.2, 0)
    folds(found.dataset, 5, 0)
    return len(found.dataset)


def check_simulated(count, side):
    """Audit `count` different simulated JPEGs, and print the largest memory that the process held."""
    rng, process, done, peak = np.random.default_rng(0), psutil.Process(), threading.Event(), 0

    def watch():
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            path = Path(folder, "ab"[number % 2], f"{number}.jpg")
            path.parent.mkdir(exist_ok=True)
            picture = cv2.resize(rng.integers(0, 256, (12, 12), np.uint8), (side, side))
            path.write_bytes(simplejpeg.encode_jpeg(picture[:, :, None], colorspace="GRAY"))
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        report(f"audit and splits, simulated {side}x{side}", lambda: check(folder), repeats=1)
        done.set()
        watcher.join()
    print(f"| peak memory: {peak / 2**20:.0f} MiB | | | | |")


def preparation():
    grey, large = (np.random.default_rng(0).integers(0, 256, size, np.uint8) for size in [(300, 300), (2160, 3840, 1)])
    views = {side: View(size_hw=(side, side), source_hw=(300, 300)) for side in (300, 224, 150, 128)}
    steps = {f"prepare 300 to {side}": lambda view=view: prepare(grey, view) for side, view in views.items()}
    steps["INTER_AREA 300 to 128"] = lambda: cv2.resize(grey, (128, 128), interpolation=cv2.INTER_AREA)
    steps["reduce 2160x3840 by 4"] = lambda: reduce(large, 4)
    print("\n| Step | Microseconds |\n|---|---|")
    for name, step in steps.items():
        print(f"| {name} | {min(timeit.repeat(step, number=20, repeat=10)) / 20 * 1e6:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jpegs", type=Path, help="a folder of JPEG files")
    parser.add_argument("--raw-avi", type=Path, help="a folder of uncompressed AVI files")
    parser.add_argument("--h264", type=Path, help="a folder of compressed videos")
    parser.add_argument("--audit", type=Path, help="a dataset")
    parser.add_argument("--scale", type=int, nargs="*", default=[], help="sizes of simulated sets to audit")
    parser.add_argument("--side", type=int, default=300, help="the side of their images")
    args = parser.parse_args()
    print(f"{platform.platform()}, {available_cores()} cores, PyAV {av.__version__}, OpenCV {cv2.__version__}\n")
    print("| Work | Frames | Seconds | Frames/s | CPU microseconds a frame |\n|---|---|---|---|---|")
    folders = [
        ("JPEG", args.jpegs, bare_jpegs),
        ("raw AVI", args.raw_avi, bare_videos),
        ("H.264", args.h264, bare_videos),
    ]
    for name, folder, bare in folders:
        if folder:
            files = list(find_files([folder]))
            report(f"{name}, bare decoder, 1 thread", lambda bare=bare, files=files: bare(files))
            for threads in sorted({1, available_cores()}):
                report(f"{name}, linelens, threads={threads}", lambda folder=folder, n=threads: read_all(folder, n))
    if args.audit:
        report(f"audit and splits, {args.audit.name}", lambda: check(args.audit), repeats=1)
    for count in args.scale:
        check_simulated(count, args.side)
    preparation()


if __name__ == "__main__":
    main()
