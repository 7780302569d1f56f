"""Video containers, read strictly through PyAV: AVI, MP4, MOV, MKV, WMV and Phantom cine."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import av
import numpy as np
import simplejpeg
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream

from linelens.core.errors import FrameError
from linelens.frames.avi import raw_avi_spans
from linelens.frames.colour import standard, upright
from linelens.frames.frame import MAX_PIXELS, Frame, Span, batch_length, check_size, cut_short, reason_for
from linelens.frames.opencv import opencv
from linelens.frames.stills import decode_jpeg

_STRICT = {"err_detect": "crccheck+bitstream+buffer+explode", "max_pixels": str(MAX_PIXELS)}
_PLANAR_YUV = {f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (411, 420, 422, 440, 444)} | {"nv12", "nv21"}
_BT601 = (2, 5, 6)
"""FFmpeg's colour spaces whose luma is our grey: unspecified, BT.470BG and SMPTE 170M."""
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}
"""A video's anticlockwise rotation, as an EXIF orientation."""
_BLOCK_OVERHEAD = 96
"""More bytes than Matroska puts between two packets."""

Timed = tuple[av.VideoFrame | av.Packet, float | None]


def pixels_of(frame: av.VideoFrame, *, grey: bool) -> np.ndarray:
    """A decoded frame as upright (H, W) or RGB (H, W, 3) pixels of its own depth, with black at 0."""
    name = frame.format.name
    if name == "gray":
        pixels = _plane(frame, 0)
    elif name in _PLANAR_YUV and ((grey and frame.colorspace in _BT601) or _is_colourless(frame)):
        pixels = _plane(frame, 0)
        if not _is_full_range(frame):
            pixels = opencv().LUT(pixels, _studio_to_full())
    else:
        pixels = standard(_converted(frame), grey=grey)
    return upright(pixels, _ORIENTATIONS.get(frame.rotation % 360))


def _plane(frame: av.VideoFrame, number: int, dtype: str = "u1") -> np.ndarray:
    plane = frame.planes[number]
    width = plane.width * (2 if number and frame.format.name.startswith("nv") else 1)
    if plane.line_size < 0:  # Stored bottom-up, which a buffer cannot express.
        return frame.to_ndarray()
    return np.ndarray((plane.height, width), dtype, plane, 0, (plane.line_size, np.dtype(dtype).itemsize))


def _is_colourless(frame: av.VideoFrame) -> bool:
    planes = (_plane(frame, number) for number in range(1, len(frame.planes)))
    return all(plane.min() == 128 == plane.max() for plane in planes)


def _is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")


@cache
def _studio_to_full() -> np.ndarray:
    return ((np.arange(256) - 16) * 255 / 219).round().clip(0, 255).astype(np.uint8)


