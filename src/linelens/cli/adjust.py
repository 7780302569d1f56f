"""`linelens adjust`."""

from pathlib import Path
from typing import Annotated

import typer

from linelens.cli import options
from linelens.cli.evaluate import AllGood, Encoding, GoodHere
from linelens.cli.output import show
from linelens.core.console import say


def adjust(
    model_file: options.ModelFile,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="NEW.onnx", help="The model file to write.")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why it is changed. The new file keeps this.")],
    max_false_reject: Annotated[
        float | None, typer.Option(metavar="R", help="Stop about this share of the good parts, such as 0.02.")
    ] = None,
    max_escape: Annotated[
        float | None, typer.Option(metavar="R", help="Tighten until at most this share of bad parts is shown to pass.")
    ] = None,
    limit: options.Limit = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS:KEY=MAX", help="Let findings pass up to a count, length or area: pit:count=3."),
    ] = None,
    mm_per_pixel: Annotated[float | None, typer.Option(metavar="F", help="Give sizes in mm, at this scale.")] = None,
    data: Annotated[
        Path | None,
        typer.Option("--data", metavar="DATA", help="Measure on these labelled images, not the file's own scores."),
    ] = None,
    good: GoodHere = None,
    all_good: AllGood = False,
    group: options.Group = None,
    encoding: Encoding = None,
) -> None:
    """Write a copy of a model with other thresholds, limits or rules, and show what that costs."""
    from linelens.evaluation.adjust import Wishes, adjust_file

    wishes = Wishes(max_false_reject, max_escape, tuple(limit or ()), tuple(allow or ()), mm_per_pixel)
    done = adjust_file(
        model_file, out, note, wishes, data, good=good or (), all_good=all_good, group=group, encoding=encoding
    )
    show([done.cost, "\n"])
    say(f"Wrote {out}.")
