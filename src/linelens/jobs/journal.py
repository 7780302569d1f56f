"""The answers of finished jobs, kept in a file under keys made from the jobs' contents."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from linelens import __version__


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value)


def job_key(function: Callable[..., Any], job: Any) -> str:
    """The same for the same work, whatever its place in the list; different if any setting differs."""
    content = msgspec.to_builtins(job, enc_hook=_plain, order="deterministic")
    return hashlib.sha256(
        json.dumps([__version__, function.__module__, function.__qualname__, content]).encode()
    ).hexdigest()


class Journal:
    """One JSON line per finished job."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.answers: dict[str, Any] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # a line torn by a crash: that job runs again
                key, answer = json.loads(line)
                self.answers[key] = answer

    def add(self, key: str, answer: Any) -> Any:
        """Store an answer, and return it as a later run will read it."""
        line = json.dumps([key, msgspec.to_builtins(answer, enc_hook=_plain)])
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + line)  # the line break comes first, to end a torn line
        self.answers[key] = json.loads(line)[1]
        return self.answers[key]
