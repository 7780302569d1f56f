"""Tells a camera's sloppy JPEG from a damaged one. The strict decoder refuses both, and lenient ones accept both.

Header faults that change no pixel are mended. Padding is harder, since bytes left over before a marker are also the
commonest sign of damage: a decoder that has lost step finishes early. So each stretch of coded pixels is decoded alone,
to see that it ends where its padding begins.
"""

import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import simplejpeg

from linelens.core.errors import FrameError
from linelens.frames.frame import check_size

_MARKER = re.compile(rb"\xff[^\0\xff]")
_SCAN_END = re.compile(rb"\xff[^\0\xff\xd0-\xd7]|\Z")
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = (0xC0, 0xC1), 0xC2, 0xC3
_SCAN, _INTERVAL, _JFIF, _EXIF, _ADOBE = 0xDA, 0xDD, 0xE0, 0xE1, 0xEE
ZERO_RUN = bytes(64)
_ZEROS_WITHIN = re.compile(rb"\0{64}[^\0\xff]")
_STANDARD_CODES = bytes.fromhex("10 0002010303020403050504040000017d 01020300")
"""The start of the standard's table for changes of brightness."""
_LONGEST_SIDE = 65500
_LOOKALIKE = 3
"""So many of the last coded bytes may happen to look like padding."""
_MOST_LITTER = 16
"""Bytes of any value that a camera may leave before its restart markers."""


class _Segment(NamedTuple):
    marker: int
    body: bytes
    coded: bytes = b""
    """The coded pixels that follow a scan's header."""

    def __bytes__(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.body) + 2) + self.body + self.coded


def mended(data: bytes) -> bytes | None:
    """The same picture in a file that a lenient decoder may be trusted with. None if it is damaged.

    Raises FrameError for a sound file of a kind that cannot be checked.
    """
    try:
        segments = list(_segments(data))
        (frame,) = (one for one in segments if one.marker in (*_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS))
        _check_supported(frame)
        segments = [_tidied(one, frame) for one in segments if _matters(one)]
        whole, one_scan = _joined(segments), [one.marker for one in segments].index(_SCAN) == len(segments) - 1
        if frame.marker in _SEQUENTIAL and one_scan and segments[-1].body[0] == frame.body[5]:
            coded = segments[-1].coded
            if not (has_standard_tables(whole[: -len(coded)]) and ZERO_RUN in coded):
                return whole if _trouble(whole) is None or _ends_at_padding(segments, frame) else None
            return whole if not _ZEROS_WITHIN.search(coded) and _ends_at_padding(segments, frame) else None
        if not data.startswith(_END, data.rfind(segments[-1].coded) + len(segments[-1].coded)):
            return None  # Only its end shows that a file of several scans has them all.
        # Such scans cannot be decoded alone, so the strict decoder must accept the file once the padding is gone.
        attempts = (_joined([_unpadded(one, kept) for one in segments]) for kept in range(_LOOKALIKE + 1))
        return next((one for one in attempts if _trouble(one) is None), None)
    except (ValueError, IndexError, ZeroDivisionError, struct.error):
        return None


def has_standard_tables(header: bytes) -> bool:
    """Most cameras use these. A ZERO_RUN then codes a pattern that no lens gives, so it is padding or lost data."""
    return _STANDARD_CODES in header or b"\xff\xc4" not in header


def _check_supported(frame: _Segment) -> None:
    check_size(*struct.unpack_from(">HH", frame.body, 1))
    if frame.marker == _LOSSLESS or frame.body[0] == 12:
        raise FrameError("the JPEG is 12-bit or lossless; save the image as PNG or TIFF")
    if frame.body[5] > 1 and frame.body[7] in (0x13, 0x14, 0x24, 0x31, 0x42):
        raise FrameError("the JPEG has a rare colour subsampling; save it with 4:2:0, 4:2:2 or 4:4:4, or as PNG")


def _segments(data: bytes) -> Iterator[_Segment]:
    """Stray bytes between segments are skipped."""
    at = len(_START)
    while (match := _MARKER.search(data, at)) and match[0] != _END:
        marker, at = match[0][1], match.end()
        if not 0xC0 <= marker <= 0xFE or 0xD0 <= marker <= 0xD8:
            raise ValueError("a marker out of place")
        end = at + max(2, int.from_bytes(data[at : at + 2]))
        after = next(_SCAN_END.finditer(data, end)).start() if marker == _SCAN else end
        yield _Segment(marker, data[at + 2 : end], data[end:after])
        at = after


