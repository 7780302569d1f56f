"""The handshake as OPC UA variables. docs/plc.md lists them."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from asyncua import Server, ua
from asyncua.common.callback import CallbackType, ServerItemCallback
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.user_managers import UserManager

from linelens.core.errors import SettingsError
from linelens.line.config import LOOPBACK, Port, Section, is_loopback, require
from linelens.line.plc.certificate import own_certificate
from linelens.line.plc.handshake import Handshake

NAMESPACE = "urn:linelens"
_APPLICATION = "urn:linelens:monitor"
_INPUTS = {
    "PartId": "part_id",
    "Trigger": "trigger",
    "Gate": "gate",
    "Acknowledge": "acknowledge",
    "Product": "product",
}
_Type = ua.VariantType


class Settings(Section):
    host: str = LOOPBACK
    port: Port = 4840
    username: str = ""
    password: str = ""
    allow_anonymous: bool = False
    certificate: Path | None = None
    private_key: Path | None = None

    def __post_init__(self) -> None:
        require(bool(self.username) == bool(self.password), "[opcua] needs both username and password.")
        require(bool(self.certificate) == bool(self.private_key), "[opcua] needs both certificate and private_key.")
        require(not (self.username and self.allow_anonymous), "[opcua] takes a username or allow_anonymous, not both.")
        require(
            self.username or self.allow_anonymous or is_loopback(self.host),
            f"Serving OPC UA on {self.host!r} needs a username and password, or allow_anonymous = true.",
        )


class _Users(UserManager):
    def __init__(self, config: Settings) -> None:
        self._config = config

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        known = username == self._config.username and hmac.compare_digest(
            (password or "").encode(), self._config.password.encode()
        )
        return User(UserRole.User) if known or not self._config.username else None


class Variables:
    """Mirrors the handshake into the address space."""

    def __init__(self, server: Server, namespace: int, handshake: Handshake) -> None:
        self._server, self._namespace, self._handshake = server, namespace, handshake
        self._value_names = {
            product.number: [
                f"Values.{name}{suffix}"
                for name, target in product.targets
                for suffix in ("", ".Confidence" if target.is_class else ".Margin")
            ]
            for product in handshake.products
        }
        self._zeros = {name: 0.0 for names in self._value_names.values() for name in names}
        self._value_count = 2 * handshake.target_count
        self._shown: dict[str, ua.Variant] = {}
        self._lock = asyncio.Lock()

    def _outputs(self) -> dict[str, ua.Variant]:
        """In an order in which a subscriber never has ResultValid true beside another result's fields."""
        outputs = self._handshake.outputs()
        block = outputs.block
        values = [*block.values, *[0.0] * (self._value_count - len(block.values))]
        named = self._zeros | dict(zip(self._value_names.get(block.product, ()), block.values, strict=False))
        whole = [float(number) for number in (block.valid, block.verdict, block.number, block.part_id, *values)]
        extras = [float(block.findings), block.largest, float(block.product)]
        fields = {
            "Result": ua.Variant(whole, _Type.Double),
            "FullResult": ua.Variant(whole + extras, _Type.Double),
            "ResultNumber": ua.Variant(block.number, _Type.UInt32),
            "ResultPartId": ua.Variant(block.part_id, _Type.UInt32),
            "Verdict": ua.Variant(block.verdict, _Type.UInt16),
            "Reason": ua.Variant(block.reason, _Type.String),
            **{name: ua.Variant(value, _Type.Double) for name, value in named.items()},
            "Findings": ua.Variant(block.findings, _Type.UInt16),
            "LargestFinding": ua.Variant(block.largest, _Type.Double),
            "ResultProduct": ua.Variant(block.product, _Type.UInt16),
            "Overrun": ua.Variant(outputs.overrun, _Type.Boolean),
        }
        valid = {"ResultValid": ua.Variant(block.valid, _Type.Boolean)}
        return (fields | valid if block.valid else valid | fields) | {
            "Busy": ua.Variant(outputs.busy, _Type.Boolean),
            "Ready": ua.Variant(outputs.ready, _Type.Boolean),
            "Heartbeat": ua.Variant(outputs.heartbeat, _Type.UInt16),
        }

    async def create(self) -> None:
        parent = await self._server.nodes.objects.add_object(self._id("LineLens"), f"{self._namespace}:LineLens")
        inputs = {name: ua.Variant(False) for name in _INPUTS}
        inputs |= {"PartId": ua.Variant(0, _Type.UInt32), "Product": ua.Variant(0, _Type.UInt16)}
        self._shown = self._outputs()
        for name, value in (inputs | self._shown).items():
            node = await parent.add_variable(self._id(name), ua.QualifiedName(name, self._namespace), value)
            await node.set_writable(name in inputs)
        self._server.subscribe_server_callback(CallbackType.PostWrite, self._written)
        self._server.subscribe_server_callback(CallbackType.PreRead, self._reading)

    async def refresh(self) -> None:
        async with self._lock:
            for name, value in self._outputs().items():
                if value != self._shown[name]:
                    self._shown[name] = value
                    now = cast(ua.DateTime, datetime.now(UTC))
                    await self._server.write_attribute_value(
                        self._id(name), ua.DataValue(value, SourceTimestamp=now, ServerTimestamp=now)
                    )

    def _id(self, name: str) -> ua.NodeId:
        return ua.NodeId(ua.String(name), ua.Int16(self._namespace))

    async def _reading(self, event: ServerItemCallback, _service: object) -> None:
        """Nothing else runs between this and the read, so one Read request sees one current state."""
        if event.is_external:
            await self.refresh()

    async def _written(self, event: ServerItemCallback, _service: object) -> None:
        levels = {
            _INPUTS[item.NodeId.Identifier]: int(item.Value.Value.Value or 0)
            for item, status in zip(event.request_params.NodesToWrite, event.response_params, strict=True)
            if event.is_external and status.is_good() and item.NodeId.Identifier in _INPUTS
        }
        if levels:
            self._handshake.write(doubt="", **levels)
            await self.refresh()


async def _secure(server: Server, config: Settings, folder: Path) -> None:
    """A password needs encryption, and so a certificate: the user's, or one made and kept in `folder`."""
    certificate, key = config.certificate, config.private_key
    if config.username and not certificate:
        certificate, key = own_certificate(folder, _APPLICATION, config.host)
    policies = [] if config.username else [ua.SecurityPolicyType.NoSecurity]
    if certificate and key:
        await server.load_certificate(certificate)
        await server.load_private_key(key)
        policies += [
            ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
            ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
        ]
    server.set_security_policy(policies)
    server.set_identity_tokens([ua.UserNameIdentityToken if config.username else ua.AnonymousIdentityToken])


@asynccontextmanager
async def serve(handshake: Handshake, config: Settings, folder: Path) -> AsyncIterator[int]:
    """Serve the handshake, and yield the port."""
    server = Server(user_manager=_Users(config))
    await server.init()
    server.set_server_name("linelens")
    await server.set_application_uri(_APPLICATION)
    server.set_endpoint(f"opc.tcp://{f'[{config.host}]' if ':' in config.host else config.host}:{config.port}")
    variables = Variables(server, await server.register_namespace(NAMESPACE), handshake)
    await variables.create()
    try:
        await _secure(server, config, folder / "opcua")
        await server.start()
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot serve OPC UA on {config.host}, port {config.port}: {error}.") from error
    changed = handshake.watch()

    async def follow() -> None:
        while await changed.wait():
            changed.clear()
            await variables.refresh()

    following = asyncio.create_task(follow())
    try:
        yield server.bserver.port if server.bserver else config.port
    finally:
        following.cancel()
        await server.stop()
