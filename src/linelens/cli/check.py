"""`linelens check`: audit a dataset."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from linelens.cli import options
from linelens.cli.output import show, show_json
from linelens.core.console import say
from linelens.core.text import for_terminal


def check(
    data: options.Data,
    targets: options.Targets = None,
    group: options.Group = None,
    good: options.Good = None,
    all_good: Annotated[bool, typer.Option("--all-good", help="Every image shows a good part.")] = False,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The labels' code page, such as gbk.")] = None,
    bayer: options.Bayer = None,
    as_json: options.Json = False,
) -> None:
    """Audit a dataset: unreadable files, labels, copies, and backgrounds that give the labels away.

    The exit code is 1 if a file is unreadable.
    """
    from linelens.data.audit import audit
    from linelens.data.columns import UnclearColumnsError
    from linelens.data.dataset import Caution
    from linelens.data.describe import describe
    from linelens.data.read import read_dataset

    read = partial(read_dataset, data, good=good or (), all_good=all_good, encoding=encoding)
    try:
        dataset = read(targets=targets or None, group=group)
    except UnclearColumnsError as unclear:
        if not unclear.targets:
            raise
        say(f"{unclear}\nChecking with those settings.")
        dataset = read(targets=unclear.targets, group=unclear.group)
        caution = Caution(f"Not ready to train without {unclear.options}.")
        dataset = replace(dataset, notes=(*dataset.notes, caution))
    found = audit(dataset, bayer)
    if as_json:
        show_json(found.as_dict())
    else:
        text = f"{describe(found.dataset, rules=False)}\n{found.summary()}"
        show(f"{for_terminal(line)}\n" for line in text.split("\n"))
    raise typer.Exit(1 if found.unreadable else 0)
