"""The PLC handshake, which knows no protocol.

A rising trigger or gate opens a Request and empties the result block. `offer` and `expire` decide each
request exactly once. The monitor stores the decision and only then calls `post`, which fills the block.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from linelens.core.targets import Target
from linelens.line.config import PlcConfig
from linelens.line.inspection import Inspection
from linelens.runtime.model import Model
from linelens.runtime.per_file import FileTally
from linelens.runtime.result import Result

VERDICT_CODES = {"pass": 1, "reject": 2, "review": 3, "unjudged": 4, "fault": 5}
"""0 is "no result", so zeroed registers never mean pass."""


@dataclass(frozen=True, slots=True)
class Block:
    """One result. It is replaced whole, so a reader never sees parts of two."""

    valid: bool = False
    verdict: int = 0
    number: int = 0
    part_id: int = 0
    values: tuple[float, ...] = ()
    """Two per target: the class's number from 1 and its confidence, or the value and half its interval."""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Outputs:
    ready: bool
    busy: bool
    overrun: bool
    heartbeat: int
    block: Block


@dataclass(slots=True)
class Request:
    """One trigger, or one opening of the gate."""

    number: int
    part_id: int
    opened: float
    deadline: float
    tally: FileTally | None = None
    """A weld's frames so far; None for a trigger."""
    closed: float = math.inf
    last_frame: float | None = None
    fault: str = ""

    def fail(self, reason: str) -> None:
        self.fault = self.fault or reason


Decision = tuple[Request, Inspection]


def _values(entry: Inspection) -> tuple[float, ...]:
    result, values = entry.result, []
    for target in entry.model.card.targets if result.outputs else ():
        answer = result.outputs[target.name]
        if isinstance(answer, str):
            values += [target.classes.index(answer) + 1.0, result.confidence[target.name]]
        else:
            values += [answer, result.intervals[target.name][1] - answer]
    return tuple(values)


