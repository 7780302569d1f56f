"""A candidate: one family at one input size, with every open setting filled in, and its decoded images."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec import structs
from torch import Tensor, nn

from linelens.core.console import say
from linelens.core.targets import Target, has_nothing_to_name
from linelens.data.pixels import load_masks, load_pixels
from linelens.frames.resize import reduce
from linelens.frames.view import View
from linelens.networks.base import Batch, Blueprint, Network, is_normal
from linelens.networks.registry import family_of
from linelens.training.fitting import augment
from linelens.training.fitting.answers import Answers
from linelens.training.fitting.devices import pick_device
from linelens.training.fitting.examples import Examples, Pictures
from linelens.training.fitting.flaws import flawed_pool
from linelens.training.fitting.freedoms import camera_is_free, find_freedoms
from linelens.training.fitting.guide import guiding_masks
from linelens.training.fitting.loop import Lesson, Record, fit, seconds_per_step
from linelens.training.fitting.objective import ValueScale
from linelens.training.planning.ignored import BLANK, ignored_at
from linelens.training.planning.plan import Plan
from linelens.training.run import Run
from linelens.training.settings import Settings

MASKS_AT_ONCE = 16
FLAWED_SHARE, FLAWED_COPIES = 0.25, 20
"""A batch gets this share of its size in flawed images, of which there are up to this many for each good one."""
ENOUGH_MASKS = 100
"""Fewer do not show everywhere that a defect can be, so a quick network's heat maps guide the agents instead."""
WATCHED_ROWS = 1000
"""At most this many images are scored during or after a fit."""
SETTLED_PIXELS = 12_000_000


