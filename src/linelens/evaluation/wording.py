"""An evaluation in plain words and small tables, shared by the terminal and the report."""

import math
import textwrap

from linelens.core.layout import Table, aligned, counted, number, percent
from linelens.core.targets import can_pass
from linelens.core.text import for_terminal
from linelens.evaluation.bounds import parts_needed
from linelens.evaluation.scored import Scored
from linelens.evaluation.scores import ClassScore, Parts, Rate, Scores, ValueScore
from linelens.runtime.card import Card
from linelens.runtime.result import VERDICTS

_OUTCOMES = {
    "pass": "passed",
    "reject": "rejected",
    "review": "sent to review",
    "unjudged": "left unjudged",
    "fault": "unreadable",
}
_MAX_GOOD_STOPPED = 0.1


def conclusion(evaluation: Scored) -> list[str]:
    """What happened to good and bad parts, and what that proves."""
    card, scores = evaluation.card, evaluation.scores
    lines = verdicts_in_words(card, scores.parts)
    if not can_pass(card.targets):
        lines += [_plainly(name, target) for name, target in scores.targets.items() if target.count]
        lines.append("This model passes nothing: it was trained without a rule for passing (--good, or --limit).")
    return lines


def verdicts_in_words(card: Card, parts: Parts | None) -> list[str]:
    lines = [card.unfit] if card.unfit else []
    if not parts:
        return lines
    passes = can_pass(card.targets)
    bad = _outcomes(parts.bad, f"bad {parts.unit}") + (_claim("escape", parts.escapes) if passes else "")
    good = _outcomes(parts.good, f"good {parts.unit}") + _claim("false-reject", parts.false_rejects)
    if passes and not any(parts.bad.values()):
        unmeasured = f"Escapes are unmeasured: no bad {parts.unit} was tested. Try the model on real defects."
        return [*lines, good, unmeasured, *_low_yield(parts)]
    return [*lines, bad, good, *(_low_yield(parts) if passes else [])]


def _low_yield(parts: Parts) -> list[str]:
    """Low escape and false-reject rates are easy to reach by sending everything to review."""
    stopped, judged = parts.false_rejects.count + parts.good_sent_to_review.count, parts.false_rejects.out_of
    if stopped <= _MAX_GOOD_STOPPED * judged:
        return []
    return [
        f"Warning: {stopped:,} of {counted(judged, f'good {parts.unit}')} ({percent(stopped / judged, 0)}) did not "
        "pass. On a line, that share of good parts would be thrown out or checked by hand. Check the labels, and "
        "train with more images like these."
    ]


def _plainly(name: str, score: ClassScore | ValueScore) -> str:
    if isinstance(score, ValueScore):
        return f"{name} was off by {number(score.mae)} on average."
    return f"{name} was right for {score.count - score.errors:,} of {counted(score.count, 'image')}."


def _outcomes(counts: dict[str, int], noun: str) -> str:
    if not any(counts.values()):
        return f"No {noun} was tested."
    outcomes = [f"{counts[verdict]:,} {words}" for verdict, words in _OUTCOMES.items() if counts[verdict]]
    outcomes = outcomes if counts["pass"] else ["none passed", *outcomes]
    return f"Of {counted(sum(counts.values()), noun)}: {', '.join(outcomes)}."


def _claim(name: str, rate: Rate) -> str:
    if not rate.out_of:
        return f" The {name} rate is not known."
    groups = f", from {counted(rate.groups, 'independent group')}" if rate.groups < rate.out_of else ""
    return f" The {name} rate is at most {math.ceil(rate.upper_bound_95 * 1000) / 10:g}% (95% confidence{groups})."


def warnings(evaluation: Scored) -> list[str]:
    """What a reader must know before trusting the figures."""
    scores, everything, lines = evaluation.scores, evaluation.all_images, []
    if everything is not scores:
        lines.append(
            f"The model was trained on {evaluation.trained_on:,} of these {everything.images:,} images, or on exact "
            f"copies. The figures are for the other {scores.images:,}."
        )
    elif evaluation.trained_on:
        lines.append("The model was trained on all of these images, so the figures say nothing about new parts.")
    if evaluation.beside_trained_frames:
        lines.append(
            f"The model was trained on other frames of the same videos as {evaluation.beside_trained_frames:,} of "
            "these. Expect less on new videos."
        )
    if scores.faults:
        first = next(result for result in evaluation.images.results if result.verdict == "fault")
        lines.append(
            f"{counted(scores.faults, 'image')} could not be judged, and no accuracy counts them. "
            f"The first is {first.file}: {first.reason.rstrip('.')}."
        )
    for name, target in scores.targets.items():
        if not target.count:
            lines.append(f"{name} could not be tested: no image that was judged has a label for it.")
        elif isinstance(target, ClassScore):
            if target.untested_classes:
                lines.append(f"Classes of {name} that could not be tested: {', '.join(target.untested_classes)}.")
            if target.new_classes:
                lines.append(
                    f"Classes of {name} that the model never learned, counted as errors and as not good: "
                    f"{', '.join(target.new_classes)}."
                )
    if scores.parts and 0 < scores.parts.escapes.groups < parts_needed(0.1):
        lines.append(
            f"There are few bad parts. Showing at most 10% escapes takes {parts_needed(0.1)} independent ones without "
            f"a miss, and 1% takes {parts_needed(0.01)}."
        )
    return lines


