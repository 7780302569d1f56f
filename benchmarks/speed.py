"""Bulk prediction beside its floor, and one triggered frame on one core and on all.

python benchmarks/speed.py MODEL SOURCE [MODEL SOURCE ...] [--cpu-time]
A SOURCE is a folder of JPEG files, or a video. The floor is the bare decoder on files that are already in memory, plus
the bare graph, shared perfectly between the cores. It leaves out reading, resizing, checks, findings and rows.
`--cpu-time` counts the processor time of one thread, which other programs disturb far less.
"""

import argparse
import time
import timeit
from collections import deque
from pathlib import Path

import av
import numpy as np
import simplejpeg
from measure import machine

import linelens
from linelens.core.threads import available_cores
from linelens.frames.files import find_files
from linelens.frames.sources import read_frames
from linelens.runtime.listing import Listing

ROUNDS = 5


def best_s(calls, clock):
    """The calls take turns, so that a noisy moment hurts all alike."""
    return np.min([[timeit.timeit(call, timer=clock, number=1) for call in calls] for _ in range(ROUNDS)], axis=0)


def bare_decoder(source, grey):
    """A function that decodes every frame on one thread, and counts them."""
    if source.is_dir():
        jpegs, colours = [file.read_bytes() for file in find_files([source])], "GRAY" if grey else "RGB"
        return lambda: sum(simplejpeg.decode_jpeg(jpeg, colours) is not None for jpeg in jpegs)

    def decode():
        with av.open(source) as video:
            video.streams.video[0].thread_count = 1
            return sum(1 for _ in video.decode(video=0))

    return decode


def bulk(model, source, first, clock):
    decode, prepared = bare_decoder(source, model.grey), model.prepare(first)[None]
    frames, runs = decode(), 50
    calls = [
        lambda: deque(Listing(model.card, "csv", by_file=False).text(model.batches(source)), 0),
        decode,
        lambda: [model.graph.run(prepared) for _ in range(runs)],
        lambda: [model.prepare(first).shape for _ in range(runs)],
    ]
    ours, decoding, graph, resizing = 1000 * best_s(calls, clock) / (frames, frames, runs, runs)
    floor = (decoding + graph) / model.threads
    ratios = f"{ours / floor:.2f}x | {ours / (floor + resizing / model.threads):.2f}x"
    return f"{frames:,} | {ours:.3f} | {decoding:.3f} + {graph:.3f} | {floor:.3f} | {ratios}"


def triggered(path, first):
    """With a pause before each frame, as on a line, in which idle threads go to sleep."""
    models = [linelens.load(path, threads=1), linelens.load(path)]
    times = []
    for model in models:
        model.warm_up()
    for model in models * 100:
        time.sleep(0.01)
        times.append(timeit.timeit(lambda model=model: model.judge([first], urgent=True), number=1))
    one, every = 1000 * np.median(np.reshape(times, (-1, 2)), axis=0)
    same = models[0].judge([first]) == models[1].judge([first], urgent=True)
    return f"{one:.2f} | {every:.2f} | {one / every:.2f}x | {'yes' if same else 'NO'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", type=Path, nargs="+", metavar="MODEL SOURCE")
    parser.add_argument("--cpu-time", action="store_true")
    args = parser.parse_args()
    threads, clock = (1, time.process_time) if args.cpu_time else (available_cores(), time.perf_counter)
    print(f"{machine()}; {threads} threads; ms a frame\n")
    columns = ["Model", "Source", "Frames", "linelens", "Decoder + graph", "Floor", "Ratio", "Counting the resize"]
    columns += [] if args.cpu_time else ["Triggered, one thread", "All threads", "Gain", "Same result"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for path, source in zip(args.pairs[::2], args.pairs[1::2], strict=True):
        model = linelens.load(path, threads=threads)
        first = next(read_frames(next(find_files([source])), grey=model.grey))
        cells = [path.stem, source.name, bulk(model, source, first, clock)]
        print(f"| {' | '.join(cells if args.cpu_time else [*cells, triggered(path, first)])} |", flush=True)


if __name__ == "__main__":
    main()
