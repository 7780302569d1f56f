"""Runs a model file's graph in ONNX Runtime."""

import os
import threading
import timeit
from typing import Any

import numpy as np
import onnxruntime

from linelens.core.errors import ModelFileError, SettingsError
from linelens.frames.resize import reduce
from linelens.runtime.model_file import CARD_KEY, parse_card

_CUDA = "CUDAExecutionProvider"
_MOST_THREADS = 4
_WORTH_THREADS_S = 0.008
"""A thread that has slept may wake on its caller's core, and slow a shorter run for longer than it helps."""
_RUNS_BEFORE_SPREADING = 3
"""A program that judges only an image or two should not pay for a second session."""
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


def _session(data: bytes, name: str, device: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Threads spin between the layers of one image, which is what makes them fast, but not between images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A graph may name other files that hold its weights. No file can be found under this folder.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    providers = _providers(device)
    try:
        session = onnxruntime.InferenceSession(data, options, providers=providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise ModelFileError(f"ONNX Runtime cannot load {name}: {error}") from error
    if device != "cpu" and _CUDA not in session.get_providers():
        raise SettingsError(f"--device {device} is not present: ONNX Runtime could not start CUDA.")
    return session


class Graph:
    """A single-threaded session, since networks scale better over images than within one.

    A slow network gets a second session, of up to `threads` threads, for single images that someone waits for.
    """

    def __init__(self, data: bytes, name: str, device: str = "cpu", threads: int = 1) -> None:
        self._session = _session(data, name, device, 1)
        self._threads = min(threads, _MOST_THREADS) if device == "cpu" else 1
        self._unopened = (data, name) if self._threads > 1 else None
        self._threaded: onnxruntime.InferenceSession | None = None
        self._urgent_runs = 0
        self._turn = threading.RLock()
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

    def run_urgently(self, images: np.ndarray) -> list[np.ndarray]:
        """`run` on several threads, if that helps and no other caller has them. The answer is the same."""
        if (self._threaded or self._unopened) and self._turn.acquire(blocking=False):
            try:
                self._urgent_runs += 1
                if self._urgent_runs > _RUNS_BEFORE_SPREADING:
                    self.spread(images[:1])
                if self._threaded:
                    return self._threaded.run(self._outputs, self._feed(images))
            finally:
                self._turn.release()
        return self.run(images)

    def spread(self, images: np.ndarray) -> None:
        """Open the second session, if the network is slow on such images and threads change no bit of its answer."""
        with self._turn:
            if not self._unopened:
                return
            (data, name), self._unopened = self._unopened, None
            probe = np.random.default_rng(0).integers(256, size=images.shape, dtype=np.uint8).astype(images.dtype)
            if min(timeit.repeat(lambda: self.run(probe), number=1, repeat=2)) > _WORTH_THREADS_S:
                threaded = _session(data, name, "cpu", self._threads)
                if all(map(np.array_equal, threaded.run(self._outputs, self._feed(probe)), self.run(probe))):
                    self._threaded = threaded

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
