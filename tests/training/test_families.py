"""One contract for every family, on the exported file."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from parts import QUICK, part

import linelens
from linelens.networks.registry import FAMILIES

SETTINGS = {
    "patches": {"steps": 60, "body": "small"},
    "compact": {"steps": 300},
    "trimmed": {"steps": 200},
    "agents": {"steps": 300, "agents": 4, "window": 24, "attention": True, "step_lengths": True},
    "scouts": {"steps": 300, "agents": 4, "window": 32, "window_shapes": True},
    "test_resnet": {"steps": 200, "pretrained": False, "learning_rate": 5e-3},
}


def test_every_family_is_covered():
    assert set(FAMILIES) <= set(SETTINGS)


@pytest.fixture(scope="module", params=SETTINGS)
def model(request, parts, tmp_path_factory):
    options = QUICK | {"model": request.param, "limit": "radius_px=:40"} | SETTINGS[request.param]
    return linelens.train(parts, tmp_path_factory.mktemp("models") / "part.onnx", **options)


def test_it_learns_classes_and_values_in_their_own_units(model):
    radii = 10 + np.arange(40) % 13
    good, bad = ([model.predict(part([9, n], int(r), spot)) for n, r in enumerate(radii)] for spot in (False, True))
    assert sum(result.outputs["state"] == "ok" for result in good) >= 37
    assert sum(result.verdict == "pass" for result in good) >= 30
    assert not any(result.verdict == "pass" for result in bad)
    assert np.abs([result.outputs["radius_px"] for result in good] - radii).mean() < 2


def test_spoiled_and_foreign_images_never_pass(model):
    image, noise = part(5), np.random.default_rng(0).integers(256, size=(64, 64))
    stripes = np.tile(np.arange(64) // 8 % 2 * 120 + 50, (64, 1))
    spoiled = [0 * image, 0 * image + 255, noise, cv2.GaussianBlur(image, (0, 0), 3), image // 4, image * 3.0, stripes]
    results = [model.predict(one.clip(0, 255).astype(np.uint8)) for one in spoiled]
    assert [(result.verdict, result.reason) for result in results] == [("review", "unlike the training images")] * 7


def test_every_door_gives_the_same_answer_every_time(model, parts):
    files = [parts / f"{number}.png" for number in range(20)]
    for file, streamed in zip(files, model.stream(files), strict=True):
        for image in (file, file.read_bytes(), cv2.imread(str(file)), cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)):
            assert model.predict(image).scores == model.predict(file).scores == pytest.approx(streamed.scores, abs=1e-4)


def test_it_explains_itself(model):
    explanation = model.explain(part(5, spot=True))
    assert explanation.overlay().shape == (64, 64, 3)
    assert set(explanation.heat) == {"state", "radius_px"} or explanation.paths.shape == (4, 2, 5)
    assert len(explanation.boxes_xyxy) or explanation.heat["state"].max() > 0


def test_the_file_is_plain_onnx_that_tells_nothing_of_this_pc(model):
    path = Path(model.name)
    onnx.checker.check_model(path, full_check=True)
    for secret in (path.parent.parent, Path(linelens.__file__).parent, Path(onnx.__file__).parents[1]):
        assert str(secret).encode() not in path.read_bytes()
    assert [file.name for file in path.parent.iterdir()] == ["part.onnx"]
