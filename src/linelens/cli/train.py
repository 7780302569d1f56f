"""`linelens train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from linelens.cli.evaluate import Encoding
from linelens.cli.options import (
    Assignments,
    Bayer,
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
        list[Path],
        Argument(metavar="DATA", help="One or more folders of images, or label tables."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The model file to write.")] = Path("part.onnx"),
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="patches, compact, trimmed, scouts, agents or a timm name.  [default: auto]"),
    ] = None,
    good: Good = None,
    all_good: Annotated[bool | None, Option("--all-good", help="Every image shows a good part.")] = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Keep this model's settings, rules and split.")
    ] = None,
    limit: Limit = None,
    allow: Annotated[
        list[str] | None, Option(metavar="CLASS:KEY=MAX", help="Let findings pass up to a count, length or area.")
    ] = None,
    mm_per_pixel: Annotated[float | None, Option(metavar="F", help="The side of a pixel, for sizes in mm.")] = None,
    ignore: Annotated[Path | None, Option(metavar="MASK.png", help="White where the model must not look.")] = None,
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
    bayer: Bayer = None,
    encoding: Encoding = None,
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
