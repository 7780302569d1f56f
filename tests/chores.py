"""Job functions for the tests of jobs/. Workers import them by name, so they are not in a test module."""

import itertools
import os
import signal
import time
from contextlib import suppress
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


def die_inside_a_shard(mark):
    """Set a worker to die part of the way through its second shard, unless another has left the mark already."""
    from linelens.runtime.listing import Listing

    whole, shards = Listing.text, itertools.count(1)

    def text(listing, batches):
        number, written = next(shards), 0
        for lines in whole(listing, batches):
            yield lines
            written += len(lines)
            if number == 2 and written > 2 * 8192:  # more than the file's buffers hold, so some rows are on disk
                with suppress(FileExistsError):
                    mark.touch(exist_ok=False)
                    os._exit(1)

    Listing.text = text


def stop_and_wait(process):
    """Ends the process with that id, and gives no answer for a while."""
    os.kill(process, signal.SIGTERM)
    time.sleep(60)
