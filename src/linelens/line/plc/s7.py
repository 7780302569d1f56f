"""The handshake in a data block of a Siemens S7 PLC."""

import logging
import struct
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from snap7.client import Client
from snap7.error import S7ProtocolError

from linelens.line.config import Port
from linelens.line.plc.client import SIZE, ClientSettings, LinkError, polling, value_count
from linelens.line.plc.handshake import Handshake

logging.getLogger("snap7").setLevel(logging.CRITICAL)  # it logs each failed attempt, once a second


class Settings(ClientSettings, kw_only=True):
    db: Annotated[int, Meta(ge=1, le=65535)]
    rack: Annotated[int, Meta(ge=0, le=7)] = 0
    slot: Annotated[int, Meta(ge=0, le=31)] = 1
    port: Port = 102


class DataBlock:
    def __init__(self, client: Client, number: int) -> None:
        self._client, self._number = client, number

    def read(self) -> Sequence[int]:
        return struct.unpack(f">{SIZE}i", self._client.db_read(self._number, 0, 4 * SIZE))

    def write(self, start: int, numbers: Sequence[int]) -> None:
        self._client.db_write(self._number, 4 * start, bytearray(struct.pack(f">{len(numbers)}i", *numbers)))

    def write_values(self, values: Sequence[float]) -> None:
        self._client.db_write(self._number, 4 * SIZE, bytearray(struct.pack(f">{len(values)}f", *values)))


@contextmanager
def _connect(settings: Settings, real_count: int) -> Iterator[DataBlock]:
    client, length = Client(), 4 * (SIZE + real_count)
    try:
        client.connect(settings.host, settings.rack, settings.slot, settings.port)
        try:
            client.db_read(settings.db, 0, length)
        except S7ProtocolError as error:
            raise LinkError(
                f"{error}. It needs {length} bytes, optimized block access off, and PUT/GET access permitted"
            ) from error
        yield DataBlock(client, settings.db)
    finally:
        client.disconnect()


def serve(handshake: Handshake, settings: Settings, _folder: Path) -> AbstractAsyncContextManager[str]:
    connect = partial(_connect, settings, value_count(handshake))
    return polling(handshake, settings, f"DB{settings.db} of the PLC at {settings.host}", connect)
