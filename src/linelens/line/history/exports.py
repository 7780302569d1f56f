"""The history as CSV, and its corrections as a dataset."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import msgspec

from linelens.core.errors import DataError
from linelens.frames.files import STILL_SUFFIXES, suffix_of
from linelens.line.entry import provenance
from linelens.line.history.corrections import labels_of
from linelens.line.history.images import Images
from linelens.line.history.store import History
from linelens.runtime.rows import Cell, csv_line

_PAGE = 1000
_UNSAFE = re.compile(r'[/\\:*?"<>|]|^[.=+@-]|[. ]$')
"""What a folder's name may not hold, on Windows or in a spreadsheet."""


def _csv(rows: Iterable[Sequence[Cell]]) -> str:
    return "".join(map(csv_line, rows))


def results_csv(history: History, since: float = 0.0, part_id: str = "") -> Iterator[str]:
    """Every result so far, oldest first, a page at a time so that no long read holds up the writer."""
    columns = dict.fromkeys(provenance(0, 0, "", "", ""))
    for (names,) in history.query("SELECT columns FROM models ORDER BY id"):
        columns |= dict.fromkeys(msgspec.json.decode(names))
    yield "\ufeff" + _csv([list(columns)])  # Excel needs the mark to read UTF-8
    of_part, values = ("AND part_id = ? AND part_id != ''", [part_id]) if part_id else ("", [])
    clause = f"WHERE results.id > ? AND results.id <= ? AND time >= ? {of_part} ORDER BY results.id LIMIT {_PAGE}"
    after: Cell = 0
    last = history.last_id()
    while records := history.records(clause, after, last, since, *values):
        yield _csv([record.get(column) for column in columns] for record in records)
        after = records[-1]["result_id"]


def write_dataset(history: History, images: Images, file: IO[bytes]) -> None:
    """A zip of the labelled images in class folders, with a labels.csv. It holds operators' labels only."""
    targets = [name for (name,) in history.query("SELECT DISTINCT target FROM corrections ORDER BY target")]
    rows: list[list[Cell]] = []
    with zipfile.ZipFile(file, "w") as archive:
        for (result_id,) in history.query("SELECT DISTINCT id FROM corrections ORDER BY id"):
            if path := images.find(result_id):
                labels = labels_of(history, result_id)
                name = f"{_UNSAFE.sub('_', labels.get(targets[0], 'unknown'))}/line-{path.name}"
                archive.write(path, name)
                rows.append([name, _group(history, result_id), *map(labels.get, targets)])
        if not rows:
            raise DataError("No image has been labelled yet. Confirm or correct some in the gallery first.")
        archive.writestr("labels.csv", _csv([["file", "group", *targets], *rows]))


def _group(history: History, result_id: int) -> str:
    """Images of one part, or of one minute of a video or camera, are near copies: a split keeps them together."""
    [record] = history.records("WHERE results.id = ?", result_id)
    if record["part_id"]:
        return f"part {record['part_id']}"
    if not record["file"] or suffix_of(str(record["file"])) in STILL_SUFFIXES:
        return f"result {result_id}"
    return f"{str(record['judged_at'])[:16]} {record['file']}"
