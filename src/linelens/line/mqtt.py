"""Publishes results at QoS 1, straight from the history, so that an outage or a crash loses none."""

import hashlib
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from linelens.core.errors import SettingsError
from linelens.line.background import log
from linelens.line.config import MqttConfig
from linelens.line.history.database import StorageError
from linelens.line.history.store import History
from linelens.line.inspection import PART_KINDS

_WINDOW = 500
_CURSOR = "mqtt sent until"
_RETRY_S, _GOODBYE_S = 1.0, 2.0
_NEW, _OLD = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311


class _Lost(Exception):
    """The connection has ended."""


class _Connection:
    """One connection to the broker, driven by the thread that calls it."""

    def __init__(self, config: MqttConfig, client_id: str, protocol: MQTTProtocolVersion) -> None:
        self._status = f"{config.topic}/status"
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol)
        is_secure = config.tls or bool(config.ca_file)
        self._address = config.host, config.port or (8883 if is_secure else 1883)
        self.greeting: ReasonCode | None = None
        """The broker's answer to the connection."""
        self.room = _WINDOW
        """How many messages the broker takes before it has acknowledged one."""
        self.answers: dict[int, ReasonCode] = {}
        """By message id."""
        self._farewell = ""
        client.max_inflight_messages_set(_WINDOW)
        client.will_set(self._status, "offline", qos=1, retain=True)
        if config.username:
            client.username_pw_set(config.username, config.password)
        if is_secure:
            try:
                client.tls_set(str(config.ca_file) if config.ca_file else None)
            except OSError as error:
                raise SettingsError(f"Cannot use {config.ca_file} as [mqtt] ca_file: {error}.") from error
        client.on_connect, client.on_disconnect = self._greeted, self._dismissed
        client.on_publish = lambda _client, _data, mid, reason, _properties: self.answers.update({mid: reason})

    def open(self, give_up: Callable[[], bool]) -> None:
        """Raises OSError if the broker cannot be reached, and _Lost if it does not take the connection."""
        self._client.connect(*self._address, keepalive=15)
        while self.greeting is None:
            self.turn(give_up)
        if (reason := self._announce("online", give_up)).is_failure:
            log.warning("MQTT: the broker refused %s: %s.", self._status, reason)

    def publish(self, topic: str, payload: bytes) -> int:
        return self._client.publish(topic, payload, qos=1).mid

    def turn(self, give_up: Callable[[], bool]) -> None:
        """Exchange what is due with the broker, waiting briefly for it. Raises _Lost."""
        if self._client.loop(0.02) or give_up():
            if self.greeting is not None and self.greeting.is_failure:
                raise _Lost(f"the broker refused the connection: {self.greeting}")
            raise _Lost(self._farewell or "the connection to the broker was lost")

    def close(self) -> None:
        if self._client.is_connected():
            deadline = time.monotonic() + _GOODBYE_S
            with suppress(_Lost):
                self._announce("offline", lambda: time.monotonic() > deadline)
        self._client.disconnect()

    def _announce(self, status: str, give_up: Callable[[], bool]) -> ReasonCode:
        mid = self._client.publish(self._status, status, qos=1, retain=True).mid
        while mid not in self.answers:
            self.turn(give_up)
        return self.answers.pop(mid)

    def _greeted(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Any) -> None:
        self.greeting, self.room = reason, min(_WINDOW, getattr(properties, "ReceiveMaximum", _WINDOW))

    def _dismissed(self, _client: Client, _data: Any, flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._farewell = f"the broker ended the connection: {reason}"


class Publisher:
    """A result counts as sent once the broker has accepted it. After a crash, a few may be sent twice."""

    def __init__(self, history: History, config: MqttConfig) -> None:
        self._history, self._config = history, config
        # With the same id, a new connection ends the old one, whose `offline` then cannot follow our `online`.
        station = f"{socket.gethostname()} {history.folder.resolve()}".encode(errors="replace")
        self._client_id = config.client_id or f"linelens{hashlib.sha256(station).hexdigest()[:15]}"
        _Connection(config, self._client_id, _NEW)  # refuses bad settings now
        self.problem = "not connected yet"
        self.sent_until: int = history.note(_CURSOR, history.last_id)
        history.set_note(_CURSOR, self.sent_until)

    @property
    def backlog(self) -> int:
        return self._history.last_id - self.sent_until

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            # Only MQTT 5 can refuse a message. An older broker says that it is one, or hangs up without a word,
            # as a new one that is shutting down may do once.
            for protocol in (_NEW, _NEW, _OLD):
                connection = _Connection(self._config, self._client_id, protocol)
                try:
                    connection.open(stop.is_set)
                    self._send(connection, stop)
                except (OSError, UnicodeError):
                    problem = "the broker cannot be reached"
                    break
                except _Lost as lost:
                    problem = str(lost)
                    if stop.is_set() or connection.greeting not in (None, "Unsupported protocol version"):
                        break
                finally:
                    connection.close()
            if not stop.is_set():
                self._report(problem)
            stop.wait(_RETRY_S)

    def _send(self, connection: _Connection, stop: threading.Event) -> None:
        """Until the connection is lost. What the broker refuses is offered again, one result a second."""
        refusal, due = "", 0.0
        self._report("")
        while True:
            if self.backlog and time.monotonic() >= due:
                try:
                    refusal = self._send_window(connection, 1 if refusal else _WINDOW, stop)
                except StorageError as error:
                    refusal = str(error)
                self._report(refusal)
                due = time.monotonic() + _RETRY_S * bool(refusal)
            else:
                connection.turn(stop.is_set)

    def _send_window(self, connection: _Connection, size: int, stop: threading.Event) -> str:
        """Publish the next results and wait for the broker. Returns why it refused one, if it did."""
        topic, until = f"{self._config.topic}/results", min(self._history.last_id, self.sent_until + size)
        kinds = f"AND kind IN {PART_KINDS}" if self._config.publish == "parts" else ""
        clause = f"WHERE results.id > ? AND results.id <= ? {kinds} ORDER BY results.id"
        unsent, refusal = deque(self._history.records(clause, self.sent_until, until)), ""
        waiting: deque[tuple[int, int]] = deque()
        while unsent or waiting:
            while unsent and len(waiting) < connection.room:
                record = unsent.popleft()
                waiting.append((connection.publish(topic, msgspec.json.encode(record)), record["result_id"]))
            connection.turn(stop.is_set)
            while waiting and waiting[0][0] in connection.answers:
                mid, result_id = waiting.popleft()
                if (reason := connection.answers.pop(mid)).is_failure and not refusal:
                    refusal, until = f"the broker refuses {topic}: {reason}", result_id - 1
                    unsent.clear()
        if until != self.sent_until:
            self.sent_until = until
            with suppress(StorageError):  # an older cursor only repeats messages
                self._history.set_note(_CURSOR, until, durable=False)
        return refusal

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.info("MQTT: %s.", problem or "connected")
        self.problem = problem
