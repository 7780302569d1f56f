"""The scores of held-out parts as a card keeps them, and their verdicts under other thresholds."""

import base64
import io
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any

import numpy as np

from linelens.core.targets import score_slices
from linelens.evaluation.answers import Answers, any_bad, breaks_rule, frames_by_part
from linelens.evaluation.scored import Scored
from linelens.runtime.allowance import reconsider
from linelens.runtime.card import Card, FileRule
from linelens.runtime.file_rule import frames_that_decide
from linelens.runtime.result import ANOMALY, Finding, Result
from linelens.runtime.verdicts import Judge

_GRAVITY = {"pass": 0, "unjudged": 0, "review": 1, "reject": 2, "fault": 3}


@dataclass(frozen=True)
class HeldOut:
    """One entry per still or video. Faults are left out."""

    rows: np.ndarray
    """(N, S): the graph's row. For a video, each score is the one that decides it, and each value its median."""
    extremes: np.ndarray
    """(N, T, 2): a value's lowest and highest answers that are frequent enough to decide."""
    truth: np.ndarray
    """(N, T, 2): a value's lowest and highest label. For a class, 1 if it is not good, or else 0. NaN if unknown."""
    groups: np.ndarray
    frames: np.ndarray
    finding_parts: np.ndarray
    """(F,): the part that each finding belongs to."""
    finding_labels: np.ndarray
    finding_sizes: np.ndarray
    """(F, 2): area and length, in source pixels."""
    finding_scores: np.ndarray
    classes: np.ndarray
    """(N, T): the index of a class label, which lies beyond the card's classes if it has none such. NaN if unknown."""

    @classmethod
    def of(cls, card: Card) -> "HeldOut":
        with np.load(io.BytesIO(base64.b64decode(card.held_out["npz"])), allow_pickle=False) as arrays:
            return cls(**arrays)

    def stored(self, basis: str) -> dict[str, Any]:
        file = io.BytesIO()
        np.savez_compressed(file, **{field.name: getattr(self, field.name) for field in fields(self)})
        return {"basis": basis, "parts": len(self.rows), "npz": base64.b64encode(file.getvalue()).decode()}

    def with_anomaly_threshold(self, card: Card, threshold: float) -> "HeldOut":
        """The scores that the graph gives once an anomaly score of `threshold` has become 1."""
        rows = self.rows.copy()
        rows[:, [check.column for check in card.checks if check.name == "anomaly"]] /= threshold
        return replace(self, rows=rows)

    def is_bad(self, card: Card) -> np.ndarray:
        """1 where the labels break the card's rules, 0 where they meet them, and NaN where they do not say."""
        flags = [
            truth[:, 0] if target.is_class else np.maximum(*(breaks_rule(target, end) for end in truth.T))
            for target, truth in zip(card.targets, self.truth.swapaxes(0, 1), strict=True)
            if target.good or target.has_limit
        ]
        return any_bad(np.stack(flags, axis=1)) if flags else np.full(len(self.rows), np.nan)

    def answers(self, card: Card) -> Answers:
        """The verdicts that the card gives these parts, by the runtime's own checks."""
        judge, unit = Judge(card), card.mm_per_pixel or 1.0
        findings: list[list[Finding]] = [[] for _ in self.rows]
        columns = (self.finding_parts, self.finding_labels, self.finding_scores, self.finding_sizes)
        for part, label, score, (area, length) in zip(*(column.tolist() for column in columns), strict=True):
            findings[part].append(Finding(label, score, (0, 0, 0, 0), area * unit * unit, length * unit))
        results = []
        for part, row in enumerate(self.rows.tolist()):
            if self.frames[part] == 1:
                results.append(_judged(card, judge, row, findings[part]))
            else:
                results.append(_judged_video(card, judge, row, findings[part], self.extremes[part]))
        return Answers(card.targets, results, self.classes, self.is_bad(card), self.groups, self.frames)


def _judged(card: Card, judge: Judge, row: list[float], findings: list[Finding]) -> Result:
    result = judge(row)
    if not card.allow or result.check in ("", "camera"):
        return result
    result.findings = [finding for finding in findings if finding.label != ANOMALY or result.anomaly > 1]
    return reconsider(result, card, judge)


