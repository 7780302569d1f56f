"""Uncompressed frames laid end to end: NumPy arrays, and the base of other such formats."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from linelens.core.errors import FrameError
from linelens.frames.colour import standard
from linelens.frames.frame import Frame, Span, check_size, cut_short, even_spans


def read_block(file: str, start: int, length: int) -> np.ndarray:
    """Bytes of a file as uint8. A memory map would crash the process if a network share dropped."""
    block = np.empty(length, np.uint8)
    with Path(file).open("rb") as stream:
        stream.seek(start)
        if stream.readinto(block.data) < length:
            raise FrameError("the file is cut short")
    return block


@dataclass
class RawStack:
    file: str
    offset: int
    count: int
    shape: tuple[int, ...]
    """Of one frame."""
    dtype: np.dtype
    interval_s: float | None = None
    bit_depth: int | None = None
    data_file: str = ""
    """Where the pixels are, if `file` only describes them."""
    as_shown: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Makes a picture of one frame's samples."""

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def unpack(self, block: np.ndarray) -> np.ndarray:
        """The samples in a block of bytes."""
        return block.view(self.dtype)

    def spans(self, grey: bool) -> Iterator[Span]:
        check_size(*self.shape[:2])
        size = Path(self.data_file or self.file).stat().st_size
        found = min(self.count, max(size - self.offset, 0) // self.frame_bytes)
        yield from even_spans(found, self.frame_bytes, partial(self._load, grey))
        if found < self.count:
            raise cut_short(found, self.count)

    def _load(self, grey: bool, indices: range) -> list[Frame]:
        start = self.offset + indices.start * self.frame_bytes
        block = read_block(self.data_file or self.file, start, len(indices) * self.frame_bytes)
        stack = map(self.as_shown, self.unpack(block).reshape(-1, *self.shape))
        step = self.interval_s
        return [
            Frame(standard(pixels, grey=grey), self.file, index, step and index * step, bit_depth=self.bit_depth)
            for index, pixels in zip(indices, stack, strict=True)
        ]


def _npy_header(stream: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype, bool]:
    """Shape, Fortran order, pixel type, and whether the first axis counts frames."""
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.kind not in "uif":
        raise FrameError(f"expected pixels that are numbers, not {dtype}")
    if not 2 <= len(shape) <= 4 or min(shape) < 1 or (len(shape) == 4 and shape[3] > 4):
        raise FrameError(f"expected an array (H, W), (H, W, 3), (N, H, W) or (N, H, W, 3), not {shape}")
    return shape, fortran, dtype, len(shape) == 4 or (len(shape) == 3 and shape[2] > 4)


def is_npy_stack(stream: BinaryIO) -> bool:
    return _npy_header(stream)[3]


def decode_npy(stream: BinaryIO, grey: bool) -> np.ndarray:
    """An array that is one picture."""
    shape, fortran, dtype, _ = _npy_header(stream)
    check_size(*shape[:2])
    samples = np.frombuffer(stream.read(), dtype, math.prod(shape))
    return standard(samples.reshape(shape, order="F" if fortran else "C"), grey=grey)


def npy_spans(file: str, grey: bool) -> Iterator[Span]:
    with Path(file).open("rb") as stream:
        shape, fortran, dtype, _ = _npy_header(stream)
        offset = stream.tell()
    if not fortran:
        return RawStack(file, offset, shape[0], shape[1:], dtype).spans(grey)
    check_size(*shape[1:3])

    def load(indices: range) -> list[Frame]:
        # In Fortran order, each frame is spread over the whole file.
        stack = np.load(file, mmap_mode="r")
        return [Frame(standard(np.array(stack[index], order="C"), grey=grey), file, index) for index in indices]

    np.load(file, mmap_mode="r")  # Fails if the file is shorter than its header states.
    return even_spans(shape[0], math.prod(shape[1:]) * dtype.itemsize, load)
