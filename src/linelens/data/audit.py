"""The audit: decode every frame once, and learn what training and the user need to know about the set."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from linelens.core.errors import DataError, SettingsError
from linelens.core.layout import counted
from linelens.core.threads import available_cores, ordered_map
from linelens.data.copies import named_copies, turned_candidates, turned_copies
from linelens.data.corrections import apply_corrections, with_sides
from linelens.data.dataset import Dataset
from linelens.data.diagnosis import PIXEL_TYPES, collect, fault_lines, in_words
from linelens.data.duplicates import (
    SKETCH_LENGTH,
    SKETCH_SIDE,
    clear_repeats,
    exact_pairs,
    joined,
    merge_groups,
    near_pairs,
    sketch,
)
from linelens.data.masks import misfit
from linelens.data.pixels import map_frames
from linelens.data.readiness import obstacles
from linelens.data.shortcuts import LIGHTING_LENGTH, lighting
from linelens.frames.bayer import NO_MOSAIC, PATTERNS, bayer_pattern, likely_pattern
from linelens.frames.colour import colourfulness, to_grey
from linelens.frames.frame import Frame
from linelens.frames.measures import fingerprint
from linelens.frames.resize import resize
from linelens.frames.sources import read_still
from linelens.frames.view import View, depth_holding, same_shape

_FLOAT_DEPTH = 32
_GREY_TOLERANCE = 2
"""Lossy codecs tint grey pictures by a level or two."""
_SIZE_TOLERANCE = 0.01
"""Half of what prediction accepts, so that new images may vary a little more than the training images did."""
_FACTS = np.dtype(
    [
        ("fingerprint", "<u8"),
        ("size_hw", "i8", 2),
        ("bytes", "i8"),
        ("depth", "i8"),
        ("colour", "?"),
        ("range", "f8", 2),
        ("mosaic", "U4"),
        ("lighting", "f4", LIGHTING_LENGTH),
    ]
)
"""Of one frame. `bytes` is the size of a sample, and 0 if the frame is unreadable. `mosaic` is known of a few."""
_MOSAIC_SAMPLES = 64


class Unreadable(NamedTuple):
    file: str
    frame: int
    reason: str


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    """The audited set: duplicates share a group, and corrections have replaced the rows that they correct."""
    facts: np.ndarray
    faults: np.ndarray
    """(N,) objects: an `Unreadable` for the frame or its mask, or None."""
    near: np.ndarray
    """(P, 2) rows that look like repeated shots of one part."""
    edited: np.ndarray
    """(P, 2) rows of which one is a flipped, turned or otherwise edited copy of the other."""
    bayer: str | None = None
    """The pattern that `--bayer` stated."""

    @property
    def fingerprints(self) -> np.ndarray:
        """(N,) little-endian uint64, whose bytes are those of `fingerprint`; 0 where unreadable."""
        return np.ascontiguousarray(self.facts["fingerprint"])

    @property
    def sizes_hw(self) -> np.ndarray:
        """(N, 2); 0 where unreadable."""
        return self.facts["size_hw"]

    @property
    def unreadable(self) -> list[Unreadable]:
        """The first fault of each file that has one."""
        firsts: dict[str, Unreadable] = {}
        for fault in filter(None, self.faults):
            firsts.setdefault(fault.file, fault)
        return list(firsts.values())

    def take(self, rows: np.ndarray) -> "Audit":
        """The audit of the frames chosen by an index array or a boolean mask."""
        chosen = np.arange(len(self.dataset))[rows]
        places = np.full(len(self.dataset), -1)
        places[chosen] = np.arange(len(chosen))
        near, edited = (pairs[(pairs >= 0).all(axis=1)] for pairs in (places[self.near], places[self.edited]))
        return Audit(self.dataset.take(chosen), self.facts[chosen], self.faults[chosen], near, edited, self.bayer)

    def require_readable(self) -> None:
        if faults := self.unreadable:
            listed = fault_lines([fault._asdict() for fault in faults])
            raise DataError("\n".join([f"{counted(len(faults), 'file')} cannot be read. Replace or remove:", *listed]))

    def require_trainable(self) -> None:
        """Raises DataError for what `summary` lists as unreadable, or as keeping the set from being trained on."""
        self.require_readable()
        if found := obstacles(self.dataset, self.facts["mosaic"]):
            raise DataError("\n".join(f"In {self.dataset.source}, {obstacle}" for obstacle in found))

    def view(
        self,
        roi_xywh: tuple[int, int, int, int] | None = None,
        bit_depth: int | None = None,
        channels: int | None = None,
    ) -> View:
        """How a model of this set reads pictures, at full resolution. A supplied test split has no say in it."""
        readable = self.facts["bytes"] > 0
        training = readable & (self.dataset.splits != "test")
        rows = np.flatnonzero(training if training.any() else readable)
        if not len(rows):
            raise DataError(f"None of the images in {self.dataset.source} can be read.")
        if channels not in (None, 1, 3):
            raise SettingsError(f"The number of channels must be 1 or 3, not {channels}.")
        facts = self.facts[rows]
        sizes, counts = np.unique(facts["size_hw"], axis=0, return_counts=True)
        dtype, depth = self._depth(rows, bit_depth)
        black, white = (0.0, 255.0) if dtype == "uint8" else _scale(facts["range"])
        return View(
            size_hw=None,
            channels=channels or (3 if facts["colour"].any() or self.bayer in PATTERNS else 1),
            # A crop in pixels accepts only the exact size.
            source_hw=None if roi_xywh and len(sizes) > 1 else _shared_size(sizes, counts),
            roi_xywh=None if roi_xywh is None else _checked_roi(roi_xywh, *sizes.min(axis=0)),
            dtype=dtype,
            bit_depth=depth,
            black=black,
            white=white,
            lowest_peak=float(facts["range"][:, 1].min()) if dtype == "uint16" else 0.0,
            bayer=self.bayer,
        )

    def _depth(self, rows: np.ndarray, stated: int | None) -> tuple[str, int]:
        facts = self.facts[rows]
        widths, firsts = np.unique(facts["bytes"], return_index=True)
        if len(widths) > 1:
            kinds = (f"{self.dataset.name_of(rows[at])} is {PIXEL_TYPES[facts['bytes'][at]]}" for at in firsts)
            raise DataError(f"The images must share one pixel type, but {' and '.join(kinds)}. Save them alike.")
        dtype, peak = {1: "uint8", 2: "uint16", 4: "float32"}[int(widths[0])], facts["range"].max()
        if stated is None or dtype == "float32":
            return dtype, int(facts["depth"].max())
        if not 8 <= stated <= 8 * widths[0] or peak >= 1 << stated:
            raise SettingsError(f"--bit-depth {stated} does not fit these {dtype} images, with values up to {peak:g}.")
        return dtype, stated

    def as_dict(self) -> dict[str, Any]:
        """Everything found, ready for JSON."""
        unreadable = [fault._asdict() for fault in self.unreadable]
        return collect(self.dataset, self.facts, self.near, self.edited) | {"unreadable": unreadable}

    def summary(self) -> str:
        """Sizes, depths and every problem found, in words. `describe.describe` covers the labels."""
        return in_words(self.as_dict())


def _shared_size(sizes_hw: np.ndarray, counts: np.ndarray) -> tuple[int, int] | None:
    """The commonest size, if all the others are nearly that."""
    usual = sizes_hw[counts.argmax()]
    close = (np.abs(sizes_hw - usual) <= np.maximum(_SIZE_TOLERANCE * usual, 1)).all()
    if close and all(same_shape(size, usual.tolist(), _SIZE_TOLERANCE) for size in sizes_hw.tolist()):
        return int(usual[0]), int(usual[1])
    return None


def _scale(ranges: np.ndarray) -> tuple[float, float]:
    """Black and white: the range that nearly all images keep to. Values beyond it are not clipped."""
    black, white = float(np.quantile(ranges[:, 0], 0.02)), float(np.quantile(ranges[:, 1], 0.98))
    return black, white if white > black else black + 1


def _checked_roi(roi_xywh: tuple[int, ...], height: int, width: int) -> tuple[int, int, int, int]:
    typed = ",".join(map(str, roi_xywh))
    if len(roi_xywh) != 4 or min(roi_xywh[:2]) < 0 or min(roi_xywh[2:]) < 1:
        raise SettingsError(
            f"--roi {typed}: expected X,Y,W,H in pixels from the top left corner, with W and H above 0."
        )
    x, y, columns, rows = map(int, roi_xywh)
    if x + columns > width or y + rows > height:
        raise SettingsError(f"--roi {typed} does not fit images that are {width} wide and {height} high.")
    return x, y, columns, rows


def _measure(mosaic_step: int, frame: Frame) -> tuple[tuple[object, ...], np.ndarray | None] | Unreadable:
    """A frame's facts, and its sketch if it may be a still. One in `mosaic_step` is tested for a mosaic; 0 is none."""
    pixels = frame.pixels
    if pixels is None:
        return Unreadable(frame.file, frame.index, frame.fault)
    low, high, depth, tolerance = 0.0, 255.0, 8, _GREY_TOLERANCE
    if pixels.dtype != np.uint8:
        low, high, tolerance = float(pixels.min()), float(pixels.max()), 0
        if not np.isfinite(low + high):
            return Unreadable(frame.file, frame.index, "the image has pixels that are not a number, or infinite")
        depth = _FLOAT_DEPTH if pixels.dtype.kind == "f" else max(depth_holding(high), frame.bit_depth or 10)
    grey = to_grey(pixels)
    identity = int.from_bytes(fingerprint(grey), "little")
    is_colour, mosaic = colourfulness(pixels) > tolerance, ""
    if mosaic_step and identity % mosaic_step == 0 and pixels.dtype.kind == "u":
        mosaic = (not is_colour and likely_pattern(grey)) or NO_MOSAIC
    facts = (identity, grey.shape, pixels.itemsize, depth, is_colour, (low, high), mosaic)
    if frame.index:
        return (*facts, 0), None
    small = resize(grey, (SKETCH_SIDE, SKETCH_SIDE))
    return (*facts, lighting(small)), sketch(small)


