import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from parts import QUICK, part, write_parts

import linelens
from linelens.core.errors import DataError, LinelensError, SettingsError
from linelens.data.audit import audit
from linelens.data.read import read_dataset
from linelens.training.auto import _variants
from linelens.training.calibrating import shipping
from linelens.training.fitting import loop
from linelens.training.planning.plan import plan_run
from linelens.training.settings import resolve_settings

IMAGE = part(1000, spot=True)


def test_the_card_repeats_a_timed_run(parts, tmp_path):
    first = linelens.train(parts, tmp_path / "a.onnx", **QUICK, minutes=0.03, epochs=10_000)
    assert first.card.settings["steps"] < 10_000
    again = linelens.train(parts, tmp_path / "b.onnx", report=False, **first.card.settings)
    assert again.predict(IMAGE).scores == first.predict(IMAGE).scores


def test_a_killed_run_resumes_to_the_same_model(parts, tmp_path, monkeypatch, capsys):
    whole = linelens.train(parts, tmp_path / "whole.onnx", **QUICK, steps=250)
    out, step = tmp_path / "part.onnx", loop._Fit.step
    out.write_bytes(b"the old model")

    def dying(self, rows, rate):
        if self.record.step == 230:
            raise MemoryError
        return step(self, rows, rate)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(loop, "SAVE_EVERY_S", 0)
        patch.setattr(loop._Fit, "step", dying)
        linelens.train(parts, out, **QUICK, steps=250)
    assert out.read_bytes() == b"the old model"
    resumed = linelens.train(parts, out, **QUICK, steps=250)
    assert "resuming from step 200" in capsys.readouterr().err
    assert resumed.predict(IMAGE).scores == whole.predict(IMAGE).scores


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_exports_the_best_model_so_far_beside_the_old_one(parts, tmp_path):
    (tmp_path / "part.onnx").write_bytes(b"the old model")
    words = ["train", parts, "--model", "compact", "--good", "ok", "--steps", "1000000", "--threads", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "linelens", *words],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob(".part.onnx.resume/*.safetensors")) and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert b"Stopped early" in process.communicate(timeout=120)[1]
    assert process.returncode == 0
    assert (tmp_path / "part.onnx").read_bytes() == b"the old model"
    assert linelens.load(tmp_path / "part.stopped.onnx").predict(IMAGE).outputs["state"] == "spot"
    assert (tmp_path / "part.stopped.report.html").exists()
    assert list(tmp_path.glob(".part.onnx.resume/*.safetensors"))


