import pytest

from linelens.core.errors import DataError
from linelens.core.targets import Target
from linelens.data.read import read_dataset, read_together

ALL_OK = Target("label", ("ok",), ("ok",))


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["1.png", "2.png"], ["", ""]),
        (["1.png", "day1/2.png", "day2/early/3.png"], ["", "", ""]),
        (["test/1.png", "train/good/2.png"], ["test", "train"]),
    ],
)
def test_all_good_takes_every_image(tmp_path, save, names, splits):
    files = [save(name) for name in names]
    dataset = read_dataset(tmp_path, all_good=True)
    assert (dataset.targets, list(dataset.files), list(dataset.splits)) == ((ALL_OK,), files, splits)
    assert not dataset.labels.any()


def test_all_good_takes_a_table_without_labels(save, table):
    save("a.png"), save("b.png")
    path = table("file,mm,shift\na.png,4.5,early\nb.png,4.7,late\n")
    dataset = read_dataset(path, all_good=True, targets=["mm"])
    assert (dataset.targets, dataset.labels.tolist()) == ((ALL_OK, Target("mm")), [[0, 4.5], [0, 4.7]])
    assert "shift" in dataset.notes[0]


def test_all_good_never_overrules_a_label(tmp_path, save, table, labels_of):
    save("set/OK/1.png"), save("set/dent/2.png"), save("first/3.png"), save("more/4.png")
    with pytest.raises(DataError, match=r"dent.*--good OK"):
        read_dataset(tmp_path / "set", all_good=True)
    path = table("file,label\nset/OK/1.png,ok\nset/dent/2.png,dent\n")
    with pytest.raises(DataError, match="--good"):
        read_dataset(path, all_good=True)
    for later in (path, tmp_path / "set"):
        dataset = read_together([tmp_path / "first", tmp_path / "more", later], all_good=True)
        assert dataset.targets == (Target("label", ("ok", "dent"), ("ok",)),)
        assert sorted(labels_of(dataset)) == ["dent", "ok", "ok", "ok"]


def test_corrections_of_defects_alone_never_count_as_good(tmp_path, save, table, labels_of):
    save("good/day1/1.png"), save("corrections/spot/2.png")
    for later in tmp_path / "corrections", table("file,state\ncorrections/spot/2.png,spot\n"):
        assert labels_of(read_together([tmp_path / "good", later], all_good=True)) == ["ok", "spot"]
    with pytest.raises(DataError, match="several labels under state"):
        read_dataset(table("file,state\ngood/day1/1.png,OK\ncorrections/spot/2.png,spot\n"), all_good=True)


def test_a_set_of_good_classes_alone_is_read(tmp_path, save, table):
    save("set/Fine/1.png"), save("set/Fine/2.png")
    path = table("file,label,site\nset/Fine/1.png,Fine,north\nset/Fine/2.png,fine,north\n")
    for source in (tmp_path / "set", tmp_path / "set/Fine", path):
        assert read_dataset(source, good=["fine"]).targets == (Target("label", ("Fine",), ("Fine",)),)
    with pytest.raises(DataError, match="--good Fine"):
        read_dataset(tmp_path / "set")
    save("set/oily/3.png")
    assert read_dataset(tmp_path / "set", good=["fine,oily"]).targets[0].good == ("Fine", "oily")


def test_defects_may_occur_in_the_test_split_alone(tmp_path, save, cli):
    for number in range(4):
        for folder in ("train/good", "test/good", "test/crack"):
            save(f"{folder}/{number}.png")
        save(f"ground_truth/crack/{number}_mask.png")
    dataset = read_dataset(tmp_path, good=["good"])
    assert dataset.targets == (Target("label", ("crack", "good"), ("good",)),)
    assert [mask is not None for mask in dataset.masks] == (dataset.labels[:, 0] == 0).tolist()
    assert cli("check", tmp_path / "train/good", "--all-good").returncode == 0
