"""Explanations as captioned panels and sheets of them, like the weld paper's Fig. 12."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from linelens.core.text import for_terminal
from linelens.frames.opencv import opencv
from linelens.runtime.captions import answer
from linelens.runtime.explain import Explanation
from linelens.runtime.result import ANOMALY

cv2 = opencv()
_PAPER, _INK = 255, (27, 35, 48)
_VERDICT_INK = {"pass": (34, 132, 79), "reject": (200, 55, 45), "review": (184, 122, 0)}
_LINE, _GAP = 20, 6
_TILE_AREA, _TILE_LONGEST, _TILE_MIN_WIDTH = 360 * 360, 720, 180
_SHEET_WIDTH = 2000
_CLOSE_UP_FROM = 3  # reduced by more than this, a small defect no longer shows


def _caption(text: str, width: int, ink: tuple[int, int, int] = _INK) -> np.ndarray:
    strip = np.full((_LINE, width, 3), _PAPER, np.uint8)
    cv2.putText(strip, for_terminal(text), (1, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink, 1, cv2.LINE_AA)
    return strip


def _padded(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    below, right = height - picture.shape[0], width - picture.shape[1]
    return cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(_PAPER,) * 3)


def _tile_hw(picture: np.ndarray) -> tuple[int, int]:
    """Even sizes, which video needs."""
    height, width = picture.shape[:2]
    scale = min((_TILE_AREA / (height * width)) ** 0.5, _TILE_LONGEST / max(height, width))
    return 2 * max(1, round(height * scale / 2)), 2 * max(1, round(width * scale / 2))


def _tile(picture: np.ndarray, caption: str, size_hw: tuple[int, int]) -> np.ndarray:
    height, width = size_hw
    method = cv2.INTER_AREA if height < len(picture) else cv2.INTER_LINEAR
    small = cv2.resize(picture, (width, height), interpolation=method)
    width = max(width, _TILE_MIN_WIDTH) + _GAP
    return np.vstack([_caption(caption, width), _padded(small, height + _GAP, width)])


def _close_up(picture: np.ndarray, peak_xy: tuple[int, int] | None, size_hw: tuple[int, int]) -> np.ndarray:
    """A tile at twice the source's resolution; blank where there is no evidence to look at."""
    if peak_xy is None:
        return _tile(np.full((1, 1, 3), _PAPER, np.uint8), "", size_hw)
    half = np.array(size_hw) // 2
    top, left = np.clip(peak_xy[::-1] - half // 2, 0, picture.shape[:2] - half)
    return _tile(picture[top : top + half[0], left : left + half[1]], "close-up at {}, {}".format(*peak_xy), size_hw)


def panel(explanation: Explanation, note: str = "") -> np.ndarray:
    """The image and its overlay for each target, side by side under the verdict. Not for a fault."""
    result, picture = explanation.result, explanation.picture()
    size_hw = _tile_hw(picture)
    if explanation.paths.size:
        note = f"{note} {explanation.seen_share:.1%} seen in windows".strip()
    tiles = [_tile(picture, note, size_hw)]
    card = explanation.card
    tiles += [_tile(explanation.overlay(one.name), answer(card, result, one), size_hw) for one in card.targets]
    if ANOMALY in explanation.heat.keys() - result.outputs.keys():
        tiles.append(_tile(explanation.overlay(ANOMALY), f"anomaly score {result.anomaly:.2f}", size_hw))
    if len(picture) > _CLOSE_UP_FROM * size_hw[0]:
        tiles.append(_close_up(picture, explanation.peak_xy(), size_hw))
    row = np.hstack(tiles)
    reason = result.reason or ("its findings are allowed" if result.findings else "")
    title = ": ".join(filter(None, (Path(result.file).name, result.verdict, reason)))
    return np.vstack([_caption(title, row.shape[1], _VERDICT_INK.get(result.verdict, _INK)), row])


def sheet(panels: Sequence[np.ndarray]) -> np.ndarray:
    """Panels in a grid, in reading order."""
    height, width = np.max([one.shape[:2] for one in panels], axis=0).tolist()
    height, width = height + 2 * _GAP, width + 3 * _GAP
    across = max(1, _SHEET_WIDTH // width)
    cells = [_padded(one, height, width) for one in panels]
    rows = [np.hstack(cells[start : start + across]) for start in range(0, len(cells), across)]
    return np.vstack([_padded(row, height, rows[0].shape[1]) for row in rows])
