"""A dataset's pixels: as frames in the dataset's order, or prepared for a network and held in one store."""

import math
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from linelens.core.errors import DataError, FrameError
from linelens.core.threads import available_cores, ordered_map
from linelens.data.dataset import Dataset
from linelens.data.masks import misfit, read_mask
from linelens.data.shapes import draw_shapes
from linelens.frames.frame import BATCH_FRAMES, Frame, Load, Span
from linelens.frames.resize import resize
from linelens.frames.sources import file_spans, is_sequence, still_batches
from linelens.frames.view import View, crop, fit, prepare

IN_MEMORY_BYTES = 1 << 30
Answer = TypeVar("Answer")


def iter_batches(dataset: Dataset, *, grey: bool) -> Iterator[Load]:
    """Loads for worker threads that give exactly one frame per row, in order, faults included."""
    for sequences, runs in groupby(_runs(dataset), lambda run: run[1] != [0] or is_sequence(run[0])):
        if sequences:
            for path, wanted in runs:
                yield from _chosen_frames(path, np.array(wanted), grey)
        else:
            yield from still_batches((path for path, _ in runs), grey=grey)


def _runs(dataset: Dataset) -> Iterator[tuple[Path, list[int]]]:
    """Stretches of rows that one pass through one file can serve."""
    run: tuple[Path, list[int]] | None = None
    for path, frame in zip(dataset.files, dataset.frames.tolist(), strict=True):
        if run and frame > run[1][-1] and (path is run[0] or path == run[0]):
            run[1].append(frame)
            continue
        if run:
            yield run
        run = path, [frame]
    if run:
        yield run


def _pick(span: Span, wanted: list[int]) -> list[Frame]:
    frames = span.load()
    return [frames[index - span.indices.start] for index in wanted]


def _chosen_frames(path: Path, wanted: np.ndarray, grey: bool) -> Iterator[Load]:
    for span in file_spans(path, grey=grey):
        here, wanted = np.split(wanted, [np.searchsorted(wanted, span.indices.stop)])
        if len(here):
            yield partial(_pick, span, here.tolist())
        if not len(wanted):
            return
    for start in range(0, len(wanted), BATCH_FRAMES):
        lost = wanted[start : start + BATCH_FRAMES].tolist()
        yield [Frame(None, str(path), index, fault="the file ends before this frame") for index in lost].copy


def map_frames(dataset: Dataset, function: Callable[[Frame], Answer], *, grey: bool) -> Iterator[tuple[int, Answer]]:
    """Each row with `function` of its frame, on all cores. Rows come in the order that reads each video once."""
    order = np.lexsort((dataset.frames, dataset.parts))
    loads = iter_batches(dataset.take(order), grey=grey)
    answers = ordered_map(lambda load: [function(frame) for frame in load()], loads, available_cores())
    return zip(order.tolist(), chain.from_iterable(answers), strict=True)


def load_pixels(dataset: Dataset, view: View) -> np.ndarray | list[np.ndarray]:
    """Every frame prepared for the network, (N, H, W, C), in a temporary file if it is large. Raises DataError.

    If the view keeps full resolution and the sizes differ, a list of (H, W, C) arrays.
    """
    prepared = map_frames(dataset, partial(_prepared, view), grey=view.reads_grey)
    size_hw = view.size_hw or view.crop_hw
    if size_hw is None:
        return _store_any_size(prepared, len(dataset), view.input_dtype)
    shape = (len(dataset), *size_hw, view.channels)
    if math.prod(shape) * view.input_dtype.itemsize <= IN_MEMORY_BYTES:
        store = np.empty(shape, view.input_dtype)
    else:
        with tempfile.TemporaryFile() as file:
            # Written, not assigned to the map, so that a full disk is an error and not a crash.
            for row, pixels in prepared:
                file.seek(row * pixels.nbytes)
                file.write(pixels.data)
            file.flush()
            return np.asarray(np.memmap(file, view.input_dtype, "r+", shape=shape))
    for row, pixels in prepared:
        store[row] = pixels
    return store


def _prepared(view: View, frame: Frame) -> np.ndarray:
    try:
        if frame.pixels is None:
            raise FrameError(frame.fault)
        return prepare(frame.pixels, view)
    except FrameError as error:
        raise DataError(f"{frame.file}{f', frame {frame.index}' if frame.index else ''}: {error}.") from None


