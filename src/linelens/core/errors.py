"""Errors that a user can act on. The CLI prints their message alone, with no traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class LinelensError(Exception):
    """Base of every error that names a mistake in the user's files or settings."""


class SettingsError(LinelensError):
    """An option or a configuration file is wrong."""


class DataError(LinelensError):
    """A dataset or label table cannot be used as it stands."""


class FrameError(LinelensError):
    """An image cannot be judged. The message becomes the reason of a `fault`."""


class ModelFileError(LinelensError):
    """A model file is damaged, foreign or too new."""


class MissingExtraError(LinelensError):
    """An optional dependency is not installed."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence with a leading space that suggests the nearest choice, or nothing."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with the [{extra}] extra. "
            f'In your copy of linelens, run: python -m pip install ".[{extra}]"'
        ) from error
