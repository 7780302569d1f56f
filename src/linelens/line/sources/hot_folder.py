"""Watches a folder that a camera writes into. It polls, because change notices do not cross network shares."""

import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from linelens.frames.files import JPEG_SUFFIXES, walk
from linelens.frames.frame import Frame
from linelens.frames.sources import is_sequence, read_frames
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.history.store import History, StorageError
from linelens.line.inbox import Shot
from linelens.line.inspection import Inspection
from linelens.line.sources.base import Source, SourceError
from linelens.line.sources.versions import Stamp, Version, digest_of, ends_in_zeros, from_signature, stamp_of

_POLL_S = 0.02
_SCAN_WAIT_S = 0.1
_EAGER_S = 5.0
_SELF_CHECKING = JPEG_SUFFIXES | {".png"}
"""Decoding one of these proves that it is complete. A half-filled BMP of the right length decodes without complaint."""
_UNFILLED = (
    "the file ends in zeros, as one that is not yet filled does; "
    "if the pictures have a pure black edge, set allow_black_edge under [source]"
)


@dataclass(slots=True)
class _Pending:
    """A file that is new or has changed, and has not been judged."""

    stamp: Stamp
    taken: float
    listed: float
    changed: float
    vanished: frozenset[tuple[int, str]] = frozenset()
    """The identities of the judged files that went as this one came. It may be one of them, moved."""
    tried: bool = False


