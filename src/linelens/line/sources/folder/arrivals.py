"""The files that have come and are not yet judged: when each began, and which were lost before their turn."""

import math
import os
import re
import time
from dataclasses import dataclass

from linelens.core.text import for_terminal
from linelens.frames.frame import Frame
from linelens.line.config import SourceConfig
from linelens.line.inbox import Inbox
from linelens.line.inspection import Shot
from linelens.line.sources.folder.listing import Changes, Sighting, is_unfinished
from linelens.line.sources.folder.versions import Stamp, Version

_CLOCK_TICK_S = 0.02


@dataclass(slots=True)
class Arrival:
    stamp: Stamp
    shot: Shot
    """Its times and part id, without a picture."""
    since: float
    """When the folder was last seen without it."""
    changed: float
    is_unfinished: bool
    next_try: float = -math.inf
    whole: Version | None = None
    """The last whole picture that it was seen to hold, while it had yet to settle."""

    def may_be(self, stamp: Stamp) -> bool:
        """Whether that is this file under a new name. An inode alone is no proof: a new file takes a deleted one's."""
        old = self.stamp
        has_grown = self.is_unfinished or (stamp.size > old.size and not self.whole)
        return (old.modified_ns, old.size) == (stamp.modified_ns, stamp.size) or (
            has_grown and old.inode == stamp.inode
        )

    def is_due(self, now: float) -> bool:
        return not self.is_unfinished and now >= self.next_try


class Arrivals:
    """The inbox expects each of them. A file keeps its date when it is renamed, as from `part.tmp` to `part.png`."""

    def __init__(self, config: SourceConfig, inbox: Inbox, *, trusts_times: bool) -> None:
        """The files' own times are trusted only on a disk that this PC's clock stamps."""
        self._inbox, self.trusts_times = inbox, trusts_times
        self._pattern = re.compile(config.part_id_pattern) if config.part_id_pattern else None
        self._complete_until = -math.inf
        self.waiting: dict[str, Arrival] = {}
        self._vanished: list[tuple[Arrival, float]] = []
        """Each with the moment at which it was found gone. It may yet turn up under another name."""

    def update(self, changes: Changes, complete_until: float) -> None:
        now = time.perf_counter()
        for path in changes.gone:
            self._vanish(path, now)
        for sighting in sorted(changes.seen, key=lambda each: (each.stamp.modified_ns, each.path)):
            arrival = self.waiting.get(sighting.path)
            if arrival and arrival.stamp.inode != sighting.stamp.inode and arrival.stamp.size > 0:
                self._vanish(sighting.path, now)  # another file has taken its name
            elif arrival:
                if 2 * sighting.stamp.size < arrival.stamp.size and not (arrival.whole or arrival.is_unfinished):
                    self.lose(arrival, "a file was overwritten before it could be read")
                arrival.stamp, arrival.changed, arrival.next_try = sighting.stamp, now, -math.inf
                if arrival.shot.latest == -math.inf:
                    arrival.shot.listed = now  # it was there at the start, and is still being written
                continue
            self.add(sighting.path, sighting.stamp, *self._dated(sighting, now), since=sighting.since)
        for path in set(changes.gone).intersection(each.path for each in changes.seen):
            if not os.path.lexists(path):  # it came and went within one look
                self._vanish(path, now)
        if changes.missed:
            self._inbox.drop(changes.missed, "a file was deleted before it could be read", self._complete_until, now)
        self._complete_until = complete_until
        while self._vanished and self._vanished[0][1] < complete_until:
            arrival, _ = self._vanished.pop(0)
            if not arrival.is_unfinished and arrival.shot.latest > -math.inf:
                self.lose(arrival, "a file was deleted before it could be judged")
            self._inbox.expected.pop(id(arrival), None)

    def add(self, path: str, stamp: Stamp, taken: float, listed: float, *, since: float) -> None:
        now, unfinished = time.perf_counter(), is_unfinished(path)
        shot = Shot(Frame(None, path), taken, listed=listed, part_id=None if unfinished else self._part_id(path))
        self.waiting[path] = arrival = Arrival(stamp, shot, since, now, unfinished)
        self._inbox.expected[id(arrival)] = shot
        if former := next((each for each in self._vanished if each[0].may_be(stamp)), None):
            self._vanished.remove(former)
            shot.taken, shot.listed = former[0].shot.taken, former[0].shot.listed
            self._inbox.expected.pop(id(former[0]), None)

    def give_up(self, arrival: Arrival) -> None:
        """Let no part wait for it."""
        self._inbox.expected.pop(id(arrival), None)

    def remove(self, path: str) -> None:
        self.give_up(self.waiting.pop(path))

    def lose(self, arrival: Arrival, why: str) -> None:
        """Count a picture that it held as dropped. What it holds next may show a later part."""
        self._inbox.drop(1, why, arrival.shot.taken, arrival.shot.latest)
        arrival.shot.listed = time.perf_counter()

    def _vanish(self, path: str, now: float) -> None:
        if arrival := self.waiting.pop(path, None):
            self._vanished.append((arrival, now))

    def _part_id(self, path: str) -> str | None:
        if self._pattern is None:
            return None
        found = self._pattern.search(os.path.basename(path))  # noqa: PTH119
        return for_terminal(found[1] or "") if found else ""

    def _dated(self, sighting: Sighting, now: float) -> tuple[float, float]:
        """The earliest and latest moments at which it can have come.

        A file's own time counts only if it lies between the two looks: a copy keeps its old one, and on Windows a
        reused name keeps its time of making.
        """
        if sighting.since == -math.inf:
            return -math.inf, -math.inf
        if self.trusts_times:
            offset_s = time.perf_counter() - time.time()
            for time_ns in sorted((sighting.stamp.modified_ns, sighting.stamp.changed_ns)):
                if sighting.since - _CLOCK_TICK_S <= (moment := time_ns / 1e9 + offset_s) <= now:
                    return max(moment, sighting.since), min(moment + _CLOCK_TICK_S, now)
        return sighting.since, now
