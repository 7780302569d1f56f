"""Stores results, and only then announces them."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress

from linelens.line.camera import Camera
from linelens.line.config import Config
from linelens.line.history.images import Images
from linelens.line.history.retention import Retention
from linelens.line.history.store import History, StorageError
from linelens.line.inspection import Inspection
from linelens.line.live import Live
from linelens.line.mqtt import Publisher
from linelens.line.pairing.request import Decision
from linelens.line.plc.handshake import Handshake
from linelens.line.shadow import Shadows
from linelens.line.station import Station
from linelens.runtime.result import Result


class Recorder:
    """The one way by which a result reaches the history, the PLC, the page, MQTT and an upload's sender."""

    def __init__(self, config: Config, history: History, station: Station, handshake: Handshake) -> None:
        self._history, self._station, self._handshake = history, station, handshake
        self._slots = {(each.name, camera): slot for each in station.products for camera, slot in each.slots.items()}
        self.images = Images(history, config.history, lambda: handshake.is_hurried)
        self.mqtt = mqtt = Publisher(history, config.mqtt) if config.mqtt else None
        self.retention = Retention(
            history, self.images, config.history.max_gb, lambda: mqtt.sent_until if mqtt else math.inf
        )
        self.live = Live(config, history)
        self.shadows = Shadows(history, self.images, lambda: handshake.is_hurried)
        self._pairing = threading.Lock()
        """Held from pairing to storing, so that no answer is stored before the frames that it rests on."""

    def pair(self, camera: Camera, inspections: list[Inspection]) -> None:
        """Record frames that may serve the PLC, and the answers that they complete."""
        with self._pairing:
            rows = self._handshake.offer(camera, inspections)
            camera.inbox.mark_offered()
            self.record(rows, self._handshake.decisions())

    def expire(self, reason: str) -> None:
        """Record the answers that time alone has brought; with a `reason`, fault every part that is open."""
        with self._pairing:
            self.record([], self._handshake.decisions(reason))

    def record(self, rows: list[Inspection], decisions: Sequence[Decision] = ()) -> None:
        """What cannot be stored is announced as a fault."""
        if not (rows := rows + [row for decision in decisions for row in decision.rows]):
            return
        try:
            self._history.add(rows)
        except StorageError as error:
            for row in rows:
                row.result = Result("fault", str(error), file=row.result.file, frame=row.result.frame)
        else:
            self.images.offer(rows)
        self.live.add(rows)
        for decision in decisions:
            self._handshake.post(decision)
        shadowed = []
        for row in rows:
            if row.shot and row.shot.reply:
                row.shot.reply(row)
            if row.shot and row.result.verdict != "fault":
                slot = self._slots[row.product, row.camera]
                slot.recent.append(row.shot)
                if shadow := slot.shadow:
                    shadowed.append((row, shadow))
        if shadowed:
            self.shadows.offer(shadowed)

    def keep_house(self) -> None:
        """Write what can wait, and make room."""
        for chore in (
            self.shadows.store,
            self.images.flush,
            self._station.save,
            self.retention.enforce,
            self._history.check,
        ):
            with suppress(StorageError):  # the history has noted it, and Ready is down
                chore()
