"""Judges each version of each file once. Files are never moved, changed or deleted."""

import heapq
import math
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from linelens.frames.frame import Frame
from linelens.frames.sources import read_frames
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.history.store import History, StorageError
from linelens.line.inspection import Inspection, Shot
from linelens.line.sources.base import Source, SourceError, history_paths
from linelens.line.sources.folder.arrivals import Arrival, Arrivals
from linelens.line.sources.folder.contents import (
    Contents,
    checks_itself,
    ends_in_zeros,
    is_unchanged,
    is_video,
    read_contents,
)
from linelens.line.sources.folder.listing import Listing, Sighting
from linelens.line.sources.folder.notices import Notices
from linelens.line.sources.folder.versions import Judged, Version

_POLL_S, _EAGER_POLL_S = 0.02, 0.005
_EAGER_S = 5.0
_LOOK_WAIT_S = 0.1
_TURN_S = 0.5
"""Files are read for this long at most before the next look."""
_MOST_WATCHED = 1000
_TELLING_FILES, _TELLING_ROUNDS = 12, 3


def _writers(files: list[Sighting]) -> int:
    """How many subfolders got the latest files strictly in turn, as from one camera each. Otherwise 1."""
    latest = heapq.nlargest(_TELLING_FILES, files, key=lambda each: each.stamp.modified_ns)
    folders = [Path(each.path).parent for each in latest]
    count = max(len(set(folders)), 1)
    return count if len(folders) >= _TELLING_ROUNDS * count and folders[count:] == folders[:-count] else 1