def headline(score: ClassScore | ValueScore, noun: str = "image") -> str:
    """One target's main figures on one line."""
    if isinstance(score, ValueScore):
        return (
            f"R² {number(score.r2, '.3f')}, MAE {number(score.mae)}, {percent(score.interval_coverage, 0)} inside "
            f"their 90% interval, on {counted(score.count, noun)}"
        )
    ranking = "" if score.average_precision is None else f", average precision {score.average_precision:.4f}"
    return (
        f"{counted(score.errors, 'error')} in {counted(score.count, noun)}, accuracy {percent(score.accuracy)}, "
        f"balanced accuracy {percent(score.balanced_accuracy)}{ranking}"
    )


def headlines(scores: Scores, name: str) -> list[str]:
    """One target's line for images and, where there are videos, another for those."""
    if not scores.videos:
        return [headline(scores.targets[name])]
    return [headline(scores.targets[name], "frame"), headline(scores.targets_per_video[name], "video")]


def class_table(score: ClassScore) -> Table:
    rows: Table = [["class", "images", "precision", "recall", "F1"]]
    for name, one in score.classes.items():
        rows.append(
            [name, f"{one.count:,}", *(number(figure, ".4f") for figure in (one.precision, one.recall, one.f1))]
        )
    return rows


def verdict_table(parts: Parts) -> Table:
    kinds = {"good": parts.good, "bad": parts.bad} | (
        {"unlabelled": parts.unlabelled} if any(parts.unlabelled.values()) else {}
    )
    shown = [v for v in VERDICTS if v in ("pass", "reject", "review") or any(row[v] for row in kinds.values())]
    return [[f"{parts.unit}s", *shown], *([kind, *(f"{row[v]:,}" for v in shown)] for kind, row in kinds.items())]


def kind_table(scores: Scores) -> Table:
    """What became of each kind of defect. A part is caught if it is rejected or sent to review."""
    rows: Table = [
        ["defect", f"{scores.parts.unit if scores.parts else 'image'}s", "pass", "reject", "review", "caught"]
    ]
    for name, counts in scores.kinds.items():
        shown = [counts[verdict] for verdict in ("pass", "reject", "review")]
        caught = percent(1 - shown[0] / sum(shown), 0) if sum(shown) else "-"
        rows.append([name, *(f"{count:,}" for count in (sum(counts.values()), *shown)), caught])
    return rows


def anomaly_line(evaluation: Scored) -> str:
    """Empty unless the model has an anomaly check, and there are both good and bad images."""
    auroc = evaluation.scores.anomaly_auroc
    if auroc is None or all(check.name != "anomaly" for check in evaluation.card.checks):
        return ""
    return f"The anomaly score has an image AUROC of {auroc:.4f}: 1 tells all bad images from good ones, 0.5 is chance."


def summary(evaluation: Scored) -> str:
    scores = evaluation.scores
    sentences = conclusion(evaluation) + ([f"Tested on: {evaluation.basis.rstrip('.')}."] if evaluation.basis else [])
    sentences += [f"Note: {warning}" for warning in warnings(evaluation)]
    lines = [
        line
        for text in sentences
        for line in textwrap.wrap(text, 116, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    ]
    if scores.kinds and (len(scores.kinds) > 1 or not scores.targets):
        lines += ["", *aligned(kind_table(scores), "  ")]
    if ranking := anomaly_line(evaluation):
        lines += ["", ranking]
    for name, target in scores.targets.items():
        if not target.count:
            continue
        lines += ["", *(f"{name}: {line}" for line in headlines(scores, name))]
        if isinstance(target, ClassScore):
            confusion: Table = [["true \\ predicted", *target.confusion]]
            confusion += [[true, *map(str, row.values())] for true, row in target.confusion.items()]
            lines += [*aligned(class_table(target), "  "), "", *aligned(confusion, "  ")]
    if evaluation.all_images is not scores and scores.targets:
        lines += ["", "With the images that the model was trained on:"]
        lines += [f"  {name}: {headline(target)}" for name, target in evaluation.all_images.targets.items()]
    return "\n".join(map(for_terminal, lines))
