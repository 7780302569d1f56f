"""Finding the image that a table or an annotation file means, when its path is of another PC or of a labelling tool."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from linelens.core.text import name_key
from linelens.data.layout import split_of, trail_of

_UPLOAD_FOLDER = re.compile(r"^(?:.*/)?upload/\d+/")
_UPLOAD_MARK = re.compile("^[0-9a-f]{8}(?:-|__)")
"""Label Studio puts it before the name of each file."""
_URL = re.compile(r"^\w\w+://|\?d=|^(?:/data)?/upload/")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}$")


def _loosely(stem: str) -> str:
    """Excel saves 0003 as 3. Label Studio saves `a (1)` as `a_1`, behind its mark."""
    stem = _UPLOAD_MARK.sub("", stem)
    return stem.lstrip("0") if stem.isdigit() else re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))


class ImageFinder:
    """An index of the images below `root`."""

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self._root = root
        self._by_name: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._trails: dict[Path, tuple[str, ...]] = {}
        for file in files:
            name = name_key(file.name)
            stem = _EXTENSION.sub("", name)
            for key in {("name", name), ("stem", stem), ("loose", _loosely(stem))}:
                self._by_name[key].append(file)
            self._trail(file.parent)
        self._endings = {trail[cut:] for trail in self._trails.values() for cut in range(len(trail) + 1)}

    def _trail(self, folder: Path) -> tuple[str, ...]:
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
        beside = os.path.normpath(source.parent.joinpath(*folders))
        for key in keys:
            files = self._by_name.get(key, [])
            exact = [file for file in files if os.path.normpath(file.parent) == beside]
            if found := exact or self._nearest(files, trail_of(folders), source):
                return found
        return []

    def paired(self, source: Path) -> list[Path]:
        """The images of the same name as an annotation file, in the folder that mirrors its own."""
        stem, trail = name_key(source.stem), self._trail(source.parent)
        for key in ("stem", stem), ("name", stem), ("loose", _loosely(stem)):
            files = self._by_name.get(key, [])
            splits = {"", split_of(trail)}
            files = [file for file in files if len(splits) == 1 or split_of(self._trail(file.parent)) in splits]
            if found := self._nearest(files, trail, source):
                return found
        return []

    def _nearest(self, files: list[Path], wanted: tuple[str, ...], source: Path) -> list[Path]:
        """Where the wanted folder exists, only its files count: day1/7.png never stands in for a lost day2/7.png."""
        ending = next(
            wanted[cut:] for cut in range(len(wanted) + 1) if wanted[cut:] in self._endings or not wanted[cut:]
        )
        files = [file for file in files if not ending or self._trail(file.parent)[-len(ending) :] == ending]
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
