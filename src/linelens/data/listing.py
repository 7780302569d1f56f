"""What a folder or a table lists, before its videos are opened: the common ground of both readers."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.data.shapes import Shape
from linelens.data.tables import column_key
from linelens.frames.files import natural_key

LABEL, OK = "label", "ok"
"""The target of a set that names none, and the class of its good parts where it names none."""
UNTAGGED = "untagged"
_KINDS = ("class", "value", "count")
_UNTAGGED = re.compile(r"[\W_]*(?:un|not[\W_]?)(?:labell?ed|tagged|annotated)[\W_]*", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """What the user has said about a dataset. The fields are `read_dataset`'s."""

    targets: Sequence[str] | None = None
    group: str | None = None
    known: Sequence[Target] | None = None
    good: Sequence[str] = ()
    all_good: bool = False
    encoding: str | None = None
    is_later: bool = False
    """Whether it adds to another source. It may then lack the group column, and keeps its labels under `all_good`."""

    @property
    def target_keys(self) -> set[str]:
        """The columns that `--targets` or a model asks for."""
        names = [split_kind(entry)[0] for entry in self.targets or ()] + [target.name for target in self.known or ()]
        return set(map(column_key, names))

    @property
    def good_keys(self) -> set[str]:
        """Every class name that an entry of `--good [TARGET=]A,B` may mean."""
        texts = [text for entry in self.good for text in (entry, entry.partition("=")[2])]
        return {name_key(name) for text in texts for name in (text, *text.split(","))} - {""}

    @cached_property
    def named_good(self) -> set[str]:
        """The keys of the classes that `--good` or a model lets pass."""
        return self.good_keys | {name_key(name) for target in self.known or () for name in target.good}

    def seems_good(self, name: str) -> bool:
        """Also true of `ok` and `good`. This only raises doubts and tells layouts apart; it never lets a part pass."""
        return name_key(name) in {*self.named_good, OK, "good"}

    def all_good_labels(self, count: int) -> list[tuple[Target, np.ndarray]]:
        """The labels of `count` good parts: each target's first good class, and nothing for the other targets."""
        targets = self.known or [Target(LABEL, (OK,), (OK,))]
        return [(t, np.full(count, t.classes.index(t.good[0]) if t.good else np.nan, float)) for t in targets]


@dataclass(slots=True)
class Item:
    """An image, a video, or a folder of numbered frames."""

    path: Path
    split: str = ""
    group: str = ""
    mask: Path | None = None
    start: int | None = None
    end: int | None = None
    """The last frame, inclusive."""
    row: int = 0
    """Its row in the table."""
    stills: list[Path] | None = None
    """The frames, if `path` is a folder."""
    shapes: tuple[Shape, ...] | None = None


@dataclass
class Listing:
    source: Path
    items: list[Item]
    targets: tuple[Target, ...]
    labels: np.ndarray
    """(items, T), as in `Dataset`."""
    notes: list[str] = field(default_factory=list)


def split_kind(entry: str) -> tuple[str, str]:
    """`grade:class` as its name and its kind, which is empty if not given."""
    name, colon, kind = entry.rpartition(":")
    return (name, kind.strip().lower()) if colon and kind.strip().lower() in _KINDS else (entry, "")


def encode_classes(target: Target, names: Sequence[str]) -> tuple[Target, np.ndarray]:
    """Bind names to the target's classes, appending new ones in natural order. An empty name is NaN.

    A class is spelled as where it first appears.
    """
    keys = {name: name_key(name) for name in dict.fromkeys(names)}
    spellings: dict[str, str] = {}
    for name, key in keys.items():
        spellings.setdefault(key, " ".join(name.split()))
    order = [name_key(name) for name in target.classes]
    new = sorted(spellings.keys() - {*order, ""}, key=natural_key)
    numbers = {key: number for number, key in enumerate(order + new)}
    column = np.array([numbers.get(keys[name], np.nan) for name in names], np.float64)
    return replace(target, classes=target.classes + tuple(spellings[key] for key in new)), column


def is_untagged(name: str) -> bool:
    """Whether a labelling tool gave this name to the images that nobody labelled."""
    return bool(_UNTAGGED.fullmatch(name))


def within(path: Path, root: Path) -> str:
    """A path as the user knows it."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def quoted(word: str) -> str:
    """A word for a command that a message proposes. Double quotes work in the shells of Windows too."""
    if re.fullmatch(r"[\w./\\:,-]+", word):
        return word
    return shlex.quote(word) if re.search('["$`!]', word) else f'"{word}"'


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few of a list, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
