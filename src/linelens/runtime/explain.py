"""Why the model answered as it did: its findings, its heat maps, and the agents' paths."""

import base64
import html
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from linelens.core.errors import FrameError, SettingsError, did_you_mean
from linelens.frames.encoding import encode
from linelens.frames.resize import at_most
from linelens.frames.view import to_display
from linelens.runtime import overlay
from linelens.runtime.captions import caption, sized
from linelens.runtime.card import Card
from linelens.runtime.findings import SAW_DEFECT
from linelens.runtime.heat import full_colour, heat_maps
from linelens.runtime.result import ANOMALY, Result

_NOTEBOOK_PX = 720


@dataclass
class Explanation:
    """A result with its evidence. Positions are in the pixels of the source image. A `fault` has no evidence."""

    result: Result
    card: Card = field(repr=False)
    pixels: np.ndarray | None = field(default=None, repr=False)
    """The source image as it was decoded."""
    heat: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """By target: float32 (h, w), spread evenly over the crop, as it is drawn."""
    anomaly_map: np.ndarray | None = field(default=None, repr=False)
    """Float32 (h, w), as the graph gives it: above 1 where the image is unlike the good parts."""
    paths: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 5), np.float32), repr=False)
    """(agents, steps, 5): each window's x, y, width and height, then that agent's probability of a defect."""
    seen_share: float = 0.0
    """The share of the crop that was read at the network's full resolution."""
    bit_depth: int | None = field(default=None, repr=False)
    """The depth that was stated for the image, if any."""

    def gather(self, details: Mapping[str, np.ndarray], input_hw: tuple[int, ...]) -> None:
        """Take the evidence from the graph's outputs for a network input of that size."""
        self.heat = heat_maps(self.card, self.result, details)
        self.anomaly_map, self.seen_share = details.get("anomaly_map"), 1.0
        if "windows" in details:
            left, top, width, height = self._crop_xywh()
            across, down = width / input_hw[1], height / input_hw[0]
            paths = details["windows"] * (across, down, across, down, 1) + (left, top, 0, 0, 0)
            self.paths = paths.astype(np.float32)
            inside = _corners(paths).reshape(-1, 4).clip((left, top) * 2, (left + width, top + height) * 2)
            self.seen_share = _covered_area(inside) / (width * height)

    @property
    def boxes_xyxy(self) -> np.ndarray:
        """(findings, 4) integers: the boxes of `result.findings`."""
        return np.array([finding.box_xyxy for finding in self.result.findings], np.int64).reshape(-1, 4)

    def picture(self) -> np.ndarray:
        """The source image as RGB uint8."""
        if self.pixels is None:
            raise FrameError(f"There is no picture to draw on: {self.result.reason}.")
        return to_display(self.pixels, self.card.view, self.bit_depth)

    def overlay(self, target: str | None = None) -> np.ndarray:
        """The source image as RGB uint8, with findings, paths and the heat of `target` (by default, the deciding one).

        Findings are left off the map of a named target that has no good classes.
        """
        name = self._target(target)
        picture = self.picture().copy()
        if name in self.heat:
            left, top, width, height = self._crop_xywh()
            shares = self.heat[name] / np.float32(full_colour(self.card, name))
            overlay.draw_heat(picture[top : top + height, left : left + width], shares)
        overlay.draw_paths(picture, _corners(self.paths), self.paths[..., 4] > SAW_DEFECT)
        if all(one.good or one.name != target for one in self.card.targets):
            overlay.draw_findings(picture, self.boxes_xyxy, [sized(self.card, one) for one in self.result.findings])
        return picture

    def peak_xy(self, target: str | None = None) -> tuple[int, int] | None:
        """The centre of the surest window, or else where the heat is strongest. None if there is no evidence."""
        heat = self.heat.get(self._target(target))
        if heat is not None and heat.any() and (self.result.check == "anomaly" or not self.paths.size):
            row, column = divmod(int(np.abs(heat).argmax()), heat.shape[1])
            left, top, width, height = self._crop_xywh()
            return int(left + (column + 0.5) * width / heat.shape[1]), int(top + (row + 0.5) * height / heat.shape[0])
        if not self.paths.size:
            return None
        x, y, width, height, _ = self.paths.reshape(-1, 5)[self.paths[..., 4].argmax()]
        return int(x + width / 2), int(y + height / 2)

    def _repr_html_(self) -> str:
        words = html.escape(caption(self.card, self.result))
        if self.pixels is None:
            return f"<p>{words}</p>"
        jpeg = base64.b64encode(encode(at_most(self.overlay(), _NOTEBOOK_PX), ".jpg", jpeg_quality=90)).decode()
        return f'<figure><img src="data:image/jpeg;base64,{jpeg}" alt=""><figcaption>{words}</figcaption></figure>'

    def _crop_xywh(self) -> tuple[int, int, int, int]:
        height, width = (0, 0) if self.pixels is None else self.pixels.shape[:2]
        return self.card.view.roi_xywh or (0, 0, width, height)

    def _target(self, name: str | None) -> str:
        names = list(dict.fromkeys([*(target.name for target in self.card.targets), *self.heat]))
        if name is None:
            ruled = [target.name for target in self.card.targets if target.good]
            unlike = [ANOMALY] if self.result.check == "anomaly" and ANOMALY in names else []
            return self.result.check_target or (ruled or unlike or names)[0]
        if name not in names:
            raise SettingsError(f"The model has no target {name!r}, only {names}.{did_you_mean(name, names)}")
        return name


def _corners(windows: np.ndarray) -> np.ndarray:
    return np.concatenate([windows[..., :2], windows[..., :2] + windows[..., 2:4]], axis=-1)


def _covered_area(boxes_xyxy: np.ndarray) -> float:
    """The area of the union, on the grid that the boxes' own edges make."""
    xs, ys = np.unique(boxes_xyxy[:, ::2]), np.unique(boxes_xyxy[:, 1::2])
    covered = np.zeros((len(ys) - 1, len(xs) - 1), bool)
    for box in boxes_xyxy:
        covered[slice(*ys.searchsorted(box[1::2])), slice(*xs.searchsorted(box[::2]))] = True
    return float(np.diff(ys) @ covered @ np.diff(xs))
