"""Guides agents that have no masks: a quickly trained `compact` network shows where the evidence lies."""

from dataclasses import replace

import numpy as np
import torch
from msgspec import structs
from torch import nn

from linelens.networks.base import Blueprint, defect_logit
from linelens.networks.compact import build_compact
from linelens.training.fitting.loop import Lesson, fit

MOST_STEPS = 2000
SIDE = 64


def guiding_masks(lesson: Lesson) -> np.ndarray:
    """Soft masks (N, SIDE, SIDE, 1) from 0 to 1, for the rows that `lesson` fits; zero for the others."""
    examples, rows = lesson.examples, lesson.rows
    settings = structs.replace(lesson.settings, optimiser="adamw", schedule="decay", learning_rate=5e-3, batch_size=32)
    height, width, channels = examples.images[0].shape
    torch.manual_seed(settings.seed)
    guide = build_compact(Blueprint(examples.targets, channels, (height, width), settings), blocks=2)
    steps = min(MOST_STEPS, len(rows))
    short = replace(
        lesson,
        settings=settings,
        steps=steps,
        validation=None,
        seconds=lesson.seconds and lesson.seconds / 2,
        checkpoint=None,
    )
    fit(guide, replace(short, title=f"{lesson.title}, guide"))
    maps = []
    with torch.no_grad():
        for batch in examples.in_order(rows):
            heat = guide(batch.images).heat
            evidence = defect_logit(heat.movedim(1, -1), examples.targets)
            evidence = heat.abs().amax(1) if evidence is None else evidence
            maps.append(nn.functional.interpolate(evidence[:, None], SIDE, mode="bilinear")[:, 0].cpu())
    found = torch.cat(maps).numpy()
    # The strongest few cells of each image count, on a scale that all images share.
    low, high = np.quantile(found[:: 1 + len(found) // 500], [0.97, 0.998])
    masks = np.zeros((len(examples.labels), SIDE, SIDE, 1), np.float32)
    masks[rows, ..., 0] = ((found - low) / max(high - low, 1e-6)).clip(0, 1)
    return masks
