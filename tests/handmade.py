"""A model file built by hand, so that tests of the runtime and the line need no training.

It looks at brightness alone. Images around 160 are `ok` and those around 80 are `bad`, with `review` in
between, near 120. `level` is the mean pixel value. Nearly black or white images are unfamiliar.
"""

from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser

from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.card import Band, Card, Thresholds
from linelens.runtime.checks import usual_checks
from linelens.runtime.model_file import ANOMALY_SCALE, seal

SIZE_HW = (32, 48)
TARGETS = (Target("state", ("bad", "ok"), good=("ok",)), Target("level"))
GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
brightness (uint8[B, H, W, 1] image) => (float[B, 4] scores, float[B, 3, h, w] heat)
<float[1, 2] slope = {-0.2, 0.2}, float[2] offset = {24.0, -24.0}, float middle = {128.0}, float reach = {110.0},
 float[3, 1, 1, 1] weights = {-0.2, 0.2, 1.0}, float[3] biases = {24.0, -24.0, -128.0}>
{
    floats = Cast<to = 1>(image)
    level = ReduceMean<axes = [1, 2], keepdims = 0>(floats)
    logits = Gemm(level, slope, offset)
    chances = Softmax(logits)
    centred = Sub(level, middle)
    distance = Abs(centred)
    novelty = Div(distance, reach)
    scores = Concat<axis = 1>(chances, level, novelty)
    planes = Transpose<perm = [0, 3, 1, 2]>(floats)
    coarse = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(planes)
    heat = Conv(coarse, weights, biases)
}
"""


def write_model(path, size_hw=SIZE_HW, **changes):
    """Write the model to `path`. `changes` replace fields of its card."""
    fields = {
        "network": "handmade",
        "targets": TARGETS,
        "view": View(size_hw=size_hw, source_hw=size_hw),
        "thresholds": Thresholds(
            {"state": Band(0.1, 0.9)}, {"level": 5.0}, {"level": 2.0}, {"state": 8.0, "level": 64.0}
        ),
        "vitals": {"brightness": (70.0, 170.0), "sharpness": (0.0, 20.0)},
    }
    fields |= changes
    fields.setdefault("checks", usual_checks(fields["targets"], "scores", {"camera": 3}))
    Path(path).write_bytes(seal(onnx.parser.parse_model(GRAPH).SerializeToString(), Card(**fields)))
    return Path(path)


SPOT_TARGETS = (Target("state", ("ok", "pit"), good=("ok",)),)
SPOT_GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
spots (uint8[B, H, W, 1] image) => (float[B, 3] scores, float[B, 5] signals, float[B, 2, h, w] heat,
                                    float[B, h, w] anomaly_map)
<float[2, 1, 1, 1] weights = {0.0, -0.2}, float[2] biases = {0.0, 22.0}, float middle = {160.0}, float reach = {110.0},
 float glare = {50.0}, int64[1] one = {1}>
{
    floats = Cast<to = 1>(image)
    planes = Transpose<perm = [0, 3, 1, 2]>(floats)
    evidence = Conv(planes, weights, biases)
    heat = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(evidence)
    logits = ReduceMax<axes = [2, 3], keepdims = 0>(heat)
    chances = Softmax(logits)
    centred = Sub(planes, middle)
    level = ReduceMean<axes = [2, 3], keepdims = 0>(centred)
    distance = Abs(level)
    camera = Div(distance, reach)
    brightest = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(centred)
    raw = Div(brightest, glare)
    scaled = Mul(raw, scale)
    anomaly_map = Squeeze(scaled, one)
    anomaly = ReduceMax<axes = [2, 3], keepdims = 0>(scaled)
    novelty = Max(camera, anomaly)
    scores = Concat<axis = 1>(chances, novelty)
    signals = Concat<axis = 1>(scores, camera, anomaly)
}
"""


def with_scale(graph):
    """Serialised, with its `scale` under the name by which `adjust` finds it."""
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((), np.float32), ANOMALY_SCALE))
    next(node for node in model.graph.node if "scale" in node.input).input[1] = ANOMALY_SCALE
    return model.SerializeToString()


def write_spot_model(path, size_hw=(96, 128), **changes):
    """A model with findings, for images around 160: a mark darker than 110 is a `pit`, and one over 210 an anomaly."""
    fields = {
        "network": "handmade",
        "targets": SPOT_TARGETS,
        "view": View(size_hw=size_hw, source_hw=size_hw),
        "checks": usual_checks(SPOT_TARGETS, "signals", {"camera": 3, "anomaly": 4}),
        "thresholds": Thresholds({"state": Band(0.1, 0.9)}, heat={"state": 8.0}),
        "outline_findings": True,
    }
    Path(path).write_bytes(seal(with_scale(SPOT_GRAPH), Card(**fields | changes)))
    return Path(path)


def picture(level, size_hw=SIZE_HW, seed=0):
    """A slightly noisy uint8 image of that brightness."""
    return np.clip(np.random.default_rng(seed).normal(level, 3, size_hw), 0, 255).astype(np.uint8)
