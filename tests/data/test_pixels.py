import numpy as np
import pytest

from linelens.core.errors import DataError
from linelens.data import pixels
from linelens.data.pixels import iter_batches, load_masks, load_pixels
from linelens.data.read import read_dataset
from linelens.frames.view import View


@pytest.fixture
def mixed(tmp_path, save, clip):
    """Each frame's pixels are its row number."""
    save("a/1.npy", clip(150))
    save("a/2.png", clip(1, 150)[0])
    save("b/3.npy", clip(9, 151))
    return read_dataset(tmp_path)


@pytest.mark.parametrize("limit", [pixels.IN_MEMORY_BYTES, 0], ids=["in memory", "in a file"])
def test_pixels_come_in_the_datasets_order(mixed, monkeypatch, limit):
    monkeypatch.setattr(pixels, "IN_MEMORY_BYTES", limit)
    rows = np.random.default_rng(0).integers(0, 160, 300)
    found = load_pixels(mixed.take(rows), View(size_hw=(8, 12), channels=3))
    assert found.shape == (300, 8, 12, 3)
    assert (found == rows[:, None, None, None]).all()


def test_batches_give_one_frame_per_row_even_if_a_file_has_shrunk(mixed, save, clip):
    save("a/1.npy", clip(100))
    rows = np.array([155, 150, 70, 3, 3, 99, 120, 149, 151])
    frames = [frame for load in iter_batches(mixed.take(rows), grey=True) for frame in load()]
    assert [None if frame.fault else frame.pixels[0, 0] for frame in frames] == [
        155,
        150,
        70,
        3,
        3,
        99,
        None,
        None,
        151,
    ]
    with pytest.raises(DataError, match=r"1\.npy, frame 100"):
        load_pixels(mixed, View(size_hw=(8, 12)))


def test_mixed_sizes_at_full_resolution(tmp_path, save):
    pictures = [np.full((5, 7), 1000, np.uint16), np.full((9, 4), 2000, np.uint16)]
    save("a/1.png", pictures[0]), save("b/1.png", pictures[1])
    found = load_pixels(read_dataset(tmp_path), View(size_hw=None, dtype="uint16", bit_depth=12, white=2550))
    assert [(picture.shape, picture.mean()) for picture in found] == [((5, 7, 1), 100), ((9, 4, 1), 200)]


@pytest.mark.parametrize("source_hw", [(200, 400), None])
@pytest.mark.parametrize("scale", [1, 2])
def test_a_hairline_survives_crop_and_resize(tmp_path, save, source_hw, scale):
    mask = np.zeros((200 * scale, 400 * scale), np.uint8)
    mask[105 * scale, 200 * scale :] = 1
    save("bad/1.png", np.zeros((200, 400), np.uint8)), save("bad/1_mask.png", mask), save("ok/1.png")
    view = View(size_hw=(10, 10), source_hw=source_hw, roi_xywh=(100, 50, 200, 100))
    found, nothing = load_masks(read_dataset(tmp_path), view)
    assert (found.shape, found.dtype, nothing) == ((10, 10), np.uint8, None)
    assert found[5, 5:].all()
    assert found.sum() <= 12


def test_a_mask_of_another_shape_is_refused(tmp_path, save):
    save("bad/1.png"), save("bad/1_mask.png", np.zeros((24, 16), np.uint8)), save("ok/1.png")
    with pytest.raises(DataError, match=r"24x16.*16x24"):
        load_masks(read_dataset(tmp_path), View(size_hw=None))


@pytest.mark.parametrize("scale", [0.21, 0.5, 1.7])
def test_mixed_shapes_keep_their_shape_and_scale(tmp_path, save, scale):
    for name, size_hw in ("tall", (203, 61)), ("wide", (77, 150)):
        mask = np.zeros(size_hw, np.uint8)
        mask[-1, -1] = 255
        save(f"{name}/1.png", np.zeros(size_hw, np.uint8)), save(f"{name}/1_mask.png", mask)
    dataset, view = read_dataset(tmp_path), View(size_hw=None, scale=scale)
    sizes = [(round(203 * scale), round(61 * scale)), (round(77 * scale), round(150 * scale))]
    assert [picture.shape[:2] for picture in load_pixels(dataset, view)] == sizes
    assert [mask.shape for mask in load_masks(dataset, view)] == sizes
    found = pixels.load_class_maps(dataset, view)
    assert [(places.shape, places[-1, -1], places[0, 0]) for places in found] == [(sizes[0], 1, 0), (sizes[1], 2, 0)]