def _store_any_size(
    prepared: Iterator[tuple[int, np.ndarray]], count: int, dtype: np.dtype
) -> np.ndarray | list[np.ndarray]:
    """The total is known only at the end, so these always go through a file, which the system caches in memory."""
    places: dict[int, tuple[int, tuple[int, ...]]] = {}
    with tempfile.TemporaryFile() as file:
        for row, pixels in prepared:
            places[row] = file.tell(), pixels.shape
            file.write(pixels.data)
        if not places:
            return []
        file.flush()
        store = np.memmap(file, np.uint8, "r+")
    shapes = {shape for _, shape in places.values()}
    if len(shapes) == 1 and list(places) == list(range(count)):
        return np.ndarray((count, *shapes.pop()), dtype, store)
    return [np.ndarray(places[row][1], dtype, store, places[row][0]) for row in range(count)]


def load_masks(dataset: Dataset, view: View) -> list[np.ndarray | None]:
    """Each frame's mask or shapes as uint8 (H, W) of 0 and 1, cropped and resized as its image is. Raises DataError."""
    return [None if places is None else (places != 0).view(np.uint8) for places in load_class_maps(dataset, view)]


def load_class_maps(dataset: Dataset, view: View, sizes_hw: np.ndarray | None = None) -> list[np.ndarray | None]:
    """`class_map` of every row, on all cores. The audit's `sizes_hw` (N, 2) save decoding images of mixed sizes."""

    def load(row: int) -> np.ndarray | None:
        return class_map(dataset, row, view, None if sizes_hw is None else (sizes_hw[row, 0], sizes_hw[row, 1]))

    # The frames of a video share one mask.
    keys = list(
        zip(dataset.parts.tolist(), dataset.masks, map(id, dataset.shapes), map(bytes, dataset.labels), strict=True)
    )
    rows = {key: row for row, key in enumerate(keys) if dataset.masks[row] or dataset.shapes[row] is not None}
    maps = dict(zip(rows, ordered_map(load, rows.values(), available_cores()), strict=True))
    return [maps.get(key) for key in keys]


def class_map(dataset: Dataset, row: int, view: View, source_hw: tuple[int, int] | None = None) -> np.ndarray | None:
    """Where a frame's defects are, as int16 (H, W), cropped and resized as its image is. None if that is not known.

    0 is no defect, and k + 1 is class k of the target `dataset.shape_column`. A mask has its image's class, or -1 if
    it has none. A pixel is marked if any marked source pixel touches it, so a thin defect never vanishes.
    Where classes overlap, the one with the smaller shapes wins. Raises DataError.
    """
    mask, shapes, column = dataset.masks[row], dataset.shapes[row], dataset.shape_column
    if mask is None and shapes is None:
        return None
    height, width = map(int, source_hw or _source_hw(dataset, row))
    if shapes or mask is None:
        classes = () if column is None else dataset.targets[column].classes
        names = dict.fromkeys(shape.label for shape in sorted(shapes, key=lambda shape: -shape.box_area))
        layers = [
            (classes.index(name) + 1, draw_shapes([shape for shape in shapes if shape.label == name], (height, width)))
            for name in names
        ] or [(0, np.zeros((height, width), bool))]
    else:
        label = np.nan if column is None else dataset.labels[row, column]
        layers = [(-1 if np.isnan(label) else int(label) + 1, _sized_mask(mask, (height, width)))]
    fitted = [(number, fit(crop(marked, view).astype(np.float32), view) > 0) for number, marked in layers]
    places = np.zeros(fitted[0][1].shape, np.int16)
    for number, marked in fitted:
        places[marked] = number
    return places


def _source_hw(dataset: Dataset, row: int) -> tuple[int, ...]:
    frame = next(_chosen_frames(dataset.files[row], dataset.frames[row : row + 1], grey=True))()[0]
    if frame.pixels is None:
        raise DataError(f"{frame.file}: {frame.fault}.")
    return frame.pixels.shape[:2]


def _sized_mask(path: Path, source_hw: tuple[int, int]) -> np.ndarray:
    marked = read_mask(path)
    if marked.shape == source_hw:
        return marked
    if fault := misfit(marked.shape, source_hw):
        raise DataError(f"{path}: {fault}.")
    return resize(marked.astype(np.float32), source_hw) > 0