def _matters(segment: _Segment) -> bool:
    """Of the notes that programs add, only these three bear on the picture."""
    notes = {_JFIF: b"JFIF\0", _EXIF: b"Exif\0", _ADOBE: b"Adobe"}
    return segment.marker < _JFIF or (segment.marker in notes and segment.body.startswith(notes[segment.marker]))


def _tidied(segment: _Segment, frame: _Segment) -> _Segment:
    """With the values that decoders assume where these fields are wrong."""
    marker, body, coded = segment
    if marker == _JFIF:
        body = body[:5] + b"\1" + body[6:]
    elif marker == _ADOBE and any(body[11:12]):
        body = body[:11] + (b"\2" if frame.body[5] == 4 else b"\1")
    elif marker == _SCAN and frame.marker in _SEQUENTIAL:
        body = body[:-3] + b"\0\x3f\0"
    return _Segment(marker, body, coded)


def _joined(segments: list[_Segment]) -> bytes:
    return b"".join([_START, *map(bytes, segments), _END])


def _trouble(data: bytes) -> str | None:
    """What the strict decoder objects to. An eighth of the size is enough for that, and faster."""
    try:
        simplejpeg.decode_jpeg(data, _plainest(data), min_height=1, min_width=1)
    except ValueError as error:
        return str(error)
    return None


def _plainest(data: bytes) -> str:
    return "CMYK" if simplejpeg.decode_jpeg_header(data)[2] in ("CMYK", "YCCK") else "GRAY"


def _padding_start(coded: bytes) -> int:
    """Padding is 0x00 and 0xFF in any order, or one other byte repeated."""
    rest = coded.rstrip(b"\0\xff")
    return len(rest.rstrip(rest[-1:]) if rest[-2:-1] == rest[-1:] else rest)


def _unpadded(segment: _Segment, kept: int) -> _Segment:
    pieces = _RESTART.split(segment.coded)
    for place, piece in enumerate(pieces):
        if place % 2:
            pieces[place] = b"\xff" + piece
        elif len(piece) - (end := _padding_start(piece)) > _LOOKALIKE:
            pieces[place] = piece[: end + kept]
    return segment._replace(coded=b"".join(pieces))


def _ends_at_padding(segments: list[_Segment], frame: _Segment) -> bool:
    """Whether each restart interval of a file of one scan holds its blocks, and then only padding."""
    height, width, channels = struct.unpack_from(">HHB", frame.body, 1)
    sampling = frame.body[7::3] if channels > 1 else b"\x11"
    unit_hw = 8 * max(one & 15 for one in sampling), 8 * max(one >> 4 for one in sampling)
    units = math.ceil(height / unit_hw[0]) * math.ceil(width / unit_hw[1])
    step = next((int.from_bytes(one.body) for one in segments[::-1] if one.marker == _INTERVAL), 0) or units
    counts = [min(step, units - first) for first in range(0, units, step)]
    pieces = _RESTART.split(segments[-1].coded)
    intervals, numbers = pieces[::2], b"".join(pieces[1::2])
    if len(intervals) == len(counts) + 1 and not _padding_start(intervals[-1]):
        intervals.pop()  # a restart marker after the last interval
    if len(intervals) != len(counts) or any(number != 0xD0 + place % 8 for place, number in enumerate(numbers)):
        return False
    headers = {count: _header_for(count, unit_hw, segments, frame) for count in set(counts)}

    def is_enough(count: int, coded: bytes) -> bool:
        return "extraneous" in (_trouble(headers[count] + coded + _END) or "extraneous")

    littered = 0
    for count, coded in zip(counts, intervals, strict=True):
        end = _padding_start(coded)
        if not is_enough(count, coded[: end + _LOOKALIKE]):
            return False
        if end and is_enough(count, coded[: end - 1]):
            if is_enough(count, coded[: max(0, end - 1 - _MOST_LITTER)]):
                return False
            littered += 1
    # Damage leaves bytes over in one interval or two. A camera does so all through the picture.
    return not littered or littered >= max(3, len(counts) / 3)


def _header_for(count: int, unit_hw: tuple[int, int], segments: list[_Segment], frame: _Segment) -> bytes:
    """The start of a file with the same tables, whose whole picture is `count` coded units."""
    fewest = math.ceil(count / (_LONGEST_SIDE // unit_hw[1]))
    rows = next(rows for rows in range(fewest, count + 1) if not count % rows)
    size = struct.pack(">HH", rows * unit_hw[0], count // rows * unit_hw[1])
    resized = frame._replace(body=frame.body[:1] + size + frame.body[5:])
    kept = [one._replace(coded=b"") for one in segments if one.marker not in (_INTERVAL, _EXIF)]
    return _joined([resized if one == frame else one for one in kept]).removesuffix(_END)
