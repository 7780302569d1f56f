import csv
import shutil

import numpy as np
import pytest
from samples import write_still

import linelens
from linelens.core.errors import LinelensError, SettingsError
from linelens.core.targets import Target
from linelens.experiments import rows
from linelens.experiments.tables import BASELINES, table_rows

MIXED = (Target("state", ("bad", "ok")), Target("level"))
QUICK = {"steps": 4, "threads": 1, "good": "ok"}


@pytest.fixture
def data(tmp_path):
    lines = ["file,state,level"]
    for seed, level in enumerate(np.linspace(60, 180, 40)):
        write_still(tmp_path / f"data/{seed}.png", level, seed)
        lines.append(f"{seed}.png,{'ok' if level > 120 else 'bad'},{1 + seed / 8}")
    (tmp_path / "data/labels.csv").write_text("\n".join(lines))
    return tmp_path / "data"


def names(*arguments):
    return [row.name for row in table_rows(*arguments)]


def test_the_papers_tables_have_their_rows():
    assert names(MIXED, (), (), "weld-paper") == ["C&R-PSO", "C&R", "C", "R", *BASELINES]
    assert names(MIXED[:1], (), (), "weld-paper") == ["C", "HOG+SVC", "HOG+KNC", "LBP+SVC", "LBP+KNC"]
    *peers, agents = table_rows(MIXED[:1], (), (), "casting-paper")
    assert [(row.defaults["learning_rate"], row.defaults["epochs"]) for row in peers] == [(0.0003, 50)] * 4
    assert (agents.name, agents.defaults) == ("agents", {})
    assert len(set(names(MIXED[:1], (), ["paper"], "casting-paper"))) == 13


def test_models_and_sweeps_multiply():
    assert names(MIXED, ["a", "b"], ["seed=1,2"], None) == ["a seed=1", "a seed=2", "b seed=1", "b seed=2"]
    assert names(MIXED, [], ["x=1,2", "y=3"], None) == ["x=1 y=3", "x=2 y=3"]


def test_the_weld_table_shares_one_split_and_resumes(data, tmp_path, monkeypatch):
    options = QUICK | {"recipe": "weld-paper", "model": "compact", "pso_particles": 2, "pso_iterations": 1}
    records = linelens.compare(data, tmp_path / "out", **options).records()
    assert [record["error"] for record in records] == [""] * 12
    assert {record["test_images"] for record in records} == {8}
    assert all(record["ms_per_frame"] > 0 for record in records)
    assert [record["pso_particles"] for record in records[:2]] == [2, None]
    assert [record["level_r2"] is None for record in records[:4]] == [False, False, True, False]
    assert [record["state_errors"] is None for record in records[:4]] == [False, False, False, True]
    cards = [linelens.load(tmp_path / "out" / record["model_file"]).card for record in records[:4]]
    assert len({card.fingerprints for card in cards}) == 1
    page = (tmp_path / "out/comparison.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("C&amp;R-PSO", "98.01%", "level: predicted against true", "flatters"))
    with (tmp_path / "out/comparison.csv").open(encoding="utf-8-sig") as table:
        assert [row["name"] for row in csv.DictReader(table)] == [record["name"] for record in records]

    def refuse(_):
        raise LinelensError("ran again")

    monkeypatch.setattr(rows, "_network", refuse)
    monkeypatch.setattr(rows, "_baseline", refuse)
    resumed = linelens.compare(data, tmp_path / "out", **options).records()
    assert [record["level_mae"] for record in resumed] == [record["level_mae"] for record in records]
    changed = linelens.compare(data, tmp_path / "out", **options | {"steps": 5}).records()
    assert changed[0]["error"] == "ran again"


def test_a_failed_row_spares_the_others_and_is_tried_again(data, tmp_path, monkeypatch):
    def offline(_):
        raise LinelensError("no weights")

    options = QUICK | {"models": "compact,lbp+knr"}
    with monkeypatch.context() as patch:
        patch.setattr(rows, "_network", offline)
        comparison = linelens.compare(data, tmp_path / "out", **options)
    assert [entry.error for entry in comparison.entries] == ["no weights", ""]
    assert "compact failed: no weights" in comparison.summary()
    assert [entry.error for entry in linelens.compare(data, tmp_path / "out", **options).entries] == ["", ""]


def test_copies_are_shown_apart_and_a_validation_folder_serves_as_the_test(tmp_path):
    for seed in range(24):
        label, level = [("ok", 160), ("bad", 80)][seed % 2]
        write_still(tmp_path / "data" / ("train" if seed < 18 else "val") / label / f"{seed}.png", level, seed)
    shutil.copy(tmp_path / "data/train/ok/0.png", tmp_path / "data/val/ok/copy.png")
    (record,) = linelens.compare(tmp_path / "data", tmp_path / "out", models=["HOG+KNC"]).records()
    assert record["test_images"] == 6
    assert record["with_copies_label_errors"] >= record["label_errors"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "compact,mobilenet_nonsense"}, "mobilenet_nonsense"),
        ({"sweep": "epochs"}, "KEY=1,2"),
        ({"sweep": "epoch=1,2"}, "Did you mean"),
        ({"sweep": "split=group,frame"}, "same data"),
        ({"sweep": "paper"}, "casting-paper"),
        ({"models": "HOG+SVR", "targets": "state"}, "has none"),
    ],
)
def test_mistakes_are_found_before_any_training(data, tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        linelens.compare(data, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
