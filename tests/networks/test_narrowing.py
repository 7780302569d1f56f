import copy

import numpy as np
import torch
from parts import part

from linelens.core.targets import Target
from linelens.networks.base import Blueprint, planes
from linelens.networks.options import NetworkOptions
from linelens.networks.patches.network import PatchNetwork
from linelens.training.fitting.flaws import littered


def as_planes(picture):
    return planes(torch.from_numpy(picture[None]))


@torch.no_grad()
def test_both_narrowed_bodies_see_new_parts_as_the_whole_one_does():
    pictures = [part(seed, 20, side=128)[..., None] for seed in range(12)]
    targets = (Target("state", ("ok", "spot"), ("ok",)),)
    whole = PatchNetwork(Blueprint(targets, 1, (128, 128), NetworkOptions(body="small"))).eval()
    whole.fix_gates([*map(as_planes, pictures)])
    narrowed = copy.deepcopy(whole)
    narrowed.narrow(map(as_planes, littered(pictures, 0)))

    weights = [sum(one.numel() for one in network.body.parameters()) for network in (narrowed, whole)]
    assert weights[0] < 0.6 * weights[1]
    new = as_planes(part(99, 20, side=128, spot=True)[..., None])
    for before, after in zip(whole.body(new), narrowed.body(new), strict=True):
        assert np.corrcoef(before.flatten(), after.flatten())[0, 1] > 0.9
    for frozen, tuned in zip(narrowed.body(new), narrowed.branch.body(new), strict=False):
        torch.testing.assert_close(tuned, frozen, atol=0.01, rtol=0.01)
