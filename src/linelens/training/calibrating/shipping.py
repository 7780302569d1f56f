"""From a finished trial to a model: calibrate, export, fit the camera check, and write the card."""

import copy
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from msgspec import structs

from linelens.core.console import say
from linelens.core.errors import LinelensError
from linelens.evaluation.evaluate import evaluate_model
from linelens.evaluation.held_out import held_out_scores
from linelens.evaluation.operating import for_escapes
from linelens.evaluation.scoring import Evaluation
from linelens.frames.measures import vitals
from linelens.networks.base import Network
from linelens.runtime.allowance import parse_allow
from linelens.runtime.card import Card, FileRule
from linelens.runtime.file_rule import calibrate_file_rule
from linelens.runtime.graph import Graph
from linelens.runtime.model import Model
from linelens.runtime.model_file import seal
from linelens.training.calibrating.agreement import agreement
from linelens.training.calibrating.camera import fit_camera
from linelens.training.calibrating.export import RawGraph
from linelens.training.calibrating.fitness import unfit_because
from linelens.training.calibrating.held_out import HeldOutParts
from linelens.training.calibrating.judging import bare_card, signals, verdicts, with_calibration
from linelens.training.calibrating.tail import finished
from linelens.training.calibrating.thresholds import Calibration, calibrate, frames_of_parts
from linelens.training.fitting.answers import predict
from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.trial import Trial
from linelens.training.planning.plan import Plan

LIBRARIES = ("linelens", "torch", "timm", "onnx", "onnxruntime", "numpy", "av", "simplejpeg")
_LOCAL_SETTINGS = ("weights", "ignore", "cluster", "minutes", "device", "max_latency")
"""These speak of the training PC. The card's step count stands for the time budget."""
PARITY_IMAGES, PARITY_TOLERANCE = 16, 2e-3
MEASURED_IMAGES = 300
TRACED_IMAGES = 100
"""It takes this many with findings to show that a product's marks cannot be traced."""
REACH = 1.2
"""A class accounts for defects this much stranger and longer than its held-out ones."""
UNCALIBRATED = (
    "This model is not fit for a line: only some folds speak for it, too few to meet --max-escape. "
    "Train it again, for longer."
)


class Shipment(NamedTuple):
    graph: bytes
    card: Card
    evaluation: Evaluation
    notes: dict[str, Any]
    """For the card's `results`."""


