"""The bounded queue between a source and the judging loop, and its count of every frame."""

import math
import threading
import time
from collections import deque

from linelens.frames.frame import Frame
from linelens.line.inspection import Shot

MAX_SHOTS = 20_000


class Inbox:
    """At every moment, received = judged + dropped + waiting."""

    def __init__(self, max_mb: float) -> None:
        self._max_bytes = max_mb * 1e6
        self._shots: deque[Shot] = deque()
        self._bytes = self._received = self._judged = self._dropped = 0
        self._in_hand: list[Shot] = []
        self.last_drop = -math.inf
        self.complete_until = -math.inf
        """Every frame taken before this moment has been put, or is expected."""
        self.expected: dict[object, Shot] = {}
        """A stand-in for each upload or file that has begun to come. Later ones may overtake it."""
        self._lock = threading.Lock()
        self._filled, self._emptied = threading.Condition(self._lock), threading.Condition(self._lock)

    def _is_full(self) -> bool:
        return self._bytes >= self._max_bytes or len(self._shots) >= MAX_SHOTS

    def wait_for_room(self, timeout_s: float) -> bool:
        with self._lock:
            return self._emptied.wait_for(lambda: not self._is_full(), timeout_s)

    def put(self, shot: Shot) -> bool:
        """Queue a frame, or count it as dropped and return False."""
        with self._lock:
            if self._is_full():
                self._drop(1, "judging could not keep up", shot.taken)
                return False
            self._received += 1
            self._bytes += shot.size
            self._append(shot)
            return True

    def drop(self, count: int, why: str, taken: float, listed: float = -math.inf) -> None:
        """Report frames that a camera took but did not deliver. The times are those of a `Shot`."""
        with self._lock:
            self._drop(count, why, taken, listed)

    def report(self, problem: str) -> None:
        """Queue a fault that is no frame, such as the loss of the source."""
        with self._lock:
            self._append(Shot(Frame(None, fault=problem), time.perf_counter(), is_event=True))

    def coming(self) -> list[Shot]:
        """The frames that are expected, queued or being judged."""
        expected = list(self.expected.values())  # first, since a frame is queued before it ceases to be expected
        with self._lock:
            return [*expected, *self._in_hand, *self._shots]

    def take(self, limit: int, timeout_s: float) -> list[Shot]:
        """Up to `limit` shots. They count as waiting until `mark_judged`."""
        with self._lock:
            if not self._shots:
                self._filled.wait(timeout_s)
            self._in_hand = shots = [self._shots.popleft() for _ in range(min(limit, len(self._shots)))]
            self._bytes -= sum([shot.size for shot in shots])
            self._emptied.notify_all()
            return shots

    def mark_offered(self) -> None:
        """The handshake has been shown the shots that were taken last."""
        self._in_hand = []

    def mark_judged(self, shots: list[Shot]) -> None:
        with self._lock:
            self._judged += sum([not shot.is_event for shot in shots])

    def counts(self) -> dict[str, int]:
        with self._lock:
            waiting = self._received - self._judged - self._dropped
            return {"received": self._received, "judged": self._judged, "dropped": self._dropped, "waiting": waiting}

    def _append(self, shot: Shot) -> None:
        self._shots.append(shot)
        self._filled.notify()

    def _drop(self, count: int, why: str, taken: float, listed: float = -math.inf) -> None:
        self._received += count
        self._dropped += count
        self.last_drop = time.perf_counter()
        if not (self._shots and self._shots[-1].dropped):
            self._append(Shot(Frame(None), taken, is_event=True))
        gap = self._shots[-1]
        gap.dropped += count
        gap.taken, gap.listed, gap.arrived = min(gap.taken, taken), max(gap.latest, taken, listed), time.perf_counter()
        gap.frame.fault = f"{gap.dropped} dropped frame{'s' if gap.dropped > 1 else ''}: {why}"
