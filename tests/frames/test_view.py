import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from linelens.core.errors import FrameError
from linelens.frames.frame import Frame
from linelens.frames.measures import fingerprint, vitals
from linelens.frames.resize import at_most, reduce, resize
from linelens.frames.view import View, check_depth, prepare, prepare_together, sized, to_display

GREY = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8)
VIEW = View(size_hw=(40, 60), source_hw=(40, 60))
DEEP = View(size_hw=(40, 60), source_hw=(40, 60), dtype="uint16", bit_depth=12, black=0, white=4080)
THERMAL = View(size_hw=None, dtype="float32", bit_depth=32, black=20, white=71)


@pytest.mark.parametrize("size_hw", [(40, 60), (17, 23), (64, 64)])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_form_of_an_array_gives_the_same_input(size_hw, channels):
    view = View(size_hw=size_hw, source_hw=(40, 60), channels=channels)
    expected = prepare(GREY, view)
    assert (expected.shape, expected.dtype) == ((*size_hw, channels), view.input_dtype)
    rgb = np.dstack([GREY] * 3)
    for form in (GREY[:, :, None], rgb, rgb[:, :, ::-1], np.dstack([rgb, 0 * GREY]), np.asfortranarray(GREY)):
        found = prepare(form, view)
        assert found.flags.c_contiguous
        assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        (GREY.T, "60x40.*40x60"),
        (GREY[:, :56], "40x56.*40x60"),
        (GREY[:1, :1], "1x1"),
        (GREY[:0], "empty"),
        (GREY.ravel(), "shape"),
        (np.stack([GREY] * 3), "channels come first"),
        (np.array(5), "shape"),
        (GREY > 9, "bool"),
        (GREY.astype(str), "numbers"),
        (GREY.astype(complex), "numbers"),
        (GREY.astype(np.uint16), "16-bit.*8-bit.*--bit-depth"),
        (GREY.astype(np.int64), "int64.*8-bit"),
        (GREY.astype(float), "float64.*8-bit.*--bit-depth"),
        (GREY / 128 - 1, "from -1 to.*whole numbers from 0 to 255"),
        (np.dstack([GREY] * 2), "pairs of bytes"),
    ],
)
def test_what_cannot_be_judged_is_named(pixels, words):
    with pytest.raises(FrameError, match=words):
        prepare(pixels, VIEW)


def test_a_new_size_of_the_same_shape_is_resized():
    doubled = GREY.repeat(2, 0).repeat(2, 1)
    assert np.array_equal(prepare(doubled, VIEW)[:, :, 0], GREY)
    assert np.array_equal(prepare(doubled, sized(VIEW, None))[:, :, 0], GREY)
    assert prepare(GREY[:27, :40], VIEW).shape == (40, 60, 1)
    assert prepare(GREY.T, View(size_hw=(8, 8))).shape == (8, 8, 1)


def test_a_crop_needs_the_trained_size():
    view = View(size_hw=None, source_hw=(40, 60), roi_xywh=(5, 10, 30, 20))
    assert np.array_equal(prepare(GREY, view)[:, :, 0], GREY[10:30, 5:35])
    with pytest.raises(FrameError, match=r"80x120.*40x60"):
        prepare(GREY.repeat(2, 0).repeat(2, 1), view)
    with pytest.raises(FrameError, match="does not fit"):
        prepare(GREY[:20], View(size_hw=None, roi_xywh=(5, 10, 30, 20)))


def test_deep_pixels_keep_their_precision_on_a_fixed_scale():
    dark = np.full((40, 60), 17, np.uint16)
    assert prepare(dark, DEEP) == pytest.approx(17 / 16)
    assert prepare(dark.astype(">u2"), DEEP).dtype == np.float32
    assert prepare(np.array([[20.0, 30.1, 80.0]]), THERMAL).ravel() == pytest.approx([0, 50.5, 300])
    assert to_display(np.array([[0.0, 30.0, 80.0]]), THERMAL)[0].tolist() == [[0] * 3, [50] * 3, [255] * 3]
    with pytest.raises(FrameError, match="not a number"):
        prepare(np.array([[20.0, np.nan]]), THERMAL)


