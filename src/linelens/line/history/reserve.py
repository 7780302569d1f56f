"""Remembers the parts that the history could not take, until it can."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from linelens.core.files import replacing
from linelens.line.history.rows import Layout, Row, as_json, fault_cause

Part = tuple[Layout, Row]
_BYTES = 4_000_000


class Reserve:
    """Keeps them in memory and, against a restart, in a file that took its room on the disk beforehand.

    The file holds a line of JSON for each part, then zeros. Parts beyond its room are only counted.
    """

    def __init__(self, path: Path) -> None:
        """Raises OSError."""
        self._path, self._lock = path, threading.Lock()
        if not path.exists():
            with replacing(path) as partial:
                partial.write_bytes(bytes(_BYTES))
        kept = path.read_bytes().partition(b"\0")[0]
        self._used, self._beyond = len(kept), 0
        self._parts: list[Part] = []
        for line in kept.splitlines():
            with suppress(ValueError):  # a power cut may have torn it
                self._parts.append(msgspec.json.decode(line, type=Part))

    def __bool__(self) -> bool:
        return bool(self._parts)

    def keep(self, parts: Iterable[Part]) -> None:
        with self._lock:
            for part in parts:
                line = f"\n{as_json(part)}".encode()
                if self._used + len(line) > _BYTES:
                    self._beyond += 1
                else:
                    self._write(self._used, line)
                    self._parts.append(part)
                    self._used += len(line)

    @contextmanager
    def emptying(self) -> Iterator[list[Part]]:
        """Yields the rows to store, and forgets them if the block completes."""
        with self._lock:
            yield [*self._parts, self._event()] if self._beyond else self._parts
            self._write(0, bytes(self._used))
            self._parts, self._used, self._beyond = [], 0, 0

    def _event(self) -> Part:
        layout, last = self._parts[-1]
        cells = msgspec.json.decode(last.cells)
        cells[:4] = "", 0, "fault", f"{self._beyond} more parts were faults while the history could not be written"
        return layout, last._replace(kind="event", part_id="", defect=fault_cause(cells[3]), cells=as_json(cells))

    def _write(self, offset: int, data: bytes) -> None:
        with suppress(OSError), self._path.open("r+b", buffering=0) as file:  # if not, memory still has them
            file.seek(offset)
            file.write(data)
            os.fsync(file.fileno())
