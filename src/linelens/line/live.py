"""The line as it is now: the latest results, this shift's counts, trends and drift."""

import statistics
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from prometheus_client import Histogram

from linelens.core.errors import FrameError
from linelens.frames.measures import vitals
from linelens.line.config import Config
from linelens.line.history.rows import STOPPED
from linelens.line.history.search import Filter, Search
from linelens.line.history.shifts import local_time, shift_around
from linelens.line.history.store import History
from linelens.line.inspection import PART_KINDS, Inspection
from linelens.runtime.model import Model
from linelens.runtime.result import VERDICTS

_BUCKETS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_FEWEST_FOR_RATE, _FEWEST_FOR_DRIFT = 20, 5
_STOPPED_KEPT = 12


def with_yield(counts: Mapping[str, int]) -> dict[str, Any]:
    """The count of every verdict, and the share of passes if anything was judged."""
    counts = {verdict: counts.get(verdict, 0) for verdict in VERDICTS}
    total = sum(counts.values())
    return {"counts": counts, "yield": counts["pass"] / total if total > counts["unjudged"] else None}


@dataclass
class _Samples:
    """Of the recent frames that one model judged for one camera."""

    model: Model
    outputs: deque[dict[str, str | float]] = field(default_factory=lambda: deque(maxlen=120))
    vitals: deque[dict[str, float]] = field(default_factory=lambda: deque(maxlen=15))

    def usual_vitals(self) -> dict[str, float]:
        """Medians, so that one odd part raises no alarm."""
        samples = list(self.vitals)
        if len(samples) < _FEWEST_FOR_DRIFT:
            return {}
        return {name: float(statistics.median(sample[name] for sample in samples)) for name in samples[0]}


