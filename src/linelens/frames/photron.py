"""Photron recordings: raw frames in an `.mraw` file, described by a `.cihx` (XML) or `.cih` (text) file beside it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linelens.core.errors import FrameError
from linelens.frames.frame import Span
from linelens.frames.stacks import RawStack

HEADER_SUFFIXES = (".cihx", ".cih")
_HEADER_BYTES = 16 << 20
_FIELDS = {
    "Image Width": "imageDataInfo/resolution/width",
    "Image Height": "imageDataInfo/resolution/height",
    "Color Type": "imageDataInfo/colorInfo/type",
    "Color Bit": "imageDataInfo/colorInfo/bit",
    "EffectiveBit Depth": "imageDataInfo/effectiveBit/depth",
    "EffectiveBit Side": "imageDataInfo/effectiveBit/side",
    "Total Frame": "frameInfo/totalFrame",
    "Save Step": "frameInfo/skipFrame",
    "Record Rate(fps)": "recordInfo/recordRate",
}
"""Each field's name in a `.cih` file, and its place in a `.cihx` file."""


@dataclass
class _Recording(RawStack):
    stored_bits: int = 16
    padding_bits: int = 0
    """Unused bits below the recorded ones."""

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape) * self.stored_bits // 8

    def unpack(self, block: np.ndarray) -> np.ndarray:
        if self.stored_bits == 12:
            first, middle, last = block.reshape(-1, 3).T.astype(np.uint16, order="C")
            samples = np.stack([first << 4 | middle >> 4, (middle & 15) << 8 | last], axis=1)
        else:
            samples = block.view(self.dtype)
        return samples >> self.padding_bits if self.padding_bits else samples


def photron_spans(file: str, grey: bool) -> Iterator[Span]:
    """The frames of a recording, named by either of its two files."""
    path = Path(file)
    header = path if path.suffix.lower() in HEADER_SUFFIXES else _beside(path, HEADER_SUFFIXES)
    fields = _read_header(header)

    def number(name: str, default: float | None = None) -> float:
        text = fields.get(name, "")
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text) and float(text) >= 1:
            return float(text)
        if default is None:
            raise FrameError(f"{header.name} is damaged or not a Photron header: it has no valid {name!r}")
        return default

    shape: tuple[int, ...] = (int(number("Image Height")), int(number("Image Width")))
    bits = int(number("Color Bit"))
    if fields.get("Color Type", "").lower() == "color":
        shape, bits = (*shape, 3), bits // 3
    depth = min(int(number("EffectiveBit Depth", bits)), bits)
    if bits not in (8, 12, 16) or math.prod(shape) * bits % 8:
        raise FrameError(f"{header.name} states {bits}-bit samples; 8, 12 and 16 bits are supported")
    rate = number("Record Rate(fps)", 0)
    return _Recording(
        file,
        offset=0,
        count=int(number("Total Frame")),
        shape=shape,
        dtype=np.dtype("u1" if bits == 8 else "<u2"),
        interval_s=number("Save Step", 1) / rate if rate else None,
        bit_depth=depth,
        data_file=str(_beside(path, (".mraw",))) if path == header else "",
        stored_bits=bits,
        padding_bits=bits - depth if fields.get("EffectiveBit Side", "").lower() == "higher" else 0,
    ).spans(grey)


def _beside(path: Path, suffixes: tuple[str, ...]) -> Path:
    for suffix in suffixes:
        for partner in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
            if partner.is_file():
                return partner
    raise FrameError(f"a Photron recording needs its {' or '.join(suffixes)} file beside it, under the same name")


def _read_header(path: Path) -> dict[str, str]:
    with path.open("rb") as stream:
        # The fields are ASCII; a .cihx file starts with binary data, and comments come in any code page.
        text = stream.read(_HEADER_BYTES).decode("ascii", "ignore")
    if "<cih>" not in text:
        lines = (line.partition(":") for line in text.splitlines())
        return {name.strip(): value.strip() for name, _, value in lines}
    fields = {}
    for name, place in _FIELDS.items():
        inside = text
        for tag in place.split("/"):
            inside = inside.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
        fields[name] = inside.strip()
    return fields
