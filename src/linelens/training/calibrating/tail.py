"""The end of a model file's graph: calibration, the camera check, and the rows that programs read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from linelens.core.targets import Target, score_slices
from linelens.runtime.model_file import ANOMALY_SCALE
from linelens.training.calibrating.camera import COORDINATES, Camera
from linelens.training.calibrating.thresholds import Calibration

SIGNALS = "signals"


def signal_columns(targets: Sequence[Target], *, unvisited: bool, anomaly: bool) -> dict[str, int]:
    """Where the checks' scores lie in `signals`. It starts as `scores` does: targets, novelty, unvisited places."""
    names = ["unvisited"] * unvisited + ["camera"] + ["anomaly"] * anomaly
    return {name: sum(target.width for target in targets) + 1 + place for place, name in enumerate(names)}


def finished(raw: onnx.ModelProto, targets: Sequence[Target], calibration: Calibration, camera: Camera) -> bytes:
    """The serialised graph."""
    model = onnx.ModelProto()
    model.CopyFrom(raw)
    graph, given = model.graph, {output.name: output for output in raw.graph.output}

    def constant(value: Any, dtype: type = np.float32, name: str = "") -> str:
        name = name or f"linelens.constant{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"linelens.node{len(graph.node)}"
        graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def axis(*numbers: int) -> str:
        return constant(numbers, np.int64)

    outputs = node("Gemm", "outputs", constant(np.diag(calibration.gain)), constant(calibration.offset))
    columns = []
    for target, span in zip(targets, score_slices(targets), strict=True):
        own = outputs if len(targets) == 1 else node("Slice", outputs, axis(span.start), axis(span.stop), axis(1))
        columns.append(node("Softmax", own, axis=1) if target.is_class else own)

    whitened, probes = (node("Gemm", "looks", *map(constant, layer)) for layer in (camera.whiten, camera.probes))
    distances = node("ReduceL2", node("Reshape", whitened, axis(0, -1, COORDINATES)), axis(2), keepdims=0)
    checks = [node("ReduceMax", node("Concat", distances, probes, axis=1), axis(1))]
    places = [given[name] for name in ("heat", "windows") if name in given]
    if "raw_anomaly" in given:
        scale = constant(calibration.anomaly_scale, name=ANOMALY_SCALE)
        checks.append(node("Mul", "raw_anomaly", scale))
        node("Mul", "raw_anomaly_map", scale, name="anomaly_map")
        places.append(helper.make_value_info("anomaly_map", given["raw_anomaly_map"].type))
    # A program that knows only `scores` must stop whatever any check stops.
    columns += [node("Max", *checks), *(["unvisited"] if "unvisited" in given else [])]
    node("Concat", *columns, name="scores", axis=1)
    node("Concat", *columns, *checks, name=SIGNALS, axis=1)

    width = len(calibration.gain) + 1 + ("unvisited" in given)
    batch = given["outputs"].type.tensor_type.shape.dim[0].dim_param or None
    rows = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [batch, count])
        for name, count in (("scores", width), (SIGNALS, width + len(checks)))
    ]
    del graph.output[:]
    graph.output.extend([*rows, *places])
    return model.SerializeToString()