def test_bit_depth_settles_a_mismatch():
    wide = GREY.astype(np.uint16)
    for pixels, depth, words in [(GREY, 8, "8-bit.*12-bit"), (wide << 8, 16, "16-bit.*12-bit")]:
        with pytest.raises(FrameError, match=words):
            prepare(pixels, DEEP)
        assert np.array_equal(prepare(pixels, DEEP, depth), prepare(wide << 4, DEEP))
    for pixels, depth in [(wide << 4, 12), (wide * 257, 16), (GREY.astype(np.int64), 8), (GREY, 12)]:
        assert np.array_equal(prepare(pixels, VIEW, depth)[:, :, 0], GREY)
    with pytest.raises(FrameError, match="do not fit"):
        prepare(wide << 8, VIEW, 12)


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_floats_from_0_to_1_are_a_share_of_the_range(kind):
    shares = (GREY / 255).astype(kind)
    assert np.array_equal(prepare(shares, VIEW)[:, :, 0], GREY)
    assert np.array_equal(to_display(shares, VIEW)[:, :, 0], GREY)
    with pytest.raises(FrameError, match="leave out --bit-depth"):
        prepare(shares, VIEW, 8)
    with pytest.raises(FrameError, match="whole numbers from 0 to 4095"):
        prepare(shares, DEEP)


def test_a_model_of_floats_from_0_to_1_takes_whole_numbers_of_a_stated_depth():
    view = View(size_hw=None, dtype="float32", bit_depth=32, black=0, white=1)
    assert prepare(GREY, view, 8)[:, :, 0] == pytest.approx(GREY, abs=1e-3)


def test_values_of_a_shallower_camera_are_not_judged_as_a_dark_picture():
    view = View(size_hw=(40, 60), dtype="uint16", bit_depth=16, black=0, white=65280, lowest_peak=50000)
    wide = GREY.astype(np.uint16)
    with pytest.raises(FrameError, match=r"only up to 4080.*--bit-depth"):
        check_depth(Frame(wide << 4), view)
    assert np.array_equal(prepare(wide << 4, view, 12), prepare(wide << 8, view))
    assert np.array_equal(to_display(wide << 4, view, 12)[:, :, 0], GREY)
    check_depth(Frame(wide << 7), view)
    check_depth(Frame(wide << 4, bit_depth=16), view)
    check_depth(Frame(wide << 4), replace(view, lowest_peak=3000))  # as where only defects are bright


@given(st.tuples(st.integers(1, 90), st.integers(1, 90)), st.tuples(st.integers(1, 40), st.integers(1, 40)), st.data())
def test_no_pixel_is_skipped_by_resizing(source_hw, size_hw, data):
    dot = np.zeros(source_hw, np.float32)
    dot[tuple(data.draw(st.integers(0, side - 1)) for side in source_hw)] = 1
    resized = resize(dot, size_hw)
    assert resized.shape == size_hw
    assert resized.max() > 0


def test_fine_stripes_do_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (300, 150))
    assert np.ptp(resize(stripes, (70, 70))) <= 1


def test_a_picture_for_display_shrinks_but_never_grows_or_vanishes():
    assert [at_most(GREY, longest).shape for longest in (30, 60, 90)] == [(20, 30), (40, 60), (40, 60)]
    assert at_most(np.zeros((1, 900, 3), np.uint8), 30).shape == (1, 30, 3)


def test_reduce_averages_blocks_and_rounds_up():
    assert np.abs(reduce(GREY[:, :, None], 4)[:, :, 0] - GREY.reshape(10, 4, 15, 4).mean(axis=(1, 3))).max() <= 1
    assert reduce(np.zeros((41, 63, 3), np.float32), 8).shape == (6, 8, 3)


def test_vitals_follow_dimming_and_blur():
    usual = vitals(prepare(GREY, VIEW))
    assert usual["brightness"] == pytest.approx(GREY.mean())
    assert vitals(prepare(resize(GREY, (10, 15)), VIEW))["sharpness"] < usual["sharpness"] / 4


def test_a_fingerprint_sees_one_pixel_and_the_shape():
    changed = GREY.copy()
    changed[3, 3] ^= 1
    assert len({fingerprint(GREY), fingerprint(changed), fingerprint(GREY.reshape(60, 40))}) == 3


@pytest.mark.parametrize("size_hw", [(10, 14), (5, 7)])
def test_frames_prepared_together_equal_those_prepared_alone(size_hw):
    view = View(size_hw=size_hw, source_hw=(10, 14))
    pictures = list(np.random.default_rng(0).integers(256, size=(3, 10, 14), dtype=np.uint8))
    assert np.array_equal(prepare_together(pictures, view), [prepare(one, view) for one in pictures])
    for odd_one in (None, pictures[0][:5], pictures[0].astype(np.uint16)):
        assert prepare_together([*pictures, odd_one], view) is None
