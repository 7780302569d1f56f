"""The model file: an ONNX graph followed by two metadata entries, the card and a checksum.

Protocol buffers may be concatenated, so the result is an ordinary ONNX file. Its last 64 bytes are
the SHA-256, in hex, of all that comes before them, so the file is checked before anything parses it.
"""

import hashlib
import struct
from pathlib import Path

import msgspec

from linelens.core.errors import ModelFileError
from linelens.core.files import refuse_pipe
from linelens.runtime.card import FORMAT_VERSION, Card
from linelens.runtime.migration import from_format_1

_METADATA_PROPS, _KEY, _VALUE = b"\x72", b"\x0a", b"\x12"  # protobuf tags of ModelProto and its entries
_DIGEST_SIZE = 64


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _entry(key: bytes, value: bytes) -> bytes:
    body = _KEY + _varint(len(key)) + key + _VALUE + _varint(len(value)) + value
    return _METADATA_PROPS + _varint(len(body)) + body


CARD_KEY = "linelens.card"
ANOMALY_SCALE = "linelens.anomaly_scale"
"""The float32 initializer that multiplies the anomaly score and its map."""
_ANOMALY_SCALE_HEAD = ANOMALY_SCALE.encode() + b"\x4a\x04"  # a tensor's name is followed by its raw_data
_CHECKSUM_HEAD = _entry(b"linelens.sha256", bytes(_DIGEST_SIZE))[:-_DIGEST_SIZE]


def seal(graph: bytes, card: Card) -> bytes:
    """The bytes of a model file, from a serialised ONNX model and its card."""
    body = graph + _entry(CARD_KEY.encode(), msgspec.json.encode(card)) + _CHECKSUM_HEAD
    return body + hashlib.sha256(body).hexdigest().encode()


def graph_of(data: bytes) -> bytes:
    """The serialised ONNX model in a verified file: what `seal` was given."""
    key = _KEY + _varint(len(CARD_KEY)) + CARD_KEY.encode() + _VALUE
    start, end = data.rindex(key), len(data) - _DIGEST_SIZE - len(_CHECKSUM_HEAD)
    return data[: start - len(_varint(end - start)) - len(_METADATA_PROPS)]


def with_anomaly_threshold(graph: bytes, threshold: float) -> bytes:
    """The graph in which an anomaly score of `threshold` becomes 1.

    The graph itself must change, since a program that reads only `scores` compares the novelty column with 1.
    """
    start = graph.index(_ANOMALY_SCALE_HEAD) + len(_ANOMALY_SCALE_HEAD)
    (scale,) = struct.unpack_from("<f", graph, start)
    return graph[:start] + struct.pack("<f", scale / threshold) + graph[start + 4 :]


def read_bytes(path: Path) -> bytes:
    """The contents of what may be a model file."""
    try:
        if refuse_pipe(path).stat().st_size >= 2**31:
            raise ModelFileError(f"{path} is not a linelens model: it is larger than an ONNX file can be.")
        return path.read_bytes()
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error


def verify(data: bytes, name: str) -> str:
    """Return the checksum of an intact model file, or raise ModelFileError."""
    if not data.endswith(_CHECKSUM_HEAD, 0, len(data) - _DIGEST_SIZE):
        raise ModelFileError(
            f"{name} is not a complete linelens model: it is cut short, was edited, or was not made by "
            "`linelens train`. Copy it again from its source."
        )
    checksum = hashlib.sha256(memoryview(data)[:-_DIGEST_SIZE]).hexdigest()
    if checksum.encode() != data[-_DIGEST_SIZE:]:
        raise ModelFileError(f"{name} is damaged: its contents do not match its checksum. Copy it again.")
    return checksum


class _Versioned(msgspec.Struct):
    format: int


def parse_card(text: str, name: str) -> Card:
    """Decode a card, refusing formats from the future."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} has format {version}, and this linelens reads up to format {FORMAT_VERSION}. Upgrade linelens."
            )
        return msgspec.json.decode(text, type=Card) if version > 1 else from_format_1(msgspec.json.decode(text))
    except msgspec.DecodeError as error:
        raise ModelFileError(f"The card of {name} is not valid: {error}.") from error
