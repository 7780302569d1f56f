"""`--from`: what a new run takes over from an earlier model.

Not its weights: they have seen the images that the new run must hold out.
"""

from typing import Any

import numpy as np
from msgspec import structs

from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.data.audit import Audit
from linelens.data.rules import with_rules
from linelens.data.tables import column_key
from linelens.runtime.allowance import rescaled_allow
from linelens.runtime.card import Card
from linelens.training.settings import Settings

_OF_THE_DATA = (
    *("targets", "group", "encoding", "max_escape", "roi", "channels", "bit_depth", "bayer"),
    *("use_masks", "split", "folds", "max_frames", "seed", "min_run", "max_share"),
)
_NEVER = ("steps", "threads", "all_good", "good", "limit", "allow", "mm_per_pixel")


def inherited_settings(card: Card, model: str | None, roi: tuple[int, ...] | None) -> dict[str, Any]:
    """The card's settings. A `model` other than its own brings settings of its own, and a new `roi` its own size."""
    same_family = model in (None, card.network)
    kept = {
        key: value
        for key, value in card.settings.items()
        if value is not None and key not in _NEVER and (same_family or key in _OF_THE_DATA or value == "no-flips")
    }
    if roi not in (None, card.view.roi_xywh):
        kept = {key: value for key, value in kept.items() if key not in ("size", "scale")}
    if card.results.get("timed", True):
        kept.pop("epochs", None)  # the family's default, which as a setting would lift the time limit
    for change in card.changes:
        if change.settings.get("max_escape") or change.settings.get("max_false_reject"):
            say(f"Note: thresholds are fitted anew, so the adjustment {change.note!r} must be made again.")
    return kept


def with_earlier_rules(settings: Settings, card: Card) -> Settings:
    """The card's rules, as `adjust` left them, where the settings have none for the same target or class."""
    limited = {column_key(entry.rpartition("=")[0]) for entry in settings.limit}
    ends = [(t.name, t.low, t.high) for t in card.targets if t.has_limit and column_key(t.name) not in limited]
    limits = ["{}={}:{}".format(*("" if part is None else part for part in limit)) for limit in ends]
    good = [
        f"{target.name}={name}"
        for target in card.targets
        if not any(_names_class_of(target, entry) for entry in settings.good)
        for name in target.good
    ]
    scale = settings.mm_per_pixel or card.mm_per_pixel
    rules = rescaled_allow(card, scale).items()
    allow = [f"{label}:{key}={most}" for label, rule in rules for key, most in rule.items()]
    merged = {"good": (*good, *settings.good), "limit": (*limits, *settings.limit), "allow": (*allow, *settings.allow)}
    return structs.replace(settings, mm_per_pixel=scale, **merged)


def _names_class_of(target: Target, entry: str) -> bool:
    try:
        return bool(with_rules([structs.replace(target, good=())], [entry], ())[0].good)
    except SettingsError:
        return False


def in_groups_of(found: Audit, fingerprints: bytes) -> np.ndarray:
    """Which rows share a group with one of these images."""
    groups = found.dataset.groups
    return np.isin(groups, groups[np.isin(found.fingerprints, np.frombuffer(fingerprints, "<u8"))])
