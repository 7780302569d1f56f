"""Charts, drawn with Matplotlib. Those for pages come back as the URL of an SVG picture."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from linelens.core.errors import needs_extra
from linelens.core.targets import Target
from linelens.core.text import for_terminal
from linelens.evaluation.pages import data_url
from linelens.runtime.card import Band

with needs_extra("train"):
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Records = Sequence[Mapping[str, Any]]
BLUE, RED, AMBER, GREY = "#2563b0", "#c8372d", "#d9950b", "#7b8491"
_MAX_POINTS = 1500
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "linelens",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
}


@contextmanager
def drawing(width_in: float = 5.0, height_in: float = 3.3) -> Iterator[Figure]:
    """A figure in the product's style. Save it inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width_in, height_in), layout="constrained")


def draw_limits(axes: Axes, target: Target) -> None:
    for limit in (target.low, target.high):
        if limit is not None:
            axes.axhline(limit, color=RED, linestyle="--", linewidth=1)


def _wrapped(text: str, width: int = 38) -> str:
    """A user's name for a label, which a chart would otherwise cut off at its edge."""
    return textwrap.fill(for_terminal(text), width)


def _url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=160, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return data_url(file.getvalue(), "image/svg+xml")


def thinned(count: int) -> np.ndarray:
    """Which of `count` points to draw: all, or the same random few every time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_MAX_POINTS])


def predicted_against_true(
    target: Target, points: tuple[Any, Any], steady: tuple[Any, Any] | None = None, title: str = ""
) -> str:
    """Each of `points` (images) and `steady` (videos) is a pair of arrays: true values, then predicted ones."""
    truth, predicted = np.asarray(points, float)[:, thinned(len(points[0]))]
    with drawing(3.9, 3.5) as figure:
        axes = figure.subplots()
        faint = 0.8 if len(truth) < 150 else 0.3
        axes.scatter(truth, predicted, 10, color=BLUE, alpha=faint, linewidths=0, rasterized=True, label="frame")
        if steady:
            axes.scatter(steady[0], steady[1], 26, color=AMBER, edgecolors="white", label="whole video")
            figure.legend(loc="outside upper center", ncols=2)
        ends = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
        axes.plot(ends, ends, color=GREY, linewidth=1)
        draw_limits(axes, target)
        axes.set(xlabel=_wrapped(f"true {target.name}"), ylabel=_wrapped(f"predicted {target.name}"))
        axes.set_title(_wrapped(title, 32))
        return _url(figure)


def trade_off(good_risks: np.ndarray, bad_risks: np.ndarray, band: Band, noun: str) -> str:
    """Escapes and false rejects if the risk were cut at each threshold, with the model's own review band."""
    low = min(1e-3, max(1e-7, band.pass_below / 3))
    reach = np.log((1 - low) / low)
    thresholds = 1 / (1 + np.exp(np.linspace(reach, -reach, 400)))
    escapes, kept = (100 * np.sort(risks).searchsorted(thresholds) / len(risks) for risks in (bad_risks, good_risks))
    with drawing() as figure:
        axes = figure.subplots()
        axes.plot(thresholds, escapes, color=RED, label=f"bad {noun}s below it")
        axes.plot(thresholds, 100 - kept, color=BLUE, label=f"good {noun}s above it")
        edges = np.clip([band.pass_below, band.reject_from], low, 1 - low)
        axes.axvspan(edges[0], edges[1], facecolor=AMBER + "33", edgecolor=AMBER, label="review band")
        axes.set_xscale("logit")
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
        axes.minorticks_off()
        ticks = [tick for tick in (1e-6, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999) if low <= tick <= 1 - low]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_yticks([0, 1, 3, 10, 30, 100], ["0", "1%", "3%", "10%", "30%", "100%"])
        axes.set(xlabel="threshold on the risk that a part is not good", xlim=(low, 1 - low), ylim=(-0.1, 130))
        figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.4)
        return _url(figure)


def curves(lines: Mapping[str, tuple[Records, str]], ylabel: str) -> str | None:
    """A line against the epoch for each label's records and key, unless that is missing or always 0."""
    series: dict[str, tuple[np.ndarray, str]] = {}
    for place, (label, (records, key)) in enumerate(lines.items()):
        points = [(record["epoch"], record[key]) for record in records if record.get(key) is not None]
        if any(value for _, value in points):
            series[label] = np.transpose(points), f"C{place % 10}" + ("-", "--", ":")[place // 10 % 3]
    if not series:
        return None
    with drawing(5.0, 3.0 + 0.12 * len(series)) as figure:
        axes = figure.subplots()
        drawn = [axes.plot(*xy, style, marker="." if len(xy[0]) < 25 else "")[0] for xy, style in series.values()]
        values = np.concatenate([xy[1] for xy, _ in series.values()])
        if "loss" in ylabel and 0 < 30 * values.min() < values.max():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="epoch", ylabel=ylabel, xlim=(0, None))
        figure.legend(drawn, [_wrapped(label, 32) for label in series], loc="outside upper center", ncols=2, fontsize=8)
        return _url(figure)


def swarm(search: Records) -> list[str]:
    """The best fitness by iteration (the weld paper's Fig. 8), and every trial's fitness against A."""
    positions, fitnesses = (np.array([step[key] for step in search], float) for key in ("positions", "fitnesses"))
    fitnesses[~np.isfinite(fitnesses)] = np.nan
    iterations = np.array([step["iteration"] for step in search])
    best_a, best = float(np.ravel(search[-1]["best_position"])[0]), search[-1]["best_fitness"]
    with drawing() as figure:
        axes = figure.subplots()
        axes.plot(iterations, fitnesses, ".", color=GREY, alpha=0.4)
        axes.plot(iterations, [step["best_fitness"] for step in search], color=BLUE, marker=".", label="best so far")
        axes.locator_params("x", integer=True)
        axes.set(xlabel="iteration", ylabel="fitness")
        axes.legend(loc="lower right")
        progress = _url(figure)
    with drawing() as figure:
        axes = figure.subplots()
        axes.scatter(positions.ravel(), fitnesses.ravel(), 14, color=GREY, alpha=0.6, linewidths=0)
        axes.plot(best_a, best, "o", color=RED, label=f"chosen: A = {best_a:.4f}")
        axes.set(xlabel="A, in the loss 10^A × class loss + value loss", ylabel="fitness")  # noqa: RUF001
        figure.legend(loc="outside upper center")
        return [progress, _url(figure)]