def _spread(rows: int, count: int) -> np.ndarray:
    return np.arange(rows)[:: 1 + rows // count]


def _described(card: Card, trial: Trial, network: Network) -> Card:
    """The card with everything but its thresholds and figures."""
    candidate = trial.candidate
    plan, settings, dataset = candidate.plan, candidate.settings, candidate.plan.dataset
    measures = [vitals(candidate.images[row]) for row in _spread(len(dataset), MEASURED_IMAGES)]
    used = {key: value for key, value in msgspec.to_builtins(settings).items() if key not in _LOCAL_SETTINGS}
    boxes = settings.use_masks and any(not shape.polygons for shapes in dataset.shapes for shape in shapes or ())
    return structs.replace(
        card,
        allow=parse_allow(settings.allow, card.targets),
        mm_per_pixel=settings.mm_per_pixel,
        ignored=plan.ignored,
        # Tracing would keep a fast video waiting, and would undo boxes that were learned as they were drawn.
        outline_findings=bool(dataset.is_still.all()) and not boxes,
        vitals={key: tuple(np.quantile([one[key] for one in measures], [0.01, 0.99]).tolist()) for key in measures[0]},
        settings=used | {"steps": trial.record.step or None, "threads": torch.get_num_threads()},
        fingerprints=np.unique(plan.fingerprints).tobytes(),
        test_fingerprints=np.unique(plan.audit.fingerprints[plan.test_rows]).tobytes(),
        trained_at=datetime.now().astimezone().isoformat(timespec="seconds"),
        versions={library: version(library) for library in LIBRARIES},
        weights_licence=network.weights_licence,
    )


def _file_rule(card: Card, calibration: Calibration, held: HeldOutParts) -> FileRule:
    trial = held.trial
    settings, normal = trial.candidate.settings, trial.candidate.normal[trial.rows]
    found = [result.verdict for result in verdicts(card, calibration, trial.answers, held.camera)]
    parts = frames_of_parts(trial.candidate.plan.dataset.take(trial.rows))
    fitted = calibrate_file_rule([found[row] for row in part] for part in parts if normal[part].all())
    return FileRule(
        settings.min_run or fitted.min_run, fitted.max_share if settings.max_share is None else settings.max_share
    )


def _reach(held_out: Evaluation) -> dict[str, tuple[float, float]]:
    """From the findings on parts that are labelled with their class. A class without any accounts for nothing."""
    card, images, reach = held_out.card, held_out.images, {}
    for target, truth in zip(images.targets, images.truth.T, strict=True):
        for label in (name for name in target.classes if target.good and name not in target.good):
            shown = truth == target.classes.index(label)
            shown |= [any(shape.label == label for shape in own or ()) for own in held_out.dataset.shapes]
            seen = [
                (result.anomaly, finding.length / (card.mm_per_pixel or 1.0))
                for result in compress(images.results, shown)
                for finding in result.findings
                if finding.label == label
            ]
            score, length = (REACH * np.max(seen or [(0.0, 0.0)], axis=0)).tolist()
            reach[label] = score, length
    return reach


def _tracing_helps(traced: Evaluation, held: HeldOutParts, calibration: Calibration) -> bool:
    """On a busy surface no mark stands out, and looking for one would only cost time.

    A very coarse map keeps its tracing in any case, since its findings would otherwise be merged into one.
    """
    found = [result.findings for result in traced.images.results]
    if not traced.card.outline_findings or sum(map(bool, found)) < TRACED_IMAGES:
        return traced.card.outline_findings
    rough = held.as_shipped(structs.replace(traced.card, outline_findings=False), calibration, "")
    return found != [result.findings for result in rough.images.results]


def _check_parity(graph: Graph, candidate: Candidate, network: Network, calibration: Calibration) -> None:
    """Raise unless the file gives the network's scores on real images. The twins' figures rest on that."""
    rows = _spread(len(candidate.plan.dataset), PARITY_IMAGES)
    found = np.concatenate([graph.scores(candidate.images[row][None]) for row in rows])
    camera = found[:, next(check.column for check in graph.card.checks if check.name == "camera")]
    on_cpu = replace(candidate.examples, device=torch.device("cpu"))  # where export has left the network
    wanted = signals(graph.card, calibration, predict(network, on_cpu, rows), camera)
    units = np.ones(wanted.shape[1])
    units[: len(calibration.gain)] = np.maximum(calibration.gain, 1)
    gaps = (np.abs(found - wanted) / (units + 1e-3 * np.abs(wanted))).max(1)
    # Rounding can tip a choice between two equally good moves, after which an agent rightly sees other pixels.
    gap = np.quantile(gaps, 0.8, method="lower") if "windows" in graph.places else np.max(gaps)
    if not gap <= PARITY_TOLERANCE:
        raise LinelensError(f"The exported graph differs from the trained network by {gap:.2g}, so it was not saved.")


def tested(model: Model, plan: Plan) -> Evaluation:
    assert plan.test
    known = {"trained_groups": plan.dataset.groups, "fingerprints": plan.audit.fingerprints[plan.test_rows]}
    return evaluate_model(model, plan.test, basis="the test images, used for nothing else", **known)


def ship(trial: Trial, network: Network, *, chosen: bool) -> Shipment:
    """`chosen` says that the trial's held-out parts also chose between candidates."""
    candidate, calibration, notes = trial.candidate, calibrate(trial), {}
    plan, max_escape = candidate.plan, candidate.settings.max_escape
    card = bare_card(candidate, network.overview_factor, anomaly="anomaly" in trial.answers)
    if network not in trial.networks:
        holds, notes["agreement"] = agreement(trial, network, with_calibration(card, calibration), calibration)
        say(notes["agreement"])
        if not holds:  # only that twin's own held-out parts speak for it
            trial = trial.first_fold(calibration.anomaly_scale)
            network, calibration = trial.networks[0], calibrate(trial)

    network = copy.deepcopy(network)
    raw = RawGraph(candidate, network)
    camera, scores = fit_camera(raw, candidate, trial.rows)
    thresholds = structs.replace(calibration.thresholds, heat=network.full_heat, reject_novelty=camera.reject_novelty)
    card, held = structs.replace(_described(card, trial, network), thresholds=thresholds), HeldOutParts(trial, scores)
    card = structs.replace(card, file_rule=_file_rule(card, calibration, held))
    also = "; the same folds chose between candidates" * chosen
    plain = held.as_shipped(structs.replace(card, allow={}), calibration, "as calibrated")
    card = structs.replace(card, outline_findings=_tracing_helps(plain, held, calibration))
    thresholds = structs.replace(card.thresholds, reach=_reach(plain))
    card = structs.replace(card, thresholds=thresholds, held_out=held_out_scores(card, plain))
    if max_escape and len(trial.networks) == len(plan.folds):
        card, threshold = for_escapes(card, max_escape)
        calibration = calibration._replace(anomaly_scale=calibration.anomaly_scale / threshold)
    elif max_escape:
        card = structs.replace(card, unfit=UNCALIBRATED)

    graph = finished(raw.model, card.targets, calibration, camera)
    model = Model(seal(graph, card), threads=candidate.settings.threads)
    _check_parity(model.graph, candidate, network, calibration)
    if plan.test:
        evaluation = tested(model, plan)
    elif max_escape:  # its bound is a statement about all the held-out parts, so all of them set the thresholds
        evaluation = held.as_shipped(card, calibration, f"calibrated to meet --max-escape{also}")
    else:
        evaluation = held.out_of_fold(card, f"calibrated out of fold{also}")
    unfit = card.unfit or unfit_because(evaluation, candidate, model.graph)
    return Shipment(graph, structs.replace(card, unfit=unfit), evaluation, notes)
