import cv2
import numpy as np
import pytest

from linelens.core.errors import FrameError, SettingsError
from linelens.frames.bayer import PATTERNS, bayer_pattern, likely_pattern
from linelens.frames.view import View, prepare, to_display

RNG = np.random.default_rng(0)
SCENE = cv2.resize(RNG.integers(30, 220, (4, 5, 3), np.uint8), (100, 80))


def mosaic(pattern, scene=SCENE):
    raw = np.empty(scene.shape[:2], scene.dtype)
    for place, colour in enumerate(pattern):
        cells = slice(place // 2, None, 2), slice(place % 2, None, 2)
        raw[cells] = scene[cells][:, :, "rgb".index(colour)]
    return raw


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_mosaic_gives_the_colours_of_its_scene_under_any_crop(pattern):
    view = View(size_hw=None, channels=3, roi_xywh=(11, 7, 50, 40), bayer=pattern)
    raw = mosaic(pattern)
    assert np.abs(prepare(raw, view) - SCENE[7:47, 11:61].astype(int)).max() <= 4
    assert np.array_equal(prepare(np.dstack([raw] * 3), view), prepare(raw, view))
    assert np.array_equal(prepare(SCENE, view), SCENE[7:47, 11:61])
    assert np.array_equal(to_display(raw, view)[7:47, 11:61], prepare(raw, view))


def test_a_deep_mosaic_keeps_its_depth():
    view = View(size_hw=None, channels=3, dtype="uint16", bit_depth=12, white=4080, bayer="grbg")
    assert np.abs(prepare(mosaic("grbg", SCENE.astype(np.uint16) << 4), view) - SCENE).mean() < 1


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_colour_model_does_not_take_a_mosaic_for_grey(pattern):
    with pytest.raises(FrameError, match=pattern):
        prepare(mosaic(pattern), View(size_hw=None, channels=3))
    assert prepare(mosaic(pattern), View(size_hw=None, channels=3, bayer="none")).shape == SCENE.shape


def test_grey_pictures_are_not_taken_for_mosaics():
    grey = SCENE[:, :, 1]
    stripes = grey + np.resize(np.uint8([0, 30]), grey.shape[1])
    noise = RNG.integers(0, 256, grey.shape, np.uint8)
    assert not any(map(likely_pattern, [grey, stripes, stripes.T, noise, 0 * grey, grey[:5]]))


def test_a_pattern_may_be_typed_as_the_camera_names_it():
    typed = ["RGGB", "BayerRG8", "BayerGB12p", "bayer_bg", "None"]
    assert list(map(bayer_pattern, typed)) == ["rggb", "rggb", "gbrg", "bggr", "none"]
    with pytest.raises(SettingsError, match="rggb"):
        bayer_pattern("rgb")
