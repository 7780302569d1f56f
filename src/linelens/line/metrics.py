"""The monitor's state as Prometheus metrics."""

from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from linelens.line.inspection import Kind
from linelens.line.monitor import Monitor
from linelens.line.status import alarms, frame_counts
from linelens.runtime.result import VERDICTS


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
        frames, images = frame_counts(monitor), monitor.images
        for name, meaning, value in (
            ("frames_received", "Frames that the source or the uploads gave", frames["received"]),
            ("frames_judged", "Frames that got a result", frames["judged"]),
            ("frames_dropped", "Frames that got none", frames["dropped"]),
            ("images_saved", "Images kept in the history", images.saved),
            ("images_skipped", "Images that were due to be kept, and were not", images.skipped),
            ("shadow_skipped", "Frames that a shadow model had no time for", monitor.shadows.skipped),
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
        yield _family(
            GaugeMetricFamily,
            "image_vital",
            "Recent brightness and sharpness",
            ["name", "camera"],
            monitor.live.vitals(),
        )
        models = {
            (slot.model.checksum, product.name, camera): 1
            for product in monitor.station.products
            for camera, slot in product.slots.items()
        }
        yield _family(GaugeMetricFamily, "model_info", "The running models", ["checksum", "product", "camera"], models)
        yield from monitor.live.latency.collect()
