"""The one reader: from files and bytes to frames. Bad input becomes a fault frame, never an exception.

A file's content decides how it is decoded, not its name. Decoders are imported when first needed.
"""

import io
import os
import re
import stat
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from linelens.core.errors import FrameError
from linelens.core.files import StrPath
from linelens.core.threads import available_cores
from linelens.frames.files import (
    JPEG_STREAM_SUFFIXES,
    JPEG_SUFFIXES,
    MAX_DEPTH,
    STILL_SUFFIXES,
    find_files,
    find_names,
    suffix_of,
)
from linelens.frames.frame import BATCH_BYTES, Frame, Load, Span, batched, fault_span, reason_for
from linelens.frames.jpeg import decode_jpeg
from linelens.frames.stills import decode_picture

__all__ = [
    "file_batches",
    "file_spans",
    "find_files",
    "frame_batches",
    "is_sequence",
    "read_frames",
    "read_still",
    "still_batches",
]

MAX_STILL_BYTES = 4 << 30
_SIGNATURES = re.compile(
    rb"(?P<dicom>.{128}DICM|[\x02\x08]\0[\0-\x16]\0(?:UL|OB|CS|UI|.\0\0\0))"
    rb"|(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<bmp>BM.{12}[\x0c-\x7c]\0\0\0)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<pnm>P[1-6]\s)|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<npy>\x93NUMPY)"
    rb"|(?P<heif>....ftyp(?:hei|mif1|avif))|(?P<avi>RIFF....AVI)|(?P<mov>....(?:ftyp|moov|mdat|wide|free|skip))"
    rb"|(?P<matroska>\x1a\x45\xdf\xa3)|(?P<cine>CI\x2c\0)"
    # Recorders put a header of their own before a program stream, and camcorders 4 bytes before each transport packet.
    rb"|(?P<mpeg>.{0,64}\0\0\x01\xba)|(?P<mpegts>(?:G[\0-\x7f].{186}){2}G|(?:....G[\0-\x7f].{186}){2}....G)"
    # Bare H.264, H.265 and MPEG video, FLV, WMV, MXF and Dahua's DAV, in which lost frames would not show.
    rb"|(?P<unchecked>\0?\0\0\x01[\x09\x27\x40\x46\x47\x67\xb0\xb3]|FLV\x01|\x30\x26\xb2\x75|\x06\x0e\x2b\x34|DHAV|DAHUA)",
    re.DOTALL,
)
_DEMUXERS = ("avi", "mov", "matroska", "cine", "mpeg", "mpegts")
_PHOTRON_SUFFIXES = (".mraw", ".cih", ".cihx")
_HEAD_BYTES = 400
_READ_AT_ONCE = 1 << 20
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_UNSUPPORTED = "the file is not an image or video in a supported format; save it as PNG, TIFF, JPEG, AVI or MP4"
_NOT_A_STILL = "the file is a video or a stack of frames, not one image; read it with stream() or linelens predict"


def _kind(head: bytes, file: str) -> str:
    if (suffix := suffix_of(file)) in _PHOTRON_SUFFIXES:
        return "photron"
    match = _SIGNATURES.match(head)
    if suffix in JPEG_STREAM_SUFFIXES and match and match.lastgroup == "jpeg":  # it would pass on its first frame
        raise FrameError("the file is Motion JPEG without a container; save it as AVI: ffmpeg -i FILE -c copy NEW.avi")
    if match and match.lastgroup == "unchecked":
        raise FrameError("the video is in a format that is not read; convert it: ffmpeg -i FILE -c:v ffv1 -an NEW.mkv")
    if match and match.lastgroup and match.lastgroup != "heif":
        return match.lastgroup
    raise FrameError(_UNSUPPORTED if head else "the file is empty")


