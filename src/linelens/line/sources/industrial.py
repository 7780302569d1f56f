"""What industrial cameras share, whatever their driver: GenICam features, triggers and numbered frames."""

import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import numpy as np

from linelens.frames.frame import Frame
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.inspection import Shot
from linelens.line.sources.base import Source, SourceError

WAIT_S = 0.05
BUFFERS = 64
_LAST_GIGE_ID = 65535
_NO_ID = 2**64 - 1


class Grab(NamedTuple):
    """One frame as the driver gave it. It has pixels or a fault."""

    frame_id: int | None
    pixels: np.ndarray | None = None
    bit_depth: int | None = None
    fault: str = ""


def missing_between(last_id: int, frame_id: int) -> int:
    """How many frames were lost between two that came. A camera that numbers no frame gives 0 each time."""
    if frame_id >= last_id:
        return max(frame_id - last_id - 1, 0)
    if last_id <= _LAST_GIGE_ID:  # GigE Vision counts from 1 to 65,535, and starts again
        return _LAST_GIGE_ID - last_id + max(frame_id - 1, 0)
    return 1  # the count began anew, so some may be missing


def _brief(error: Exception) -> str:
    """GenICam's message without the source file and line that it appends."""
    return str(error).partition(" thrown ")[0].rsplit(" : ", 1)[0].rstrip(".")


class IndustrialCamera(Source):
    """Runs freely, or takes one frame per PLC trigger or per pulse on a wire. A subclass is a driver."""

    errors: tuple[type[Exception], ...]
    """What the driver raises."""

    def __init__(self, config: SourceConfig, view: View) -> None:
        super().__init__(config, view)
        self.streaming = not config.trigger
        self.keeps_mosaic = bool(config.bayer or view.bayer)
        """A model that was trained on raw Bayer frames gets them raw, so that they are treated as in training."""
        self._is_grabbing = False
        self._fired: float | None = None
        """The time of the software trigger whose frame has not come. No other is sent meanwhile."""
        self._firing = threading.Lock()

    @abstractmethod
    def grabbing(self) -> AbstractContextManager[None]:
        """Open the camera, `configure` it, and keep it taking frames."""

    @abstractmethod
    def can_set(self, feature: str) -> bool: ...

    @abstractmethod
    def set(self, feature: str, text: str) -> None: ...

    @abstractmethod
    def fire(self) -> None:
        """Send a software trigger."""

    @abstractmethod
    def has_backlog(self) -> bool:
        """Whether a frame is waiting in the driver."""

    @abstractmethod
    def grab(self) -> Grab | None:
        """The next frame, if one comes within WAIT_S."""

    @abstractmethod
    def check_link(self) -> None:
        """Raise if the camera is gone. One that waits for a trigger is silent either way."""

    def trigger(self) -> None:
        with self._firing:
            if self.config.trigger == "software" and self._is_grabbing and self._fired is None:
                self._fired = time.perf_counter()
                with suppress(*self.errors):  # `_check_silence` finds that the frame does not come
                    self.fire()

    def read(self, stop: threading.Event) -> None:
        try:
            with self.grabbing():
                self._fired, self._is_grabbing = None, True
                try:
                    self._deliver_frames(stop)
                finally:
                    with self._firing:  # a driver may crash on a trigger for a closed camera
                        self._is_grabbing = False
        except self.errors as error:
            raise SourceError(_brief(error)) from error

    def choose(self, serials: Sequence[str]) -> int:
        """The position of the camera that the address names, among those that the driver found."""
        prefix, _, wanted = self.config.address.partition(":")
        if wanted and wanted in serials:
            return serials.index(wanted)
        if not serials:
            raise SourceError("no camera was found")
        if wanted:
            raise SourceError(f"no such camera was found, only {', '.join(serials)}")
        if len(serials) > 1:
            raise SourceError(f"there are several cameras, so name one as {prefix}:SERIAL ({', '.join(serials)})")
        return 0

    def configure(self) -> None:
        """Set the trigger and the rate, then the user's own features. Cameras differ in which ones they have."""
        config = self.config
        self._set_if_present("AcquisitionMode", "Continuous")
        self._set_if_present("TriggerSelector", "FrameStart")
        if config.trigger:
            self._set_or_refuse("TriggerMode", "On")
            self._set_or_refuse("TriggerSource", "Software" if config.trigger == "software" else config.trigger)
        else:
            self._set_if_present("TriggerMode", "Off")
        if config.rate:
            self._set_if_present("AcquisitionFrameRateEnable", True)  # Basler's dart has none
            is_old = not self.can_set("AcquisitionFrameRate") and self.can_set("AcquisitionFrameRateAbs")  # ace GigE
            self._set_or_refuse("AcquisitionFrameRateAbs" if is_old else "AcquisitionFrameRate", config.rate)
        for feature, value in config.features.items():
            self._set_or_refuse(feature, value)

    def _set_if_present(self, feature: str, value: object) -> None:
        if self.can_set(feature):
            self._set_or_refuse(feature, value)

    def _set_or_refuse(self, feature: str, value: object) -> None:
        if not self.can_set(feature):
            raise SourceError(f"cannot set {feature} to {value}: the camera has no such feature, or has locked it")
        try:
            self.set(feature, str(int(value) if isinstance(value, bool) else value))
        except self.errors as error:
            raise SourceError(f"cannot set {feature} to {value}: {_brief(error)}") from error

    def _deliver_frames(self, stop: threading.Event) -> None:
        delay_s = self.config.delay_s(50 if self.streaming else 0)
        came = last_frame = time.perf_counter()
        last_id, count = None, 0
        while not stop.is_set():
            is_backlog = self.has_backlog()  # then the frame came at some time since the last one
            grab = self.grab()
            now = time.perf_counter()
            came = came if is_backlog else now
            if grab is None:
                self._check_silence(now - last_frame, now - delay_s)
                continue
            taken, self._fired, last_frame = self._fired or came - delay_s, None, now
            if grab.frame_id is not None and grab.frame_id != _NO_ID:
                if last_id is not None and (missing := missing_between(last_id, grab.frame_id)):
                    self.inbox.drop(missing, "the camera's frame numbers skip", taken)
                last_id = grab.frame_id
            elif last_id:
                last_id += 1  # a frame whose number was lost has used one all the same
            self.deliver(Shot(Frame(grab.pixels, self.name, count, fault=grab.fault, bit_depth=grab.bit_depth), taken))
            count += 1

    def _check_silence(self, silent_s: float, complete_until: float) -> None:
        self.check_link()
        if self._fired:
            silent_s = time.perf_counter() - self._fired
        if not (self.streaming or self._fired):
            self.idle(complete_until)
        elif silent_s > self.config.timeout_s:
            raise SourceError("the camera gives no frames")
