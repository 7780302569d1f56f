"""From a finished trial to a model: calibrate, fit the novelty check, export, and write the card."""

import copy
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from msgspec import structs
from torch import nn

from linelens.data.pixels import iter_batches
from linelens.evaluation.scoring import Evaluation, score
from linelens.frames.measures import vitals
from linelens.frames.resize import reduce
from linelens.networks.base import Batch, Network
from linelens.networks.novelty import Novelty
from linelens.runtime.card import Card, FileRule
from linelens.runtime.model import Model
from linelens.runtime.model_file import seal
from linelens.runtime.timing import latencies_ms
from linelens.runtime.verdicts import Judge
from linelens.training.calibration import Calibration, align, calibrate
from linelens.training.candidate import Candidate
from linelens.training.examples import epoch_order
from linelens.training.export import Shipped, check_parity, to_onnx, to_scores
from linelens.training.familiarity import COORDINATES, fit_familiarity, vitals_for
from linelens.training.heat import calibrate_heat
from linelens.training.loop import predict
from linelens.training.trial import Trial

SAMPLE_PIXELS, SAMPLE_ROWS = 40_000_000, (300, 1500)
"""The novelty check and the colour scale are fitted on a sample of about this many pixels, within these many images."""
ALIGNED_ROWS = 80
LIBRARIES = ("linelens", "torch", "timm", "onnx", "onnxruntime", "numpy", "av", "simplejpeg")
_LOCAL_SETTINGS = ("weights", "cluster", "minutes", "device", "max_latency")
"""These speak of the training PC. The card's step count stands for the time budget."""


class Shipment(NamedTuple):
    graph: bytes
    card: Card
    novelty: np.ndarray
    """Of each row of the dataset, as a check fitted without its group scored it; 0 for rows outside the sample."""


def _bare_card(candidate: Candidate, network: Network) -> Card:
    settings = candidate.settings
    return Card(
        network=settings.model,
        targets=candidate.plan.dataset.targets,
        view=candidate.view,
        overview_factor=network.overview_factor,
        file_rule=FileRule(settings.min_run, settings.max_share),
        signed_heat=settings.signed_heat,
        weights_licence=network.weights_licence,
    )


def latency_ms(candidate: Candidate) -> float:
    """What `predict` will take on one thread of this PC, measured on an untrained network."""
    network, view = candidate.build().eval(), candidate.view
    image, factor = np.zeros((*candidate.size_hw, view.channels), view.input_dtype), network.overview_factor
    overview = torch.from_numpy(reduce(image, factor)[None]) if factor else None
    example = Batch(torch.from_numpy(image[None]), torch.empty(0), overview)
    own_vitals = vitals_for(network, candidate.size_hw, candidate.view.channels)
    with torch.no_grad():
        answer = network(example.images, example.overviews)
    width, outputs = own_vitals.width + answer.features.shape[1], answer.outputs.shape[1]
    novelty = Novelty(nn.Linear(width, 2 * COORDINATES), 2, nn.Linear(width, 1))
    graph = to_onnx(Shipped(network, np.ones(outputs), np.zeros(outputs), own_vitals, novelty), example)
    model = Model(seal(graph, _bare_card(candidate, network)), threads=1)
    frame = next(iter_batches(candidate.plan.dataset.take(np.arange(1)), grey=model.grey))()[0]
    return float(np.median(latencies_ms(partial(model.judge, [frame]), 0.2)))


def _align_to_folds(calibration: Calibration, trial: Trial, network: Network) -> None:
    examples, folds = trial.candidate.examples, trial.candidate.plan.folds
    chosen = [np.unique(epoch_order(examples, fold.fitted, [0], oversample=True)[:ALIGNED_ROWS]) for fold in folds]
    outputs = np.concatenate([predict(own, examples, rows) for own, rows in zip(trial.networks, chosen, strict=True)])
    rows = np.concatenate(chosen)
    align(calibration, examples.targets, outputs, predict(network, examples, rows), examples.labels[rows])


