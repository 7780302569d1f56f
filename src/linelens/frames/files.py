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
JPEG_STREAM_SUFFIXES = frozenset({".mjpg", ".mjpeg"})
MAX_DEPTH = 64
"""Folders within folders. One that lies deeper is a fault."""
_NO_PICTURES = {
    "sidecars": ".txt .json .xml .yaml .yml .toml .ini .cfg .conf .log .names .xmp .aae .thm .srt .vtt .cih .cihx .chd "
    ".pfs .md5 .sha1 .sha256 .identifier .labels .pbtxt .tfrecord",
    "tables": ".csv .tsv .jsonl .ndjson .xlsx .xlsm .xls .ods .parquet .db .db-wal .db-shm .db-journal .sqlite "
    ".sqlite-wal .sqlite-shm .sqlite-journal .sqlite3",
    "temporary files": ".tmp .temp .part .partial .filepart .crdownload .download .swp .lock .lck .cache",
    "documents": ".md .rst .html .htm .pdf .doc .docx .odt .rtf .ppt .pptx .wav .mp3",
    "programs": ".py .pyc .ipynb .sh .bat .cmd .ps1 .exe .dll .lnk .url .onnx .pt .pth .safetensors",
}
_NO_PICTURE_SUFFIXES = frozenset(" ".join(_NO_PICTURES.values()).split())
_OTHER_NAMES = {"readme", "license", "licence", "copying", "notice", "dicomdir", "md5sums", "sha256sums", "obj.data"}
_JUNK = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "__pycache__", "lost+found"}
_DIGITS = re.compile("[0-9]+")


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def natural_key(name: str) -> tuple[str, str]:
    """Sorts frame 10 after frame 9, and ignores case."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(24), name.casefold()), name


def is_no_picture(name: str) -> bool:
    """Whether a file's name shows it to be hidden, temporary, a sidecar, a table, a document or a program.

    Only these are skipped in a folder. Every other file is judged by its content, or is a fault.
    """
    return (
        suffix_of(name) in _NO_PICTURE_SUFFIXES
        or name.startswith((".", "~$"))
        or name.endswith(("~", "\r"))  # an editor's backup, or the icon of a Mac's folder
        or name.lower() in _OTHER_NAMES
    )


def is_litter_folder(name: str) -> bool:
    """Whether a folder is hidden, or one that a system keeps for itself."""
    return name.startswith(".") or name.lower() in _JUNK


def is_folder(entry: os.DirEntry[str]) -> bool:
    """False for a link that cannot be followed, such as one to itself. Reading it as a file then says why."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def entries(folder: StrPath) -> list[tuple[str, bool]]:
    """A folder's subfolders, and its files that may be pictures, in natural order, as (name, is a folder)."""
    with os.scandir(folder) as listing:
        found = [(entry.name, is_folder(entry)) for entry in listing]
    kept = [(name, is_dir) for name, is_dir in found if not (is_litter_folder if is_dir else is_no_picture)(name)]
    return sorted(kept, key=lambda entry: natural_key(entry[0]))


def _runs(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, list[str]]]:
    """The files below `folder` in order, as the names of neighbours and the folder that holds them."""
    real = folder.resolve()
    if real in above:
        return
    try:
        found = entries(folder) if len(above) <= MAX_DEPTH else None
    except OSError:
        if not above:
            raise
        found = None
    if found is None:
        yield folder.parent, [folder.name]  # Reading it gives a fault that says why, and the rest go on.
        return
    for are_folders, run in groupby(found, itemgetter(1)):
        if are_folders:
            for name, _ in run:
                yield from _runs(folder / name, (*above, real))
        else:
            yield folder, [name for name, _ in run]


def walk(folder: Path) -> Iterator[Path]:
    """Every file below `folder` that may be a picture. Links are followed, except back to a folder above."""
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
