"""What would make a model look better than it is: copies of one photo, and labels that the light gives away."""

import cv2
import numpy as np
import pytest
from parts import part

from linelens.data.audit import audit
from linelens.data.read import read_dataset


def plate(seed, size_hw=(75, 101)):
    rng = np.random.default_rng(seed)
    blotches = cv2.resize(rng.normal(140, 20, (8, 8)), size_hw[::-1], interpolation=cv2.INTER_CUBIC)
    return (blotches + rng.normal(0, 4, size_hw)).clip(0, 255).astype(np.uint8)


def test_flipped_and_turned_copies_share_a_group_whatever_their_names(tmp_path, save):
    for number in range(28):
        picture, turn = plate(number), number % 7 + 1
        copy = np.rot90(picture if turn < 4 else picture[::-1], turn)
        save(f"train/{'ab'[number % 2]}/{number}.png", picture)
        save(f"{'test' if number < 3 else 'train'}/{'ab'[number % 2]}/{number + 100}.jpg", copy // 5 * 4)
    found = audit(read_dataset(tmp_path))
    numbers = [int(file.stem) % 100 for file in found.dataset.files]
    assert len(set(zip(numbers, found.dataset.groups, strict=True))) == len(set(found.dataset.groups)) == 28
    assert [len(found.as_dict()[key]) for key in ("edited_copies", "copies_across_splits")] == [28, 3]


def test_symmetrical_parts_that_mirror_each_other_are_no_copies(tmp_path, save):
    for number in range(120):
        save(f"{'ab'[number % 2]}/{number}.png", part(number, spot=number % 2))
    assert audit(read_dataset(tmp_path)).as_dict()["edited_copies"] == []


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ([f"train/a/7_jpg.rf.{'1' * 32}", f"test/a/7_jpg.rf.{'2' * 32}", f"train/a/8_jpg.rf.{'3' * 32}"], 2),
        ([f"train/a/7_png.rf.{'1' * 32}", f"train/a/7_png_jpg.rf.{'2' * 32}", f"train/b/7_png.rf.{'3' * 32}"], 2),
        (["train/a/7", "train/a/7_aug1", "test/a/7_flip_rot90", "train/a/7 - Copy (2)", "train/a/aug_3_7"], 1),
        (["train/a/1/7", "train/a/2/7", "train/a/2/7_flip", "train/a/3/7_flip"], 3),
        (["train/a/kappe_rot_1", "train/a/kappe_rot_2", "train/a/cap (1)", "train/a/cap (2)", "train/a/cap"], 5),
    ],
)
def test_names_tell_copies(tmp_path, save, names, groups):
    for name in [*names, "train/c/other"]:
        save(f"{name}.jpg")
    assert len(set(read_dataset(tmp_path).groups)) == groups + 1
    crossing = audit(read_dataset(tmp_path)).as_dict()["copies_across_splits"]
    assert len(crossing) == sum(name.startswith("test") for name in names)


@pytest.mark.parametrize(("background", "gain", "clues"), [(0, 1, 0), (8, 1, 2), (0, 1.15, 2)])
def test_one_class_shot_in_other_light_is_reported(tmp_path, save, background, gain, clues):
    for number in range(120):
        name = ("ok", "spot", "dent")[number % 3]
        picture = part(number, spot=name != "ok") + np.random.default_rng(number).normal(0, 2)
        if name == "dent":
            picture = (picture + background * (picture < 100)) * gain
        save(f"{name}/{number}.png", picture.clip(0, 255).astype(np.uint8))
    found = audit(read_dataset(tmp_path))
    assert [shortcut["class"] for shortcut in found.as_dict()["shortcuts"]] == ["dent"] * clues
    assert ("background or the light" in found.summary()) == bool(clues)


def test_repeated_shots_and_small_sets_show_no_shortcut(tmp_path, save, table):
    for seed in range(12):
        rng, rows = np.random.default_rng(seed), ["file,label,group"]
        for group, light in enumerate(rng.uniform(0.6, 1.4, 6 + 2 * seed)):
            shots = [(plate([seed, group, take], (16, 16)) // 2 * light).astype(np.uint8) for take in range(4)]
            rows += [f"{save(f'{group}-{n}.png', shot).name},{'ab'[group % 2]},{group}" for n, shot in enumerate(shots)]
        assert audit(read_dataset(table("\n".join(rows)))).as_dict()["shortcuts"] == []
