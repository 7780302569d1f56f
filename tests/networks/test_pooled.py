import numpy as np
import pytest
import torch

from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.networks.backbones import fixed_size
from linelens.networks.base import Blueprint, planes
from linelens.networks.options import NetworkOptions
from linelens.networks.registry import family_of

TARGETS = (Target("state", ("bad", "ok"), ("ok",)), Target("power"))


def build(model, channels=1, size_hw=(64, 96), **options):
    torch.manual_seed(0)
    options = NetworkOptions(model=model, **{"pretrained": False} | options)
    return family_of(model).build(Blueprint(TARGETS, channels, size_hw, options)).eval()


@pytest.mark.parametrize("pooling", ["mean", "mean+max"])
def test_heat_is_grad_cam_by_autograd(pooling):
    network = build("compact", pooling=pooling)
    torch.nn.init.uniform_(network.heads.weight, -0.5, 1)
    pixels = np.random.default_rng(0).integers(256, size=(64, 96), dtype=np.uint8)
    images = torch.from_numpy(pixels)[None, :, :, None]
    maps = network.body(planes(images))
    wanted = {}
    for column in (0, 2):
        [gradient] = torch.autograd.grad(network.read(maps).outputs[0, column], maps, retain_graph=True)
        cam = (gradient.mean((2, 3), keepdim=True) * maps).sum(1)[0].relu()  # Eq. 8 and 9
        wanted[column] = cam.detach().numpy() * cam.numel()

    heat = network(images).heat[0].relu().detach().numpy()
    assert any(cam.any() for cam in wanted.values())
    for column, cam in wanted.items():
        np.testing.assert_allclose(heat[column], cam, atol=1e-5)


@pytest.mark.parametrize("size_hw", [(61, 62), (63, 150), (150, 150)])
def test_compact_sees_every_edge(size_hw):
    images = torch.full((1, *size_hw, 1), 100.0, requires_grad=True)
    build("compact", size_hw=size_hw).body(planes(images)).sum().backward()
    assert images.grad.abs().sum(1).all() and images.grad.abs().sum(2).all()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "model", ["mobilenetv2_100", "shufflenet_v2_x1_0", "test_vit", "test_mambaout", "hrnet_w18_small"]
)
def test_backbones_take_the_same_heads(model, channels):
    size_hw = fixed_size(model, ()) or (64, 96)
    answer = build(model, channels, size_hw)(torch.zeros(2, *size_hw, channels, dtype=torch.uint8))
    assert answer.outputs.shape == (2, 3)
    assert answer.heat.shape[:2] == (2, 3)


def test_a_misspelt_model_gets_a_suggestion():
    with pytest.raises(SettingsError, match="Did you mean 'compact'"):
        fixed_size("compcat", ["compact"])


def test_wrong_weights_are_refused(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(b"not weights")
    with pytest.raises(SettingsError, match="does not hold weights"):
        build("resnet18", pretrained=True, weights=str(tmp_path / "w.safetensors"))
