"""The one crop-and-resize: how a source picture becomes a network's input."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linelens.core.errors import FrameError
from linelens.frames.bayer import PATTERNS, demosaic, likely_pattern, mosaic_advice
from linelens.frames.colour import standard, to_grey, to_rgb
from linelens.frames.frame import Frame
from linelens.frames.resize import resize

DEPTHS = (8, 10, 12, 14, 16)
"""The bit depths that cameras record."""
_SMALL_PIXELS = 256 * 256
_UINT8, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


class View(Struct, frozen=True, kw_only=True):
    """Stored in the card, and applied alike in training, evaluation and on the line."""

    size_hw: tuple[int, int] | None
    """The network's input size; None keeps the crop at full resolution."""
    scale: float = 1.0
    """Images of mixed sizes, which have no `size_hw`, are resized by this factor."""
    channels: int = 1
    source_hw: tuple[int, int] | None = None
    """The size of the training images, give or take 1%; None if they differed by more."""
    roi_xywh: tuple[int, int, int, int] | None = None
    dtype: str = "uint8"
    """Pixel type of the training images: uint8, uint16 or float32."""
    bit_depth: int = 8
    black: float = 0.0
    """The source value that the network sees as 0."""
    white: float = 255.0
    """The source value that the network sees as 255."""
    lowest_peak: float = 0.0
    """Of 10 to 16-bit training images: the brightest value of the darkest one."""
    bayer: str | None = None
    """The pattern by which raw frames become colour; `none` if the user said that they are no mosaic."""

    @property
    def reads_grey(self) -> bool:
        """Whether files may be decoded straight to grey."""
        return self.channels == 1 and self.bayer not in PATTERNS

    @property
    def input_dtype(self) -> np.dtype:
        """uint8 for 8-bit models. Deeper ones take float32, on a nominal scale of 0 to 255."""
        return _UINT8 if self.dtype == "uint8" else _FLOAT32

    @property
    def crop_hw(self) -> tuple[int, int] | None:
        """The size of the crop at full resolution; None if it varies."""
        return (self.roi_xywh[3], self.roi_xywh[2]) if self.roi_xywh else self.source_hw


def sized(view: View, size_hw: tuple[int, int] | None) -> View:
    """The same view with another input size."""
    return replace(view, size_hw=None if size_hw is None else (int(size_hw[0]), int(size_hw[1])))


def _is_plain(pixels: np.ndarray, view: View) -> bool:
    """Whether these are 8-bit grey pixels of the trained size, which need no check, crop or conversion."""
    return (
        pixels.shape == view.source_hw
        and pixels.dtype is _UINT8
        and view.dtype == "uint8"
        and view.channels == 1
        and view.roi_xywh is None
        and view.bayer not in PATTERNS
    )


def prepare_together(pictures: Sequence[np.ndarray | None], view: View) -> np.ndarray | None:
    """`prepare` of each picture as one (B, H, W, 1) array, if all are plain and need at most one exact halving.

    Stacked on top of each other they halve in one call, so a fast video's threads do not queue for the GIL.
    """
    plain = [one for one in pictures if one is not None and _is_plain(one, view)]
    if len(plain) < max(len(pictures), 2) or not view.size_hw:
        return None
    height, width = view.size_hw
    if view.source_hw not in ((height, width), (2 * height, 2 * width)) or height * width > _SMALL_PIXELS:
        return None
    return resize(np.concatenate(plain), (len(plain) * height, width)).reshape(-1, height, width, 1)


