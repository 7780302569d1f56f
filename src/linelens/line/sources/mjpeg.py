"""Motion JPEG over HTTP: an endless reply of JPEG files, with neither numbers nor time stamps."""

import statistics
import threading
import time
from collections import deque

import av

from linelens.frames.jpeg import decode_jpeg
from linelens.line.sources.base import SourceError
from linelens.line.sources.cameras import NetworkCamera

_NO_WAIT_S = 0.001


class Mjpeg(NetworkCamera):
    demuxer = "mpjpeg"
    # The password goes to the named camera alone: not to a proxy, to a redirect's target or to an impostor.
    options = (("probesize", "32"), ("http_proxy", ""), ("max_redirects", "0"), ("tls_verify", "1"))

    def play(self, stream: av.container.InputContainer, stop: threading.Event) -> None:
        waits: deque[float] = deque(maxlen=25)
        asked = caught_up = self.connecting
        for packet in stream.demux(stream.streams.video[0]):
            if stop.is_set() or not packet.size:
                return
            now = time.perf_counter()
            waits.append(now - asked)
            # A frame that hardly had to be waited for was held up on the way. It may be as old as the hold-up.
            if waits[-1] > max(statistics.median(waits) / 2, _NO_WAIT_S):
                caught_up = asked
            if now - caught_up > self.config.timeout_s:
                raise SourceError(f"its frames are {now - caught_up:.1f} s late")
            try:
                pixels = decode_jpeg(bytes(packet), self.grey)
            except ValueError as error:
                raise SourceError("a frame arrived damaged") from error
            self.take(pixels, caught_up - self.config.delay_s(200))
            asked = time.perf_counter()
