"""The PLC handshake, which knows no protocol.

A rising trigger or gate opens a request and empties the result block. The pairer decides each request exactly once.
The recorder stores the decision and only then calls `post`, which fills the block.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from linelens.line.camera import Camera
from linelens.line.config import PlcConfig
from linelens.line.inspection import Inspection, Shot
from linelens.line.pairing.pairer import Pairer
from linelens.line.pairing.request import Decision, Request
from linelens.line.station import Product, Station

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
    """Two per target, camera after camera: a class's number from 1 and its confidence, or a value and its margin."""
    reason: str = ""
    findings: int = 0
    """Of all cameras together."""
    largest: float = 0.0
    """The length of the longest finding, in mm or in pixels."""
    product: int = 0


@dataclass(frozen=True, slots=True)
class Outputs:
    ready: bool
    busy: bool
    overrun: bool
    heartbeat: int
    block: Block


class OnRequest(Protocol):
    def __call__(self, *, wants_picture: bool) -> None:
        """Called after each edge of Trigger or Gate that counts, outside the handshake's lock."""


def _block(decision: Decision) -> Block:
    request, answer = decision.request, decision.answer.result
    results = [] if answer.verdict == "fault" else decision.results
    values: list[float] = []
    for slot, result in zip(request.product.slots.values(), results, strict=False):
        for target in slot.model.card.targets:
            output = result.outputs[target.name]
            if isinstance(output, str):
                values += [target.classes.index(output) + 1.0, result.confidence[target.name]]
            else:
                values += [output, result.intervals[target.name][1] - output]
    lengths = [finding.length for result in results for finding in result.findings]
    return Block(
        valid=True,
        verdict=VERDICT_CODES[answer.verdict],
        number=request.number,
        part_id=request.part_id,
        values=tuple(values),
        reason=answer.reason,
        findings=min(len(lengths), 0x7FFF),
        largest=max(lengths, default=0.0),
        product=request.product.number,
    )