def prepare(pixels: np.ndarray, view: View, bit_depth: int | None = None) -> np.ndarray:
    """Check, crop and resize (H, W) or RGB (H, W, 3) pixels to contiguous (H, W, C) of `view.input_dtype`.

    `bit_depth` states the depth of `pixels`, where it differs from the training images'. The result may share
    memory with `pixels`. Raises FrameError.
    """
    if _is_plain(pixels, view):
        return np.ascontiguousarray(fit(pixels, view))[:, :, None]
    given = pixels.dtype
    pixels = developed(pixels, view)
    if pixels.ndim == 2 and view.channels == 3 and not view.bayer and (pattern := likely_pattern(pixels)):
        raise FrameError(f"the image looks like a colour camera's raw Bayer frame; {mosaic_advice(pattern)}")
    pixels = crop(pixels, view)
    gain = _gain(pixels, given, view, bit_depth)
    if view.dtype == "uint8" and pixels.dtype != _UINT8:
        # Dropping bits rounds down, but floats from 0 to 1 go back to the nearest level.
        pixels = (pixels * np.float32(gain) + np.float32(0.5 if gain > 1 else 0)).astype(np.uint8)
    if view.channels == 1:
        pixels = to_grey(pixels)
    pixels = fit(pixels, view)
    if view.dtype != "uint8":
        pixels = _nominal(pixels, view, gain)
    return np.ascontiguousarray(to_rgb(pixels) if view.channels == 3 else pixels[:, :, None])


def developed(pixels: np.ndarray, view: View) -> np.ndarray:
    """A whole source picture as (H, W) or RGB (H, W, 3) of its own depth, in colour if it is a raw Bayer frame."""
    pixels = standard(pixels)
    return demosaic(pixels, view.bayer) if view.bayer in PATTERNS else pixels


def same_shape(size_hw: Sequence[int], other_hw: Sequence[int], tolerance: float = 0.02) -> bool:
    """Whether the ratios of height to width agree to within `tolerance`, or to within rounding."""
    (height, width), (rows, columns) = size_hw, other_hw
    # Each side of a scaled copy may have been rounded to a whole pixel.
    rounding = min(max(rows, columns, height, width), 0.05 * height * columns)
    return abs(height * columns - width * rows) <= max(rounding, tolerance * height * columns)


def crop(pixels: np.ndarray, view: View) -> np.ndarray:
    """The part of a source picture that the network sees, not copied. Raises FrameError for a wrong size."""
    height, width = pixels.shape[:2]
    if view.source_hw and view.source_hw != (height, width):
        rows, columns = view.source_hw
        sizes = f"the image is {height}x{width} (height x width), but the model was trained on {rows}x{columns}"
        if view.roi_xywh:
            raise FrameError(f"{sizes} with a crop in pixels; check the camera's resolution")
        if not same_shape((height, width), view.source_hw):
            raise FrameError(f"{sizes}, which is another shape; check the camera's resolution and rotation")
    if view.roi_xywh is None:
        return pixels
    x, y, columns, rows = view.roi_xywh
    if x + columns > width or y + rows > height:
        raise FrameError(f"the crop {x},{y},{columns},{rows} does not fit an image {width} wide and {height} high")
    return pixels[y : y + rows, x : x + columns]


def fit(cropped: np.ndarray, view: View) -> np.ndarray:
    """Resize a crop to the network's input size, or else to the scale of the training images."""
    size_hw = view.size_hw or view.crop_hw
    if size_hw is None and view.scale != 1:
        size_hw = max(1, round(cropped.shape[0] * view.scale)), max(1, round(cropped.shape[1] * view.scale))
    return resize(cropped, size_hw) if size_hw else cropped


def to_display(pixels: np.ndarray, view: View, bit_depth: int | None = None) -> np.ndarray:
    """A whole source picture as uint8 RGB (H, W, 3). Deep pixels are shown on the model's fixed scale.

    `bit_depth` is as for `prepare`. A picture that the model cannot take is still shown.
    """
    given, pixels = pixels.dtype, standard(pixels)
    with suppress(FrameError):
        pixels = developed(pixels, view)
    if pixels.dtype != _UINT8:
        try:
            gain = _gain(pixels, given, view, bit_depth)
        except FrameError:
            gain = 1 / 256 if pixels.dtype == np.uint16 and view.dtype == "uint8" else 1.0
        pixels = np.nan_to_num(_nominal(pixels, view, gain)).round().clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(to_rgb(pixels))


