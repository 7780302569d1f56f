"""`linelens demo`."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Annotated, Literal

import typer

from linelens.cli import options
from linelens.cli.output import show
from linelens.cli.predict import predict
from linelens.core.console import say
from linelens.core.errors import SettingsError, needs_extra

_MARK = ".linelens-demo"
_ROWS_SHOWN = 8


def _command(*words: str | Path) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return "linelens " + join([str(word) for word in words])


def demo(
    kind: Annotated[
        Literal["good", "casting", "weld"] | None,
        typer.Argument(help="Good castings alone, labelled castings, or weld videos.  [default: weld, then good]"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="DIR", help="The folder to work in.  [default: demo-KIND]")
    ] = None,
    minutes: Annotated[float, typer.Option(min=0.01, metavar="M", help="The time budget for training.")] = 1.0,
    threads: options.Threads = None,
) -> None:
    """Draw a small simulated dataset, then train, evaluate and predict."""
    with needs_extra("train"):
        import torch  # noqa: F401 - find out now, not after drawing

    for one in [kind] if kind else ["weld", "good"]:
        _run(one, out or Path(f"demo-{one}"), minutes, threads)


def _run(kind: str, out: Path, minutes: float, threads: int | None) -> None:
    import linelens
    from linelens.data.demo import draw_demo
    from linelens.evaluation.wording import conclusion
    from linelens.frames.sources import find_files
    from linelens.runtime.listing import Listing

    data, model, verdicts = out / f"{kind}-data", out / f"{kind}.onnx", out / f"{kind}-verdicts.csv"
    mark, test = data / _MARK, data / "test"
    if not mark.exists() and (taken := next(filter(Path.exists, (data, model, verdicts)), None)):
        raise SettingsError(f"The demo would overwrite {taken}. Choose another folder with -o.")
    data.mkdir(parents=True, exist_ok=True)
    mark.touch()

    say(f"1/4  Drawing simulated {'welds' if kind == 'weld' else 'castings'} in {data}")
    draw_demo(kind, data)
    network = "auto" if kind == "good" else "compact"
    say("\n2/4  " + _command("train", data, "-o", model, "--good", "ok", "--model", network, "--minutes", str(minutes)))
    trained = linelens.train(data, out=model, model=network, good="ok", minutes=minutes, threads=threads)
    say("\n3/4  " + _command("evaluate", model, data))
    show(line + "\n" for line in conclusion(linelens.evaluate(trained, data)))
    per: Literal["frame", "file"] = "file" if kind == "weld" else "frame"
    say("\n4/4  " + _command("predict", model, test, "--per", per, "-o", verdicts))
    predict(model, [test], out=verdicts, per=per, threads=threads)
    files = list(find_files([test]))
    show(Listing(trained.card, "table", per == "file").text(trained.batches(files[:: len(files) // _ROWS_SHOWN])))

    say(f"These figures are for simulated images. Open the report, {model.with_suffix('.report.html')}, then try:")
    say("  " + _command("explain", model, test, "-o", out / f"{kind}-explained"))
    say("  " + _command("bench", model, test))
    say("  " + _command("train", "YOUR_FOLDER", "-o", "part.onnx", "--good", "YOUR_GOOD_CLASS"))
    say("Or watch it run, as on a line:")
    say("  " + _command("monitor", model, test, "--loop", "--rate", "30" if kind == "weld" else "4"))
