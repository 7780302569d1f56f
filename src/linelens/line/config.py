"""The monitor's settings: one TOML file, checked in full before anything starts."""

import ipaddress
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct, field

from linelens.core.errors import SettingsError, did_you_mean
from linelens.core.toml import read_toml
from linelens.line.plc import PROTOCOLS, protocol_module
from linelens.line.sources import camera_type

LOOPBACK = "127.0.0.1"
Port = Annotated[int, Meta(ge=0, le=65535)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NotNegative = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=1)]
ClockTime = Annotated[str, Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d$")]
Name = Annotated[str, Meta(min_length=1, max_length=100)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require(holds: object, message: str) -> None:
    if not holds:
        raise SettingsError(message)


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """A table of the TOML file."""


class SourceConfig(Section):
    """`[source]`, or one of the `[[cameras]]`. A camera type with keys of its own has a subclass as its `Settings`."""

    name: Annotated[str, Meta(max_length=100)] = ""
    address: str = ""
    """A folder, a file, or a camera's address. Without one, images come by POST /predict alone."""
    replay: bool = False
    """Play a folder's files instead of watching it for new ones. `rate`, `loop` and `trigger` imply it."""
    rate: Positive | None = None
    loop: bool = False
    trigger: str = ""
    """`software` takes one frame per PLC trigger; a Basler input such as `Line1`, one per pulse."""
    timeout_s: Positive = 5.0
    """A camera with no new picture for this long is lost; a file that stays undecodable this long is a fault."""
    delay_ms: NotNegative | None = None
    """The longest time from the start of exposure to a frame's arrival. Each kind of source has a default."""
    settle_ms: NotNegative = 500.0
    """How long a hot-folder file must stay unchanged, if decoding cannot prove that it is complete."""
    allow_repeats: bool = False
    """Take a frame or a rewritten file that equals the one before as new. Otherwise it means a frozen camera."""
    allow_black_edge: bool = False
    """Judge hot-folder files that end in zeros, which otherwise mean a file that is not yet filled."""
    part_id_pattern: str = ""
    """A regular expression whose one group finds the part id in the name of a hot folder's file."""
    quiet_ms: NotNegative | None = None
    """How soon after a picture its double may come. Ready waits that long. Each kind of source has a default."""
    free_running: bool = False
    """Files or uploads come all the time, not one for each trigger, so they are not counted."""
    bayer: str | None = None
    queue_mb: Positive = 256.0
    bit_depth: Annotated[int, Meta(ge=8, le=16)] | None = None
    features_file: Path | None = None
    """Basler: a .pfs file saved from pylon Viewer."""
    features: dict[str, bool | int | float | str] = field(default_factory=dict)
    """Basler: GenICam features, set in this order."""

    def __post_init__(self) -> None:
        if self.part_id_pattern:
            try:
                groups = re.compile(self.part_id_pattern).groups
            except re.error as error:
                raise SettingsError(f"part_id_pattern is not a regular expression: {error}.") from error
            require(groups == 1, "part_id_pattern needs exactly one group in brackets, as in 'part_(\\d+)'.")

    def delay_s(self, default_ms: float) -> float:
        return (default_ms if self.delay_ms is None else self.delay_ms) / 1000


class HttpConfig(Section):
    host: str = LOOPBACK
    port: Port = 8000
    token: str = field(default_factory=lambda: os.environ.get("LINELENS_TOKEN", ""))
    max_upload_mb: Positive = 64.0
    upload_timeout_s: Positive = 10.0
    certificate: Path | None = None
    private_key: Path | None = None

    def __post_init__(self) -> None:
        require(
            self.token or is_loopback(self.host),
            f"Serving HTTP on {self.host!r} needs a token. Set `token` under [http], or LINELENS_TOKEN.",
        )
        require(bool(self.certificate) == bool(self.private_key), "[http] needs both certificate and private_key.")


class HistoryConfig(Section):
    folder: Path = Path("linelens-history")
    max_gb: Positive = 10.0
    images_per_s: NotNegative = 10.0
    pass_every: Count = 20
    """One pass in this many keeps its image."""
    shifts: Annotated[tuple[ClockTime, ...], Meta(min_length=1)] = ("06:00", "14:00", "22:00")
    """When each shift starts, in local time."""


class PlcConfig(Section):
    deadline_ms: Positive = 1000.0
    late_s: NotNegative = 5.0
    """How long after its deadline a picture that is owed is still waited for."""
    max_gate_s: Positive = 600.0
    max_gap_ms: Positive = 500.0
    """A weld during which a running camera gave no frame for this long is a fault."""


class MqttConfig(Section):
    host: Annotated[str, Meta(min_length=1)] = LOOPBACK
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    topic: str = "linelens"
    client_id: str = ""
    username: str = ""
    password: str = ""
    tls: bool = False
    ca_file: Path | None = None
    publish: Literal["all", "parts"] = "all"
    """`parts` sends the answers to triggers and gates alone."""

    def __post_init__(self) -> None:
        require(self.topic and not set(self.topic) & set("#+\0"), "The MQTT topic must be a name without # or +.")


class AlarmConfig(Section):
    review_rate: Annotated[float, Meta(gt=0, le=1)] = 0.1
    window: Annotated[int, Meta(ge=1, le=100_000)] = 200
    """The number of recent results that the review rate is taken over."""


class ProductConfig(Section):
    number: Annotated[int, Meta(ge=1, le=65535)]
    """What the PLC writes to Product."""
    name: Name
    models: dict[str, Path]
    """By camera."""
    shadow: dict[str, Path] = field(default_factory=dict)


class Config(Section):
    source: SourceConfig = field(default_factory=SourceConfig)
    cameras: list[SourceConfig] = field(default_factory=list)
    products: list[ProductConfig] = field(default_factory=list)
    http: HttpConfig = field(default_factory=HttpConfig)
    history: HistoryConfig = field(default_factory=HistoryConfig)
    plc: PlcConfig = field(default_factory=PlcConfig)
    alarms: AlarmConfig = field(default_factory=AlarmConfig)
    mqtt: MqttConfig | None = None

    @property
    def sources(self) -> list[SourceConfig]:
        """The cameras, or the one `[source]`."""
        return self.cameras or [self.source]

    @property
    def protocols(self) -> dict[str, Section]:
        """The settings of each PLC protocol whose table the file has. `load_config` adds those fields."""
        return {name: getattr(self, name) for name in PROTOCOLS if hasattr(self, name)}

    @property
    def has_plc(self) -> bool:
        return bool(self.protocols)


def _check_station(config: Config) -> None:
    names = [camera.name for camera in config.sources]
    require(all(names) or not config.cameras, "Each of the [[cameras]] needs a `name`.")
    addresses = [camera.address for camera in config.cameras if camera.address and not camera.trigger]
    devices = [camera.address for camera in config.cameras if camera_type(camera.address)]
    for what, values in (
        ("cameras have the name", names),
        ("products have the number", [product.number for product in config.products]),
        ("products have the name", [product.name for product in config.products]),
    ):
        for value, count in Counter(values).items():
            require(count == 1, f"Two {what} {value!r}.")
    # The address itself is not shown, as it may hold a password.
    require(len(set(devices)) == len(devices), "Two cameras have the same address. Give each its own.")
    folders = [Path(address).resolve() for address in addresses if Path(address).is_dir()]
    for inner, outer in permutations(folders, 2):
        require(not inner.is_relative_to(outer), f"Two cameras share the folder {inner}. Give each its own.")
    for product in config.products:
        require(all(names), "[[products]] name their models by camera. Write [source] as [[cameras]], with a `name`.")
        for name in [*product.models, *product.shadow]:
            require(name in names, f"{product.name} names the unknown camera {name!r}.{did_you_mean(name, names)}")
        for name in names:
            require(name in product.models, f"{product.name} has no model for the camera {name!r}.")
    require(
        config.has_plc or all(camera.trigger != "software" for camera in config.sources),
        'trigger = "software" needs a PLC to give the triggers. Add a section for it, such as [modbus] or [opcua].',
    )


def _section(table: Any, section: type[Section], key: str, path: Path | None) -> Any:
    """Check one table against its class. Unlike msgspec's own refusal, this names an unknown key's nearest spelling."""
    known = section.__struct_fields__
    for name in table if isinstance(table, dict) else ():
        _require_known(name, known, f"under [{key}] in {path}")
    for needed in msgspec.structs.fields(section) if isinstance(table, dict) else ():
        require(not needed.required or needed.name in table, f"[{key}] in {path} needs `{needed.name}`.")
    base = path.parent if path else Path()
    whole = msgspec.defstruct("Table", [(key, section)])  # so that an error's place includes the table's name
    return getattr(msgspec.convert({key: table}, whole, dec_hook=lambda _, text: base / text), key)


def _require_known(key: str, known: Sequence[str], where: str) -> None:
    require(
        key in known, f"Unknown setting {key!r} {where}.{did_you_mean(key, known)} The choices are: {', '.join(known)}."
    )


def _settings_class(key: str, table: Any) -> type[Section]:
    if key in PROTOCOLS:
        return protocol_module(key).Settings
    if key in ("source", "cameras"):
        kind = camera_type(str(table.get("address", ""))) if isinstance(table, dict) else None
        return kind.load().Settings if kind else SourceConfig
    declared = get_type_hints(Config)[key]
    return (get_args(declared) or [declared])[0]


def load_config(path: Path | None = None, **options: Any) -> Config:
    """Read the file at `path`, if any. `options`, by section, override it unless they are None.

    Paths in the file are relative to the file.
    """
    tables = read_toml(path) if path else {}
    for table in [tables.get("source"), *(cameras if isinstance(cameras := tables.get("cameras"), list) else ())]:
        if not (path and isinstance(table, dict) and isinstance(address := table.get("address"), str)):
            continue
        if address and os.path.exists(path.parent / address):  # noqa: PTH110
            table["address"] = str(path.parent / address)
    for key, values in options.items():
        if isinstance(values, list):
            tables[key] = values
        elif isinstance(table := tables.setdefault(key, {}), dict):
            table.update({name: value for name, value in values.items() if value is not None})
    require(
        not (tables.get("cameras") and tables.get("source")),
        "With [[cameras]], put each camera's settings in its own table, not under [source] or on the command line.",
    )
    sections: dict[str, Any] = {}
    try:
        for key, value in tables.items():
            _require_known(key, [*Config.__struct_fields__, *PROTOCOLS], f"in {path}")
            if key in ("cameras", "products"):
                require(isinstance(value, list), f"Write [[{key}]] with two pairs of brackets, once for each.")
                sections[key] = [_section(table, _settings_class(key, table), key, path) for table in value]
            else:
                sections[key] = _section(value, _settings_class(key, value), key, path)
    except ValueError as error:
        raise SettingsError(f"The settings{f' in {path}' if path else ''} are not valid: {error}.") from error
    protocols = [(key, Section) for key in sections if key in PROTOCOLS]
    config = cast(Config, msgspec.defstruct("Config", protocols, bases=(Config,), kw_only=True)(**sections))
    _check_station(config)
    return config