class HotFolder(Source):
    streaming, writes_files = False, True

    def __init__(self, config: SourceConfig, history: History, view: View) -> None:
        super().__init__(config, view)
        root = Path(config.address).resolve()
        self._root, self._history = str(root), history
        self._wake, self._look_done = threading.Event(), threading.Condition()
        self._notices = Notices(self._wake.set)
        self._listing = Listing(self._root, set(map(str, history_paths(history.folder))), self._notices)
        is_local = root.stat().st_dev == history.folder.stat().st_dev
        self.arrivals = Arrivals(config, self.inbox, trusts_times=is_local)
        self._judged = Judged(self._root, config.name, history)
        self._unstored: deque[str] = deque()
        self._backlog: set[str] = set()
        self._requested = self._asked = self._looked = self._newest = -math.inf
        self._is_gate_open = self._is_catching_up = False
        self._last_seen: tuple[str, float] = ("", -math.inf)
        """The file that was sent last, and when it came."""

    @property
    def backlog(self) -> int:
        return len(self._backlog)

    def expect(self, *, is_gate_open: bool) -> None:
        """Look now, so that a file written right after the request can be told from those before it."""
        self._is_gate_open = is_gate_open
        self._requested = now = time.perf_counter()
        if not self.config.part_id_pattern:
            self._asked = now
            self._wake.set()
            with self._look_done:
                self._look_done.wait_for(lambda: self._looked >= now, _LOOK_WAIT_S)

    def read(self, stop: threading.Event) -> None:
        self._is_catching_up = True
        with self._notices.listening(self._root):
            while not stop.is_set():
                self._wake.clear()
                look_s = self.turn(stop)
                is_awaited = self._requested > self._newest and time.perf_counter() - self._requested < _EAGER_S
                if self._wake.is_set() and self._asked <= self._looked:
                    stop.wait(min(look_s, _EAGER_POLL_S))  # a file that is being written gives notices without end
                self._wake.wait(max(_EAGER_POLL_S if is_awaited else _POLL_S, min(2 * look_s, 0.2)))

    def turn(self, stop: threading.Event) -> float:
        """Look at the folder, and send the files that are whole. Returns the seconds that the look took."""
        started = time.perf_counter()
        self._look(started)
        looked = time.perf_counter()
        waiting = list(self.arrivals.waiting.items())
        for place, (path, arrival) in enumerate(waiting):
            if (now := time.perf_counter()) - looked > _TURN_S or self._history.problem:
                self._backlog.update(path for path, rest in waiting[place:] if rest.is_due(now))
                break
            if stop.is_set() or self._asked > self._looked:
                break
            if arrival.is_unfinished and now - arrival.changed > self.config.timeout_s:
                self.arrivals.give_up(arrival)
            elif arrival.is_due(now):
                with suppress(StorageError):  # the history has noted it
                    self._try(path, arrival, stop)
        self.idle(self._listing.complete_until)
        return looked - started

    def _look(self, started: float) -> None:
        watched = list(islice(reversed(self.arrivals.waiting), _MOST_WATCHED))
        try:
            changes = self._listing.look(watched, thorough=self._asked > self._looked)
        except OSError as error:
            raise SourceError(f"cannot read {error.filename or self._root}: {error.strerror}") from error
        seen = [each.path for each in changes.seen]
        self._listing.reuses_names |= any(self._is_rewritten(each) for each in changes.seen)
        # A share that has dropped looks like an empty folder.
        self._judged.note_changes(changes.gone, seen, forget=not self._listing.is_empty)
        self.arrivals.update(changes, self._listing.complete_until)
        self._backlog.difference_update(changes.gone, seen)
        while self._unstored:  # judge these again, as files too old to serve a trigger
            path = self._unstored.popleft()
            if (version := self._judged.discard(path)) and path not in self.arrivals.waiting:
                self.arrivals.add(path, version.stamp, -math.inf, -math.inf, since=math.inf)
                self._backlog.add(path)
        if self._is_catching_up:
            self._backlog.update(path for path, each in self.arrivals.waiting.items() if not each.is_unfinished)
            self._is_catching_up = False
        if self._looked == -math.inf:
            self.writers = _writers(changes.seen)
        with self._look_done:
            self._looked = started
            self._look_done.notify_all()

    def _is_rewritten(self, sighting: Sighting) -> bool:
        last = self._judged.in_memory(sighting.path)
        return last is not None and sighting.stamp.modified_ns - last.stamp.modified_ns > 1e6 * self.config.settle_ms

    def _try(self, path: str, arrival: Arrival, stop: threading.Event) -> None:
        """Send the file if it is whole and has settled, or has stayed broken for too long."""
        config, stamp, last = self.config, arrival.stamp, self._judged.last(path)
        if last and last.stamp == stamp:
            return self._pass_over(path, last)
        settles = arrival.changed + (0 if checks_itself(path) or not stamp.is_file else config.settle_ms / 1000)
        quiet_s = (now := time.perf_counter()) - arrival.changed
        if now < settles and (arrival.shot.latest == -math.inf or is_video(path, stamp)):
            arrival.next_try = settles
            return None
        self.alive()
        contents = read_contents(path, stamp, arrival.whole or last, config, grey=self.grey)
        version, last_chance = contents.version, quiet_s >= config.timeout_s or not stamp.is_file
        if self._judged.was_moved(path, version, arrival.since):
            return self._pass_over(path, version)
        if last and self._is_same(version, last) and not arrival.whole:
            return self._pass_over(path, last._replace(stamp=stamp))
        if not last_chance and (contents.still.fault if contents.still else not self._decodes(path)):
            # A camera that holds its file exclusively changes no time stamp when it lets go.
            arrival.next_try = time.perf_counter() + max(_POLL_S, quiet_s / 8, 4 * (time.perf_counter() - now))
            self._backlog.discard(path)
            return None
        if contents.still and not contents.still.fault:
            if arrival.whole and not version.shows(arrival.whole):
                self.arrivals.lose(arrival, "a file was overwritten before it had settled")
            arrival.whole = None if ends_in_zeros(contents.data) else version
        if now < settles:
            arrival.next_try = settles
        elif is_unchanged(path, stamp):
            self._send_file(path, arrival, contents, last, stop)
        return None

    def _pass_over(self, path: str, version: Version) -> None:
        self._judged.add(path, version)
        self.arrivals.remove(path)
        self._backlog.discard(path)

    def _is_same(self, version: Version, last: Version) -> bool:
        """Shares and copying programs set a file's time just after its last byte, which makes no new version."""
        is_settling = abs(version.stamp.latest_ns - last.stamp.latest_ns) < 1e6 * self.config.settle_ms
        is_redated = version.shows(last) and is_settling and not self.config.allow_repeats
        return version.identity == last.identity or is_redated

    def _decodes(self, path: str) -> bool:
        """Read a video to its end before any of it is judged, so that no frame of it is judged twice."""
        for frame in read_frames(path, grey=self.grey):
            self.alive()
            if frame.fault:
                return False
        return True

    def _send_file(
        self, path: str, arrival: Arrival, contents: Contents, last: Version | None, stop: threading.Event
    ) -> None:
        version, dated = contents.version, arrival.shot
        if last and (last.is_faulty or (version.shows(last) and not self.config.allow_repeats)):
            # The same picture again, or the rest of one that was given up on, shows an earlier part.
            dated = replace(dated, taken=-math.inf, listed=-math.inf)
        elif self._is_gate_open and self._last_seen[0] == path:
            unwatched_s = max(arrival.shot.latest - arrival.since, _POLL_S)
            if arrival.shot.latest - self._last_seen[1] < 3 * unwatched_s:
                self.arrivals.lose(arrival, "a file was overwritten too quickly for each picture to be seen")
        self._last_seen, self._newest = (path, arrival.shot.latest), max(self._newest, dated.latest)
        frames = iter([contents.still]) if contents.still else read_frames(path, grey=self.grey)
        frame = next(frames, Frame(None, path, fault="the file has no frames"))
        for following in frames:
            self._send(replace(dated, frame=frame, is_last=False), stop, path)
            frame = following
        self._judged.add(path, version._replace(is_faulty=bool(frame.fault)))
        seen = self._judged.key(path), version.signature
        self._send(replace(dated, frame=frame, encoded=contents.data, seen=seen), stop, path)
        self.arrivals.remove(path)

    def _send(self, shot: Shot, stop: threading.Event, path: str) -> None:
        def recorded(inspection: Inspection) -> None:
            if not inspection.id:
                self._unstored.append(path)
            elif shot.is_last:
                self._backlog.discard(path)

        while not (self.inbox.wait_for_room(0.1) or stop.is_set()):
            self.alive()
        if not stop.is_set():
            shot.arrived, shot.reply = time.perf_counter(), recorded
            self.deliver(shot)
