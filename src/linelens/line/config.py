"""The monitor's settings: one TOML file, checked in full before anything starts."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field

from linelens.core.errors import SettingsError, did_you_mean

LOOPBACK = "127.0.0.1"
Port = Annotated[int, Meta(ge=0, le=65535)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NotNegative = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=1)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _require(holds: object, message: str) -> None:
    if not holds:
        raise SettingsError(message)


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """A table of the TOML file."""


class SourceConfig(Section):
    address: str = ""
    """A folder, a file, rtsp://..., usb:N or basler[:SERIAL]. Without one, images come by POST /predict alone."""
    replay: bool = False
    """Play a folder's files instead of watching it for new ones. `rate`, `loop` and `trigger` imply it."""
    rate: Positive | None = None
    loop: bool = False
    trigger: str = ""
    """`software` takes one frame per PLC trigger; a Basler input such as `Line1`, one per pulse."""
    timeout_s: Positive = 5.0
    """A camera with no new picture for this long is lost; a file that stays undecodable this long is a fault."""
    delay_ms: NotNegative | None = None
    """The longest time from the start of exposure to a frame's arrival. Each kind of camera has a default."""
    settle_ms: NotNegative = 500.0
    """How long a hot-folder file must stay unchanged, if decoding cannot prove that it is complete."""
    allow_repeats: bool = False
    """Take a frame or a rewritten file that equals the one before as new. Otherwise it means a frozen camera."""
    allow_black_edge: bool = False
    """Judge hot-folder files that end in zeros, which otherwise mean a file that is not yet filled."""
    queue_mb: Positive = 256.0
    bit_depth: Annotated[int, Meta(ge=8, le=16)] | None = None
    features_file: Path | None = None
    """Basler: a .pfs file saved from pylon Viewer."""
    features: dict[str, bool | int | float | str] = field(default_factory=dict)
    """Basler: GenICam features, set in this order."""

    def delay_s(self, default_ms: float) -> float:
        return (default_ms if self.delay_ms is None else self.delay_ms) / 1000


class HttpConfig(Section):
    host: str = LOOPBACK
    port: Port = 8000
    token: str = field(default_factory=lambda: os.environ.get("LINELENS_TOKEN", ""))
    max_upload_mb: Positive = 64.0
    certificate: Path | None = None
    private_key: Path | None = None

    def __post_init__(self) -> None:
        _require(
            self.token or is_loopback(self.host),
            f"Serving HTTP on {self.host!r} needs a token. Set `token` under [http], or LINELENS_TOKEN.",
        )
        _require(bool(self.certificate) == bool(self.private_key), "[http] needs both certificate and private_key.")


class HistoryConfig(Section):
    folder: Path = Path("linelens-history")
    max_gb: Positive = 10.0
    images_per_s: NotNegative = 10.0
    pass_every: Count = 20
    """One pass in this many keeps its image."""


class PlcConfig(Section):
    deadline_ms: Positive = 1000.0
    max_gate_s: Positive = 600.0
    max_gap_ms: Positive = 500.0
    """A weld during which a running camera gave no frame for this long is a fault."""


class ModbusConfig(Section):
    host: str = LOOPBACK
    port: Port = 5020
    allow: tuple[str, ...] = ()
    word_order: Literal["big", "little"] = "big"

    def __post_init__(self) -> None:
        _require(
            self.allow or is_loopback(self.host),
            f'Serving Modbus on {self.host!r} needs the addresses of its clients, as in allow = ["192.168.0.10"].',
        )
        self.networks()

    def networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(entry, strict=False) for entry in self.allow or ("127.0.0.0/8", "::1")]


class OpcuaConfig(Section):
    host: str = LOOPBACK
    port: Port = 4840
    username: str = ""
    password: str = ""
    allow_anonymous: bool = False
    certificate: Path | None = None
    private_key: Path | None = None

    def __post_init__(self) -> None:
        _require(bool(self.username) == bool(self.password), "[opcua] needs both username and password.")
        _require(bool(self.certificate) == bool(self.private_key), "[opcua] needs both certificate and private_key.")
        _require(not (self.username and self.allow_anonymous), "[opcua] takes a username or allow_anonymous, not both.")
        _require(
            self.username or self.allow_anonymous or is_loopback(self.host),
            f"Serving OPC UA on {self.host!r} needs a username and password, or allow_anonymous = true.",
        )


class MqttConfig(Section):
    host: Annotated[str, Meta(min_length=1)] = LOOPBACK
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    topic: str = "linelens"
    username: str = ""
    password: str = ""
    tls: bool = False
    ca_file: Path | None = None
    publish: Literal["all", "parts"] = "all"
    """`parts` sends the answers to triggers and gates alone."""

    def __post_init__(self) -> None:
        _require(self.topic and not set(self.topic) & set("#+\0"), "The MQTT topic must be a name without # or +.")


class AlarmConfig(Section):
    review_rate: Annotated[float, Meta(gt=0, le=1)] = 0.1
    window: Annotated[int, Meta(ge=1, le=100_000)] = 200
    """The number of recent results that the review rate is taken over."""


class Config(Section):
    source: SourceConfig = field(default_factory=SourceConfig)
    http: HttpConfig = field(default_factory=HttpConfig)
    history: HistoryConfig = field(default_factory=HistoryConfig)
    plc: PlcConfig = field(default_factory=PlcConfig)
    alarms: AlarmConfig = field(default_factory=AlarmConfig)
    modbus: ModbusConfig | None = None
    opcua: OpcuaConfig | None = None
    mqtt: MqttConfig | None = None

    def __post_init__(self) -> None:
        _require(
            self.has_plc or self.source.trigger != "software",
            'trigger = "software" needs a PLC to give the triggers. Add a [modbus] or [opcua] section.',
        )

    @property
    def has_plc(self) -> bool:
        return bool(self.modbus or self.opcua)


def _refuse_unknown(table: dict[str, Any], section: type[Section], where: str) -> None:
    """Name the first unknown key with its nearest spelling, which msgspec's own refusal lacks."""
    types = {entry.name: (get_args(entry.type) or [entry.type])[0] for entry in msgspec.structs.fields(section)}
    for key, value in table.items():
        if key not in types:
            raise SettingsError(
                f"Unknown setting {key!r} {where}.{did_you_mean(key, types)} The choices are: {', '.join(types)}."
            )
        if section is Config and isinstance(value, dict):
            _refuse_unknown(value, types[key], f"under [{key}] {where}")


def load_config(path: Path | None = None, **options: dict[str, Any]) -> Config:
    """Read the file at `path`, if any. `options`, by section, override it unless they are None.

    Paths in the file are relative to the file.
    """
    base = path.parent if path else Path()
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        _refuse_unknown(tables, Config, f"in {path}")
        for section, values in options.items():
            if isinstance(table := tables.setdefault(section, {}), dict):
                table.update({key: value for key, value in values.items() if value is not None})
        config = msgspec.convert(tables, Config, dec_hook=lambda _, text: base / text)
    except ValueError as error:
        raise SettingsError(f"The settings{f' in {path}' if path else ''} are not valid: {error}.") from error
    source = config.source
    if source.address and not options.get("source", {}).get("address") and (base / source.address).exists():
        source.address = str(base / source.address)
    return config
