"""The rows of a comparison: the user's models and sweeps, or the tables of the two papers."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from msgspec import Struct

from linelens.core.errors import SettingsError
from linelens.core.targets import Target, is_mixed

BASELINES = tuple(
    f"{features}+{learner}"
    for learners in (("SVC", "KNC"), ("SVR", "KNR"))
    for features, learner in product(("HOG", "LBP"), learners)
)
DEFAULT_MODELS = ("compact", "mobilenetv3_small_100")


class Row(Struct, frozen=True):
    name: str
    settings: dict[str, Any] = {}
    """What sets this row apart. A baseline's name is its `model`."""
    defaults: dict[str, Any] = {}
    """The paper's settings for this row, which the user's override."""
    learns: str = "all"
    """`classes` or `values`, for a row that learns only those targets."""
    paper: str = ""
    """What the paper reports, on its own data and hardware."""

    def own(self, targets: Sequence[Target]) -> tuple[Target, ...]:
        return tuple(t for t in targets if self.learns in ("all", "classes" if t.is_class else "values"))


_WELD_FIGURES = {
    "C&R-PSO": "100%; R² 0.957, 0.962; MAE 83.2, 8.48; 2.24 ms",
    "C&R": "100%; R² 0.942, 0.909; MAE 107.8, 16.8; 2.24 ms",
    "C": "100%; 1.85 ms",
    "R": "R² 0.946, 0.981; MAE 92.6, 5.84; 1.88 ms",
    "HOG+SVC": "98.01%",
    "HOG+KNC": "94.81%",
    "LBP+SVC": "69.43%",
    "LBP+KNC": "69.28%",
    "HOG+SVR": "R² 0.440, 0.521; MAE 369.7, 45.4",
    "HOG+KNR": "R² 0.546, 0.076; MAE 294.3, 47.0",
    "LBP+SVR": "R² -0.235, -1.313; MAE 548.5, 99.9",
    "LBP+KNR": "R² 0.010, -0.108; MAE 414.2, 61.4",
}
_CASTING_PEERS = {  # test F1, and seconds for the test set
    "ghostnet_100": (0.99431, 10.90),
    "mobilenetv3_small_100": (0.99809, 13.59),
    "res2net50_26w_4s": (0.99809, 12.81),
    "shufflenet_v2_x1_0": (0.99809, 13.64),
}
_PEER_TRAINING = {"optimiser": "adam", "learning_rate": 3e-4, "batch_size": 32, "epochs": 50}
_AGENT_KEYS = ("agents", "moves", "window", "trajectories")
_AGENT_FIGURES = {  # N, T, w, C
    (5, 5, 20, 3): (0.89051, 1.68),
    (10, 3, 20, 3): (0.93985, 1.67),
    (10, 5, 10, 3): (0.89051, 1.84),
    (10, 5, 20, 3): (0.95551, 1.84),
    (10, 5, 20, 5): (0.97164, 1.85),
    (10, 5, 20, 7): (0.97692, 1.83),
    (10, 5, 20, 9): (0.98099, 1.86),
    (10, 5, 30, 3): (0.98667, 1.85),
    (10, 5, 40, 3): (0.98305, 1.88),
    (10, 7, 20, 3): (0.96629, 2.41),
    (10, 9, 20, 3): (0.98299, 2.64),
    (15, 5, 20, 3): (0.98292, 2.05),
    (20, 5, 20, 3): (0.98677, 2.24),
}
_CASTING_TEST_IMAGES = 715

PAPER_NOTES = {
    "weld-paper": (
        "The paper's figures are balanced accuracy, then R² and MAE for power (W) and speed (mm/s), then time per "
        "frame on a GPU. They come from its own 15 welds, split by frame, with MobileNetV2 after 30 epochs, and a "
        "search of 30 iterations with 5 particles."
    ),
    "casting-paper": (
        "The paper's figures are the F1 of its best epoch on the test set, and the time per image on a GPU, after "
        "200 epochs for the agents and 50 for the other networks, on 6,633 images. Its F1 values fit the good class "
        "as the positive one."
    ),
}


def _casting_figures(f1: float, test_s: float) -> str:
    return f"F1 {f1:.5f}; {1000 * test_s / _CASTING_TEST_IMAGES:.1f} ms"


def _model_row(model: str, recipe: str | None) -> Row:
    if model.upper() in BASELINES:
        name = model.upper()
        paper = _WELD_FIGURES[name] if recipe == "weld-paper" else ""
        return Row(name, {"model": name}, learns="classes" if name.endswith("C") else "values", paper=paper)
    if recipe != "casting-paper" or model == "scouts":
        return Row(model, {"model": model})
    if model == "agents":
        return Row(model, {"model": model}, paper=_casting_figures(*_AGENT_FIGURES[10, 5, 20, 3]))
    paper = _casting_figures(*_CASTING_PEERS[model]) if model in _CASTING_PEERS else ""
    return Row(model, {"model": model}, _PEER_TRAINING, paper=paper)


def _weld_table(targets: Sequence[Target]) -> list[Row]:
    """Table 1. With only classes or only values there is nothing to balance, and the rows that need both go."""
    rows = [
        Row("C&R-PSO", {"balance": "pso"}, paper=_WELD_FIGURES["C&R-PSO"]),
        Row("C&R", {"balance": 0.0}, paper=_WELD_FIGURES["C&R"]),
        Row("C", {"balance": 0.0}, learns="classes", paper=_WELD_FIGURES["C"]),
        Row("R", {"balance": 0.0}, learns="values", paper=_WELD_FIGURES["R"]),
        *(_model_row(name, "weld-paper") for name in BASELINES),
    ]
    return [row for row in rows if row.own(targets) and (is_mixed(targets) or row.learns != "all")]


def _swept(sweep: Sequence[str]) -> list[dict[str, str]]:
    """Every combination of the values in `KEY=1,2` options."""
    axes = {}
    for text in sweep:
        key, _, values = text.partition("=")
        if not values.strip(", "):
            raise SettingsError(f"--sweep takes KEY=1,2 or paper, not {text!r}.")
        axes[key.strip().replace("-", "_")] = dict.fromkeys(filter(None, map(str.strip, values.split(","))))
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def table_rows(targets: Sequence[Target], models: Sequence[str], sweep: Sequence[str], recipe: str | None) -> list[Row]:
    """`models` times `sweep`. With neither, a recipe's table, or else a small and a pretrained network."""
    if "paper" in sweep:
        if recipe != "casting-paper" or models:
            raise SettingsError(
                "--sweep paper is the casting paper's Table 1: use --recipe casting-paper, and no --models."
            )
        rows = [
            Row(
                "N={} T={} w={} C={}".format(*values),
                dict(zip(_AGENT_KEYS, values, strict=True)),
                paper=_casting_figures(*figures),
            )
            for values, figures in _AGENT_FIGURES.items()
        ]
    elif models:
        rows = [_model_row(model, recipe) for model in dict.fromkeys(models)]
    elif sweep:
        rows = [Row("")]
    elif recipe == "weld-paper":
        rows = _weld_table(targets)
    else:
        rows = [_model_row(model, recipe) for model in ((*_CASTING_PEERS, "agents") if recipe else DEFAULT_MODELS)]
    for row in rows:
        if not row.own(targets):
            raise SettingsError(f"{row.name} learns {row.learns}, and this dataset has none.")
    return [
        Row(" ".join([row.name, *map("=".join, point.items())]).strip(), row.settings | point, row.defaults, row.learns)
        if point
        else row
        for row in rows
        for point in _swept([text for text in sweep if text != "paper"])
    ]
