"""Judges shots with a model, on one thread or several. Nothing that a frame holds can stop it."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain

from linelens.frames.frame import Frame
from linelens.line.background import log
from linelens.line.inspection import Shot
from linelens.runtime.model import Model
from linelens.runtime.result import Result

CHUNK = 32


def judge_shots(
    model: Model, shots: Sequence[Shot], pool: Executor | None = None, *, urgent: bool = False
) -> list[Result]:
    """One result for each shot. With a `pool`, they are spread over the model's threads; so is an `urgent` one."""
    size = min(CHUNK, math.ceil(len(shots) / model.threads)) if pool else CHUNK
    frames = [_frame_for(model, shot) for shot in shots]
    chunks = [frames[at : at + size] for at in range(0, len(frames), size)]
    if pool and len(chunks) > 1:
        return list(chain.from_iterable(pool.map(lambda chunk: _judge(model, chunk), chunks)))
    return [result for chunk in chunks for result in _judge(model, chunk, urgent=urgent and len(frames) == 1)]


def _frame_for(model: Model, shot: Shot) -> Frame:
    """A grey model decodes a colour file again, so that it gets exactly the result of `predict`."""
    frame = shot.frame
    if shot.encoded and frame.pixels is not None and model.grey and frame.pixels.ndim == 3:
        return replace(model.read(shot.encoded), file=frame.file)
    return frame


def _judge(model: Model, frames: Sequence[Frame], *, urgent: bool = False) -> list[Result]:
    try:
        return model.judge(frames, urgent=urgent)
    except Exception as error:  # noqa: BLE001 - one bad frame must not stop the line
        if len(frames) > 1:
            return [result for frame in frames for result in _judge(model, [frame])]
        log.exception("The model failed")
        return [Result("fault", f"the model failed: {error}", file=frames[0].file)]
