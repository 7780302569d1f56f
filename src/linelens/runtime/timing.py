"""Latency and throughput of a model on this machine."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from linelens.core.errors import FrameError
from linelens.core.threads import ordered_map
from linelens.frames.frame import Frame, batch_length
from linelens.frames.sources import frame_batches
from linelens.frames.view import noise
from linelens.runtime.model import Model

_MIN_CALLS = 5


def latencies_ms(call: Callable[[], object], seconds: float) -> np.ndarray:
    """The time of each of many calls, after one to warm up."""
    call()
    marks = [time.perf_counter()]
    while len(marks) <= _MIN_CALLS or marks[-1] - marks[0] < seconds:
        call()
        marks.append(time.perf_counter())
    return 1000 * np.diff(marks)


def _per_second(one_pass: Callable[[], Iterable[Sequence[object]]], seconds: float) -> float:
    """Frames a second, from passes over a source that yield batches, repeated until the time is up."""
    frames, start = 0, time.perf_counter()
    while True:
        for batch in one_pass():
            frames += len(batch)
            if (elapsed := time.perf_counter() - start) >= seconds:
                return frames / elapsed


def bench(model: Model, source: Path | None = None, seconds: float = 2.0) -> dict[str, Any]:
    """Spend about `seconds` on each figure. Without a `source`, the image is noise of the training images' size."""
    frame = Frame(noise(model.card.view))
    if source:
        frame = next(frame_batches([source], grey=model.grey, threads=1))()[0]
    result = model.judge([frame])[0]
    if frame.pixels is None or result.verdict == "fault":
        raise FrameError(f"Cannot time the model on {frame.file}: {result.reason}.")
    model.warm_up()
    prepared = model.prepare(frame)[None]
    whole = latencies_ms(partial(model.predict, frame.pixels), seconds)
    batch = [frame] * batch_length(frame.pixels.nbytes)
    rates = {"from_memory": _per_second(lambda: ordered_map(model.judge, repeat(batch), model.threads), seconds)}
    if source:
        loads = partial(frame_batches, [source], grey=model.grey, threads=model.threads)
        rates["from_files"] = _per_second(lambda: model.batches(source), seconds)
        rates["decoding_alone"] = _per_second(lambda: ordered_map(lambda load: load(), loads(), model.threads), seconds)
    return {
        "image_hw": frame.pixels.shape[:2],
        "threads": model.threads,
        "latency_ms": {"median": np.median(whole), "p99": np.percentile(whole, 99), "max": whole.max()},
        "network_alone_ms": np.median(latencies_ms(partial(model.graph.scores, prepared), seconds / 2)),
        "frames_per_s": rates,
    }
