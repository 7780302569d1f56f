"""The fast path for uncompressed grey AVI, as high-speed cameras save it: one read per batch, and no decoder."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av.video.stream import VideoStream

from linelens.frames.frame import Frame, Span, even_spans
from linelens.frames.stacks import read_block

_CHUNK = struct.Struct("<2x2sI")
"""Before each frame: the stream's number, the kind of chunk and its length."""


def raw_avi_spans(file: str, stream: VideoStream) -> Iterator[Span] | None:
    """None unless the video is plain 8-bit grey with a complete index; the decoder then takes it."""
    codec = stream.codec_context
    if codec.name != "rawvideo" or codec.pix_fmt != "gray" or codec.extradata or not stream.time_base:
        return None
    height, width = stream.height, stream.width
    size, interval_s = height * width, float(stream.time_base)
    starts = np.fromiter((entry.pos if entry.size == size else -1 for entry in stream.index_entries), np.int64)
    if not 0 < len(starts) == stream.frames or starts.min() < 0:
        return None
    steps = np.diff(starts, append=Path(file).stat().st_size)
    if steps.min() < _CHUNK.size + size or steps[:-1].max(initial=0) > size + (1 << 20):
        return None

    def load(indices: range) -> list[Frame]:
        first = int(starts[indices.start])
        offsets = (starts[indices.start : indices.stop] - first).tolist()
        block = read_block(file, first, offsets[-1] + _CHUNK.size + size)
        sound = ((b"dc", size), (b"db", size))
        return [
            Frame(np.ndarray((height, width), np.uint8, block, at + _CHUNK.size), file, index, index * interval_s)
            if _CHUNK.unpack_from(block.data, at) in sound
            else Frame(None, file, index, index * interval_s, "the video is damaged at this frame")
            for index, at in zip(indices, offsets, strict=True)
        ]

    return even_spans(len(starts), size, load)
