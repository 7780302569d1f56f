"""The handshake in a PLC's own memory, which the monitor polls. docs/plc-clients.md has the layout.

That memory outlives the monitor, so a flag in it proves nothing. The PLC numbers each request, and a result answers
only the request whose number it carries.
"""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import replace
from typing import Annotated, NamedTuple, Protocol

from msgspec import Meta

from linelens.line.background import log
from linelens.line.config import Section
from linelens.line.plc.handshake import Block, Handshake, Outputs

MARKER = int.from_bytes(b"LINE")
_RETRY_S = 1.0
_LISTEN_S = 0.3
"""Long enough for another monitor's heartbeat to show."""


class ClientSettings(Section):
    host: Annotated[str, Meta(min_length=1)]
    poll_ms: Annotated[float, Meta(ge=1, le=1000)] = 10.0
    late_ms: Annotated[float, Meta(gt=0, le=1e9)] = 500.0
    """A request that may have waited this long to be seen is a fault, since its part may have moved on."""


class Memory(NamedTuple):
    """The DINTs that the PLC and the monitor share, in order."""

    marker: int
    part_id: int
    product: int
    trigger: int
    gate: int
    acknowledge: int
    ready: int
    busy: int
    overrun: int
    heartbeat: int
    valid: int
    verdict: int
    number: int
    result_part_id: int
    result_product: int
    findings: int


SIZE = len(Memory._fields)
_BLANK = Memory(*[0] * SIZE)
_STATUS_AT, _RESULT_AT = Memory._fields.index("ready"), Memory._fields.index("verdict")


class LinkError(Exception):
    """The PLC cannot be used. The message is shown."""


class Link(Protocol):
    """An open connection to the PLC. Each call is one request."""

    def read(self) -> Sequence[int]: ...

    def write(self, start: int, numbers: Sequence[int]) -> None: ...

    def write_values(self, values: Sequence[float]) -> None: ...


def value_count(handshake: Handshake) -> int:
    """The REALs that follow the DINTs: the largest finding, then two for each target."""
    return 1 + 2 * handshake.target_count


def _signed(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


class Poller:
    """Carries requests from the PLC's memory to the handshake, and its outputs back."""

    def __init__(self, handshake: Handshake, settings: ClientSettings, title: str) -> None:
        self._handshake, self._settings, self._title = handshake, settings, title
        self._inputs = _BLANK
        self._inputs_read = -math.inf
        self._plc_number = self._own_number = 0
        """The latest request, as the PLC and as the handshake number it."""
        self._shown: Block | None = None
        self._heartbeat = 0

    def run(self, connect: Callable[[], AbstractContextManager[Link]], stop: threading.Event) -> None:
        problems, logged = self._handshake.link_problems, ""
        while not stop.is_set():
            try:
                with connect() as link:
                    self._take_over(link, stop)
                    while not stop.wait(self._settings.poll_ms / 1000):
                        self._exchange(link)
                        if problems.pop(self._title, ""):
                            log.info("Connected to %s.", self._title)
                            logged = ""
                    link.write(_STATUS_AT, [0] * (SIZE - _STATUS_AT))
            except Exception as error:  # noqa: BLE001  # the drivers raise whatever a garbled reply makes them
                problems[self._title] = problem = f"cannot use {self._title}: {str(error).rstrip('.')}"
                if problem != logged:
                    log.warning("C%s. Trying again.", problem[1:])
                logged = problem
                stop.wait(_RETRY_S)

    def _take_over(self, link: Link, stop: threading.Event) -> None:
        self._shown, self._heartbeat = None, self._read(link).heartbeat
        if not self._heartbeat:  # the PLC has lost its memory, so a number seen before may now be another part's
            self._inputs = _BLANK
        stop.wait(_LISTEN_S)
        self._refuse_other_writer(self._read(link))

    def _read(self, link: Link) -> Memory:
        memory = Memory(*link.read())
        if memory.marker != MARKER:  # a mistyped address must not overwrite the machine's own data
            raise LinkError(f"its first DINT, Marker, is not 16#{MARKER:X}, so nothing is written there")
        return memory

    def _refuse_other_writer(self, memory: Memory) -> None:
        if memory.heartbeat not in (self._heartbeat, 0):
            raise LinkError("another program writes its Heartbeat; give each monitor memory of its own")

    def _exchange(self, link: Link) -> None:
        began, memory = time.perf_counter(), self._read(link)
        self._refuse_other_writer(memory)
        # A read can fall between two statements of the PLC's program. A change counts once a second read agrees.
        if memory[:_STATUS_AT] == self._inputs[:_STATUS_AT] or self._read(link)[:_STATUS_AT] == memory[:_STATUS_AT]:
            self._take_inputs(memory, time.perf_counter() - self._inputs_read)
            self._inputs, self._inputs_read = memory, began
        self._show_outputs(link, memory)

    def _take_inputs(self, new: Memory, unseen_s: float) -> None:
        old, write = self._inputs, self._handshake.write
        doubt = ""
        if 1000 * unseen_s > self._settings.late_ms:
            doubt = "the request came, or the gate shut, while the monitor was not reading the PLC"
        if new.acknowledge and new.acknowledge == self._plc_number and self._outputs().block.valid:
            write(acknowledge=1)
            write(acknowledge=0)
        if new[:_STATUS_AT] != old[:_STATUS_AT]:
            write(part_id=new.part_id % 2**32, product=new.product)
        if new.gate != old.gate or not old.marker:
            write(gate=0, doubt=doubt)
        for signal, number, before in (("gate", new.gate, old.gate), ("trigger", new.trigger, old.trigger)):
            if number in (0, before) or (not old.marker and number == new.acknowledge):
                continue
            if number == self._plc_number:
                doubt = f"the PLC gave two requests the number {number}: it must count them, not raise a flag"
            self._plc_number, self._own_number = number, write(**{signal: 1}, doubt=doubt)
            write(trigger=0)

    def _outputs(self) -> Outputs:
        """Without a result that another protocol asked for."""
        outputs = self._handshake.outputs()
        return outputs if outputs.block.number == self._own_number else replace(outputs, block=Block())

    def _show_outputs(self, link: Link, memory: Memory) -> None:
        """ResultValid is 0 while the result's fields change, since the PLC's program runs between the writes."""
        outputs = self._outputs()
        block = outputs.block
        result = (
            block.verdict,
            self._plc_number if block.valid else 0,
            _signed(block.part_id),
            block.product,
            block.findings,
        )
        status = (int(outputs.ready), int(outputs.busy), int(outputs.overrun), outputs.heartbeat, int(block.valid))
        if block != self._shown or result != memory[_RESULT_AT:]:
            if memory.valid:
                link.write(_RESULT_AT - 1, [0])
                memory = memory._replace(valid=0)
            values = [block.largest, *block.values]
            link.write_values(values + [0.0] * (value_count(self._handshake) - len(values)))
            link.write(_RESULT_AT, result)
            self._shown = block
        if status != memory[_STATUS_AT:_RESULT_AT]:
            link.write(_STATUS_AT, status)
        self._heartbeat = outputs.heartbeat


@asynccontextmanager
async def polling(
    handshake: Handshake, settings: ClientSettings, title: str, connect: Callable[[], AbstractContextManager[Link]]
) -> AsyncIterator[str]:
    """Keep connecting, so that the PLC may start later than the monitor. Yields `title`."""
    handshake.link_problems[title] = f"not yet connected to {title}"
    stop = threading.Event()
    running = asyncio.create_task(asyncio.to_thread(Poller(handshake, settings, title).run, connect, stop))
    try:
        yield title
    finally:
        stop.set()
        await running
