"""Operators' labels on saved images: a class, or a measured value."""

import math
import re
import time

from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.core.text import for_spreadsheet, name_key
from linelens.line.history.search import Filter
from linelens.line.history.store import History

_MAX_LABEL = 80
_MAY_BE_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")
_OF_PRODUCT = "target = ? AND (SELECT product FROM results WHERE results.id = corrections.id) = ?"
GALLERIES = {
    "unlabelled": "NOT sampled AND images.id NOT IN (SELECT id FROM corrections)",
    "reject": "verdict = 'reject'",
    "review": "verdict = 'review'",
    "pass": "sampled",
    "disputed": "images.id IN (SELECT id FROM shadows WHERE disputed)",
    "labelled": "images.id IN (SELECT id FROM corrections)",
}


def added_classes(history: History, product: str, target: Target) -> list[str]:
    """The classes that operators' labels use and the model lacks, oldest first. One goes with its last label."""
    used = history.query(
        f"SELECT label FROM corrections WHERE label != '' AND {_OF_PRODUCT} GROUP BY label ORDER BY min(time)",
        target.name,
        product,
    )
    known = set(map(name_key, target.classes))
    return [label for (label,) in used if name_key(label) not in known]


def correct(history: History, result_id: int, product: str, target: Target, label: str | None) -> None:
    """Label a saved image, or with None take its label back. A new name adds a class."""
    if label is None:
        with history.writing() as db:
            db.execute("DELETE FROM corrections WHERE id = ? AND target = ?", (result_id, target.name))
        return
    answer = (_class(history, product, target, label), None) if target.is_class else ("", _number(target, label))
    with history.writing() as db:
        stored = db.execute(
            "REPLACE INTO corrections (id, target, time, label, value) SELECT id, ?, ?, ?, ? FROM images WHERE id = ?",
            (target.name, time.time(), *answer, result_id),
        ).rowcount
    if not stored:
        raise SettingsError(f"Result {result_id} has no saved image to label.")


def _class(history: History, product: str, target: Target, label: str) -> str:
    for name in (*target.classes, *added_classes(history, product, target)):
        if name_key(name) == name_key(label):
            return name
    label = label.strip()
    if not (0 < len(label) <= _MAX_LABEL and label.isprintable() and for_spreadsheet(label) == label):
        raise SettingsError(f"A class name has 1 to {_MAX_LABEL} characters, and does not start with =, +, - or @.")
    return label


def with_point(text: str) -> str:
    """A typed number, with a point for its decimal comma. Raises SettingsError if the comma may mark thousands."""
    number = text.replace(",", ".")
    if _MAY_BE_THOUSANDS.fullmatch(text):
        raise SettingsError(f"{text} could mean {number} or {text.replace(',', '')}. Type one of those.")
    return number


def _number(target: Target, text: str) -> float:
    number = with_point(text)
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise SettingsError(f"{target.name} is a number, such as 12.5, not {text!r}.")
    return value


def remove_class(history: History, product: str, target: Target, name: str) -> int:
    """Take back every label of a class that operators added, and return how many there were."""
    if name not in added_classes(history, product, target):
        raise SettingsError(f"{name!r} is not a class of {target.name} that an operator added.")
    with history.writing() as db:
        removal = f"DELETE FROM corrections WHERE label = ? AND {_OF_PRODUCT}"
        return db.execute(removal, (name, target.name, product)).rowcount


def labels_of(history: History, result_id: object) -> dict[str, str | float]:
    return dict(history.query("SELECT target, coalesce(value, label) FROM corrections WHERE id = ?", result_id))


def gallery(history: History, show: str, wanted: Filter, before: int, limit: int) -> list[dict]:
    """Results of one of GALLERIES, newest first. With a part id: all of that part's, with an image or without."""
    condition, values = wanted.condition()
    # CROSS JOIN makes SQLite start from the images, which are far fewer.
    ids = f"SELECT images.id FROM images CROSS JOIN results USING (id) WHERE {GALLERIES[show]} AND images.id < ?"
    order = "images.id"
    if wanted.part_id:
        ids, order = "SELECT id FROM results WHERE id < ?", "id"
    ids += f" AND {condition} ORDER BY {order} DESC LIMIT ?"
    return history.records(f"WHERE results.id IN ({ids}) ORDER BY results.id DESC", before, *values, limit)
