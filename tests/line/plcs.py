"""The PLC's side of each protocol, behind one set of methods. Names and places come from the docs, not the product."""

import struct
import sys
from types import SimpleNamespace

import pytest
from asyncua import ua
from asyncua.sync import Client
from line.rig import Plc, Server, free_port, until

INPUTS = ["marker", "part_id", "product", "trigger", "gate", "acknowledge"]
OUTPUTS = ["ready", "busy", "overrun", "heartbeat", "valid", "verdict", "number", "result_part_id"]
FIELDS, VALUE_COUNT, MARKER = [*INPUTS, *OUTPUTS, "result_product", "findings"], 5, 0x4C494E45
S7_SERVER = """
import sys, threading, snap7
server = snap7.Server(log=False)
for number, length in ((10, 4096), (11, 68)):
    server.register_area(snap7.type.SrvArea.DB, number, bytearray(length))
server.start_to("127.0.0.1", int(sys.argv[1]))
threading.Event().wait()
"""


class Controller:
    """A PLC's program. A subclass has `settings` for the monitor, and can `write` inputs and `read` outputs."""

    def attach(self, line):
        """The monitor is now running."""

    def wait(self, flag):
        return until(lambda: getattr(state := self.read(), flag) and state)

    def trigger(self, part_id, **more):
        self.write(part_id=part_id, **more, trigger=1)
        self.write(trigger=0)

    def open_gate(self, part_id):
        self.write(part_id=part_id, gate=0)
        self.write(gate=1)

    def result(self):
        return self.wait("valid")

    def acknowledge(self):
        self.write(acknowledge=1)
        self.write(acknowledge=0)

    def collect(self):
        state = self.result()
        self.acknowledge()
        return state


class Modbus(Controller):
    def __init__(self, _folder, cleanup):
        self.settings, self._cleanup = {"port": 0}, cleanup

    def attach(self, line):
        self._plc = Plc(line.ports["modbus"])
        self._cleanup.callback(self._plc.client.close)

    def write(self, **levels):
        for name, level in levels.items():
            words = divmod(level, 65536) if name == "part_id" else [level]
            self._plc.write({"part_id": 0, "trigger": 2, "gate": 3, "acknowledge": 4, "product": 5}[name], *words)

    def read(self):
        state = self._plc.read()
        return SimpleNamespace(**dict(zip(OUTPUTS, state, strict=False)), values=list(state[8:12]))

    def read_extras(self):
        words = self._plc.client.read_holding_registers(222, count=4).registers
        findings, largest, product = struct.unpack(">HfH", struct.pack(">4H", *words))
        return product, findings, largest


class Opcua(Controller):
    def __init__(self, _folder, cleanup):
        self.settings, self._cleanup = {"port": 0}, cleanup

    def attach(self, line):
        self._client = self._cleanup.enter_context(Client(f"opc.tcp://127.0.0.1:{line.ports['opcua']}", timeout=60))

    def _node(self, name):
        return self._client.get_node(f"ns=2;s={name.title().replace('_', '')}")

    def write(self, **levels):
        for name, level in levels.items():
            kind = {"part_id": ua.VariantType.UInt32, "product": ua.VariantType.UInt16}.get(name)
            self._node(name).write_value(ua.Variant(level, kind) if kind else bool(level))

    def read(self):
        *status, result = self._client.read_values([self._node(name) for name in [*OUTPUTS[:4], "result"]])
        return SimpleNamespace(**dict(zip(OUTPUTS, status + result, strict=False)), values=result[4:8])

    def read_extras(self):
        return self._client.read_values(
            [self._node(name) for name in ("result_product", "findings", "largest_finding")]
        )


class Polled(Controller):
    """A simulator in a process of its own, whose memory outlives the monitor."""

    def __init__(self, folder, cleanup):
        self.port, self.request = free_port(), 0
        self.server = Server(self.command(), self.port, folder)
        cleanup.callback(self.server.stop)
        self.connect()
        cleanup.callback(self.close)
        self.write(marker=MARKER)

    def write(self, **levels):
        for name, level in levels.items():
            self.write_dint(FIELDS.index(name), (level + 2**31) % 2**32 - 2**31)

    def read(self):
        numbers, (largest, *values) = self.read_memory()
        fields = dict(zip(FIELDS, [number % 2**32 for number in numbers], strict=True))
        return SimpleNamespace(**fields, largest=largest, values=values)

    def read_extras(self):
        state = self.read()
        return state.result_product, state.findings, state.largest

    def trigger(self, part_id, **more):
        self._request("trigger", part_id=part_id, **more)

    def open_gate(self, part_id):
        self._request("gate", part_id=part_id)

    def _request(self, signal, **inputs):
        self.request += 1
        self.write(**inputs, **{signal: self.request})

    def result(self):
        until(lambda: (state := self.read()).valid and state.number == self.request)
        return self.read()  # the values are a tag of their own, so they are sure only once ResultValid has been seen

    def acknowledge(self):
        self.write(trigger=0, gate=0, acknowledge=self.read().number)
        until(lambda: not ((state := self.read()).valid or state.number))


class S7(Polled):
    def command(self):
        self._driver = pytest.importorskip("snap7").Client
        self.settings = {"host": "127.0.0.1", "port": self.port, "db": 10}
        return [sys.executable, "-c", S7_SERVER, str(self.port)]

    def connect(self):
        self._client = self._driver().connect("127.0.0.1", 0, 1, self.port)

    def close(self):
        self._client.disconnect()

    def write_dint(self, index, number):
        self._client.db_write(10, 4 * index, bytearray(struct.pack(">i", number)))

    def read_memory(self):
        layout = struct.Struct(f">{len(FIELDS)}i{VALUE_COUNT}f")
        memory = layout.unpack(self._client.db_read(10, 0, layout.size))
        return memory[: len(FIELDS)], memory[len(FIELDS) :]


class Logix(Polled):
    def command(self):
        self._driver = pytest.importorskip("pylogix").PLC
        self.settings = {"host": "127.0.0.1", "port": self.port}
        tags = [f"Linelens=DINT[{len(FIELDS)}]", "Linelens_Values=REAL[56]", "Words=INT[99]", "Words_Values=REAL[56]"]
        return [sys.executable, "-m", "cpppo.server.enip", "--no-config", "-U", "-a", f"127.0.0.1:{self.port}", *tags]

    def connect(self):
        self._client = self._driver("127.0.0.1", port=self.port, timeout=60)

    def close(self):
        self._client.Close()

    def write_dint(self, index, number):
        assert self._client.Write(f"Linelens[{index}]", number).Status == "Success"

    def read_memory(self):
        read = self._client.Read
        return read("Linelens[0]", len(FIELDS)).Value, read("Linelens_Values[0]", VALUE_COUNT).Value


CONTROLLERS = {"modbus": Modbus, "opcua": Opcua, "s7": S7, "logix": Logix}
