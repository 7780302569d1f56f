"""Gives a network's answers the verdicts that the model file would, by the runtime's own checks."""

import numpy as np
from msgspec import structs

from linelens.data.dataset import Dataset
from linelens.data.pixels import map_frames
from linelens.frames.view import developed
from linelens.runtime.card import Card
from linelens.runtime.checks import usual_checks
from linelens.runtime.findings import Finder
from linelens.runtime.graph import PLACES
from linelens.runtime.result import Result
from linelens.runtime.verdicts import Judge
from linelens.training.calibrating.tail import SIGNALS, signal_columns
from linelens.training.calibrating.thresholds import Calibration, loosest_rule
from linelens.training.fitting.answers import Answers
from linelens.training.fitting.candidate import Candidate


def bare_card(candidate: Candidate, overview_factor: int, *, anomaly: bool) -> Card:
    """What is known before calibration."""
    settings, targets = candidate.settings, candidate.plan.dataset.targets
    return Card(
        network=settings.model,
        targets=targets,
        view=candidate.view,
        overview_factor=overview_factor,
        checks=usual_checks(
            targets, SIGNALS, signal_columns(targets, unvisited=bool(overview_factor), anomaly=anomaly)
        ),
        file_rule=loosest_rule(settings),
        signed_heat=settings.signed_heat,
    )


def with_calibration(card: Card, calibration: Calibration) -> Card:
    kept = {name: getattr(card.thresholds, name) for name in ("heat", "reach", "reject_novelty")}
    return structs.replace(card, thresholds=structs.replace(calibration.thresholds, **kept))


def signals(card: Card, calibration: Calibration, answers: Answers, camera: np.ndarray) -> np.ndarray:
    """The graph's rows (n, S), given the camera check's scores (n,)."""
    checks = [camera[:, None], *([answers["anomaly"] * calibration.anomaly_scale] if "anomaly" in answers else [])]
    unvisited = [answers["unvisited"]] if "unvisited" in answers else []
    return np.hstack([calibration.scores(answers.outputs, card.targets), np.max(checks, axis=0), *unvisited, *checks])


def verdicts(card: Card, calibration: Calibration, answers: Answers, camera: np.ndarray) -> list[Result]:
    """Without findings."""
    return list(map(Judge(card), signals(card, calibration, answers, camera).tolist()))


def results(
    card: Card, calibration: Calibration, answers: Answers, camera: np.ndarray, rows: Dataset, sizes_hw: np.ndarray
) -> list[Result]:
    """For `rows`, whose network inputs had these sizes. Stopped stills are read again, for their findings."""
    found, places = verdicts(card, calibration, answers, camera), [name for name in PLACES if name in answers]
    for result, file, frame in zip(found, rows.files, rows.frames.tolist(), strict=True):
        result.file, result.frame = str(file), frame
    finder = Finder(card, places, Judge(card))
    stopped = np.flatnonzero(np.array([bool(result.check) for result in found]) & (rows.is_still | bool(card.allow)))
    for place, pixels in map_frames(rows.take(stopped), lambda frame: frame.pixels, grey=card.view.reads_grey):
        row = stopped[place]
        maps = [
            answers.parts[name][row] * (calibration.anomaly_scale if name == "anomaly_map" else 1) for name in places
        ]
        if pixels is not None:
            found[row] = finder(found[row], maps, developed(pixels, card.view), sizes_hw[row])
    return found