def _judged_video(card: Card, judge: Judge, row: list[float], findings: list[Finding], extremes: np.ndarray) -> Result:
    spans = zip(card.targets, score_slices(card.targets), extremes.tolist(), strict=True)
    values = [(target, span.start, ends) for target, span, ends in spans if not target.is_class]
    results = []
    for end in (0, 1):
        extreme = row.copy()
        for _, column, ends in values:
            extreme[column] = ends[end]
        results.append(_judged(card, judge, extreme, findings))
    result = max(results, key=lambda result: _GRAVITY[result.verdict])
    for target, column, _ in values:
        margin = card.thresholds.file_margins.get(target.name, card.thresholds.margins.get(target.name, 0.0))
        if result.verdict == "pass" and not all(
            map(target.within_limits, (row[column] - margin, row[column] + margin))
        ):
            result.verdict = "review"
    return result


def deciding_frame(scores: np.ndarray, rule: FileRule) -> int:
    """The frame whose score is the highest threshold at which a video with these scores, in order, is stopped."""
    level = np.sort(scores)[-min(frames_that_decide(rule, len(scores)), len(scores))]
    if len(scores) >= rule.min_run:
        level = max(level, np.lib.stride_tricks.sliding_window_view(scores, rule.min_run).min(axis=1).max())
    return int(np.flatnonzero(scores == level)[0])


def _reduced(card: Card, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """A part's row and extremes from the rows (frames, S) of its frames, and the frame whose findings stand for it."""
    if len(rows) == 1:
        values = [
            0 if t.is_class else rows[0, s.start] for t, s in zip(card.targets, score_slices(card.targets), strict=True)
        ]
        return rows[0], np.repeat(values, 2).reshape(-1, 2), 0
    rule, extremes, frame = card.file_rule, np.zeros((len(card.targets), 2)), 0
    row = np.array([column[deciding_frame(column, rule)] for column in rows.T])
    for place, (target, span) in enumerate(zip(card.targets, score_slices(card.targets), strict=True)):
        own = rows[:, span]
        if not target.is_class:
            extremes[place] = own[deciding_frame(-own[:, 0], rule), 0], row[span.start]
            row[span] = np.median(own)
        elif target.good:
            frame = deciding_frame(own[:, ~np.isin(target.classes, target.good)].sum(axis=1), rule)
            row[span] = own[frame]
    return row, extremes, frame


def held_out_scores(card: Card, evaluation: Scored) -> dict[str, Any]:
    """For `Card.held_out`. Each result's `scores` must be the whole row that the card's checks read."""
    images, unit = evaluation.images, card.mm_per_pixel or 1.0
    labels = np.stack(
        [breaks_rule(t, own) if t.is_class else own for t, own in zip(images.targets, images.truth.T, strict=True)], 1
    )
    faults = images.verdicts == "fault"
    every = frames_by_part(images, evaluation.dataset.parts)
    judged = [not faults[rows].any() for rows in every]
    parts = list(compress(every, judged))
    if not parts:
        return {}
    is_class = np.array([target.is_class for target in card.targets])
    reduced = [_reduced(card, np.array([images.results[row].scores for row in rows])) for rows in parts]
    truth = [
        np.where(is_class, any_bad(labels[rows].T), [np.fmin.reduce(labels[rows]), np.fmax.reduce(labels[rows])]).T
        for rows in parts
    ]
    findings = [
        (part, finding)
        for part, (rows, (_, _, frame)) in enumerate(zip(parts, reduced, strict=True))
        for finding in images.results[rows[frame]].findings
    ]
    return HeldOut(
        rows=np.array([row for row, _, _ in reduced], np.float32),
        extremes=np.array([extremes for _, extremes, _ in reduced], np.float32),
        truth=np.array(truth),
        groups=images.groups[[rows[0] for rows in parts]],
        frames=np.array([len(rows) for rows in parts]),
        finding_parts=np.array([part for part, _ in findings], np.int64),
        finding_labels=np.array([finding.label for _, finding in findings], str),
        finding_sizes=np.array([(f.area / unit**2, f.length / unit) for _, f in findings]).reshape(-1, 2),
        finding_scores=np.array([finding.score for _, finding in findings]),
        classes=np.where(is_class, evaluation.parts.truth[judged], np.nan),
    ).stored(evaluation.basis)
