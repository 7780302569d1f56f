"""Arguments and options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file made by `linelens train`.")]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of class folders, or a label table.")]
Sources = Annotated[list[Path], typer.Argument(metavar="SOURCE", help="Images, videos, or folders of them.")]
Group = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that names each item, batch or run.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, or cuda for an NVIDIA GPU.")]
BitDepth = Annotated[
    int | None,
    typer.Option(min=8, max=16, metavar="BITS", help="The camera's bit depth, if it is not the training images'."),
]
Bayer = Annotated[
    str | None,
    typer.Option(metavar="PATTERN", help="The images are raw Bayer frames: rggb, bggr, grbg or gbrg. Or none."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers, such as tcp://host:8786.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OutFolder = Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write into.")]

# Training settings. None means "not given", so that a recipe or a file may decide.
Good = Annotated[list[str] | None, typer.Option(metavar="[TARGET=]A,B", help="The classes that may pass.")]
Limit = Annotated[list[str] | None, typer.Option(metavar="TARGET=LOW:HIGH", help="The range in which a value passes.")]
Targets = Annotated[str | None, typer.Option(metavar="A,B", help="The table's columns to learn: a,b or grade:class.")]
Recipe = Annotated[str | None, typer.Option(metavar="NAME", help="weld-paper or casting-paper.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings; options override them.")]
Roi = Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Look only at this part of each image.")]
Size = Annotated[str | None, typer.Option(metavar="HxW", help="The network's input size.")]
Epochs = Annotated[int | None, typer.Option(metavar="N", help="Passes over the images, with no time limit.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Fixes the split, the augmentation and the weights.")]
TrainingDevice = Annotated[str | None, typer.Option(metavar="NAME", help="cpu or cuda.  [default: cuda if present]")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other setting.")]
