"""Numbers and small tables as plain text."""

import re
import unicodedata

from linelens.core.text import for_terminal

Table = list[list[str]]
"""A header, then rows."""

_NUMERIC = re.compile(r"[-+\d.,e% ]*")


def number(value: float | None, form: str = ".4g") -> str:
    """A dash for None, and no exponent for thousands."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if form == ".4g" and 9999 < abs(value) < 1e12 else format(value, form)


def percent(share: float | None, decimals: int = 2) -> str:
    return number(share, f".{decimals}%")


def counted(count: int, noun: str) -> str:
    """`1 image`, `2,000 images`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def aligned(table: Table, indent: str = "") -> list[str]:
    """The lines of a table for a terminal, with columns of numbers aligned to the right."""
    columns = []
    for column in zip(*table, strict=True):
        cells = list(map(for_terminal, column))
        width, right = max(map(_width, cells)), all(map(_NUMERIC.fullmatch, cells[1:]))
        gaps = [" " * (width - _width(cell)) for cell in cells]
        columns.append([gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    return [indent + "  ".join(row).rstrip() for row in zip(*columns, strict=True)]
