"""Publishes results at QoS 1, straight from the history, so that an outage or a crash loses none."""

import queue
import threading
from contextlib import suppress
from typing import Any

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from linelens.core.errors import SettingsError
from linelens.line.background import log
from linelens.line.config import MqttConfig
from linelens.line.entry import PART_KINDS
from linelens.line.history.store import History, StorageError

_WINDOW = 500
_CURSOR = "mqtt sent until"


class Publisher:
    """A result counts as sent once the broker has acknowledged it. After a crash, a few may be sent twice."""

    def __init__(self, history: History, config: MqttConfig) -> None:
        self._history, self._config = history, config
        self._results, self._status = f"{config.topic}/results", f"{config.topic}/status"
        self.problem = "not connected yet"
        self.sent_until: int = history.note(_CURSOR, history.last_id())
        history.set_note(_CURSOR, self.sent_until)
        self._acknowledged: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(_WINDOW)
        client.reconnect_delay_set(1, 5)
        client.will_set(self._status, "offline", qos=1, retain=True)
        if config.username:
            client.username_pw_set(config.username, config.password)
        self._tls = config.tls or bool(config.ca_file)
        if self._tls:
            try:
                client.tls_set(str(config.ca_file) if config.ca_file else None)
            except OSError as error:
                raise SettingsError(f"Cannot use {config.ca_file} as [mqtt] ca_file: {error}.") from error
        client.on_connect = self._connected
        client.on_connect_fail = lambda *_: self._report("the broker cannot be reached")
        client.on_disconnect = lambda *_: self._report(self.problem or "the connection to the broker was lost")
        client.on_publish = lambda _client, _data, mid, *_: self._acknowledged.put(mid)

    @property
    def backlog(self) -> int:
        return self._history.last_id() - self.sent_until

    def run(self, stop: threading.Event) -> None:
        config, client = self._config, self._client
        client.connect_async(config.host, config.port or (8883 if self._tls else 1883), keepalive=15)
        client.loop_start()
        try:
            while not stop.is_set():
                if not (client.is_connected() and self._send_window(stop)):
                    stop.wait(0.02)
        finally:
            client.on_disconnect = None
            if client.is_connected():
                with suppress(RuntimeError):  # the connection has just been lost
                    client.publish(self._status, "offline", qos=1, retain=True).wait_for_publish(2)
            client.disconnect()
            client.loop_stop()

    def _send_window(self, stop: threading.Event) -> bool:
        """Publish the next results and wait for the broker. Returns whether there were any."""
        until = min(self._history.last_id(), self.sent_until + _WINDOW)
        if until == self.sent_until:
            return False
        kinds = f"AND kind IN {PART_KINDS}" if self._config.publish == "parts" else ""
        records = self._history.records(
            f"WHERE results.id > ? AND results.id <= ? {kinds} ORDER BY results.id", self.sent_until, until
        )
        while not self._acknowledged.empty():  # of status messages, whose ids will be used again
            self._acknowledged.get()
        # paho keeps what is unacknowledged, and sends it again after reconnecting.
        waiting = {self._client.publish(self._results, msgspec.json.encode(record), qos=1).mid for record in records}
        while waiting:
            try:
                waiting.discard(self._acknowledged.get(timeout=0.2))
            except queue.Empty:
                if stop.is_set():
                    return False
        self.sent_until = until
        with suppress(StorageError):  # an older cursor only repeats messages
            self._history.set_note(_CURSOR, until)
        return True

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if reason.is_failure:
            self._report(f"the broker refused the connection: {reason}")
        else:
            self._report("")
            client.publish(self._status, "online", qos=1, retain=True)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.info("MQTT: %s.", problem or "connected")
        self.problem = problem
