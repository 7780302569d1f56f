"""`linelens evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from linelens.cli import options
from linelens.cli.output import show, show_json
from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.files import check_output


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    as_json: options.Json = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")] = None,
    group: options.Group = None,
    threads: options.Threads = None,
    bit_depth: options.BitDepth = None,
    device: options.Device = "cpu",
) -> None:
    """Score a model on labelled images: on DATA's test split, if it has one."""
    from linelens.evaluation.evaluate import evaluate_path
    from linelens.runtime.model import load

    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise SettingsError(f"The report {report} must end in .html.")
        check_output(report, [model_file, data])
        from linelens.evaluation.report import write_report

    model = load(model_file, threads=threads, device=device, bit_depth=bit_depth)
    evaluation = evaluate_path(model, data, group)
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
