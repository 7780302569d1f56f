"""Strict decoding of JPEG files and Motion JPEG frames."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import simplejpeg

from linelens.frames.colour import standard, upright
from linelens.frames.frame import check_size
from linelens.frames.sloppy_jpeg import ZERO_RUN, has_standard_tables, mended
from linelens.frames.stills import exif_orientation, open_picture

_SEGMENTS = frozenset(range(0xC0, 0xFF)) - frozenset(range(0xD0, 0xDA))
"""The markers that state their length."""
_START_OF_SCAN = 0xDA


class _Layout(NamedTuple):
    colours: str
    orientation: object
    has_standard_tables: bool


def decode_jpeg(data: bytes, grey: bool) -> np.ndarray:
    """Unlike OpenCV and Pillow, this refuses damaged data instead of painting over it."""
    try:
        return _decode_jpeg(data, grey, strict=True)
    except (ValueError, KeyError):
        if sound := mended(data):
            return _decode_jpeg(sound, grey, strict=False)
        raise


def _decode_jpeg(data: bytes, grey: bool, strict: bool) -> np.ndarray:
    colours, orientation, standard_tables = _layout(header := _header(data))
    if strict and standard_tables and data.find(ZERO_RUN, len(header), data.rfind(b"\xff\xd9")) > 0:
        raise ValueError("part of its pixel data is zeros")
    if colours == "Gray" or (grey and colours == "YCbCr"):
        pixels = simplejpeg.decode_jpeg(data, "GRAY", strict=strict)[:, :, 0]
    elif colours in ("CMYK", "YCCK"):
        simplejpeg.decode_jpeg(data, "CMYK", strict=strict)
        # Only Pillow knows whether the inks are stored inverted.
        pixels = standard(np.asarray(open_picture("jpeg", data).convert("RGB")), grey=grey)
    else:
        pixels = standard(simplejpeg.decode_jpeg(data, "RGB", strict=strict), grey=grey)
    return upright(pixels, orientation) if orientation else pixels


def _header(data: bytes) -> bytes:
    """All that comes before the coded pixels, or the whole file if it is laid out in an unusual way."""
    at, last = 2, len(data) - 4
    while at <= last and data[at] == 0xFF and (marker := data[at + 1]) in _SEGMENTS:
        at += 2 + (data[at + 2] << 8 | data[at + 3])
        if marker == _START_OF_SCAN:
            return data[:at]
    return data


@lru_cache(maxsize=2)
def _layout(header: bytes) -> _Layout:
    """Cached, since a camera writes the same header on every frame."""
    height, width, colours, _ = simplejpeg.decode_jpeg_header(header)
    check_size(height, width)
    exif = header.partition(b"Exif\0\0")[2][: 1 << 16]
    return _Layout(colours, exif_orientation(exif) if exif else None, has_standard_tables(header))