class Handshake:
    """Its methods may be called from any thread."""

    def __init__(
        self,
        config: PlcConfig,
        model: Callable[[], Model],
        obstacle: Callable[[], str],
        on_request: Callable[[bool], None],
        owes: Callable[[float, float], bool],
        *,
        streaming: bool,
    ) -> None:
        """`obstacle` says why no part can be inspected now, if so. `on_request` is told whether it is a trigger.

        `owes` says whether a frame that was taken between two moments has yet to be offered.
        A `streaming` source runs freely, so a pause in its frames is a hole in a weld.
        """
        self._config, self._model, self._obstacle, self._on_request = config, model, obstacle, on_request
        self._owes, self._streaming = owes, streaming
        self._lock = threading.Lock()
        self.inputs = {"part_id": 0, "trigger": 0, "gate": 0, "acknowledge": 0}
        self._gate_seen_shut = False
        self._undecided: list[Request] = []
        self._awaited: Request | None = None
        self._block = Block()
        self._overrun = False
        self._number = 0
        self._posted = self._beaten = 0.0
        self._heartbeat = 0
        self.overruns = 0
        self._watchers: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    @property
    def targets(self) -> Sequence[Target]:
        return self._model().card.targets

    @property
    def target_count(self) -> int:
        return len(self.targets)

    @property
    def busy(self) -> bool:
        return self._awaited is not None

    def unacknowledged_s(self) -> float:
        return time.perf_counter() - self._posted if self._block.valid else 0.0

    def outputs(self) -> Outputs:
        with self._lock:
            ready = not (self.busy or self._block.valid or self.inputs["gate"] or self._obstacle())
            return Outputs(ready, self.busy, self._overrun, self._heartbeat, self._block)

    def watch(self) -> asyncio.Event:
        """An event of the running loop, which is set whenever the outputs may have changed."""
        changed = asyncio.Event()
        self._watchers.append((asyncio.get_running_loop(), changed))
        return changed

    def beat(self) -> None:
        """Count the heartbeat up, at most ten times a second. Only the judging loop calls this."""
        if (now := time.perf_counter()) - self._beaten >= 0.1:
            self._beaten, self._heartbeat = now, (self._heartbeat + 1) % 65536
            self._notify()

    def write(self, **levels: int) -> None:
        """Take the inputs of one write by the PLC, and act on their edges."""
        now, opened = time.perf_counter(), []
        with self._lock:
            rose = {name for name, level in levels.items() if level and not self.inputs[name]}
            self.inputs |= levels
            if "acknowledge" in rose and self._block.valid:
                self._block, self._overrun = Block(), False
            if levels.get("gate") == 0:
                self._gate_seen_shut = True
                self._shut_gate(now)
            for signal in sorted(rose & {"gate", "trigger"}):
                opened.append(self._open(now, is_weld=signal == "gate"))
        for request in opened:
            if not request.fault:
                self._on_request(request.tally is None)
        self._notify()

    def offer(self, entries: Sequence[Inspection], complete_until: float) -> list[Decision]:
        """Show newly judged entries, in order. No frame taken before `complete_until` is still to come."""
        with self._lock:
            if not self._undecided:
                return []
            request = self._undecided[-1]
            if request.fault or time.perf_counter() > request.deadline:
                return []
            if request.tally is None:
                answer = self._serve_trigger(request, entries)
            else:
                answer = self._serve_gate(request, request.tally, entries, complete_until)
            if answer is None:
                return []
            self._undecided.pop()
            return [(request, answer)]

    def miss(self, taken: float, reason: str) -> None:
        """Fail the weld that a lost frame belongs to."""
        with self._lock:
            for request in self._undecided:
                if request.tally is not None and request.opened <= taken < request.closed:
                    request.fail(reason)

    def expire(self, reason: str = "") -> list[Decision]:
        """Decide, as faults, the requests that failed or ran out of time; with a `reason`, all of them."""
        now = time.perf_counter()
        with self._lock:
            for request in self._undecided:
                if reason or now > request.deadline:
                    request.fail(reason or self._too_late(request))
            failed = [request for request in self._undecided if request.fault]
            self._undecided = [request for request in self._undecided if not request.fault]
        return [(request, self._answer(request, Result("fault", request.fault))) for request in failed]

    def post(self, request: Request, entry: Inspection) -> None:
        """Show a stored decision to the PLC, unless a later trigger has overtaken it."""
        result = entry.result
        block = Block(
            True, VERDICT_CODES[result.verdict], request.number, request.part_id, _values(entry), result.reason
        )
        with self._lock:
            if request is self._awaited:
                self._awaited, self._block, self._posted = None, block, time.perf_counter()
        self._notify()

    def _open(self, now: float, *, is_weld: bool) -> Request:
        self._number = self._number % 0xFFFF_FFFF + 1
        request = Request(self._number, self.inputs["part_id"], now, now + self._config.deadline_ms / 1000)
        if self.busy or self._block.valid:
            self._overrun = True
            self.overruns += 1
            request.fail("overrun: the previous result was not acknowledged")
            for earlier in self._undecided:
                earlier.fail("overrun: the next part came before this one's result")
        request.fail(self._obstacle())
        if is_weld:
            request.tally, request.deadline = FileTally(self._model().card), now + self._config.max_gate_s
            if not self._gate_seen_shut:
                request.fail("the gate may have opened before the monitor started: write 0 to it before the first weld")
        self._undecided.append(request)
        self._awaited, self._block = request, Block()
        return request

    def _shut_gate(self, now: float) -> None:
        for request in self._undecided:
            if request.tally is not None and request.closed == math.inf:
                request.closed, request.deadline = now, now + self._config.deadline_ms / 1000

    def _serve_trigger(self, request: Request, entries: Sequence[Inspection]) -> Inspection | None:
        for entry in entries:
            if entry.shot and entry.shot.taken >= request.opened and entry.part_id in ("", str(request.part_id)):
                entry.kind, entry.part_id = "part", str(request.part_id)
                return entry
        return None

    def _serve_gate(
        self, request: Request, tally: FileTally, entries: Sequence[Inspection], complete_until: float
    ) -> Inspection | None:
        has_later_frame = False
        for entry in entries:
            if (shot := entry.shot) is None:
                continue
            # A frame that came after the gate opened may belong to the weld, so it counts.
            if (shot.arrived if self._streaming else max(shot.taken, shot.listed)) < request.opened:
                continue
            if shot.is_event:
                # Until a later frame has come, even one dated after the gate shut may stand for frames from before.
                if shot.taken < request.closed or not has_later_frame:
                    request.fail(entry.result.reason)
            elif shot.taken >= request.closed:
                has_later_frame = True
            else:
                if shot.taken >= request.opened:
                    self._cover(request, shot.taken)
                entry.part_id = str(request.part_id)
                tally.add(entry.result)
        is_over = has_later_frame or complete_until >= request.closed
        if not is_over or self._owes(request.opened, request.closed):
            return None
        if request.last_frame is None:
            request.fail("no frame was taken while the gate was open")
        self._cover(request, request.closed)
        return self._answer(request, Result("fault", request.fault) if request.fault else tally.close().result)

    def _cover(self, request: Request, moment: float) -> None:
        gap_ms = 1000 * (moment - (request.last_frame or request.opened))
        if self._streaming and gap_ms > self._config.max_gap_ms:
            request.fail(f"the camera gave no frame for {gap_ms:.0f} ms of the weld")
        request.last_frame = moment

    def _answer(self, request: Request, result: Result) -> Inspection:
        return Inspection(
            result, self._model(), "part" if request.tally is None else "weld", part_id=str(request.part_id)
        )

    def _too_late(self, request: Request) -> str:
        if request.tally is not None and request.closed == math.inf:
            return f"the gate stayed open for more than {self._config.max_gate_s:g} s"
        return f"no result within the deadline of {self._config.deadline_ms:g} ms"

    def _notify(self) -> None:
        for loop, changed in self._watchers:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(changed.set)
