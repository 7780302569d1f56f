"""Draws heat maps, agents' paths and boxes, in place, on RGB uint8 pictures."""

from collections.abc import Sequence

import numpy as np

from linelens.core.text import for_terminal
from linelens.frames.opencv import opencv

cv2 = opencv()
_PLAIN, _MARKED, _FINDING, _LABELLED = (40, 200, 255), (255, 60, 40), (255, 215, 0), (0, 230, 90)
_LEAST_SIDE_FOR_NAMES, _MOST_NAMES = 160, 12
_LEVELS = np.linspace(-1, 1, 255)
_STOPS = (-1, -0.01, 0.01, 0.5, 1)
_STOP_COLOURS = np.array([(30, 80, 255), (80, 220, 255), (255, 235, 60), (255, 150, 0), (235, 20, 20)])
_PALETTE = np.stack([np.interp(_LEVELS, _STOPS, channel) for channel in _STOP_COLOURS.T], axis=1).astype(np.uint8)
_FULL_OPACITY = 0.5


def draw_heat(picture: np.ndarray, heat: np.ndarray) -> None:
    """Stretch `heat` (h, w) over the picture: red at 1, blue at -1, and clear at 0."""
    level = cv2.resize(heat, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR).clip(-1, 1)
    opacity = np.abs(level) * np.float32(_FULL_OPACITY)
    colours = _PALETTE.take((level * 127 + 127.5).astype(np.uint8), axis=0)
    picture[:] = cv2.blendLinear(colours, picture, opacity, 1 - opacity)


def _stroke(picture: np.ndarray) -> int:
    return max(1, round((picture.shape[0] * picture.shape[1]) ** 0.5 / 300))


def _draw_boxes(picture: np.ndarray, boxes_xyxy: np.ndarray, colour: tuple[int, int, int]) -> None:
    for left, top, right, bottom in boxes_xyxy.round().astype(int).tolist():
        cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), colour, _stroke(picture))


def draw_paths(picture: np.ndarray, windows_xyxy: np.ndarray, marked: np.ndarray) -> None:
    """Draw each agent's windows (agents, steps, 4), joined from a dot at its start; the `marked` ones in red."""
    stroke = _stroke(picture)
    for centres in ((windows_xyxy[..., :2] + windows_xyxy[..., 2:]) / 2).round().astype(np.int32):
        cv2.polylines(picture, [centres], False, _PLAIN, stroke, cv2.LINE_AA)
        cv2.circle(picture, centres[0].tolist(), 2 * stroke, _PLAIN, cv2.FILLED, cv2.LINE_AA)
    _draw_boxes(picture, windows_xyxy[~marked], _PLAIN)
    _draw_boxes(picture, windows_xyxy[marked], _MARKED)


def draw_findings(picture: np.ndarray, boxes_xyxy: np.ndarray, names: Sequence[str]) -> None:
    """Frame each box in yellow, a little outside it, and name it where that hides no other finding."""
    framed = boxes_xyxy + 2 * _stroke(picture) * np.array([-1, -1, 1, 1])
    height, width = picture.shape[:2]
    _draw_boxes(picture, framed.clip(0, (width, height) * 2), _FINDING)
    if min(height, width) < _LEAST_SIDE_FOR_NAMES:
        return
    size = max(0.4, (height * width) ** 0.5 / 900)
    taken = framed
    for own, name in enumerate(map(for_terminal, names[:_MOST_NAMES])):
        left, top, _, bottom = framed[own].tolist()
        (across, up), below = cv2.getTextSize(name, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
        tall = up + below + 2
        x, y = max(0, min(left, width - across - 4)), top - tall if top >= tall else min(bottom, height - tall)
        hidden = ((taken[:, :2] < (x + across + 4, y + tall)) & (taken[:, 2:] > (x, y))).all(axis=1)
        if np.delete(hidden, own).any():
            continue
        taken = np.vstack([taken, (x, y, x + across + 4, y + tall)])
        picture[y : y + tall, x : x + across + 4] = _FINDING
        cv2.putText(picture, name, (x + 2, y + up), cv2.FONT_HERSHEY_SIMPLEX, size, (0, 0, 0), 1, cv2.LINE_AA)


def draw_marks(picture: np.ndarray, marked: np.ndarray) -> None:
    """Outline in green the places (H, W) that a label marks, a little outside them."""
    grown = cv2.dilate(marked.astype(np.uint8), None, iterations=4 * _stroke(picture))
    outlines = cv2.findContours(grown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(picture, outlines, -1, _LABELLED, _stroke(picture) + 1)
