"""A candidate: one family at one input size, with every open setting filled in, and its decoded images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from msgspec import structs

from linelens.core.console import say
from linelens.core.targets import Target
from linelens.data.pixels import load_masks, load_pixels
from linelens.frames.resize import reduce
from linelens.frames.view import View, sized
from linelens.networks.backbones import fixed_size
from linelens.networks.base import Batch, Blueprint, Network
from linelens.networks.locators import DEEP_PIXELS
from linelens.networks.registry import BACKBONE, FAMILIES, family_of
from linelens.training import augment
from linelens.training.devices import pick_device
from linelens.training.examples import Examples, Pictures
from linelens.training.freedoms import camera_is_free, find_freedoms
from linelens.training.loop import Lesson
from linelens.training.objective import ValueScale
from linelens.training.plan import Plan
from linelens.training.settings import Settings

SHORTEST_SIDE = 48
REPETITIVE_FRAMES = 30
MASKS_AT_ONCE = 16


def shrunk(crop_hw: tuple[int, int], reduction: int, max_pixels: int) -> tuple[int, int]:
    """Shrink a size by at least `reduction` and to at most `max_pixels`, by halving, which is the cheap resize."""
    (height, width), factor = crop_hw, 1
    while (factor < reduction or height * width > max_pixels) and min(height, width) >= 2 * SHORTEST_SIDE:
        height, width, factor = -(-height // 2), -(-width // 2), 2 * factor
    return max(height, 16), max(width, 16)


def enlarged(size_hw: tuple[int, int], min_pixels: int) -> tuple[int, int]:
    """Double a size until it has at least `min_pixels`."""
    height, width = size_hw
    return size_hw if height * width >= min_pixels else enlarged((2 * height, 2 * width), min_pixels)


def _input_size(plan: Plan, settings: Settings) -> tuple[int, int] | None:
    family = family_of(settings.model)
    required = fixed_size(settings.model, ["auto", *FAMILIES]) if family is BACKBONE else None
    if required or settings.size or family.reduction is None:
        return required or settings.size
    if settings.recipe:
        return plan.crop_hw
    return enlarged(shrunk(plan.crop_hw, family.reduction, family.max_pixels), family.min_pixels)


def _is_repetitive(plan: Plan, settings: Settings) -> bool:
    """Whether the set is many frames of a few scenes, which a network can learn by heart instead of the task.

    A scene is a video, or a group of stills that share their labels. A lot of many different parts is neither.
    """
    dataset = plan.dataset
    groups = len(np.unique(dataset.groups))
    labelled_groups = len(np.unique(np.column_stack([dataset.groups, np.nan_to_num(dataset.labels)]), axis=0))
    scenes = groups if labelled_groups < 1.5 * groups else len(np.unique(dataset.parts))
    return settings.split == "group" and len(dataset) >= REPETITIVE_FRAMES * scenes


@dataclass
class Candidate:
    plan: Plan
    settings: Settings
    steps: int
    """The length of each fit, unless time runs short."""

    @property
    def view(self) -> View:
        return sized(self.plan.view, self.settings.size)

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.settings.size or self.plan.crop_hw

    @property
    def name(self) -> str:
        return "{} {}x{}".format(self.settings.model, *self.size_hw)

    @cached_property
    def scale(self) -> ValueScale:
        return ValueScale(self.plan.dataset.targets, self.plan.dataset.labels)

    def build(self) -> Network:
        """A new network, the same on every call."""
        torch.manual_seed(self.settings.seed)
        blueprint = Blueprint(self._targets(), self.view.channels, self.size_hw, self.settings)
        return family_of(self.settings.model).build(blueprint)

    def _targets(self) -> tuple[Target, ...]:
        """Agents and scouts look for what is not normal. Without `--good`, that is all but the commonest class.

        The guess only steers where they look. It never reaches the card, so it cannot pass a part.
        """
        targets, labels = self.plan.dataset.targets, self.plan.dataset.labels
        first = next((column for column, target in enumerate(targets) if target.is_class), None)
        if first is None or any(target.good for target in targets) or not family_of(self.settings.model).searches:
            return targets
        unmasked = labels[np.equal(self.plan.dataset.masks, np.array(None)), first]
        counts = np.bincount(unmasked[~np.isnan(unmasked)].astype(int), minlength=1)
        guess = structs.replace(targets[first], good=(targets[first].classes[counts.argmax()],))
        return (*targets[:first], guess, *targets[first + 1 :])

    @cached_property
    def examples(self) -> Examples:
        dataset, factor = self.plan.dataset, self.build().overview_factor
        images = load_pixels(dataset, self.view)
        overviews = _alike([reduce(image, factor) for image in images]) if factor else None
        masks = None
        if self.settings.use_masks and any(dataset.masks):
            masks = _alike(list(self._masks(images, factor or 1)))
        labels, device = self.scale.standardise(dataset.labels), pick_device(self.settings.device)
        return Examples(dataset.targets, images, labels, dataset.groups, overviews, masks, device)

    def _masks(self, images: Pictures, factor: int) -> Iterator[np.ndarray]:
        """Each image's mask, reduced by `factor`; all zero where there is none."""
        for rows in np.array_split(np.arange(len(images)), -(-len(images) // MASKS_AT_ONCE)):
            for row, mask in zip(rows, load_masks(self.plan.dataset.take(rows), self.view), strict=True):
                if mask is None:
                    yield np.zeros((*(-(-side // factor) for side in images[row].shape[:2]), 1), np.uint8)
                else:
                    yield (reduce(mask[..., None].astype(np.float32), factor) > 0).view(np.uint8)

    @cached_property
    def freedoms(self) -> augment.Freedoms:
        freedoms = find_freedoms(self.examples)
        if withheld := [name for name, free in freedoms._asdict().items() if not free]:
            say(f"Left out of augmentation, since the labels seem to depend on it: {', '.join(withheld)}.")
        no_flips = self.settings.augment == "no-flips"
        return freedoms._replace(mirror=False, flip=False, transpose=False) if no_flips else freedoms

    def lesson(self, rows: np.ndarray, **changes: Any) -> Lesson:
        return replace(Lesson(self.examples, rows, self.settings, self.steps, self._augment), **changes)

    def _augment(self, batch: Batch) -> Batch:
        if self.settings.augment in ("safe", "no-flips"):
            batch = augment.safe(batch, self.freedoms, strong=self._repetitive)
            return augment.vary_camera(batch, tone=self.freedoms.light) if self._varies_camera else batch
        return augment.weld_paper(batch) if self.settings.augment == "weld-paper" else batch

    @cached_property
    def _varies_camera(self) -> bool:
        # A value such as roughness or severity may be read from the very detail and contrast that would vary.
        wanted = family_of(self.settings.model).fine_tunes and all(target.is_class for target in self.examples.targets)
        return wanted and camera_is_free(self.examples, tone=self.freedoms.light)

    @cached_property
    def _repetitive(self) -> bool:
        return _is_repetitive(self.plan, self.settings)


def _alike(pictures: list[np.ndarray]) -> Pictures:
    return np.stack(pictures) if len({picture.shape for picture in pictures}) == 1 else pictures


def candidate_for(plan: Plan, settings: Settings, **changes: Any) -> Candidate:
    """Fill in what `settings` leave to the family and to the data."""
    given = structs.replace(settings, **changes)
    family = family_of(given.model)
    defaults: dict[str, Any] = {"pooling": "mean+max", "dropout": 0.0} | family.defaults
    repetitive = _is_repetitive(plan, given)
    has_limit = any(target.has_limit for target in plan.dataset.targets)
    defaults["value_loss"] = "squared" if has_limit or repetitive else "absolute"
    if repetitive:
        defaults["hard_repeats"] = 1  # a video's hard frames are those that do not show its label
    if repetitive and not all(target.is_class for target in plan.dataset.targets):
        defaults |= {"pooling": "mean", "dropout": 0.4}  # a smoother answer for values between the few it has seen
    defaults = {key: value for key, value in defaults.items() if getattr(given, key) is None}
    size = _input_size(plan, given)
    if given.model == "scouts" and given.pretrained_locator is None:
        masked = given.pretrained and given.use_masks and any(plan.dataset.masks)
        defaults["pretrained_locator"] = bool(masked and np.prod(size or plan.crop_hw) <= 4 * DEEP_PIXELS)
    if "window" in defaults:
        defaults["window"] = max(8, min(defaults["window"], *(size or plan.crop_hw)))
    full = structs.replace(given, size=size, **defaults)
    assert full.epochs and full.batch_size
    rows = len(plan.dataset) if plan.cross_validated else len(plan.folds[0].fitted)
    steps = full.epochs * max(1, rows // full.batch_size)
    if given.epochs is None:
        fewest, most = family.steps
        # Cross-validation repeats the fit, and a tiny set is learned by heart long before the usual minimum.
        steps = min(max(steps, min(fewest, 10 * rows)), most // len(plan.folds))
    return Candidate(plan, full, given.steps or steps)
