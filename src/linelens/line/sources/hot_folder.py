"""Watches a folder that a camera writes into. It polls, because change notices do not cross network shares."""

import hashlib
import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from linelens.frames.files import JPEG_SUFFIXES, walk
from linelens.frames.frame import Frame
from linelens.frames.sources import is_sequence, read_frames
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.entry import Entry
from linelens.line.history.store import History, StorageError
from linelens.line.inbox import Shot
from linelens.line.sources.base import Source, SourceError

_POLL_S = 0.02
_SCAN_WAIT_S = 0.1
_EAGER_S = 5.0
_SELF_CHECKING = JPEG_SUFFIXES | {".png"}
"""Decoding one of these proves that it is complete. A half-filled BMP of the right length decodes without complaint."""

Stamp = tuple[int, int, int]
"""A file's modification time, size and change time."""


@dataclass(slots=True)
class _Pending:
    """A file that is new or has changed, and has not been judged."""

    stamp: Stamp
    taken: float
    changed: float
    tried: bool = False


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ctime_ns


class HotFolder(Source):
    """Judges each version of each file once. Files wait on disk, so none is dropped, moved or deleted."""

    streaming = False

    def __init__(self, config: SourceConfig, history: History, view: View) -> None:
        super().__init__(config, view)
        self._root, self._history = Path(config.address).resolve(), history
        self._own = os.path.join(history.folder.resolve(), "images", "")  # noqa: PTH118
        self._is_local = self._root.stat().st_dev == history.folder.stat().st_dev
        self._handled: dict[Path, Stamp] = {}
        self._pending: dict[Path, _Pending] = {}
        self._unstored: deque[Path] = deque()
        self._scanned = self._triggered = self._newest_taken = -math.inf
        self._wanted, self._scan_done = threading.Event(), threading.Condition()

    def trigger(self) -> None:
        """Scan now, so that a file written right after the trigger can be told from those before it."""
        self._triggered = now = time.perf_counter()
        self._wanted.set()
        with self._scan_done:
            self._scan_done.wait_for(lambda: self._scanned >= now, _SCAN_WAIT_S)

    def read(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._wanted.clear()
            scan_s = self._scan()
            for path, pending in sorted(self._pending.items(), key=lambda item: (item[1].stamp[0], item[0])):
                if stop.is_set() or self._history.problem or self._wanted.is_set():
                    break
                self._try(path, pending, stop)
            self.idle(min((pending.taken for pending in self._pending.values()), default=self._scanned))
            # A large folder is scanned less often, except while a trigger waits for its file.
            is_awaited = self._triggered > self._newest_taken and time.perf_counter() - self._triggered < _EAGER_S
            self._wanted.wait(_POLL_S / 4 if is_awaited else min(max(_POLL_S, 4 * scan_s), self.config.timeout_s / 4))

    def _scan(self) -> float:
        """Bring `_pending` up to date, and return the seconds that it took."""
        started = time.perf_counter()
        try:
            files = [path for path in walk(self._root) if not str(path).startswith(self._own)]
        except OSError as error:
            if isinstance(error, FileNotFoundError) and self._root.is_dir():
                return 0.0  # a subfolder was removed during the scan
            raise SourceError(f"cannot read {error.filename}: {error.strerror}") from error
        stamps = {path: stamp for path in files if (stamp := _stamp(path))}
        now, before, self._pending = time.perf_counter(), self._pending, {}
        while self._unstored:  # judge these again, as files too old to serve a trigger
            if stamp := self._handled.pop(path := self._unstored.popleft(), None):
                before[path] = _Pending(stamp, -math.inf, now)
        for path, stamp in stamps.items():
            if stamp != self._handled.get(path):
                old = before.get(path) or _Pending(stamp, self._earliest(stamp), now)
                self._pending[path] = old if old.stamp == stamp else _Pending(stamp, old.taken, now)
        if stamps:  # a share that has dropped looks like an empty folder
            self._forget(self._handled.keys() - stamps.keys())
        with self._scan_done:
            self._scanned = started
            self._scan_done.notify_all()
        return now - started

    def _earliest(self, stamp: Stamp) -> float:
        """When a file that this scan is the first to show can have come. A share's clock is not to be trusted."""
        age_s = time.time() - stamp[2] / 1e9
        is_dated = self._is_local and age_s >= 0 and self._scanned > -math.inf
        return max(self._scanned, time.perf_counter() - age_s) if is_dated else self._scanned

    def _forget(self, deleted: set[Path]) -> None:
        """Keep memory and the history from growing with files that are gone. A folder that is gone may come back."""
        for path in deleted:
            self._handled.pop(path, None)
        if keys := [(self._key(path),) for path in deleted if path.parent.is_dir() and not path.exists()]:
            with suppress(StorageError), self._history.writing() as db:
                db.executemany("DELETE FROM seen WHERE path = ?", keys)

    def _key(self, path: Path) -> str:
        return quote(os.fsencode(path.relative_to(self._root).as_posix()))

    def _try(self, path: Path, pending: _Pending, stop: threading.Event) -> None:
        """Judge the file if it is complete, or has stayed incomplete for too long."""
        quiet_s = time.perf_counter() - pending.changed
        last_chance = quiet_s >= self.config.timeout_s
        if path.suffix.lower() not in _SELF_CHECKING and quiet_s < self.config.settle_ms / 1000:
            return
        if pending.tried and not last_chance:
            return
        pending.tried = True
        self.alive()
        signature = self._signature(path, pending.stamp)
        if signature is not None:
            if is_sequence(path) and not last_chance and not self._decodes(path):
                return
            frames = read_frames(path, grey=self.grey)
            frame = next(frames, Frame(None, str(path), fault="the file has no frames"))
            if (frame.fault and not last_chance) or _stamp(path) != pending.stamp:
                return
            for following in frames:
                self._send(Shot(frame, pending.taken), path, stop)
                frame = following
            self._send(Shot(frame, pending.taken, seen=(self._key(path), signature)), path, stop)
        self._handled[path] = pending.stamp
        del self._pending[path]

    def _signature(self, path: Path, stamp: Stamp) -> str | None:
        """What the history will remember this version by, or None if it already does.

        Contents count, since a camera may reuse a name, a size and, on some shares, a time. A new change time
        alone, as after a backup, makes no new version.
        """
        known = self._history.query("SELECT signature FROM seen WHERE path = ?", self._key(path))
        old_version, _, old_change = known[0][0].rpartition(" ") if known else ("", "", "")
        prefix = f"{stamp[0]} {stamp[1]} "
        if old_version.startswith(prefix) and old_change == str(stamp[2]):
            return None
        digest = "unreadable"
        with suppress(OSError), path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        return None if old_version == prefix + digest else f"{prefix}{digest} {stamp[2]}"

    def _decodes(self, path: Path) -> bool:
        """Read a video to its end before any of it is judged, so that no frame of it is judged twice."""
        for frame in read_frames(path, grey=self.grey):
            self.alive()
            if frame.fault:
                return False
        return True

    def _send(self, shot: Shot, path: Path, stop: threading.Event) -> None:
        def judge_again_if_lost(entry: Entry) -> None:
            if not entry.id:
                self._unstored.append(path)

        shot.reply, self._newest_taken = judge_again_if_lost, max(self._newest_taken, shot.taken)
        while not (self.inbox.wait_for_room(0.1) or stop.is_set()):
            self.alive()
        if not stop.is_set():
            self.deliver(shot)
