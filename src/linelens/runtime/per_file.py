"""One verdict for a whole video, from the results of its frames, in flat memory."""

import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from linelens.runtime.card import Card
from linelens.runtime.result import Result, Verdict
from linelens.runtime.verdicts import NO_RULE

MAX_STRETCHES = 100
_SAMPLE_SIZE = 32_768  # Medians are exact up to this many frames, and those of a uniform sample beyond.


@dataclass(slots=True)
class Stretch:
    """Frames `first_frame` to `last_frame`, both included, that did not pass."""

    verdict: Verdict
    reason: str
    first_frame: int
    last_frame: int
    start_s: float | None
    end_s: float | None

    def __str__(self) -> str:
        times = "" if self.start_s is None or self.end_s is None else f" ({self.start_s:.4f}-{self.end_s:.4f} s)"
        return f"{self.verdict} in frames {self.first_frame}-{self.last_frame}{times}: {self.reason}"


@dataclass(slots=True)
class FileResult:
    """The answer for one file."""

    result: Result
    """For a video: its commonest classes, with their share of the frames as confidence, and its median values."""
    frames: int
    stretches: list[Stretch]
    """The first MAX_STRETCHES runs that were long enough to decide the file, and where it was damaged."""


class FileTally:
    """Takes the results of one file's frames, in order, and applies the card's `file_rule`."""

    def __init__(self, card: Card, file: str = "") -> None:
        self.file = file
        self.frames = 0
        self._card = card
        self._votes: dict[str, dict[str | float, int]] = {t.name: defaultdict(int) for t in card.targets if t.is_class}
        self._values: dict[str, list[float]] = {t.name: [] for t in card.targets if not t.is_class}
        self._risks: dict[str, float] = defaultdict(float)  # not from the card: the line may swap models in a weld
        self._random = random.Random(0)
        self._latest = Result("fault", "the file has no frames", file=file)
        self._fault: Result | None = None
        self._unjudged = False
        self._stretches: list[Stretch] = []
        self._deciding: dict[Verdict, str] = {}  # the reason of the first long run of each verdict
        self._flagged: Counter[tuple[Verdict, str]] = Counter()  # frames of all ended runs, by verdict and reason
        self._run: Counter[tuple[Verdict, str]] = Counter()  # the same for the open run
        self._run_start = self._run_end = self._latest

    def add(self, result: Result) -> None:
        self._latest = result
        seen = self.frames
        self.frames = seen + 1
        verdict = result.verdict
        if verdict == "fault":
            self._fault = self._fault or result
            return
        if verdict == "reject" or verdict == "review":
            if not self._run:
                self._run_start = result
            self._run_end = result
            self._run[verdict, result.reason] += 1
        else:
            self._unjudged |= verdict == "unjudged"
            if self._run:
                self._end_run()
        outputs = result.outputs
        for name, votes in self._votes.items():
            votes[outputs[name]] += 1
        for name, risk in result.risks.items():
            self._risks[name] += risk
        if seen < _SAMPLE_SIZE:
            for name, values in self._values.items():
                values.append(float(outputs[name]))
        elif not self._fault and (slot := int(self._random.random() * self.frames)) < _SAMPLE_SIZE:
            for name, values in self._values.items():
                values[slot] = float(outputs[name])

    def close(self) -> FileResult:
        self._end_run()
        if self.frames <= 1:
            return FileResult(replace(self._latest, file=self.file), self.frames, [])
        if fault := self._fault:
            where = Stretch("fault", fault.reason, fault.frame, fault.frame, fault.time_s, fault.time_s)
            return FileResult(Result("fault", fault.reason, file=self.file), self.frames, [*self._stretches, where])
        result = Result(*self._verdict(), file=self.file)
        result.risks = {name: total / self.frames for name, total in self._risks.items()}
        for target in self._card.targets:
            name = target.name
            if target.is_class:
                result.outputs[name], votes = Counter(self._votes[name]).most_common(1)[0]
                result.confidence[name] = votes / self.frames
                continue
            margin = self._card.thresholds.file_margins.get(name, self._card.thresholds.margins.get(name, 0.0))
            result.outputs[name] = steady = statistics.median(self._values[name])
            result.intervals[name] = interval = steady - margin, steady + margin
            if result.verdict == "pass" and not all(map(target.within_limits, interval)):
                result.verdict, result.reason = "review", f"the steady {name} is too close to its limit"
        return FileResult(result, self.frames, self._stretches)

    def _end_run(self) -> None:
        """Rejects and reviews make one run together. It rejects only if its rejects alone are enough."""
        min_run = self._card.file_rule.min_run
        run, self._run = self._run, Counter()
        self._flagged.update(run)
        if not run or run.total() < min_run:
            return
        verdict, reason, _ = _worst(run, min_run)
        self._deciding.setdefault(verdict, reason)
        start, end = self._run_start, self._run_end
        last = self._stretches[-1] if self._stretches else None
        if last and (last.verdict, last.reason) == (verdict, reason) and start.frame - last.last_frame <= min_run:
            last.last_frame, last.end_s = end.frame, end.time_s
        elif len(self._stretches) < MAX_STRETCHES:
            self._stretches.append(Stretch(verdict, reason, start.frame, end.frame, start.time_s, end.time_s))

    def _verdict(self) -> tuple[Verdict, str]:
        rule = self._card.file_rule
        if "reject" in self._deciding:
            return "reject", self._deciding["reject"]
        # A file shorter than a run cannot show that a bad frame was a stray one.
        enough = 1 if self.frames < rule.min_run else max(2, int(rule.max_share * self.frames) + 1)
        if self._flagged.total() >= enough:
            verdict, reason, frames = _worst(self._flagged, enough)
            return verdict, f"{reason} ({frames} of {self.frames} frames)"
        if self._deciding:
            return "review", self._deciding["review"]
        return ("unjudged", NO_RULE) if self._unjudged else ("pass", "")


def _worst(flagged: Counter[tuple[Verdict, str]], enough: int) -> tuple[Verdict, str, int]:
    """`reject` if there are enough rejects, else `review`; with the commonest reason, and the frames that count."""
    rejects = Counter({key: frames for key, frames in flagged.items() if key[0] == "reject"})
    counted = rejects if rejects.total() >= enough else flagged
    return "reject" if counted is rejects else "review", counted.most_common(1)[0][0][1], counted.total()


def starts_file(result: Result, current: str | None) -> bool:
    """Whether `result` opens a new file after those of `current`, which may be the same file named twice."""
    return result.file != current or (result.frame == 0 and result.verdict != "fault")


def per_file(results: Iterable[Result], card: Card) -> Iterator[FileResult]:
    """One answer per file, from a stream in which each file's frames follow one another."""
    tally: FileTally | None = None
    for result in results:
        if tally is None or starts_file(result, tally.file):
            if tally:
                yield tally.close()
            tally = FileTally(card, result.file)
        tally.add(result)
    if tally:
        yield tally.close()
