"""Replaces the running model, between two batches."""

import threading
from pathlib import Path

from linelens.core.errors import ModelFileError
from linelens.core.files import replacing
from linelens.line.background import log
from linelens.line.config import Config
from linelens.line.history.store import History
from linelens.runtime import model_file
from linelens.runtime.model import Model


class ModelSlot:
    """Holds the running model. A swap outlasts restarts for as long as the monitor starts with the same file."""

    def __init__(self, model: Model, history: History, config: Config) -> None:
        self.model, self._first, self._history, self._config = model, model, history, config
        self._lock = threading.Lock()
        started_with, _, swap = history.note("swap", "").partition(" ")
        if started_with == model.checksum:
            checksum, _, name = swap.partition(" ")
            if checksum != model.checksum:
                self.model = self._load(model_file.read_bytes(self._path(checksum)), name)
                log.info("Running %s, which was swapped in for %s.", name, model.name)
        elif started_with:
            history.set_note("swap", "")

    def swap(self, data: bytes, name: str) -> Model:
        """Raises ModelFileError, OSError or StorageError, and then the old model stays."""
        with self._lock:
            model = self._load(data, name)
            path = self._path(model.checksum)
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as partial:
                partial.write_bytes(data)
            self._history.set_note("swap", f"{self._first.checksum} {model.checksum} {name}")
            self.model = model
        log.info("Swapped the model for %s.", name)
        return model

    def _path(self, checksum: str) -> Path:
        return self._history.folder / "models" / f"{checksum}.onnx"

    def _load(self, data: bytes, name: str) -> Model:
        first = self._first
        model = Model(data, name, threads=first.threads, bit_depth=first.bit_depth)
        if self._config.source.address and model.grey != first.grey:
            raise ModelFileError(f"{name} changes between grey and colour. Restart the monitor with it instead.")
        old, new = ([(target.name, target.classes) for target in each.card.targets] for each in (first, model))
        if self._config.has_plc and old != new:
            raise ModelFileError(
                f"{name} has other targets or classes, which would change the meaning of the PLC's values. "
                "Update the PLC, then restart the monitor with it."
            )
        return model
