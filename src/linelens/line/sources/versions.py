"""Versions of a hot folder's files: how one is told from another, and remembered in the history."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LEAST_ZEROS, _MOST_ZEROS = 64, 1 << 16


class Stamp(NamedTuple):
    modified_ns: int
    size: int
    changed_ns: int

    @property
    def latest_ns(self) -> int:
        return max(self.modified_ns, self.changed_ns)


class Version(NamedTuple):
    """Contents count, since a camera may reuse a name, a size and, on some shares, a time."""

    stamp: Stamp
    digest: str
    is_faulty: bool = False

    @property
    def identity(self) -> tuple[int, str]:
        """What a move or a backup leaves as it is."""
        return self.stamp.modified_ns, self.digest

    @property
    def signature(self) -> str:
        """As the history stores it."""
        return f"{self.stamp.modified_ns} {self.stamp.size} {self.digest} {self.stamp.changed_ns}"


def from_signature(signature: str) -> Version:
    modified, size, digest, changed = signature.split(" ")
    return Version(Stamp(int(modified), int(size), int(changed)), digest)


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_mtime_ns, status.st_size, status.st_ctime_ns)


def digest_of(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return "unreadable"


def ends_in_zeros(path: Path, size: int) -> bool:
    """Whether a file's last hundredth is zeros, as when it was given its full length before its contents."""
    length = min(max(size // 100, _LEAST_ZEROS), _MOST_ZEROS)
    with suppress(OSError), path.open("rb") as file:
        file.seek(-length, os.SEEK_END)
        return file.read(length) == bytes(length)
    return False
