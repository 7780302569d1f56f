"""`predict --plot`: each target of a video against time, with its limits."""

import math
import textwrap
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from linelens.core.targets import Target
from linelens.core.text import for_terminal
from linelens.evaluation import charts
from linelens.frames.sources import is_sequence
from linelens.runtime.card import Band, Card
from linelens.runtime.names import OutputNames
from linelens.runtime.per_file import FileResult, FileTally, starts_file
from linelens.runtime.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 1500
_DASHED: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
_PASS_BELOW, _REJECT_BEYOND = "passes below this", "rejects beyond this"
_SHADES = {"reject": charts.RED, "review": charts.AMBER, "fault": "#5c3d99"}


class _Timeline:
    """One video's answers: a few bytes per frame."""

    def __init__(self, card: Card, file: str) -> None:
        self.tally = FileTally(card, file)
        self._card = card
        self._times = array("d")
        self._frames = array("I")
        self._anomalies = array("f")
        self._timed = True
        self._series = [array("f") for _ in card.targets]

    def add(self, result: Result) -> None:
        self.tally.add(result)
        if result.outputs:
            self._timed &= result.time_s is not None
        elif result.time_s is None and self._times and self._timed:
            return  # The fault that ends a damaged video has no time.
        self._times.append(result.time_s or 0.0)
        self._frames.append(result.frame)
        self._anomalies.append(result.anomaly if result.outputs else math.nan)
        for target, series in zip(self._card.targets, self._series, strict=True):
            output = result.risks.get(target.name, result.outputs.get(target.name, math.nan))
            series.append(target.classes.index(output) if isinstance(output, str) else output)

    def save(self, names: OutputNames) -> None:
        if self.tally.frames < 2 and not is_sequence(self.tally.file):
            return
        card, answer = self._card, self.tally.close()
        self._timed &= self._times[-1] > 0
        # A model of good parts alone has no risk to show.
        shown = [pair for pair in zip(card.targets, self._series, strict=True) if not _is_all_good(pair[0])]
        anomaly = not shown or any(check.name == "anomaly" for check in card.checks)
        with charts.drawing(10, 1.1 + 1.9 * (len(shown) + anomaly)) as figure:
            panels = figure.subplots(len(shown) + anomaly, sharex=True, squeeze=False)[:, 0]
            for (target, series), axes in zip(shown, panels, strict=False):
                self._draw_series(axes, series)
                self._draw_target(axes, target, answer.result)
            if anomaly:
                self._draw_series(panels[-1], self._anomalies)
                panels[-1].axhline(1, color=charts.AMBER, label=_PASS_BELOW, **_DASHED)
                panels[-1].set_ylabel("anomaly")
            legend: dict[str, Any] = {}
            for axes in panels:
                self._shade(axes, answer)
                handles, labels = axes.get_legend_handles_labels()
                legend |= dict(zip(labels, handles, strict=True))
            figure.legend(handles=legend.values(), loc="outside lower center", ncols=7)
            panels[-1].set_xlabel("time (s)" if self._timed else "frame")
            title = ": ".join(
                filter(None, [Path(answer.result.file).name, answer.result.verdict, answer.result.reason])
            )
            figure.suptitle(textwrap.fill(for_terminal(title), 120), wrap=False)
            figure.savefig(names.path(answer.result.file, ".plot.png"), dpi=120)

    @property
    def _places(self) -> np.ndarray:
        return np.asarray(self._times if self._timed else self._frames)

    def _draw_series(self, axes: "Axes", series: "array[float]") -> None:
        """A long video is drawn as the lowest and highest answer in each column, so that no spike is lost."""
        starts = np.unique(np.linspace(0, len(series) - 1, _COLUMNS).astype(np.int64))
        extremes = np.stack([np.fmin.reduceat(series, starts), np.fmax.reduceat(series, starts)], axis=1)
        places = self._places[starts].repeat(2)
        axes.plot(places, extremes.ravel(), color=charts.BLUE, linewidth=0.8, label="each frame")

    def _draw_target(self, axes: "Axes", target: Target, summary: Result) -> None:
        axes.set_ylabel(for_terminal(f"{target.name}: risk" if target.good else target.name))
        for limit in (target.low, target.high):
            if limit is not None:
                axes.axhline(limit, color=charts.RED, label=_REJECT_BEYOND, **_DASHED)
        if target.good:
            band = self._card.thresholds.bands.get(target.name, Band())
            axes.axhline(band.pass_below, color=charts.AMBER, label=_PASS_BELOW, **_DASHED)
            axes.axhline(band.reject_from, color=charts.RED, label=_REJECT_BEYOND, **_DASHED)
            axes.set_ylim(-0.05, 1.05)
        elif target.is_class:
            axes.set_yticks(range(len(target.classes)), map(for_terminal, target.classes))
        elif interval := summary.intervals.get(target.name):
            axes.axhspan(*interval, color=charts.BLUE, alpha=0.12, linewidth=0, label="steady value, 90% interval")

    def _shade(self, axes: "Axes", answer: FileResult) -> None:
        last = self._places[-1]
        for stretch in answer.stretches:
            span = (stretch.start_s, stretch.end_s) if self._timed else (stretch.first_frame, stretch.last_frame)
            start, end = (last if edge is None else edge for edge in span)
            shade = _SHADES[stretch.verdict]
            # A stretch of one frame has no width, and shows by its edge.
            edge = {"edgecolor": shade + "90", "linewidth": 1.5 * (end - start < (last - self._places[0]) / 200)}
            axes.axvspan(start, end, facecolor=shade + "28", label=f"{stretch.verdict} frames", **edge)


def _is_all_good(target: Target) -> bool:
    return target.is_class and len(target.good) == len(target.classes)


def plotting(batches: Iterable[list[Result]], card: Card, names: OutputNames) -> Iterator[list[Result]]:
    """Pass the batches on, and save a picture for each video that goes by."""
    timeline: _Timeline | None = None
    for batch in batches:
        for result in batch:
            if timeline is None or starts_file(result, timeline.tally.file):
                if timeline:
                    timeline.save(names)
                timeline = _Timeline(card, result.file)
            timeline.add(result)
        yield batch
    if timeline:
        timeline.save(names)
