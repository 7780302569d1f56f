"""The history as CSV, and its corrections as a dataset."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import msgspec

from linelens.core.errors import DataError
from linelens.frames.files import STILL_SUFFIXES, suffix_of
from linelens.line.history.corrections import labels_of
from linelens.line.history.details import own_field
from linelens.line.history.images import Images
from linelens.line.history.search import Filter, Search
from linelens.line.history.shifts import local_times, utc_times
from linelens.line.history.store import History
from linelens.line.inspection import PART_KINDS, provenance, stamped
from linelens.runtime.rows import Cell, csv_column, csv_line

_UNSAFE = re.compile(r'[/\\:*?"<>|]|^[.=+@-]|[. ]$')
"""What a folder's name may not hold, on Windows or in a spreadsheet."""
_LEADING = 5
"""So many of the line's own fields come before those of `linelens predict`, and the rest after."""
_StoredCell = Cell | list[msgspec.Raw]
"""Findings are left unread."""
_MOST_REPEATS = 10
"""An id that was triggered more often than this is no one part's: the PLC leaves PartId as it is."""


def results_csv(history: History, wanted: Filter) -> Iterator[str]:
    """Oldest first, a block at a time so that no long read holds up the writer. Findings are counted."""
    search = Search(history, wanted)
    layouts = {model_id: history.layout(model_id) for (model_id,) in history.query("SELECT id FROM models ORDER BY id")}
    own = dict.fromkeys(name for layout in layouts.values() for name in layout.columns)
    added = list(stamped(own, provenance(0, 0, "", "", "") | {"local_time": ""}))[len(own) :]
    places = {
        model_id: itemgetter(*(layout.columns.index(name) if name in layout.columns else -1 for name in own))
        for model_id, layout in layouts.items()
    }

    def block(clause: list[Any]) -> str:
        """Made column by column, which is several times faster than row by row."""
        rows, model_ids, ids, times, kinds, part_ids, *station = history.stored(*clause, cell=_StoredCell)
        if not rows:
            return ""
        for cells in rows:
            if isinstance(cells[-1], list):
                cells[-1] = len(cells[-1])
            cells.append(None)  # for the columns of other models
        placed = [places[model_id](cells) for model_id, cells in zip(model_ids, rows, strict=True)]
        checksums = [layouts[model_id].checksum for model_id in model_ids]
        columns = [
            csv_column(ids),
            csv_column(kinds),
            utc_times(times),
            csv_column(part_ids),
            csv_column(checksums),
            *map(csv_column, zip(*placed, strict=True)),
            *map(csv_column, station),
            local_times(times),
        ]
        return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"

    def lines() -> Iterator[str]:
        yield "\ufeff" + csv_line([*added[:_LEADING], *own, *added[_LEADING:]])  # Excel needs the mark to read UTF-8
        yield from map(block, search.clauses())

    return lines()


def write_dataset(history: History, images: Images, file: IO[bytes]) -> None:
    """A zip of the labelled images in class folders, with a labels.csv. It holds operators' labels only.

    Each product and camera has a model of its own, and so a dataset of its own, in a folder of that name.
    """
    datasets: dict[str, list[tuple[dict[str, Any], Path]]] = defaultdict(list)
    for record in history.records("WHERE results.id IN (SELECT id FROM corrections) ORDER BY results.id"):
        if path := images.find(record["result_id"]):
            names = filter(None, (own_field(record, "product"), own_field(record, "camera")))
            datasets["".join(f"{_UNSAFE.sub('_', name)}/" for name in names)].append((record, path))
    if not datasets:
        raise DataError("No image has been labelled yet. Confirm or correct some in the gallery first.")
    with zipfile.ZipFile(file, "w") as archive:
        for folder, members in datasets.items():
            labels = [labels_of(history, record["result_id"]) for record, _ in members]
            targets = sorted({target for each in labels for target in each})
            classes = [target for target in targets if any(isinstance(each.get(target), str) for each in labels)]
            rows: list[list[Cell]] = [["file", "group", *targets]]
            for (record, path), given in zip(members, labels, strict=True):
                subfolder = _UNSAFE.sub("_", str(given.get(classes[0], "unknown"))) if classes else "images"
                archive.write(path, folder + (name := f"{subfolder}/line-{path.name}"))
                rows.append([name, _group(history, record), *map(given.get, targets)])
            archive.writestr(f"{folder}labels.csv", "".join(map(csv_line, rows)))


def _group(history: History, record: dict[str, Any]) -> str:
    """Images of one part, or of one minute of a video or camera, are near copies: a split keeps them together."""
    result_id, part_id = record["result_id"], record["part_id"]
    if part_id:
        answers = f"SELECT id FROM results WHERE part_id = ? AND part_id != '' AND kind IN {PART_KINDS} AND id >= ?"
        repeats = history.query(f"{answers} LIMIT ?", part_id, 0, _MOST_REPEATS + 1)
        if part_id != "0" and len(repeats) <= _MOST_REPEATS:
            return f"part {part_id}"
        # A weld's frames and a part's views are stored just before its answer.
        [(answer,)] = history.query(f"{answers} ORDER BY id LIMIT 1", part_id, result_id) or [(result_id,)]
        return f"result {answer}"
    if not record["file"] or suffix_of(record["file"]) in STILL_SUFFIXES:
        return f"result {result_id}"
    return f"{record['judged_at'][:16]} {record['file']}"