def test_an_export_that_gives_other_answers_is_not_saved(parts, tmp_path, monkeypatch):
    finished = shipping.finished

    def altered(raw, targets, calibration, camera):
        return finished(raw, targets, calibration._replace(offset=calibration.offset + np.array([0, 0, 1])), camera)

    monkeypatch.setattr(shipping, "finished", altered)
    with pytest.raises(LinelensError, match="differs from the trained network"):
        linelens.train(parts, tmp_path / "part.onnx", **QUICK, steps=5)
    assert not (tmp_path / "part.onnx").exists()


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [
        (lambda image: image.astype(np.uint16) // 2 + 3000, ".png"),
        (lambda image: image.astype(np.float32) / 50 + 20, ".tif"),
        (lambda image: np.dstack([image, image // 2, 255 - image]), ".png"),
    ],
    ids=["faint 12-bit", "float", "colour"],
)
def test_deep_and_colour_images_under_a_crop(tmp_path, convert, suffix):
    data = write_parts(tmp_path / "parts", 80, convert, suffix)
    model = linelens.train(data, tmp_path / "part.onnx", **QUICK, steps=200, roi="4,4,56,56")
    score = linelens.evaluate(model, write_parts(tmp_path / "new", 30, convert, suffix, seed=1)).scores
    assert score.targets["state"].errors <= 1
    assert score.targets["radius_px"].r2 > 0.8


def test_cross_validation_meets_max_escape_and_takes_corrections(parts, tmp_path):
    for number in range(3):
        (folder := tmp_path / "corrections" / "Chipped").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{number}.png"), np.tril(part([3, number]), 10))
    options = QUICK | {"folds": None, "steps": 150, "max_escape": 0.1}
    model = linelens.train([parts, tmp_path / "corrections"], tmp_path / "part.onnx", **options)
    figures = model.card.results["evaluation"]
    assert model.card.targets[0].classes == ("ok", "spot", "Chipped")
    assert figures["basis"] == "3-fold cross-validation by group, calibrated to meet --max-escape"
    assert figures["images"] == 123
    assert figures["parts"]["escapes"]["rate"] <= 0.1


def test_the_test_split_is_kept_from_training(parts):
    plan = plan_run(parts, resolve_settings(folds=1))
    fitted, held = (set(plan.dataset.files[rows]) for rows in plan.folds[0])
    assert len(fitted) + len(held) + len(plan.test) == len(fitted | held | set(plan.test.files)) == 120


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_escape": 0.01}, "takes 299 independent defective parts"),
        ({"good": "okay"}, "Did you mean 'ok'"),
        ({"device": "cuda:7"}, "not present"),
        ({"model": "agents", "window": 100}, "does not fit"),
        ({"max_latency": 1e-6}, "over --max-latency"),
        ({"weights": "w.safetensors"}, "compact is trained from scratch"),
        ({"allow": "pit:count=1"}, "The defect classes are spot"),
        ({"ignore": "nowhere.png"}, "not a file"),
    ],
)
def test_bad_settings_stop_before_training(parts, tmp_path, monkeypatch, options, words):
    monkeypatch.delattr(loop._Fit, "run")
    with pytest.raises(SettingsError, match=words):
        linelens.train(parts, tmp_path / "part.onnx", **QUICK | options)


def test_bad_data_stop_before_training(tmp_path):
    data = write_parts(tmp_path / "parts", 10)
    with pytest.raises(SettingsError, match="also an input"):
        linelens.train(data, data / "labels.csv", **QUICK)
    (data / "4.png").write_bytes(b"")
    with pytest.raises(DataError, match=r"4\.png"):
        linelens.train(data, tmp_path / "part.onnx", **QUICK)


def with_splits(parts, tmp_path, split_of):
    rows = (parts / "labels.csv").read_text().splitlines()[1:]
    lines = [f"{parts}/{row},{number // 6},{split_of(number)}" for number, row in enumerate(rows)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,state,radius_px,group,split", *lines]))
    return plan_run(tmp_path, resolve_settings(good="ok"))


def test_supplied_splits_are_kept(parts, tmp_path):
    only_val = with_splits(parts, tmp_path, lambda n: "val" if n < 24 else "train")
    assert (len(only_val.test), len(only_val.dataset), only_val.cross_validated) == (24, 96, True)
    good_val = with_splits(parts, tmp_path, lambda n: "test" if n < 24 else "train" if n % 4 else "val")
    assert (len(good_val.dataset), good_val.cross_validated) == (72, True)
    only_good = with_splits(parts, tmp_path, lambda n: "test" if n % 2 else "train")
    assert (only_good.dataset.targets[0].classes, only_good.test.targets[0].classes) == (("ok",), ("ok", "spot"))
    with pytest.raises(DataError, match="good"):
        with_splits(parts, tmp_path, lambda n: "train" if n % 2 else "test")


@pytest.mark.parametrize(("labels", "dropouts"), [("by lot", [0.4, 0.0]), ("by part", [0.0])])
def test_only_a_lot_that_shares_its_labels_is_also_tried_as_a_video(parts, tmp_path, labels, dropouts):
    lines = [f"{parts / f'{n}.png'},{n // 40},{n // 40 if labels == 'by lot' else n}" for n in range(120)]
    (table := tmp_path / "lots.csv").write_text("\n".join(["file,group,level", *lines]))
    settings = resolve_settings(model="compact", targets="level:value")
    assert [one.settings.dropout for one in _variants(plan_run(table, settings), settings, "compact")] == dropouts


def test_max_escape_counts_many_shots_of_one_part_as_one(parts, tmp_path):
    lines = [f"{parts / f'{n}.png'},{0 if n < 40 else n},{'spot' if n % 2 else 'ok'}" for n in range(120)]
    (table := tmp_path / "items.csv").write_text("\n".join(["file,group,state", *lines]))
    with pytest.raises(SettingsError, match=r"takes 29 independent .* are worth 8\."):  # in 41 groups
        plan_run(table, resolve_settings(good="ok", max_escape=0.1))


def test_train_refuses_no_table_that_check_calls_clean(tmp_path):
    random, clean = np.random.default_rng(0), 0
    sides = [[""], ["train", "test"], ["train", "val"], ["train", "val", "test"], ["", "test"]]
    classes = [["ok"], ["ok", "a"], ["ok", "a", "b"], ["a", "b"], ["ok", "ok", "ok", "a", ""]]
    for number in range(24):
        cv2.imwrite(str(tmp_path / f"{number}.png"), random.integers(256, size=(32, 32), dtype=np.uint8))
    for trial in range(100):
        splits, names, good = sides[trial % 5], classes[trial // 5 % 5], ["ok"] * (trial % 3 > 0)
        lines = [f"{n}.png,{random.choice(splits)},g{random.integers(12)},{random.choice(names)}" for n in range(24)]
        (tmp_path / "labels.csv").write_text("\n".join(["file,split,group,label", *lines[: random.integers(3, 24)]]))
        try:
            summary = audit(read_dataset(tmp_path, good=good)).summary()
        except LinelensError:
            continue
        if "No problems" in summary:
            clean += bool(plan_run(tmp_path, resolve_settings(good=good)).folds)
    assert clean > 10
