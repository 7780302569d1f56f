"""Strict decoding of one picture from the bytes of a JPEG, PNG, BMP, WebP or PGM file."""

import io
import logging
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from linelens.core.errors import FrameError
from linelens.frames.colour import standard, upright, without_alpha
from linelens.frames.frame import check_size
from linelens.frames.opencv import opencv

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

_ORIENTATION = 0x0112
_SEGMENTS = frozenset(range(0xC0, 0xFF)) - frozenset(range(0xD0, 0xDA))
"""The JPEG markers that state their length."""
_START_OF_SCAN = 0xDA
_MOST_PADDING = 3
"""Bytes after a BMP's row, which some writers leave off the last."""

# libpng remarks on harmless things, such as colour profiles; damage is an exception.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def decode_jpeg(data: bytes, grey: bool) -> np.ndarray:
    """Unlike OpenCV and Pillow, simplejpeg refuses damaged data instead of painting over it."""
    colours, orientation = _jpeg_layout(_jpeg_header(data))
    if colours == "Gray" or (grey and colours == "YCbCr"):
        pixels = simplejpeg.decode_jpeg(data, "GRAY")[:, :, 0]
    elif colours in ("CMYK", "YCCK"):
        simplejpeg.decode_jpeg(data, "CMYK")
        # Only Pillow knows whether the inks are stored inverted.
        pixels = standard(np.asarray(_open("jpeg", data).convert("RGB")), grey=grey)
    else:
        pixels = standard(simplejpeg.decode_jpeg(data, "RGB"), grey=grey)
    return upright(pixels, orientation) if orientation else pixels


def _jpeg_header(data: bytes) -> bytes:
    """All that comes before the coded pixels, or the whole file if it is laid out in an unusual way."""
    at, last = 2, len(data) - 4
    while at <= last and data[at] == 0xFF and (marker := data[at + 1]) in _SEGMENTS:
        at += 2 + (data[at + 2] << 8 | data[at + 3])
        if marker == _START_OF_SCAN:
            return data[:at]
    return data


@lru_cache(maxsize=2)
def _jpeg_layout(header: bytes) -> tuple[str, object]:
    """The colour space and the EXIF orientation. Cached, since a camera writes the same header on every frame."""
    height, width, colours, _ = simplejpeg.decode_jpeg_header(header)
    check_size(height, width)
    return colours, orientation_of(_open("jpeg", header)) if b"Exif\0\0" in header else None


def decode_picture(kind: str, data: bytes, grey: bool) -> np.ndarray:
    """Decode a `png`, `bmp`, `webp` or `pnm` file."""
    picture = _open(kind, data)
    check_size(picture.height, picture.width)
    if getattr(picture, "is_animated", False):
        raise FrameError("the image is an animation; save it as a video or as single images")
    if kind == "png":
        return standard(upright(_decode_png(data), orientation_of(picture) if b"eXIf" in data else 1), grey=grey)
    if kind == "pnm":
        return standard(_decode_pnm(data), grey=grey)
    if kind == "bmp":
        _check_rows(picture, len(data))
    pixels = np.asarray(picture if picture.mode in ("L", "RGB", "RGBA") else picture.convert("RGB"))
    return standard(upright(pixels, orientation_of(picture)), grey=grey)


def _open(kind: str, data: bytes) -> "ImageFile":
    """Read the header. `Image.open` would apply Pillow's size limit, which is lower than ours and global."""
    from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, WebPImagePlugin

    readers: dict[str, Callable[[io.BytesIO], ImageFile]] = {
        "bmp": BmpImagePlugin.BmpImageFile,
        "jpeg": JpegImagePlugin.JpegImageFile,
        "png": PngImagePlugin.PngImageFile,
        "pnm": PpmImagePlugin.PpmImageFile,
        "webp": WebPImagePlugin.WebPImageFile,
    }
    return readers[kind](io.BytesIO(data))


def _check_rows(bitmap: "ImageFile", size: int) -> None:
    """Pillow paints missing rows black once any code in the process has set its LOAD_TRUNCATED_IMAGES."""
    codec, _, offset, layout = bitmap.tile[0]
    if codec == "raw" and isinstance(layout, tuple) and offset + layout[1] * bitmap.height - size > _MOST_PADDING:
        raise ValueError("its pixel data is incomplete")


def orientation_of(picture: "Image") -> object:
    """The EXIF orientation. As in a viewer, EXIF data that cannot be read is ignored."""
    try:
        return picture.getexif().get(_ORIENTATION)
    except (SyntaxError, ValueError, struct.error):
        return None


def _decode_png(data: bytes) -> np.ndarray:
    """Pillow would skip the checksums, paint missing rows black and cut 16-bit colour to 8 bits."""
    from imagecodecs import png_decode

    return without_alpha(png_decode(data))


def _decode_pnm(data: bytes) -> np.ndarray:
    """Pillow would stretch a 12-bit PGM to 16 bits. OpenCV keeps the recorded values."""
    cv2 = opencv()
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixel data is incomplete")
    return pixels[:, :, 2::-1] if pixels.ndim == 3 else pixels
