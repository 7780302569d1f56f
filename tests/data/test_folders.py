import numpy as np
import pytest

from linelens.core.errors import DataError, SettingsError
from linelens.core.targets import Target
from linelens.data.read import read_dataset


def test_split_folders_bind_classes_by_name(tmp_path, save, labels_of):
    for name in ["Train/OK/1.png", "Train/007/day 1/1.PNG", "Train/None/1.png", "valid/ok/1.png", "TEST/划痕/1.png"]:
        save(f"unzipped/{name}")
    save("__MACOSX/unzipped/Train/OK/1.png")
    dataset = read_dataset(tmp_path)
    assert dataset.targets == (Target("label", ("007", "None", "OK", "划痕")),)
    assert sorted(zip(dataset.splits, labels_of(dataset), strict=True)) == [
        ("test", "划痕"), ("train", "007"), ("train", "None"), ("train", "OK"), ("val", "OK"),
    ]  # fmt: skip


def test_valid_beside_invalid_is_a_class(tmp_path, save):
    for name in ["valid/a/1.png", "invalid/a/1.png", "preview.png"]:
        save(name)
    dataset = read_dataset(tmp_path)
    assert dataset.targets[0].classes == ("invalid", "valid")
    assert "preview.png" in dataset.notes[0]


def test_a_models_classes_keep_their_places(tmp_path, save, labels_of):
    save("OK/1.png")
    save("dent/1.png")
    known = (Target("power", low=1), Target("state", ("scratch", "ok"), good=("ok",)))
    dataset = read_dataset(tmp_path, known=known)
    assert dataset.targets == (known[0], Target("state", ("scratch", "ok", "dent"), good=("ok",)))
    assert (labels_of(dataset, "state"), labels_of(dataset, "power")) == (["dent", "ok"], [None, None])
    assert labels_of(read_dataset(tmp_path / "OK", known=known), "state") == ["ok"]
    with pytest.raises(DataError, match="class target"):
        read_dataset(tmp_path, known=known[:1])


@pytest.mark.parametrize(
    "mask", ["bad/1_mask.png", "bad/masks/1.png", "masks/bad/1.bmp", "ground_truth/bad/1_mask.png"]
)
def test_masks_are_paired_not_trained_on(tmp_path, save, mask):
    images = [save("bad/1.jpg"), save("ok/1.jpg"), save("ok/face_mask.jpg")]
    mask = save(mask)
    dataset = read_dataset(tmp_path)
    assert (list(dataset.files), list(dataset.masks)) == (images, [mask, None, None])


def test_a_mask_under_its_images_name_is_told_from_a_copy(tmp_path, save):
    images = [save("bad/1.jpg"), save("ok/2.jpg"), save("ok/2.png")]
    mask = save("bad/1.png", 255 * np.eye(16, 24, dtype=np.uint8))
    dataset = read_dataset(tmp_path)
    assert (list(dataset.files), list(dataset.masks)) == (images, [mask, None, None])


def test_a_mask_that_fits_two_images_is_left_out(tmp_path, save):
    for name in ["bad/1.jpg", "ok/1.jpg", "masks/1.png"]:
        save(name)
    dataset = read_dataset(tmp_path)
    assert list(dataset.masks) == [None, None]
    assert "1.png" in dataset.notes[0]


def test_a_video_is_one_part_and_one_group(tmp_path, save, clip):
    save("bad/a.npy", clip(3))
    save("ok/b.png")
    dataset = read_dataset(tmp_path)
    assert dataset.frames.tolist() == [0, 1, 2, 0]
    assert np.array_equal(dataset.parts, [0, 0, 0, 1])
    assert np.array_equal(dataset.groups, dataset.parts)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([], "no images"),
        (["1.png"], "no labels"),
        (["ok/1.png"], "always ok"),
        (["train/ok/1.png", "train/bad/1.png", "old/ok/1.png"], "old"),
    ],
)
def test_a_wrong_layout_is_explained(tmp_path, save, files, words):
    for name in files:
        save(name)
    with pytest.raises(DataError, match=words):
        read_dataset(tmp_path)


def test_folders_have_no_columns(tmp_path, save):
    save("ok/1.png")
    with pytest.raises(SettingsError, match="--group"):
        read_dataset(tmp_path, group="item")
