"""Finding the image that a table or an annotation file means, when its path is of another PC or of a labelling tool."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from linelens.core.text import name_key
from linelens.data.layout import split_of, trail_of

Trail = tuple[str, ...]
_UPLOAD_FOLDER = re.compile(r"^(?:.*/)?upload/\d+/")
_UPLOAD_MARK = re.compile("^[0-9a-f]{8}(?:-|__)")
"""Label Studio puts it before the name of each file."""
_URL = re.compile(r"^\w\w+://|\?d=|^(?:/data)?/upload/")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}$")


def _loosely(stem: str) -> str:
    """Excel saves 0003 as 3. Label Studio saves `a (1)` as `a_1`, behind its mark."""
    stem = _UPLOAD_MARK.sub("", stem)
    return stem.lstrip("0") if stem.isdigit() else re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))


def _endings(trail: Trail) -> list[Trail]:
    return [trail[cut:] for cut in range(len(trail) + 1)]


class ImageFinder:
    """An index of the images below `root`."""

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self._root = root
        self._trails: dict[Path, Trail] = {}
        self._index: dict[tuple[Trail | str, tuple[str, str]], list[Path]] = defaultdict(list)
        """By a folder's path or an ending of its trail, and a form of the name. Names often repeat in every folder."""
        for file in files:
            name, folder = name_key(file.name), file.parent
            stem = _EXTENSION.sub("", name)
            places: list[Trail | str] = [os.path.normpath(folder), *_endings(self._trail(folder))]
            for place in places:
                for key in ("name", name), ("stem", stem), ("loose", _loosely(stem)):
                    self._index[place, key].append(file)
        self._endings = {(), *(ending for trail in self._trails.values() for ending in _endings(trail))}

    def _trail(self, folder: Path) -> Trail:
        if folder not in self._trails:
            inside = folder.is_relative_to(self._root)
            self._trails[folder] = trail_of(folder.parts[len(self._root.parts) if inside else 0 :])
        return self._trails[folder]

    def named(self, text: str, source: Path, *, any_extension: bool) -> list[Path]:
        """The images that the path or URL `text` in the file `source` may mean; several if it is ambiguous."""
        if _URL.search(text):
            any_extension = True
            text = unquote(text.partition("?d=")[2] or text.partition("?")[0])
        *folders, name = _UPLOAD_FOLDER.sub("", text.replace("\\", "/")).split("/")
        name = name_key(name)
        bare = _UPLOAD_MARK.sub("", name)
        stem = _EXTENSION.sub("", name) if any_extension else name
        keys = [("name", name), ("name", bare), ("stem", name), ("stem", stem)]
        keys.append(("loose", _loosely(stem)))
        beside, wanted = os.path.normpath(source.parent.joinpath(*folders)), trail_of(folders)
        for key in keys:
            if found := self._index.get((beside, key)) or self._nearest(self._below(wanted, key), wanted, source):
                return found
        return []

    def paired(self, source: Path) -> list[Path]:
        """The images of the same name as an annotation file, in the folder that mirrors its own."""
        stem, trail = name_key(source.stem), self._trail(source.parent)
        splits = {"", split_of(trail)}
        for key in ("stem", stem), ("name", stem), ("loose", _loosely(stem)):
            files = self._below(trail, key)
            files = [file for file in files if len(splits) == 1 or split_of(self._trail(file.parent)) in splits]
            if found := self._nearest(files, trail, source):
                return found
        return []

    def _below(self, wanted: Trail, key: tuple[str, str]) -> list[Path]:
        """Where the wanted folder exists, only its files count: day1/7.png never stands in for a lost day2/7.png."""
        return self._index.get((next(filter(self._endings.__contains__, _endings(wanted))), key), [])

    def _nearest(self, files: list[Path], wanted: Trail, source: Path) -> list[Path]:
        if len(files) < 2:
            return files
        home = self._trail(source.parent)
        split = split_of((*home, source.stem))

        def nearness(file: Path) -> tuple[int, ...]:
            trail = self._trail(file.parent)
            shared = sum(home[:depth] == trail[:depth] for depth in range(1, len(home) + 1))
            return (
                bool(split) and split_of(trail) == split,
                shared,
                bool(wanted) and trail == wanted,
                file.parent == source.parent,
            )

        best = max(map(nearness, files))
        return [file for file in files if nearness(file) == best]
