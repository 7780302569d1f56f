"""The peers that linelens is timed against, each in its best runtime.

Needs `pip install openvino`, then `pip uninstall openvino-telemetry`.
"""

import importlib.util
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import side_by_side

import linelens  # noqa: F401  (turns ONNX Runtime's telemetry off)

Call = Callable[[np.ndarray], object]


def export_peer(timm_name: str, size_hw: tuple[int, int], channels: int, batch: int = 1) -> Path:
    """An ONNX file of the untrained network, with a fixed input (batch, channels, H, W). Weights don't affect speed."""
    path = Path(
        tempfile.gettempdir(), "linelens-peers", "{}-{}x{}x{}x{}.onnx".format(timm_name, batch, channels, *size_hw)
    )
    if not path.exists():
        import timm
        import torch

        path.parent.mkdir(exist_ok=True)
        network = timm.create_model(timm_name, in_chans=channels, num_classes=2).eval()
        example = (torch.zeros(batch, channels, *size_hw),)
        torch.onnx.export(network, example, path, input_names=["image"], external_data=False, verbose=False)
    return path


def _onnxruntime(path: Path) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, {"image": batch})[0]


def _openvino(path: Path, **config: str) -> Call:
    if importlib.util.find_spec("openvino_telemetry"):
        raise SystemExit("OpenVINO would send telemetry. First run: pip uninstall openvino-telemetry")
    import openvino

    config |= {"INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}
    request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
    return lambda batch: request.infer(batch, share_inputs=True, share_outputs=True)[0]


RUNTIMES: dict[str, Callable[[Path], Call]] = {
    "ONNX Runtime": _onnxruntime,
    "OpenVINO, float32": lambda path: _openvino(path, INFERENCE_PRECISION_HINT="f32"),
    "OpenVINO, its default precision": _openvino,  # bfloat16, where the CPU has it
}


def peer_calls(
    timm_name: str, size_hw: tuple[int, int], channels: int, batch: int = 1
) -> dict[str, Callable[[], object]]:
    """The bare network call on one thread, by runtime."""
    path = export_peer(timm_name, size_hw, channels, batch)
    pixels = np.random.default_rng(0).random((batch, channels, *size_hw), np.float32)
    return {name: lambda call=open_with(path): call(pixels) for name, open_with in RUNTIMES.items()}  # noqa: B008


def _calls_of(name: str, build: Callable[[], Any], side: int) -> dict[str, Callable[[], object]]:
    """An untrained network's call on one colour image, by runtime."""
    import torch

    pixels = np.random.default_rng(0).random((1, 3, side, side), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path, example = Path(folder, "peer.onnx"), (torch.from_numpy(pixels),)
        torch.onnx.export(build().eval(), example, path, input_names=["image"], external_data=False, verbose=False)
        return {f"{name}, {runtime}": partial(open_with(path), pixels) for runtime, open_with in RUNTIMES.items()}


def patchcore_calls(good_images: int) -> dict[str, Callable[[], object]]:
    from peer_networks import PatchCore

    return _calls_of("PatchCore", partial(PatchCore, remembered=round(good_images * 32 * 32 / 100)), 256)


def detector_calls() -> dict[str, Callable[[], object]]:
    from peer_networks import NanoDetector

    return _calls_of("nano detector", NanoDetector, 640)


def best_runtime(timm_name: str, size_hw: tuple[int, int], channels: int) -> tuple[str, Callable[[], Call]]:
    """The fastest runtime's name, and a function that opens the network in it, once for each thread."""
    times = side_by_side(peer_calls(timm_name, size_hw, channels), 1.0)
    name = min(times, key=times.__getitem__)
    return name, lambda: RUNTIMES[name](export_peer(timm_name, size_hw, channels))
