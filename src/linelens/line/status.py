"""The monitor's state as the page, /health and /metrics show it."""

import time
from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from linelens.line.entry import Entry, Kind
from linelens.line.monitor import Monitor
from linelens.runtime.result import VERDICTS

_UNACKNOWLEDGED_S = 5.0
_DROP_ALARM_S = 30.0


def frame_counts(monitor: Monitor) -> dict[str, int]:
    """Of the source and the uploads together."""
    counts = [inbox.counts() for inbox in {monitor.inbox, monitor.uploads}]
    return {name: sum(each[name] for each in counts) for name in counts[0]}


def alarms(monitor: Monitor) -> dict[str, str]:
    """Every alarm by name; empty where all is well."""
    source, mqtt, handshake = monitor.source, monitor.mqtt, monitor.handshake
    plc = ""
    if handshake.outputs().overrun:
        plc = "overrun: a trigger came before the last result was acknowledged"
    elif handshake.unacknowledged_s() > _UNACKNOWLEDGED_S:
        plc = "the PLC has not acknowledged the last result"
    is_dropping = time.perf_counter() - monitor.inbox.last_drop < _DROP_ALARM_S
    return {
        "source": source.problem if source else "",
        "storage": monitor.history.problem or ("images cannot be saved" if monitor.images.unwritable else ""),
        "dropped": "frames are being dropped" if is_dropping else "",
        "plc": plc,
        "mqtt": f"MQTT: {mqtt.problem}; {mqtt.backlog} results wait" if mqtt and mqtt.problem else "",
        **monitor.live.alarms(monitor.model),
    }


def health(monitor: Monitor) -> dict[str, Any]:
    obstacle = monitor.obstacle()
    return {
        "ready": not obstacle,
        "reason": obstacle,
        "alarms": {name: text for name, text in alarms(monitor).items() if text},
        "frames": frame_counts(monitor),
        "model_checksum": monitor.model.checksum,
    }


def _shown(entry: Entry | None) -> dict[str, Any] | None:
    if entry is None:
        return None
    result = entry.result
    answers = {"outputs": result.outputs, "confidence": result.confidence, "intervals": result.intervals}
    has_image = entry.shot is not None and entry.shot.frame.pixels is not None
    return {"result": entry.record(), **answers, "has_image": has_image, "age_s": time.time() - entry.time}


def status(monitor: Monitor, latest: Entry | None) -> dict[str, Any]:
    model, source = monitor.model, monitor.source
    return {
        **health(monitor),
        **monitor.live.summary(),
        "latest": _shown(latest),
        "latest_part": _shown(monitor.live.latest_part),
        "source": source.name if source else "POST /predict",
        "model": {"name": model.name, "network": model.card.network, "targets": model.card.targets},
        "images": {"saved": monitor.images.saved, "skipped": monitor.images.skipped},
        "history_bytes": monitor.retention.used,
    }


def _family(kind: Any, name: str, meaning: str, labels: list[str], values: dict[Any, Any]) -> Metric:
    family = kind(f"linelens_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


class Metrics(Collector):
    """Reads the monitor's own counts at each scrape."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor = self._monitor
        frames, images, summary = frame_counts(monitor), monitor.images, monitor.live.summary()
        for name, meaning, value in (
            ("frames_received", "Frames that the source or the uploads gave", frames["received"]),
            ("frames_judged", "Frames that got a result", frames["judged"]),
            ("frames_dropped", "Frames that got none", frames["dropped"]),
            ("images_saved", "Images kept in the history", images.saved),
            ("images_skipped", "Images that were due to be kept, and were not", images.skipped),
            ("overruns", "Triggers that came before the last result was acknowledged", monitor.handshake.overruns),
        ):
            yield CounterMetricFamily(f"linelens_{name}", meaning, value)
        for name, meaning, value in (
            ("ready", "1 if a part can be inspected", not monitor.obstacle()),
            ("frames_waiting", "Frames in the queue", frames["waiting"]),
            ("history_bytes", "Size of the history", monitor.retention.used),
            ("mqtt_backlog", "Results not yet published", monitor.mqtt.backlog if monitor.mqtt else 0),
        ):
            yield GaugeMetricFamily(f"linelens_{name}", meaning, value)
        results = {(kind, verdict): 0 for kind in get_args(Kind) for verdict in VERDICTS} | monitor.live.counts()
        raised = {name: bool(text) for name, text in alarms(monitor).items()}
        yield _family(CounterMetricFamily, "results", "Results", ["kind", "verdict"], results)
        yield _family(GaugeMetricFamily, "alarm", "1 while an alarm is raised", ["name"], raised)
        yield _family(GaugeMetricFamily, "image_vital", "Recent brightness and sharpness", ["name"], summary["vitals"])
        yield _family(GaugeMetricFamily, "model_info", "The running model", ["checksum"], {monitor.model.checksum: 1})
        yield from monitor.live.latency.collect()
