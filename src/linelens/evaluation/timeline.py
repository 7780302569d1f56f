"""`predict --plot`: each target of a video against time, with its limits."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from linelens.core.text import for_terminal
from linelens.evaluation import charts
from linelens.runtime.card import Band, Card
from linelens.runtime.names import OutputNames
from linelens.runtime.per_file import FileTally, starts_file
from linelens.runtime.result import Result

_COLUMNS = 1500
_SHADES = {"reject": charts.RED, "review": charts.AMBER, "fault": "#5c3d99"}


class _Timeline:
    """One video's answers: four bytes per frame and target."""

    def __init__(self, card: Card, file: str) -> None:
        self.tally = FileTally(card, file)
        self._card = card
        self._times = array("d")
        self._timed = True
        self._series = [array("f") for _ in card.targets]

    def add(self, result: Result) -> None:
        self.tally.add(result)
        if not result.outputs:
            return
        self._timed &= result.time_s is not None
        self._times.append(result.frame if result.time_s is None else result.time_s)
        for target, series in zip(self._card.targets, self._series, strict=True):
            output = result.risks.get(target.name, result.outputs[target.name])
            series.append(target.classes.index(output) if isinstance(output, str) else output)

    def save(self, names: OutputNames) -> None:
        if len(self._times) < 2:
            return
        card, answer = self._card, self.tally.close()
        # A long video is drawn as the lowest and highest answer in each column, so that no spike is lost.
        starts = np.unique(np.linspace(0, len(self._times) - 1, _COLUMNS).astype(np.int64))
        times = np.asarray(self._times)[starts].repeat(2)
        with charts.drawing(10, 0.7 + 1.9 * len(card.targets)) as figure:
            panels = figure.subplots(len(card.targets), sharex=True, squeeze=False)[:, 0]
            for target, series, axes in zip(card.targets, self._series, panels, strict=True):
                extremes = np.stack([np.minimum.reduceat(series, starts), np.maximum.reduceat(series, starts)], axis=1)
                axes.plot(times, extremes.ravel(), color=charts.BLUE, linewidth=0.8)
                axes.set_ylabel(for_terminal(f"{target.name}: risk" if target.good else target.name))
                charts.draw_limits(axes, target)
                if target.good:
                    band = card.thresholds.bands.get(target.name, Band())
                    axes.axhline(band.pass_below, color=charts.AMBER, linestyle="--", linewidth=1)
                    axes.axhline(band.reject_from, color=charts.RED, linestyle="--", linewidth=1)
                    axes.set_ylim(-0.05, 1.05)
                elif target.is_class:
                    axes.set_yticks(range(len(target.classes)), map(for_terminal, target.classes))
                elif target.name in answer.result.intervals:
                    axes.axhspan(*answer.result.intervals[target.name], color=charts.BLUE, alpha=0.12, linewidth=0)
                for stretch in answer.stretches:
                    span = (
                        (stretch.start_s, stretch.end_s) if self._timed else (stretch.first_frame, stretch.last_frame)
                    )
                    start, end = (times[-1] if edge is None else edge for edge in span)
                    axes.axvspan(start, end, color=_SHADES[stretch.verdict], alpha=0.13, linewidth=1)
            panels[-1].set_xlabel("time (s)" if self._timed else "frame")
            title = [Path(answer.result.file).name, answer.result.verdict, answer.result.reason]
            figure.suptitle(for_terminal(": ".join(filter(None, title))), wrap=False)
            figure.savefig(names.path(answer.result.file, ".plot.png"), dpi=120)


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
