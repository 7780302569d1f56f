"""Finding image and video files in folders."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from linelens.core.errors import SettingsError
from linelens.core.files import StrPath

JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
STILL_SUFFIXES = JPEG_SUFFIXES | {".png", ".bmp", ".dib", ".webp", ".pgm", ".ppm", ".pnm", ".pbm"}
"""Files that hold one picture."""
_VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".cine", ".mraw"}
JPEG_STREAM_SUFFIXES = frozenset({".mjpg", ".mjpeg"})
_UNREADABLE_SUFFIXES = (
    JPEG_STREAM_SUFFIXES
    | {".gif", ".heic", ".heif", ".avif", ".jp2", ".jxl", ".dng"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".asf", ".flv", ".mxf", ".h264", ".h265"}
)
"""Pictures that we cannot decode. They are found all the same, so that each is a fault and none goes unnoticed."""
_SUFFIXES = STILL_SUFFIXES | _VIDEO_SUFFIXES | _UNREADABLE_SUFFIXES | {".tif", ".tiff", ".npy"}
_JUNK = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "__pycache__"}
_DIGITS = re.compile("[0-9]+")


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def natural_key(name: str) -> tuple[str, str]:
    """Sorts frame 10 after frame 9, and ignores case."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(24), name.casefold()), name


def entries(folder: StrPath) -> list[tuple[str, bool]]:
    """A folder's subfolders, images and videos in natural order, as (name, is a folder), without system litter."""
    with os.scandir(folder) as listing:
        found = [(entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith(".")]
    kept = [
        (name, is_dir)
        for name, is_dir in found
        if (name.lower() not in _JUNK if is_dir else suffix_of(name) in _SUFFIXES)
    ]
    return sorted(kept, key=lambda entry: natural_key(entry[0]))


def _runs(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, list[str]]]:
    """The files below `folder` in order, as the names of neighbours and the folder that holds them."""
    real = folder.resolve()
    if real in above:
        return
    try:
        found = entries(folder)
    except OSError:
        if not above:
            raise
        yield folder.parent, [folder.name]  # Reading it gives a fault that says why, and the rest go on.
        return
    for are_folders, run in groupby(found, itemgetter(1)):
        if are_folders:
            for name, _ in run:
                yield from _runs(folder / name, (*above, real))
        else:
            yield folder, [name for name, _ in run]


def walk(folder: Path) -> Iterator[Path]:
    """Every image and video below `folder`. Links are followed, except back to a folder above."""
    return (parent / name for parent, names in _runs(folder) for name in names)


def _walk_names(folder: Path) -> Iterator[str]:
    for parent, names in _runs(folder):
        prefix = str(parent / "_")[:-1]
        yield from (prefix + name for name in names)


def find_names(paths: Iterable[StrPath]) -> Iterator[str]:
    """`find_files` as text, since making a Path takes a tenth as long as judging a small image."""
    sources: list[Iterable[str]] = []
    for path in map(Path, paths):
        if path.is_dir():
            files = _walk_names(path)
            first = next(files, None)
            if first is None:
                raise SettingsError(f"There are no images or videos in {path}.")
            sources.append(chain([first], files))
        elif path.exists():
            sources.append([str(path)])
        else:
            raise SettingsError(f"{path} does not exist.")
    return chain.from_iterable(sources)


def find_files(paths: Iterable[StrPath]) -> Iterator[Path]:
    """The files named, and the images and videos in the folders named, in order.

    Raises SettingsError at once for a missing path or a folder without images; the rest is lazy.
    """
    return map(Path, find_names(paths))
