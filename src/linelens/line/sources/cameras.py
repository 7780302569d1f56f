"""RTSP and USB cameras, which run freely and do not number their frames."""

import errno
import math
import threading
import time
from abc import abstractmethod

import av
import numpy as np

from linelens.core.errors import FrameError
from linelens.frames.frame import Frame
from linelens.frames.opencv import opencv
from linelens.frames.video import pixels_of
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.inbox import Shot
from linelens.line.sources.base import Source, SourceError

_DRIFT = 0.001
"""The most by which a camera's clock is taken to run slow."""


class _Camera(Source):
    def __init__(self, config: SourceConfig, view: View) -> None:
        super().__init__(config, view)
        self._previous: np.ndarray | None = None
        self._fresh = 0.0
        self._count = 0

    def take(self, pixels: np.ndarray, taken: float) -> None:
        """A sensor's noise never repeats, so a repeated picture is an old one, and is not judged again."""
        now = time.perf_counter()
        if not self.config.allow_repeats and self._previous is not None and np.array_equal(pixels, self._previous):
            if now - self._fresh > self.config.timeout_s:
                self._fresh = now
                raise SourceError("its picture is frozen")
            return
        self._previous, self._fresh = pixels, now
        self.deliver(Shot(Frame(pixels, self.name, self._count), taken))
        self._count += 1


class NetworkCamera(_Camera):
    """A stream that FFmpeg reads."""

    demuxer: str
    options: tuple[tuple[str, str], ...]
    connecting = 0.0
    """When the present connection was asked for."""

    @abstractmethod
    def play(self, stream: av.container.InputContainer, stop: threading.Event) -> None: ...

    def read(self, stop: threading.Event) -> None:
        config, self.connecting = self.config, time.perf_counter()
        scheme, rest = config.address.split(":", 1)
        try:
            with av.open(
                f"{scheme.lower()}:{rest}",
                format=self.demuxer,
                options={"fpsprobesize": "0", **dict(self.options)},
                timeout=config.timeout_s,
                metadata_errors="ignore",  # cameras give their names in Latin-1
            ) as stream:
                if not stream.streams.video:
                    raise SourceError("it offers no video")
                self.play(stream, stop)
        except av.ExitError:
            raise SourceError("it does not answer") from None
        except (av.FFmpegError, OSError) as error:
            if isinstance(error, av.InvalidDataError | av.EOFError) or error.errno == errno.EIO:
                raise SourceError("what it sends is not a video stream, is damaged or breaks off") from None
            raise SourceError(error.strerror or "it does not answer") from None  # the whole error names the URL
        except FrameError as error:
            raise SourceError(str(error)) from None
        if not stop.is_set():
            raise SourceError("the stream ended")


class Rtsp(NetworkCamera):
    demuxer = "rtsp"
    options = (("rtsp_transport", "tcp"), ("allowed_media_types", "video"))

    def play(self, stream: av.container.InputContainer, stop: threading.Event) -> None:
        video = stream.streams.video[0]
        video.codec_context.options = {"err_detect": "explode"}
        has_keyframe, offset, before = False, math.inf, time.perf_counter()
        for packet in stream.demux(video):
            has_keyframe = has_keyframe or packet.is_keyframe
            for picture in packet.decode() if has_keyframe else ():
                now = time.perf_counter()
                if picture.is_corrupt:
                    raise SourceError("a frame arrived damaged")
                taken = -math.inf
                if picture.time is not None:
                    # The frame that came soonest after its time stamp ties the camera's clock to ours.
                    offset, before = min(offset + _DRIFT * (now - before), now - picture.time), now
                    if now - (taken := picture.time + offset) > self.config.timeout_s:
                        raise SourceError(f"its frames are {now - taken:.1f} s late")
                self.take(pixels_of(picture, grey=self.grey), taken - self.config.delay_s(200))
            if stop.is_set():
                return


class Usb(_Camera):
    def read(self, stop: threading.Event) -> None:
        address, cv2 = self.config.address, opencv()
        camera = cv2.VideoCapture(int(address[4:]) if address.startswith("usb:") else address)
        try:
            if not camera.isOpened():
                raise SourceError("no such camera, or another program has it")
            camera.set(cv2.CAP_PROP_BUFFERSIZE, 1)
            if size_hw := self.view.source_hw:
                camera.set(cv2.CAP_PROP_FRAME_HEIGHT, size_hw[0])
                camera.set(cv2.CAP_PROP_FRAME_WIDTH, size_hw[1])
            if self.config.rate:
                camera.set(cv2.CAP_PROP_FPS, self.config.rate)
            while not stop.is_set():
                has_frame, pixels = camera.read()
                if not has_frame:
                    raise SourceError("the camera stopped giving frames")
                self.take(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), time.perf_counter() - self.config.delay_s(200))
        finally:
            camera.release()
