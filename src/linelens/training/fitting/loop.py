"""The one training loop, for every family."""

import copy
import math
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.networks.base import Batch, Network
from linelens.training.fitting.answers import predict
from linelens.training.fitting.checkpoints import load_checkpoint, save_checkpoint
from linelens.training.fitting.devices import mixed_precision, reuse_memory
from linelens.training.fitting.examples import Examples, epoch_order
from linelens.training.fitting.objective import MixedLoss, fitness
from linelens.training.fitting.replay import Replay
from linelens.training.fitting.schedule import Schedule
from linelens.training.progress import progress_bar
from linelens.training.settings import Settings

STEPS_BETWEEN_CHECKS = 100
SAVE_EVERY_S = 10
HOPELESS = 0.6
"""An image whose loss, capped at 1, stays above this is likely mislabelled, and is not shown more often."""
CLEARLY_BETTER = 0.005
"""An earlier state replaces the last only if its validation score is higher by this, and by 4 images' worth."""


@dataclass
class Lesson:
    """What one fit is to do."""

    examples: Examples
    rows: np.ndarray
    settings: Settings
    steps: int
    augment: Callable[[Batch], Batch]
    validation: np.ndarray | None = None
    """Rows that are watched."""
    keeps_best: bool = True
    """Whether they also choose the state to keep."""
    emphasis: np.ndarray | None = None
    """For each of `rows`, how much more often it is shown."""
    seconds: float | None = None
    title: str = ""
    checkpoint: Path | None = None
    stop: threading.Event = field(default_factory=threading.Event)


@dataclass
class Record:
    """How a fit went."""

    step: int = 0
    total: int = 0
    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] = field(default_factory=dict)


def _optimiser(network: Network, settings: Settings, rate: Tensor) -> torch.optim.Optimizer:
    if settings.optimiser == "sgd":
        return torch.optim.SGD(network.parameters(), rate, momentum=0.9, fused=True)
    decay = 0.05 if settings.optimiser == "adamw" else 0.0
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, rate, fused=True, capturable=rate.is_cuda)


