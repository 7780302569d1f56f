import numpy as np
import pytest

from linelens.core.errors import SettingsError
from linelens.data import demo
from linelens.data.read import read_dataset


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(demo, "CASTINGS_PER_CLASS", {"train": 4, "test": 2})
    monkeypatch.setattr(demo, "WELDS", {"train": 4, "test": 2})


@pytest.mark.parametrize(
    ("kind", "names", "frames"), [("casting", ["label"], 12), ("weld", ["state", "power_w", "speed_mm_s"], 180)]
)
def test_a_demo_is_a_repeatable_dataset_with_both_classes_in_each_split(tmp_path, kind, names, frames):
    dataset = read_dataset(demo.draw_demo(kind, tmp_path / "a"))
    assert ([target.name for target in dataset.targets], len(dataset)) == (names, frames)
    assert "ok" in dataset.targets[0].classes
    assert all(len(np.unique(dataset.labels[dataset.splits == split, 0])) == 2 for split in ("train", "test"))
    again, other = (read_dataset(demo.draw_demo(kind, tmp_path / str(seed), seed)) for seed in (0, 1))
    assert dataset.files[-1].read_bytes() == again.files[-1].read_bytes() != other.files[-1].read_bytes()


def test_an_unknown_demo_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="good, casting or weld"):
        demo.draw_demo("paint", tmp_path)
