"""A result as the line knows it: with its time, part and model."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from linelens.line.inbox import Shot
from linelens.runtime.model import Model
from linelens.runtime.result import Result
from linelens.runtime.rows import Cell

Kind = Literal["frame", "part", "weld", "event"]
"""`part` answers a trigger and `weld` a gate. An `event` is a lost source or a run of dropped frames."""
PART_KINDS = ("part", "weld")


@dataclass(slots=True)
class Entry:
    result: Result
    model: Model
    kind: Kind = "frame"
    shot: Shot | None = None
    part_id: str = ""
    time: float = field(default_factory=time.time)
    id: int = 0
    """Its row in the history; 0 until it is stored."""

    def record(self) -> dict[str, Cell]:
        """What HTTP, MQTT and exports carry."""
        stamp = provenance(self.id, self.time, self.kind, self.part_id, self.model.checksum)
        return self.model.rows.record(self.result) | stamp


def provenance(result_id: int, when: float, kind: str, part_id: str, checksum: str) -> dict[str, Cell]:
    """The fields that the line adds to those of `linelens predict`."""
    return {
        "result_id": result_id or None,
        "result_kind": kind,
        "judged_at": datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds"),
        "part_id": part_id or None,
        "model_checksum": checksum,
    }
