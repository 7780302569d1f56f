"""A loaded model: predict, stream and explain, without PyTorch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from linelens.core.errors import FrameError, SettingsError
from linelens.core.files import StrPath
from linelens.core.threads import available_cores, ordered_map
from linelens.frames.bayer import bayer_pattern
from linelens.frames.frame import Frame
from linelens.frames.sources import frame_batches, read_still
from linelens.frames.view import check_depth, developed, prepare, prepare_together
from linelens.runtime import model_file
from linelens.runtime.findings import Finder
from linelens.runtime.graph import Graph
from linelens.runtime.result import Result
from linelens.runtime.rows import RowFormat
from linelens.runtime.verdicts import Judge

if TYPE_CHECKING:
    from linelens.runtime.explain import Explanation

Image = StrPath | bytes | np.ndarray


class Model:
    """One model file, ready to judge. Its methods may be called from several threads at once."""

    def __init__(
        self,
        data: bytes,
        name: str = "the model",
        *,
        threads: int | None = None,
        device: str = "cpu",
        bit_depth: int | None = None,
        bayer: str | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise SettingsError(f"--threads must be at least 1, not {threads}.")
        self.checksum = model_file.verify(data, name)
        self.name = name
        self.threads = threads or available_cores()
        self.bit_depth = bit_depth
        self.graph = Graph(data, name, device)
        self.card = self.graph.card
        self.bayer = bayer and bayer_pattern(bayer)
        if self.bayer:
            self.card = replace(self.card, view=replace(self.card.view, bayer=self.bayer))
        self.rows = RowFormat(self.card.targets)
        self.grey = self.card.view.reads_grey
        self._judge = Judge(self.card, name)
        self._finder = Finder(self.card, self.graph.places, self._judge)

    def read(self, image: Image) -> Frame:
        """Decode a path, bytes or array. What cannot be decoded becomes a frame with a fault."""
        if isinstance(image, np.ndarray):
            return Frame(image)
        return read_still(image, grey=self.grey)

    def predict(self, image: Image) -> Result:
        """Judge one image: a path, the bytes of an image file, or an (H, W) or RGB (H, W, 3) array.

        An image that cannot be judged gives a `fault` result, not an exception.
        """
        frame = self.read(image)
        pixels = self._prepare(frame)
        if isinstance(pixels, str):
            return Result("fault", pixels, file=frame.file)
        return self._results(pixels[None], [frame])[0]

    def explain(self, image: "Image | Frame") -> "Explanation":
        """Judge one image, and show why: a heat map for each target, or the paths of the agents."""
        from linelens.runtime.explain import explain

        return explain(self, image)

    def judge(self, frames: Sequence[Frame]) -> list[Result]:
        """Judge frames as one batch on the calling thread: one result per frame, in order."""
        together = prepare_together([frame.pixels for frame in frames], self.card.view)
        if together is not None:
            return self._results(together, frames)
        results: list[Result] = []
        inputs = [(self._prepare(frame), frame) for frame in frames]
        for shape, alike in groupby(inputs, lambda pair: getattr(pair[0], "shape", None)):
            pixels, own = zip(*alike, strict=True)
            if shape:
                results += self._results(np.array(pixels), own)
            else:
                faults = zip(pixels, own, strict=True)
                results += [Result("fault", why, file=f.file, frame=f.index, time_s=f.time_s) for why, f in faults]
        return results

    def _results(self, images: np.ndarray, frames: Sequence[Frame]) -> list[Result]:
        """Judge prepared images (B, H, W, C). Only a part that is stopped pays for its findings."""
        rows, *places = self.graph.run(images)
        results = []
        for row, frame in zip(rows.tolist(), frames, strict=True):
            result = self._judge(row, frame.file, frame.index, frame.time_s)
            if result.check:
                assert frame.pixels is not None
                source = developed(frame.pixels, self.card.view)
                result = self._finder(result, [one[len(results)] for one in places], source, images.shape[1:3])
            results.append(result)
        return results

    def batches(self, sources: StrPath | Iterable[StrPath]) -> Iterator[list[Result]]:
        """The results of `stream`, in the batches in which they are made."""
        paths = [sources] if isinstance(sources, str | os.PathLike) else sources
        loads = frame_batches(paths, grey=self.grey, threads=self.threads)
        return ordered_map(lambda load: self.judge(load()), loads, self.threads)

    def stream(self, sources: StrPath | Iterable[StrPath]) -> Iterator[Result]:
        """Judge every frame of files and folders, in order, on all the model's threads, in constant memory."""
        return chain.from_iterable(self.batches(sources))

    def prepare(self, frame: Frame) -> np.ndarray:
        """The network's input (H, W, C). Raises FrameError."""
        if frame.pixels is None:
            raise FrameError(frame.fault)
        if not self.bit_depth:
            check_depth(frame, self.card.view)
        return prepare(frame.pixels, self.card.view, self.bit_depth)

    def _prepare(self, frame: Frame) -> np.ndarray | str:
        """The network's input, or the reason why there is none."""
        try:
            return self.prepare(frame)
        except FrameError as error:
            return str(error)


def load(
    path: StrPath,
    *,
    threads: int | None = None,
    device: str = "cpu",
    bit_depth: int | None = None,
    bayer: str | None = None,
) -> Model:
    """Open a model file. `threads` defaults to all cores.

    `bit_depth` and `bayer` describe the images to come, where they differ from the training images.
    """
    data = model_file.read_bytes(Path(path))
    return Model(data, str(path), threads=threads, device=device, bit_depth=bit_depth, bayer=bayer)
