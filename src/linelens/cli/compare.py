"""`linelens compare`."""

from typing import Annotated

import typer

from linelens.cli import options
from linelens.cli.evaluate import Encoding
from linelens.cli.output import show
from linelens.core.errors import needs_extra


def compare(
    data: options.Data,
    out: options.OutFolder,
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Families, timm backbones, or baselines such as HOG+SVC.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=1,2", help="A row for each value of a setting; `paper` for the casting paper's 13."),
    ] = None,
    recipe: options.Recipe = None,
    good: options.Good = None,
    limit: options.Limit = None,
    targets: options.Targets = None,
    group: options.Group = None,
    encoding: Encoding = None,
    config: options.Config = None,
    roi: options.Roi = None,
    size: options.Size = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="The time budget of each row.")] = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    device: options.TrainingDevice = None,
    threads: options.Threads = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to train at once.  [default: 1]")
    ] = None,
    cluster: options.Cluster = None,
    assignments: options.Assignments = None,
) -> None:
    """Train several models or settings on one split, and compare them."""
    given = {name: value for name, value in locals().items() if value is not None and name != "assignments"}
    from linelens import api

    with needs_extra("train"):
        from linelens.training.settings import parse_assignments

    comparison = api.compare(**parse_assignments(assignments or ()) | given)
    show([comparison.summary(), "\n"])
    if any(entry.error for entry in comparison.entries):
        raise typer.Exit(1)
