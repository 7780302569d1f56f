"""What travels down the line: a frame on its way in, and its result on its way out."""

import math
import time
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from linelens.core.errors import SettingsError
from linelens.frames.frame import Frame
from linelens.runtime.model import Model
from linelens.runtime.result import Result
from linelens.runtime.rows import Cell

Kind = Literal["frame", "view", "part", "weld", "event"]
"""`part` answers a trigger and `weld` a gate. With several cameras, a `view` is one camera's share of that answer.

An `event` is a lost source, a run of dropped frames or a picture too many.
"""
PART_KINDS = ("part", "weld")
MAX_PART_ID = 200


@dataclass(slots=True)
class Shot:
    """A frame on its way to be judged, or the news that frames are missing. Times are `time.perf_counter`'s."""

    frame: Frame
    taken: float
    """The earliest moment at which the picture can have been taken."""
    arrived: float = field(default_factory=lambda: time.perf_counter())
    listed: float = -math.inf
    """When a file was first seen. It was written somewhere between `taken` and then."""
    is_event: bool = False
    dropped: int = 0
    part_id: str | None = None
    """The part that the picture names. Empty if it should name one and does not."""
    is_last: bool = True
    """False while more frames of the same file follow."""
    encoded: bytes = b""
    """The still's file as it came, if it came as one."""
    seen: tuple[str, str] | None = None
    """A hot-folder file and its signature, which are stored in one transaction with this shot's result."""
    reply: "Callable[[Inspection], None] | None" = None
    """Called with the outcome, once the history has taken or refused it."""

    @property
    def latest(self) -> float:
        """The latest moment at which the picture can have begun to come."""
        return max(self.taken, self.listed)

    @property
    def size(self) -> int:
        return len(self.encoded) + (0 if self.frame.pixels is None else self.frame.pixels.nbytes)


@dataclass(slots=True)
class Inspection:
    """A result as the line knows it: with its time, part, product, camera and model."""

    result: Result
    model: Model
    kind: Kind = "frame"
    shot: Shot | None = None
    part_id: str = ""
    camera: str = ""
    product: str = ""
    views: "Sequence[Inspection]" = ()
    """For an answer that has no shot of its own: each camera's worst picture, the deciding camera's first."""
    time: float = field(default_factory=time.time)
    id: int = 0
    """Its row in the history; 0 until it is stored."""

    def record(self) -> dict[str, Any]:
        """What HTTP, MQTT and exports carry."""
        result, checksum = self.result, self.model.checksum
        stamp = provenance(
            self.id, self.time, self.kind, self.part_id, checksum, self.camera, self.product, result.check
        )
        return stamped(self.model.rows.record(result), stamp)


def stamped(row: dict[str, Any], stamp: dict[str, Cell]) -> dict[str, Any]:
    """A row with its `provenance`. A target named `product` or `camera` keeps its field."""
    return row | {f"linelens_{name}" if name in row else name: value for name, value in stamp.items()}


def clean_part_id(text: str) -> str:
    """An upload's part id, without the spaces around it. Raises SettingsError."""
    part_id = text.strip()
    if len(part_id) > MAX_PART_ID:
        raise SettingsError(f"A part id has up to {MAX_PART_ID} characters, and this one has {len(part_id)}.")
    for place, character in enumerate(part_id, 1):
        if not character.isprintable():
            name = unicodedata.name(character, "control character").lower()
            raise SettingsError(
                f"Character {place} of the part id is a {name} (U+{ord(character):04X}). "
                "Remove it, or write a plain space."
            )
    return part_id


def provenance(
    result_id: int,
    when: float,
    kind: str,
    part_id: str,
    checksum: str,
    camera: str = "",
    product: str = "",
    check: str = "",
) -> dict[str, Cell]:
    """The fields that the line adds to those of `linelens predict`."""
    return {
        "result_id": result_id or None,
        "result_kind": kind,
        "judged_at": datetime.fromtimestamp(when, UTC).isoformat(timespec="milliseconds"),
        "part_id": part_id or None,
        "model_checksum": checksum,
        "camera": camera or None,
        "product": product or None,
        "check": check or None,
    }
