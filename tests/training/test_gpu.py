"""Training on CUDA. Where there is a GPU, the other training tests use it too."""

import numpy as np
import pytest
import torch
from parts import QUICK
from torch.utils._python_dispatch import TorchDispatchMode

from linelens.training.fitting import replay
from linelens.training.fitting.answers import predict
from linelens.training.fitting.defaults import candidate_for
from linelens.training.fitting.loop import fit
from linelens.training.fitting.objective import MixedLoss
from linelens.training.planning.plan import plan_run
from linelens.training.settings import resolve_settings

RECORDED = [
    {"model": "compact"},
    {"model": "agents", "window": 16, "attention": True},
    {"model": "agents", "window": 16, "estimator": "paper", "optimiser": "sgd"},
    {"model": "test_resnet", "pretrained": False},
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def candidate(parts, **options):
    settings = resolve_settings(**{key: value for key, value in QUICK.items() if key != "report"} | options)
    return candidate_for(plan_run(parts, settings), settings)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("options", RECORDED, ids=str)
def test_a_loss_needs_nothing_that_a_recording_cannot_hold(parts, options):
    """It may neither read a number back from the device, nor make a tensor from Python's numbers."""
    own = candidate(parts, device="cpu", **options)
    network, batch = own.build(), own.examples.batch(np.arange(8))
    with Operations() as used:
        masks = batch.images / 255
        flaws = {"flawed": batch.images, "flaw_masks": masks[:, ::2, ::2]} if network.learns_flaws else {}
        network.loss(batch._replace(masks=masks, **flaws), MixedLoss(network.targets, 0)).backward()
    assert "convolution_backward" in used.names
    assert not used.names & {"_local_scalar_dense", "nonzero", "lift_fresh"}


@needs_gpu
@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_a_recorded_step_trains_as_the_plain_one_does(parts, monkeypatch, optimiser):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    own, rows, outputs = candidate(parts, device="cuda", steps=40, optimiser=optimiser), np.arange(100), []
    for plain_steps in (3, 40):
        monkeypatch.setattr(replay, "WARM_UP_STEPS", plain_steps)
        network = own.build()
        fit(network, own.lesson(rows))
        outputs.append(predict(network, own.examples, rows).outputs)
    assert outputs[0].std(0).min() > 0.02
    assert outputs[0] == pytest.approx(outputs[1], abs=0.01)


@needs_gpu
@pytest.mark.parametrize("model", ["compact", "scouts"])
def test_the_images_stay_on_the_gpu(parts, model):
    examples = candidate(parts, model=model, device="cuda").examples
    batch = examples.batch(np.arange(4), training=True)
    assert (batch.uncut.pictures[0] if batch.uncut else batch.images).is_cuda
    assert examples.resident[id(examples.images)][1].is_cuda
