"""An inspection as a row of the history."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from linelens.core.targets import score_slices
from linelens.core.text import for_terminal
from linelens.line.inspection import Inspection
from linelens.runtime.checks.anomaly import UNLIKE_GOOD
from linelens.runtime.model import Model
from linelens.runtime.result import Result

_REMARK = re.compile(r" \([^(]*\)$")
_CAMERA = re.compile(r"(?!\d+ )[^:;]*: |")
_FIGURE = re.compile(r"\b(?!0 )\d+(?:[.,x]\d+)*")
STOPPED = ("reject", "review", "fault")


class Layout(NamedTuple):
    """A row of the table `models`."""

    checksum: str
    name: str
    columns: tuple[str, ...]
    mm_per_pixel: float | None = None


class Row(NamedTuple):
    """A row of the table `results`, but for its id, model and views."""

    time: float
    kind: str
    part_id: str
    product: str
    camera: str
    verdict: str
    decided_by: str
    defect: str
    risk: float | None
    anomaly: float | None
    cells: str


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def layout_of(model: Model) -> Layout:
    return Layout(model.checksum, for_terminal(model.name), tuple(model.rows.columns), model.card.mm_per_pixel)


def scores_of(result: Result, views: Sequence[Inspection] = ()) -> tuple[float | None, float | None]:
    """The highest risk, and the highest anomaly score of any camera, where there are any."""
    anomaly = max([result.anomaly, *(view.result.anomaly for view in views)])
    return max(result.risks.values(), default=None), anomaly if result.outputs else None


def row_of(inspection: Inspection, result: Result) -> Row:
    if not (result.file.isprintable() and result.reason.isprintable()):  # a file name need not be valid UTF-8
        result.file, result.reason = for_terminal(result.file), for_terminal(result.reason)
    return Row(
        inspection.time,
        inspection.kind,
        inspection.part_id,
        inspection.product,
        inspection.camera,
        result.verdict,
        result.check,
        _defect(inspection.model, result) if result.verdict in STOPPED else "",
        *scores_of(result, inspection.views),
        as_json(list(inspection.model.rows.record(result).values())),
    )


def fault_cause(reason: str) -> str:
    """The reason without advice, part ids or figures, so that like faults count together. A camera keeps its name."""
    _, rest = _CAMERA.split(reason, maxsplit=1)
    return reason.removesuffix(rest) + _FIGURE.sub("N", _REMARK.sub("", rest).partition("; ")[0])


def _defect(model: Model, result: Result) -> str:
    """What a stopped part counts as in the Pareto: its defect class, or else the reason without its figures."""
    if result.verdict == "fault":
        return fault_cause(result.reason)
    if result.check == "anomaly":
        return UNLIKE_GOOD
    if result.check == "allow" and result.findings:
        labels = [finding.label for finding in result.findings]
        return max(labels, key=lambda label: len(label) * (label in result.reason))  # the one whose rule was broken
    if (result.verdict, result.check) == ("reject", "class"):
        for target, span in zip(model.card.targets, score_slices(model.card.targets), strict=True):
            if target.name != result.check_target:
                continue
            if (named := result.outputs[target.name]) not in target.good:
                return str(named)
            chances = zip(result.scores[span], target.classes, strict=False)
            if defects := [(chance, name) for chance, name in chances if name not in target.good]:
                return max(defects)[1]
    return _REMARK.sub("", result.reason)
