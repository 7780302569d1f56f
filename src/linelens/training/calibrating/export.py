"""Exports a network as an ONNX graph whose outputs are not yet calibrated, and runs that graph."""

import logging
import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from linelens.frames.resize import reduce
from linelens.networks.base import Network
from linelens.networks.exposure import Exposure
from linelens.training.fitting.candidate import Candidate
from linelens.training.planning.ignored import BLANK, ignored_at

OPSET = 18
_RENAMED = {"anomaly": "raw_anomaly", "anomaly_map": "raw_anomaly_map", "features": "looks"}


class _Exported(nn.Module):
    """A network, with what the camera check reads, behind the blanking of `--ignore`."""

    def __init__(self, network: Network, inputs: list[np.ndarray], ignored: bytes, *, any_size: bool) -> None:
        super().__init__()
        height, width, channels = inputs[-1].shape
        self.network, self.exposure = network, Exposure(channels, (height, width), any_size=any_size)
        self.blanks = [torch.from_numpy(ignored_at(ignored, one.shape)) for one in inputs] if ignored else []

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        if self.blanks:
            inputs = tuple(
                one.float().masked_fill(blank, BLANK) for one, blank in zip(inputs, self.blanks, strict=True)
            )
        answer = self.network(*inputs)
        answer = answer._replace(features=torch.cat([self.exposure(inputs[-1]), answer.features], 1), opinions=None)
        return {_RENAMED.get(name, name): tensor for name, tensor in answer._asdict().items() if tensor is not None}


class RawGraph:
    """For any batch size, and for any image size where the candidate's view has none."""

    def __init__(self, candidate: Candidate, network: Network) -> None:
        view, self.factor = candidate.view, network.overview_factor
        image = np.zeros((*candidate.size_hw, view.channels), view.input_dtype)
        inputs = [image, reduce(image, self.factor)] if self.factor else [image]
        any_size = view.size_hw is None and not candidate.plan.ignored
        module = _Exported(network, inputs, candidate.plan.ignored, any_size=any_size)
        self.exposure_width = module.exposure.width
        self.model = _to_onnx(module, tuple(torch.from_numpy(np.stack([one, one])) for one in inputs), any_size)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        needed = onnx.utils.Extractor(self.model).extract_model([one.name for one in self.model.graph.input], ["looks"])
        self._session = onnxruntime.InferenceSession(needed.SerializeToString(), options)

    def looks(self, image: np.ndarray, overview: np.ndarray | None = None) -> np.ndarray:
        """(F,): the measures of exposure, then the network's features, for one prepared image."""
        feed = {"image": image[None]} | ({} if overview is None else {"overview": overview[None]})
        return self._session.run(["looks"], feed)[0][0]


def _to_onnx(module: nn.Module, arguments: tuple[Tensor, ...], any_size: bool) -> onnx.ModelProto:
    module.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    free = dict.fromkeys((0, 1, 2) if any_size else (0,), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    logging.getLogger("onnxscript").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            arguments,
            input_names=["image", "overview"][: len(arguments)],
            output_names=list(module(*arguments)),
            dynamic_shapes=((free,) * len(arguments),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes each node's source line, which would give away this PC's paths.
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return model
