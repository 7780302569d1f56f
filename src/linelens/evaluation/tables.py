"""An evaluation's tables, shared by the terminal, notebooks and the report."""

from linelens.core.layout import Table, number, percent
from linelens.evaluation.against import Against
from linelens.evaluation.scores import ClassScore, FindingScores, Parts, Scores, ValueScore
from linelens.runtime.result import VERDICTS

OUTCOMES = ("escapes", "false rejects", "good parts sent to review")


def out_of(count: int, total: int) -> str:
    """`3 of 120 (2.5%)`."""
    return f"{count:,} of {total:,} ({percent(count / total, 1)})" if total else "-"


def outcomes(parts: Parts | None) -> list[str]:
    """A cell for each of OUTCOMES."""
    rates = (parts.escapes, parts.false_rejects, parts.good_sent_to_review) if parts else ()
    return [out_of(rate.count, rate.out_of) for rate in rates] or ["-"] * len(OUTCOMES)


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


def confusion_table(score: ClassScore) -> Table:
    rows = [[true, *map(str, row.values())] for true, row in score.confusion.items()]
    return [["true \\ predicted", *score.confusion], *rows]


def limit_table(scores: Scores, name: str) -> Table:
    """What became of the values on either side of each limit. Videos get rows of their own."""
    rows: Table = [["limit", "escapes", "false rejects", "sent to review"]]
    units = (
        {", frames": scores.targets, ", videos": scores.targets_per_video} if scores.videos else {"": scores.targets}
    )
    for unit, targets in units.items():
        for side, one in score.limits.items() if isinstance(score := targets[name], ValueScore) else ():
            stopped = (out_of(count, one.within) for count in (one.false_rejects, one.sent_to_review))
            rows.append([f"{side}, {one.limit:.10g}{unit}", out_of(one.escapes, one.beyond), *stopped])
    return rows


def finding_table(score: FindingScores) -> Table:
    rows: Table = [["findings", "marked", "found", "matched", "precision", "recall", "F1"]]
    for name, one in [*score.classes.items(), ("box alone", score.box)]:
        shares = (number(share, ".3f") for share in (one.precision, one.recall, one.f1))
        rows.append([name, *(f"{count:,}" for count in (one.marked, one.found, one.matched)), *shares])
    return rows


def against_table(against: Against) -> Table:
    rows: Table = [["", "old", "new", "only the old", "only the new"]]
    for name, one in (("escapes", against.escapes), ("good parts stopped", against.good_stopped)):
        rows.append(
            [name, out_of(one.old, one.out_of), out_of(one.new, one.out_of), f"{one.only_old:,}", f"{one.only_new:,}"]
        )
    return rows


def changed_table(against: Against) -> Table:
    return [["file", "part", "old", "new"], *([one.file, one.part, one.old, one.new] for one in against.changed)]
