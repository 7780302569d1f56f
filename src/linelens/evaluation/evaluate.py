"""Run a model file over a labelled set, and score it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from linelens.core.errors import DataError, SettingsError
from linelens.core.files import StrPath
from linelens.core.layout import counted
from linelens.core.targets import can_pass
from linelens.core.text import name_key
from linelens.core.threads import ordered_map
from linelens.data.audit import audit
from linelens.data.dataset import Dataset
from linelens.data.duplicates import exact_pairs, joined
from linelens.data.listing import OK, some
from linelens.data.pixels import iter_batches, map_frames
from linelens.data.read import read_dataset
from linelens.evaluation.against import compared
from linelens.evaluation.scoring import Evaluation, score
from linelens.frames.frame import Frame
from linelens.frames.measures import fingerprint
from linelens.runtime.card import Card
from linelens.runtime.model import Model
from linelens.runtime.result import Result


def judged(model: Model, dataset: Dataset) -> list[Result]:
    """One result per row, on all the model's threads."""
    loads = iter_batches(dataset, grey=model.grey)
    return list(chain.from_iterable(ordered_map(lambda load: model.judge(load()), loads, model.threads)))


def evaluate_model(
    model: Model,
    dataset: Dataset,
    *,
    basis: str = "",
    trained_groups: ArrayLike = (),
    fingerprints: np.ndarray | None = None,
) -> Evaluation:
    """Judge every row. The headline leaves out images that the model was trained on.

    `trained_groups` are the groups of its training images. The audit's `fingerprints` save decoding the rows twice.
    """
    prints = _fingerprints(dataset) if fingerprints is None else fingerprints
    stills = np.flatnonzero(dataset.is_still & (prints != 0))
    # A copy is no further evidence.
    groups = joined(dataset.groups, stills[exact_pairs(prints[stills])])
    near = groups[np.isin(dataset.groups, trained_groups)]
    dataset, results = replace(dataset, groups=groups), judged(model, dataset)
    known = _among(prints, model.card.fingerprints) & [result.verdict != "fault" for result in results]
    return score(model.card, dataset, results, known=known, basis=basis, trained_groups=near, fingerprints=prints)


def _fingerprints(dataset: Dataset) -> np.ndarray:
    def identity(frame: Frame) -> int:
        return 0 if frame.pixels is None else int.from_bytes(fingerprint(frame.pixels), "little")

    prints = np.zeros(len(dataset), "<u8")
    # Training fingerprints what it decodes in colour. A JPEG or a video decoded straight to grey may differ.
    for row, number in map_frames(dataset, identity, grey=False):
        prints[row] = number
    return prints


def _among(prints: np.ndarray, stored: bytes) -> np.ndarray:
    return np.isin(prints, np.frombuffer(stored, "<u8"))


def evaluate_path(
    model: Model,
    path: StrPath,
    group: str | None = None,
    *,
    against: Model | None = None,
    good: Sequence[str] = (),
    all_good: bool = False,
    encoding: str | None = None,
) -> Evaluation:
    """Evaluate on a folder or table: on its test split, if it has one. The keywords are the options of `evaluate`."""
    models = [model, against] if against else [model]
    if against and (unruled := [one.name for one in models if not can_pass(one.card.targets)]):
        raise SettingsError(f"--against compares verdicts, and {unruled[0]} has no rule for passing.")
    found = audit(_read(model.card, path, group, good, all_good, encoding))
    whole, prints, notes = found.dataset, found.fingerprints, list(found.dataset.notes)
    if broken := [fault.file for fault in found.faults[prints != 0] if fault]:
        notes.append(f"Left out {counted(len(broken), 'mask')} that cannot be read, or do not fit: {some(broken)}.")
        whole = replace(whole, masks=np.where(found.faults.astype(bool), np.array(None), whole.masks))
    trained = _among(prints, b"".join(one.card.fingerprints for one in models))
    rows, basis = whole.splits == "test", f"the test split of {path}"
    if not rows.any():
        rows, basis = ~rows, str(path)
    if against and (seen := int((rows & trained).sum())):
        notes.append(f"Left out {counted(seen, 'image')} that one of the two models was trained on.")
        if not (rows := rows & ~trained).any():
            raise DataError(f"One model or both were trained on every image of {basis}. Compare them on new images.")
    evaluation = evaluate_model(
        model, whole.take(rows), basis=basis, trained_groups=whole.groups[trained], fingerprints=prints[rows]
    )
    near_copies = evaluation.near_copies or _near_copies_in_training(model.card, prints[rows])
    evaluation = replace(evaluation, notes=tuple(notes), near_copies=near_copies)
    if not against or not (parts := evaluation.scores.parts):
        return evaluation
    results = judged(against, evaluation.dataset)
    return replace(
        evaluation,
        against=compared(against, results, evaluation.dataset, evaluation.images, evaluation.parts, parts.unit),
    )


def _near_copies_in_training(card: Card, prints: np.ndarray) -> int:
    """What training found of its test images, if these are they. Their near copies may not be here to see."""
    tested = np.frombuffer(card.test_fingerprints, "<u8")
    same = len(tested) and np.isin(tested, prints).all()
    return card.results.get("evaluation", {}).get("near_copies", 0) if same else 0


def _read(
    card: Card, path: StrPath, group: str | None, good: Sequence[str], all_good: bool, encoding: str | None
) -> Dataset:
    """`group` defaults to the column that grouped the training data, where the table has it."""

    def read(column: str | None) -> Dataset:
        return read_dataset(path, group=column, known=card.targets, good=good, all_good=all_good, encoding=encoding)

    try:
        dataset = read(group or card.settings.get("group"))
    except SettingsError:
        if group:
            raise
        dataset = read(None)
    _require_good_class(card, dataset, answered=bool(good))
    return dataset


def _require_good_class(card: Card, dataset: Dataset, *, answered: bool) -> None:
    """Good parts under another name would count as defects, and as caught ones if the model stops them."""
    learned = {target.name: target for target in card.targets}
    for target, labels in zip(dataset.targets, dataset.labels.T, strict=True):
        if not (own := learned.get(target.name)) or not own.good:
            continue
        if defects := [name for name in target.good if name in own.classes and name not in own.good]:
            raise SettingsError(f"--good {defects[0]}: the model learned that class as a defect.")
        present = [name for code, name in enumerate(target.classes) if (labels == code).any()]
        unknown = [name for name in present if name not in own.classes]
        if unknown and not answered and not set(present) & set(target.good):
            raise DataError(
                f"The model's good class is {some(own.good)}, but {dataset.source} has none. It has "
                f"{some(unknown, 20)}, which the model does not know. Which are the good parts? Name their class with "
                f"--good NAME. If all are defects, say --good {own.good[0]}."
            )
        doubted = [name for name in unknown if name not in target.good and name_key(name) in (OK, "good")]
        if doubted and not answered:
            raise DataError(
                f"{dataset.source} has the class {doubted[0]}, which the model does not know. If those are good parts, "
                f"say --good {doubted[0]}. If they are defects, say --good {own.good[0]}."
            )
