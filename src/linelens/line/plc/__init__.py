"""One PLC handshake, and the protocols that carry it.

A protocol is one module here and one line below. The module has `Settings`, the keys of its table in the TOML file,
and `serve(handshake, settings, folder)`: an async context manager that yields its port, or a text that says what it
is connected to. It is imported only if its table is there.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from linelens.core.errors import needs_extra


class Protocol(NamedTuple):
    title: str
    extra: str = "line"


PROTOCOLS = {
    "opcua": Protocol("OPC UA"),
    "modbus": Protocol("Modbus"),
    "s7": Protocol("Siemens S7", extra="siemens"),
    "logix": Protocol("Logix", extra="logix"),
}
"""By the name of the table and of the module."""


def protocol_module(name: str) -> ModuleType:
    with needs_extra(PROTOCOLS[name].extra):
        return import_module(f"{__name__}.{name}")
