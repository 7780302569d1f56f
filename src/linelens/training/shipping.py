"""From a finished trial to a model: calibrate, fit the novelty check, export, and write the card."""

import copy
from importlib.metadata import version
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from msgspec import structs

from linelens.frames.measures import vitals
from linelens.networks.base import Network
from linelens.runtime.card import Card, FileRule
from linelens.runtime.checks import usual_checks
from linelens.runtime.model import Model
from linelens.runtime.model_file import seal
from linelens.training.calibration import Calibration, align, calibrate
from linelens.training.candidate import Candidate
from linelens.training.examples import epoch_order
from linelens.training.export import Shipped, check_parity, to_onnx
from linelens.training.familiarity import fit_familiarity, vitals_for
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
    """Of each row of the dataset, as a check fitted without it scored it. Complete only if there is no test set."""


def bare_card(candidate: Candidate, network: Network) -> Card:
    settings = candidate.settings
    targets = candidate.plan.dataset.targets
    novelty = sum(target.width for target in targets)
    columns = {"camera": novelty} | ({"unvisited": novelty + 1} if network.overview_factor else {})
    return Card(
        checks=usual_checks(targets, "scores", columns),
        network=settings.model,
        targets=candidate.plan.dataset.targets,
        view=candidate.view,
        overview_factor=network.overview_factor,
        file_rule=FileRule(settings.min_run, settings.max_share),
        signed_heat=settings.signed_heat,
        weights_licence=network.weights_licence,
    )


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
    shuffled = np.random.default_rng(settings.seed).permutation(len(plan.dataset))
    sample = np.sort(shuffled[:count])

    card, held = bare_card(candidate, network), plan.dataset.take(trial.rows)
    calibration = calibrate(held, trial.outputs, trial.labels, candidate.scale, card.file_rule, settings.max_escape)
    if refitted:
        _align_to_folds(calibration, trial, network)
    gain, offset, thresholds = calibration
    thresholds.heat.update(calibrate_heat(network, examples, sample[::3], plain=not settings.signed_heat))
    own_vitals = vitals_for(network, candidate.size_hw, plan.view.channels)
    familiar = fit_familiarity(network, own_vitals, examples, shuffled, count, score_all=plan.test is None)
    shipped = Shipped(network, gain, offset, familiar.vitals, familiar.novelty)
    graph = to_onnx(shipped, next(examples.in_order(sample[:1])))

    measures = [vitals(examples.images[row]) for row in sample]
    used = {key: value for key, value in msgspec.to_builtins(settings).items() if key not in _LOCAL_SETTINGS}
    card = structs.replace(
        card,
        thresholds=structs.replace(thresholds, reject_novelty=familiar.reject_novelty),
        vitals={key: tuple(np.quantile([one[key] for one in measures], [0.01, 0.99]).tolist()) for key in measures[0]},
        settings=used | {"steps": trial.record.step, "threads": torch.get_num_threads()},
        fingerprints=np.unique(plan.fingerprints).tobytes(),
        versions={library: version(library) for library in LIBRARIES},
    )
    check_parity(shipped, Model(seal(graph, card)).graph, examples.in_order(sample[:: 1 + len(sample) // 16]))
    return Shipment(graph, card, familiar.held_out)
