"""Arguments and options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file made by `linelens train`.")]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of class folders, or a label table.")]
Sources = Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Images, videos, or folders of them.")]
Group = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that names each item, batch or run.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, or cuda for an NVIDIA GPU.")]
BitDepth = Annotated[
    int | None,
    typer.Option(min=8, max=16, metavar="BITS", help="The camera's bit depth, if it is not the training images'."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers, such as tcp://host:8786.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
