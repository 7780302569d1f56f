"""Run a model file over a labelled set, and score it."""

from itertools import chain
from pathlib import Path

import numpy as np

from linelens.core.files import StrPath
from linelens.core.threads import ordered_map
from linelens.data.dataset import Dataset
from linelens.data.pixels import iter_batches
from linelens.data.read import read_dataset
from linelens.evaluation.scoring import Evaluation, score
from linelens.frames.frame import Load
from linelens.frames.measures import fingerprint
from linelens.runtime.model import Model
from linelens.runtime.result import Result


def evaluate_model(model: Model, dataset: Dataset, *, basis: str = "") -> Evaluation:
    """Judge every row on all the model's threads. The headline leaves out images that the model was trained on."""
    trained = set(np.frombuffer(model.card.fingerprints, "V8").tolist())

    def judge(load: Load) -> list[tuple[Result, bool]]:
        frames = load()
        return [
            (result, frame.pixels is not None and result.verdict != "fault" and fingerprint(frame.pixels) in trained)
            for frame, result in zip(frames, model.judge(frames), strict=True)
        ]

    rows = list(chain.from_iterable(ordered_map(judge, iter_batches(dataset, grey=model.grey), model.threads)))
    known = np.array([seen for _, seen in rows], bool)
    return score(model.card, dataset, [result for result, _ in rows], known=known, basis=basis)


def evaluate_path(model: Model, path: StrPath, group: str | None = None) -> Evaluation:
    """Evaluate on a folder or table: on its test split, if it has one."""
    dataset = read_dataset(Path(path), group=group, known=model.card.targets)
    test = dataset.splits == "test"
    if test.any() and not test.all():
        return evaluate_model(model, dataset.take(test), basis=f"the test split of {path}")
    return evaluate_model(model, dataset, basis=str(path))
