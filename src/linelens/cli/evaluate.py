"""`linelens evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from linelens.cli import options
from linelens.cli.output import show, show_json
from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.files import check_output

GoodHere = Annotated[
    list[str] | None,
    typer.Option("--good", metavar="A,B", help="DATA's good classes, if the model's have other names."),
]
AllGood = Annotated[bool, typer.Option("--all-good", help="Every image in DATA is a good part.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="A table's code page, such as cp1252.")]


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    as_json: options.Json = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD.onnx", help="Compare the verdicts with those of this model.")
    ] = None,
    good: GoodHere = None,
    all_good: AllGood = False,
    group: options.Group = None,
    encoding: Encoding = None,
    threads: options.Threads = None,
    bit_depth: options.BitDepth = None,
    bayer: options.Bayer = None,
    device: options.Device = "cpu",
) -> None:
    """Score a model on labelled images: on DATA's test split, if it has one."""
    from linelens.evaluation.evaluate import evaluate_path
    from linelens.runtime.model import load

    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise SettingsError(f"The report {report} must end in .html.")
        check_output(report, [model_file, data, against or data])
        from linelens.evaluation.report import write_report

    loaded = partial(load, threads=threads, device=device, bit_depth=bit_depth, bayer=bayer)
    model, old = loaded(model_file), loaded(against) if against else None
    evaluation = evaluate_path(model, data, group, against=old, good=good or (), all_good=all_good, encoding=encoding)
    if as_json:
        show_json(evaluation.as_dict())
    else:
        show([evaluation.summary(), "\n"])
    if report:
        training = {key: model.card.results.get(key) or () for key in ("curves", "candidates", "search")}
        write_report(report, model, evaluation, **training)
        say(f"Wrote {report}.")
    if evaluation.all_images.faults:
        raise typer.Exit(1)
