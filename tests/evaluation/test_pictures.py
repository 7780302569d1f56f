import base64

import cv2
import numpy as np
import pytest

from linelens.evaluation.pictures import fitted, layout


def decoded(picture):
    return cv2.imdecode(np.frombuffer(base64.b64decode(picture.url.split(",")[1]), np.uint8), cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize(
    ("size_hw", "shown_hw", "note", "stacked"),
    [
        ((960, 1280), (480, 640), "", False),
        ((1280, 512), (640, 256), "", False),
        ((48, 1200), (48, 1200), "", True),
        ((1200, 48), (48, 1200), "turned: its top is on the left", True),
        ((48, 3001), (152, 1001), "cut into 3 lines", True),
        ((51200, 64), (156, 1600), "turned: its top is on the left; cut into 8 lines", True),
    ],
)
def test_strips_keep_their_detail_and_get_their_heat_maps_underneath(size_hw, shown_hw, note, stacked):
    picture = fitted(np.zeros((*size_hw, 3), np.uint8))
    assert (decoded(picture).shape, picture.note) == (shown_hw, note)
    assert layout([picture], with_heat=True).stacked == stacked


def test_a_tall_strip_reads_like_text_from_its_top():
    pixels = np.zeros((2400, 48, 3), np.uint8)
    for quarter, level in enumerate((40, 80, 120, 160)):
        pixels[600 * quarter :] = level
    assert decoded(fitted(pixels))[24::52, 300::600] == pytest.approx(np.array([[40, 80], [120, 160]]), abs=2)
