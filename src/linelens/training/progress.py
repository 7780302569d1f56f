"""Progress on stderr, and Ctrl-C as a request to stop and keep what has been learned."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from linelens.core.console import say

Update = Callable[[int, int, dict[str, Any]], None]
LOG_EVERY_S = 20


def _figures(point: dict[str, Any]) -> str:
    names = {"loss": "loss", "val_loss": "validation loss", "val_score": "score"}
    return "  ".join(f"{label} {point[key]:.4f}" for key, label in names.items() if key in point)


@contextmanager
def progress_bar(title: str) -> Iterator[Update]:
    """Yield `update(step, total, latest point of the curve)`. A log file gets a line now and then instead of a bar."""
    console = Console(stderr=True)
    columns = TextColumn(title, markup=False), BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Progress(*columns, console=console, disable=not (title and console.is_terminal), refresh_per_second=2) as bar:
        task, logged, start = bar.add_task(""), time.monotonic(), (0, 0.0)

        def update(step: int, total: int, point: dict[str, Any]) -> None:
            nonlocal logged, start
            start = start if start[0] else (step, time.monotonic())
            bar.update(task, completed=step, total=total, description=_figures(point))
            if title and not console.is_terminal and (step == total or time.monotonic() > logged + LOG_EVERY_S):
                logged, (first, began) = time.monotonic(), start
                left = (
                    f"  {(total - step) * (logged - began) / (step - first):.0f} s left" if first < step < total else ""
                )
                say(f"{title}  step {step}/{total}  {_figures(point)}{left}")

        yield update


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. A second one interrupts as usual."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def request(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, request)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous)
