"""`linelens check`: audit a dataset."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Class folders, a label table, or its folder.")],
    targets: Annotated[str | None, typer.Option(help="The table's columns to learn: a,b or grade:class.")] = None,
    group: Annotated[str | None, typer.Option(help="The column whose equal values stay in one split.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
) -> None:
    """Audit a dataset: unreadable files, classes, sizes, duplicates and conflicting labels.

    The exit code is 1 if a file is unreadable.
    """
    from linelens.cli.output import show, show_json
    from linelens.core.console import say
    from linelens.core.text import for_terminal
    from linelens.data.audit import audit
    from linelens.data.columns import UnclearColumnsError
    from linelens.data.describe import describe
    from linelens.data.read import read_dataset

    try:
        dataset = read_dataset(data, targets=targets.split(",") if targets else None, group=group)
    except UnclearColumnsError as unclear:
        if not unclear.targets:
            raise
        say(f"{unclear}\nChecking with those settings.")
        dataset = read_dataset(data, targets=unclear.targets, group=unclear.group)
    found = audit(dataset)
    if json:
        show_json(found.as_dict())
    else:
        text = f"{describe(found.dataset, rules=False)}\n{found.summary()}"
        show(f"{for_terminal(line)}\n" for line in text.split("\n"))
    raise typer.Exit(1 if found.unreadable else 0)
