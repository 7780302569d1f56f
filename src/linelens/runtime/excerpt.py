"""The part of each video that counts, and its true frame rate: `--start`, `--end` and `--fps`."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator

from msgspec import Struct

from linelens.core.errors import SettingsError
from linelens.frames.sources import is_sequence
from linelens.runtime.result import Result

_EPSILON = 1e-9


class Mark(Struct, frozen=True):
    """A place in a video. A negative one counts back from its last frame."""

    value: float
    in_seconds: bool

    def place(self, result: Result) -> float:
        return (result.time_s or 0.0) if self.in_seconds else result.frame


def _mark(option: str, typed: int | str | None) -> Mark | None:
    if typed is None:
        return None
    match = re.fullmatch(r"(-?[0-9]+)|(-?[0-9]*[.,]?[0-9]+) ?(m?)s", str(typed).strip().lower())
    if not match:
        raise SettingsError(f"{option} {typed}: expected a frame number such as 100, or a time such as 0.5s or 20ms.")
    if match[1]:
        return Mark(float(match[1]), False)
    return Mark(float(match[2].replace(",", ".")) / (1000 if match[3] else 1), True)


class Excerpt(Struct, frozen=True):
    fps: float | None = None
    start: Mark | None = None
    end: Mark | None = None
    """Included."""


def parse_excerpt(fps: float | None, start: int | str | None, end: int | str | None) -> Excerpt | None:
    """None if nothing was asked for."""
    if fps is not None and not 0 < fps < math.inf:
        raise SettingsError(f"--fps must be above 0, not {fps:g}.")
    first, last = _mark("--start", start), _mark("--end", end)
    if first and first.value < 0:
        raise SettingsError(f"--start {start}: only --end can count back from the last frame.")
    if first and last and first.in_seconds == last.in_seconds and 0 <= last.value < first.value:
        raise SettingsError(f"--end {end} comes before --start {start}.")
    return Excerpt(fps, first, last) if fps or first or last else None


class _Video:
    """Takes one video's results in order, and gives back those that count."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._fps, self._start, self._end = excerpt.fps, excerpt.start, excerpt.end
        self._needs_times = any(mark and mark.in_seconds for mark in (self._start, self._end))
        self._waiting: deque[tuple[Result, bool]] = deque()  # frames that may yet prove to be in the run-out
        self._frames = self._given = 0
        self._untimed = False

    def add(self, result: Result, damaged: bool) -> Iterator[Result]:
        self._frames += 1
        start, end = self._start, self._end
        if self._fps:
            result.time_s = result.frame / self._fps
        if not damaged:
            self._untimed |= self._needs_times and result.time_s is None
            early = start and start.place(result) < start.value - _EPSILON
            if self._untimed or early or (end and 0 <= end.value < end.place(result) - _EPSILON):
                return
        self._waiting.append((result, damaged))
        while self._waiting and not self._in_run_out(self._waiting[0][0], result):
            self._given += 1
            yield self._waiting.popleft()[0]

    def _in_run_out(self, result: Result, latest: Result) -> bool:
        end = self._end
        return end is not None and end.value < 0 and end.place(result) > end.place(latest) + end.value + _EPSILON

    def close(self, file: str) -> list[Result]:
        """Damage counts wherever it lies, and a video of which nothing counts must not vanish."""
        faults = [result for result, damaged in self._waiting if damaged]
        if self._untimed:
            return [*faults, Result("fault", "the file states no frame rate; give --fps", file=file)]
        if not faults and not self._given:
            return [Result("fault", f"--start and --end leave none of the video's {self._frames} frames", file=file)]
        return faults


def excerpted(batches: Iterable[list[tuple[Result, bool]]], excerpt: Excerpt) -> Iterator[list[Result]]:
    """The results that count, from each result and whether its frame could not be read. Stills all count."""
    file: str | None = None
    video: _Video | None = None
    for batch in batches:
        kept: list[Result] = []
        for result, damaged in batch:
            if result.file != file or result.frame == 0:
                kept += video.close(file or "") if video else []
                file = result.file
                video = _Video(excerpt) if not file or is_sequence(file) else None
            kept += video.add(result, damaged) if video else [result]
        yield kept
    if video:
        yield video.close(file or "")
