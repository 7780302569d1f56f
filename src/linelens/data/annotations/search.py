"""Finding annotation files, and telling their formats by their content."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from linelens.core.errors import DataError
from linelens.data.annotations import yolo
from linelens.data.annotations.box_table import class_column, read_annotation_table
from linelens.data.annotations.coco import read_coco
from linelens.data.annotations.cvat import read_cvat
from linelens.data.annotations.image_annotation import ImageAnnotation
from linelens.data.annotations.label_studio import read_tasks
from linelens.data.annotations.labelme import read_labelme
from linelens.data.annotations.voc import read_voc
from linelens.data.layout import may_hold_places, split_named
from linelens.data.listing import Request
from linelens.data.tables import TABLE_SUFFIXES, NoHeaderError, Table, read_table, read_text
from linelens.frames.files import MAX_DEPTH, is_litter_folder, natural_key, suffix_of

ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
"""Of the files that may be named as DATA, besides tables."""
_SUFFIXES = {
    *ANNOTATION_SUFFIXES,
    *TABLE_SUFFIXES,
    ".jsonl",
    ".ndjson",
    ".names",
    ".labels",
    ".xls",
    ".ods",
    ".parquet",
}
_COMPANION = re.compile(
    r"(?:readme|licen[cs]e|notes\.json|label_?(?:map|colors)|dataset_meta|synsets).*", re.IGNORECASE
)
"""Files that come with exports, and label no image."""
_MARKS = {
    ".json": re.compile(rb'"(?:shapes|annotations|annotation_id|file_name|original_width)"'),
    ".xml": re.compile(rb"<annotations?[\s>]"),
}
"""What tells an annotation file, even a damaged one, from a camera's sidecar."""


@dataclass
class Annotations:
    entries: list[ImageAnnotation] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    """Files that may hold labels, in no format that we know."""
    unnamed: bool = False
    """Whether YOLO classes have numbers alone."""
    has_backgrounds: bool = False
    """Whether a YAML file makes it an Ultralytics set, in which an image without a label file shows no object."""


def sidecars_below(root: Path) -> list[Path]:
    """Every file below a folder that may hold annotations."""
    files, seen = [], set()
    for folder, subfolders, _ in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_new = real not in seen and folder.count(os.sep) - len(root.parts) < MAX_DEPTH
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if is_new and not is_litter_folder(name))
        files += _sidecars_in(Path(folder)) if is_new else []
    return files


def sidecars_near(images: Iterable[Path], root: Path) -> list[Path]:
    """Those beside a table's images, between them and the table, or in a labels/ or annotations/ folder there."""
    homes = {image.parent for image in images}
    files = []
    for folder in sorted(homes | {above for home in homes for above in home.parents if above.is_relative_to(root)}):
        files += _sidecars_in(folder)
        for subfolder in sorted(entry for entry in folder.iterdir() if may_hold_places(entry.name) and entry.is_dir()):
            files += sidecars_below(subfolder)
    return list(dict.fromkeys(files))