class _Fit:
    def __init__(self, network: Network, lesson: Lesson) -> None:
        settings = lesson.settings
        assert settings.batch_size and settings.learning_rate and settings.balance != "pso"
        self.network, self.lesson, self.top_rate = network, lesson, settings.learning_rate
        device = lesson.examples.device
        self.batch_size = min(settings.batch_size, len(lesson.rows))
        self.epoch_steps = len(lesson.rows) // self.batch_size
        self.objective = MixedLoss(network.targets, float(settings.balance), settings.value_loss or "squared")
        self.rate = torch.zeros((), device=device)
        self.optimiser = _optimiser(network, settings, self.rate)
        self.precision = mixed_precision(network, device)
        self.replay = Replay(self._learn, device) if device.type == "cuda" and network.recordable else None
        self.record = Record(total=lesson.steps)
        self.difficulty = torch.zeros(len(lesson.examples.labels), device=device)
        self.best_state: dict[str, Tensor] = {}

    def run(self) -> Record:
        lesson, record = self.lesson, self.record
        seconds = None if lesson.seconds is None else lesson.seconds - record.seconds
        schedule = Schedule(record.total, seconds, constant=lesson.settings.schedule == "constant")
        epochs = 1 if lesson.settings.watch_epochs else -(-STEPS_BETWEEN_CHECKS // self.epoch_steps)
        check_every = epochs * self.epoch_steps
        began, saved = time.monotonic() - record.seconds, time.monotonic()
        order, losses = np.empty(0, int), []
        with progress_bar(lesson.title) as update:
            while record.step < record.total:
                epoch, position = divmod(record.step, self.epoch_steps)
                if position == 0 or not len(order):
                    seed = lesson.settings.seed, epoch
                    order = epoch_order(
                        lesson.examples,
                        lesson.rows,
                        seed,
                        oversample=lesson.settings.oversample,
                        emphasis=self._emphasis(),
                    )
                    # Checkpoints fall between epochs, so a resumed run draws the numbers that an unbroken one would.
                    torch.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
                rows = order[position * self.batch_size :][: self.batch_size]
                losses.append(self.step(rows, self.top_rate * schedule.factor(record.step)))
                record.step, record.total, record.seconds = record.step + 1, schedule.total, time.monotonic() - began
                stopping = lesson.stop.is_set()
                if record.step % check_every == 0 or record.step == record.total or stopping:
                    self._check(torch.stack(losses).mean(0).tolist())
                    losses.clear()
                    if not stopping and (record.step == record.total or time.monotonic() > saved + SAVE_EVERY_S):
                        self.save()
                        saved = time.monotonic()
                update(record.step, record.total, record.curve[-1] if record.curve else {})
                if stopping:
                    break
        luck = max(CLEARLY_BETTER, 4 / len(lesson.validation)) if lesson.validation is not None else 0
        if record.best and record.best["val_score"] > record.curve[-1]["val_score"] + luck * (not lesson.stop.is_set()):
            self.network.load_state_dict(self.best_state)
        self.network.eval()
        return record

    def step(self, rows: np.ndarray, rate: float) -> Tensor:
        lesson = self.lesson
        if not self.network.training:
            self.network.train()
        self.rate.fill_(rate)
        batch = lesson.augment(lesson.examples.batch(rows, training=True))
        return (self.replay or self._learn)(batch, lesson.examples.on_device(rows))

    def _learn(self, batch: Batch, rows: Tensor) -> Tensor:
        """One update. Gives the loss, and its parts for classes and for values."""
        lesson = self.lesson
        with self.precision:
            loss = self.network.loss(batch, self.objective)
        self.optimiser.zero_grad()
        loss.backward()
        if lesson.settings.optimiser == "adamw":
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0, foreach=True)
        self.optimiser.step()
        class_losses, value_losses = getattr(self.objective, "last", (loss.detach()[None], loss.new_zeros(1)))
        if len(class_losses) == len(rows):
            self.difficulty[rows] = self.difficulty[rows].lerp(class_losses.clamp(max=1), 0.3)
        return torch.stack([loss.detach(), class_losses.mean(), value_losses.mean()])

    def _emphasis(self) -> np.ndarray | None:
        """Once nearly all images are easy, the few hard ones are shown more often: they are the rare, faint defects."""
        most = self.lesson.settings.hard_repeats
        if most is None or most == 1:
            return self.lesson.emphasis
        difficulty = self.difficulty.cpu().numpy()[self.lesson.rows]
        difficulty = np.where(difficulty > HOPELESS, 0, difficulty)
        repeats = np.minimum(1 + difficulty / (difficulty.mean() + 0.005), most)
        return repeats if self.lesson.emphasis is None else repeats * self.lesson.emphasis

    def _check(self, losses: list[float]) -> None:
        lesson, record = self.lesson, self.record
        if not math.isfinite(losses[0]):
            raise SettingsError("Training diverged: the loss is not a number. Lower learning_rate with --set.")
        point: dict[str, Any] = {"step": record.step, "epoch": round(record.step / self.epoch_steps, 2)}
        point |= dict(zip(("loss", "class_loss", "value_loss"), losses, strict=True))
        if lesson.validation is not None:
            outputs = predict(self.network, lesson.examples, lesson.validation).outputs
            labels = lesson.examples.labels[lesson.validation]
            objective = copy.copy(self.objective)  # its `last` must stay that of training
            point["val_loss"] = objective(torch.from_numpy(outputs), torch.from_numpy(labels)).mean().item()
            point["val_score"] = fitness(outputs, labels, self.network.targets)
            if lesson.keeps_best and (not record.best or point["val_score"] >= record.best["val_score"]):
                record.best = point
                self.best_state = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        record.curve.append(point | {"seconds": round(record.seconds, 2)})

    def save(self) -> None:
        if self.lesson.checkpoint:
            moments = self.optimiser.state_dict()["state"]
            sections = {f"optimiser{index}": state for index, state in moments.items()}
            sections |= {"network": self.network.state_dict(), "best": self.best_state}
            sections["rows"] = {"difficulty": self.difficulty}
            save_checkpoint(self.lesson.checkpoint, sections, vars(self.record))

    def resume(self) -> None:
        found = load_checkpoint(self.lesson.checkpoint) if self.lesson.checkpoint else None
        if not found:
            return
        sections, notes = found
        self.record = Record(**notes)
        self.network.load_state_dict(sections.pop("network"))
        self.best_state = sections.pop("best", {})
        self.difficulty.copy_(sections.pop("rows")["difficulty"])
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        for section, state in sections.items():
            parameter = parameters[int(section.removeprefix("optimiser"))]
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            self.optimiser.state[parameter] = {
                name: torch.empty_like(parameter).copy_(tensor) if tensor.ndim else tensor.to(parameter.device)
                for name, tensor in state.items()
            }
        say(f"{self.lesson.title}: resuming from step {self.record.step}.")


def seconds_per_step(network: Network, lesson: Lesson) -> float:
    """The fastest of a few steps, since the first ones prepare kernels."""
    network.to(lesson.examples.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    reuse_memory()
    run, times = _Fit(network, lesson), []
    for _ in range(6):
        began = time.monotonic()
        run.step(lesson.rows[: run.batch_size], 0.0).cpu()
        times.append(time.monotonic() - began)
    return min(times)


def fit(network: Network, lesson: Lesson) -> Record:
    """Train `network` in place, and leave it in the state to ship."""
    network.to(lesson.examples.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    reuse_memory()
    run = _Fit(network, lesson)
    run.resume()
    try:
        with torch.cuda.device(lesson.examples.device) if run.replay else nullcontext():
            return run.run()
    finally:
        run.replay = None  # it refers back to the run, and would hold its GPU memory until the next collection
