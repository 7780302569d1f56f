"""The one thing that every source yields, and the batches in which files yield it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from linelens.core.errors import FrameError, LinelensError

MAX_PIXELS = 250_000_000
BATCH_FRAMES = 64
BATCH_BYTES = 2 << 20
Item = TypeVar("Item")


@dataclass(slots=True)
class Frame:
    """One picture, or the reason why there is none."""

    pixels: np.ndarray | None
    """(H, W) grey or (H, W, 3) RGB; uint8, uint16 or float32, as recorded. None for a fault."""
    file: str = ""
    index: int = 0
    """Position in its file, from 0."""
    time_s: float | None = None
    """Seconds since the file's first frame, where the recording rate is known."""
    fault: str = ""
    bit_depth: int | None = None
    """The sensor's depth, where the file states one."""


Load = Callable[[], list[Frame]]
"""Reads and decodes some frames, on any thread. Bad input gives fault frames, not an exception."""


@dataclass(slots=True)
class Span:
    """Consecutive frames of one file, not yet loaded."""

    indices: range
    load: Load


def fault_span(file: str, indices: range, reason: str) -> Span:
    return Span(indices, lambda: [Frame(None, file, index, fault=reason) for index in indices])


def batch_length(frame_bytes: int) -> int:
    """How many frames of that size make one batch."""
    return max(1, min(BATCH_FRAMES, BATCH_BYTES // max(frame_bytes, 1)))


def batched(weighed: Iterable[tuple[Item, int]]) -> Iterator[list[Item]]:
    """Batches of items, from each item and the bytes of its frame. The first are short, so that all threads get one."""
    batch: list[Item] = []
    total, longest = 0, 1
    for item, weight in weighed:
        batch.append(item)
        total += weight
        if len(batch) == longest or total >= BATCH_BYTES:
            yield batch
            batch, total, longest = [], 0, min(longest + 1, BATCH_FRAMES)
    if batch:
        yield batch


def even_spans(count: int, frame_bytes: int, load: Callable[[range], list[Frame]]) -> Iterator[Span]:
    """Spans over a file whose frames can be read in any order."""
    step = batch_length(frame_bytes)
    for start in range(0, count, step):
        indices = range(start, min(start + step, count))
        yield Span(indices, partial(load, indices))


def check_size(height: int, width: int) -> None:
    """Refuse a size that a header states, before any memory is spent on it."""
    if height < 1 or width < 1:
        raise FrameError(f"the image is empty: {height}x{width} pixels")
    if height * width > MAX_PIXELS:
        raise FrameError(f"the image has {height}x{width} pixels; the limit is {MAX_PIXELS // 10**6} megapixels")


def cut_short(found: int, stated: int) -> FrameError:
    return FrameError(f"the file is cut short or damaged: it holds {found} of the {stated} frames that it states")


def reason_for(error: Exception) -> str:
    """The reason of a fault, from whatever a decoder raised."""
    if isinstance(error, LinelensError):
        return str(error)
    if isinstance(error, OSError) and error.errno and type(error).__module__ == "builtins":  # not FFmpeg's
        return f"cannot read the file: {error.strerror}"
    if isinstance(error, MemoryError):
        return "not enough memory to decode the image"
    return f"the file is damaged or cut short: {getattr(error, 'strerror', None) or error}"
