"""Self-contained HTML pages: one look, with every picture inside the file."""

import base64
from pathlib import Path
from typing import Any

from linelens import __version__
from linelens.core.errors import needs_extra
from linelens.core.files import StrPath, replacing
from linelens.core.layout import number

with needs_extra("train"):
    import jinja2


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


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
    page = environment.get_template(template.name).render(version=__version__, **context)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
