"""`check` finds a problem wherever `train` refuses."""

import numpy as np
import pytest

from linelens.core.errors import DataError
from linelens.data.audit import audit
from linelens.data.read import read_dataset


@pytest.mark.parametrize(
    ("folders", "good", "message"),
    [
        ("train/good test/good test/crack", [], "always good among the training images.*--good good"),
        ("train/crack test/good test/crack", ["good"], "Add good parts"),
        ("val/good test/good test/crack", ["good"], "no labelled images outside"),
    ],
)
def test_a_split_that_leaves_nothing_to_learn(tmp_path, save, folders, good, message):
    for folder in folders.split():
        for number in range(4):
            save(f"{folder}/{number}.png")
    found = audit(read_dataset(tmp_path, good=good))
    assert "Not ready to train" in found.summary()
    with pytest.raises(DataError, match=message):
        found.require_trainable()


def test_raw_bayer_frames_need_their_pattern(tmp_path, save):
    for number in range(8):
        scene = np.random.default_rng(number).normal(1, 0.02, (64, 64)) * np.tile([[170, 50], [50, 45]], (32, 32))
        save(f"{'ab'[number % 2]}/{number}.png", scene.astype(np.uint8))
    dataset = read_dataset(tmp_path)
    with pytest.raises(DataError, match="--bayer rggb"):
        audit(dataset).require_trainable()
    for typed, pattern, channels in ("BayerRG8", "rggb", 3), ("none", "none", 1):
        found = audit(dataset, typed)
        found.require_trainable()
        assert (found.view().bayer, found.view().channels) == (pattern, channels)


def test_a_mask_of_another_shape_is_found_before_training(tmp_path, save):
    save("bad/1.png"), save("bad/1_mask.png", np.zeros((24, 16), np.uint8)), save("ok/1.png")
    assert "the mask is 24x16" in audit(read_dataset(tmp_path)).summary()


def test_columns_that_train_asks_about_are_a_problem(save, table, cli):
    rows = "".join(f"{save(f'{n}.png').name},{'ab'[n % 2]},K{n // 2}\n" for n in range(16))
    path = table("file,surface,item\n" + rows)
    assert "Not ready to train without --targets surface --group item." in cli("check", path).stdout
    assert "No problems found." in cli("check", path, "--targets", "surface", "--group", "item").stdout
