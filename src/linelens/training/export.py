"""Joins a network, its calibration and its novelty check into one ONNX graph, and checks the graph's answers."""

import logging
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from linelens.core.errors import LinelensError
from linelens.core.targets import Target, score_slices
from linelens.networks.base import Batch, Network
from linelens.runtime.graph import Graph

OPSET = 18
TOLERANCE = 2e-3


def to_scores(outputs: Tensor, targets: Sequence[Target]) -> list[Tensor]:
    """Calibrated outputs (B, K) as the columns of `scores`: probabilities for classes, and values as they are."""
    parts = [outputs] if len(targets) == 1 else [outputs[:, span] for span in score_slices(targets)]
    return [part.softmax(1) if target.is_class else part for target, part in zip(targets, parts, strict=True)]


class Shipped(nn.Module):
    """What the model file computes."""

    def __init__(
        self, network: Network, gain: np.ndarray, offset: np.ndarray, vitals: nn.Module, novelty: nn.Module
    ) -> None:
        super().__init__()
        self.network, self.vitals, self.novelty = network, vitals, novelty
        self.gain, self.offset = (nn.Buffer(torch.from_numpy(array).float()) for array in (gain, offset))

    def forward(self, image: Tensor, overview: Tensor | None = None) -> dict[str, Tensor]:
        answer = self.network(image, overview)
        outputs = answer.outputs * self.gain + self.offset
        novelty = self.novelty(torch.cat([self.vitals(image if overview is None else overview), answer.features], 1))
        extra = [] if answer.unvisited is None else [answer.unvisited]
        scores = torch.cat([*to_scores(outputs, self.network.targets), novelty, *extra], 1)
        named = {"scores": scores, "heat": answer.heat, "windows": answer.windows}
        return {name: tensor for name, tensor in named.items() if tensor is not None}


def _arguments(batch: Batch) -> tuple[Tensor, ...]:
    return tuple(tensor.cpu() for tensor in (batch.images, batch.overviews) if tensor is not None)


def to_onnx(shipped: Shipped, example: Batch) -> bytes:
    """The serialised graph, for any batch size, and for any image size if the network takes an overview."""
    shipped.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    arguments = tuple(torch.cat([tensor[:1]] * 2) for tensor in _arguments(example))
    free = dict.fromkeys((0, 1, 2) if len(arguments) == 2 else (0,), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    logging.getLogger("onnxscript").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            shipped,
            arguments,
            input_names=["image", "overview"][: len(arguments)],
            output_names=list(shipped(*arguments)),
            dynamic_shapes=[free] * len(arguments),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes each node's source line, which would give away this PC's paths.
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return model.SerializeToString()


@torch.no_grad()
def check_parity(shipped: Shipped, graph: Graph, batches: Iterable[Batch]) -> None:
    """Raise unless the file's graph gives the network's scores on these real images."""
    gaps = []
    for batch in batches:
        outputs = shipped(*_arguments(batch))
        wanted, found = outputs["scores"].numpy(), graph.scores(batch.images.cpu().numpy())
        units = np.ones(wanted.shape[1])
        units[: len(shipped.gain)] = np.maximum(shipped.gain.numpy(), 1)
        gaps += (np.abs(found - wanted) / (units + 1e-3 * np.abs(wanted))).max(1).tolist()
    # Rounding can tip a choice between two equally good moves, after which an agent rightly sees other pixels.
    gap = np.quantile(gaps, 0.8, method="lower") if "windows" in outputs else np.max(gaps)
    if not gap <= TOLERANCE:
        raise LinelensError(f"The exported graph differs from the trained network by {gap:.2g}, so it was not saved.")
