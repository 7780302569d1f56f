"""Operators' labels on saved images."""

import time
from typing import Any

import msgspec

from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.core.text import for_spreadsheet, name_key
from linelens.line.history.store import History

_MAX_LABEL = 80
GALLERIES = {
    "unlabelled": "NOT sampled AND images.id NOT IN (SELECT id FROM corrections)",
    "reject": "verdict = 'reject'",
    "review": "verdict = 'review'",
    "pass": "sampled",
    "labelled": "images.id IN (SELECT id FROM corrections)",
}


def classes_of(history: History, target: Target) -> list[str]:
    """The model's classes, then those that operators added, in the order of their first use."""
    added = msgspec.json.decode(history.note(f"classes of {target.name}", "[]"))
    known = set(map(name_key, target.classes))
    return [*target.classes, *(label for label in added if name_key(label) not in known)]


def correct(history: History, result_id: int, target: Target, label: str | None) -> None:
    """Label a saved image, or with None take its label back. A new name adds a class."""
    if label is None:
        with history.writing() as db:
            db.execute("DELETE FROM corrections WHERE id = ? AND target = ?", (result_id, target.name))
        return
    classes = classes_of(history, target)
    label = next((name for name in classes if name_key(name) == name_key(label)), label.strip())
    is_new = label not in classes
    if is_new and not (0 < len(label) <= _MAX_LABEL and label.isprintable() and for_spreadsheet(label) == label):
        raise SettingsError(f"A class name has 1 to {_MAX_LABEL} characters, and does not start with =, +, - or @.")
    with history.writing() as db:
        stored = db.execute(
            "REPLACE INTO corrections SELECT id, ?, ?, ? FROM images WHERE id = ?",
            (target.name, label, time.time(), result_id),
        ).rowcount
    if not stored:
        raise SettingsError(f"Result {result_id} has no saved image to label.")
    if is_new:
        added = [*classes[len(target.classes) :], label]
        history.set_note(f"classes of {target.name}", msgspec.json.encode(added).decode())


def labels_of(history: History, result_id: object) -> dict[str, str]:
    return dict(history.query("SELECT target, label FROM corrections WHERE id = ?", result_id))


def gallery(history: History, show: str, part_id: str, before: int, limit: int) -> list[dict[str, Any]]:
    """Saved images, newest first: those of one of GALLERIES, or all of one part."""
    condition, values = ("part_id = ? AND part_id != ''", [part_id]) if part_id else (GALLERIES[show], [])
    records = history.records(
        f"JOIN images ON images.id = results.id WHERE {condition} AND images.id < ? ORDER BY images.id DESC LIMIT ?",
        *values,
        before,
        limit,
    )
    return [{"result": record, "labels": labels_of(history, record["result_id"])} for record in records]
