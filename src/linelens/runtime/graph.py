"""Runs a model file's graph in ONNX Runtime."""

import os

import numpy as np
import onnxruntime

from linelens.core.errors import ModelFileError
from linelens.runtime.model_file import CARD_KEY, parse_card


class Graph:
    """One single-threaded session. Small networks scale better over images than within one."""

    def __init__(self, data: bytes, name: str, device: str = "cpu") -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        try:
            self._session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise ModelFileError(f"ONNX Runtime cannot load {name}: {error}") from error
        self.card = parse_card(self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY, ""), name)

    def scores(self, images: np.ndarray) -> np.ndarray:
        """Score prepared images (B, H, W, C) as float32 (B, S)."""
        return self._session.run(["scores"], {"image": images})[0]

    def details(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """Every output for one prepared image (H, W, C), without the batch axis.

        `scores` (S,). `heat` (K, h, w): signed evidence for each target column, spread evenly over the image.
        From agents and scouts, `windows` (agents, steps, 5): x, y, width and height in the pixels of the
        prepared image, then that agent's own probability of a defect after that step. Agents have no `heat`.
        """
        names = [output.name for output in self._session.get_outputs()]
        answers = self._session.run(names, {"image": image[None]})
        return {name: answer[0] for name, answer in zip(names, answers, strict=True)}
