"""Finds damage in MPEG program and transport streams, which state no length, and whose demuxers skip what is broken."""

import re
from pathlib import Path

import numpy as np

_PACK, _PROGRAM_END = 0xBA, 0xB9
_START_CODE = re.compile(rb"\0{2,22}\x01([\xb9-\xff])")
"""Video CDs put 20 zeros between packs."""
_TRANSPORT_BYTES = 188
_SYNC = 0x47


def program_damage(path: Path) -> int | None:
    """The place of the last sound packet before the chain of their lengths breaks; None if it ends with the file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        at = last = file.read(256).index(b"\0\0\x01\xba")
        ended = False
        while at < size:
            file.seek(at)
            head = file.read(40)
            if not (match := _START_CODE.match(head)):
                return None if ended else last
            code, body = match[1][0], head[match.end() :].ljust(10, b"\0")
            if ended := code == _PROGRAM_END:
                length = 0
            elif code == _PACK:
                length = 10 + (body[9] & 7) if body[0] >> 6 == 1 else 8  # MPEG-2, or MPEG-1
            else:
                length, last = 2 + int.from_bytes(body[:2]), at
            at += match.end() + length
    return None if at == size else last


def transport_damage(path: Path, track: int) -> int | None:
    """The place of the first packet that is out of step, marked as bad, cut short or after a gap in the `track`."""
    with path.open("rb") as file:
        prefix = 0 if file.read(2 * _TRANSPORT_BYTES + 1)[::_TRANSPORT_BYTES] == b"GGG" else 4
        step, at, counter = _TRANSPORT_BYTES + prefix, file.seek(0), None
        while block := file.read(step << 14):
            packets = np.frombuffer(block, np.uint8, len(block) // step * step).reshape(-1, step)
            sync, high, low, control, extra, flags = packets[:, prefix : prefix + 6].T.astype(np.int32)
            bad = (sync != _SYNC) | (high >= 0x80)
            own = np.flatnonzero(((high & 0x1F) << 8 | low == track) & (control & 0x10 > 0))
            if len(own):
                # Four bits count a track's packets. One may be repeated, and a flag may announce a jump.
                jumps = np.diff(control[own], prepend=control[own[0]] if counter is None else counter) & 15 > 1
                announced = (control & 0x20 > 0) & (extra > 0) & (flags >= 0x80)
                bad[own] |= jumps & ~announced[own]
                counter = control[own[-1]]
            if bad.any() or len(block) % step:
                return at + step * (int(bad.argmax()) - 1 if bad.any() else len(packets))
            at += len(block)
    return None