def noise(view: View) -> np.ndarray:
    """A source picture that the model can take, for warming up and timing."""
    x, y, width, height = view.roi_xywh or (0, 0, 0, 0)
    size_hw = view.source_hw or np.maximum(view.size_hw or (512, 512), (y + height, x + width))
    shape = size_hw if view.channels == 1 else (*size_hw, 3)
    shares = np.random.default_rng(0).random(shape, np.float32)
    return (view.black + (view.white - view.black) * shares).astype(view.dtype)


def depth_holding(peak: float) -> int:
    """The smallest camera depth that can record the value `peak`."""
    return next((depth for depth in DEPTHS if peak < 1 << depth), DEPTHS[-1])


def _nominal(pixels: np.ndarray, view: View, gain: float = 1.0) -> np.ndarray:
    levels = np.multiply(pixels, gain, dtype=np.float32)
    levels -= view.black
    levels *= 255 / (view.white - view.black)
    return levels


def _gain(pixels: np.ndarray, given: np.dtype, view: View, stated: int | None) -> float:
    """The factor that brings `pixels` to the model's depth. Raises FrameError unless their depth is known."""
    if pixels.dtype == _UINT8:
        if view.dtype == "uint8":
            return 1.0
        stated = stated if stated == 8 else None
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite(low + high):
        raise FrameError("the image has pixels that are not a number, or infinite")
    if view.dtype == "float32" and pixels.dtype == _FLOAT32:
        return 1.0
    found = f"{8 * given.itemsize}-bit" if pixels.dtype.kind == "u" else given.name
    trained = f"the model was trained on {'float32' if view.dtype == 'float32' else f'{view.bit_depth}-bit'} images"
    if low < 0 or high >= 1 << DEPTHS[-1] or (given.kind == "f" and 0 < high < 2):
        # No camera counts like this. Floats from 0 to 1 are a share of the range of an 8 or 16-bit file.
        shares = 0 <= low <= high <= 1 and view.bit_depth in (8, 16)
        if shares and not stated:
            return (1 << view.bit_depth) - 1
        advice = "leave out --bit-depth" if shares else f"give whole numbers from 0 to {(1 << view.bit_depth) - 1}"
        raise FrameError(f"the image is {found} with values from {low:g} to {high:g}, but {trained}; {advice}")
    if stated:
        if high >= 1 << stated:
            raise FrameError(f"the image has values from {low:g} to {high:g}, which do not fit --bit-depth {stated}")
        if view.dtype == "float32":
            return 1 / ((1 << stated) - 1) if 0 <= view.black < view.white <= 1 else 1.0
        return 2.0 ** (view.bit_depth - stated)
    if pixels.dtype != view.dtype:
        raise FrameError(f"the image is {found}, but {trained}; state the camera's depth with --bit-depth")
    if high >= 1 << view.bit_depth:
        raise FrameError(
            f"the image is {depth_holding(high)}-bit (values up to {high:g}), but {trained}; "
            "state the camera's depth with --bit-depth, in training too if the camera is the same"
        )
    return 1.0


def check_depth(frame: Frame, view: View) -> None:
    """Raises FrameError if a 16-bit frame seems to come from a camera of another depth than the training images.

    It would be judged as far too dark. A dark scene looks the same, so nothing is ever scaled on this evidence.
    """
    pixels = frame.pixels
    if view.dtype != "uint16" or pixels is None or frame.bit_depth == view.bit_depth:
        return
    trained = f"the model was trained on {view.bit_depth}-bit images"
    if frame.bit_depth:
        raise FrameError(f"the file is {frame.bit_depth}-bit, but {trained}; give --bit-depth {frame.bit_depth}")
    if pixels.dtype.str[1:] == "u2" and view.lowest_peak:
        peak = int(pixels.max(initial=0))
        if 2 * peak < view.lowest_peak and depth_holding(peak) < view.bit_depth:
            raise FrameError(
                f"the image has values only up to {peak}, but {trained} that reach {view.lowest_peak:g} or more; "
                "check the light, or state the camera's depth with --bit-depth"
            )
