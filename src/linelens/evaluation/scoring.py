"""From one result per dataset row to an Evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from linelens.data.dataset import Dataset
from linelens.evaluation import metrics, summary, wording
from linelens.evaluation.answers import Answers, breaks_rule, has_rule, per_image, per_part
from linelens.evaluation.bounds import grouped_upper_bound
from linelens.evaluation.places import finding_scores
from linelens.evaluation.repeats import attribute_agreement
from linelens.evaluation.scored import Scored
from linelens.evaluation.scores import ClassScore, OneClass, OneLimit, Parts, Rate, Scores, ValueScore
from linelens.runtime.captions import tolerance
from linelens.runtime.card import Card
from linelens.runtime.result import VERDICTS, Result


class Evaluation(Scored):
    """How a model did on a labelled set."""

    def __repr__(self) -> str:
        return f"<Evaluation: {' '.join(wording.conclusion(self))}>"

    def _repr_html_(self) -> str:
        return summary.as_html(summary.blocks(self))

    def as_dict(self) -> dict[str, Any]:
        """The figures, as JSON types. `all_images` is there when it differs from the headline."""
        figures: dict[str, Any] = {"basis": self.basis}
        figures |= {"conclusion": wording.conclusion(self), "warnings": wording.warnings(self)}
        figures |= msgspec.to_builtins(self.scores)
        figures |= {"images_trained_on": self.trained_on, "frames_of_videos_trained_on": self.beside_trained_frames}
        figures["near_copies"] = self.near_copies
        if self.against:
            figures["against"] = self.against.as_dict() | {"conclusion": summary.comparison(self.against)}
        if self.all_images is not self.scores:
            figures["all_images"] = msgspec.to_builtins(self.all_images)
        return figures

    def summary(self) -> str:
        """The figures for a terminal, with the conclusion in plain words first."""
        return summary.as_text(summary.blocks(self))


def score(
    card: Card,
    dataset: Dataset,
    results: Sequence[Result],
    *,
    known: np.ndarray | None = None,
    basis: str = "",
    trained_groups: ArrayLike = (),
    fingerprints: np.ndarray | None = None,
) -> Evaluation:
    """Score one result per row of `dataset`.

    `known` marks the rows that the model was trained on, and `trained_groups` are the groups of its training images.
    With the rows' `fingerprints`, a copy of a picture does not count as a repeated shot.
    """
    if len(results) != len(dataset):
        raise ValueError(f"There are {len(results)} results for {len(dataset)} rows.")
    known = np.zeros(len(dataset), bool) if known is None else np.asarray(known, bool)
    beside = np.isin(dataset.parts, dataset.parts[known]) & ~known
    near = np.isin(dataset.groups, np.union1d(trained_groups, dataset.groups[known])) & ~known & ~beside
    pictures = np.arange(len(dataset)) if fingerprints is None else fingerprints
    images = per_image(card, dataset, results)
    parts = per_part(card, images, dataset.parts)
    headline = everything = _scores(card, images, parts)
    if known.any() and (~known & (images.verdicts != "fault")).any():
        dataset, images, pictures = dataset.take(~known), images.take(~known), pictures[~known]
        parts = per_part(card, images, dataset.parts)
        headline = _scores(card, images, parts)
    headline.findings = finding_scores(card, dataset, images)
    if headline.parts:
        firsts = np.unique(dataset.parts, return_index=True)[1]
        headline.repeats = attribute_agreement(parts, np.where(parts.frames > 1, firsts, pictures[firsts]))
    counts = int(known.sum()), int(beside.sum())
    return Evaluation(card, basis, headline, everything, *counts, dataset, images, parts, int(near.sum()))


def _scores(card: Card, images: Answers, parts: Answers) -> Scores:
    videos, judged = parts.take(parts.frames > 1), images.take(images.verdicts != "fault")
    return Scores(
        images=len(images.results),
        faults=int((images.verdicts == "fault").sum()),
        targets=_targets(card, images),
        videos=len(videos.results),
        targets_per_video=_targets(card, videos) if videos.results else {},
        parts=count_verdicts(parts) if has_rule(card.targets) else None,
        anomaly_auroc=_number(metrics.auroc(judged.is_bad, [result.anomaly for result in judged.results])),
        kinds=_kinds(parts),
    )


def _number(figure: float) -> float | None:
    return float(figure) if math.isfinite(figure) else None


def _share(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _targets(card: Card, answers: Answers) -> dict[str, ClassScore | ValueScore]:
    return {
        target.name: _class_score(answers.labelled(column), column, target.classes)
        if target.is_class
        else _value_score(answers.labelled(column), column)
        for column, target in enumerate(card.targets)
        if len(target.classes) != 1
    }


def _class_score(answers: Answers, column: int, learned: tuple[str, ...]) -> ClassScore:
    target, truth, predicted = answers.targets[column], answers.truth[:, column], answers.predicted(column)
    names = target.classes
    counts = metrics.confusion(truth, predicted, len(names))
    sizes = dict(zip(names, counts.sum(axis=1).tolist(), strict=True))
    figures = zip(names, metrics.precision(counts), metrics.recall(counts), metrics.f1(counts), strict=True)
    ranking = math.nan
    if target.good and not (is_bad := breaks_rule(target, truth)).all():
        ranking = metrics.average_precision(is_bad, answers.risks(column))
    return ClassScore(
        count=len(truth),
        errors=int((truth != predicted).sum()),
        accuracy=_share(truth == predicted),
        balanced_accuracy=_number(metrics.balanced_accuracy(truth, predicted)),
        average_precision=_number(ranking),
        classes={name: OneClass(sizes[name], *map(_number, three)) for name, *three in figures},
        confusion={name: dict(zip(names, row, strict=True)) for name, row in zip(names, counts.tolist(), strict=True)},
        untested_classes=[name for name in learned if not sizes[name]],
        new_classes=[name for name in names if sizes[name] and name not in learned],
    )


def _value_score(answers: Answers, column: int) -> ValueScore:
    truth, predicted = answers.truth[:, column], answers.predicted(column)
    target = answers.targets[column]
    low, high = np.array([result.intervals[target.name] for result in answers.results]).reshape(-1, 2).T
    within, let_through = breaks_rule(target, truth) == 0, np.isin(answers.verdicts, ("pass", "unjudged"))
    limits = {}
    for side, limit, edge, outwards in (("lower", target.low, low, -1), ("upper", target.high, high, 1)):
        if limit is not None:
            beyond, rejected, doubted = (outwards * (values - limit) > 0 for values in (truth, predicted, edge))
            flags = beyond, beyond & let_through, within, within & rejected, within & doubted & ~rejected
            limits[side] = OneLimit(limit, *(int(own.sum()) for own in flags))
    return ValueScore(
        count=len(truth),
        r2=_number(metrics.r2(truth, predicted)),
        mae=_number(metrics.mae(truth, predicted)),
        interval_coverage=_share((low <= truth) & (truth <= high)),
        interval_width=float(np.mean(high - low)) if len(truth) else None,
        tolerance=tolerance(target),
        limits=limits,
    )


def _counts(verdicts: np.ndarray) -> dict[str, int]:
    return {verdict: int((verdicts == verdict).sum()) for verdict in VERDICTS}


def _kinds(parts: Answers) -> dict[str, dict[str, int]]:
    ruled = [(column, target) for column, target in enumerate(parts.targets) if target.good]
    verdicts = parts.verdicts
    return {
        f"{target.name} {name}" if len(ruled) > 1 else name: _counts(verdicts[among])
        for column, target in ruled
        for code, name in enumerate(target.classes)
        if name not in target.good and (among := parts.truth[:, column] == code).any()
    }


def count_verdicts(parts: Answers) -> Parts:
    verdicts, good, bad = parts.verdicts, parts.is_bad == 0, parts.is_bad == 1

    def rate(verdict: str, among: np.ndarray) -> Rate:
        judged = among & (verdicts != "fault")
        failed, groups = verdicts[judged] == verdict, parts.groups[judged]
        return Rate(
            int(failed.sum()), len(failed), len(np.unique(groups)), _share(failed), grouped_upper_bound(failed, groups)
        )

    is_video = parts.frames > 1
    allowed = parts.take(bad & (verdicts == "pass") & np.array([one.check == "allow" for one in parts.results], bool))
    return Parts(
        unit="image" if not is_video.any() else "video" if is_video.all() else "file",
        good=_counts(verdicts[good]),
        bad=_counts(verdicts[bad]),
        unlabelled=_counts(verdicts[~good & ~bad]),
        escapes=rate("pass", bad),
        false_rejects=rate("reject", good),
        good_sent_to_review=rate("review", good),
        allowed=len(allowed.results),
        allowed_by_mistake=sum(_is_misnamed(allowed, row) for row in range(len(allowed.results))),
    )


def _is_misnamed(parts: Answers, row: int) -> bool:
    found = {finding.label for finding in parts.results[row].findings}
    return bool(found) and any(
        code not in [place for place, label in enumerate(target.classes) if label in found or label in target.good]
        for target, code in zip(parts.targets, parts.truth[row].tolist(), strict=True)
        if target.good and not math.isnan(code)
    )
