"""Video containers, read strictly through PyAV: AVI, MP4, MOV, MKV, MPEG streams and Phantom cine."""

from collections.abc import Iterator
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import cast

import av
import numpy as np
import simplejpeg
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream

from linelens.core.errors import FrameError
from linelens.frames.avi import raw_avi_spans
from linelens.frames.colour import standard, upright
from linelens.frames.frame import MAX_PIXELS, Frame, Span, batch_length, reason_for
from linelens.frames.jpeg import decode_jpeg
from linelens.frames.opencv import opencv
from linelens.frames.packets import DAMAGED, sound_packets

_STRICT = {"err_detect": "crccheck+bitstream+buffer+explode", "max_pixels": str(MAX_PIXELS)}
_PLANAR_YUV = {f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (411, 420, 422, 440, 444)} | {"nv12", "nv21"}
_BT601 = (2, 5, 6)
"""FFmpeg's colour spaces whose luma is our grey: unspecified, BT.470BG and SMPTE 170M."""
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}
"""A video's anticlockwise rotation, as an EXIF orientation."""

Timed = tuple[av.VideoFrame | av.Packet, float | None]


def pixels_of(frame: av.VideoFrame, *, grey: bool) -> np.ndarray:
    """A decoded frame as upright (H, W) or RGB (H, W, 3) pixels of its own depth, with black at 0."""
    name = frame.format.name
    if name == "gray":
        pixels = _plane(frame, 0)
    elif name in _PLANAR_YUV and ((grey and frame.colorspace in _BT601) or _is_colourless(frame)):
        pixels = _plane(frame, 0)
        if not _is_full_range(frame):
            pixels = _studio_to_full(pixels)
    else:
        pixels = standard(_converted(frame), grey=grey)
    return upright(pixels, _ORIENTATIONS.get(frame.rotation % 360))


def _plane(frame: av.VideoFrame, number: int) -> np.ndarray:
    plane = frame.planes[number]
    width = plane.width * (2 if number and frame.format.name.startswith("nv") else 1)
    if plane.line_size < 0:  # Stored bottom-up, which a buffer cannot express.
        return frame.to_ndarray()
    return np.ndarray((plane.height, width), np.uint8, cast(memoryview, plane), 0, (plane.line_size, 1))


def _is_colourless(frame: av.VideoFrame) -> bool:
    planes = (_plane(frame, number) for number in range(1, len(frame.planes)))
    return all(plane.min() == 128 == plane.max() for plane in planes)


def _is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")


def _studio_to_full(luma: np.ndarray) -> np.ndarray:
    """Stretch 16..235 to 0..255, rounded and clipped. Twice as fast as a look-up table."""
    return opencv().addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)


def _converted(frame: av.VideoFrame) -> np.ndarray:
    layout = frame.format
    bits = max(component.bits for component in layout.components)
    if layout.name == "pal8":
        indices, palette_argb = frame.to_ndarray()
        if (palette_argb[:, 2:] == palette_argb[:, 1:2]).all():
            return opencv().LUT(indices, palette_argb[:, 1].copy())
        return palette_argb[:, 1:].take(indices, axis=0)
    if layout.name.startswith("gray"):
        return frame.to_ndarray()
    if layout.is_bayer:
        bits = layout.bits_per_pixel
    rgb: np.ndarray = frame.to_ndarray(
        format="rgb24" if bits <= 8 else "rgb48le",
        src_colorspace=Colorspace.ITU709 if frame.colorspace == 1 else None,
        src_color_range=ColorRange.JPEG if _is_full_range(frame) else None,
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    return rgb >> (16 - bits) if 8 < bits < 16 else rgb


def _open(file: str, demuxer: str) -> InputContainer:
    # Naming the demuxer rules out playlists and scripts, which could open other files or addresses.
    options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
    opening = partial(av.open, f"file:{Path(file).absolute()}", "r", format=demuxer, metadata_errors="ignore")
    video = opening(options=options)
    if demuxer.startswith("mpeg") and not any(stream.codec_context and stream.width for stream in video.streams.video):
        video.close()  # These state the frame size only at a key frame, which may be a long way in.
        return opening(options=options | {"analyzeduration": str(120 * av.time_base), "probesize": str(200 << 20)})
    return video


def video_spans(file: str, demuxer: str, grey: bool, threads: int) -> Iterator[Span]:
    """The frames of a video. Raises after the last sound frame if it is damaged or ends early."""
    with _open(file, demuxer) as video:
        stream = video.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise FrameError("the file holds no video in a known codec")
        if not 0 < stream.height * stream.width <= MAX_PIXELS:  # FFmpeg reports a size that it refuses as 0.
            raise FrameError(
                f"the video's frame size is damaged, or over the limit of {MAX_PIXELS // 10**6} megapixels"
            )
        direct = raw_avi_spans(file, stream) if demuxer == "avi" else None
        yield from direct or _decoded_spans(file, video, stream, grey, threads)


def _decoded_spans(file: str, video: InputContainer, stream: VideoStream, grey: bool, threads: int) -> Iterator[Span]:
    decoder = stream.codec_context
    decoder.options = dict(_STRICT)
    decoder.thread_type = "AUTO"
    decoder.thread_count = min(threads + 1, 16) if threads > 1 else 1
    stretched = decoder.name == "rawvideo" and (decoder.pix_fmt or "").endswith("16le")
    bits = decoder.bits_per_coded_sample if stretched else 0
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
    decoder = stream.codec_context
    packed: bool | None = None
    clock = _Clock(stream)
    packets = sound_packets(video, stream)
    if decoder.name != "h264":  # whose decoder waits by itself, and can also start without a key frame
        # A recorder starts when it is told to. What comes before its first key frame cannot be decoded.
        packets = dropwhile(lambda packet: not packet.is_keyframe, packets)
    for packet in packets:
        if packed is None:
            packed = decoder.name == "mjpeg" and _is_whole_jpeg(packet, stream)
        pictures: list[av.VideoFrame] | list[av.Packet]
        pictures = ([packet] if packet.size else []) if packed else decoder.decode(packet)
        for picture in pictures:
            if picture.is_corrupt:
                raise FrameError(DAMAGED)
            yield picture, clock.time_s(picture.pts)


class _Clock:
    """Seconds since the first frame. One without a usable stamp, as in a program stream, follows at the usual rate."""

    def __init__(self, stream: VideoStream) -> None:
        rate = stream.guessed_rate or stream.average_rate
        self._tick_s, self._step_s = float(stream.time_base or 0), float(1 / rate) if rate else 0.0
        self._origin: tuple[int, float] | None = None
        self._last_s: float | None = None

    def time_s(self, stamp: int | None) -> float | None:
        now_s = 0.0 if self._last_s is None else self._last_s + self._step_s
        if stamp is not None and self._tick_s:
            self._origin = self._origin or (stamp, now_s)
            stamped_s = round((stamp - self._origin[0]) * self._tick_s + self._origin[1], 9)
            now_s = stamped_s if self._last_s is None or stamped_s > self._last_s else now_s
        elif not self._step_s:
            return None
        self._last_s = round(now_s, 9)
        return self._last_s


def _is_whole_jpeg(packet: av.Packet, stream: VideoStream) -> bool:
    """False for interlaced Motion JPEG, whose packets hold two half-height pictures."""
    try:
        return simplejpeg.decode_jpeg_header(bytes(packet))[0] == stream.height
    except ValueError:
        return True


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
