"""Times a model, or a candidate before it is trained."""

from weakref import WeakKeyDictionary

import numpy as np

from linelens.core.targets import score_slices
from linelens.data.dataset import Dataset
from linelens.data.pixels import iter_batches
from linelens.runtime.card import Thresholds
from linelens.runtime.model import Model
from linelens.runtime.model_file import seal
from linelens.runtime.timing import latencies_ms
from linelens.training.calibrating.camera import blind_camera
from linelens.training.calibrating.export import RawGraph
from linelens.training.calibrating.judging import bare_card
from linelens.training.calibrating.tail import finished
from linelens.training.calibrating.thresholds import Calibration
from linelens.training.fitting.candidate import Candidate

_TIMED: WeakKeyDictionary[Candidate, float] = WeakKeyDictionary()
"""Each is timed once, or noise could put it on both sides of `--max-latency`."""


def judging_ms(model: Model, dataset: Dataset, seconds: float) -> float:
    """The median time to prepare the dataset's first frame and run the graph on it."""
    frame = next(iter_batches(dataset.take(np.arange(1)), grey=model.grey))()[0]
    return float(np.median(latencies_ms(lambda: model.graph.run(model.prepare(frame)[None]), seconds)))


def latency_ms(candidate: Candidate) -> float:
    """What a passing part will take on one thread of this PC, measured on an untrained network."""
    if candidate not in _TIMED:
        _TIMED[candidate] = _timed_ms(candidate)
    return _TIMED[candidate]


def _timed_ms(candidate: Candidate) -> float:
    raw, targets = RawGraph(candidate, candidate.build()), candidate.plan.dataset.targets
    shapes = {output.name: output.type.tensor_type.shape for output in raw.model.graph.output}
    outputs = score_slices(targets)[-1].stop
    calibration = Calibration(np.ones(outputs), np.zeros(outputs), Thresholds())
    graph = finished(raw.model, targets, calibration, blind_camera(shapes["looks"].dim[1].dim_value))
    model = Model(seal(graph, bare_card(candidate, raw.factor, anomaly="raw_anomaly" in shapes)), threads=1)
    return judging_ms(model, candidate.plan.dataset, 0.2)
