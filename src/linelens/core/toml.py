"""The one reader of settings files."""

import codecs
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linelens.core.errors import SettingsError
from linelens.core.files import StrPath, refuse_pipe

_BACKSLASH = (
    "In double quotes, a backslash starts an escape such as \\n. "
    "Put a Windows path in single quotes, as in 'D:\\camera', or write it with forward slashes."
)
_CONTROL = re.compile("[\x00-\x1f]")


def read_toml(path: StrPath) -> dict[str, Any]:
    """Raises SettingsError, with what to do about the mistakes that Windows invites."""
    path = Path(path)
    try:
        refuse_pipe(path)
        data = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Cannot read the settings in {path}: {error.strerror}.") from error
    resave = "Save it as UTF-8: in Notepad under Save As, Encoding; in PowerShell with Set-Content -Encoding utf8."
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:2]:
        raise SettingsError(f"{path} is saved as UTF-16. {resave}")
    try:
        tables = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not saved as UTF-8. {resave}") from error
    except tomllib.TOMLDecodeError as error:
        advice = f" {_BACKSLASH}" if re.match(r"Unescaped '\\'|Invalid hex|Escaped character", str(error)) else ""
        raise SettingsError(f"The settings in {path} are not valid: {error}.{advice}") from error
    for key, text in _texts("", tables):
        if control := _CONTROL.search(text):  # the text itself is not shown, as it may be a password
            raise SettingsError(f"`{key}` in {path} holds the control character {control[0]!r}. {_BACKSLASH}")
    return tables


def _texts(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(f"{key}.{name}" if key else name, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(key, inner)
