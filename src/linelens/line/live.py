"""Counts, trends and drift since the monitor started."""

import statistics
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from prometheus_client import Histogram

from linelens.core.errors import FrameError
from linelens.frames.measures import vitals
from linelens.line.config import Config
from linelens.line.inspection import PART_KINDS, Inspection
from linelens.runtime.model import Model
from linelens.runtime.result import VERDICTS

_BUCKETS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_FEWEST_FOR_RATE, _FEWEST_FOR_DRIFT = 20, 5


class Live:
    """With a PLC, the line is measured in parts and welds; without one, in frames."""

    def __init__(self, config: Config) -> None:
        self._alarms, self._by_part = config.alarms, config.has_plc
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._recent: deque[str] = deque(maxlen=config.alarms.window)
        self._latencies_s: deque[float] = deque(maxlen=1000)
        self._totals: deque[tuple[float, int]] = deque(maxlen=12)
        self._trend: deque[dict[str, str | float]] = deque(maxlen=120)
        self._vitals: deque[dict[str, float]] = deque(maxlen=15)
        self._frames = 0
        self._sampled: Inspection | None = None
        self.latency = Histogram(
            "linelens_latency_seconds", "From a frame's arrival to its stored result", buckets=_BUCKETS_S, registry=None
        )
        self.latest: Inspection | None = None
        """The latest frame or event."""
        self.latest_part: Inspection | None = None

    def add(self, entries: Sequence[Inspection]) -> None:
        now = time.perf_counter()
        with self._lock:
            for entry in entries:
                kind, verdict = entry.kind, entry.result.verdict
                self._counts[kind, verdict] += 1
                if kind in PART_KINDS:
                    self.latest_part = entry
                if self._is_counted(kind):
                    self._recent.append(verdict)
                if entry.shot:
                    self.latest = entry
                    if not entry.shot.is_event:
                        self._frames += 1
                        self._latencies_s.append(latency_s := now - entry.shot.arrived)
                        self.latency.observe(latency_s)

    def sample(self) -> None:
        """Add the latest frame, if it is new, to the trends. Called a few times a second, off the judging loop."""
        entry, before = self.latest, self._sampled
        with self._lock:
            self._totals.append((time.perf_counter(), self._frames))
        if entry is None or entry is before or entry.shot is None:
            return
        try:
            measured = vitals(entry.model.prepare(entry.shot.frame))
        except FrameError:
            return
        with self._lock:
            if before and before.model is not entry.model:
                self._trend.clear()
                self._vitals.clear()
            self._sampled = entry
            self._trend.append(entry.result.outputs)
            self._vitals.append(measured)

    def counts(self) -> dict[tuple[str, str], int]:
        """By kind and verdict."""
        with self._lock:
            return dict(self._counts)

    def summary(self) -> dict[str, Any]:
        with self._lock:
            counted = [(verdict, count) for (kind, verdict), count in self._counts.items() if self._is_counted(kind)]
            latencies_s, totals, trend = list(self._latencies_s), list(self._totals), list(self._trend)
        counts = {verdict: sum(count for which, count in counted if which == verdict) for verdict in VERDICTS}
        p50, p99 = (1000 * np.percentile(latencies_s, (50, 99))).tolist() if latencies_s else (None, None)
        return {
            "unit": "parts" if self._by_part else "frames",
            "counts": counts,
            "yield": counts["pass"] / total if (total := sum(counts.values())) > counts["unjudged"] else None,
            "frames_per_s": (totals[-1][1] - totals[0][1]) / (totals[-1][0] - totals[0][0]) if len(totals) > 1 else 0,
            "latency_ms": {"p50": p50, "p99": p99},
            "trend": trend,
            "vitals": self._usual_vitals(),
        }

    def alarms(self, model: Model) -> dict[str, str]:
        """The review rate and the drift of the image, by name; empty where all is well."""
        with self._lock:
            reviews, results = self._recent.count("review"), len(self._recent)
        is_high = results >= min(_FEWEST_FOR_RATE, self._alarms.window) and reviews > self._alarms.review_rate * results
        alarms = {"review_rate": f"{reviews} of the last {results} results need review" if is_high else ""}
        usual = self._usual_vitals()
        for name, (low, high) in model.card.vitals.items():
            value = usual.get(name, low)
            drifted = f"{name} has drifted to {value:.3g}; in training it was {low:.3g} to {high:.3g}"
            alarms[name] = "" if low <= value <= high else drifted
        return alarms

    def _is_counted(self, kind: str) -> bool:
        return kind in PART_KINDS if self._by_part else kind == "frame"

    def _usual_vitals(self) -> dict[str, float]:
        """Medians of recent samples, so that one odd part raises no alarm."""
        with self._lock:
            samples = list(self._vitals)
        if len(samples) < _FEWEST_FOR_DRIFT:
            return {}
        return {name: float(statistics.median(sample[name] for sample in samples)) for name in samples[0]}
