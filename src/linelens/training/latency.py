"""Times a model, or a candidate before it is trained."""

from functools import partial

import numpy as np
import torch
from torch import nn

from linelens.data.dataset import Dataset
from linelens.data.pixels import iter_batches
from linelens.frames.resize import reduce
from linelens.networks.base import Batch
from linelens.networks.novelty import Novelty
from linelens.runtime.model import Model
from linelens.runtime.model_file import seal
from linelens.runtime.timing import latencies_ms
from linelens.training.candidate import Candidate
from linelens.training.export import Shipped, to_onnx
from linelens.training.familiarity import COORDINATES, vitals_for
from linelens.training.shipping import bare_card


def judging_ms(model: Model, dataset: Dataset, seconds: float) -> float:
    """The median time to judge the dataset's first frame."""
    frame = next(iter_batches(dataset.take(np.arange(1)), grey=model.grey))()[0]
    return float(np.median(latencies_ms(partial(model.judge, [frame]), seconds)))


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
    return judging_ms(Model(seal(graph, bare_card(candidate, network)), threads=1), candidate.plan.dataset, 0.2)
