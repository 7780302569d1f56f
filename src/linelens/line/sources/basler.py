"""A Basler camera through pypylon."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pypylon import genicam, pylon

from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.sources.base import SourceError
from linelens.line.sources.industrial import BUFFERS, WAIT_S, Grab, IndustrialCamera


class Basler(IndustrialCamera):
    errors = (genicam.GenericException,)

    def __init__(self, config: SourceConfig, view: View) -> None:
        super().__init__(config, view)
        self._camera: Any = None
        self._to_mono, self._to_rgb = pylon.ImageFormatConverter(), pylon.ImageFormatConverter()
        self._to_mono.OutputPixelFormat = pylon.PixelType_Mono16
        self._to_mono.OutputBitAlignment.Value = "LsbAligned"
        self._to_rgb.OutputPixelFormat = pylon.PixelType_RGB8packed
        self._to_rgb.InconvertibleEdgeHandling.Value = "Extend"  # or Bayer gets a black edge

    @contextmanager
    def grabbing(self) -> Iterator[None]:
        self._camera = camera = pylon.InstantCamera()
        try:
            camera.Attach(self._device())
            camera.Open()
            if self.config.features_file:
                pylon.FeaturePersistence.Load(str(self.config.features_file), camera.GetNodeMap(), True)
            self.configure()
            camera.MaxNumBuffer.Value = BUFFERS
            camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
            yield
        finally:
            camera.DestroyDevice()

    def can_set(self, feature: str) -> bool:
        try:
            return genicam.IsWritable(self._camera.GetNodeMap().GetNode(feature))
        except genicam.LogicalErrorException:  # how older releases say that there is none
            return False

    def set(self, feature: str, text: str) -> None:
        self._camera.GetNodeMap().GetNode(feature).FromString(text)

    def fire(self) -> None:
        self._camera.ExecuteSoftwareTrigger()

    def has_backlog(self) -> bool:
        return self._camera.NumReadyBuffers.Value > 0

    def grab(self) -> Grab | None:
        with self._camera.RetrieveResult(int(1000 * WAIT_S), pylon.TimeoutHandling_Return) as result:
            if not result.IsValid():
                return None
            if result.GrabSucceeded():
                return Grab(result.GetBlockID(), self._pixels(result))
            return Grab(result.GetBlockID(), fault=f"the grab failed: {result.GetErrorDescription()}")

    def check_link(self) -> None:
        if self._camera.IsCameraDeviceRemoved():
            raise SourceError("the camera was disconnected")

    def _device(self) -> Any:
        kind = self.config.address.partition(":")[0]
        factory = pylon.TlFactory.GetInstance()
        if kind == "basler-emulator":  # asking its transport alone sends no discovery broadcast
            os.environ.setdefault("PYLON_CAMEMU", "1")
            factory = factory.CreateTl("BaslerCamEmu")
        devices = factory.EnumerateDevices()
        return factory.CreateDevice(devices[self.choose([device.GetSerialNumber() for device in devices])])

    def _pixels(self, result: Any) -> np.ndarray:
        kind = result.GetPixelType()
        if (pylon.IsMonoImage(kind) and not pylon.IsPacked(kind)) or (self.keeps_mosaic and pylon.IsBayer(kind)):
            return result.GetArray()
        return (self._to_mono if pylon.IsMonoImage(kind) else self._to_rgb).Convert(result).GetArray()