class Handshake:
    """Its methods may be called from any thread."""

    def __init__(
        self, config: PlcConfig, station: Station, pairer: Pairer, obstacle: Callable[[], str], on_request: OnRequest
    ) -> None:
        """`obstacle` says why no part can be inspected now, if so."""
        self._config, self._station, self._pairer = config, station, pairer
        self._obstacle, self._on_request = obstacle, on_request
        self._lock = threading.Lock()
        self.inputs = {"part_id": 0, "trigger": 0, "gate": 0, "acknowledge": 0, "product": 0}
        self.link_problems: dict[str, str] = {}
        """By protocol: why a PLC that the monitor connects to cannot be reached."""
        self._gate_seen_shut = False
        self._awaited: Request | None = None
        self._block = Block()
        self._overrun = False
        self._number = 0
        self._posted = self._beaten = 0.0
        self._heartbeat = 0
        self.overruns = 0
        self._watchers: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    @property
    def products(self) -> Sequence[Product]:
        return self._station.products

    @property
    def target_count(self) -> int:
        """The most targets that any product has, over all its cameras."""
        return max(len(product.targets) for product in self.products)

    @property
    def busy(self) -> bool:
        return self._awaited is not None

    @property
    def is_hurried(self) -> bool:
        """Whether the PLC is waiting for a verdict now, which under an open gate it is not."""
        request = self._awaited
        return request is not None and not (request.is_weld and self.inputs["gate"])

    def unacknowledged_s(self) -> float:
        return time.perf_counter() - self._posted if self._block.valid else 0.0

    def pairing_alarm(self) -> str:
        """Which picture is owed or was one too many, if any."""
        with self._lock:
            return self._pairer.alarm(time.perf_counter())

    def outputs(self) -> Outputs:
        with self._lock:
            is_free = not (self.busy or self._block.valid or self.inputs["gate"])
            ready = is_free and not (self._obstacle() or self._pairer.holds_ready(time.perf_counter()))
            return Outputs(ready, self.busy, self._overrun, self._heartbeat, self._block)

    def watch(self) -> asyncio.Event:
        """An event of the running loop, which is set whenever the outputs may have changed."""
        changed = asyncio.Event()
        self._watchers.append((asyncio.get_running_loop(), changed))
        return changed

    def beat(self, turned: float) -> None:
        """Count the heartbeat up, at most ten times a second, if every judging loop has `turned` since the last."""
        if turned > self._beaten and (now := time.perf_counter()) - self._beaten >= 0.1:
            self._beaten, self._heartbeat = now, (self._heartbeat + 1) % 65536
            self._notify()

    def write(self, *, doubt: str = "", **levels: int) -> int:
        """Take the inputs of one write by the PLC, and act on their edges. Returns the latest request's number.

        With a `doubt`, the request that this write opens, or the weld that it ends, is a fault for that reason.
        """
        with self._lock:
            now, before = time.perf_counter(), self.inputs
            self.inputs = before | levels
            rose = {name for name, level in levels.items() if level and not before[name]}
            if self.inputs["product"] != before["product"]:
                self._station.follow_plc(self.inputs["product"])
            if "acknowledge" in rose and self._block.valid:
                self._block, self._overrun = Block(), False
            if levels.get("gate") == 0:
                self._gate_seen_shut = True
                self._pairer.shut_gate(now, doubt)
            opened = [self._open(now, doubt, is_weld=name == "gate") for name in sorted(rose & {"gate", "trigger"})]
            number, has_shut = self._number, before["gate"] and not self.inputs["gate"]
        if opened or has_shut:
            self._on_request(wants_picture=any(not (each.is_weld or each.fault) for each in opened))
        self._notify()
        return number

    def products_of(self, shots: Sequence[Shot]) -> list[Product | None]:
        """Which product each shot is to be judged as; None while the PLC asks for an unknown one."""
        with self._lock:
            current = None if self._station.problem else self._station.product
            if len(self.products) == 1:
                return [current] * len(shots)
            return [self._pairer.product_of(shot) or current for shot in shots]

    def offer(self, camera: Camera, inspections: list[Inspection]) -> list[Inspection]:
        """Show a camera's newly judged pictures, in order. Returns what is to be stored without a decision."""
        with self._lock:
            return self._pairer.offer(camera, inspections, time.perf_counter())

    def miss(self, camera: Camera, taken: float, reason: str) -> None:
        """Fail the weld that a lost frame belongs to."""
        with self._lock:
            self._pairer.miss(camera, taken, reason)

    def decisions(self, reason: str = "") -> list[Decision]:
        """The requests that have their answer now. With a `reason`, all of them, as faults."""
        with self._lock:
            return self._pairer.decisions(time.perf_counter(), reason)

    def post(self, decision: Decision) -> None:
        """Show a stored decision to the PLC, unless a later trigger has overtaken it."""
        block = _block(decision)
        with self._lock:
            if decision.request is self._awaited:
                self._awaited, self._block, self._posted = None, block, time.perf_counter()
        self._notify()

    def _open(self, now: float, doubt: str, *, is_weld: bool) -> Request:
        self._number = self._number % 0xFFFF_FFFF + 1
        allowed_s = self._config.max_gate_s if is_weld else self._config.deadline_ms / 1000
        product = self._station.product
        if unknown := self._station.problem:
            product = Product(self.inputs["product"], "", product.slots)
        request = Request(self._number, self.inputs["part_id"], product, is_weld, now, now + allowed_s)
        if self.busy or self._block.valid:
            self._overrun = True
            self.overruns += 1
            request.fail("overrun: the previous result was not acknowledged")
            for earlier in self._pairer.undecided:
                earlier.fail("overrun: the next part came before this one's result")
        request.fail(doubt or unknown or self._obstacle())
        if is_weld and not self._gate_seen_shut:
            request.fail("the gate may have opened before the monitor started: write 0 to it before the first weld")
        self._pairer.open(request)
        self._awaited, self._block = request, Block()
        return request

    def _notify(self) -> None:
        for loop, changed in self._watchers:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(changed.set)
