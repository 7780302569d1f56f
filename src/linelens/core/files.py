"""Write outputs without ever losing an input or leaving half a file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from linelens.core.errors import SettingsError

StrPath = str | os.PathLike[str]


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> Path:
    """Create the folder of the output file `path`, and refuse a path that is one of `inputs`."""
    path = Path(path)
    if path.is_dir():
        raise SettingsError(f"The output {path} is a folder. Name a file.")
    if path.exists():
        for source in map(Path, inputs):
            if source.exists() and path.samefile(source):
                raise SettingsError(f"The output {path} is also an input. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"Cannot create the folder of {path}: {error.strerror}.") from error
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SettingsError(f"No permission to write {path}.")
    return path


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block completes."""
    path = Path(path)
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
