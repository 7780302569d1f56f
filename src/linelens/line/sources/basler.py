"""A Basler camera through pypylon: free-running, triggered by the handshake, or triggered by a wire."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np
from pypylon import genicam, pylon

from linelens.frames.frame import Frame
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.inbox import Shot
from linelens.line.sources.base import Source, SourceError

_WAIT_MS = 50
_BUFFERS = 64


def _brief(error: Exception) -> str:
    """pylon's message without the source file and line that it appends."""
    return str(error).split(" : ")[0].rstrip(".")


class Basler(Source):
    def __init__(self, config: SourceConfig, view: View) -> None:
        super().__init__(config, view)
        self.streaming = not config.trigger
        self._camera: Any = None
        self._fired: float | None = None
        """The time of the software trigger whose frame has not come. No other is sent meanwhile."""
        self._to_mono, self._to_rgb = pylon.ImageFormatConverter(), pylon.ImageFormatConverter()
        self._to_mono.OutputPixelFormat = pylon.PixelType_Mono16
        self._to_mono.OutputBitAlignment.Value = "LsbAligned"
        self._to_rgb.OutputPixelFormat = pylon.PixelType_RGB8packed
        self._to_rgb.InconvertibleEdgeHandling.Value = "Extend"  # or Bayer gets a black edge

    def trigger(self) -> None:
        if self.config.trigger == "software" and self._fired is None and (camera := self._camera) is not None:
            self._fired = time.perf_counter()
            with suppress(genicam.GenericException):  # `_grab` finds that the frame does not come
                camera.ExecuteSoftwareTrigger()

    def read(self, stop: threading.Event) -> None:
        camera = pylon.InstantCamera()
        try:
            camera.Attach(self._device())
            camera.Open()
            self._configure(camera)
            camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
            self._fired = None
            self._camera = camera
            self._grab(camera, stop)
        except genicam.GenericException as error:
            raise SourceError(_brief(error)) from error
        finally:
            self._camera = None
            camera.DestroyDevice()

    def _device(self) -> Any:
        kind, _, serial = self.config.address.partition(":")
        factory = pylon.TlFactory.GetInstance()
        if kind == "basler-emulator":  # asking its transport alone sends no discovery broadcast
            os.environ.setdefault("PYLON_CAMEMU", "1")
            factory = factory.CreateTl("BaslerCamEmu")
        found = [device for device in factory.EnumerateDevices() if serial in ("", device.GetSerialNumber())]
        if len(found) > 1:
            serials = ", ".join(device.GetSerialNumber() for device in found)
            raise SourceError(f"there are several cameras, so name one as basler:SERIAL ({serials})")
        if not found:
            raise SourceError("no such camera was found")
        return factory.CreateDevice(found[0])

    def _configure(self, camera: Any) -> None:
        config, nodes = self.config, camera.GetNodeMap()
        if config.features_file:
            pylon.FeaturePersistence.Load(str(config.features_file), nodes, True)
        features: dict[str, Any] = {"TriggerSelector": "FrameStart", "TriggerMode": "On" if config.trigger else "Off"}
        if config.trigger:
            features["TriggerSource"] = "Software" if config.trigger == "software" else config.trigger
        if config.rate:
            features |= {"AcquisitionFrameRateEnable": True, "AcquisitionFrameRate": config.rate}
        for name, value in [*features.items(), *config.features.items()]:
            try:
                nodes.GetNode(name).FromString(str(int(value) if isinstance(value, bool) else value))
            except (genicam.GenericException, AttributeError) as error:
                raise SourceError(f"cannot set {name} to {value}: {_brief(error)}") from error
        camera.MaxNumBuffer.Value = _BUFFERS

    def _grab(self, camera: Any, stop: threading.Event) -> None:
        delay_s = self.config.delay_s(50 if self.streaming else 0)
        came = last_frame = time.perf_counter()
        last_block, count = None, 0
        while not stop.is_set():
            is_backlog = camera.NumReadyBuffers.Value > 0  # then the frame came at some time since the last one
            with camera.RetrieveResult(_WAIT_MS, pylon.TimeoutHandling_Return) as grab:
                now = time.perf_counter()
                came = came if is_backlog else now
                if not grab.IsValid():
                    self._check_silence(camera, now - last_frame, now - delay_s)
                    continue
                taken, self._fired = self._fired or came - delay_s, None
                block = grab.GetBlockID()
                if last_block is not None and 1 < block - last_block < 2**32:
                    self.inbox.drop(block - last_block - 1, "the camera's frame numbers skip", taken)
                last_block, last_frame = block, now
                if grab.GrabSucceeded():
                    frame = Frame(self._pixels(grab), self.name, count)
                else:
                    frame = Frame(None, self.name, count, fault=f"the grab failed: {grab.GetErrorDescription()}")
            self.deliver(Shot(frame, taken))
            count += 1

    def _check_silence(self, camera: Any, silent_s: float, complete_until: float) -> None:
        if camera.IsCameraDeviceRemoved():
            raise SourceError("the camera was disconnected")
        if self._fired:
            silent_s = time.perf_counter() - self._fired
        if not (self.streaming or self._fired):
            self.idle(complete_until)
        elif silent_s > self.config.timeout_s:
            raise SourceError("the camera gives no frames")

    def _pixels(self, grab: Any) -> np.ndarray:
        """Unpacked mono formats as they are; everything else, Bayer included, through pylon's converter."""
        kind = grab.GetPixelType()
        if pylon.IsMonoImage(kind) and not pylon.IsPacked(kind):
            return grab.GetArray()
        return (self._to_mono if pylon.IsMonoImage(kind) else self._to_rgb).Convert(grab).GetArray()
