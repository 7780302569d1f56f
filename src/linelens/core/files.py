"""Write outputs without ever losing an input or leaving half a file."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, filterfalse
from pathlib import Path

from linelens.core.errors import SettingsError

StrPath = str | os.PathLike[str]
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


def refuse_pipe(path: StrPath) -> Path:
    """Raises OSError for a named pipe or a device, on which opening or reading could wait for ever."""
    path = Path(path)
    if path.exists() and not (stat.S_ISREG(mode := path.stat().st_mode) or stat.S_ISDIR(mode)):
        raise OSError(errno.EINVAL, "This is a pipe or a device, not a file", str(path))
    return path


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> Path:
    """Create the folder of the output file `path`, and refuse a path that is one of `inputs` or cannot be written."""
    path = refuse_pipe(path)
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
    if path.exists():
        try:
            path.open("rb+").close()
        except PermissionError as error:
            raise SettingsError(f"The output {path} is open in another program. Close it, or name another.") from error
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
        _put_in_place(partial, path)
    except OSError as error:
        if error.errno in DISK_FULL and error.filename in (None, partial, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def _put_in_place(partial: Path, path: Path) -> None:
    """Windows cannot replace a file that Excel has open. The work is then kept beside it, and the error says where."""
    try:
        partial.replace(path)
    except PermissionError as error:
        if not path.is_file():
            raise
        spare = next(filterfalse(Path.exists, (path.with_stem(f"{path.stem}-{number}") for number in count(2))))
        partial.rename(spare)
        message = f"This file is open in another program, and is unchanged. The new one was saved as {spare}"
        raise PermissionError(error.errno, message, str(path)) from error
