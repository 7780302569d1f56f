"""Self-contained HTML pages: one look, with every picture inside the file."""

import base64
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from linelens import __version__
from linelens.core.errors import needs_extra
from linelens.core.files import StrPath, replacing
from linelens.core.layout import number

with needs_extra("train"):
    import jinja2

_COLUMNS_ON_A4 = 7


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def in_bands(columns: Sequence[Any]) -> list[Sequence[Any]]:
    """Equal runs of columns, each of which fits across a printed page."""
    bands = max(1, math.ceil(len(columns) / _COLUMNS_ON_A4))
    size = max(1, math.ceil(len(columns) / bands))
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def write_page(path: StrPath, template: Path, **context: Any) -> None:
    """Fill a template that extends page.html. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = lambda value: number(value) if isinstance(value, float | None) else value
    environment.filters["in_bands"] = in_bands
    made = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z")
    page = environment.get_template(template.name).render(version=__version__, made=made, **context)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
