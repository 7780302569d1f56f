"""Makes candidates, by filling in what the settings leave to the family and to the data."""

from typing import Any

import numpy as np
from msgspec import structs

from linelens.networks.backbones import fixed_size
from linelens.networks.locators import DEEP_PIXELS
from linelens.networks.registry import BACKBONE, FAMILIES, family_of
from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.patches.candidate import PatchCandidate
from linelens.training.planning.plan import Plan
from linelens.training.planning.sizes import enlarged, in_whole_cells, scale_within, shrunk
from linelens.training.settings import Settings

CANDIDATES: dict[str, type[Candidate]] = {"patches": PatchCandidate}
"""Families that are not trained as one network on whole images."""


def sizing(plan: Plan, settings: Settings, max_pixels: int | None = None) -> dict[str, Any]:
    """The input's `size`, or its `scale` if the family lets images of mixed sizes keep their shape."""
    family = family_of(settings.model)
    if family is BACKBONE and (required := fixed_size(settings.model, ["auto", *FAMILIES])):
        return {"size": required, "scale": None}
    if settings.size or family.reduction is None:
        return {"size": settings.size, "scale": None}
    most = max_pixels or family.max_pixels
    if family.keeps_shapes:
        scale = settings.scale or (1.0 if settings.full_size else scale_within(plan.crop_hw, family.min_pixels, most))
        return {"size": in_whole_cells(plan.crop_hw, scale), "scale": None} if plan.view.crop_hw else {"scale": scale}
    size = enlarged(shrunk(plan.crop_hw, family.reduction, most), family.min_pixels)
    return {"size": plan.crop_hw if settings.full_size else size, "scale": None}


def steadied(plan: Plan) -> dict[str, Any]:
    """Settings for many frames of a few scenes, which a network could learn by heart instead of the task."""
    # A video's hard frames are those that do not show its label.
    changes: dict[str, Any] = {"augment": "strong", "hard_repeats": 1, "value_loss": "squared"}
    if not all(target.is_class for target in plan.dataset.targets):
        changes |= {"pooling": "mean", "dropout": 0.4}  # a smoother answer for values between the few it has seen
    return changes


def candidate_for(plan: Plan, settings: Settings, defaults: dict[str, Any] | None = None) -> Candidate:
    """`defaults` take the place of the family's. Neither overrides what the user has set."""
    family = family_of(settings.model)
    sized = structs.replace(settings, **sizing(plan, settings))
    size_hw = sized.size or plan.crop_hw
    masked = settings.pretrained and settings.use_masks and any(plan.dataset.masks)
    usual: dict[str, Any] = {
        "pooling": "mean+max",
        "dropout": 0.0,
        "augment": "safe",
        "value_loss": "squared" if any(target.has_limit for target in plan.dataset.targets) else "absolute",
        "pretrained_locator": bool(masked and np.prod(size_hw) <= 4 * DEEP_PIXELS),
    }
    usual |= family.defaults | (defaults or {})
    if "window" in usual:
        usual["window"] = max(8, min(usual["window"], *size_hw))
    full = structs.replace(sized, **{key: value for key, value in usual.items() if getattr(sized, key) is None})
    assert full.epochs and full.batch_size
    rows = len(plan.dataset) if plan.cross_validated else len(plan.folds[0].fitted)
    steps = full.epochs * max(1, rows // full.batch_size)
    if settings.epochs is None:
        fewest, most = family.steps
        # Cross-validation repeats the fit, and a tiny set is learned by heart long before the usual minimum.
        steps = min(max(steps, min(fewest, 10 * rows)), most // len(plan.folds))
    return CANDIDATES.get(settings.model, Candidate)(plan, full, settings.steps or steps)
