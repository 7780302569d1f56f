"""A simulated line: a PLC and a troublesome camera around a real monitor, with real files and default settings.

Only the clock is made up. The monitor's loops are turned in step on one thread, so a seed always gives the same run.
Each picture's mean brightness is its serial number, so the value that the PLC reads shows whose picture was judged.
"""

import heapq
import itertools
import os
import random
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from handmade import SIZE_HW, write_model

from linelens.line.config import load_config
from linelens.line.history.store import History
from linelens.line.monitor import Monitor
from linelens.line.station import Station, load_models

TROUBLES = {
    "none": 70,
    "late": 4,
    "very late": 1,
    "missing": 4,
    "doubled": 4,
    "doubled late": 2,
    "renamed": 4,
    "overwritten": 4,
    "archived": 2,
    "stray": 4,
    "restart": 1,
}
"""With their shares of the parts, in percent."""
STEP_S, SERIALS, FAULT = 0.025, 1000, 5
IMPATIENT = 0.0025
"""The chance, at each step without Ready, that the PLC triggers all the same."""


@dataclass
class Picture:
    part: int
    """0 for one that shows no part."""
    is_regular: bool
    """Whether it is its part's first picture, and came in time."""


class Line:
    def __init__(self, folder, seed, *, named):
        self.now, self.random, self.named = 1000.0, random.Random(seed), named
        self.hot, self.noise = folder / "hot", np.random.default_rng(seed)
        (self.hot / "done").mkdir(parents=True)
        self.config = load_config(
            source={"address": str(self.hot), "part_id_pattern": r"part(\d+)_" if named else ""},
            history={"folder": str(folder / "history"), "images_per_s": 0},
            modbus={},
        )
        self.models = load_models(self.config, write_model(folder / "part.onnx"), 1)
        self.plan, self.order, self.serials, self.pictures = [], itertools.count(), itertools.count(), {}
        self.hasty = set()
        """Parts whose file was overwritten before any look could show its first picture."""
        self.monitor = None

    def start(self):
        history = History(self.config.history.folder)
        history._writer.execute("PRAGMA synchronous = OFF")
        self.monitor = Monitor(Station(self.config, history, self.models), self.config, history)
        self.monitor.sources[0].arrivals.trusts_times = False  # as on a share, which is the harder case

    def crash(self):
        self.monitor.history.close()
        self.monitor = None

    def step(self, seconds=STEP_S):
        self.now += seconds
        while self.plan and self.plan[0][0] <= self.now:
            heapq.heappop(self.plan)[2]()
        if self.monitor:
            self.monitor.sources[0].turn(threading.Event())
            while not self.monitor.loops[0].turn(0):
                pass
            self.monitor.watch()

    def after(self, seconds, action):
        heapq.heappush(self.plan, (self.now + seconds, next(self.order), action))

    def take(self, part, suffix=".png", *, is_regular=False):
        """A new picture's path and bytes."""
        serial = next(self.serials)
        self.pictures[serial % SERIALS] = Picture(part, is_regular)
        pixels = self.noise.integers(-3, 4, SIZE_HW).ravel()
        whole, rest = divmod(round((70 + serial % SERIALS / 10) * pixels.size) - pixels.sum(), pixels.size)
        pixels += whole + (np.arange(pixels.size) < rest)
        path = self.hot / f"{f'part{part}' if self.named else 'shot'}_{serial}{suffix}"
        self.after(20, lambda: [each.unlink(missing_ok=True) for each in (path, self.hot / "done" / path.name)])
        return path, cv2.imencode(suffix, pixels.reshape(SIZE_HW).astype(np.uint8))[1].tobytes()

    def write(self, seconds, path, data, offset=0):
        def action():
            with path.open("r+b" if path.exists() else "wb") as file:
                file.seek(offset)
                file.write(data)
            os.utime(path, (self.now, self.now))

        self.after(seconds, action)

    def photograph(self, part, trouble):
        """Plan the camera's files. Returns whether the part's own picture will be whole in time."""
        between = self.random.uniform
        delay = {"late": between(1.05, 5), "very late": between(6, 9)}.get(trouble, between(0.03, 0.25))
        if trouble == "missing":
            return False
        if trouble == "renamed":
            pause = self.random.choice((between(0, 0.3), between(1, 9)))
            path, data = self.take(part, is_regular=pause < 1)
            self.write(delay, path.with_suffix(".tmp"), data)
            self.after(delay + pause, lambda: path.with_suffix(".tmp").rename(path))
            return pause < 1
        if trouble == "overwritten":  # in place, with a pause halfway
            pause = self.random.choice((between(0, 0.1), between(0.6, 3)))
            path, data = self.take(part, ".bmp", is_regular=pause < 0.6)
            if self.named:
                self.write(delay, path, self.take(part, ".bmp")[1])
                delay += (gap := between(0, 0.7))
                if gap < STEP_S:
                    self.hasty.add(part)
            else:
                path = self.hot / "latest.bmp"
            half = len(data) - SIZE_HW[0] * SIZE_HW[1] // 2
            self.write(delay, path, data[:half])
            self.write(delay + pause, path, data[half:], half)
            return pause < 0.6
        path, data = self.take(part, is_regular=delay < 1)
        self.write(delay, path, data)
        if trouble.startswith("doubled"):
            self.write(delay + (between(0.3, 1) if "late" in trouble else between(0, 0.25)), *self.take(part))
        elif trouble == "archived":
            self.after(delay + between(0, 1), lambda: path.rename(self.hot / "done" / path.name))
        elif trouble == "stray":
            self.write(between(0, 0.6), *self.take(0))
        return delay < 1

    def inspect(self, part, trouble):
        """One cycle of the PLC. Returns the result block, or None if the monitor died, and `photograph`'s answer."""
        handshake = self.monitor.handshake
        while not (handshake.outputs().ready or self.random.random() < IMPATIENT):
            self.step()
        handshake.write(part_id=part, trigger=1, acknowledge=0)
        self.step(0.001)
        is_in_time = self.photograph(part, self.random.choice(("none", "late")) if trouble == "restart" else trouble)
        if trouble == "restart":
            self.step(self.random.uniform(0, 0.2))
            self.crash()
            self.step(self.random.uniform(0.5, 3))
            self.start()
            return None, is_in_time
        while not (block := handshake.outputs().block).valid:
            self.step()
        handshake.write(trigger=0, acknowledge=1)
        self.step(self.random.uniform(0.001, 0.1))
        return block, is_in_time


