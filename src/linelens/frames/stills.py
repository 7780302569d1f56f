"""Strict decoding of one picture from the bytes of a JPEG, PNG, BMP, WebP or PGM file."""

import io
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from linelens.core.errors import FrameError
from linelens.frames.colour import standard, upright
from linelens.frames.frame import check_size
from linelens.frames.opencv import opencv

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_ORIENTATION = 0x0112
_PNG_DEPTH_AT = 24
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I;16")


def decode_jpeg(data: bytes, grey: bool) -> np.ndarray:
    """Unlike OpenCV and Pillow, simplejpeg refuses damaged data instead of painting over it."""
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    check_size(height, width)
    if colours == "Gray" or (grey and colours == "YCbCr"):
        pixels = simplejpeg.decode_jpeg(data, "GRAY")[:, :, 0]
    elif colours in ("CMYK", "YCCK"):
        simplejpeg.decode_jpeg(data, "CMYK")
        # Only Pillow knows whether the inks are stored inverted.
        pixels = standard(np.asarray(_open("jpeg", data).convert("RGB")), grey=grey)
    else:
        pixels = standard(simplejpeg.decode_jpeg(data, "RGB"), grey=grey)
    return upright(pixels, _orientation(_open("jpeg", data))) if b"Exif\0\0" in data else pixels


def decode_picture(kind: str, data: bytes, grey: bool) -> np.ndarray:
    """Decode a `png`, `bmp`, `webp` or `pnm` file."""
    picture = _open(kind, data)
    check_size(picture.height, picture.width)
    if getattr(picture, "is_animated", False):
        raise FrameError("the image is an animation; save it as a video or as single images")
    if kind == "png":
        _open(kind, data).verify()  # Decoding alone skips the checksums of the pixel data.
    if kind == "pnm" or (kind == "png" and data[_PNG_DEPTH_AT] == 16 and picture.mode != "I;16"):
        pixels = _decode_deep(data)
    elif picture.mode in _PLAIN_MODES:
        pixels = np.asarray(picture)
    else:
        pixels = np.asarray(picture.convert("L" if picture.mode == "1" else "RGBA"))
    return standard(pixels if kind == "pnm" else upright(pixels, _orientation(picture)), grey=grey)


def _open(kind: str, data: bytes) -> "ImageFile":
    """Read the header. `Image.open` would apply Pillow's size limit, which is lower than ours and global."""
    from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, WebPImagePlugin

    readers = {
        "bmp": BmpImagePlugin.BmpImageFile,
        "jpeg": JpegImagePlugin.JpegImageFile,
        "png": PngImagePlugin.PngImageFile,
        "pnm": PpmImagePlugin.PpmImageFile,
        "webp": WebPImagePlugin.WebPImageFile,
    }
    return readers[kind](io.BytesIO(data))


def _orientation(picture: "ImageFile") -> object:
    return picture.getexif().get(_ORIENTATION)


def _decode_deep(data: bytes) -> np.ndarray:
    """Pillow would cut 16-bit colour to 8 bits, and stretch a 12-bit PGM. OpenCV keeps the recorded values."""
    cv2 = opencv()
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixel data is incomplete")
    return pixels[:, :, 2::-1] if pixels.ndim == 3 else pixels
