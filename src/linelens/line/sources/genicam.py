"""Any GenICam camera, through harvesters and its vendor's GenTL driver, a .cti file."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from genicam import genapi, gentl
from harvesters.core import DeviceInfo, Harvester
from harvesters.util import pfnc

from linelens.core.errors import FrameError
from linelens.frames.bayer import bayer_pattern, demosaic
from linelens.frames.colour import standard
from linelens.frames.view import View
from linelens.line.config import SourceConfig, require
from linelens.line.sources.base import SourceError
from linelens.line.sources.industrial import BUFFERS, WAIT_S, Grab, IndustrialCamera

logging.getLogger("harvesters").setLevel(logging.CRITICAL)  # it logs a traceback for what it then raises

_FORMAT = re.compile(r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed)?")
_SEARCH_MS = 500
_opening = threading.Lock()


def unpack(
    data: memoryview, name: str, size_hw: tuple[int, int], padding: int = 0, *, keep_mosaic: bool = False
) -> tuple[np.ndarray, int]:
    """A copy of a buffer's picture as (H, W) or RGB (H, W, 3), and its bit depth. `padding` is in bytes per row."""
    if not (match := _FORMAT.fullmatch(name)) or not (layout := pfnc.Dictionary.get_proxy(name)):
        raise FrameError(f"cannot read the pixel format {name}; set PixelFormat to a Mono, Bayer or RGB one")
    (height, width), colours = size_hw, match[1]
    bits = pfnc.dict_by_names[name] >> 16 & 0xFF  # a format's number holds the bits that a pixel occupies
    raw = np.frombuffer(data, np.uint8)
    if padding:
        row = -(-width * bits // 8)
        raw = raw[: height * (row + padding)].reshape(height, -1)[:, :row].ravel()
    pixels = layout.expand(raw[: height * width * bits // 8].copy()).reshape(height, width, -1)
    if colours.startswith("Bayer") and not keep_mosaic:
        pixels = demosaic(pixels[:, :, 0], bayer_pattern(colours))
    elif colours.startswith("BGR"):
        pixels = pixels[:, :, 2::-1]
    return np.ascontiguousarray(standard(pixels)), int(match[2])


@cache
def _harvester(cti: Path) -> Harvester:
    """A process can load a driver only once, so its cameras share it."""
    harvester = Harvester()
    harvester.add_file(str(cti))
    harvester.timeout_for_update = _SEARCH_MS
    return harvester


def _search(harvester: Harvester) -> list[DeviceInfo]:
    """List the cameras anew. Harvester's own way closes those that are open."""
    if not any(acquirer.is_valid() for acquirer in harvester.image_acquirers):
        harvester.update()
    else:
        harvester.device_info_list.clear()
        for interface in harvester._ifaces:
            interface.update_device_info_list(_SEARCH_MS)
            harvester.device_info_list.extend(
                DeviceInfo(module=info, parent=interface) for info in interface.device_info_list
            )
    return harvester.device_info_list


def _optional(buffer: Any, name: str, default: int | None) -> Any:
    """What GenTL does not oblige a driver to say about a buffer."""
    with suppress(gentl.GenericException):
        return getattr(buffer, name)
    return default


class Settings(SourceConfig):
    cti: Path | None = None
    """The vendor's driver."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.features_file, "`features_file` is for Basler cameras. Use `features`, or a user set.")
        if not (self.cti and self.cti.is_file()):
            folders = filter(None, os.environ.get("GENICAM_GENTL64_PATH", "").split(os.pathsep))
            found = ", ".join(str(path) for folder in folders for path in sorted(Path(folder).glob("*.cti")))
            missing = f"Cannot find {self.cti}. " if self.cti else ""
            installed = f" These are installed: {found}." if found else ""
            require(False, f"{missing}A GenICam camera needs `cti`, the path of its vendor's .cti file.{installed}")


class Genicam(IndustrialCamera):
    Settings = Settings
    errors = (genapi.GenericException, gentl.GenericException)

    def __init__(self, config: Any, view: View) -> None:
        super().__init__(config, view)
        self._cti: Path = config.cti.resolve()
        self._acquirer: Any = None
        self._link_checked = 0.0

    @property
    def _nodes(self) -> Any:
        return self._acquirer.remote_device.node_map

    @contextmanager
    def grabbing(self) -> Iterator[None]:
        with _opening:
            harvester = _harvester(self._cti)
            cameras = _search(harvester)
            if not harvester._ifaces:
                raise SourceError(f"the driver {self._cti.name} does not load, or finds no port for a camera")
            self._acquirer = harvester.create(self.choose([camera.serial_number for camera in cameras]))
        try:
            self.configure()
            fitting = int(self.config.queue_mb * 1e6 // self._nodes.PayloadSize.value)
            self._acquirer.num_buffers = max(min(BUFFERS, fitting), self._acquirer.min_num_buffers, 3)
            self._acquirer.start()
            yield
        finally:
            with _opening:
                self._close()

    def _close(self) -> None:
        try:
            self._acquirer.stop()
        except self.errors:  # an unplugged camera cannot be told to stop, and harvesters then leaves its stream open
            for stream in self._acquirer.data_streams:
                with suppress(*self.errors):
                    stream.stop_acquisition(gentl.ACQ_STOP_FLAGS_LIST.ACQ_STOP_FLAGS_KILL)
                with suppress(*self.errors):
                    stream.flush_buffer_queue(gentl.ACQ_QUEUE_TYPE_LIST.ACQ_QUEUE_ALL_DISCARD)
        self._acquirer.destroy()

    def can_set(self, feature: str) -> bool:
        return self._nodes.has_node(feature) and genapi.is_writable(self._nodes.get_node(feature))

    def set(self, feature: str, text: str) -> None:
        self._nodes.get_node(feature).from_string(text)

    def fire(self) -> None:
        self._nodes.get_node("TriggerSoftware").execute()

    def has_backlog(self) -> bool:
        return self._acquirer.data_streams[0].num_awaiting_delivery > 0

    def grab(self) -> Grab | None:
        give_up = time.perf_counter() + WAIT_S
        while not self.has_backlog():  # the driver's own wait keeps Python's lock, and so stops every other thread
            if time.perf_counter() > give_up:
                return None
            time.sleep(0.0005)
        buffer = self._acquirer.try_fetch(timeout=WAIT_S, is_raw=True)
        if buffer is None:  # harvesters discards an incomplete one
            return Grab(None, fault="the frame arrived incomplete")
        frame_id = _optional(buffer, "frame_id", None)
        try:
            return Grab(frame_id, *self._picture(buffer))
        except FrameError as error:
            raise SourceError(str(error)) from error
        except ValueError:
            return Grab(frame_id, fault="the frame's data do not fit its size and pixel format")
        finally:
            buffer.parent.queue_buffer(buffer)

    def _picture(self, buffer: Any) -> tuple[np.ndarray, int]:
        height = _optional(buffer, "delivered_image_height", 0) or buffer.height
        data = memoryview(buffer.raw_buffer)[_optional(buffer, "image_offset", 0) :]
        name = pfnc.dict_by_ints.get(buffer.pixel_format, f"number {buffer.pixel_format:#x}")
        return unpack(
            data, name, (height, buffer.width), _optional(buffer, "padding_x", 0), keep_mosaic=self.keeps_mosaic
        )

    def check_link(self) -> None:
        if (now := time.perf_counter()) - self._link_checked > 1:
            self._link_checked = now
            self._nodes.Width.get_value(False, True)  # past the cache, so that the camera has to answer
