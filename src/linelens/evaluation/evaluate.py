"""Run a model file over a labelled set, and score it."""

from dataclasses import replace
from itertools import chain

import numpy as np

from linelens.core.errors import SettingsError
from linelens.core.files import StrPath
from linelens.core.threads import ordered_map
from linelens.data.dataset import Dataset
from linelens.data.duplicates import joined
from linelens.data.pixels import iter_batches
from linelens.data.read import read_dataset
from linelens.evaluation.scoring import Evaluation, score
from linelens.frames.frame import Load
from linelens.frames.measures import fingerprint
from linelens.runtime.model import Model
from linelens.runtime.result import Result


def evaluate_model(model: Model, dataset: Dataset, *, basis: str = "") -> Evaluation:
    """Judge every row on all the model's threads. The headline leaves out images that the model was trained on."""

    def judge(load: Load) -> list[tuple[Result, bytes | None]]:
        frames = load()
        return [
            (result, None if frame.pixels is None or result.verdict == "fault" else fingerprint(frame.pixels))
            for frame, result in zip(frames, model.judge(frames), strict=True)
        ]

    rows = list(chain.from_iterable(ordered_map(judge, iter_batches(dataset, grey=model.grey), model.threads)))
    results, prints = [result for result, _ in rows], [mark for _, mark in rows]
    trained = set(np.frombuffer(model.card.fingerprints, "V8").tolist())
    known = np.array([mark in trained for mark in prints], bool)
    return score(model.card, _copies_together(dataset, prints), results, known=known, basis=basis)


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
