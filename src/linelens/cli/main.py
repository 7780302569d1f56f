"""The `linelens` command: finds the verb, and turns users' mistakes into one message and exit code 2."""

import atexit
import errno
import gc
import importlib
import os
import sys

import typer

from linelens import __version__
from linelens.core.console import say
from linelens.core.errors import LinelensError
from linelens.core.files import DISK_FULL

VERBS = ("demo", "check", "train", "evaluate", "adjust", "predict", "explain", "compare", "monitor", "bench", "info")
"""Each is a module of this package with a function of the same name."""
_WITHOUT_BLAS = {"predict", "explain", "monitor", "bench", "info"}


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def build_app(verbs: tuple[str, ...] = VERBS) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def linelens(version: bool = typer.Option(False, "--version", callback=_version, help="Show the version.")) -> None:
        """Train a small vision model on your own line's images and run it at camera speed on a CPU."""

    for verb in verbs:
        app.command(verb)(getattr(importlib.import_module(f"linelens.cli.{verb}"), verb))
    return app


def main() -> None:
    named = tuple(word for word in sys.argv[1:2] if word in VERBS)
    if _WITHOUT_BLAS.intersection(named):
        # NumPy and OpenCV each start a thread per core for matrix products, and these spin for a while.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # or Python would search all that was imported for garbage before it exits
    try:
        build_app(named or VERBS)(prog_name="linelens")
    except LinelensError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and not (error.filename or error.winerror):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # how Windows reports a closed pipe
            sys.exit(1)
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        advice = " Free some space there, or write to another disk." if error.errno in DISK_FULL else ""
        say(f"Error: {where}{error.strerror or error}.{advice}")
        sys.exit(2)
