"""Folders and tables as labelling tools and spreadsheets leave them."""

import numpy as np
import pytest

from linelens.core.errors import DataError, SettingsError
from linelens.data.columns import UnclearColumnsError
from linelens.data.describe import describe
from linelens.data.read import read_dataset
from linelens.data.rules import with_rules


def drawn():
    mask = np.zeros((16, 24), np.uint8)
    mask[4:8, 4:8] = 255
    return mask


@pytest.mark.parametrize("place", ["mask/crack/{}.png", "Mask/{}.jpg", "crack_masks/{}.png", "crack/gt/{}_gt.png"])
def test_a_folder_of_masks_is_no_class(tmp_path, save, labels_of, place):
    for number in range(3):
        save(f"good/g{number}.jpg"), save(f"crack/{number}.jpg"), save(place.format(number), drawn())
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset) == ["crack"] * 3 + ["good"] * 3
    assert [mask is not None for mask in dataset.masks] == [True] * 3 + [False] * 3


def test_mask_is_a_class_only_if_it_holds_photos(tmp_path, save):
    save("ok/1.png"), save("dent/2.png"), save("mask/1.png")
    assert read_dataset(tmp_path).targets[0].classes == ("dent", "mask", "ok")
    save("mask/1.png", drawn()).rename(tmp_path / "mask/9.png")
    assert read_dataset(tmp_path).targets[0].classes == ("dent", "ok")


@pytest.mark.parametrize("name", ["Unlabeled", "_unlabelled", "untagged", "not annotated"])
def test_untagged_images_are_left_out(tmp_path, save, labels_of, name):
    save("train/ok/1.png"), save("train/dent/2.png"), save(f"train/{name}/3.png")
    dataset = read_dataset(tmp_path)
    assert (labels_of(dataset), "1 untagged image" in describe(dataset)) == (["dent", "ok"], True)


@pytest.mark.parametrize("name", ["no_label", "No Label", "empty", "unsorted"])
def test_a_name_that_may_be_a_defect_gets_a_question(tmp_path, save, name):
    save("ok/1.png"), save("dent/2.png"), save(f"{name}/3.png")
    with pytest.raises(DataError, match=r"a class\?.*--targets label:class"):
        read_dataset(tmp_path)
    assert name in read_dataset(tmp_path, targets=["label:class"]).targets[0].classes


def test_roboflows_one_hot_table(tmp_path, save, labels_of):
    for split in "train", "valid":
        marks = ["1, 0, 0, 0", "0, 1, 0, 0", "0, 1, 1, 0", "0, 0, 0, 1"]
        rows = [f"{save(f'{split}/{number}.jpg').name}, {row}" for number, row in enumerate(marks)]
        (tmp_path / split / "_classes.csv").write_text("\n".join(["filename, Unlabeled, ok, pit, scratch", *rows]))
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset) == ["ok", "pit", "scratch"] * 2
    assert dataset.splits.tolist() == ["train"] * 3 + ["val"] * 3


@pytest.mark.parametrize(
    ("file", "cell"),
    [
        ("part 7 (ä).jpg", "/data/upload/1/0a1b2c3d-part_7_%C3%A4.jpg"),
        ("images/0a1b2c3d-part.jpg", "/data/upload/1/0a1b2c3d-part.jpg"),
        ("line 1/part.jpg", "/data/local-files/?d=line%201/part.jpg"),
        ("images/part.jpg", "s3://bucket/parts/part.jpg"),
        ("day1/part.jpg", "D:\\photos\\day1\\part.jpg"),
        ("images/part_1.5.jpg", "part_1.5"),
        ("0003.jpg", "3"),
    ],
)
def test_an_image_is_found_by_its_name(save, table, file, cell):
    save("other.png")
    expected = save(file)
    assert read_dataset(table(f"image,label\n{cell},ok\nother.png,pit")).files[0] == expected


def test_an_ambiguous_or_lost_image_is_not_guessed(save, table):
    save("1.png"), save("1.jpg"), save("day1/7.png"), save("day2/8.png")
    with pytest.raises(DataError, match=r"may be 1\.jpg or 1\.png"):
        read_dataset(table("file,label\n1,ok\n8,pit"))
    with pytest.raises(DataError, match="does not exist"):
        read_dataset(table("file,label\nday2/7.png,ok\nday2/8.png,pit"))


def test_a_folders_only_table_is_read_under_any_name(tmp_path, save, labels_of):
    rows = [f"{n},{('ok', 'pit')[n % 2]},/data/upload/1/0a1b2c3{n}-{save(f'{n}.jpg').name}" for n in range(4)]
    (tmp_path / "project-1-at-2024-05-01.csv").write_text("\n".join(["annotation_id,choice,image", *rows]))
    with pytest.raises(UnclearColumnsError, match="--targets choice"):
        read_dataset(tmp_path)
    assert labels_of(read_dataset(tmp_path, targets=["choice"]), "choice") == ["ok", "pit"] * 2


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "beschädigt"), ("gbk", "划痕"), ("cp932", "傷")])
def test_a_legacy_code_page_must_be_named(save, table, labels_of, encoding, name):
    save("1.png"), save("2.png")
    path = table(f"file;label\r\n1.png;ok\r\n2.png;{name}\r\n", encoding)
    with pytest.raises(DataError, match=r"line 3.*--encoding"):
        read_dataset(path)
    with pytest.raises(SettingsError, match="--encoding ansi2"):
        read_dataset(path, encoding="ansi2")
    assert labels_of(read_dataset(path, encoding=encoding)) == ["ok", name]


def test_small_whole_numbers_are_proposed_as_a_count(save, table):
    rows = [f"{save(f'{n}.png').name},{n % 3},{n % 4},{1500 + 100 * (n % 2)},{n % 2}" for n in range(5)]
    path = table("\n".join(["file,grade,Pits,power,burrs", *rows]))
    text = describe(read_dataset(path, targets="grade:class,pits,power"))
    assert "--targets grade:class,pits:count,power," in text
    assert ":count" not in describe(read_dataset(path, targets="pits:value,power"))
    dataset = read_dataset(path, targets="pits:count,burrs:count")
    assert [(target.count, target.is_class) for target in dataset.targets] == [(True, False)] * 2
    assert "pits is a count: 0 to 3" in describe(dataset)
    assert with_rules(dataset.targets, (), ["pits=2:2"])[0].within_limits(2)


@pytest.mark.parametrize("cell", ["2.5", "-1"])
def test_a_count_is_a_whole_number(save, table, cell):
    save("1.png"), save("2.png")
    with pytest.raises(DataError, match=r"row 3, column pits.*is not a count"):
        read_dataset(table(f"file,pits\n1.png,3\n2.png,{cell}"), targets="pits:count")


def test_classes_that_differ_only_in_punctuation_are_pointed_out(save, table):
    names = ["ok", "ok.", "burn through", "burn-through", "A", "A-", "1.5", "15"]
    rows = [f"{save(f'{number}.png').name},{name}" for number, name in enumerate(names)]
    notes = read_dataset(table("\n".join(["file,label", *rows])), targets="label:class").notes
    assert [note.split(" count")[0] for note in notes] == ["'burn through' and 'burn-through'", "'ok' and 'ok.'"]
