"""One split for every row of a comparison.

Left to themselves, rows with other targets or another seed would each draw a split of their own.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np
from msgspec import structs

from linelens.data.dataset import Dataset
from linelens.data.splits import hold_out
from linelens.training.planning.plan import Plan, check_plan, how_seen, plan_run
from linelens.training.planning.splitting import Fold
from linelens.training.settings import Settings

_VALIDATION_SHARE = 0.15


def _split(plan: Plan, fitted: np.ndarray, held: np.ndarray) -> Plan:
    """The plan with only these of its rows, as its one fold."""
    kept = np.union1d(fitted, held)
    fold = Fold(np.searchsorted(kept, fitted), np.searchsorted(kept, held))
    return replace(plan, rows=plan.rows[kept], dataset=plan.dataset.take(kept), folds=[fold])


@lru_cache(maxsize=1)
def shared_plan(data: str, settings: Settings, _run: str) -> Plan:
    """With one validation set and a test set. A worker reads the data once for all the rows of a run."""
    plan = plan_run(data, structs.replace(settings, folds=1, max_escape=None))
    fitted, held = plan.folds[0]
    if plan.test:
        return _split(plan, fitted, held)
    # The one held-out part must not both choose and score the models.
    inner = hold_out(plan.dataset.take(fitted), _VALIDATION_SHARE, settings.seed)
    return replace(_split(plan, fitted[~inner], fitted[inner]), test_rows=plan.rows[held])


def row_plan(plan: Plan, targets: Collection[str], settings: Settings) -> Plan:
    """The shared plan for a row that learns only `targets`, and may read or sample the images in its own way."""

    def narrowed(dataset: Dataset) -> Dataset:
        columns = [column for column, target in enumerate(dataset.targets) if target.name in targets]
        return replace(dataset, targets=tuple(dataset.targets[c] for c in columns), labels=dataset.labels[:, columns])

    dataset, found = narrowed(plan.dataset), replace(plan.audit, dataset=narrowed(plan.audit.dataset))
    view, ignored = how_seen(found.take(plan.rows), settings)
    labelled = np.flatnonzero(~np.isnan(dataset.labels).all(axis=1))
    used = np.random.default_rng(settings.seed).permutation(labelled)[: settings.max_frames]
    own = replace(plan, audit=found, dataset=dataset, view=view, ignored=ignored)
    own = _split(own, *(np.intersect1d(rows, used) for rows in plan.folds[0]))
    check_plan(own, settings)
    return own


def describe_split(plan: Plan, settings: Settings) -> str:
    assert plan.test
    how = "whole images, videos or groups were held out"
    if (plan.test.splits != "").all():
        how = "the test images are the held-out part that came with the data"
    elif settings.split == "frame":
        how = "frames were held out at random, so test frames come from the training videos, which flatters every row"
    fitted, held = map(len, plan.folds[0])
    return (
        f"Every row was fitted on the same {fitted:,} images, validated on {held:,} and tested on "
        f"{len(plan.test):,}, of {len(plan.audit.dataset):,} in all; {how}."
    )
