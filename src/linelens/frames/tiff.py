"""TIFF files of one page or many."""

import io
import json
import logging
import math
import struct
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from linelens.core.errors import FrameError
from linelens.frames.colour import standard, upright, without_alpha
from linelens.frames.frame import Frame, Span, batch_length, check_size, cut_short, reason_for
from linelens.frames.stacks import RawStack

# What tifffile only logs is checked below, and reported as a fault.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_tiff_stack(source: str | bytes) -> bool:
    with _open(source) as tiff:
        return _stated_count(tiff) > 1 or len(list(islice(_pictures(tiff), 2))) > 1


def decode_tiff(data: bytes, grey: bool) -> np.ndarray:
    """The first page."""
    with _open(data) as tiff:
        return _pixels(next(_pictures(tiff)), grey)


def tiff_spans(file: str, grey: bool) -> Iterator[Span]:
    with _open(file) as tiff:
        stated, found = _stated_count(tiff), 0
        interval_s = (tiff.imagej_metadata or {}).get("finterval")
        first = tiff.pages.first
        if stated > 1 and first.is_final and len(tiff.pages) == 1:
            # ImageJ describes only the first page of a stack over 4 GB, and so does tifffile if told to.
            dtype = np.dtype(first.dtype).newbyteorder(tiff.byteorder)
            shown = partial(_as_shown, first)
            stack = RawStack(file, first.dataoffsets[0], stated, first.shape, dtype, interval_s, as_shown=shown)
            yield from stack.spans(grey)
            return
        frames: list[Frame] = []
        try:
            for page in _pictures(tiff):
                frames.append(_frame(page, grey, Frame(None, file, found, interval_s and found * interval_s)))
                found += 1
                if len(frames) >= batch_length(page.nbytes):
                    yield Span(range(found - len(frames), found), frames.copy)
                    frames = []
            failure = cut_short(found, stated) if found < stated else None
        except Exception as error:  # noqa: BLE001 - raised below, after the pages before the damage
            failure = FrameError(reason_for(error))
        if frames:
            yield Span(range(found - len(frames), found), frames.copy)
        if failure:
            raise failure


def _open(source: str | bytes) -> TiffFile:
    # OME metadata can name other files, and is never followed.
    return TiffFile(io.BytesIO(source) if isinstance(source, bytes) else source, is_ome=False)


def _stated_count(tiff: TiffFile) -> int:
    first = tiff.pages.first
    if '"truncated": true' in (shaped := first.shaped_description or ""):
        return math.prod(json.loads(shaped)["shape"]) // first.size
    return int((tiff.imagej_metadata or {}).get("images", 0))


def _pictures(tiff: TiffFile) -> Iterator[TiffPage]:
    """The pages, without thumbnails. Raises if their chain breaks off, where tifffile would just stop."""
    seen: set[int] = set()
    for page in tiff.pages:
        if page.offset in seen:
            raise ValueError("its pages form a loop")
        seen.add(page.offset)
        if isinstance(page, TiffPage) and not (page.is_reduced or page.is_mask):
            yield page
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if not seen or struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0]:
        raise ValueError("a page is missing")


def _frame(page: TiffPage, grey: bool, frame: Frame) -> Frame:
    try:
        frame.pixels = _pixels(page, grey)
    except Exception as error:  # noqa: BLE001 - each codec has its own errors
        frame.fault = reason_for(error)
    return frame


def _pixels(page: TiffPage, grey: bool) -> np.ndarray:
    check_size(page.imagelength, page.imagewidth)
    if page.is_tiled:
        check_size(page.tilelength * page.tiledepth, page.tilewidth)
    if page.samplesperpixel > 5 or page.imagedepth > 1:
        raise FrameError(f"expected a grey or colour TIFF page, not one of shape {page.shape}")
    plain = page.compression == COMPRESSION.NONE and not page.is_tiled and page.bitspersample in (8, 16, 32)
    if plain and len(page.dataoffsets) == 1:
        page.databytecounts = (page.nbytes,)  # which some cameras leave at zero, or overstate
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    size = page.parent.filehandle.size
    if len(pieces) < np.prod(page.chunked) or not all(start and 0 < count <= size - start for start, count in pieces):
        raise ValueError("part of its pixel data is missing")
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    return standard(_as_shown(page, pixels), grey=grey)


def _as_shown(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    return upright(_colours(page, without_alpha(pixels)), page.tags.valueof("Orientation"))


def _inverted(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    """A page in which white is zero, with black at zero."""
    if pixels.dtype.kind in "ub":
        return ~pixels if pixels.dtype == bool else (1 << page.bitspersample) - 1 - pixels
    raise FrameError(
        f"the TIFF has {pixels.dtype.name} pixels with white at zero, which leaves open what value is black; "
        "save it with black at zero, or with unsigned 8 or 16-bit pixels"
    )


def _colours(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    """Grey levels or RGB, from however the page stores them."""
    meaning = page.photometric
    if meaning == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[pixels.astype(np.intp)]
    top = (1 << page.bitspersample) - 1
    if meaning == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags:
        pixels = _inverted(page, pixels)
    elif meaning == PHOTOMETRIC.SEPARATED:
        paper = 1 - pixels / np.float32(top)
        return (paper[:, :, :3] * paper[:, :, 3:4] * top).round().astype(pixels.dtype)
    elif meaning > PHOTOMETRIC.RGB and (meaning, page.compression) != (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG):
        raise FrameError(f"TIFF colour space {int(meaning)} is not supported; save the image as grey or RGB")
    return pixels.astype(np.uint8) * np.uint8(255 // top) if top < 255 else pixels