@dataclass(eq=False)
class Candidate:
    """This one trains a whole network on whole images."""

    plan: Plan
    settings: Settings
    steps: int
    """The length of each fit, unless time runs short."""

    balances_losses = True
    rolls_images = True
    twins_share_anomalies = False
    evens_out_classes = False
    """Whether `join` has fitted offsets for rare classes. Fitting them again would only add noise."""

    @property
    def view(self) -> View:
        return structs.replace(self.plan.view, size_hw=self.settings.size, scale=self.settings.scale or 1.0)

    @property
    def size_hw(self) -> tuple[int, int]:
        """Of a typical input."""
        height, width = (round(side * self.view.scale) for side in self.plan.crop_hw)
        return self.settings.size or (height, width)

    @property
    def name(self) -> str:
        return "{} {}x{}{}".format(
            self.settings.model, *self.size_hw, ", steadied" * (self.settings.augment == "strong")
        )

    @cached_property
    def scale(self) -> ValueScale:
        return ValueScale(self.plan.dataset.targets, self.plan.dataset.labels)

    @cached_property
    def normal(self) -> np.ndarray:
        """Which rows an anomaly differs from."""
        return is_normal(torch.from_numpy(self.plan.dataset.labels), self.plan.dataset.targets).numpy()

    @property
    def only_good(self) -> bool:
        """Whether some class is called good, and every row is a good part."""
        return any(target.good for target in self.plan.dataset.targets) and bool(self.normal.all())

    def build(self) -> Network:
        """A new network, the same on every call."""
        torch.manual_seed(self.settings.seed)
        blueprint = Blueprint(self.targets, self.view.channels, self.size_hw, self.settings, self.view.size_hw is None)
        return family_of(self.settings.model).build(blueprint)

    @cached_property
    def targets(self) -> tuple[Target, ...]:
        """Some families look for what is not normal. Without `--good`, that is all but the commonest class.

        The guess only steers where they look. It never reaches the card, so it cannot pass a part.
        """
        targets, labels = self.plan.dataset.targets, self.plan.dataset.labels
        first = next((column for column, target in enumerate(targets) if target.is_class), None)
        if first is None or any(target.good for target in targets) or not family_of(self.settings.model).searches:
            return targets
        unmasked = labels[~self.located, first]
        counts = np.bincount(unmasked[~np.isnan(unmasked)].astype(int), minlength=1)
        guess = structs.replace(targets[first], good=(targets[first].classes[counts.argmax()],))
        return (*targets[:first], guess, *targets[first + 1 :])

    @cached_property
    def located(self) -> np.ndarray:
        """Which rows have a mask or shapes."""
        dataset = self.plan.dataset
        return np.array([bool(mask or shapes) for mask, shapes in zip(dataset.masks, dataset.shapes, strict=True)])

    @cached_property
    def _traits(self) -> tuple[int, bool]:
        network = self.build()
        return network.overview_factor, network.learns_flaws

    @cached_property
    def images(self) -> Pictures:
        return self.blanked(load_pixels(self.plan.dataset, self.view))

    def blanked(self, pictures: Pictures) -> Pictures:
        """With the region of `--ignore` blanked in place, as the model file will blank it."""
        if self.plan.ignored:
            np.copyto(np.asarray(pictures), BLANK, where=ignored_at(self.plan.ignored, pictures[0].shape))
        return pictures

    @cached_property
    def examples(self) -> Examples:
        dataset, images, factor = self.plan.dataset, self.images, self._traits[0]
        overviews = self.blanked(_alike([reduce(image, factor) for image in images])) if factor else None
        masks = self._masks() if self.settings.use_masks and self.located.any() else None
        labels, device = self.scale.standardise(dataset.labels), pick_device(self.settings.device)
        return Examples(dataset.targets, images, labels, dataset.groups, overviews, masks, device)

    def _masks(self) -> Pictures | None:
        return _alike(list(self._reduced_masks(self._traits[0] or 1)))

    def _reduced_masks(self, factor: int) -> Iterator[np.ndarray]:
        """Each image's mask, reduced by `factor`; all zero where there is none."""
        images = self.images
        for rows in np.array_split(np.arange(len(images)), -(-len(images) // MASKS_AT_ONCE)):
            for row, mask in zip(rows, load_masks(self.plan.dataset.take(rows), self.view), strict=True):
                if mask is None:
                    yield np.zeros((*(-(-side // factor) for side in images[row].shape[:2]), 1), np.uint8)
                else:
                    yield (reduce(mask[..., None].astype(np.float32), factor) > 0).view(np.uint8)

    @cached_property
    def freedoms(self) -> augment.Freedoms:
        if self.settings.augment in ("none", "weld-paper"):
            return augment.Freedoms(*[False] * 5)
        if has_nothing_to_name(self.targets):
            # With no label to measure by, a part that lies the other way round may well be a defect.
            return augment.Freedoms(mirror=False, flip=False, transpose=False)
        freedoms = find_freedoms(self.examples)
        if withheld := [name for name, free in freedoms._asdict().items() if not free]:
            say(f"Left out of augmentation, since the labels seem to depend on it: {', '.join(withheld)}.")
        no_flips = self.settings.augment == "no-flips"
        return freedoms._replace(mirror=False, flip=False, transpose=False) if no_flips else freedoms

    def lesson(self, rows: np.ndarray, **changes: Any) -> Lesson:
        flawed = np.flatnonzero(np.isin(self._flawed.groups, rows)) if self._traits[1] else rows[:0]
        return replace(
            Lesson(self.examples, rows, self.settings, self.steps, partial(self._augment, flawed)), **changes
        )

    def _augment(self, flawed_rows: np.ndarray, batch: Batch) -> Batch:
        if self.settings.augment == "weld-paper":
            batch = augment.weld_paper(batch)
        elif self.settings.augment != "none":
            freedoms = self.freedoms._replace(shift=self.freedoms.shift and self.rolls_images)
            batch = augment.safe(batch, freedoms, strong=self.settings.augment == "strong")
            batch = augment.vary_camera(batch, tone=self.freedoms.light) if self.varies_camera else batch
        if not len(flawed_rows):
            return batch
        picks = torch.randint(len(flawed_rows), (max(1, round(FLAWED_SHARE * len(batch.labels))),))
        flawed = augment.safe(self._flawed.batch(flawed_rows[picks.numpy()]), self.freedoms._replace(shift=False))
        return batch._replace(flawed=flawed.images, flaw_masks=flawed.masks)

    @cached_property
    def _flawed(self) -> Examples:
        # Its size must not follow the step count, or a run that the clock cut short could not be repeated.
        wanted = FLAWED_COPIES * int(self.normal.sum())
        return flawed_pool(self.examples, np.flatnonzero(self.normal), wanted, self.freedoms, self.settings.seed)

    @cached_property
    def varies_camera(self) -> bool:
        # A value such as roughness or severity may be read from the very detail and contrast that would vary.
        wanted = family_of(self.settings.model).fine_tunes and all(target.is_class for target in self.targets)
        return wanted and camera_is_free(self.examples, tone=self.freedoms.light)

    @cached_property
    def seconds_per_step(self) -> float:
        return seconds_per_step(self.build(), self.lesson(self.plan.folds[0].fitted))

    def seconds_for(self, steps: int) -> float:
        """What the steps of all its fits will take, if each has this many."""
        return steps * self.seconds_per_step * (len(self.plan.folds) + self.plan.cross_validated)

    def within(self, seconds: float) -> "Candidate":
        """Itself, or a plainer one that can be trained properly in this time."""
        return self

    def seconds_per_fit(self, deadline: float) -> float:
        return (deadline - time.monotonic()) / (len(self.plan.folds) + self.plan.cross_validated)

    def resumable(self, run: Run, stage: str) -> dict[str, Any]:
        """The fields of a `Lesson` that name it, and let it stop and resume."""
        title = f"{self.name}{stage}"
        identity = hashlib.sha256(msgspec.json.encode([self.settings, self.plan.key, title])).hexdigest()
        return {"title": title, "checkpoint": run.workspace / f"{identity[:24]}.safetensors", "stop": run.stop}

    def fit(
        self, run: Run, rows: np.ndarray, stage: str, start: dict[str, Tensor] | None = None, **changes: Any
    ) -> tuple[Network, Record]:
        """A network fitted to `rows`. `changes` are fields of its `Lesson`."""
        network, started = self.build(), time.monotonic()
        if start:
            network.load_state_dict(start)
        lesson = self.lesson(rows, **self.resumable(run, stage), **changes)
        masked = self.located[rows].sum() * self.settings.use_masks
        if self.settings.teacher and masked < ENOUGH_MASKS and not network.overview_factor:
            lesson.examples = replace(lesson.examples, masks=guiding_masks(lesson))
        if isinstance(masks := lesson.examples.masks, np.ndarray):
            network.look_at(torch.from_numpy(masks[rows[:: 1 + len(rows) // WATCHED_ROWS], ..., 0].mean(0)).float())
        if lesson.seconds is not None:
            lesson.seconds -= time.monotonic() - started
        record = fit(network, lesson)
        self.settle(network, rows)
        return network, record

    @torch.no_grad()
    def settle(self, network: Network, rows: np.ndarray) -> None:
        count = int(np.clip(SETTLED_PIXELS / network.cost / np.prod(self.size_hw), 40, WATCHED_ROWS))
        sample = np.sort(np.random.default_rng(self.settings.seed).permutation(rows)[:count])
        network.eval().settle(list(self.examples.in_order(sample)))

    def join(self, networks: list[Network], answers: Answers, rows: np.ndarray, labels: np.ndarray) -> None:
        """Once all folds are fitted, set what only their held-out answers can, and update those answers."""

    def _tuned_part(self, network: Network) -> nn.Module:
        return network

    def fit_all(self, run: Run, twins: list[Network], steps: int) -> Network | None:
        """After cross-validation, the network to ship. None if it was stopped."""
        # The folds have taken most of the time. Going on from them gives the shipped network all that they learned.
        start = _mean_weights([*map(self._tuned_part, twins)]) if family_of(self.settings.model).fine_tunes else None
        network, record = self.fit(run, np.arange(len(self.plan.dataset)), ", all images", start, steps=steps)
        return network if record.step == record.total else None


def _mean_weights(twins: list[nn.Module]) -> dict[str, Tensor]:
    """Networks that were tuned from one start stay close enough for their weights to be averaged."""
    states = [twin.state_dict() for twin in twins]
    return {key: torch.stack([own[key] for own in states]).double().mean(0) for key in states[0]}


def _alike(pictures: list[np.ndarray]) -> Pictures:
    return np.stack(pictures) if len({picture.shape for picture in pictures}) == 1 else pictures
