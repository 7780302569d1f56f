"""An evaluation as sentences and tables, for a terminal or a notebook."""

import html
import math
import textwrap
from collections.abc import Iterable

from linelens.core.layout import Table, aligned, counted
from linelens.core.text import for_terminal
from linelens.evaluation import tables, wording
from linelens.evaluation.against import MARGIN, Against, Difference
from linelens.evaluation.bounds import parts_needed
from linelens.evaluation.scored import Scored
from linelens.evaluation.scores import ClassScore

Block = str | Table
"""A paragraph or a table. An empty paragraph separates subjects."""
_MOST_CHANGED = 20


def comparison(against: Against) -> list[str]:
    """Whether the new model is shown to be no worse, and why."""
    rates = {"escapes": against.escapes, "stopped good parts": against.good_stopped}
    verdict = "shown to be no worse than" if against.no_worse else "not shown to be as good as"
    if worse := [name for name, one in rates.items() if one.outcome == "worse"]:
        verdict = f"worse, in {' and '.join(worse)}, than"
    lines = [
        f"The new model is {verdict} {against.old.name}. On {counted(against.parts, against.unit)} that neither was "
        f"trained on, {counted(len(against.changed), 'verdict')} changed.",
        *(_rise(name, one) for name, one in rates.items()),
    ]
    if not against.no_worse and not worse:
        lines.append(
            f"No worse means a rise of at most {100 * MARGIN:g} points in both. Showing that takes at least "
            f"{parts_needed(MARGIN)} independent bad parts, and as many good ones."
        )
    if against.old_faults:
        lines.append(f"{against.old.name} could not judge {against.old_faults:,} of them, which count as stopped.")
    return lines


def _rise(name: str, rate: Difference) -> str:
    if not rate.out_of:
        return f"The share of {name} is unmeasured."
    if rate.outcome == "worse":
        bound = f"rose by at least {math.floor(1000 * rate.rise_at_least) / 10:g}"
    else:
        points = math.ceil(1000 * rate.rise_at_most) / 10
        bound = f"fell by at least {-points:g}" if points < 0 else f"can have risen by at most {points:g}"
    return (
        f"{name.capitalize()} went from {rate.old:,} to {rate.new:,} of {rate.out_of:,}: the share {bound} "
        "percentage points (95% confidence)."
    )


def blocks(evaluation: Scored) -> list[Block]:
    scores, against = evaluation.scores, evaluation.against
    told: list[Block] = [*wording.conclusion(evaluation)]
    told += [f"Tested on: {evaluation.basis.rstrip('.')}."] if evaluation.basis else []
    told += [f"Note: {warning}" for warning in wording.warnings(evaluation)]
    if against:
        told += ["", *comparison(against)]
        told += ["", tables.changed_table(against)[: 1 + _MOST_CHANGED]] if against.changed else []
        if (more := len(against.changed) - _MOST_CHANGED) > 0:
            told.append(f"And {more:,} more: --json and --report list them all.")
    if scores.kinds and (len(scores.kinds) > 1 or not scores.targets):
        told += ["", tables.kind_table(scores)]
    if ranking := wording.anomaly_line(evaluation):
        told += ["", ranking]
    if scores.findings:
        told += ["", *wording.finding_lines(scores.findings)]
        told += [tables.finding_table(scores.findings)] if len(scores.findings.classes) > 1 else []
    if scores.repeats:
        told += ["", wording.repeats_line(scores.repeats)]
    for name, target in scores.targets.items():
        if not target.count:
            continue
        told += ["", *(f"{name}: {line}" for line in wording.headlines(scores, name))]
        if isinstance(target, ClassScore):
            told += [tables.class_table(target), "", tables.confusion_table(target)]
        elif target.limits:
            told += [wording.interval_line(target), tables.limit_table(scores, name)]
    if evaluation.all_images is not scores and scores.targets:
        told += ["", "With the images that the model was trained on:"]
        told += [f"  {name}: {wording.headline(target)}" for name, target in evaluation.all_images.targets.items()]
    return told


def as_text(told: Iterable[Block]) -> str:
    wrapper = textwrap.TextWrapper(116, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    return "\n".join(
        wrapper.fill(for_terminal(block)) if isinstance(block, str) else "\n".join(aligned(block, "  "))
        for block in told
    )


def as_html(told: Iterable[Block]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(
        f"<p>{html.escape(block)}</p>"
        if isinstance(block, str)
        else f"<table><thead>{row('th', block[0])}</thead>{''.join(row('td', cells) for cells in block[1:])}</table>"
        for block in told
        if block
    )
