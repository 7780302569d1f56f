import json

import cv2
import numpy as np
import pytest

from linelens.core.errors import DataError, FrameError, SettingsError
from linelens.data.audit import audit
from linelens.data.duplicates import SKETCH_LENGTH, near_pairs
from linelens.data.read import read_dataset
from linelens.frames.measures import fingerprint
from linelens.frames.view import View, prepare

FIXTURE = cv2.circle(np.full((96, 96), 60.0), (48, 48), 36, 170, -1)


def part(number, marks=8.0):
    """Parts on one fixture differ only in faint marks."""
    return FIXTURE + cv2.resize(np.random.default_rng(number).normal(0, marks, (8, 8)), (96, 96))


def shot(scene, seed):
    rng = np.random.default_rng([seed, 1])
    return (scene * rng.uniform(0.85, 1.15) + rng.normal(0, 4, scene.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture
def flawed(tmp_path, save):
    pictures = [shot(part(number), number) for number in range(12)]
    for number, picture in enumerate(pictures):
        save(f"set/train/{'ok' if number else 'rare'}/{number}.png", picture)
    save("set/test/ok/copy.bmp", np.dstack([pictures[1]] * 3))
    save("set/train/bad/relabelled.png", pictures[2])
    save("set/test/ok/wide.png", np.zeros((50, 200, 3), np.uint16) + np.uint16([1, 2, 300]))
    (tmp_path / "set/train/bad/empty.jpg").touch()
    return tmp_path / "set"


def test_check_reports_every_kind_of_problem(flawed, cli):
    done = cli("check", flawed, "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 1
    assert [fault["reason"] for fault in found["unreadable"]] == ["the file is empty"]
    assert found["copies_across_splits"] == [["train/ok/1.png", "test/ok/copy.bmp"]]
    assert found["conflicting_labels"] == [["train/bad/relabelled.png", "train/ok/2.png"]]
    assert (len(found["exact_duplicates"]), found["near_duplicates"], found["groups"]) == (2, [], 14)
    assert (found["sizes"], found["depths"]) == ({"96x96": 14, "50x200": 1}, {"8-bit": 14, "10-bit": 1})
    assert [entry["class"] for entry in found["classes_with_few_groups"]] == ["bad", "rare"]
    text = cli("check", flawed).stdout
    assert all(words in text for words in ("empty.jpg", "Copies across splits: 1 image", "relabelled.png", "rare 1"))


def test_check_goes_on_with_the_columns_it_proposes(save, table, cli):
    rows = "".join(f"{save(f'{n}.png').name},{'ab'[n % 2]},K{n // 2}\n" for n in range(8))
    done = cli("check", table("file,surface,item\n" + rows))
    assert (done.returncode, "--group item" in done.stderr, "8 images in 4 groups" in done.stdout) == (0, True, True)


def test_the_view_ignores_the_test_split(flawed):
    found = audit(read_dataset(flawed))
    assert found.view() == View(size_hw=None, source_hw=(96, 96))
    assert found.view((0, 6, 96, 90), channels=3).roi_xywh == (0, 6, 96, 90)
    for wrong in ({"roi_xywh": (0, 7, 96, 90)}, {"roi_xywh": (0, 0, 0, 5)}, {"bit_depth": 12}, {"channels": 2}):
        with pytest.raises(SettingsError):
            found.view(**wrong)
    with pytest.raises(DataError, match=r"empty\.jpg"):
        found.require_readable()
    tested = found.take(found.dataset.splits == "test")
    tested.require_readable()
    assert tested.fingerprints[:1].tobytes() == fingerprint(shot(part(1), 1))
    with pytest.raises(DataError, match=r"copy\.bmp is 8-bit and .*wide\.png is 16-bit"):
        tested.view()


def audit_of_sizes(folder, save, sizes):
    rng = np.random.default_rng(0)
    for number, size in enumerate(sizes * 2):
        save(f"{'ab'[number % 2]}/{number}.png", rng.integers(0, 256, size, np.uint8))
    return audit(read_dataset(folder))


@pytest.mark.parametrize(
    ("other", "shapes", "scales"),
    [((160, 20), ["20x160", "160x20"], []), ((60, 480), [], ["20x160", "60x480"]), ((22, 160), [], [])],
)
def test_mixed_sizes_are_counted_and_are_no_problem(tmp_path, save, other, shapes, scales):
    found = audit_of_sizes(tmp_path, save, [(20, 160), (20, 160), other])
    assert (found.as_dict()["mixed_shapes"], found.as_dict()["mixed_scales"]) == (shapes, scales)
    assert "No problems found." in found.summary()
    assert found.view().source_hw is None


@pytest.mark.parametrize(
    ("usual", "odd"), [((48, 1200), (48, 1201)), ((48, 1200), (47, 1200)), ((300, 400), (300, 403))]
)
def test_nearly_equal_sizes_still_refuse_another_shape(tmp_path, save, usual, odd):
    found = audit_of_sizes(tmp_path, save, [usual, usual, odd])
    assert prepare(np.zeros(odd, np.uint8), found.view()).shape == (*usual, 1)
    with pytest.raises(FrameError, match="another shape"):
        prepare(np.zeros((300, 300), np.uint8), found.view())
    assert prepare(np.zeros(odd, np.uint8), found.view((0, 0, 20, 10))).shape == (10, 20, 1)


def test_deep_images_get_one_fixed_scale(tmp_path, save):
    ramp = np.linspace(3000, 3500, 24).astype(np.uint16) + np.zeros((16, 1), np.uint16)
    save("a/1.png", ramp), save("b/1.png", np.dstack([ramp, ramp, ramp[:, ::-1]]))
    found = audit(read_dataset(tmp_path))
    view = found.view()
    assert (view.dtype, view.bit_depth, view.black, view.white, view.channels) == ("uint16", 12, 3000, 3500, 3)
    assert found.view(bit_depth=14).bit_depth == 14
    with pytest.raises(SettingsError, match="3500"):
        found.view(bit_depth=10)


@pytest.mark.parametrize(("marks", "shift"), [(8, 0), (25, 1)])
def test_repeated_shots_share_a_group(tmp_path, save, marks, shift):
    shots = [(number, take) for number in range(20) for take in range(1 + number % 5)]
    for seed, (number, take) in enumerate(shots):
        save(
            f"{'ab'[number // 10]}/{number}-{take}.jpg",
            shot(np.roll(part(number, marks), shift * (take % 3 - 1), axis=take % 2), seed),
        )
    groups = audit(read_dataset(tmp_path)).dataset.groups
    assert np.unique(groups, return_inverse=True)[1].tolist() == [number for number, _ in shots]


@pytest.mark.parametrize("marks", [0, 8])
def test_parts_that_merely_look_alike_stay_apart(tmp_path, save, marks):
    for number in range(60):
        scene = part(number, marks)
        scene[40:50, 40:50] -= 100 * (number < 8)
        save(f"{'bad' if number < 8 else 'ok'}/{number}.png", shot(scene, number))
    assert len(set(audit(read_dataset(tmp_path)).dataset.groups)) == 60


def parts_by_group(found):
    numbers = np.array([int(file.stem.split("-")[0]) for file in found.dataset.files])
    return sorted(np.unique(numbers[found.dataset.groups == group]).tolist() for group in set(found.dataset.groups))


def shoot(save, label, number, scene, takes=1, shift=0):
    for take in range(takes):
        moves = np.random.default_rng([number, take]).integers(-shift, shift + 1, 2)
        save(f"{label}/{number}-{take}.png", shot(np.roll(scene, moves, (0, 1)), 100 * number + take))


@pytest.mark.parametrize("bursts", [[20], [12, 4]])
def test_repeats_that_fill_a_rare_class_share_a_group(tmp_path, save, bursts):
    for number, takes in enumerate([2] * 40 + bursts):
        shoot(save, "ok" if number < 40 else "hole", number, part(number), takes)
    found = audit(read_dataset(tmp_path))
    assert parts_by_group(found) == [[number] for number in range(40 + len(bursts))]
    assert "Too few groups" in found.summary()
    assert "Kept apart" not in found.summary()


def test_a_rare_class_of_parts_with_one_gross_defect_stays_apart_and_is_reported(tmp_path, save):
    for number in range(70):
        scene = part(number)
        scene[20:60, 20:60] -= 110 * (number < 8)
        shoot(save, "bad" if number < 8 else "ok", number, scene)
    found = audit(read_dataset(tmp_path))
    assert len(parts_by_group(found)) == 70
    assert "Kept apart: 8 images" in found.summary()


@pytest.mark.parametrize(("parts", "takes", "shift"), [(30, 4, 6), (6, 40, 0)])
def test_moved_parts_and_long_bursts_share_a_group(tmp_path, save, parts, takes, shift):
    for number in range(parts):
        shoot(save, "ab"[number % 2], number, part(number, 12) * (FIXTURE > 60) + 30, takes, shift)
    assert parts_by_group(audit(read_dataset(tmp_path))) == [[number] for number in range(parts)]


def test_many_parts_of_a_few_products_are_no_long_bursts(tmp_path, save):
    for number in range(240):
        shoot(save, "ab"[number % 2], number, part(number, 4) + part(1000 + number % 6, 25) - FIXTURE)
    assert len(parts_by_group(audit(read_dataset(tmp_path)))) == 240


def test_videos_join_as_copies_but_not_by_one_shared_frame(tmp_path, save, clip):
    for name, start in [("a/1", 0), ("a/2", 0), ("a/3", 19), ("b/4", 50), ("b/5", 80)]:
        save(f"{name}.npy", clip(20, start))
    assert audit(read_dataset(tmp_path)).dataset.groups[::20].tolist() == [0, 0, 2, 3, 4]


def test_repeats_are_found_in_a_set_too_large_to_compare_in_full():
    rng = np.random.default_rng(0)
    sketches = rng.normal(0, 1 / 16, (3000, SKETCH_LENGTH)).astype(np.float32)
    sketches[2900:] = sketches[:100] + rng.normal(0, 0.003, (100, SKETCH_LENGTH))
    assert near_pairs(sketches).tolist() == [[row, 2900 + row] for row in range(100)]
