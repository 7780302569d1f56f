"""One verdict for a whole video, from the results of its frames, in flat memory."""

import heapq
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from linelens.core.targets import Target, score_slices
from linelens.runtime.card import Band, Card
from linelens.runtime.file_rule import frames_that_decide
from linelens.runtime.result import Result, Verdict
from linelens.runtime.verdicts import NO_RULE

MAX_STRETCHES = 100
_SAMPLE_SIZE = 32_768  # Medians are exact up to this many frames, and those of a uniform sample beyond.
_GRAVITY = {"review": 0, "reject": 1, "fault": 2}

Failure = tuple[Verdict, str, str, str]
"""A frame's verdict, the check that gave it, that check's target, and the class that was named for the target."""


def _failure(result: Result) -> Failure:
    """Reasons cannot be counted instead: they hold sizes and places, which differ from frame to frame."""
    named = result.outputs.get(result.check_target)
    return result.verdict, result.check, result.check_target, named if isinstance(named, str) else ""


@dataclass(slots=True)
class Stretch:
    """Frames `first_frame` to `last_frame`, both included, which all have this verdict."""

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
    """For a video: its median values, and the defect that stopped it or else its commonest class.

    The confidence of a class is its share of the frames, and the anomaly is the highest of any frame. The check and
    the findings are those of the first frame that failed in the way that decided.
    """
    frames: int
    stretches: list[Stretch]
    """Where a video that did not pass went wrong, in order."""
    bad_frames: int
    """The frames that are a reject, a review or a fault."""


