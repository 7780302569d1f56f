"""Versions of a hot folder's files: how one is told from another, and remembered in the history."""

import ctypes
import os
import stat
import struct
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import quote

from linelens.line.history.store import History, StorageError

_MOVE_MEMORY_S = 60.0
_TICKS_TO_1970 = 116_444_736_000_000_000


@dataclass(frozen=True, slots=True)
class Stamp:
    modified_ns: int
    size: int
    changed_ns: int
    """When its contents, name or rights last changed. On Windows, when it was made."""
    inode: int = field(default=0, compare=False)
    """0 where it is not known."""
    is_file: bool = field(default=True, compare=False)

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_mtime_ns, status.st_size, status.st_ctime_ns, status.st_ino, stat.S_ISREG(status.st_mode))

    @property
    def latest_ns(self) -> int:
        return max(self.modified_ns, self.changed_ns)

    @property
    def tick_s(self) -> float:
        """How coarse the drive's clock may be."""
        return 0.02 if self.modified_ns % 10**9 else 2.0


UNREADABLE = Stamp(0, -1, 0)


def peek(path: str) -> Stamp | None:
    """A file's stamp on Windows, without its inode. `os.stat` would open it, and a camera could then not replace it."""
    if sys.platform == "win32":
        data = ctypes.create_string_buffer(36)  # WIN32_FILE_ATTRIBUTE_DATA
        if ctypes.windll.kernel32.GetFileAttributesExW(path, 0, data):
            _, made, _, modified, size_high, size_low = struct.unpack("<L3Q2L", data)
            return Stamp(100 * (modified - _TICKS_TO_1970), size_high << 32 | size_low, 100 * (made - _TICKS_TO_1970))
    return None


class Checksums(NamedTuple):
    """Of a picture's first and last rows with noise, of all from the one to the other, and of all its pixels.

    Rows without noise prove nothing: a flat or saturated border is the same in any picture.
    """

    top: int
    bottom: int
    between: int
    whole: int


class Version(NamedTuple):
    """Contents count, since a camera may reuse a name, a size and, on some shares, a time."""

    stamp: Stamp
    digest: str
    checksums: Checksums | None = None
    is_faulty: bool = False

    @property
    def identity(self) -> tuple[int, str]:
        """What a move or a backup leaves as it is."""
        return self.stamp.modified_ns, self.digest

    def shows(self, other: Self) -> bool:
        """Whether both hold the same picture. A writer may change the header alone."""
        return self.digest == other.digest or (self.checksums is not None and self.checksums == other.checksums)

    @property
    def signature(self) -> str:
        """As the history stores it."""
        stamp = self.stamp
        return " ".join(
            map(str, (stamp.modified_ns, stamp.size, self.digest, stamp.changed_ns, *(self.checksums or ())))
        )

    @classmethod
    def parse(cls, signature: str) -> Self:
        modified, size, digest, changed, *sums = signature.split(" ")
        return cls(Stamp(int(modified), int(size), int(changed)), digest, Checksums(*map(int, sums)) if sums else None)


class Judged:
    """The version that was judged last under each name."""

    def __init__(self, root: str, camera: str, history: History) -> None:
        self._root, self._history = os.path.join(root, ""), history  # noqa: PTH118
        self._prefix = f"{quote(camera)}:" if camera else ""
        self._versions: dict[str, Version] = {}
        self._paths: dict[tuple[int, str], str] = {}
        self._departed: dict[tuple[int, str], float] = {}
        """When the judged files that are gone were found to be."""
        self._absent: set[str] = set()

    def key(self, path: str) -> str:
        """The file's name in the history."""
        return self._prefix + quote(os.fsencode(path.removeprefix(self._root).replace(os.sep, "/")))

    def in_memory(self, path: str) -> Version | None:
        return self._versions.get(path)

    def last(self, path: str) -> Version | None:
        """Raises StorageError."""
        if path in self._versions:
            return self._versions[path]
        key = self.key(path)  # the camera may have been a nameless [source] before
        sql = "SELECT signature FROM seen WHERE path IN (?, ?) ORDER BY length(path) DESC"
        known = self._history.query(sql, key, key.removeprefix(self._prefix))
        return Version.parse(known[0][0]) if known else None

    def add(self, path: str, version: Version) -> None:
        self.discard(path)
        self._versions[path], self._paths[version.identity] = version, path

    def discard(self, path: str) -> Version | None:
        if (version := self._versions.pop(path, None)) and self._paths.get(version.identity) == path:
            del self._paths[version.identity]
        return version

    def was_moved(self, path: str, version: Version, since: float) -> bool:
        """Whether this is a judged file under a new name. If so, the history learns the name."""
        other = self._paths.get(version.identity, path)
        has_left = other != path and other not in self._absent and not os.path.lexists(other)
        if not (has_left or self._departed.get(version.identity, -1.0) >= max(since, 0.0)):
            return False
        with suppress(StorageError), self._history.writing(durable=False) as db:
            db.execute("REPLACE INTO seen VALUES (?, ?)", (self.key(path), version.signature))
        return True

    def note_changes(self, gone: list[str], back: list[str], *, forget: bool) -> None:
        """Keep memory and the history from growing with files that are gone."""
        now = time.perf_counter()
        while self._departed and now - self._departed[oldest := next(iter(self._departed))] > _MOVE_MEMORY_S:
            del self._departed[oldest]
        for path in gone:
            if version := self._versions.get(path):
                self._departed.pop(version.identity, None)
                self._departed[version.identity] = now
                self._absent.add(path)
        self._absent.difference_update(back)
        if not (forget and self._absent):
            return
        absent, self._absent = self._absent, set()
        for path in absent:
            self.discard(path)
        # A folder that is gone may come back.
        if keys := [(self.key(path),) for path in absent if os.path.isdir(os.path.dirname(path))]:  # noqa: PTH112, PTH120
            with suppress(StorageError), self._history.writing(durable=False) as db:
                db.executemany("DELETE FROM seen WHERE path = ?", keys)
