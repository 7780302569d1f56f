"""Strict decoding of one picture from the bytes of a PNG, BMP, WebP or PGM file."""

import io
import logging
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from linelens.core.errors import FrameError
from linelens.frames.colour import standard, upright, without_alpha
from linelens.frames.frame import check_size
from linelens.frames.opencv import opencv

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

_ORIENTATION = 0x0112
_BAD_EXIF = (SyntaxError, ValueError, struct.error)
_ANIMATION = "the image is an animation; save it as a video or as single images"
_MOST_PADDING = 3
"""Bytes after a BMP's row, which some writers leave off the last."""

# libpng remarks on harmless things, such as colour profiles; damage is an exception.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def decode_picture(kind: str, data: bytes, grey: bool) -> np.ndarray:
    """Decode a `png`, `bmp`, `webp` or `pnm` file."""
    if kind == "png":
        return standard(_decode_png(data), grey=grey)
    picture = open_picture(kind, data)
    check_size(picture.height, picture.width)
    if getattr(picture, "is_animated", False):
        raise FrameError(_ANIMATION)
    if kind == "pnm":
        return standard(_decode_pnm(data), grey=grey)
    if kind == "bmp":
        _check_rows(picture, len(data))
    pixels = np.asarray(picture if picture.mode in ("L", "RGB", "RGBA") else picture.convert("RGB"))
    return standard(upright(pixels, orientation_of(picture)), grey=grey)


def open_picture(kind: str, data: bytes) -> "ImageFile":
    """Read the header. `Image.open` would apply Pillow's size limit, which is lower than ours and global."""
    from PIL import BmpImagePlugin, JpegImagePlugin, PpmImagePlugin, WebPImagePlugin

    readers: dict[str, Callable[[io.BytesIO], ImageFile]] = {
        "bmp": BmpImagePlugin.BmpImageFile,
        "jpeg": JpegImagePlugin.JpegImageFile,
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
    with suppress(*_BAD_EXIF):
        return picture.getexif().get(_ORIENTATION)
    return None


def exif_orientation(block: bytes) -> object:
    """`orientation_of` a picture with this EXIF block."""
    from PIL.Image import Exif

    with suppress(*_BAD_EXIF):
        exif = Exif()
        exif.load(block)
        return exif.get(_ORIENTATION)
    return None


def _decode_png(data: bytes) -> np.ndarray:
    """Pillow would skip the checksums, paint missing rows black, cut 16-bit colour to 8 bits and refuse bad notes."""
    from imagecodecs import png_decode

    check_size(*struct.unpack_from(">II", data, 16)[::-1])
    at, orientation = 8, None
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"acTL" and int.from_bytes(data[at + 8 : at + 12]) > 1:
            raise FrameError(_ANIMATION)
        if name == b"eXIf":
            orientation = exif_orientation(data[at + 8 : at + 8 + length])
        at = len(data) if name == b"IEND" else at + 12 + length
    return upright(without_alpha(png_decode(data)), orientation)


def _decode_pnm(data: bytes) -> np.ndarray:
    """Pillow would stretch a 12-bit PGM to 16 bits. OpenCV keeps the recorded values."""
    cv2 = opencv()
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixel data is incomplete")
    return pixels[:, :, 2::-1] if pixels.ndim == 3 else pixels