def _size(file: str) -> int:
    status = os.stat(file)  # noqa: PTH116 - building a Path would take longer
    if stat.S_ISDIR(status.st_mode):
        os.scandir(file).close()  # raises the reason why a search could not enter it
        deep = f", and a search goes only {MAX_DEPTH} folders deep" if file.count(os.sep) >= MAX_DEPTH else ""
        raise FrameError(f"the path is a folder, not a file{deep}")
    if not stat.S_ISREG(status.st_mode):
        raise FrameError("the path is a pipe or a device, not a file")
    return status.st_size


def _read(file: str, most: int) -> bytes:
    """The start of a file, in the fewest system calls: each lets another thread take the GIL, which is slow."""
    descriptor = os.open(file, _READ_ONLY)
    try:
        return os.read(descriptor, most)
    finally:
        os.close(descriptor)


def _decode(source: str | bytes, grey: bool, size: int) -> Frame:
    if isinstance(source, str):
        file, size = source, size or _size(source)
        data = _read(file, min(size + 1, _READ_AT_ONCE))  # one byte more shows if the file has grown
    else:
        file, data = "", source
    kind = _kind(data, file)
    if kind == "photron" or kind in _DEMUXERS:
        if suffix_of(file) in STILL_SUFFIXES:
            raise FrameError("the file is a video with the name of an image; correct its extension")
        raise FrameError(_NOT_A_STILL)
    if _is_stack(kind, source):
        raise FrameError(_NOT_A_STILL)
    if size > MAX_STILL_BYTES:
        raise FrameError(f"the file has {size:,} bytes; the limit for one image is {MAX_STILL_BYTES >> 30} GiB")
    if file and len(data) != size:
        data = Path(file).read_bytes()
    if kind == "jpeg":
        return Frame(decode_jpeg(data, grey), file)
    if kind == "tiff":
        from linelens.frames.tiff import decode_tiff

        return Frame(decode_tiff(data, grey), file)
    if kind == "npy":
        from linelens.frames.stacks import decode_npy

        return Frame(decode_npy(io.BytesIO(data), grey), file)
    if kind == "dicom":
        from linelens.frames.dicom import decode_dicom

        return replace(decode_dicom(data, grey), file=file)
    return Frame(decode_picture(kind, data, grey), file)


def _is_stack(kind: str, source: str | bytes) -> bool:
    if kind == "tiff":
        from linelens.frames.tiff import is_tiff_stack

        return is_tiff_stack(source)
    if kind == "npy":
        from linelens.frames.stacks import is_npy_stack

        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream:
            return is_npy_stack(stream)
    if kind == "dicom":
        from linelens.frames.dicom import is_dicom_stack

        return is_dicom_stack(source)
    return False


def _still(source: str | bytes, grey: bool, size: int = 0) -> Frame:
    """`size` is that of the file, where it is already known."""
    file = source if isinstance(source, str) else ""
    try:
        return _decode(source, grey, size)
    except Exception as error:  # noqa: BLE001 - on damaged input, decoders raise errors of every type
        return Frame(None, file, fault=reason_for(error))


def read_still(source: StrPath | bytes | bytearray | memoryview, *, grey: bool) -> Frame:
    """Decode one image from a path or from the bytes of a file. With `grey`, colour is reduced to (H, W)."""
    return _still(bytes(source) if isinstance(source, bytes | bytearray | memoryview) else os.fspath(source), grey)


def _sequence_kind(file: str) -> str | None:
    """None for a still, and for a file too damaged to tell: reading it as a still then names the fault."""
    if suffix_of(file) in STILL_SUFFIXES:
        return None
    try:
        kind = _kind(_read(file, min(_size(file), _HEAD_BYTES)), file)
        return kind if kind == "photron" or kind in _DEMUXERS or _is_stack(kind, file) else None
    except Exception:  # noqa: BLE001
        return None


def is_sequence(path: StrPath) -> bool:
    """Whether the file is a video or a stack of frames."""
    return _sequence_kind(os.fspath(path)) is not None


