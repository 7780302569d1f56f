"""Runs a model file's graph in ONNX Runtime."""

import os
from typing import Any

import numpy as np
import onnxruntime

from linelens.core.errors import ModelFileError, SettingsError
from linelens.frames.resize import reduce
from linelens.runtime.model_file import CARD_KEY, parse_card

_CUDA = "CUDAExecutionProvider"
PLACES = ("heat", "anomaly_map", "windows")
"""The outputs that say where. A graph has some of them."""

onnxruntime.disable_telemetry_events()  # Windows builds ignore the environment variable


def _providers(device: str) -> list[Any]:
    kind, _, number = device.partition(":")
    if device == "cpu":
        return ["CPUExecutionProvider"]
    if kind != "cuda" or not (number or "0").isdecimal():
        raise SettingsError(f"--device {device!r} is not cpu, cuda or cuda:N.")
    if _CUDA not in onnxruntime.get_available_providers():
        raise SettingsError(f"--device {device} is not present: install onnxruntime-gpu in place of onnxruntime.")
    # TF32 would round differently from the CPU, on which the thresholds were set.
    return [(_CUDA, {"device_id": int(number or 0), "use_tf32": 0})]


class Graph:
    """One single-threaded session. Small networks scale better over images than within one."""

    def __init__(self, data: bytes, name: str, device: str = "cpu") -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # A graph may name other files that hold its weights. No file can be found under this folder.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        providers = _providers(device)
        try:
            self._session = onnxruntime.InferenceSession(data, options, providers=providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise ModelFileError(f"ONNX Runtime cannot load {name}: {error}") from error
        if device != "cpu" and _CUDA not in self._session.get_providers():
            raise SettingsError(f"--device {device} is not present: ONNX Runtime could not start CUDA.")
        self.card = parse_card(self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY, ""), name)
        outputs = [output.name for output in self._session.get_outputs()]
        read = {check.output for check in self.card.checks}
        if len(read) != 1 or not read.issubset(outputs):
            raise ModelFileError(f"The checks of {name} do not all read one output of its graph.")
        self.places = [output for output in PLACES if output in outputs]
        self._outputs = [*read, *self.places]

    def _feed(self, images: np.ndarray) -> dict[str, np.ndarray]:
        if not self.card.overview_factor:
            return {"image": images}
        return {"image": images, "overview": np.stack([reduce(image, self.card.overview_factor) for image in images])}

    def run(self, images: np.ndarray) -> list[np.ndarray]:
        """For prepared images (B, H, W, C): the rows (B, S) that the checks read, then each of `places`."""
        return self._session.run(self._outputs, self._feed(images))

    def scores(self, images: np.ndarray) -> np.ndarray:
        return self.run(images)[0]

    def details(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs for one prepared image (H, W, C), without the batch axis.

        `scores` (S,). `heat` (K, h, w): signed evidence for each target column, spread evenly over the image.
        `anomaly_map` (h, w): above 1 where the image is unlike the good parts.
        Agents and scouts give `windows` (agents, steps, 5) instead of heat: x, y, width and height in the pixels of the
        prepared image, then that agent's own probability of a defect after that step.
        """
        answers = self.run(image[None])
        return {name: answer[0] for name, answer in zip(["scores", *self.places], answers, strict=True)}
