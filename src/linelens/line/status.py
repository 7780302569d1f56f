"""The monitor's state as the page and /health show it."""

import time
from typing import Any

from linelens.line.monitor import Monitor

_UNACKNOWLEDGED_S = 5.0
_DROP_ALARM_S = 30.0


def frame_counts(monitor: Monitor) -> dict[str, int]:
    """Of all sources and uploads together."""
    counts = [loop.inbox.counts() for loop in monitor.loops]
    return {name: sum(each[name] for each in counts) for name in counts[0]}


def _link_problem(monitor: Monitor) -> str:
    return "; ".join(monitor.handshake.link_problems.copy().values())


def alarms(monitor: Monitor) -> dict[str, str]:
    """Every alarm by name; empty where all is well."""
    mqtt, handshake, cameras = monitor.mqtt, monitor.handshake, monitor.cameras.values()
    plc = ""
    if unreachable := _link_problem(monitor):
        plc = unreachable
    elif handshake.outputs().overrun:
        plc = "overrun: a trigger came before the last result was acknowledged"
    elif handshake.unacknowledged_s() > _UNACKNOWLEDGED_S:
        plc = "the PLC has not acknowledged the last result"
    is_dropping = any(time.perf_counter() - camera.inbox.last_drop < _DROP_ALARM_S for camera in cameras)
    return {
        "source": "; ".join(camera.problem for camera in cameras if camera.problem),
        "storage": monitor.history.problem or ("images cannot be saved" if monitor.images.unwritable else ""),
        "dropped": "frames are being dropped" if is_dropping else "",
        "plc": plc,
        "pairing": handshake.pairing_alarm(),
        "product": monitor.station.problem,
        "mqtt": f"MQTT: {mqtt.problem}; {mqtt.backlog} results wait" if mqtt and mqtt.problem else "",
        **monitor.live.alarms(),
    }


def health(monitor: Monitor) -> dict[str, Any]:
    obstacle = monitor.obstacle() or _link_problem(monitor) or monitor.station.problem
    return {
        "ready": not obstacle,
        "reason": obstacle,
        "alarms": {name: text for name, text in alarms(monitor).items() if text},
        "frames": frame_counts(monitor),
        "model_checksum": monitor.model.checksum,
    }
