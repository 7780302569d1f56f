"""Takes one inbox's frames in batches, judges them, and hands them to the recorder."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import groupby

from linelens.line.camera import Camera
from linelens.line.inbox import Inbox
from linelens.line.inspection import Inspection, Shot
from linelens.line.judging import CHUNK, judge_shots
from linelens.line.plc.handshake import Handshake
from linelens.line.recorder import Recorder
from linelens.line.station import Station
from linelens.runtime.result import Result

_BATCH_S = 0.05
"""A batch is sized to take about this long, so that the heartbeat and the deadlines never wait on one."""
_MAX_BATCH = 512
_THREADED_FROM_S = 0.01
_LINGER_S = 0.02


class JudgingLoop:
    """Each camera has one, and a second for uploads that come beside a source. Those serve no trigger."""

    def __init__(
        self, camera: Camera, inbox: Inbox, station: Station, handshake: Handshake, recorder: Recorder, pool: Executor
    ) -> None:
        self.camera, self.inbox = camera, inbox
        self._station, self._handshake, self._recorder, self._pool = station, handshake, recorder, pool
        self.serves_plc = inbox is camera.inbox
        self.turned = time.perf_counter()
        """When it last went round."""
        self.hurry = threading.Event()
        self._frame_s = _BATCH_S

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            is_drained = self.turn(0.05)
            self.hurry.clear()
            if is_drained and self.serves_plc and self.camera.streaming and not self._handshake.busy:
                self.hurry.wait(_LINGER_S)  # let a fast camera's frames gather, to share one commit

    def turn(self, timeout_s: float) -> bool:
        """Judge and record one batch. Returns whether that was all that waited."""
        if self.inbox is self.camera.uploads:
            self.inbox.complete_until = time.perf_counter()
        limit = min(_MAX_BATCH, max(self._station.threads, int(_BATCH_S / self._frame_s)))
        shots = self.inbox.take(limit, timeout_s)
        started = time.perf_counter()
        inspections = self._inspect(shots, threaded=len(shots) * self._frame_s > _THREADED_FROM_S)
        if shots:
            self._frame_s = max((time.perf_counter() - started) / len(shots), 1e-6)
        if self.serves_plc:
            self._recorder.pair(self.camera, inspections)
        else:
            self._recorder.record(inspections)
        self.inbox.mark_judged(shots)
        self.turned = time.perf_counter()
        return len(shots) < limit

    def drain(self, deadline: float) -> None:
        """Once the threads have stopped: judge what waits until `deadline`, and record the rest as dropped."""
        while time.perf_counter() < deadline and (shots := self.inbox.take(CHUNK, 0)):
            self._recorder.record(self._inspect(shots, threaded=False))
            self.inbox.mark_judged(shots)
        if waiting := self.inbox.counts()["waiting"]:
            result = Result("fault", f"{waiting} dropped frame(s): the monitor was stopped")
            product, name = self._station.product, self.camera.name
            self._recorder.record(
                [Inspection(result, product.slots[name].model, "event", None, "", name, product.name)]
            )

    def _inspect(self, shots: Sequence[Shot], *, threaded: bool) -> list[Inspection]:
        name, inspections = self.camera.name, []
        awaited = self._handshake.is_hurried or any(shot.reply for shot in shots)
        urgent = awaited and self.serves_plc and len(self._station.views) == 1  # other cameras need the other cores
        pairs = zip(shots, self._handshake.products_of(shots), strict=True)
        for product, alike in groupby(pairs, lambda pair: pair[1]):
            batch = [shot for shot, _ in alike]
            model = (product or self._station.product).slots[name].model
            if product:
                results = judge_shots(model, batch, self._pool if threaded else None, urgent=urgent)
            else:
                reason = self._station.problem or "the product was unknown"
                results = [Result("fault", reason, file=shot.frame.file, frame=shot.frame.index) for shot in batch]
            product_name = product.name if product else ""
            inspections += [
                Inspection(
                    result, model, "event" if shot.is_event else "frame", shot, shot.part_id or "", name, product_name
                )
                for shot, result in zip(batch, results, strict=True)
            ]
        return inspections
