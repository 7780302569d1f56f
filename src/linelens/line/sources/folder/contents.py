"""Reads a file that a camera may still be writing, and tells whether its picture is whole."""

import hashlib
import io
import os
import sys
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linelens.frames.files import JPEG_SUFFIXES, STILL_SUFFIXES, suffix_of
from linelens.frames.frame import Frame, reason_for
from linelens.frames.sources import is_sequence, read_frames, read_still
from linelens.line.config import SourceConfig
from linelens.line.sources.folder.versions import Checksums, Stamp, Version, peek

_SELF_CHECKING = JPEG_SUFFIXES | {".png"}
_DECODED_FROM_BYTES = STILL_SUFFIXES | {".tif", ".tiff"}
_MOST_BYTES = 512 << 20
_LEAST_ZEROS, _MOST_ZEROS = 64, 1 << 16
_UNFILLED = (
    "the file ends in zeros, as one that is not yet filled does; "
    "if the pictures have a pure black edge, set allow_black_edge"
)
_MIXED = (
    "one end of the picture is still that of the last one under this name, as in a file that is half overwritten; "
    "give each picture a new name or, if that end never changes, set allow_repeats"
)


class Contents(NamedTuple):
    version: Version
    still: Frame | None = None
    """None for a video, whose frames are read one by one."""
    data: bytes = b""


def checks_itself(path: str) -> bool:
    """Whether decoding proves the file complete. A half-filled BMP of the right length decodes without complaint."""
    return suffix_of(path) in _SELF_CHECKING


def is_video(path: str, stamp: Stamp) -> bool:
    """Or anything else that is too long to be read at each change."""
    return stamp.is_file and (stamp.size > _MOST_BYTES or is_sequence(path))


def read_contents(path: str, stamp: Stamp, before: Version | None, config: SourceConfig, *, grey: bool) -> Contents:
    """A picture that may not be whole has a fault. `before` is what the file held last."""
    if not stamp.is_file:
        return Contents(Version(stamp, "unreadable"), next(read_frames(path, grey=grey)))
    try:
        with _open_shared(path) as file:
            if is_video(path, stamp):
                return Contents(Version(stamp, hashlib.file_digest(file, "sha256").hexdigest()[:32]))
            data = file.read()
    except OSError as error:
        return Contents(Version(stamp, "unreadable"), Frame(None, path, fault=reason_for(error)))
    version = Version(stamp, hashlib.sha256(data).hexdigest()[:32])
    if not checks_itself(path) and not config.allow_black_edge and ends_in_zeros(data):
        return Contents(version, Frame(None, path, fault=_UNFILLED))
    frame = replace(read_still(data if suffix_of(path) in _DECODED_FROM_BYTES else path, grey=grey), file=path)
    if frame.pixels is not None and not checks_itself(path):
        version = version._replace(checksums=_checksums(frame.pixels))
        if before and not config.allow_repeats and _is_mixed(version, before):
            return Contents(version, Frame(None, path, fault=_MIXED))
    return Contents(version, frame, data)


def ends_in_zeros(data: bytes) -> bool:
    """Whether the last hundredth is zeros, as when a file was given its full length before its contents."""
    return data.endswith(bytes(min(max(len(data) // 100, _LEAST_ZEROS), _MOST_ZEROS)))


def is_unchanged(path: str, stamp: Stamp) -> bool:
    with suppress(OSError):
        return peek(path) == stamp or Stamp.of(os.stat(path)) == stamp  # noqa: PTH116
    return stamp.size < 0 or not stamp.is_file


def _checksums(pixels: np.ndarray) -> Checksums:
    step = max(pixels.shape[1] // 64, 1)
    differs = pixels[:, 1::step] != pixels[:, :-1:step]
    noisy = np.flatnonzero(differs.reshape(len(pixels), -1).sum(1) > differs[0].size / 4)
    first, last = (noisy[0], noisy[-1]) if noisy.size else (0, len(pixels) - 1)
    parts = pixels[first], pixels[last], pixels[first : last + 1], pixels
    return Checksums(*(zlib.crc32(np.ascontiguousarray(part).data) for part in parts))


def _is_mixed(version: Version, before: Version) -> bool:
    """A sensor's noise never repeats. So a picture that keeps part of the old one's is made of two."""
    new, old = version.checksums, before.checksums
    in_place = version.stamp.size == before.stamp.size and before.stamp.inode in (0, version.stamp.inode)
    if not (in_place and new and old) or new == old:
        return False
    return new.between == old.between or (new.top == old.top) != (new.bottom == old.bottom)


def _open_shared(path: str) -> io.BufferedReader:
    """Open for reading. On Windows, Python's own `open` would keep the camera from renaming or deleting the file."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        share_all = 7  # FILE_SHARE_READ, _WRITE and _DELETE
        handle = _winapi.CreateFile(path, _winapi.GENERIC_READ, share_all, 0, _winapi.OPEN_EXISTING, 0, 0)
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")  # in case it has become a pipe
