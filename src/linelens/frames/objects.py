"""Frames from what a Python program holds: arrays, PIL images, open files, and collections of these."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from linelens.core.errors import FrameError
from linelens.frames.colour import standard, upright
from linelens.frames.files import find_names
from linelens.frames.frame import BATCH_BYTES, Frame, Load, batched, reason_for
from linelens.frames.sources import file_batches, frame_batches, read_still, still_batches
from linelens.frames.stills import orientation_of

Image = Any
"""A path, the bytes of an image file, an open file, a PIL image, or an (H, W) or (H, W, 3) array."""
_ENCODED = (bytes, bytearray, memoryview)
_NONE = "there is no image, only None, as from a file or camera that OpenCV could not read"
_PIL_MODES = ("L", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
"""Those whose array needs no conversion."""


def _is_path(image: Image) -> bool:
    return isinstance(image, str | os.PathLike)


def _is_pil(image: Image) -> bool:
    pillow = sys.modules.get("PIL.Image")  # if it is not loaded, nobody holds one of its images
    return pillow is not None and isinstance(image, pillow.Image)


def is_collection(images: Image, *, grey: bool) -> bool:
    """Whether this is a list, an iterator or a stack of images, and not one image."""
    if isinstance(images, (str, Mapping, *_ENCODED)) or hasattr(images, "read"):
        return False
    shape = getattr(images, "shape", None)
    if shape is None:
        return isinstance(images, Iterable)
    if len(shape) == 1:  # such as a pandas column of paths
        return getattr(images.dtype, "kind", "") in ("O", "U", "T")
    # To a colour model, three grey frames are far less likely than one picture with its channels first.
    return len(shape) == 4 or (len(shape) == 3 and shape[2] > 4 and (grey or shape[0] != 3))


def read_image(image: Image, *, grey: bool, bgr: bool = False) -> Frame:
    """One image as a frame, or as a fault. `bgr` says that colour arrays are in OpenCV's order."""
    if isinstance(image, np.ndarray):
        return Frame(_rgb(image) if bgr else np.asarray(image))
    if isinstance(image, Frame):
        return image
    if _is_path(image) or isinstance(image, _ENCODED):
        return read_still(image, grey=grey)
    frame = Frame(None)
    try:
        if _is_pil(image):
            frame.file = os.fsdecode(getattr(image, "filename", ""))
            frame.pixels = _from_pil(image)
        elif hasattr(image, "read") and isinstance(data := image.read(), _ENCODED):
            return read_still(data, grey=grey)
        elif hasattr(image, "__array__"):
            return read_image(_as_array(image), grey=grey, bgr=bgr)
        else:
            kinds = "a path, the bytes of an image file, a PIL image or an array"
            frame.fault = _NONE if image is None else f"expected {kinds}, not {type(image).__name__}"
    except Exception as error:  # noqa: BLE001 - Pillow decodes only now
        frame.fault = reason_for(error)
    return frame


def _as_array(image: Image) -> np.ndarray:
    try:
        return np.asarray(image)
    except (TypeError, RuntimeError) as error:  # such as a tensor on a GPU
        raise FrameError(f"the {type(image).__name__} cannot be made an array: {error}") from error


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(pixels[:, :, 2::-1] if pixels.ndim == 3 and pixels.shape[2] in (3, 4) else pixels)


def _from_pil(image: Image) -> np.ndarray:
    pixels = np.asarray(image if image.mode in _PIL_MODES else image.convert("RGB"))
    return standard(upright(pixels, orientation_of(image)))


def _held(images: Iterable[tuple[int, Image]], grey: bool, bgr: bool, copy: bool) -> Iterator[tuple[Any, int]]:
    """Each image with its weight. Only files' bytes wait to be decoded: other objects may change once we move on."""
    for index, image in images:
        if isinstance(image, _ENCODED):
            yield (index, bytes(image)), 16 * len(image)
            continue
        frame = read_image(image, grey=grey, bgr=bgr)
        if copy and frame.pixels is not None:
            frame.pixels = frame.pixels.copy()
        yield (index, frame), BATCH_BYTES if frame.pixels is None else frame.pixels.nbytes


def _load(held: list[tuple[int, Frame | bytes]], grey: bool) -> list[Frame]:
    frames = [read_image(image, grey=grey) for _, image in held]
    for (index, _), frame in zip(held, frames, strict=True):
        frame.index = frame.index if frame.file else index
    return frames


def image_batches(images: Image, *, grey: bool, bgr: bool, threads: int, search: bool) -> Iterator[Load]:
    """Loads for one image or a collection, in order. Images without a file are numbered by their place in it.

    With `search`, a path gives every frame of its folder or video; without, exactly one frame.
    """
    images = images if is_collection(images, grey=grey) else [images]
    if search and isinstance(images, list | tuple) and all(map(_is_path, images)):
        return frame_batches(images, grey=grey, threads=threads)  # which refuses a missing path at once
    return _mixed_batches(images, grey, bgr, threads, search)


def _mixed_batches(images: Iterable[Image], grey: bool, bgr: bool, threads: int, search: bool) -> Iterator[Load]:
    # A camera's generator may fill one buffer again and again, while earlier frames still wait for a thread.
    copy = not isinstance(images, list | tuple | np.ndarray)
    for are_paths, run in groupby(enumerate(images), lambda item: _is_path(item[1])):
        if not are_paths:
            yield from (partial(_load, held, grey) for held in batched(_held(run, grey, bgr, copy)))
        elif search:
            files = (file for _, path in run for file in find_names([path]))
            yield from file_batches(files, grey=grey, threads=threads)
        else:
            yield from still_batches((path for _, path in run), grey=grey)
