"""What `linelens explain` writes: overlays and sheets for stills, an overlay video for each video, and a table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from linelens.core.files import check_output, replacing
from linelens.core.threads import ordered_map
from linelens.frames.encoding import encode
from linelens.frames.frame import Frame
from linelens.frames.sources import find_files, is_sequence, read_frames
from linelens.runtime import sheets
from linelens.runtime.model import Model
from linelens.runtime.names import OutputNames
from linelens.runtime.result import Result
from linelens.runtime.rows import Cell, csv_line, rows_file

_PANELS_PER_SHEET = 12
_PLAYBACK_FPS = 25
_FINDING_KEYS = ("label", "score", "area", "length")


class _Drawn(NamedTuple):
    result: Result
    cells: list[Cell]
    details: list[Cell]
    panel: np.ndarray | None = None
    overlay: bytes = b""


def _draw(model: Model, in_video: bool, frame: Frame) -> _Drawn:
    explanation = model.explain(frame)
    cells = model.rows.cells(explanation.result)
    for target in model.card.targets:
        cells += explanation.peak_xy(target.name) or (None, None)
    boxes = " | ".join(" ".join(map(str, box)) for box in explanation.boxes_xyxy.tolist())
    cells += round(explanation.seen_share, 6), boxes
    details: list[Cell] = [
        " | ".join(str(getattr(finding, key)) for finding in explanation.result.findings) for key in _FINDING_KEYS
    ]
    if explanation.result.verdict == "fault":
        return _Drawn(explanation.result, cells, details)
    if not in_video:
        png = encode(explanation.overlay(), ".png")
        return _Drawn(explanation.result, cells, details, sheets.panel(explanation), png)
    note = f"frame {frame.index}" + ("" if frame.time_s is None else f", {frame.time_s:.4f} s")
    return _Drawn(explanation.result, cells, details, sheets.panel(explanation, note))


def _stills(model: Model, files: Iterator[Path], names: OutputNames) -> Iterator[tuple[_Drawn, str]]:
    panels: list[np.ndarray] = []

    def save_sheet() -> None:
        names.path("sheet", ".png").write_bytes(encode(sheets.sheet(panels), ".png"))
        panels.clear()

    for drawn in ordered_map(lambda file: _draw(model, False, model.read(file)), files, model.threads):
        if drawn.panel is None:
            yield drawn, ""
            continue
        path = names.path(drawn.result.file, ".explained.png")
        path.write_bytes(drawn.overlay)
        panels.append(drawn.panel)
        if len(panels) == _PANELS_PER_SHEET:
            save_sheet()
        yield drawn, path.name
    if panels:
        save_sheet()


def _video(model: Model, file: Path, names: OutputNames) -> Iterator[tuple[_Drawn, str]]:
    """Every frame is shown, at the playback rate, so a high-speed recording plays in slow motion."""
    path, stream = names.path(str(file), ".explained.mp4"), None
    with ExitStack() as stack:
        for drawn in ordered_map(partial(_draw, model, True), read_frames(file, grey=model.grey), model.threads):
            if drawn.panel is not None:
                if stream is None:
                    container = stack.enter_context(av.open(stack.enter_context(replacing(path)).absolute(), "w"))
                    # FFmpeg's own encoder: the H.264 encoder in PyAV's wheel is under the GPL.
                    stream = container.add_stream("mpeg4", _PLAYBACK_FPS, options={"qmin": "3", "qmax": "3"})
                    stream.height, stream.width = drawn.panel.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(drawn.panel, "rgb24")))
            yield drawn, "" if drawn.panel is None else path.name
        if stream:
            container.mux(stream.encode())


def _videos(model: Model, files: Iterator[Path], names: OutputNames) -> Iterator[tuple[_Drawn, str]]:
    return chain.from_iterable(_video(model, file, names) for file in files)


def explain_files(model: Model, sources: Sequence[Path], folder: Path) -> Iterator[Result]:
    """Write the pictures and `findings.csv` into `folder`, yielding each frame's result on the way."""
    files = find_files(sources)
    names = OutputNames(folder, sources)
    peaks = [f"{target.name}_peak_{axis}" for target in model.card.targets for axis in "xy"]
    with rows_file(check_output(folder / "findings.csv", sources)) as table:
        details = [f"finding_{key}s" for key in _FINDING_KEYS]
        table.write(csv_line([*model.rows.columns, *peaks, "seen_share", "boxes_xyxy", "picture", *details]))
        for videos, run in groupby(files, is_sequence):
            for drawn, picture in (_videos if videos else _stills)(model, run, names):
                table.write(csv_line([*drawn.cells, picture, *drawn.details]))
                yield drawn.result