def simulate(folder, parts, seed, *, named):
    """Counts the parts by what became of them."""
    line, counts, came_first = Line(Path(folder), seed, named=named), Counter(), []
    with (
        mock.patch("time.perf_counter", lambda: line.now),
        mock.patch("linelens.line.sources.folder.hot_folder._LOOK_WAIT_S", 0),
    ):
        line.start()
        for part in range(1, parts + 1):
            [trouble] = line.random.choices(list(TROUBLES), list(TROUBLES.values()))
            block, is_in_time = line.inspect(part, trouble)
            if block is None or block.verdict == FAULT:
                counts["fault, of a part with no trouble" if trouble == "none" else "fault"] += 1
                continue
            serial = (block.values[2] - 70) * 10
            picture = line.pictures[round(serial)]
            if abs(serial - round(serial)) > 0.02:
                counts["mix of the part's own two pictures" if part in line.hasty else "wrong: a mix of two"] += 1
            elif picture.part == part == block.part_id:
                counts["own verdict"] += 1
            elif picture.is_regular:
                counts["wrong: carried on from another part"] += 1
            elif is_in_time:
                came_first.append(part)
            else:
                counts["stray that replaced a missing picture"] += 1
        for _ in range(100):
            line.step()
        named_in_alarms = {
            row[0] for row in line.monitor.history.query("SELECT part_id FROM results WHERE kind = 'event'")
        }
        line.crash()
    for part in came_first:
        counts["stray that came first" if str(part) in named_in_alarms else "wrong: a stray came first, no alarm"] += 1
    return dict(counts)