def _converted(frame: av.VideoFrame) -> np.ndarray:
    layout = frame.format
    bits = max(component.bits for component in layout.components)
    if layout.name == "pal8":
        indices, palette_argb = frame.to_ndarray()
        return palette_argb[:, 1:].take(indices, axis=0)
    if layout.name.startswith("gray"):
        return frame.to_ndarray()
    if layout.is_bayer:
        bits = layout.bits_per_pixel
    rgb = frame.to_ndarray(
        format="rgb24" if bits <= 8 else "rgb48le",
        src_colorspace=Colorspace.ITU709 if frame.colorspace == 1 else None,
        src_color_range=ColorRange.JPEG if _is_full_range(frame) else None,
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    return rgb >> (16 - bits) if 8 < bits < 16 else rgb


def video_spans(file: str, demuxer: str, grey: bool, threads: int) -> Iterator[Span]:
    """The frames of a video. Raises after the last sound frame if it is damaged or ends early."""
    # Naming the demuxer rules out playlists and scripts, which could open other files or addresses.
    options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
    with av.open(f"file:{Path(file).absolute()}", format=demuxer, options=options, metadata_errors="ignore") as video:
        stream = video.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise FrameError("the file holds no video in a known codec")
        check_size(stream.height, stream.width)
        direct = raw_avi_spans(file, stream) if demuxer == "avi" else None
        yield from direct or _decoded_spans(file, video, stream, grey, threads)


def _decoded_spans(file: str, video: InputContainer, stream: VideoStream, grey: bool, threads: int) -> Iterator[Span]:
    decoder = stream.codec_context
    decoder.options = dict(_STRICT)
    decoder.thread_type = "AUTO"
    decoder.thread_count = min(threads + 1, 16) if threads > 1 else 1
    bits = decoder.bits_per_coded_sample if decoder.name == "rawvideo" and decoder.pix_fmt == "gray16le" else 0
    load = partial(_load, file, grey, bits if 8 < bits < 16 else None)
    length = batch_length(stream.height * stream.width * (1 if grey else 3))
    waiting: list[Timed] = []
    start, failure = 0, None
    try:
        for picture in _pictures(video, stream):
            waiting.append(picture)
            if len(waiting) == length:
                yield Span(range(start, start + length), partial(load, start, waiting))
                start, waiting = start + length, []
    except (av.FFmpegError, FrameError) as error:
        failure = error
    if waiting:
        yield Span(range(start, start + len(waiting)), partial(load, start, waiting))
    if failure:
        raise failure


def _pictures(video: InputContainer, stream: VideoStream) -> Iterator[Timed]:
    """Decoded frames with their times. Motion JPEG stays packed, for the strict JPEG decoder on a worker thread."""
    packed: bool | None = None
    first_s = None
    for packet in _packets(video, stream):
        if packed is None:
            packed = stream.codec_context.name == "mjpeg" and _is_whole_jpeg(packet, stream)
        pictures: list[av.VideoFrame] | list[av.Packet]
        pictures = ([packet] if packet.size else []) if packed else stream.codec_context.decode(packet)
        for picture in pictures:
            if picture.is_corrupt:
                raise FrameError("the video is damaged or cut short at this frame")
            time_s = None if picture.pts is None or not stream.time_base else float(picture.pts * stream.time_base)
            first_s = time_s if first_s is None else first_s
            yield picture, None if time_s is None or first_s is None else time_s - first_s


def _is_whole_jpeg(packet: av.Packet, stream: VideoStream) -> bool:
    """False for interlaced Motion JPEG, whose packets hold two half-height pictures."""
    try:
        return simplejpeg.decode_jpeg_header(bytes(packet))[0] == stream.height
    except ValueError:
        return True


def _packets(video: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """The stream's packets. FFmpeg skips damage and stops at a cut without a word, so count them against the header."""
    demuxer = video.format.name.partition(",")[0]
    indexed = len(stream.index_entries) if demuxer in ("avi", "mov", "cine") else 0
    count = end = position = 0
    skipped = False
    for packet in video.demux():
        if packet.size and packet.pos is not None:
            skipped |= 0 < position < packet.pos - _BLOCK_OVERHEAD
            position = packet.pos + packet.size
        if packet.stream.index != stream.index:
            continue
        if packet.size:
            count += 1
            stamp = packet.dts if demuxer == "avi" else packet.pts
            end = max(end, (stamp or 0) + (packet.duration or 1))
        yield packet
    if count < indexed:
        raise cut_short(count, indexed)
    if demuxer == "avi" and end < stream.frames and indexed < stream.frames:
        raise cut_short(count, stream.frames)
    stated_s, rate = _stated_seconds(video, stream), stream.average_rate or stream.guessed_rate
    if demuxer in ("matroska", "asf") and stated_s and rate and stream.time_base:
        stated = round(stated_s * rate)
        early = stated_s - end * stream.time_base > max(0.5 / rate, 1.5 * stream.time_base)
        if early or (skipped and demuxer == "matroska" and count < stated):
            raise cut_short(count, stated)


def _stated_seconds(video: InputContainer, stream: VideoStream) -> float | None:
    """The length of the picture track. The container's length may be that of a longer sound track."""
    clock = stream.metadata.get("DURATION", "").split(":")
    if len(clock) == 3 and all(part.replace(".", "", 1).isdecimal() for part in clock):
        return 3600 * float(clock[0]) + 60 * float(clock[1]) + float(clock[2])
    return video.duration / av.time_base if video.duration and len(video.streams) == 1 else None


def _load(file: str, grey: bool, bit_depth: int | None, start: int, pictures: list[Timed]) -> list[Frame]:
    frames = []
    for index, (picture, time_s) in enumerate(pictures, start):
        frame = Frame(None, file, index, time_s, bit_depth=bit_depth)
        try:
            if isinstance(picture, av.Packet):
                frame.pixels = decode_jpeg(bytes(picture), grey)
            else:
                pixels = pixels_of(picture, grey=grey)
                # FFmpeg stretches 10 to 14-bit samples to 16 bits; other containers give them as recorded.
                frame.pixels = pixels >> (16 - bit_depth) if bit_depth else pixels
        except (ValueError, FrameError) as error:
            frame.fault = reason_for(error)
        frames.append(frame)
    return frames
