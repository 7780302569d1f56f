"""Puts the station together: cameras, models, the handshake and the recorder."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from linelens.line.background import Background
from linelens.line.camera import Camera
from linelens.line.config import Config
from linelens.line.history.store import History
from linelens.line.judging_loop import JudgingLoop
from linelens.line.pairing.pairer import Pairer
from linelens.line.plc.handshake import Handshake
from linelens.line.recorder import Recorder
from linelens.line.sources.opening import open_source
from linelens.line.station import Station, camera_name
from linelens.runtime.model import Model

_STALLED_S = 5.0
_DRAIN_S = 3.0
_RESUMES_WITHIN_S = 60.0


class Monitor:
    """Everything but the servers."""

    def __init__(self, station: Station, config: Config, history: History) -> None:
        self.station, self.config, self.history = station, config, history
        self.cameras: dict[str, Camera] = {}
        for each in config.sources:
            source = open_source(each, history, station.views[each.name]) if each.address else None
            self.cameras[each.name] = Camera(each, source, is_alone=len(config.sources) == 1)
        self.sources = [camera.source for camera in self.cameras.values() if camera.source]
        pairer = Pairer(list(self.cameras.values()), config.plc, resumes=self._has_recent_part())
        self.handshake = Handshake(config.plc, station, pairer, self.obstacle, self._requested)
        self.recorder = recorder = Recorder(config, history, station, self.handshake)
        self.images, self.live, self.mqtt = recorder.images, recorder.live, recorder.mqtt
        self.retention, self.shadows = recorder.retention, recorder.shadows
        self._pool = ThreadPoolExecutor(station.threads, "judge")
        self.loops = [
            JudgingLoop(camera, inbox, station, self.handshake, recorder, self._pool)
            for camera in self.cameras.values()
            for inbox in dict.fromkeys((camera.inbox, camera.uploads))
        ]

    @property
    def model(self) -> Model:
        """That of the current product and the first camera."""
        return next(iter(self.station.product.slots.values())).model

    def camera(self, name: str | None = None) -> Camera:
        """The only one needs no name. Raises SettingsError."""
        return self.cameras[camera_name(name, list(self.cameras))]

    def obstacle(self) -> str:
        """Why no part can be inspected now, or nothing."""
        if problem := self.history.problem:
            return problem
        for camera in self.cameras.values():
            if problem := camera.problem:
                return problem
            if camera.source and camera.source.backlog and self.config.has_plc:
                return camera.says(f"{camera.source.backlog} earlier files have yet to be judged")
        return "judging has stalled" if time.perf_counter() - self._turned() > _STALLED_S else ""

    @contextmanager
    def receiving(self, name: str | None = None, part_id: str | None = None) -> Iterator[float]:
        """Yields an upload's `taken`. Its part waits for the block to end, and its weld is a fault if that fails."""
        camera = self.camera(name)
        with camera.receiving(part_id) as taken:
            try:
                yield taken
            except BaseException:
                if camera.source is None:
                    self.handshake.miss(camera, taken, "an upload was refused or cut short")
                raise

    def start(self, background: Background) -> None:
        stop = background.stop
        for loop in self.loops:
            background.start("judge", partial(loop.run, stop))
        for source in self.sources:
            background.start("source", partial(source.run, stop))
        if self.mqtt:
            background.start("mqtt", partial(self.mqtt.run, stop))
        background.start("shadow", partial(self.shadows.run, stop))
        background.every(0.01 if self.config.has_plc else 0.1, "watchdog", self.watch)
        background.every(0.2, "housekeeping", self.recorder.keep_house)
        background.every(0.25, "trends", self.live.sample)

    def watch(self) -> None:
        """Notice what no frame brings: silence, deadlines, and that every judging loop still turns."""
        for source in self.sources:
            source.watch()
        self.handshake.beat(self._turned())
        if self.handshake.busy:
            self.recorder.expire(self.history.problem)

    def finish(self) -> None:
        """Once the threads have stopped, give what is still open its result."""
        self.recorder.expire("the monitor was stopped")
        deadline = time.perf_counter() + _DRAIN_S
        for loop in self.loops:
            loop.drain(deadline)
        self.recorder.keep_house()
        self._pool.shutdown()

    def _turned(self) -> float:
        return min(loop.turned for loop in self.loops if loop.serves_plc)

    def _requested(self, *, wants_picture: bool) -> None:
        for loop in self.loops:
            loop.hurry.set()
        for source in self.sources if wants_picture else ():
            source.trigger()
        for source in self.sources:
            source.expect(is_gate_open=bool(self.handshake.inputs["gate"]))

    def _has_recent_part(self) -> bool:
        recent = "SELECT 1 FROM results WHERE id > ? AND kind IN ('part', 'weld') AND time > ? LIMIT 1"
        return bool(self.history.query(recent, self.history.last_id - 1000, time.time() - _RESUMES_WITHIN_S))