class Live:
    """With a PLC, the line is measured in parts and welds; without one, in frames."""

    def __init__(self, config: Config, history: History) -> None:
        self._alarms, self._shift_starts = config.alarms, config.history.shifts
        self.kinds: tuple[str, ...] = PART_KINDS if config.has_plc else ("frame",)
        """The kinds of result that count toward the yield."""
        self._lock = threading.Lock()
        self._since_start: Counter[tuple[str, str]] = Counter()
        self._shift = since, until = shift_around(time.time(), self._shift_starts)
        earlier = Search(history, Filter(since, until, kind=self.kinds)).counts("verdict")
        self._in_shift = Counter({verdict: count for (verdict,), count in earlier.items()})
        stopped = Search(history, Filter(since, verdict=STOPPED, kind=self.kinds))
        newest = stopped.records(_STOPPED_KEPT, newest_first=True)
        self._stopped = deque([record["result_id"] for record in newest], _STOPPED_KEPT)
        self._recent: deque[str] = deque(maxlen=config.alarms.window)
        self._latencies_s: deque[float] = deque(maxlen=1000)
        self._totals: deque[tuple[float, int]] = deque(maxlen=12)
        self._frames = 0
        self._latest: dict[str, Inspection] = {}
        self._sampled: dict[str, Inspection] = {}
        self._samples: dict[tuple[str, str], _Samples] = {}
        """By product and camera."""
        self.latency = Histogram(
            "linelens_latency_seconds", "From a frame's arrival to its stored result", buckets=_BUCKETS_S, registry=None
        )
        self.latest_part: Inspection | None = None

    def add(self, inspections: Sequence[Inspection]) -> None:
        now = time.perf_counter()
        with self._lock:
            for each in inspections:
                kind, verdict = each.kind, each.result.verdict
                self._since_start[kind, verdict] += 1
                if kind in PART_KINDS:
                    self.latest_part = each
                if kind in self.kinds:
                    self._shift_at(each.time)[verdict] += 1
                    self._recent.append(verdict)
                    if verdict in STOPPED and each.id:
                        self._stopped.appendleft(each.id)
                if each.shot and not each.shot.is_event:
                    self._latest[each.camera] = each
                    self._frames += 1
                    self._latencies_s.append(latency_s := now - each.shot.arrived)
                    self.latency.observe(latency_s)

    def sample(self) -> None:
        """Add each camera's latest frame, if it is new, to the trends. Called a few times a second."""
        with self._lock:
            self._totals.append((time.perf_counter(), self._frames))
            latest = list(self._latest.values())
        for each in latest:
            if each is self._sampled.get(each.camera) or each.shot is None:
                continue
            try:
                measured = vitals(each.model.prepare(each.shot.frame))
            except FrameError:
                continue
            with self._lock:
                samples = self._samples.get((each.product, each.camera))
                if samples is None or samples.model is not each.model:
                    samples = self._samples[each.product, each.camera] = _Samples(each.model)
                samples.outputs.append(each.result.outputs)
                samples.vitals.append(measured)
                self._sampled[each.camera] = each

    def latest(self, camera: str | None = None) -> Inspection | None:
        """The latest frame of one camera, or of any."""
        with self._lock:
            frames = [each for each in self._latest.values() if camera in (None, each.camera)]
        return max(frames, key=lambda each: each.time, default=None)

    def stopped(self) -> list[int]:
        """The ids of the latest results that count and did not pass, newest first."""
        with self._lock:
            return list(self._stopped)

    def trend(self, product: str, camera: str) -> list[dict[str, str | float]]:
        with self._lock:
            return list(samples.outputs) if (samples := self._samples.get((product, camera))) else []

    def counts(self) -> dict[tuple[str, str], int]:
        """Since the start, by kind and verdict."""
        with self._lock:
            return dict(self._since_start)

    def vitals(self) -> dict[tuple[str, str], float]:
        """The usual brightness and sharpness, by name and camera."""
        return {(name, camera): value for camera, _, usual in self._running() for name, value in usual.items()}

    def summary(self) -> dict[str, Any]:
        with self._lock:
            counts = with_yield(self._shift_at(time.time()))
            since, latencies_s, totals = self._shift[0], list(self._latencies_s), list(self._totals)
        p50, p99 = (1000 * np.percentile(latencies_s, (50, 99))).tolist() if latencies_s else (None, None)
        return {
            "unit": "parts" if self.kinds == PART_KINDS else "frames",
            "since": local_time(since),
            **counts,
            "frames_per_s": (totals[-1][1] - totals[0][1]) / (totals[-1][0] - totals[0][0]) if len(totals) > 1 else 0,
            "latency_ms": {"p50": p50, "p99": p99},
        }

    def alarms(self) -> dict[str, str]:
        """The review rate and the drift of the images, by name; empty where all is well."""
        with self._lock:
            reviews, results = self._recent.count("review"), len(self._recent)
        is_high = results >= min(_FEWEST_FOR_RATE, self._alarms.window) and reviews > self._alarms.review_rate * results
        drifts: dict[str, list[str]] = {"brightness": [], "sharpness": []}
        for camera, model, usual in self._running():
            for name, (low, high) in model.card.vitals.items():
                if not low <= (value := usual.get(name, low)) <= high:
                    drift = f"{name} has drifted to {value:.3g}; in training it was {low:.3g} to {high:.3g}"
                    drifts.setdefault(name, []).append(f"{camera}: {drift}" if camera else drift)
        return {
            "review_rate": f"{reviews} of the last {results} results need review" if is_high else "",
            **{name: ". ".join(texts) for name, texts in drifts.items()},
        }

    def _running(self) -> list[tuple[str, Model, dict[str, float]]]:
        """Each camera, with the model and the usual vitals of the product that it saw last."""
        with self._lock:
            samples = {camera: self._samples[each.product, camera] for camera, each in self._sampled.items()}
            return [(camera, each.model, each.usual_vitals()) for camera, each in samples.items()]

    def _shift_at(self, moment: float) -> Counter[str]:
        """The counts of the current shift, which ends once `moment` is past it, or the clock has been set far back."""
        if not self._shift[0] - 60 <= moment < self._shift[1]:
            self._shift, self._in_shift = shift_around(moment, self._shift_starts), Counter()
        return self._in_shift
