"""The library's verbs. They import what they need when called, so `import linelens` stays light."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linelens.core.console import say
from linelens.core.errors import needs_extra
from linelens.core.files import StrPath

if TYPE_CHECKING:
    from linelens.data.audit import Audit
    from linelens.evaluation.scoring import Evaluation
    from linelens.runtime.model import Model


def train(
    data: StrPath | Sequence[StrPath],
    out: StrPath = "part.onnx",
    *,
    config: StrPath | None = None,
    start_from: StrPath | None = None,
    report: bool = True,
    **options: Any,
) -> "Model":
    """Train on one or several folders or tables, write the model to `out` with a report beside it, and return it.

    `options` are the fields of `linelens.training.settings.Settings`. They override those of the TOML file `config`,
    and those of the earlier model `start_from`. A run that was stopped resumes when it is started again.
    """
    with needs_extra("train"):
        from linelens.training.train import train

    return train(data, out, config, start_from, report, options)


def evaluate(
    model: "Model | StrPath",
    data: StrPath,
    *,
    against: "Model | StrPath | None" = None,
    good: str | Sequence[str] = (),
    all_good: bool = False,
    group: str | None = None,
    encoding: str | None = None,
) -> "Evaluation":
    """Score a model on a labelled folder or table: on its test split, if it has one.

    With `against`, also compare its verdicts with that older model's, on the images that neither was trained on.
    """
    from linelens.evaluation.evaluate import evaluate_path
    from linelens.runtime.model import Model, load

    def loaded(one: "Model | StrPath") -> Model:
        return one if isinstance(one, Model) else load(one)

    old = None if against is None else loaded(against)
    return evaluate_path(loaded(model), data, group, against=old, good=good, all_good=all_good, encoding=encoding)


def adjust(
    model: "Model | StrPath",
    out: StrPath,
    *,
    note: str,
    max_false_reject: float | None = None,
    max_escape: float | None = None,
    limit: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
    mm_per_pixel: float | None = None,
    data: StrPath | None = None,
    good: str | Sequence[str] = (),
    all_good: bool = False,
    group: str | None = None,
    encoding: str | None = None,
) -> "Model":
    """Write a copy of a model file with other thresholds, limits or rules to `out`, print the cost, and return it."""
    from linelens.evaluation.adjust import Wishes, adjust_file
    from linelens.runtime.model import Model

    limits, rules = ((given,) if isinstance(given, str) else tuple(given) for given in (limit, allow))
    wishes = Wishes(max_false_reject, max_escape, limits, rules, mm_per_pixel)
    path = model.name if isinstance(model, Model) else model
    done = adjust_file(path, out, note, wishes, data, good=good, all_good=all_good, group=group, encoding=encoding)
    say(f"{done.cost}\nWrote {out}.")
    return done.model


def check(
    data: StrPath,
    *,
    targets: str | list[str] | None = None,
    group: str | None = None,
    good: str | Sequence[str] = (),
    all_good: bool = False,
    encoding: str | None = None,
    bayer: str | None = None,
) -> "Audit":
    """Audit a dataset: unreadable files, sizes, duplicates, copies across splits and conflicting labels."""
    from linelens.data.audit import audit
    from linelens.data.read import read_dataset

    dataset = read_dataset(Path(data), targets=targets, group=group, good=good, all_good=all_good, encoding=encoding)
    return audit(dataset, bayer)


def compare(data: StrPath, out: StrPath, **options: Any) -> Any:
    """Train several models or settings on one split, and write a table and a page to the folder `out`."""
    with needs_extra("train"):
        from linelens.experiments.compare import compare

    return compare(data, out, **options)
