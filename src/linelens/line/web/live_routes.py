"""The monitor's present state: for the live page, for health checks and for Prometheus."""

import time
from collections import OrderedDict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from linelens.line.history import details
from linelens.line.history.shifts import local_time
from linelens.line.inspection import Inspection
from linelens.line.metrics import Metrics
from linelens.line.monitor import Monitor
from linelens.line.status import health
from linelens.line.web.queries import PictureQuery
from linelens.line.web.responses import as_json, as_picture

_KEPT_PER_CAMERA = 8


class _Shown:
    """Keeps the frames that pages were told of, so that each gets the picture of the verdict that it shows."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.frames: OrderedDict[str, Inspection] = OrderedDict()

    def describe(self, inspection: Inspection | None) -> dict[str, Any] | None:
        if inspection is None:
            return None
        views = sorted(inspection.views, key=lambda view: list(self._monitor.cameras).index(view.camera))
        measured = views if len(self._monitor.cameras) > 1 and views else [inspection]
        return {
            "result": inspection.record(),
            "time": local_time(inspection.time),
            "age_s": time.time() - inspection.time,
            "pictures": [picture for view in views or [inspection] if (picture := self._picture(view))],
            "answers": [self._answers(each) for each in measured],
        }

    def _answers(self, inspection: Inspection) -> dict[str, Any]:
        result = inspection.result
        return {
            "camera": inspection.camera,
            "targets": inspection.model.card.targets,
            "outputs": result.outputs,
            "confidence": result.confidence,
            "intervals": result.intervals,
            "trend": self._monitor.live.trend(inspection.product, inspection.camera),
        }

    def _picture(self, view: Inspection) -> dict[str, Any] | None:
        if view.shot is None or (pixels := view.shot.frame.pixels) is None:
            return None
        key = f"{view.id}-{view.time!r}"  # a result that could not be stored has no id
        self.frames[key] = view
        self.frames.move_to_end(key)
        if len(self.frames) > _KEPT_PER_CAMERA * len(self._monitor.cameras):
            self.frames.popitem(last=False)
        return details.picture(f"api/live/{key}.jpg", view.record(), pixels.shape[1::-1], view.model.card.mm_per_pixel)


def live_routes(monitor: Monitor) -> APIRouter:
    router, shown, live, station = APIRouter(tags=["Live"]), _Shown(monitor), monitor.live, monitor.station

    @router.get("/health", responses={503: {"description": "No part can be inspected; `reason` says why"}})
    async def get_health() -> Response:
        """Whether a part can be inspected now, with the alarms and the count of every frame."""
        state = health(monitor)
        return as_json(state, 200 if state["ready"] else 503)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(Metrics(monitor)), media_type=CONTENT_TYPE_LATEST)

    @router.get("/api/status")
    async def status(camera: str | None = None) -> Response:
        """Everything that the live page shows. `latest` is the latest frame of `camera`, or of any."""
        product = station.product
        return as_json(
            {
                **health(monitor),
                **live.summary(),
                "latest": shown.describe(live.latest(camera)),
                "latest_part": shown.describe(live.latest_part),
                "stopped": live.stopped(),
                "products": [each.name for each in station.products],
                "product": product.name,
                "chosen_by_plc": station.chosen_by_plc,
                "cameras": [
                    {
                        "name": name,
                        "source": each.source.name if each.source else "POST /predict",
                        "model": product.slots[name].model.name,
                    }
                    for name, each in monitor.cameras.items()
                ],
                "images": {"saved": monitor.images.saved, "skipped": monitor.images.skipped},
                "history_bytes": monitor.retention.used,
            }
        )

    @router.get("/api/stopped", include_in_schema=False)
    def stopped() -> Response:
        return as_json(details.with_details(monitor.history, details.records_of(monitor.history, live.stopped())))

    @router.get("/api/live/{key}.jpg", include_in_schema=False)
    def live_picture(key: str, query: Annotated[PictureQuery, Query()]) -> Response:
        view = shown.frames.get(key)
        if view is None or (shot := view.shot) is None:
            raise HTTPException(404, "This frame is no longer live.")
        return as_picture(view.model, lambda: shot.frame, query)

    return router
