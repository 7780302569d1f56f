"""Results on stdout, and a running count on stderr."""

import io
import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from linelens.core.layout import counted

Item = TypeVar("Item")


def show(texts: Iterable[str]) -> None:
    """Write to stdout as UTF-8, which a pipe on Windows is not by default."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.writelines(texts)
    sys.stdout.flush()


def show_json(figures: Any) -> None:
    show([json.dumps(figures, indent=2), "\n"])


def tally(verdicts: Mapping[str, int], noun: str) -> str:
    """`12 frames: 10 pass, 2 reject`."""
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(verdicts.items()))
    return f"{counted(sum(verdicts.values()), noun)}: {counts}"


def with_progress(items: Iterable[Item], verdicts: Mapping[str, int], noun: str) -> Iterator[Item]:
    """Pass the items on, showing the growing counts twice a second if stderr is a terminal."""
    due, line = time.monotonic() + 0.5 if sys.stderr.isatty() else float("inf"), ""
    for item in items:
        yield item
        if time.monotonic() > due:
            due, line = time.monotonic() + 0.5, tally(verdicts, noun)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
    if line:
        print("\r" + " " * len(line), end="\r", file=sys.stderr)
