"""Labelled images for the spot model of handmade.py, and that model as if it had seen good parts only."""

import zlib
from pathlib import Path

import cv2
from handmade import picture, with_scale

from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.card import Card
from linelens.runtime.checks import usual_checks
from linelens.runtime.model_file import seal

SIZE_HW = (96, 128)
GOOD_ONLY_GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
glare (uint8[B, H, W, 1] image) => (float[B, 2] scores, float[B, 3] signals, float[B, h, w] anomaly_map)
<float middle = {160.0}, float glare = {50.0}, int64[1] one = {1}>
{
    floats = Cast<to = 1>(image)
    planes = Transpose<perm = [0, 3, 1, 2]>(floats)
    centred = Sub(planes, middle)
    brightest = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(centred)
    raw = Div(brightest, glare)
    scaled = Mul(raw, scale)
    anomaly_map = Squeeze(scaled, one)
    anomaly = ReduceMax<axes = [2, 3], keepdims = 0>(scaled)
    chances = Softmax(anomaly)
    scores = Concat<axis = 1>(chances, anomaly)
    signals = Concat<axis = 1>(scores, anomaly)
}
"""


def write_good_only_model(path, **changes):
    """Its one class is `ok`, and a mark over 210 is an anomaly."""
    targets = (Target("label", ("ok",), good=("ok",)),)
    fields = {"network": "handmade", "targets": targets, "view": View(size_hw=SIZE_HW, source_hw=SIZE_HW)}
    fields["checks"] = usual_checks(targets, "signals", {"anomaly": 2})
    Path(path).write_bytes(seal(with_scale(GOOD_ONLY_GRAPH), Card(**fields | changes)))
    return Path(path)


def spotted(level, seed=0, boxes_xyxy=((40, 32, 48, 40),)):
    """A good image with marks of that brightness."""
    pixels = picture(160, SIZE_HW, seed)
    for left, top, right, bottom in boxes_xyxy:
        pixels[top:bottom, left:right] = level
    return pixels


def spot_folders(folder, **levels):
    """A folder for each class, with an image for each brightness of the mark."""
    for name, own in levels.items():
        (folder / name).mkdir(parents=True)
        for number, level in enumerate(own):
            seed = zlib.crc32(f"{folder.name}/{name}/{number}".encode())
            cv2.imwrite(str(folder / name / f"{number}.png"), spotted(level, seed))
    return folder
