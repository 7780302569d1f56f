"""Starts the monitor and its servers, and stops them in order."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from linelens.core.console import say
from linelens.frames.opencv import opencv
from linelens.line.background import Background, log
from linelens.line.config import Config
from linelens.line.history.store import History
from linelens.line.monitor import Monitor
from linelens.line.plc import PROTOCOLS, protocol_module
from linelens.line.station import Station, load_models
from linelens.line.status import frame_counts
from linelens.line.web.app import build_app
from linelens.line.web.server import WebServer


@dataclass
class Line:
    """A running monitor."""

    monitor: Monitor
    background: Background
    url: str
    ports: dict[str, int | str]
    """By PLC protocol: the port that it serves, or what it is connected to."""


@contextmanager
def running(model: Path | None, config: Config, threads: int | None = None) -> Iterator[Line]:
    """`model` is None where the settings list products."""
    with ExitStack() as stack:
        models = load_models(config, model, threads)
        opencv()  # or the first finding would wait for its import
        history = History(config.history.folder)
        stack.callback(history.close)
        monitor = Monitor(Station(config, history, models), config, history)
        background, ports = Background(), {}
        web = WebServer(build_app(monitor), config.http)
        stack.callback(monitor.finish)
        stack.callback(background.close)
        stack.callback(web.stop)
        for name, settings in config.protocols.items():
            ports[name] = background.serve(
                name, protocol_module(name).serve(monitor.handshake, settings, history.folder)
            )
        monitor.start(background)
        background.start("http", web.run)
        yield Line(monitor, background, web.url, ports)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a log file on a full disk must not stop the line
            say(self.format(record))


def run(model: Path | None, config: Config, *, threads: int | None = None, until_ended: bool = False) -> int:
    """Run as this process's one job until a signal comes or, if asked, a replay has ended. Returns the exit code."""
    logging.basicConfig(handlers=[_Console(logging.INFO)], level=logging.ERROR, format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    sys.setswitchinterval(0.0005)  # Python's 5 ms is the whole budget from a trigger to its result
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    with running(model, config, threads) as line:
        monitor = line.monitor
        gc.freeze()  # or each full collection would walk all that was imported, and stall the line meanwhile
        for name, camera in monitor.cameras.items():
            models = dict.fromkeys(product.slots[name].model.name for product in monitor.station.products)
            say(camera.says(f"Judging {camera.source.name if camera.source else 'uploads'} with {', '.join(models)}."))
        say(f"History: {config.history.folder}")
        for protocol, port in line.ports.items():
            say(f"{PROTOCOLS[protocol].title}: {f'port {port}' if isinstance(port, int) else port}")
        say(f"Page: {line.url}  (Ctrl+C stops the monitor)")
        while not (signals or line.background.crashed or (until_ended and _is_drained(monitor))):
            time.sleep(0.1)
    received, judged = itemgetter("received", "judged")(frame_counts(monitor))
    say(f"Received {received} frames: {judged} judged, {received - judged} dropped.")
    had_fault = any(verdict == "fault" for _, verdict in monitor.live.counts())
    return int(line.background.crashed or (until_ended and had_fault))


def _is_drained(monitor: Monitor) -> bool:
    is_published = not monitor.mqtt or not monitor.mqtt.backlog or bool(monitor.mqtt.problem)
    return all(source.ended for source in monitor.sources) and not frame_counts(monitor)["waiting"] and is_published
