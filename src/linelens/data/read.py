"""From DATA, as the user names it, to a Dataset with a row per frame."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from linelens.core.errors import DataError, SettingsError
from linelens.core.files import StrPath
from linelens.core.layout import counted
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.core.threads import available_cores, ordered_map
from linelens.data.annotations.box_table import box_columns
from linelens.data.annotations.search import ANNOTATION_SUFFIXES, Annotations, annotations_in, read_annotations
from linelens.data.copies import named_copies
from linelens.data.dataset import Caution, Dataset, cautions_in
from linelens.data.duplicates import joined
from linelens.data.from_folders import NoLabelsError, list_folders
from linelens.data.from_table import list_table
from linelens.data.layout import may_hold_places
from linelens.data.listing import LABEL, Item, Listing, Request, split_kind
from linelens.data.readiness import lack_of_variety
from linelens.data.rules import with_rules
from linelens.data.tables import TABLE_SUFFIXES, column_key, read_table
from linelens.frames.files import suffix_of, walk
from linelens.frames.sources import file_spans, is_sequence

_ONLY_TABLES = set(TABLE_SUFFIXES) - {".txt"}
"""A text file is a table only if it is named as DATA: labels.txt is usually a list of classes."""


class _NoTableError(SettingsError):
    """An option names a column, and the folder has no labels.csv."""


def read_dataset(
    path: StrPath,
    *,
    targets: Sequence[str] | None = None,
    group: str | None = None,
    known: Sequence[Target] | None = None,
    good: Sequence[str] = (),
    all_good: bool = False,
    encoding: str | None = None,
) -> Dataset:
    """Read class folders, annotated images, a label table, or a folder that holds `labels.csv`.

    With a model's `known` targets, columns and classes bind to them by name, and new classes follow the model's.
    The other keywords are the options of those names. Raises DataError or SettingsError.
    """
    return read_together(
        [path], targets=targets, group=group, known=known, good=good, all_good=all_good, encoding=encoding
    )


def read_together(
    paths: Sequence[StrPath],
    *,
    targets: Sequence[str] | None = None,
    group: str | None = None,
    known: Sequence[Target] | None = None,
    good: Sequence[str] = (),
    all_good: bool = False,
    encoding: str | None = None,
) -> Dataset:
    """Several datasets as one, such as the original and the line's corrections. The first one defines the targets.

    Equal group names are one group. `audit` then lets a later source's label replace that of the same picture.
    """
    targets = targets.split(",") if isinstance(targets, str) else targets
    good = [good] if isinstance(good, str) else good
    request = Request(targets, group, known, good, all_good, encoding)
    group_numbers: dict[str | Path, int] = {}
    whole = _expand(_listing(Path(paths[0]), request), group_numbers)
    for origin, path in enumerate(paths[1:], 1):
        more = _expand(_listing(Path(path), replace(request, known=whole.targets, is_later=True)), group_numbers)
        more = replace(more, parts=more.parts + whole.parts.max() + 1, origins=more.origins + origin)
        arrays = (name for name, value in vars(whole).items() if isinstance(value, np.ndarray))
        both: dict[str, Any] = {name: np.concatenate([getattr(whole, name), getattr(more, name)]) for name in arrays}
        notes = (*whole.notes, f"With {counted(len(more), 'image')} from {path}.", *more.notes)
        whole = replace(whole, targets=more.targets, notes=notes, **both)
    try:
        whole = replace(whole, targets=with_rules(whole.targets, good, ()))
        for target, column in () if known else zip(whole.targets, whole.labels.T, strict=True):
            if lack := lack_of_variety(target, column):
                raise DataError(f"In {whole.source}, {lack}")
    except (DataError, SettingsError) as error:  # What was left out is often the cause.
        raise type(error)("\n".join([*cautions_in(whole.notes), str(error)])) from None
    whole = replace(whole, notes=(*whole.notes, *_misspellings(whole.targets)))
    return replace(whole, groups=joined(whole.groups, named_copies(whole)))


def _misspellings(targets: Sequence[Target]) -> Iterator[Caution]:
    for target in targets:
        firsts: dict[str, str] = {}
        for name in target.classes:
            first = firsts.setdefault(re.sub(r"(?<!\d)(?:[._ ]|-(?=.))|\.$", "", name_key(name)), name)
            if first != name:
                yield Caution(f"{first!r} and {name!r} count as two classes. If they are one, spell them alike.")


def _listing(path: Path, request: Request) -> Listing:
    found: Annotations | None
    notes = []
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        path = path.parent
    if path.suffix.lower() in ANNOTATION_SUFFIXES and path.is_file():
        _refuse_columns(path.parent, request)
        found = read_annotations([path], path.parent, request)
        if not found.entries:
            raise DataError(f"{path} holds no annotations in a known format: COCO, VOC, LabelMe, CVAT or Label Studio.")
    elif table_path := _table_at(path):
        table = read_table(table_path, request.encoding)
        if (found := annotations_in(table, request)) is None:
            return list_table(table, request)
        path = table_path
        if boxes := ", ".join(table.names[key] for key in box_columns(table)[0]):
            notes.append(f"The columns {boxes} are read as boxes. To learn a column as a value, name it in --targets.")
    else:
        return _folder_listing(path, request)
    is_aside = may_hold_places(path.parent.name) and not any(walk(path.parent))
    listing = list_folders(path.parent.parent if is_aside else path.parent, request, found)
    return replace(listing, source=path, notes=notes + listing.notes)


def _folder_listing(root: Path, request: Request) -> Listing:
    """Where nothing else labels the images, a folder's only table does, whatever its name."""
    tables = [entry for entry in root.iterdir() if suffix_of(entry.name) in _ONLY_TABLES and entry.name[0] not in ".~"]
    try:
        _refuse_columns(root, request)
        return list_folders(root, request)
    except (NoLabelsError, _NoTableError):
        if len(tables) != 1:
            raise
    return _listing(tables[0], request)


