"""Job functions for the tests of jobs/. Workers import them by name, so they are not in a test module."""

import os
import signal
import time
from pathlib import Path


def square(job):
    """Leaves a mark in the job's folder for each run."""
    folder, number = job
    with (Path(folder) / f"ran-{number}").open("a") as marks:
        marks.write("x")
    if number < 0:
        raise ValueError("negative")
    return {"square": number**2, "pair": (number, float("inf"))}


def process_id(_):
    return os.getpid()


def die_once(job):
    """Kills its own worker the first time that it meets the number 3."""
    folder, number = job
    mark = Path(folder) / "died"
    if number == 3 and not mark.exists():
        mark.touch()
        os._exit(1)
    return number**2


def stop_and_wait(process):
    """Ends the process with that id, and gives no answer for a while."""
    os.kill(process, signal.SIGTERM)
    time.sleep(60)