def ship(trial: Trial, network: Network) -> Shipment:
    candidate, plan, refitted = trial.candidate, trial.candidate.plan, network not in trial.networks
    examples, settings, network = candidate.examples, candidate.settings, copy.deepcopy(network).eval()
    count = int(np.clip(SAMPLE_PIXELS / np.prod(candidate.size_hw), *SAMPLE_ROWS))
    sample = np.sort(np.random.default_rng(settings.seed).permutation(len(plan.dataset))[:count])

    card, held = _bare_card(candidate, network), plan.dataset.take(trial.rows)
    calibration = calibrate(held, trial.outputs, trial.labels, candidate.scale, card.file_rule, settings.max_escape)
    if refitted:
        _align_to_folds(calibration, trial, network)
    gain, offset, thresholds = calibration
    thresholds.heat.update(calibrate_heat(network, examples, sample[::3], plain=not settings.signed_heat))
    familiar = fit_familiarity(network, vitals_for(network, candidate.size_hw, plan.view.channels), examples, sample)
    shipped = Shipped(network, gain, offset, familiar.vitals, familiar.novelty)
    graph = to_onnx(shipped, next(examples.in_order(sample[:1])))

    measures = [vitals(examples.images[row]) for row in sample]
    used = {key: value for key, value in msgspec.to_builtins(settings).items() if key not in _LOCAL_SETTINGS}
    card = structs.replace(
        card,
        thresholds=thresholds,
        vitals={key: tuple(np.quantile([one[key] for one in measures], [0.01, 0.99]).tolist()) for key in measures[0]},
        settings=used | {"steps": trial.record.step, "threads": torch.get_num_threads()},
        fingerprints=np.unique(plan.fingerprints).tobytes(),
        versions={library: version(library) for library in LIBRARIES},
    )
    check_parity(shipped, Model(seal(graph, card)).graph, examples.in_order(sample[:: 1 + len(sample) // 16]))
    novelty = np.zeros(len(plan.dataset))
    novelty[sample] = familiar.held_out
    return Shipment(graph, card, novelty)


def held_out_evaluation(trial: Trial, shipment: Shipment, *, chosen: bool) -> Evaluation:
    """The trial's figures. In cross-validation, each fold is judged by thresholds that the other folds set."""
    candidate, plan = trial.candidate, trial.candidate.plan
    results: list[Any] = []
    max_escape = candidate.settings.max_escape
    for fold in plan.folds[: len(trial.networks)]:
        own = np.isin(trial.rows, fold.held)
        # The bound of --max-escape is a statement about all the held-out parts, so all of them set that threshold.
        others = np.ones_like(own) if own.all() or max_escape else ~own
        rows = plan.dataset.take(trial.rows[others])
        gain, offset, thresholds = calibrate(
            rows, trial.outputs[others], trial.labels[others], candidate.scale, shipment.card.file_rule, max_escape
        )
        columns = to_scores(torch.from_numpy(trial.outputs[own] * gain + offset), rows.targets)
        scores = np.column_stack([*columns, shipment.novelty[fold.held]])
        results += map(Judge(rows.targets, thresholds), scores.tolist())
    dataset = plan.dataset.take(trial.rows)
    dataset.labels[np.isnan(trial.labels)] = np.nan
    for result, file, frame in zip(results, dataset.files, dataset.frames, strict=True):
        result.file, result.frame = str(file), int(frame)
    basis = "the validation images, which also chose and calibrated the model, so the figures may flatter it"
    if len(trial.networks) > 1:
        basis = f"{len(trial.networks)}-fold cross-validation by group, calibrated " + (
            "to meet --max-escape" if max_escape else "out of fold"
        )
        basis += "; the same folds chose between candidates" * chosen
    order = np.argsort(trial.rows)
    return score(shipment.card, dataset.take(order), [results[place] for place in order], basis=basis)
