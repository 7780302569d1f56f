"""Self-contained HTML pages: one look, with every picture inside the file."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from linelens import __version__
from linelens.core.errors import needs_extra
from linelens.core.files import StrPath, replacing
from linelens.core.layout import number
from linelens.frames.opencv import opencv

with needs_extra("train"):
    import jinja2


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture_url(picture: np.ndarray, longest: int = 640) -> str:
    """An RGB uint8 picture as a JPEG of at most `longest` pixels a side."""
    cv2 = opencv()
    scale = min(1.0, longest / max(picture.shape[:2]))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return data_url(cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes(), "image/jpeg")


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
