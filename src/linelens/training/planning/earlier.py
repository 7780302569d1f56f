"""`--from`: what a new run takes over from an earlier model.

Not its weights: they have seen the images that the new run must hold out.
"""

from typing import Any

import numpy as np

from linelens.data.audit import Audit
from linelens.runtime.card import Card

_OF_THE_DATA = (
    *("targets", "group", "encoding", "max_escape", "roi", "channels", "bit_depth", "bayer"),
    *("use_masks", "split", "folds", "max_frames", "seed"),
)
_OF_THE_RUN = ("steps", "threads", "all_good")


def inherited_settings(card: Card, model: str) -> dict[str, Any]:
    """The card's settings, with its rules as `adjust` left them. Another `model` brings settings of its own."""
    same_family = model in ("auto", card.network)
    kept = {
        key: value
        for key, value in card.settings.items()
        if value is not None and (key not in _OF_THE_RUN if same_family else key in _OF_THE_DATA)
    }
    if same_family and card.results.get("timed", True):
        kept.pop("epochs", None)  # the family's default, which as a setting would lift the time limit
    limits = [(target.name, target.low, target.high) for target in card.targets if target.has_limit]
    return kept | {
        "good": [f"{target.name}={name}" for target in card.targets for name in target.good],
        "limit": ["{}={}:{}".format(*("" if part is None else part for part in limit)) for limit in limits],
        "allow": [f"{label}:{key}={most}" for label, rule in card.allow.items() for key, most in rule.items()],
        "mm_per_pixel": card.mm_per_pixel,
    }


def in_groups_of(found: Audit, fingerprints: bytes) -> np.ndarray:
    """Which rows share a group with one of these images."""
    groups = found.dataset.groups
    return np.isin(groups, groups[np.isin(found.fingerprints, np.frombuffer(fingerprints, "<u8"))])