def _mask_fault(pair: tuple[Path, tuple[int, ...]]) -> Unreadable | None:
    mask, size_hw = pair
    frame = read_still(mask, grey=True)
    fault = frame.fault if frame.pixels is None else misfit(frame.pixels.shape, size_hw)
    return Unreadable(str(mask), 0, fault) if fault else None


def audit(dataset: Dataset, bayer: str | None = None) -> Audit:
    """Decode every frame and mask, on all cores. `bayer` is the option of that name."""
    bayer = bayer_pattern(bayer) if bayer else None
    measure = partial(_measure, 0 if bayer else len(dataset) // _MOSAIC_SAMPLES + 1)
    facts, faults = np.zeros(len(dataset), _FACTS), np.full(len(dataset), None, object)
    is_still = dataset.is_still
    places = np.cumsum(is_still) - 1
    sketches = np.zeros((is_still.sum(), SKETCH_LENGTH), np.float16)
    for row, measured in map_frames(dataset, measure, grey=False):
        if isinstance(measured, Unreadable):
            faults[row] = measured
            continue
        facts[row], vector = measured
        if is_still[row] and vector is not None:
            sketches[places[row]] = vector
    masks = {(mask, tuple(facts["size_hw"][row])): row for row, mask in enumerate(dataset.masks) if mask is not None}
    for row, fault in zip(masks.values(), ordered_map(_mask_fault, masks, available_cores()), strict=True):
        faults[row] = faults[row] or fault

    readable = np.flatnonzero(facts["bytes"])
    exact = readable[exact_pairs(facts["fingerprint"][readable])]
    originals = is_still.copy()
    originals[exact[:, 1]] = False
    originals[is_still] &= sketches.any(axis=1)
    sketches = sketches[places[originals]]
    rows, near = np.flatnonzero(originals), near_pairs(sketches)
    copies = _true_copies(dataset, exact)
    edited = _edited_copies(dataset, rows[turned_candidates(sketches)])
    dataset, kept = apply_corrections(dataset, copies)
    groups = merge_groups(joined(dataset.groups, edited), copies, [np.ones(len(dataset), bool)], 0.5)
    groups = _with_repeats(dataset, groups, rows, sketches, near)
    return Audit(with_sides(replace(dataset, groups=groups)), facts, faults, rows[near], edited, bayer).take(kept)


def _edited_copies(dataset: Dataset, candidates: np.ndarray) -> np.ndarray:
    """Those that names tell, and those of the `candidates` that their content confirms."""
    named = named_copies(dataset)
    photos = joined(np.arange(len(dataset)), named)
    unnamed = candidates[photos[candidates[:, 0]] != photos[candidates[:, 1]]]
    return np.vstack([named, turned_copies(dataset, unnamed)])


def _true_copies(dataset: Dataset, exact: np.ndarray) -> np.ndarray:
    # Two videos are copies if they share much; one black frame in each means nothing.
    lengths = np.bincount(dataset.parts)
    couples, inverse, shared = np.unique(dataset.parts[exact], axis=0, return_inverse=True, return_counts=True)
    return exact[(4 * shared >= lengths[couples].min(axis=1))[inverse.ravel()]]


def _with_repeats(
    dataset: Dataset, groups: np.ndarray, rows: np.ndarray, sketches: np.ndarray, near: np.ndarray
) -> np.ndarray:
    """Join the `near` pairs of `sketches`, which are those of `rows`.

    A chain through most of a class is usually different parts that share a look. In a rare class it may be one part,
    and the commonest class shows how far apart different parts are.
    """
    targets = [
        [column == label for label in range(len(target.classes))]
        for target, column in zip(dataset.targets, dataset.labels.T, strict=True)
        if target.classes
    ]
    guarded = [np.ones(len(dataset), bool), *chain.from_iterable(targets)]
    groups = merge_groups(groups, rows[near], guarded, 0.5)
    refused = near[groups[rows[near[:, 0]]] != groups[rows[near[:, 1]]]]
    clear, common = np.zeros(len(refused), bool), guarded[:1]
    for classes in targets:
        commonest = max(classes, key=np.count_nonzero)
        common += [members for members in classes if 2 * members.sum() > commonest.sum()]
        inside = np.flatnonzero(commonest[rows])
        firsts = np.unique(groups[rows[inside]], return_index=True)[1]
        clear |= clear_repeats(sketches, refused, inside[firsts])
    return merge_groups(groups, rows[refused[clear]], common, 0.5)
