"""The handshake as Modbus TCP registers. docs/plc.md has the map."""

import asyncio
import ipaddress
import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from linelens.core.errors import SettingsError
from linelens.line.background import log
from linelens.line.config import LOOPBACK, Port, Section, is_loopback, require
from linelens.line.plc.handshake import Handshake

SIGNALS = {2: "trigger", 3: "gate", 4: "acknowledge", 5: "product"}
"""By register. The part id is in registers 0 and 1."""
INPUT_COUNT = 6
OUTPUTS_AT, OUTPUT_COUNT = 100, 126
MAX_TARGETS = 28
"""As many as fit, with the rest of the result block, into one Modbus read."""
_HOLD_S = 0.01
_REGISTER_FUNCTIONS = (3, 4, 6, 16, 22, 23)


class Settings(Section):
    host: str = LOOPBACK
    port: Port = 5020
    allow: tuple[str, ...] = ()
    word_order: str = "big"

    def __post_init__(self) -> None:
        require(
            self.allow or is_loopback(self.host),
            f'Serving Modbus on {self.host!r} needs the addresses of its clients, as in allow = ["192.168.0.10"].',
        )
        require(
            self.word_order in ("big", "little"),
            f'word_order under [modbus] is {self.word_order!r}. Write "big" or "little", in small letters.',
        )
        self.networks()

    def networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(entry, strict=False) for entry in self.allow or ("127.0.0.0/8", "::1")]


class Registers:
    """Translates each request as a whole, so that one read sees one state."""

    def __init__(self, handshake: Handshake, word_order: str) -> None:
        self._handshake = handshake
        self._order = ">" if word_order == "big" else "<"
        self._changed, self._hold_until = handshake.watch(), 0.0

    def _words(self, layout: str, *numbers: float) -> tuple[int, ...]:
        data = struct.pack(self._order + layout, *numbers)
        return struct.unpack(f"{self._order}{len(data) // 2}H", data)

    def _inputs(self) -> list[int]:
        inputs = self._handshake.inputs
        return list(self._words("I4H", inputs["part_id"], *(inputs[name] for name in SIGNALS.values())))

    def _outputs(self) -> list[int]:
        outputs = self._handshake.outputs()
        block = outputs.block
        values = [*block.values, *[0.0] * (2 * MAX_TARGETS - len(block.values))]
        words = self._words(
            f"6H2I{len(values)}fHfH",
            *(outputs.ready, outputs.busy, outputs.overrun, outputs.heartbeat),
            *(block.valid, block.verdict, block.number, block.part_id, *values),
            *(block.findings, block.largest, block.product),
        )
        return list(words)

    def _write(self, address: int, values: Sequence[int]) -> None:
        words = self._inputs()
        words[address : address + len(values)] = values
        (part_id,) = struct.unpack(f"{self._order}I", struct.pack(f"{self._order}2H", *words[:2]))
        written = {name: words[at] for at, name in SIGNALS.items() if address <= at < address + len(values)}
        was_busy = self._handshake.busy
        self._handshake.write(doubt="", part_id=part_id, **written)
        if not was_busy:
            self._hold_until = asyncio.get_running_loop().time() + _HOLD_S

    async def _await_result(self) -> None:
        """Answer a read that comes right after a trigger once the result is there, which saves the PLC a cycle."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._hold_until):
                while self._handshake.busy:
                    await self._changed.wait()
                    self._changed.clear()

    async def access(
        self, function: int, _start: int, address: int, _count: int, registers: list[int], values: Sequence[int] | None
    ) -> ExcCodes | None:
        """Called by pymodbus once it has checked a request's addresses, just before it reads or writes `registers`."""
        if function not in _REGISTER_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if values:
            self._write(address, values)
        elif address < INPUT_COUNT:
            registers[:INPUT_COUNT] = self._inputs()
        else:
            await self._await_result()
            registers[OUTPUTS_AT : OUTPUTS_AT + OUTPUT_COUNT] = self._outputs()
        return None


class _Connection(ServerRequestHandler):
    server: "_Server"

    def connection_made(self, transport: Any) -> None:
        peer = transport.get_extra_info("peername")
        if peer and any(ipaddress.ip_address(peer[0]) in network for network in self.server.allowed):
            super().connection_made(transport)
            return
        if peer and peer[0] != self.server.last_refused:
            self.server.last_refused = peer[0]
            log.warning("Refused a Modbus connection from %s, which `allow` does not list.", peer[0])
        transport.abort()

    def data_received(self, data: bytes) -> None:
        # A web page can make a browser post any bytes to this port. Modbus has a zero where HTTP has letters.
        head = (self.recv_buffer + data)[:4]
        if any(head[2:]):
            self.close()
        else:
            super().data_received(data)


class _Server(ModbusTcpServer):
    def __init__(self, device: SimDevice, config: Settings) -> None:
        # A PLC that loses power leaves its connection open, and connections are limited.
        super().__init__(device, address=(config.host, config.port), max_silence=3600.0)
        self.allowed = config.networks()
        self.last_refused = ""

    def init_setup_connect_listen(self, host: str, port: int) -> None:
        # pymodbus insists on SO_REUSEADDR, which on Windows lets a second monitor take the same port.
        self.call_create = partial(self.loop.create_server, self.handle_new_connection, host, port)

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)


@asynccontextmanager
async def serve(handshake: Handshake, config: Settings, _folder: Path) -> AsyncIterator[int]:
    """Serve every unit id, and yield the port."""
    if (target_count := handshake.target_count) > MAX_TARGETS:
        raise SettingsError(
            f"Modbus has room for {MAX_TARGETS} targets of one part, and the models have {target_count}."
        )
    blocks = [
        SimData(0, count=INPUT_COUNT, datatype=DataType.REGISTERS),
        SimData(OUTPUTS_AT, count=OUTPUT_COUNT, datatype=DataType.REGISTERS, readonly=True),
    ]
    server = _Server(SimDevice(0, blocks, action=Registers(handshake, config.word_order).access), config)
    if not await server.listen():
        raise SettingsError(f"Cannot serve Modbus on {config.host}, port {config.port}. Is the port in use?")
    try:
        yield cast(asyncio.Server, server.transport).sockets[0].getsockname()[1]
    finally:
        await server.shutdown()
