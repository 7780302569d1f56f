"""Names for the pictures that are made from input files, in a folder of their own."""

from collections.abc import Iterable
from pathlib import Path

from linelens.core.errors import SettingsError


class OutputNames:
    """Gives each output its own name. The folder may not lie in an input folder, where outputs would be read back."""

    def __init__(self, folder: Path, sources: Iterable[Path]) -> None:
        home = folder.resolve()
        self._inputs = {source.resolve() for source in sources}
        for source in self._inputs:
            if source.is_dir() and home.is_relative_to(source):
                raise SettingsError(f"The output folder {folder} is inside the input {source}. Choose another.")
        if folder.exists() and not folder.is_dir():
            raise SettingsError(f"The output {folder} is a file. Name a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._taken: dict[str, int] = {}

    def path(self, source: str, ending: str) -> Path:
        """`a/x.jpg` and `b/x.jpg` give `x` and `x-2`, each followed by `ending`."""
        stem = Path(source).stem[:80]
        while True:
            count = self._taken[stem.casefold() + ending] = self._taken.get(stem.casefold() + ending, 0) + 1
            path = self.folder / (stem + ending)
            if count == 1 and path.resolve() not in self._inputs:
                return path
            stem = f"{stem}-{max(count, 2)}"