def _sidecars_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as listing:
        names = [entry.name for entry in listing if suffix_of(entry.name) in _SUFFIXES and entry.is_file()]
    return [folder / name for name in sorted(names, key=natural_key) if not name.startswith((".", "~$"))]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Readers take the format at its word. Whatever breaks it is reported here."""
    try:
        yield
    except KeyError as error:
        raise DataError(f"{path} cannot be read as annotations: {error} is missing.") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        StopIteration,
        RecursionError,
        MemoryError,
        SyntaxError,
    ) as error:
        raise DataError(f"{path} cannot be read as annotations: {error}.") from None


def read_annotations(files: Sequence[Path], root: Path, request: Request) -> Annotations:
    """Read those of the files that hold annotations. A damaged one raises DataError."""
    found = Annotations()
    texts = []
    for path in files:
        if _COMPANION.match(path.name) or yolo.NAMES_FILE.fullmatch(path.name):
            continue
        with _reading(path):
            if suffix_of(path.name) == ".txt":
                texts.append(path)
            elif (entries := _read(path, request)) is None:
                found.unread.append(path)
            else:
                found.entries += entries
    _read_texts(texts, root, request.encoding, found)
    if not found.entries:  # These hold class names in a YOLO set, and may hold labels in any other.
        found.unread += [
            path for path in files if yolo.NAMES_FILE.fullmatch(path.name) and "label" in path.name.lower()
        ]
    return found


def annotations_in(table: Table, request: Request) -> Annotations | None:
    """The annotations of a table that was named as DATA. None if it holds labels, or other columns are wanted."""
    asked = request.target_keys & table.columns.keys()
    if len(asked) > 1 or (asked and asked != {class_column(table)}):
        return None
    return own_annotations(table, request.group)


def own_annotations(table: Table, group: str | None) -> Annotations | None:
    with _reading(table.path):
        entries = read_annotation_table(table, group)
    return None if entries is None else Annotations(entries)


def _plain_bytes(path: Path) -> bytes:
    """Enough to look for ASCII marks, in UTF-16 too."""
    return path.read_bytes().replace(b"\0", b"")


def _read(path: Path, request: Request) -> list[ImageAnnotation] | None:
    suffix = suffix_of(path.name)
    if suffix in TABLE_SUFFIXES:
        try:
            table = read_table(path, request.encoding)
        except DataError as error:
            if isinstance(error, NoHeaderError) or not re.search("^_|annot|box", path.name, re.IGNORECASE):
                return None
            raise
        # A model's own findings are no labels.
        return None if {"score", "confidence"} & table.columns.keys() else read_annotation_table(table, request.group)
    if suffix not in _MARKS or not _MARKS[suffix].search(_plain_bytes(path)):
        return None
    text = read_text(path, request.encoding).strip()
    if suffix == ".xml":
        root = ElementTree.fromstring(text)
        reader = {"annotation": read_voc, "annotations": read_cvat}.get(root.tag)
        return reader(path, root) if reader else None
    content = json.loads(text)
    if isinstance(content, list):
        is_tasks = all(isinstance(task, dict) and task.keys() & {"data", "id"} for task in content)
        return read_tasks(path, content) if is_tasks else None
    if {"images", "annotations", "categories"} <= content.keys():
        return read_coco(path, content) if all("caption" not in one for one in content["annotations"]) else None
    return read_labelme(path, content) if "shapes" in content else None


def _read_texts(paths: Sequence[Path], root: Path, encoding: str | None, found: Annotations) -> None:
    """YOLO files, and the lists that give a split its images. Empty files and lists count only beside annotations."""

    @cache
    def names_for(folder: Path) -> dict[int, str]:
        for path in _sidecars_in(folder):
            with _reading(path):
                if yolo.NAMES_FILE.fullmatch(path.name) and (names := yolo.read_names(path, encoding)):
                    found.has_backgrounds |= suffix_of(path.name) in (".yaml", ".yml")
                    return names
        # The folder named may be one split of an export.
        is_last = not folder.is_relative_to(top) and not split_named(folder.name) and not may_hold_places(folder.name)
        return {} if is_last or folder == folder.parent else names_for(folder.parent)

    top = root.absolute()
    contents = {path: _plain_bytes(path).strip(b" \t\r\n\xef\xbb\xbf\xff\xfe") for path in paths}
    drawn = {path for path, data in contents.items() if yolo.FIRST_LINE.match(data)}
    lists = []
    for path, data in contents.items():
        if "imagesets" in map(str.casefold, path.parts[-3:-1]):
            lists += [path] if path.parent.name.casefold() in ("main", "imagesets") and split_named(path.stem) else []
        elif path in drawn or (
            not data and (drawn or names_for(path.absolute().parent)) and not split_named(path.stem)
        ):
            names = names_for(path.absolute().parent)
            found.unnamed |= not names
            with _reading(path):
                found.entries += yolo.read_yolo(path, read_text(path, encoding), names)
        elif data:
            (lists if split_named(path.stem) else found.unread).append(path)
    if not found.entries:
        found.unread += lists
        return
    for path in lists:
        images = filter(None, map(str.strip, read_text(path, encoding).splitlines()))
        found.entries += [
            ImageAnnotation(path, image, split=split_named(path.stem), is_mention=True) for image in images
        ]
