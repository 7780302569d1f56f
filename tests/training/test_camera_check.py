import cv2
import numpy as np
import pytest
from parts import QUICK, part, write_parts

import linelens


def burnt(seed):
    return cv2.GaussianBlur(part(seed), (0, 0), 2) // 2


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """One good image is nearly black, and a sixth of the bad ones look nothing like a part."""
    data = write_parts(tmp_path_factory.mktemp("gross") / "parts", 120)
    cv2.imwrite(str(data / "0.png"), part(0) // 20)
    for number in range(1, 21, 2):
        cv2.imwrite(str(data / f"{number}.png"), burnt(number))
    return linelens.train(data, data.parent / "part.onnx", **QUICK, targets="state", steps=200)


def test_odd_training_images_do_not_let_spoiled_ones_through(model):
    random = np.random.default_rng(0)
    grain = cv2.resize(random.integers(40, 140, (24, 24), np.uint8), (64, 64))
    defocused = (cv2.GaussianBlur(part(500), (0, 0), 3) + random.normal(0, 6, (64, 64))).astype(np.uint8)
    spoiled = grain, part(500) // 4, cv2.GaussianBlur(part(500), (0, 0), 2), defocused
    assert [model.predict(image).novelty > 1 for image in spoiled] == [True] * 4
    assert model.predict(part(500)).verdict == "pass"


def test_a_gross_defect_of_a_known_kind_is_rejected_although_unlike_a_good_part(model):
    result = model.predict(burnt(500))
    assert (result.verdict, result.novelty > 1) == ("reject", True)
