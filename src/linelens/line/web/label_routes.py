"""Saved images, operators' labels on them, and the dataset that these make."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response
from pydantic import Field

from linelens.core.targets import Target
from linelens.frames.frame import Frame
from linelens.line.history import corrections, exports
from linelens.line.history.details import own_field, records_of, with_details
from linelens.line.history.search import MAX_ID, Filter
from linelens.line.monitor import Monitor
from linelens.line.web.filters import checked
from linelens.line.web.queries import ChangeQuery, IdBound, PictureQuery, ResultId, Strict, Text
from linelens.line.web.responses import as_download, as_json, as_picture
from linelens.runtime.model import Model


class GalleryQuery(Strict):
    show: Literal["unlabelled", "reject", "review", "pass", "disputed", "labelled"] = "unlabelled"
    part_id: Text = ""
    product: Text = ""
    camera: Text = ""
    before: IdBound = MAX_ID
    limit: int = Field(48, ge=1, le=200)


class LabelQuery(ChangeQuery):
    target: str
    label: str | None = Field(None, description="A class, or a value's number. Without it, the label is taken back.")


class ClassQuery(ChangeQuery):
    result_id: IdBound = Field(description="Any result of the product.")
    target: str
    name: str


def _model_for(monitor: Monitor, record: dict[str, Any]) -> Model | None:
    """The model that would judge this result's image now, if the station still has one."""
    place = own_field(record, "product") or "", own_field(record, "camera") or ""
    models = {
        (product.name, camera): slot.model
        for product in monitor.station.products
        for camera, slot in product.slots.items()
    }
    same = [model for model in models.values() if len(models) == 1 or model.checksum == record["model_checksum"]]
    return models.get(place) or next(iter(same), None)


def label_routes(monitor: Monitor) -> APIRouter:
    router, history = APIRouter(prefix="/api", tags=["Labels"]), monitor.history

    def product_and_target(result_id: int, name: str) -> tuple[str, Target]:
        if not (records := records_of(history, [result_id])):
            raise HTTPException(422, f"There is no result {result_id}.")
        model = _model_for(monitor, records[0])
        targets = {target.name: target for target in model.card.targets} if model else {}
        if name not in targets:
            raise HTTPException(422, f"The targets of this result's model are: {', '.join(targets) or 'none'}.")
        return own_field(records[0], "product") or "", targets[name]

    @router.get("/gallery")
    def gallery(query: Annotated[GalleryQuery, Query()]) -> Response:
        """Results with a saved image, or all of one part, newest first, with the targets that they can be given."""

        @cache
        def choices(product: str, target: Target) -> dict[str, Any]:
            added = corrections.added_classes(history, product, target)
            return {"name": target.name, "classes": target.classes, "added": added}

        wanted = checked(monitor, Filter(part_id=query.part_id, product=query.product, camera=query.camera))
        items = with_details(history, corrections.gallery(history, query.show, wanted, query.before, query.limit))
        for item in items:
            record = item["result"]
            is_own = any(picture["result_id"] == record["result_id"] for picture in item["pictures"])
            model = _model_for(monitor, record) if is_own else None
            targets = model.card.targets if model else ()
            item["targets"] = [choices(own_field(record, "product") or "", target) for target in targets]
        return as_json({"items": items})

    @router.get("/images/{result_id}.jpg", response_class=Response)
    def saved_image(result_id: ResultId, query: Annotated[PictureQuery, Query()]) -> Response:
        """A saved image, for display. Its heat map is that of the model that runs now."""
        path, records = monitor.images.find(result_id), records_of(history, [result_id])
        model = (_model_for(monitor, records[0]) if records else None) or monitor.model
        return as_picture(model, lambda: model.read(path) if path else Frame(None), query)

    @router.put("/labels/{result_id}")
    def label(request: Request, result_id: ResultId, query: Annotated[LabelQuery, Query()]) -> Response:
        """Label a saved image. A new name adds a class."""
        product, target = product_and_target(result_id, query.target)
        corrections.correct(history, result_id, product, target, query.label)
        labels = corrections.labels_of(history, result_id)
        change = f"is {labels[query.target]}" if query.target in labels else "has no label"
        history.log(query.actor(request), "label", f"result {result_id}: {query.target} {change}")
        return as_json({"labels": labels, "added": corrections.added_classes(history, product, target)})

    @router.delete("/classes")
    def remove_class(request: Request, query: Annotated[ClassQuery, Query()]) -> Response:
        """Remove a class that an operator added, and take back its labels."""
        product, target = product_and_target(query.result_id, query.target)
        count = corrections.remove_class(history, product, target, query.name)
        history.log(query.actor(request), "label", f"removed the class {query.name} and its {count} label(s)")
        return as_json({"labels_removed": count, "added": corrections.added_classes(history, product, target)})

    @router.get("/dataset.zip", response_class=Response)
    def dataset(_: Annotated[Strict, Query()]) -> Response:
        """The labelled images and a labels.csv: unpacked, a dataset for `linelens train`."""
        with ExitStack() as until_sent:
            file = until_sent.enter_context(tempfile.TemporaryFile())
            exports.write_dataset(history, monitor.images, file)
            until_sent.pop_all()
        return as_download(_contents(file), "corrections.zip", "application/zip")

    return router


def _contents(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
