"""One trigger or gate, and each camera's share of its answer."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from linelens.line.camera import Camera
from linelens.line.inspection import Inspection, Kind, Shot
from linelens.line.station import Product
from linelens.runtime.per_file import FileTally
from linelens.runtime.result import Result

_GRAVITY = {verdict: rank for rank, verdict in enumerate(("pass", "unjudged", "review", "reject", "fault"))}


def gravity(result: Result) -> tuple[int, float]:
    return _GRAVITY[result.verdict], max(result.risks.values(), default=0.0)


@dataclass(slots=True, eq=False)
class Share:
    """What one camera has given for one request."""

    camera: Camera
    pictures: int = 0
    """A video counts as one."""
    worst: Inspection | None = None
    results: list[Result] = field(default_factory=list)
    """Of each whole picture that a trigger got."""
    tally: FileTally | None = None
    """The frames so far of a weld, or of a video that serves a trigger."""
    held: list[Inspection] = field(default_factory=list)
    """Stills that will be stored with the answer."""
    due: float = -math.inf
    """Until when a second picture is watched for."""
    last_frame: float | None = None
    has_later_frame: bool = False
    remark: str = ""
    """Why a picture that came could not serve."""

    def show(self, inspection: Inspection) -> None:
        if self.worst is None or gravity(inspection.result) > gravity(self.worst.result):
            self.worst = inspection

    def add_frame(self, inspection: Inspection) -> None:
        self.tally = self.tally or FileTally(inspection.model.card)
        self.tally.add(inspection.result)

    def end_frames(self) -> None:
        if self.tally:
            self.results.append(self.tally.close().result)
            self.tally = None


@dataclass(slots=True, eq=False)
class Request:
    """One trigger, or one opening of the gate."""

    number: int
    part_id: int
    product: Product
    is_weld: bool
    opened: float
    deadline: float
    shares: dict[str, Share] = field(default_factory=dict)
    closed: float = math.inf
    decided: float = math.inf
    fault: str = ""
    is_doubted: bool = False
    """Whether the history has been told of a picture too many."""

    def fail(self, reason: str) -> None:
        self.fault = self.fault or reason

    def is_named_by(self, shot: Shot) -> bool:
        name = shot.part_id or ""
        return name.isascii() and name.isdigit() and name.lstrip("0") == str(self.part_id).lstrip("0")

    def may_own(self, shot: Shot) -> bool:
        """Whether the picture names this part, or names none and was surely taken after the request."""
        if shot.part_id is None:
            return shot.taken >= self.opened
        return shot.latest >= self.opened and self.is_named_by(shot)


class Decision(NamedTuple):
    request: Request
    answer: Inspection
    rows: list[Inspection]
    """What is still to be stored, with the answer last."""
    results: list[Result]
    """By camera, unless the request failed."""


def decide(request: Request) -> Decision:
    """The part's verdict is the worst of its cameras'."""
    shares, request.shares = list(request.shares.values()), {}
    held = [inspection for share in shares for inspection in share.held]
    shown = [share.worst for share in shares if share.worst]
    results: list[Result] = []
    if request.fault:
        result, model = Result("fault", request.fault), request.product.slots[shares[0].camera.name].model
    else:
        results = [max(share.results, key=gravity) for share in shares]
        if len(shares) == len(held) == shares[0].pictures == 1:
            held[0].kind = "part"
            return Decision(request, held[0], held, results)
        deciding = max(range(len(shares)), key=lambda place: gravity(results[place]))
        shown.insert(0, shown.pop(deciding))
        result, model = results[deciding], shown[0].model
        result = replace(result, reason=shares[deciding].camera.says(result.reason))
    camera = shares[0].camera.name if len(shares) == 1 else ""
    kind: Kind = "weld" if request.is_weld else "part"
    answer = Inspection(result, model, kind, None, str(request.part_id), camera, request.product.name, shown)
    return Decision(request, answer, [*held, answer], results)
