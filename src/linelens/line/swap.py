"""The models of one product and camera: the live one, its shadow, and the one before."""

import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from linelens.core.errors import LinelensError, ModelFileError, SettingsError
from linelens.core.files import replacing
from linelens.line.background import log
from linelens.line.history.store import History
from linelens.line.inspection import Shot
from linelens.line.judging import judge_shots
from linelens.runtime import model_file
from linelens.runtime.model import Model

_RECENT_FRAMES = 5
_Kept = tuple[str, str] | None
"""A model's checksum and name."""


class NeedsConfirmation(LinelensError):
    """A change of model looks wrong. The message is the question, and `force` answers yes."""


class Feed(NamedTuple):
    """How a camera's source was opened, which holds for all its models."""

    is_grey: bool = False
    is_raw: bool | None = None
    """Whether it passes Bayer frames on as they are; None if it passes everything on as it is."""

    def check(self, model: Model) -> None:
        if self.is_grey and not model.grey:
            raise ModelFileError(
                f"{model.name} needs colour, and the camera is read in grey. Restart the monitor with it."
            )
        if self.is_raw not in (None, bool(model.card.view.bayer)):
            raise ModelFileError(
                f"{model.name} and another model of this camera differ in whether they take raw Bayer frames. "
                "Set `bayer` for the camera, or train them alike."
            )


class _State(msgspec.Struct):
    """As the history keeps it."""

    configured: tuple[str, str]
    """The checksums of the live and shadow models that the monitor was started with."""
    model: _Kept
    shadow: _Kept = None
    previous: _Kept = None


class ModelSlot:
    """A change takes effect between two batches. It outlasts restarts, until the settings name another file.

    Each method that changes a model raises LinelensError or OSError, and then changes nothing.
    """

    def __init__(
        self, model: Model, shadow: Model | None, history: History, *, where: str, feed: Feed, serves_plc: bool
    ) -> None:
        self.model, self.shadow, self.where = model, shadow, where
        self.previous: Model | None = None
        self.recent: deque[Shot] = deque(maxlen=_RECENT_FRAMES)
        """Frames that the live model could judge."""
        self._first, self._history, self._feed, self._serves_plc = model, history, feed, serves_plc
        self._configured = {each.checksum: each for each in (model, shadow) if each}
        self._checksums = model.checksum, shadow.checksum if shadow else ""
        self._note, self._lock = f"models of {where}", threading.Lock()
        for each in self._configured.values():
            feed.check(each)
        if shadow and not self._path(shadow.checksum).exists():  # once promoted, it may leave the settings
            self._keep_file(shadow, model_file.read_bytes(Path(shadow.name)))
        self._restore()
        self.model.warm_up()
        history.log_model("", "start", self.model, where)

    def swap(self, data: bytes, name: str, who: str = "", *, force: bool = False) -> Model:
        """Make the model in `data` the live one."""
        model = self._open(data, name)
        with self._lock:
            self._admit(model, force=force)
            self._keep_file(model, data)
            return self._go_live(model, self.shadow, who, "swap")

    def set_shadow(self, data: bytes | None, name: str, who: str = "") -> Model | None:
        """Start a shadow model or, without `data`, stop it."""
        shadow = None if data is None else self._open(data, name)
        with self._lock:
            if shadow and data:
                self._feed.check(shadow)
                self._keep_file(shadow, data)
            self._set(self.model, shadow, self.previous)
        if shadow:
            self._history.log_model(who, "shadow", shadow, self.where)
        else:
            self._history.log(who, "shadow", f"{self.where}: none" if self.where else "none")
        return shadow

    def promote(self, who: str = "", *, force: bool = False) -> Model:
        """Make the shadow the live model."""
        with self._lock:
            if self.shadow is None:
                raise SettingsError("There is no shadow model to promote.")
            self._admit(self.shadow, force=force)
            return self._go_live(self.shadow, None, who, "promote")

    def go_back(self, who: str = "") -> Model:
        """Return to the model that was live before the last change."""
        with self._lock:
            if self.previous is None:
                raise SettingsError("There is no earlier model to go back to.")
            self._admit(self.previous, force=True)
            return self._go_live(self.previous, self.shadow, who, "go back")

    def _go_live(self, model: Model, shadow: Model | None, who: str, action: str) -> Model:
        model.warm_up()
        self._set(model, shadow, self.previous if model.checksum == self.model.checksum else self.model)
        self._history.log_model(who, action, model, self.where)
        log.info("Now judging%s with %s.", f" {self.where}" if self.where else "", model.name)
        return model

    def _set(self, model: Model, shadow: Model | None, previous: Model | None) -> None:
        kept = [(each.checksum, each.name) if each else None for each in (model, shadow, previous)]
        self._history.set_note(self._note, msgspec.json.encode(_State(self._checksums, *kept)).decode())
        self.model, self.shadow, self.previous = model, shadow, previous

    def _admit(self, model: Model, *, force: bool) -> None:
        self._feed.check(model)
        old, new = ([(target.name, target.classes) for target in each.card.targets] for each in (self._first, model))
        if self._serves_plc and old != new:
            raise ModelFileError(
                f"{model.name} has other targets or classes, which would change the meaning of the PLC's values. "
                "Update the PLC, then restart the monitor with it."
            )
        if force:
            return
        doubts = [f"is marked unfit: {model.card.unfit.rstrip('.')}"] if model.card.unfit else []
        results = judge_shots(model, list(self.recent))
        if faults := [result.reason for result in results if result.verdict == "fault"]:
            doubts.append(f"cannot judge {len(faults)} of the last {len(results)} frames: {faults[0]}")
        if doubts:
            raise NeedsConfirmation(f"{model.name} {'. It also '.join(doubts)}. Use it all the same?")

    def _restore(self) -> None:
        if not (state := self._stored_state()):
            return
        if state.configured[0] == self._checksums[0]:
            self.model = self._reopen(state.model) or self.model
            with suppress(ModelFileError):  # the line does not depend on these
                self.previous = self._reopen(state.previous)
                if state.configured[1] == self._checksums[1]:
                    self.shadow = self._reopen(state.shadow)
            if self.model is not self._first:
                self._admit(self.model, force=True)
                log.info("Running %s, which was swapped in for %s.", self.model.name, self._first.name)
        self._set(self.model, self.shadow, self.previous)

    def _stored_state(self) -> _State | None:
        if text := self._history.note(self._note):
            return msgspec.json.decode(text, type=_State)
        if not self.where and (text := self._history.note("swap")):  # as history format 1 has it
            first, checksum, name = text.split(" ", 2)
            return _State((first, ""), (checksum, name), previous=(first, self._first.name))
        return None

    def _reopen(self, kept: _Kept) -> Model | None:
        if kept is None:
            return None
        checksum, name = kept
        return self._configured.get(checksum) or self._open(model_file.read_bytes(self._path(checksum)), name)

    def _open(self, data: bytes, name: str) -> Model:
        first = self._first
        return Model(data, name, threads=first.threads, bit_depth=first.bit_depth, bayer=first.bayer)

    def _keep_file(self, model: Model, data: bytes) -> None:
        path = self._path(model.checksum)
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(data)

    def _path(self, checksum: str) -> Path:
        return self._history.folder / "models" / f"{checksum}.onnx"
