"""Run a model file over a labelled set, and score it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from linelens.core.errors import SettingsError
from linelens.core.files import StrPath
from linelens.core.threads import ordered_map
from linelens.data.dataset import Dataset
from linelens.data.duplicates import joined
from linelens.data.pixels import Answer, iter_batches
from linelens.data.read import read_dataset
from linelens.evaluation.scoring import Evaluation, score
from linelens.frames.frame import Frame
from linelens.frames.measures import fingerprint
from linelens.runtime.model import Model


def evaluate_model(model: Model, dataset: Dataset, *, basis: str = "") -> Evaluation:
    """Judge every row on all the model's threads. The headline leaves out images that the model was trained on."""

    def each(function: Callable[[list[Frame]], Iterable[Answer]], *, grey: bool) -> list[Answer]:
        loads = iter_batches(dataset, grey=grey)
        return list(chain.from_iterable(ordered_map(lambda load: function(load()), loads, model.threads)))

    if model.grey:
        # Training fingerprints what it decodes in colour. A JPEG or a video decoded straight to grey may differ.
        results, prints = each(model.judge, grey=True), each(_fingerprints, grey=False)
    else:
        rows = each(lambda frames: zip(model.judge(frames), _fingerprints(frames), strict=True), grey=False)
        results, prints = [result for result, _ in rows], [mark for _, mark in rows]
    prints = [None if result.verdict == "fault" else mark for result, mark in zip(results, prints, strict=True)]
    trained = set(np.frombuffer(model.card.fingerprints, "V8").tolist())
    known = np.array([mark in trained for mark in prints], bool)
    return score(model.card, _copies_together(dataset, prints), results, known=known, basis=basis)


def _fingerprints(frames: list[Frame]) -> list[bytes | None]:
    return [None if frame.pixels is None else fingerprint(frame.pixels) for frame in frames]


def _copies_together(dataset: Dataset, prints: list[bytes | None]) -> Dataset:
    """Identical stills join one group, since a copy is no further evidence."""
    stills = np.flatnonzero(dataset.is_still).tolist()
    first: dict[bytes | None, int] = {}
    pairs = [(first.setdefault(prints[row], row), row) for row in stills if prints[row]]
    return replace(dataset, groups=joined(dataset.groups, np.array(pairs, np.int64).reshape(-1, 2)))


def evaluate_path(model: Model, path: StrPath, group: str | None = None) -> Evaluation:
    """Evaluate on a folder or table: on its test split, if it has one.

    `group` defaults to the column that grouped the training data, where the table has it.
    """
    try:
        dataset = read_dataset(path, group=group or model.card.settings.get("group"), known=model.card.targets)
    except SettingsError:
        if group:
            raise
        dataset = read_dataset(path, known=model.card.targets)
    test = dataset.splits == "test"
    if test.any():
        return evaluate_model(model, dataset.take(test), basis=f"the test split of {path}")
    return evaluate_model(model, dataset, basis=str(path))
