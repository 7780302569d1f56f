"""The one dataset type: a row per frame, with labels, groups and splits."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from linelens.core.targets import Target

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""The split that a folder's name or a cell means."""


class Caution(str):
    """A note on something that was ignored or doubtful. With one, `check` does not say that it found no problems."""


def cautions_in(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if isinstance(note, Caution)]


@dataclass(frozen=True)
class Dataset:
    """Labelled frames. Every array has one entry per frame."""

    source: Path
    """The folder or table that was read."""
    targets: tuple[Target, ...]
    files: np.ndarray
    """(N,) objects: the `Path` of each frame's image or video."""
    frames: np.ndarray
    """(N,) int64: the frame's position in its file; 0 for a still."""
    labels: np.ndarray
    """(N, T) float64: a class index or a value per target; NaN where not known."""
    parts: np.ndarray
    """(N,) int64: frames of one video or numbered sequence share a number; a still has its own."""
    groups: np.ndarray
    """(N,) int64: frames that must stay on one side of a split share a number."""
    splits: np.ndarray
    """(N,) str: `train`, `val` or `test` as supplied, or empty."""
    masks: np.ndarray
    """(N,) objects: the `Path` of a defect mask, or None."""
    notes: tuple[str, ...] = ()
    """What the reader left out or assumed, for the user to see."""
    shapes: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """(N,) objects: a tuple of `Shape`, empty if the frame was annotated and has none; None if it was not annotated."""
    origins: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """(N,) int64: which of several sources listed the frame, from 0."""

    def __post_init__(self) -> None:
        for name, blank in (("shapes", None), ("origins", 0)):
            if not len(empty := getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self), blank, empty.dtype))

    def __len__(self) -> int:
        return len(self.files)

    @property
    def is_still(self) -> np.ndarray:
        """(N,) bool: whether the frame is the only one of its part."""
        return np.bincount(self.parts)[self.parts] == 1

    @cached_property
    def shape_counts(self) -> dict[str, int]:
        """The number of shapes of each class that has any."""
        return dict(sorted(Counter(shape.label for shapes in self.shapes for shape in shapes or ()).items()))

    @cached_property
    def shape_column(self) -> int | None:
        """The class target that shapes and masks locate: one with the shapes' classes, and best with good classes."""
        columns = [column for column, target in enumerate(self.targets) if target.is_class]
        fitting = [column for column in columns if self.shape_counts.keys() <= set(self.targets[column].classes)]
        return max(fitting, key=lambda column: bool(self.targets[column].good), default=None)

    def members(self, column: int) -> list[np.ndarray]:
        """For each class of a target, (N,) bool: the frames that have it as their label or among their shapes."""
        classes = self.targets[column].classes
        members = [self.labels[:, column] == label for label in range(len(classes))]
        if self.shape_counts and column == self.shape_column:
            for row, shapes in enumerate(self.shapes):
                for shape in shapes or ():
                    members[classes.index(shape.label)][row] = True
        return members

    def take(self, rows: np.ndarray) -> "Dataset":
        """The frames chosen by an index array or a boolean mask."""
        return replace(
            self, **{name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        )

    @cached_property
    def _prefix(self) -> str:
        return f"{(self.source if self.source.is_dir() else self.source.parent).as_posix()}/"

    def name_of(self, row: int) -> str:
        """A frame as the user knows it: its path within the dataset, and its number if it is not the first."""
        name = self.files[row].as_posix().removeprefix(self._prefix)
        return f"{name} frame {self.frames[row]}" if self.frames[row] else name
