"""The evaluation as one self-contained HTML page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from linelens.core.files import StrPath
from linelens.core.layout import Table
from linelens.evaluation import charts, summary, tables, wording
from linelens.evaluation.answers import Answers, breaks_rule
from linelens.evaluation.charts import Records
from linelens.evaluation.gallery import Gallery, Item
from linelens.evaluation.operating_points import operating_points
from linelens.evaluation.pages import write_page
from linelens.evaluation.pictures import layout
from linelens.evaluation.scores import ClassScore
from linelens.evaluation.scoring import Evaluation
from linelens.runtime.captions import measured
from linelens.runtime.card import Band, Card
from linelens.runtime.describe import describe
from linelens.runtime.model import Model


def write_report(
    path: StrPath,
    model: Model,
    evaluation: Evaluation,
    *,
    curves: Records = (),
    candidates: Records = (),
    search: Records = (),
) -> None:
    """Write the page. `curves` are the trainer's records, `candidates` rows of a table, `search` the PSO's steps."""
    evaluation = replace(evaluation, card=model.card)
    scores = evaluation.scores
    gallery, against = Gallery(model, evaluation), evaluation.against
    worst, other_mistakes = gallery.mistakes()
    losses = {"training": "loss", "validation": "val_loss"}
    if any(record.get("class_loss") and record.get("value_loss") for record in curves):
        losses |= {"training, classes": "class_loss", "training, values": "value_loss"}
    columns = list(dict.fromkeys(key for candidate in candidates for key in candidate))
    faults = {one.file: one.reason for one in evaluation.parts.results if one.verdict == "fault"}
    write_page(
        path,
        Path(__file__).with_name("templates") / "report.html",
        name=Path(model.name).name,
        basis=evaluation.basis,
        scores=scores,
        conclusion=wording.conclusion(evaluation),
        warnings=wording.warnings(evaluation),
        verdicts=tables.verdict_table(scores.parts) if scores.parts else None,
        checksum=model.checksum,
        against=against
        and {
            "name": Path(against.old.name).name,
            "checksum": against.old.checksum,
            "lines": summary.comparison(against),
            "rates": tables.against_table(against),
            "gallery": _laid_out(gallery.changed(against)),
            "changed": tables.changed_table(against),
        },
        mistakes=_laid_out(worst),
        other_mistakes=other_mistakes,
        from_twins=gallery.from_twins,
        caught=_laid_out(gallery.caught()),
        seen=_laid_out(gallery.examples()),
        findings=scores.findings and (wording.finding_lines(scores.findings), tables.finding_table(scores.findings)),
        repeats=scores.repeats and wording.repeats_line(scores.repeats),
        points=operating_points(model.name, evaluation),
        changes=_changes(model.card),
        kinds=tables.kind_table(scores) if scores.kinds else None,
        anomaly=wording.anomaly_line(evaluation),
        agreement=model.card.results.get("agreement"),
        targets=[
            _target(model, evaluation, column)
            for column, target in enumerate(model.card.targets)
            if target.name in scores.targets and scores.targets[target.name].count
        ],
        loss=charts.curves({label: (curves, key) for label, key in losses.items()}, "loss"),
        validation=charts.curves({"validation": (curves, "val_score")}, "score"),
        candidates=[[key.replace("_", " ") for key in columns], *([*map(row.get, columns)] for row in candidates)]
        if candidates
        else None,
        search=charts.swarm(search) if search else None,
        faults=faults,
        facts=describe(model),
        settings=model.card.settings,
    )


def _laid_out(items: list[Item]) -> dict[str, Any] | None:
    pairs = any(len(item.pictures) > 1 for item in items)
    return {"cards": items, "layout": layout((item.pictures[0] for item in items), with_heat=pairs)} if items else None


def _changes(card: Card) -> Table:
    rows = [["time", "user", "note", "settings", "made from"]]
    for change in card.changes:
        settings = "; ".join(
            f"{key.replace('_', ' ')} {', '.join(value) if isinstance(value, list | tuple) else value}"
            for key, value in change.settings.items()
        )
        rows.append([change.time.replace("T", " "), change.user, change.note, settings, change.parent[:12]])
    return rows


def _target(model: Model, evaluation: Evaluation, column: int) -> dict[str, Any]:
    images = evaluation.images.labelled(column)
    target, truth = images.targets[column], images.truth[:, column]
    score = evaluation.scores.targets[target.name]
    section: dict[str, Any] = dict.fromkeys(("classes", "chart", "errors", "with_trained", "interval", "limits"))
    section |= {"name": target.name, "score": score, "headlines": wording.headlines(evaluation.scores, target.name)}
    if evaluation.all_images is not evaluation.scores:
        section["with_trained"] = wording.headline(evaluation.all_images.targets[target.name])
    if isinstance(score, ClassScore):
        section["classes"] = tables.class_table(score)
        if score.average_precision is not None:
            risks, is_bad = images.risks(column), breaks_rule(target, truth) == 1
            band = model.card.thresholds.bands.get(target.name, Band())
            noun = "frame" if evaluation.scores.videos else "image"
            section["chart"] = charts.trade_off(risks[~is_bad], risks[is_bad], band, noun)
        return section
    videos = evaluation.parts.take(evaluation.parts.frames > 1).labelled(column)
    steady = (videos.truth[:, column], videos.predicted(column)) if videos.results else None
    section["chart"] = charts.predicted_against_true(target, (truth, images.predicted(column)), steady)
    section["errors"] = _errors_by_range(model.card, images, column)
    section["interval"] = wording.interval_line(score)
    section["limits"] = tables.limit_table(evaluation.scores, target.name) if score.limits else None
    return section


def _errors_by_range(card: Card, images: Answers, column: int) -> Table:
    """Bias and error over the range of the true value, which R² alone would hide."""
    truth = images.truth[:, column]
    errors = images.predicted(column) - truth
    ranges = np.unique(np.quantile(truth, np.linspace(0, 1, 6), method="lower")).searchsorted(truth)
    ranges = np.unique(truth).searchsorted(truth) if len(np.unique(truth)) <= 8 else ranges.clip(min=1)
    decimals = max(0, 2 - int(np.log10(np.abs(errors).mean() or 1) // 1))
    table = [["true value", "images", "mean error", "MAE"]]
    for inside in (ranges == place for place in np.unique(ranges)):
        ends = dict.fromkeys(
            measured(card, card.targets[column], end) for end in (truth[inside].min(), truth[inside].max())
        )
        bias, error = errors[inside].mean(), np.abs(errors[inside]).mean()
        table.append([" to ".join(ends), f"{inside.sum():,}", f"{bias:+.{decimals}f}", f"{error:.{decimals}f}"])
    return table