class HotFolder(Source):
    """Judges each version of each file once. Files wait on disk, so none is dropped, moved or deleted."""

    streaming, writes_files = False, True

    def __init__(self, config: SourceConfig, history: History, view: View) -> None:
        super().__init__(config, view)
        self._root, self._history = Path(config.address).resolve(), history
        self._own = os.path.join(history.folder.resolve(), "images", "")  # noqa: PTH118
        self._is_local = self._root.stat().st_dev == history.folder.stat().st_dev
        self._handled: dict[Path, Version] = {}
        self._listed: dict[Path, Stamp] = {}
        self._vanished: frozenset[tuple[int, str]] = frozenset()
        self._pending: dict[Path, _Pending] = {}
        self._unstored: deque[Path] = deque()
        self._scanned = self._triggered = self._newest_taken = -math.inf
        self._wanted, self._scan_done = threading.Event(), threading.Condition()

    def expect(self) -> None:
        """Scan now, so that a file written right after the trigger can be told from those before it."""
        self._triggered = now = time.perf_counter()
        self._wanted.set()
        with self._scan_done:
            self._scan_done.wait_for(lambda: self._scanned >= now, _SCAN_WAIT_S)

    def read(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._wanted.clear()
            scan_s = self._scan()
            for path, pending in sorted(self._pending.items(), key=lambda item: (item[1].stamp.modified_ns, item[0])):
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
        stamps = {path: stamp for path in files if (stamp := stamp_of(path))}
        now, before, self._pending = time.perf_counter(), self._pending, {}
        while self._unstored:  # judge these again, as files too old to serve a trigger
            if version := self._handled.pop(path := self._unstored.popleft(), None):
                before[path] = _Pending(version.stamp, -math.inf, -math.inf, now)
        vanished = self._note_vanished(stamps)
        for path, stamp in stamps.items():
            if (handled := self._handled.get(path)) is None or handled.stamp != stamp:
                old = before.get(path) or _Pending(stamp, *self._dated(stamp, now), now, vanished)
                self._pending[path] = old if old.stamp == stamp else replace(old, stamp=stamp, changed=now, tried=False)
        self.inbox.expected = {
            path: Shot(Frame(None), pending.taken, listed=pending.listed) for path, pending in self._pending.items()
        }
        if stamps:  # a share that has dropped looks like an empty folder
            self._forget(self._handled.keys() - stamps.keys())
        with self._scan_done:
            self._scanned = started
            self._scan_done.notify_all()
        return now - started

    def _note_vanished(self, stamps: dict[Path, Stamp]) -> frozenset[tuple[int, str]]:
        """What went in this scan or the one before, since a file that moves during a scan may be in neither place."""
        earlier, gone = self._vanished, self._listed.keys() - stamps.keys()
        self._listed = stamps
        self._vanished = frozenset(self._handled[path].identity for path in gone if path in self._handled)
        return earlier | self._vanished

    def _dated(self, stamp: Stamp, now: float) -> tuple[float, float]:
        """The `taken` and `listed` of a file that this scan is the first to show. A share's clock is not trusted."""
        age_s = time.time() - stamp.changed_ns / 1e9
        if self._scanned == -math.inf:
            return -math.inf, -math.inf
        if self._is_local and age_s >= 0:
            return max(self._scanned, time.perf_counter() - age_s), -math.inf
        return self._scanned, now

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
        last = self._last_version(path)
        version = last if last and last.stamp == pending.stamp else Version(pending.stamp, digest_of(path))
        if version.identity in pending.vanished:
            with suppress(StorageError), self._history.writing() as db:
                db.execute("REPLACE INTO seen VALUES (?, ?)", (self._key(path), version.signature))
        elif last and self._is_same(version, last):
            version = version._replace(is_faulty=last.is_faulty)
        else:
            # The same picture again, or the rest of one that was given up on, shows an earlier part.
            is_old = last and (last.is_faulty or (last.digest == version.digest and not self.config.allow_repeats))
            when = replace(pending, taken=-math.inf, listed=-math.inf) if is_old else pending
            judged = self._judge(path, version, when, stop, last_chance=last_chance)
            if judged is None:
                return
            version = judged
        self._handled[path] = version
        del self._pending[path], self.inbox.expected[path]

    def _last_version(self, path: Path) -> Version | None:
        """The one that was judged last under this name."""
        if path in self._handled:
            return self._handled[path]
        known = self._history.query("SELECT signature FROM seen WHERE path = ?", self._key(path))
        return from_signature(known[0][0]) if known else None

    def _is_same(self, version: Version, last: Version) -> bool:
        """Shares and copying programs set a file's time just after its last byte, which makes no new version."""
        is_settling = abs(version.stamp.latest_ns - last.stamp.latest_ns) < 1e6 * self.config.settle_ms
        is_redated = version.digest == last.digest and is_settling and not self.config.allow_repeats
        return version.identity == last.identity or is_redated

    def _judge(
        self, path: Path, version: Version, when: _Pending, stop: threading.Event, *, last_chance: bool
    ) -> Version | None:
        """Send the file's frames. None if it may still be incomplete."""
        is_video = is_sequence(path)
        if is_video and not last_chance and not self._decodes(path):
            return None
        may_be_unfilled = not (is_video or path.suffix.lower() in _SELF_CHECKING or self.config.allow_black_edge)
        if may_be_unfilled and ends_in_zeros(path, version.stamp.size):
            frames = iter([Frame(None, str(path), fault=_UNFILLED)])
        else:
            frames = read_frames(path, grey=self.grey)
        frame = next(frames, Frame(None, str(path), fault="the file has no frames"))
        if (frame.fault and not last_chance) or stamp_of(path) != version.stamp:
            return None
        for following in frames:
            self._send(Shot(frame, when.taken, listed=when.listed), path, stop)
            frame = following
        self._send(Shot(frame, when.taken, listed=when.listed, seen=(self._key(path), version.signature)), path, stop)
        return version._replace(is_faulty=bool(frame.fault))

    def _decodes(self, path: Path) -> bool:
        """Read a video to its end before any of it is judged, so that no frame of it is judged twice."""
        for frame in read_frames(path, grey=self.grey):
            self.alive()
            if frame.fault:
                return False
        return True

    def _send(self, shot: Shot, path: Path, stop: threading.Event) -> None:
        def judge_again_if_lost(entry: Inspection) -> None:
            if not entry.id:
                self._unstored.append(path)

        shot.reply, self._newest_taken = judge_again_if_lost, max(self._newest_taken, shot.taken)
        while not (self.inbox.wait_for_room(0.1) or stop.is_set()):
            self.alive()
        if not stop.is_set():
            self.deliver(shot)
