"""Choosing the product, and changing its models: swap, shadow, promote and go back."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response
from pydantic import Field

from linelens.core.errors import SettingsError
from linelens.core.text import for_terminal
from linelens.line.monitor import Monitor
from linelens.line.swap import ModelSlot
from linelens.line.web.bodies import OPENAPI_BODY, BodyReader
from linelens.line.web.queries import ChangeQuery, Text
from linelens.line.web.responses import as_json
from linelens.runtime.model import Model

_MAX_MODEL_MB, _TIMEOUT_S = 500, 120
_ADVICE = "Send the model file itself with PUT, not a form, as in: curl -T part.onnx http://127.0.0.1:8000/api/model"
_TAKES_FILE = {"requestBody": OPENAPI_BODY}
_ASKS: dict[int | str, dict[str, Any]] = {409: {"description": "A question. To answer yes, repeat with `force=true`"}}


class ProductQuery(ChangeQuery):
    product: Text = Field(description="Its name or number.")


class SlotQuery(ChangeQuery):
    product: Text | None = Field(None, description="Needed if the station has several.")
    camera: Text | None = Field(None, description="Needed if the station has several.")


class PromoteQuery(SlotQuery):
    force: bool = False


class ShadowQuery(SlotQuery):
    name: Text = "uploaded.onnx"


class SwapQuery(PromoteQuery, ShadowQuery):
    pass


def _named(model: Model | None) -> dict[str, str] | None:
    return {"name": model.name, "model_checksum": model.checksum, "unfit": model.card.unfit} if model else None


def station_routes(monitor: Monitor) -> APIRouter:
    router, station = APIRouter(prefix="/api", tags=["Station"]), monitor.station
    bodies = BodyReader(_MAX_MODEL_MB, _MAX_MODEL_MB, _TIMEOUT_S, _ADVICE)

    def slot_of(query: SlotQuery) -> ModelSlot:
        if not query.product and len(station.products) > 1:  # the PLC may change it at any moment
            names = ", ".join(product.name for product in station.products)
            raise SettingsError(f"Say which product this is for, with ?product=NAME. The choices are: {names}.")
        return station.slot(query.product or None, query.camera or None)

    @router.get("/station")
    def describe() -> Response:
        """The models of each product and camera, and how each shadow's verdicts compare with the running model's."""
        slots = [
            {
                "product": product.name,
                "camera": camera,
                "model": _named(model := slot.model),
                "previous": _named(slot.previous),
                "shadow": _named(shadow := slot.shadow),
                "compared": monitor.history.compared(product.name, camera, model, shadow) if shadow else [],
            }
            for product in station.products
            for camera, slot in product.slots.items()
        ]
        return as_json({"product": station.product.name, "slots": slots, "shadow_skipped": monitor.shadows.skipped})

    @router.put("/product")
    def choose(request: Request, query: Annotated[ProductQuery, Query()]) -> Response:
        """Judge the next part as this product. It is refused while the PLC chooses."""
        station.choose(query.product, query.actor(request))
        return as_json({"product": station.product.name})

    @router.put("/model", openapi_extra=_TAKES_FILE, responses=_ASKS)
    async def swap(request: Request, query: Annotated[SwapQuery, Query()]) -> Response:
        """Run the model file in the body from the next frame on. A bad file is refused, and the old model stays."""
        slot = slot_of(query)
        async with bodies.reading(request) as data:
            await asyncio.to_thread(slot.swap, data, for_terminal(query.name), query.actor(request), force=query.force)
        return as_json(_named(slot.model))

    @router.put("/shadow", openapi_extra=_TAKES_FILE)
    async def start_shadow(request: Request, query: Annotated[ShadowQuery, Query()]) -> Response:
        """Let the model file in the body judge the same frames. Its verdicts are only recorded."""
        slot = slot_of(query)
        async with bodies.reading(request) as data:
            await asyncio.to_thread(slot.set_shadow, data, for_terminal(query.name), query.actor(request))
        return as_json(_named(slot.shadow))

    @router.post("/model", include_in_schema=False)
    @router.post("/shadow", include_in_schema=False)
    async def advise() -> None:
        raise HTTPException(405, _ADVICE, {"Allow": "PUT"})

    @router.delete("/shadow")
    def stop_shadow(request: Request, query: Annotated[SlotQuery, Query()]) -> None:
        """Stop the shadow model."""
        slot_of(query).set_shadow(None, "", query.actor(request))

    @router.post("/promote", responses=_ASKS)
    def promote(request: Request, query: Annotated[PromoteQuery, Query()]) -> Response:
        """Make the shadow model the running one."""
        (slot := slot_of(query)).promote(query.actor(request), force=query.force)
        return as_json(_named(slot.model))

    @router.post("/go-back")
    def go_back(request: Request, query: Annotated[SlotQuery, Query()]) -> Response:
        """Run the model that ran before the last swap or promotion."""
        (slot := slot_of(query)).go_back(query.actor(request))
        return as_json(_named(slot.model))

    return router
