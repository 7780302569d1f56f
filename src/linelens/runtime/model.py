"""A loaded model: predict, stream and explain, without PyTorch."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from msgspec.structs import replace

from linelens.core.errors import FrameError, SettingsError
from linelens.core.files import StrPath
from linelens.core.threads import available_cores, ordered_map
from linelens.frames.bayer import bayer_pattern
from linelens.frames.frame import Frame, Load
from linelens.frames.objects import Image, image_batches, is_collection, read_image
from linelens.frames.view import check_depth, developed, noise, prepare, prepare_together
from linelens.runtime import model_file
from linelens.runtime.excerpt import Excerpt, excerpted, parse_excerpt
from linelens.runtime.findings import Finder
from linelens.runtime.graph import Graph
from linelens.runtime.listing import Listing
from linelens.runtime.result import Result, Results
from linelens.runtime.rows import RowFormat
from linelens.runtime.verdicts import Judge

if TYPE_CHECKING:
    from linelens.runtime.explain import Explanation

_PIXELS_AT_ONCE = 1 << 18
"""In one run of the graph. With more, its feature maps no longer fit the processor's cache."""
Place = int | str | None
"""A frame number, or a time such as "0.5s"."""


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
        self.bayer = bayer and bayer_pattern(bayer)
        self.graph = Graph(data, name, device, self.threads)
        if self.bayer:
            self.graph.card = replace(self.graph.card, view=replace(self.graph.card.view, bayer=self.bayer))
        self.card = self.graph.card
        self.rows = RowFormat(self.card.targets)
        self.grey = self.card.view.reads_grey
        self._judge = Judge(self.card, name)
        self._finder = Finder(self.card, self.graph.places, self._judge)

    def __repr__(self) -> str:
        targets = (f"{t.name} ({', '.join(t.classes) or 'a value'})" for t in self.card.targets)
        return f"<Model {self.name}: {self.card.network}, giving {', '.join(targets)}>"

    @overload
    def predict(self, image: list[Any] | tuple[Any, ...] | Iterator[Any], *, bgr: bool = False) -> Results: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, image: object, *, bgr: bool = False) -> Result: ...

    def predict(self, image: Image, *, bgr: bool = False) -> Result | Results:
        """Judge one image: a path, the bytes of an image file, a PIL image, or an (H, W) or RGB (H, W, 3) array.

        `bgr` says that arrays are in OpenCV's colour order. An image that cannot be judged gives a `fault`, not an
        exception. A list, an iterator or an (N, H, W[, 3]) array gives a list with one result per image, in order.
        """
        if is_collection(image, grey=self.grey):
            loads = image_batches(image, grey=self.grey, bgr=bgr, threads=self.threads, search=False)
            return Results(chain.from_iterable(self.judge_loads(loads)))
        frame = self.read(image, bgr=bgr)
        pixels = self._prepare(frame)
        if isinstance(pixels, str):
            return Result("fault", pixels, file=frame.file)
        return self._results(pixels[None], [frame], urgent=True, on_demand=True)[0]

    def stream(
        self, sources: Image, *, bgr: bool = False, fps: float | None = None, start: Place = None, end: Place = None
    ) -> Iterator[Result]:
        """Judge every frame of files, folders or images in memory: in order, on all threads, in constant memory.

        `fps` is the rate at which videos were recorded. `start` and `end` are the first and last frame of each video
        that count, as numbers or as times such as "0.5s". A negative `end` leaves out that much of the video's end.
        """
        return chain.from_iterable(self.batches(sources, bgr=bgr, excerpt=parse_excerpt(fps, start, end)))

    def records(
        self,
        sources: Image,
        *,
        per: Literal["frame", "file"] = "frame",
        bgr: bool = False,
        fps: float | None = None,
        start: Place = None,
        end: Place = None,
    ) -> list[dict[str, Any]]:
        """The rows of `linelens predict` as dictionaries, for `pandas.DataFrame`. The rest is as for `stream`."""
        if per not in ("frame", "file"):
            raise SettingsError(f"per must be 'frame' or 'file', not {per!r}.")
        batches = self.batches(sources, bgr=bgr, excerpt=parse_excerpt(fps, start, end))
        return Listing(self.card, "csv", by_file=per == "file").records(batches)

    def explain(self, image: Image, *, bgr: bool = False) -> "Explanation":
        """Judge one image, and show why: its findings, a heat map for each target, or the paths of the agents."""
        from linelens.runtime.explain import Explanation  # which loads OpenCV

        frame = self.read(image, bgr=bgr)
        result = self.judge([frame])[0]
        if frame.pixels is None or result.verdict == "fault":
            return Explanation(result, self.card)
        explanation = Explanation(result, self.card, frame.pixels, bit_depth=self.bit_depth)
        prepared = self.prepare(frame)
        explanation.gather(self.graph.details(prepared), prepared.shape)
        return explanation

    def warm_up(self) -> None:
        """Do the set-up that would otherwise delay the first few images of a line."""
        pixels = noise(self.card.view)
        self.judge([Frame(pixels)])
        self.graph.spread(prepare(pixels, self.card.view)[None])

    def read(self, image: Image, *, bgr: bool = False) -> Frame:
        """One image as a frame. What cannot be decoded becomes a frame with a fault."""
        return read_image(image, grey=self.grey, bgr=bgr)

    def batches(self, sources: Image, *, bgr: bool = False, excerpt: Excerpt | None = None) -> Iterator[list[Result]]:
        """The results of `stream`, in the batches in which they are made."""
        loads = image_batches(sources, grey=self.grey, bgr=bgr, threads=self.threads, search=True)
        return self.judge_loads(loads, excerpt)

    def judge_loads(self, loads: Iterable[Load], excerpt: Excerpt | None = None) -> Iterator[list[Result]]:
        """Decode and judge on all the model's threads, in order."""
        if excerpt is None:
            return ordered_map(lambda load: self.judge(load()), loads, self.threads)

        def judge(load: Load) -> list[tuple[Result, bool]]:
            frames = load()
            return [(result, frame.pixels is None) for result, frame in zip(self.judge(frames), frames, strict=True)]

        return excerpted(ordered_map(judge, loads, self.threads), excerpt)

    def judge(self, frames: Sequence[Frame], *, urgent: bool = False) -> list[Result]:
        """Judge frames as one batch on the calling thread: one result per frame, in order.

        An `urgent` batch, for which someone waits while the other cores idle, gets all the model's threads.
        """
        size_hw = self.card.view.size_hw
        step = max(1, _PIXELS_AT_ONCE // (size_hw[0] * size_hw[1] * self.card.view.channels)) if size_hw else 1
        runs = (frames[first : first + step] for first in range(0, len(frames), step))
        return [result for run in runs for result in self._judge_run(run, urgent)]

    def _judge_run(self, frames: Sequence[Frame], urgent: bool) -> list[Result]:
        together = prepare_together([frame.pixels for frame in frames], self.card.view)
        if together is not None:
            return self._results(together, frames, urgent)
        results: list[Result] = []
        inputs = [(self._prepare(frame), frame) for frame in frames]
        for shape, alike in groupby(inputs, lambda pair: getattr(pair[0], "shape", None)):
            pixels, own = zip(*alike, strict=True)
            if shape:
                results += self._results(np.array(pixels) if len(own) > 1 else pixels[0][None], own, urgent)
            else:
                faults = zip(pixels, own, strict=True)
                results += [Result("fault", why, file=f.file, frame=f.index, time_s=f.time_s) for why, f in faults]
        return results

    def _results(
        self, images: np.ndarray, frames: Sequence[Frame], urgent: bool, on_demand: bool = False
    ) -> list[Result]:
        """Judge prepared images (B, H, W, C). Only a part that is stopped pays for its findings."""
        rows, *places = self.graph.run_urgently(images) if urgent else self.graph.run(images)
        results: list[Result] = []
        for row, frame in zip(rows.tolist(), frames, strict=True):
            result = self._judge(row, frame.file, frame.index, frame.time_s)
            if result.check:
                assert frame.pixels is not None
                source = developed(frame.pixels, self.card.view)
                own = [one[len(results)] for one in places]
                result = self._finder(result, own, source, images.shape[1:3], on_demand=on_demand)
            results.append(result)
        return results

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
