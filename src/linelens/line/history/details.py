"""Stored results with what belongs to them: pictures, operators' labels and a shadow model's answer."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from linelens.line.history.corrections import labels_of
from linelens.line.history.rows import as_json
from linelens.line.history.shifts import local_time
from linelens.line.history.store import History

_AMONG = "IN (SELECT value FROM json_each(?))"


def own_field(record: dict[str, Any], name: str) -> Any:
    """A field that linelens adds. It has a prefix where a target has taken its name."""
    return record.get(f"linelens_{name}", record.get(name))


def records_of(history: History, ids: Sequence[int]) -> list[dict[str, Any]]:
    """Newest first."""
    return history.records(f"WHERE results.id {_AMONG} ORDER BY results.id DESC", as_json(ids))


def with_details(history: History, records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A part's pictures are its own, or else those of its cameras."""
    ids = as_json([record["result_id"] for record in records])
    views = {
        result_id: msgspec.json.decode(text)
        for result_id, text in history.query(f"SELECT id, views FROM results WHERE views NOTNULL AND id {_AMONG}", ids)
    }
    pictures = _pictures(history, [*records, *records_of(history, [one for some in views.values() for one in some])])
    shadows = {
        result_id: {"verdict": verdict, "reason": reason}
        for result_id, verdict, reason in history.query(
            f"SELECT id, verdict, reason FROM shadows WHERE id {_AMONG}", ids
        )
    }
    labelled = {result_id for (result_id,) in history.query(f"SELECT id FROM corrections WHERE id {_AMONG}", ids)}
    return [
        {
            "result": record,
            "time": local_time(datetime.fromisoformat(record["judged_at"]).timestamp()),
            "pictures": [pictures[one] for one in views.get(result_id, [result_id]) if one in pictures],
            "labels": labels_of(history, result_id) if result_id in labelled else {},
            "shadow": shadows.get(result_id),
        }
        for record in records
        for result_id in [record["result_id"]]
    ]


def _pictures(history: History, records: Sequence[dict[str, Any]]) -> dict[int, dict[str, Any]]:
    by_id = {record["result_id"]: record for record in records}
    rows = history.query(
        "SELECT images.id, width, height, mm_per_pixel FROM images CROSS JOIN results USING (id) "
        f"JOIN models ON models.id = model WHERE images.id {_AMONG}",
        as_json(list(by_id)),
    )
    return {
        result_id: picture(f"api/images/{result_id}.jpg", by_id[result_id], (width, height), mm_per_pixel)
        for result_id, width, height, mm_per_pixel in rows
    }


def picture(address: str, record: dict[str, Any], size_wh: Sequence[int], mm_per_pixel: float | None) -> dict[str, Any]:
    """What the page needs to draw an image and its findings."""
    findings = own_field(record, "findings")
    return {
        "address": address,
        "result_id": record["result_id"],
        "camera": own_field(record, "camera"),
        "verdict": record["verdict"],
        "size_wh": size_wh,
        "findings": findings if isinstance(findings, list) else [],
        "unit": "mm" if mm_per_pixel else "px",
    }
