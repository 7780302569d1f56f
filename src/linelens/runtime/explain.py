"""Why the model answered as it did: Grad-CAM from the model file's own `heat` output, and the agents' paths."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from linelens.core.errors import FrameError, SettingsError, did_you_mean
from linelens.core.targets import score_slices
from linelens.frames.frame import Frame
from linelens.frames.view import to_display
from linelens.runtime import overlay
from linelens.runtime.card import Card
from linelens.runtime.result import Result

if TYPE_CHECKING:
    from linelens.runtime.model import Image, Model

SAW_DEFECT = 0.5


@dataclass
class Explanation:
    """A result with its evidence. Positions are in the pixels of the source image. A `fault` has no evidence."""

    result: Result
    card: Card = field(repr=False)
    pixels: np.ndarray | None = field(repr=False)
    """The source image as it was decoded."""
    heat: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """By target: float32 (h, w), spread evenly over the crop. Agents have none."""
    paths: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 5), np.float32), repr=False)
    """(agents, steps, 5): each window's x, y, width and height, then that agent's probability of a defect."""
    seen_share: float = 1.0
    """The share of the crop that was read at the network's full resolution."""

    @property
    def boxes_xyxy(self) -> np.ndarray:
        """(findings, 4) integers: the windows that saw a defect, joined where they touch."""
        return _joined(_corners(self.paths[self.paths[..., 4] > SAW_DEFECT])).round().astype(np.int64)

    def picture(self) -> np.ndarray:
        """The source image as RGB uint8."""
        if self.pixels is None:
            raise FrameError(f"There is no picture to draw on: {self.result.reason}.")
        return to_display(self.pixels, self.card.view)

    def overlay(self, target: str | None = None) -> np.ndarray:
        """The source image as RGB uint8, with paths and the heat of `target` (by default, the one that decides)."""
        name = self._target(target)
        picture = self.picture().copy()
        if name in self.heat:
            left, top, width, height = self._crop_xywh()
            scale = self.card.thresholds.heat.get(name) or 1.0
            overlay.draw_heat(picture[top : top + height, left : left + width], self.heat[name] / np.float32(scale))
        overlay.draw_paths(picture, _corners(self.paths), self.paths[..., 4] > SAW_DEFECT)
        overlay.draw_findings(picture, self.boxes_xyxy)
        return picture

    def peak_xy(self, target: str | None = None) -> tuple[int, int] | None:
        """Where the heat is strongest, or else the centre of the surest window. None if there is no evidence."""
        heat = self.heat.get(self._target(target))
        if heat is not None and heat.any():
            row, column = divmod(int(np.abs(heat).argmax()), heat.shape[1])
            left, top, width, height = self._crop_xywh()
            return int(left + (column + 0.5) * width / heat.shape[1]), int(top + (row + 0.5) * height / heat.shape[0])
        if not self.paths.size:
            return None
        x, y, width, height, _ = self.paths.reshape(-1, 5)[self.paths[..., 4].argmax()]
        return int(x + width / 2), int(y + height / 2)

    def _crop_xywh(self) -> tuple[int, int, int, int]:
        height, width = (0, 0) if self.pixels is None else self.pixels.shape[:2]
        return self.card.view.roi_xywh or (0, 0, width, height)

    def _target(self, name: str | None) -> str:
        targets = self.card.targets
        names = [target.name for target in targets]
        if name is None:
            blamed = [target for target in targets if self.result.reason.startswith(f"{target.name} is ")]
            return (blamed or [target for target in targets if target.good] or targets)[0].name
        if name not in names:
            raise SettingsError(f"The model has no target {name!r}, only {names}.{did_you_mean(name, names)}")
        return name


def explain(model: "Model", image: "Image | Frame") -> Explanation:
    """Judge one image and gather the evidence. An image that cannot be judged gives a `fault`, not an exception."""
    frame = image if isinstance(image, Frame) else model.read(image)
    result = model.judge([frame])[0]
    if frame.pixels is None or result.verdict == "fault":
        return Explanation(result, model.card, None, seen_share=0.0)
    explanation = Explanation(result, model.card, frame.pixels)
    prepared = model.prepare(frame)
    details = model.graph.details(prepared)
    if "heat" in details:
        explanation.heat = _target_maps(model.card, details["scores"], details["heat"].astype(np.float32))
    if "windows" in details:
        left, top, width, height = explanation._crop_xywh()
        across, down = width / prepared.shape[1], height / prepared.shape[0]
        paths = details["windows"] * (across, down, across, down, 1) + (left, top, 0, 0, 0)
        explanation.paths = paths.astype(np.float32)
        inside = _corners(paths).reshape(-1, 4).clip((left, top) * 2, (left + width, top + height) * 2)
        explanation.seen_share = _covered_area(inside) / (width * height)
    return explanation


def _target_maps(card: Card, scores: np.ndarray, heat: np.ndarray) -> dict[str, np.ndarray]:
    """One map per target from one per score column. With good classes, it shows evidence of the likeliest defect."""
    maps = {}
    for target, span in zip(card.targets, score_slices(card.targets), strict=True):
        column = int((scores[span] - 2 * np.isin(target.classes or [""], target.good)).argmax())
        signed = card.signed_heat and not target.is_class
        maps[target.name] = heat[span][column] if signed else heat[span][column].clip(min=0)
    return maps


def _corners(windows: np.ndarray) -> np.ndarray:
    return np.concatenate([windows[..., :2], windows[..., :2] + windows[..., 2:4]], axis=-1)


def _covered_area(boxes_xyxy: np.ndarray) -> float:
    """The area of the union, on the grid that the boxes' own edges make."""
    xs, ys = np.unique(boxes_xyxy[:, ::2]), np.unique(boxes_xyxy[:, 1::2])
    covered = np.zeros((len(ys) - 1, len(xs) - 1), bool)
    for box in boxes_xyxy:
        covered[slice(*ys.searchsorted(box[1::2])), slice(*xs.searchsorted(box[::2]))] = True
    return float(np.diff(ys) @ covered @ np.diff(xs))


def _joined(boxes_xyxy: np.ndarray) -> np.ndarray:
    joined = np.zeros((0, 4))
    for box in boxes_xyxy:
        while (overlap := ((joined[:, :2] <= box[2:] + 0.5) & (box[:2] <= joined[:, 2:] + 0.5)).all(axis=1)).any():
            members = np.vstack([joined[overlap], box])
            joined, box = joined[~overlap], np.r_[members[:, :2].min(axis=0), members[:, 2:].max(axis=0)]
        joined = np.vstack([joined, box])
    return joined