class _Stretches:
    """Joins neighbouring frames of one verdict. Of too many stretches, it keeps the gravest and longest."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, int, int, Stretch]] = []
        self._count = 0
        self._open: Stretch | None = None
        self._failures: Counter[Failure] = Counter()
        self._reasons: dict[Failure, str] = {}

    def add(self, result: Result, failure: Failure) -> None:
        if self._open and self._open.verdict == result.verdict:
            self._open.last_frame, self._open.end_s = result.frame, result.time_s
        else:
            self.end()
            self._open = Stretch(result.verdict, "", result.frame, result.frame, result.time_s, result.time_s)
        self._failures[failure] += 1
        self._reasons.setdefault(failure, result.reason)

    def end(self) -> None:
        if stretch := self._open:
            stretch.reason = self._reasons[self._failures.most_common(1)[0][0]]
            self._count += 1
            keep = heapq.heappush if len(self._kept) < MAX_STRETCHES else heapq.heappushpop
            keep(self._kept, (_GRAVITY[stretch.verdict], self._failures.total(), -self._count, stretch))
            self._open, self._failures, self._reasons = None, Counter(), {}

    def in_order(self) -> list[Stretch]:
        return [kept[-1] for kept in sorted(self._kept, key=lambda kept: -kept[2])]


class FileTally:
    """Takes the results of one file's frames, in order, and applies the card's `file_rule`."""

    def __init__(self, card: Card, file: str = "") -> None:
        self.file = file
        self.frames = self.bad_frames = 0
        self._card = card
        self._votes: dict[str, dict[str | float, int]] = {t.name: defaultdict(int) for t in card.targets if t.is_class}
        self._values: dict[str, list[float]] = {t.name: [] for t in card.targets if not t.is_class}
        self._risks: dict[str, float] = defaultdict(float)  # not from the card: the line may swap models in a weld
        self._random = random.Random(0)
        self._latest = Result("fault", "the file has no frames", file=file)
        self._fault: Result | None = None
        self._unjudged = False
        self._anomaly = 0.0
        self._stretches = _Stretches()
        self._examples: dict[Failure, Result] = {}  # the first frame that failed in each way
        self._deciding: dict[Verdict, Failure] = {}  # the commonest failure in the first long run of each verdict
        self._flagged: Counter[Failure] = Counter()  # frames of all ended runs
        self._run: Counter[Failure] = Counter()  # the same for the open run

    def add(self, result: Result) -> None:
        self._latest = result
        seen = self.frames
        self.frames = seen + 1
        verdict = result.verdict
        if verdict in _GRAVITY:
            self.bad_frames += 1
            failure = _failure(result)
            self._stretches.add(result, failure)
            if verdict == "fault":
                self._fault = self._fault or result
                return
            self._run[failure] += 1
            self._examples.setdefault(failure, result)
        else:
            self._unjudged |= verdict == "unjudged"
            if self._run or self._fault:
                self._end_run()
        self._anomaly = max(self._anomaly, result.anomaly)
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
            return FileResult(replace(self._latest, file=self.file), self.frames, [], self.bad_frames)
        result = Result("fault", self._fault.reason, file=self.file) if self._fault else self._summary()
        stretches = self._stretches.in_order() if result.verdict in _GRAVITY else []
        return FileResult(result, self.frames, stretches, self.bad_frames)

    def _summary(self) -> Result:
        verdict, reason, example = self._verdict()
        result = Result(verdict, reason, file=self.file, anomaly=self._anomaly)
        if example:
            result.check, result.check_target, result.findings = example.check, example.check_target, example.findings
        result.risks = {name: total / self.frames for name, total in self._risks.items()}
        thresholds = self._card.thresholds
        for target, span in zip(self._card.targets, score_slices(self._card.targets), strict=True):
            name = target.name
            if target.is_class:
                votes = Counter(self._votes[name])
                defect = example and _defect(example, target, span, thresholds.bands.get(name, Band()))
                result.outputs[name] = named = defect or votes.most_common(1)[0][0]
                result.confidence[name] = votes[named] / self.frames
                continue
            margin = thresholds.file_margins.get(name, thresholds.margins.get(name, 0.0))
            result.outputs[name] = steady = statistics.median(self._values[name])
            result.intervals[name] = interval = steady - margin, steady + margin
            if result.verdict == "pass" and not all(map(target.within_limits, interval)):
                result.verdict, result.reason = "review", f"the steady {name} is too close to its limit"
                result.check, result.check_target = "limit", name
        return result

    def _end_run(self) -> None:
        """Rejects and reviews make one run together. It rejects only if its rejects alone are enough."""
        self._stretches.end()
        min_run = self._card.file_rule.min_run
        run, self._run = self._run, Counter()
        self._flagged.update(run)
        if run and run.total() >= min_run:
            verdict, failure, _ = _worst(run, min_run)
            self._deciding.setdefault(verdict, failure)

    def _verdict(self) -> tuple[Verdict, str, Result | None]:
        """With its reason, and a frame that failed for that reason."""
        enough = frames_that_decide(self._card.file_rule, self.frames)
        if "reject" not in self._deciding and self._flagged.total() >= enough:
            verdict, failure, frames = _worst(self._flagged, enough)
            example = self._examples[failure]
            return verdict, f"{example.reason} ({frames} of {self.frames} frames)", example
        for verdict in ("reject", "review"):
            if deciding := self._deciding.get(verdict):
                return verdict, self._examples[deciding].reason, self._examples[deciding]
        return ("unjudged", NO_RULE, None) if self._unjudged else ("pass", "", None)


def _defect(failed: Result, target: Target, span: slice, band: Band) -> str | float | None:
    """The class of `target` for which a frame failed, if it did."""
    if target.good and failed.outputs[target.name] not in target.good:
        return failed.outputs[target.name]
    if failed.verdict != "reject" or failed.risks.get(target.name, 0.0) < band.reject_from:
        return None
    # The risk alone rejected it, though a good class is the likeliest.
    chances = dict(zip(target.classes, failed.scores[span], strict=False))
    return max(chances.keys() - set(target.good), key=lambda name: (chances[name], name), default=None)


def _worst(flagged: Counter[Failure], enough: int) -> tuple[Verdict, Failure, int]:
    """`reject` if there are enough rejects, else `review`; with the commonest failure, and the frames that count."""
    rejects = Counter({key: frames for key, frames in flagged.items() if key[0] == "reject"})
    counted = rejects if rejects.total() >= enough else flagged
    return "reject" if counted is rejects else "review", counted.most_common(1)[0][0], counted.total()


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
