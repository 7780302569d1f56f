"""What other thresholds would do to the parts of an evaluation, each with the `adjust` command that sets it."""

import shlex
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from linelens.core.errors import SettingsError
from linelens.core.layout import Table
from linelens.evaluation.held_out import HeldOut, held_out_scores
from linelens.evaluation.operating import for_escapes, for_false_rejects
from linelens.evaluation.scored import Scored
from linelens.evaluation.scoring import count_verdicts
from linelens.evaluation.tables import OUTCOMES, outcomes

_POINTS = (
    *(("--max-false-reject", for_false_rejects, rate) for rate in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)),
    *(("--max-escape", for_escapes, rate) for rate in (0.1, 0.05, 0.01)),
)
_LEAST_STOPPED = 0.2
"""A rate that would stop fewer of the good parts than this lies too far beyond their scores to be offered."""


def operating_points(name: str, evaluation: Scored) -> Table | None:
    """The thresholds come from the scores in the file, as the command's will, or else from the evaluated data."""
    card, parts = evaluation.card, evaluation.scores.parts
    if not parts or not (tested := held_out_scores(card, evaluation)):
        return None
    here, data = HeldOut.of(replace(card, held_out=tested)), []
    if not card.held_out:
        card, data = replace(card, held_out=tested), ["--data", str(evaluation.dataset.source)]
    rows, good = [], int((HeldOut.of(card).is_bad(card) == 0).sum())
    for option, move, rate in _POINTS:
        if move is for_false_rejects and rate * good < _LEAST_STOPPED:
            continue
        with suppress(SettingsError):  # too few parts for this rate
            moved, anomaly = move(card, rate)
            if moved.thresholds != card.thresholds or anomaly != 1:
                counted = count_verdicts(here.with_anomaly_threshold(card, anomaly).answers(moved))
                words = [Path(name).name, "-o", f"{Path(name).stem}-adjusted.onnx", option, f"{rate:g}", *data]
                rows.append([f"linelens adjust {shlex.join(words)} --note WHY", *outcomes(counted)])
    header = ["command", *OUTCOMES]
    return [header, ["as it is", *outcomes(parts)], *rows] if rows else None