def _table_at(path: Path) -> Path | None:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    if not path.is_dir():
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise DataError(f"{path} is not a dataset. Name a folder, a .csv, .tsv or .xlsx table, or annotations.")
        return path
    names = {f"labels{suffix}" for suffix in _ONLY_TABLES}
    tables = sorted(entry for entry in path.iterdir() if entry.name.lower() in names)
    if len(tables) > 1:
        raise DataError(f"{path} holds {' and '.join(table.name for table in tables)}. Name the table to use.")
    return tables[0] if tables else None


def _refuse_columns(path: Path, request: Request) -> None:
    kinds = map(split_kind, request.targets or ())
    others = [name for name, kind in kinds if column_key(name) != LABEL or kind not in ("", "class")]
    if (request.group or others) and not request.is_later:
        raise _NoTableError(
            f"{'--group' if request.group else '--targets'} names columns of a table, but {path} has no labels.csv. "
            f"Class folders and annotations give one target, called {LABEL}."
        )


def _count_frames(path: Path) -> tuple[int, str]:
    """A video's frames, found by decoding it, and the fault that ends it, if any, which counts as a frame."""
    [last] = deque(file_spans(path, grey=True, threads=1), maxlen=1)
    return last.indices.stop, last.load()[-1].fault


def _frames_of(item: Item, count: int, source: Path) -> range:
    start, end = item.start or 0, count - 1 if item.end is None else item.end
    if max(start, end) >= count:
        raise DataError(
            f"{source}, row {item.row}: {item.path.name} has frames 0 to {count - 1}, so frame {max(start, end)} "
            "does not exist. Frames count from 0, and the end is included."
        )
    return range(start, end + 1)


def _expand(listing: Listing, group_numbers: dict[str | Path, int]) -> Dataset:
    """A row for each frame of each item. `group_numbers` gains the groups that are new."""
    items = listing.items
    videos = list(dict.fromkeys(item.path for item in items if item.stills is None and is_sequence(item.path)))
    lengths = dict(zip(videos, ordered_map(_count_frames, videos, available_cores()), strict=True))
    files: list[Path] = []
    frames: list[int] = []
    owners: list[int] = []
    part_numbers: dict[Path, int] = {}
    parts = [part_numbers.setdefault(item.path, len(part_numbers)) for item in items]
    groups = [group_numbers.setdefault(item.group or item.path, len(group_numbers)) for item in items]
    positions: list[int] = []
    for number, item in enumerate(items):
        count, fault = (len(item.stills), "") if item.stills else lengths.get(item.path, (1, ""))
        if fault and max(item.start or 0, item.end or 0) >= count:
            raise DataError(f"{listing.source}, row {item.row}: {item.path.name} ends early: {fault}.")
        chosen = _frames_of(item, count, listing.source)
        files += [item.stills[index] for index in chosen] if item.stills else [item.path] * len(chosen)
        frames += [0] * len(chosen) if item.stills else chosen
        positions += chosen
        owners += [number] * len(chosen)
    rows = np.array(owners, np.int64)
    kept = _without_repeats(listing, rows, np.array(parts)[rows], np.array(positions))
    return Dataset(
        source=listing.source,
        targets=listing.targets,
        files=np.fromiter(files, object, len(files)),
        frames=np.array(frames, np.int64),
        labels=listing.labels[rows],
        parts=np.array(parts, np.int64)[rows],
        groups=np.array(groups, np.int64)[rows],
        splits=np.array([item.split for item in items], "U5")[rows],
        masks=np.fromiter((item.mask for item in items), object, len(items))[rows],
        notes=tuple(listing.notes),
        shapes=np.fromiter((item.shapes for item in items), object, len(items))[rows],
    ).take(kept)


def _without_repeats(listing: Listing, owners: np.ndarray, parts: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A mask that drops frames listed twice alike. A still with two labels stays, for the audit to report."""
    order = np.lexsort((positions, parts))
    again = (np.diff(parts[order]) == 0) & (np.diff(positions[order]) == 0)
    lengths = np.bincount(owners)
    kept = np.ones(len(owners), bool)
    for earlier, later in zip(order[:-1][again], order[1:][again], strict=True):
        pair = owners[[earlier, later]]
        labels = listing.labels[pair]
        first, second = (listing.items[number] for number in pair)
        if first.split == second.split and np.array_equal(labels[0], labels[1], equal_nan=True):
            kept[later] = False
        elif lengths[pair].max() > 1:
            raise DataError(
                f"{listing.source}, rows {first.row} and {second.row}: frame {positions[later]} of {first.path.name} "
                "is listed twice, differently. Give each row its own start and end; the end is included."
            )
    if not kept.all():
        listing.notes.append(f"{counted(int((~kept).sum()), 'frame')} listed twice: each counts once.")
    return kept
