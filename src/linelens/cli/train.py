"""`linelens train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from linelens.cli.options import (
    Assignments,
    Cluster,
    Config,
    Epochs,
    Good,
    Group,
    Limit,
    Recipe,
    Roi,
    Seed,
    Size,
    Targets,
    Threads,
    TrainingDevice,
)
from linelens.core.errors import needs_extra


def train(
    data: Annotated[
        list[Path], Argument(metavar="DATA", help="A folder of class folders, or a label table; or several.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The model file to write.")] = Path("part.onnx"),
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="trimmed, compact, scouts, agents or a timm name.  [default: auto]"),
    ] = None,
    good: Good = None,
    limit: Limit = None,
    targets: Targets = None,
    group: Group = None,
    recipe: Recipe = None,
    config: Config = None,
    max_escape: Annotated[float | None, Option(metavar="SHARE", help="The share of bad parts that may pass.")] = None,
    max_latency: Annotated[float | None, Option(metavar="MS", help="The most that one image may take.")] = None,
    min_run: Annotated[int | None, Option(metavar="N", help="Consecutive frames that decide a video.")] = None,
    roi: Roi = None,
    size: Size = None,
    bit_depth: Annotated[int | None, Option(metavar="BITS", help="The bits that 16-bit files really use.")] = None,
    balance: Annotated[
        str | None, Option(metavar="A|pso", help="Weigh the class loss by 10^A, or search for A.")
    ] = None,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Pretrained weights, as .safetensors.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="The time budget.  [default: 10]")] = None,
    epochs: Epochs = None,
    steps: Annotated[int | None, Option(metavar="N", help="The exact number of steps, as in a model's card.")] = None,
    seed: Seed = None,
    device: TrainingDevice = None,
    threads: Threads = None,
    cluster: Cluster = None,
    assignments: Assignments = None,
) -> None:
    """Train a model on your images, and write it with a report of how good it is."""
    options = {name: value for name, value in locals().items() if value is not None and name != "assignments"}
    from linelens import api

    with needs_extra("train"):
        from linelens.training.settings import parse_assignments

    options = parse_assignments(assignments or ()) | options
    api.train(**options)
