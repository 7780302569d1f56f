"""The handshake in two array tags of an Allen-Bradley Logix PLC."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from pylogix import PLC

from linelens.line.config import Port
from linelens.line.plc.client import SIZE, ClientSettings, LinkError, polling, value_count
from linelens.line.plc.handshake import Handshake


class Settings(ClientSettings):
    tag: Annotated[str, Meta(pattern=r"^(Program:\w+\.)?\w+(\.\w+)*$")] = "Linelens"
    """A DINT array. The REAL array for the values has this name and `_Values`."""
    slot: Annotated[int, Meta(ge=0, le=255)] = 0
    port: Port = 44818


def _value(response: Any) -> Any:
    if response.Status != "Success":
        raise LinkError(str(response.Status))
    return response.Value


class Tags:
    def __init__(self, plc: PLC, tag: str) -> None:
        self._plc, self._tag = plc, tag

    def read(self) -> Sequence[int]:
        return _value(self._plc.Read(f"{self._tag}[0]", SIZE))

    def write(self, start: int, numbers: Sequence[int]) -> None:
        _value(self._plc.Write(f"{self._tag}[{start}]", list(numbers)))

    def write_values(self, values: Sequence[float]) -> None:
        _value(self._plc.Write(f"{self._tag}_Values[0]", list(values)))


@contextmanager
def _connect(settings: Settings, real_count: int) -> Iterator[Tags]:
    with PLC(settings.host, settings.slot, port=settings.port) as plc:
        is_connected, why = plc.conn.connect()
        if not is_connected:
            raise LinkError(str(why))
        for tag, kind, count in ((settings.tag, "DINT", SIZE), (f"{settings.tag}_Values", "REAL", real_count)):
            status = plc.Read(f"{tag}[0]", count).Status
            if status != "Success" or plc.CIPTypes[plc.KnownTags[tag][0]][1] != kind:
                answer = "" if status == "Success" else f" (the PLC says: {status})"
                raise LinkError(f"it needs a tag {tag} of type {kind}[{count}], with read and write access{answer}")
        yield Tags(plc, settings.tag)


def serve(handshake: Handshake, settings: Settings, _folder: Path) -> AbstractAsyncContextManager[str]:
    connect = partial(_connect, settings, value_count(handshake))
    return polling(handshake, settings, f"the tag {settings.tag} of the PLC at {settings.host}", connect)
