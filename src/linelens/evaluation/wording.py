"""An evaluation in plain words, shared by the terminal and the report."""

import math

from linelens.core.layout import counted, number, percent
from linelens.core.targets import can_pass
from linelens.evaluation.bounds import parts_needed, upper_bound
from linelens.evaluation.scored import Scored
from linelens.evaluation.scores import ClassScore, FindingScores, Parts, Rate, Repeats, Scores, ValueScore
from linelens.runtime.card import Card
from linelens.runtime.checks.limits import COVERAGE

_OUTCOMES = {
    "pass": "passed",
    "reject": "rejected",
    "review": "sent to review",
    "unjudged": "left unjudged",
    "fault": "unreadable",
}
_MAX_GOOD_STOPPED = 0.1
_LEAST_COVERAGE = 0.8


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
    if parts.allowed:
        bad += f" Of those that passed, {parts.allowed:,} had only findings that an --allow rule accepts."
    if parts.allowed_by_mistake:
        bad += f" Warning: the rule let through {parts.allowed_by_mistake:,} labelled with another kind of defect."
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
    if evaluation.near_copies:
        lines.append(
            f"{evaluation.near_copies:,} of these {scores.images:,} images share an item, a video or a near copy with "
            "the training images, which flatters the figures. Expect less on new parts."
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
        elif isinstance(target, ValueScore):
            lines += _interval_warnings(name, target)
        else:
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
    return [*lines, *evaluation.notes]


def _interval_warnings(name: str, score: ValueScore) -> list[str]:
    lines, coverage = [], score.interval_coverage or 0.0
    if coverage < _LEAST_COVERAGE and upper_bound(coverage * score.count, score.count) < COVERAGE:
        lines.append(
            f"Only {percent(coverage, 0)} of the true values of {name} lie inside their 90% interval. The model is "
            "less exact on these parts than it claims, so one near a limit may pass. Train with parts like these."
        )
    if score.tolerance and (score.interval_width or 0) >= score.tolerance:
        lines.append(f"The 90% interval of {name} is wider than its tolerance, so no part can pass.")
    return lines


def interval_line(score: ValueScore) -> str:
    width = score.interval_width or 0.0
    share = score.tolerance and f": {percent(width / score.tolerance, 0)} of the tolerance, {number(score.tolerance)}"
    return f"The 90% interval is {number(width, '.3g' if width < 100 else '.0f')} wide{share or ''}."


def finding_lines(score: FindingScores) -> list[str]:
    named, box = score.class_and_box, f"{number(score.box.f1, '.3f')} for the box alone"
    both = f"{number(named.f1, '.3f')} for class and box, and " if named else ""
    lines = [
        f"Against {counted(score.box.marked, 'marked defect')} in {counted(score.images, 'image')}, the findings "
        f"have an F1 of {both}{box}, at an overlap (IoU) of {score.least_iou:g}."
    ]
    if score.unmarked:
        lines[0] += f" That leaves out {counted(score.unmarked, 'bad image')} with no box or usable mask."
    if score.rejected:
        lines.append(
            f"A finding lies on the defect in {score.on_defect:,} of {counted(score.rejected, 'rejected image')} "
            f"({percent(score.on_defect / score.rejected, 0)}), and the surest one does in {score.surest_on_defect:,}."
        )
    return lines


def repeats_line(score: Repeats) -> str:
    kappa = "" if score.kappa is None else f" Fleiss' kappa is {score.kappa:.2f}."
    return (
        f"Repeated shots: {counted(score.parts, 'group')} of one label, with {score.shots:,} shots. All shots got the "
        f"same verdict in {score.agreed:,} ({percent(score.agreed / score.parts, 0)}; at least "
        f"{math.floor(100 * score.lower_bound_95)}% with 95% confidence), and the right one in "
        f"{score.agreed_and_right:,}.{kappa} This is attribute agreement if each group is one part."
    )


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


def anomaly_line(evaluation: Scored) -> str:
    """Empty unless the model has an anomaly check, and there are both good and bad images."""
    auroc = evaluation.scores.anomaly_auroc
    if auroc is None or all(check.name != "anomaly" for check in evaluation.card.checks):
        return ""
    return f"The anomaly score has an image AUROC of {auroc:.4f}: 1 tells all bad images from good ones, 0.5 is chance."
