"""The judging loop: take frames, judge them, store the results, and only then announce them."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain

from linelens.line.background import Background, log
from linelens.line.config import Config
from linelens.line.history.images import Images
from linelens.line.history.retention import Retention
from linelens.line.history.store import History, StorageError
from linelens.line.inbox import Inbox, Shot
from linelens.line.inspection import Inspection
from linelens.line.live import Live
from linelens.line.mqtt import Publisher
from linelens.line.plc.handshake import Decision, Handshake
from linelens.line.sources.opening import open_source
from linelens.line.swap import ModelSlot
from linelens.runtime.model import Model
from linelens.runtime.result import Result

_BATCH_S = 0.05
"""A batch is sized to take about this long, so that the heartbeat and the deadlines never wait on one."""
_MAX_BATCH, _CHUNK = 512, 32
_THREADED_FROM_S = 0.01
_LINGER_S = 0.02
_STALLED_S = 5.0
_DRAIN_S = 3.0


class Monitor:
    """Everything but the servers."""

    def __init__(self, model: Model, config: Config, history: History) -> None:
        self.config, self.history = config, history
        self.slot = ModelSlot(model, history, config)
        self.source = open_source(config.source, history, self.model.card.view) if config.source.address else None
        self.uploads = Inbox(config.source.queue_mb)
        self.inbox = self.source.inbox if self.source else self.uploads
        """The frames that may serve the PLC: the source's, or with no source, the uploads."""
        self.images = Images(history, config.history)
        self.mqtt = mqtt = Publisher(history, config.mqtt) if config.mqtt else None
        self.retention = Retention(
            history, self.images, config.history.max_gb, lambda: mqtt.sent_until if mqtt else math.inf
        )
        self.live = Live(config, history)
        self._streaming = bool(self.source and self.source.streaming)
        self.handshake = Handshake(
            config.plc, lambda: self.model, self.obstacle, self._requested, self.inbox.owes, streaming=self._streaming
        )
        self._hurry = threading.Event()
        self._pool = ThreadPoolExecutor(model.threads, "judge")
        self._turned = time.perf_counter()

    @property
    def model(self) -> Model:
        return self.slot.model

    def obstacle(self) -> str:
        """Why no part can be inspected now, or nothing."""
        stalled = "judging has stalled" if time.perf_counter() - self._turned > _STALLED_S else ""
        return self.history.problem or (self.source.problem if self.source else "") or stalled

    @contextmanager
    def receiving(self) -> Iterator[float]:
        """Yields an upload's `taken`. Its weld waits for the block to end, and is a fault if the block fails."""
        key = object()
        self.uploads.expected[key] = taken = time.perf_counter()
        try:
            yield taken
        except Exception:
            if self.inbox is self.uploads:
                self.handshake.miss(taken, "an upload was refused or cut short")
            raise
        finally:
            del self.uploads.expected[key]

    def start(self, background: Background) -> None:
        stop = background.stop
        background.start("judge", lambda: self._judge(self.inbox, stop))
        if source := self.source:
            background.start("source", lambda: source.run(stop))
            background.start("uploads", lambda: self._judge(self.uploads, stop))
        if mqtt := self.mqtt:
            background.start("mqtt", lambda: mqtt.run(stop))
        background.every(0.01 if self.config.has_plc else 0.1, "watchdog", self._watch)
        background.every(0.2, "housekeeping", self._keep_house)
        background.every(0.25, "trends", self.live.sample)

    def finish(self) -> None:
        """Once the threads have stopped, give what is still open its result."""
        self._commit([], self.handshake.expire("the monitor was stopped"))
        deadline = time.perf_counter() + _DRAIN_S
        while time.perf_counter() < deadline and (shots := self.inbox.take(_CHUNK, 0)[0]):
            self._commit(self._entries(shots, threaded=False), [])
            self.inbox.mark_judged(shots)
        if waiting := self.inbox.counts()["waiting"]:
            reason = f"{waiting} dropped frame(s): the monitor was stopped"
            self._commit([Inspection(Result("fault", reason), self.model, "event")], [])
        self.images.flush()
        self._pool.shutdown()

    def _requested(self, is_trigger: bool) -> None:
        self._hurry.set()
        if self.source and is_trigger:
            self.source.trigger()
        elif self.source:
            self.source.open_gate()

    def _judge(self, inbox: Inbox, stop: threading.Event) -> None:
        is_main, frame_s = inbox is self.inbox, _BATCH_S
        while not stop.is_set():
            if inbox is self.uploads:
                inbox.caught_up(time.perf_counter())
            limit = min(_MAX_BATCH, max(self.model.threads, int(_BATCH_S / frame_s)))
            shots, complete_until = inbox.take(limit, 0.05)
            started = time.perf_counter()
            entries = self._entries(shots, threaded=len(shots) * frame_s > _THREADED_FROM_S)
            if entries:
                frame_s = max((time.perf_counter() - started) / len(entries), 1e-6)
            self._commit(entries, self.handshake.offer(entries, complete_until) if is_main else [])
            inbox.mark_judged(shots)
            if is_main:
                self._turned = time.perf_counter()
                self.handshake.beat()
                self._hurry.clear()
                if self._streaming and len(shots) < limit and not self.handshake.busy:
                    self._hurry.wait(_LINGER_S)  # let a fast camera's frames gather, to share one commit

    def _entries(self, shots: Sequence[Shot], *, threaded: bool) -> list[Inspection]:
        model = self.model

        def judge(chunk: Sequence[Shot]) -> list[Result]:
            try:
                return model.judge([shot.frame for shot in chunk])
            except Exception as error:  # noqa: BLE001 - one bad frame must not stop the line
                if len(chunk) > 1:
                    return [result for shot in chunk for result in judge([shot])]
                log.exception("The model failed")
                return [Result("fault", f"the model failed: {error}", file=chunk[0].frame.file)]

        size = min(_CHUNK, math.ceil(len(shots) / model.threads)) if threaded else _CHUNK
        mapper: Callable = self._pool.map if threaded else map
        results = chain.from_iterable(mapper(judge, [shots[at : at + size] for at in range(0, len(shots), size)]))
        return [
            Inspection(result, model, "event" if shot.is_event else "frame", shot, shot.part_id or "")
            for shot, result in zip(shots, results, strict=True)
        ]

    def _commit(self, entries: list[Inspection], decisions: Sequence[Decision]) -> None:
        """Store, then announce. What cannot be stored is announced as a fault."""
        entries = entries + [answer for _, answer in decisions if answer.shot is None]
        if not entries:
            return
        try:
            self.history.add(entries)
        except StorageError as error:
            for entry in entries:
                entry.result = Result("fault", str(error), file=entry.result.file, frame=entry.result.frame)
        else:
            self.images.offer(entries)
        self.live.add(entries)
        for request, answer in decisions:
            self.handshake.post(request, answer)
        for entry in entries:
            if entry.shot and entry.shot.reply:
                entry.shot.reply(entry)

    def _watch(self) -> None:
        if self.source:
            self.source.watch()
        self._commit([], self.handshake.expire(self.history.problem))

    def _keep_house(self) -> None:
        self.images.flush()
        with suppress(StorageError):  # the history has noted it, and `ready` is down
            self.retention.enforce()
        with suppress(StorageError):
            self.history.check()