def _sequence_spans(file: str, kind: str, grey: bool, threads: int) -> Iterator[Span]:
    if kind == "tiff":
        from linelens.frames.tiff import tiff_spans

        return tiff_spans(file, grey)
    if kind == "npy":
        from linelens.frames.stacks import npy_spans

        return npy_spans(file, grey)
    if kind == "dicom":
        from linelens.frames.dicom import dicom_spans

        return dicom_spans(file, grey)
    if kind == "photron":
        from linelens.frames.photron import photron_spans

        return photron_spans(file, grey)
    from linelens.frames.video import video_spans

    return video_spans(file, kind, grey, threads)


def _load_or_fault(file: str, span: Span) -> list[Frame]:
    try:
        return span.load()
    except Exception as error:  # noqa: BLE001
        return fault_span(file, span.indices, reason_for(error)).load()


def file_spans(path: StrPath, *, grey: bool, threads: int | None = None) -> Iterator[Span]:
    """Any one file as spans of frames from 0, without gaps. A damaged or short file ends with one fault frame."""
    file = os.fspath(path)
    kind = _sequence_kind(file)
    if kind is None:
        yield Span(range(1), lambda: [_still(file, grey)])
        return
    count = 0
    try:
        for span in _sequence_spans(file, kind, grey, threads or available_cores()):
            count = span.indices.stop
            yield Span(span.indices, partial(_load_or_fault, file, span))
        if not count:
            raise FrameError("the file holds no frames")
    except Exception as error:  # noqa: BLE001
        yield fault_span(file, range(count, count + 1), reason_for(error))


def read_frames(path: StrPath, *, grey: bool) -> Iterator[Frame]:
    """Every frame of one image, video or stack. A damaged or short file ends with a fault frame."""
    for span in file_spans(path, grey=grey):
        yield from span.load()


def _load_stills(files: Sequence[tuple[str, int]], grey: bool) -> list[Frame]:
    return [_still(file, grey, size) for file, size in files]


def _weigh(file: str) -> tuple[tuple[str, int], int]:
    """A still's name with its size, and a cheap estimate of the memory that it will take once decoded."""
    suffix = suffix_of(file)
    try:
        size = _size(file)
        if suffix == ".png":
            width, height = struct.unpack_from(">II", _read(file, _HEAD_BYTES), 16)
            return (file, size), 2 * width * height
    except (OSError, FrameError, struct.error):
        return (file, 0), 0
    return (file, size), 16 * size if suffix in JPEG_SUFFIXES else max(size, BATCH_BYTES // 4)


def _keep_batch_memory() -> None:
    """Freeing one large block teaches glibc to keep that much for reuse.

    Otherwise it returns each batch's memory to the system, and faulting it in again costs as much as a small network.
    """
    np.empty(12 * BATCH_BYTES, np.uint8)


def still_batches(paths: Iterable[StrPath], *, grey: bool) -> Iterator[Load]:
    """Loads that give exactly one frame for each path."""
    _keep_batch_memory()
    for files in batched(_weigh(os.fspath(path)) for path in paths):
        yield partial(_load_stills, files, grey)


def frame_batches(paths: Iterable[StrPath], *, grey: bool, threads: int | None = None) -> Iterator[Load]:
    """Every frame of files and folders, in order, as loads to be called on worker threads.

    A load is bounded in frames and bytes. `threads` bounds a compressed video's own decoder.
    """
    return file_batches(find_names(paths), grey=grey, threads=threads)


def file_batches(files: Iterable[str], *, grey: bool, threads: int | None) -> Iterator[Load]:
    """`frame_batches` of files that have been found already. One that is missing, or is a folder, gives a fault."""
    for sequences, run in groupby(files, is_sequence):
        if sequences:
            _keep_batch_memory()
            yield from (span.load for file in run for span in file_spans(file, grey=grey, threads=threads))
        else:
            yield from still_batches(run, grey=grey)
