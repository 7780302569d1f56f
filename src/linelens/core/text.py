"""Keep users' text as text wherever it is shown."""

import re
import unicodedata

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = re.compile("[\0\ufeff\u200b\u200e\u200f\u2060]")


def name_key(name: str) -> str:
    """The form in which class and column names are compared: `OK`, `ok ` and a full-width `OK` are one."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def without_invisible(text: str) -> str:
    """Drop the marks of no width that pasted text brings along."""
    return _INVISIBLE.sub("", text)


def for_terminal(text: str) -> str:
    """Spell out control characters, so that a file name cannot move the cursor or recolour the screen."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def from_spreadsheet(text: str) -> str:
    """Undo `for_spreadsheet`."""
    return text[1:] if text.startswith("'") and for_spreadsheet(text[1:]) == text else text


def for_spreadsheet(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
