"""Models from good parts alone, and what later runs take over from them."""

import cv2
import numpy as np
import pytest
import torch
from parts import QUICK, part

import linelens
from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.card import Card
from linelens.training import train
from linelens.training.calibrating import shipping
from linelens.training.planning.earlier import inherited_settings, with_earlier_rules
from linelens.training.planning.plan import plan_run
from linelens.training.settings import resolve_settings

SMALL = {"model": "patches", "body": "small", "threads": 1, "report": False}


def stamped(seed, **more):
    """A part with a date stamp in its corner, which differs on every part."""
    image = part(seed, 20, side=96, **more)
    return cv2.putText(image, str(seed % 97), (2, 16), cv2.FONT_HERSHEY_PLAIN, 1, 250)


def write(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), image)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    write(folder / "good", map(stamped, range(24)))
    cv2.imwrite(str(folder / "stamp.png"), cv2.rectangle(np.zeros((96, 96), np.uint8), (0, 0), (26, 20), 255, -1))
    return folder


@pytest.fixture(scope="module")
def model(folder):
    options = SMALL | {"all_good": True, "ignore": folder / "stamp.png", "mm_per_pixel": 0.1}
    return linelens.train(folder / "good", folder / "part.onnx", **options)


def test_new_good_parts_pass_even_when_moved(model):
    moved = [np.roll(part(seed, 20, side=96), 5, 1) for seed in range(200, 220)]
    assert sum(model.predict(stamped(seed)).verdict == "pass" for seed in range(100, 140)) >= 36
    assert sum(model.predict(image).verdict == "pass" for image in moved) >= 18


def test_an_unknown_defect_is_rejected_and_measured(model):
    result = model.predict(cv2.line(stamped(100), (60, 84), (90, 84), 200, 2))
    left, top, right, bottom = result.findings[0].box_xyxy
    assert (result.verdict, result.check, result.anomaly > 1) == ("reject", "anomaly", True)
    assert "unlike the good parts at x" in result.reason
    assert 30 < left <= 60 and right >= 90 and 50 < top < 84 < bottom
    assert 3 < result.findings[0].length < 7


def test_the_ignored_region_is_never_seen(model):
    image = stamped(100)
    scribbled = cv2.rectangle(image.copy(), (2, 2), (22, 16), 0, -1)
    assert model.predict(scribbled).scores == model.predict(image).scores


def test_the_figures_say_that_escapes_are_unmeasured(model):
    conclusion = " ".join(model.card.results["evaluation"]["conclusion"])
    assert "24 good images" in conclusion and "unmeasured" in conclusion


def test_a_later_run_keeps_the_rules_and_the_memory_and_learns_the_corrections(model, folder):
    write(folder / "corrections" / "spot", (stamped(seed, spot=True) for seed in range(300, 305)))
    data = [folder / "good", folder / "corrections"]
    later = linelens.train(data, folder / "later.onnx", start_from=model.name, steps=30, threads=1, report=False)
    assert (later.card.mm_per_pixel, later.card.ignored) == (0.1, model.card.ignored)
    assert later.predict(stamped(400, spot=True)).outputs == {"label": "spot"}
    scratched = cv2.line(stamped(100), (60, 84), (90, 84), 200, 2)
    assert later.predict(scratched).anomaly > 0.85 * model.predict(scratched).anomaly > 2


def test_groups_keep_their_side_of_the_split(parts, tmp_path):
    earlier = linelens.train(parts, tmp_path / "part.onnx", **QUICK, steps=5)
    settings = resolve_settings(good="ok", folds=1, seed=5)
    before, anew, kept = (
        set(plan_run(parts, own, card).test.files)
        for own, card in ((resolve_settings(good="ok", folds=1), None), (settings, None), (settings, earlier.card))
    )
    assert before == kept != anew


def test_images_of_mixed_shapes_keep_their_shape(tmp_path):
    def strip(seed, height, width):
        return np.random.default_rng(seed).normal(120, 8, (height, width)).astype(np.uint8)

    write(tmp_path / "good", (strip(seed, 100 + 9 * (seed % 5), 200 - 7 * (seed % 7)) for seed in range(20)))
    model = linelens.train(tmp_path / "good", tmp_path / "part.onnx", **SMALL, all_good=True)
    result = model.predict(cv2.circle(strip(99, 90, 500), (430, 40), 6, 30, -1))
    left, top, right, bottom = result.findings[0].box_xyxy
    assert left < 430 < right < 460 and top < 40 < bottom
    assert model.predict(strip(99, 9, 9)).verdict != "fault"


def clutter(seed):
    coarse = np.random.default_rng(seed).integers(256, size=(2 + seed % 9 * 5,) * 2, dtype=np.uint8)
    return cv2.resize(coarse, (96, 96), interpolation=cv2.INTER_NEAREST)


@pytest.mark.parametrize(("draw", "narrowed"), [(lambda seed: part(seed, 20, side=96), True), (clutter, False)])
def test_where_flaws_are_hard_to_find_auto_keeps_the_whole_body_and_says_so(tmp_path, draw, narrowed):
    """Downloads the weights of MobileNetV3-Large, once."""
    good = write(tmp_path / "good", map(draw, range(24)))
    model = linelens.train(good, tmp_path / "part.onnx", all_good=True, threads=1, report=False)
    (row,) = model.card.results["resolutions"]
    assert (row["AUROC on synthetic flaws"] > 0.95, model.card.settings["narrow"]) == (narrowed, narrowed)
    assert ("with a flaw painted on" in model.card.unfit) == (not narrowed)


def test_a_model_that_cannot_tell_good_from_bad_says_so_first(tmp_path):
    for name, seeds in (("ok", range(30)), ("bad", range(30, 60))):
        write(tmp_path / "parts" / name, map(part, seeds))
    model = linelens.train(tmp_path / "parts", tmp_path / "part.onnx", **QUICK | {"folds": 3}, steps=20)
    assert model.card.results["evaluation"]["conclusion"][0].startswith("This model is not fit for a line")


def test_a_last_fit_that_contradicts_its_twins_is_not_shipped(parts, tmp_path, monkeypatch):
    final_network = train.final_network

    def spoilt(trial, run):
        network = final_network(trial, run)
        with torch.no_grad():
            network.heads.bias[1] += 100  # it now calls every part bad
        return network

    monkeypatch.setattr(train, "final_network", spoilt)
    model = linelens.train(parts, tmp_path / "part.onnx", **QUICK | {"folds": 2}, steps=150, targets="state")
    assert "the first twin was saved" in model.card.results["agreement"]
    assert model.predict(part(500)).verdict == "pass"


def test_one_defect_does_not_spoil_a_model_of_good_parts(tmp_path):
    write(tmp_path / "parts" / "ok", map(part, range(24)))
    write(tmp_path / "parts" / "spot", [part(30, spot=True)])
    model = linelens.train(tmp_path / "parts", tmp_path / "part.onnx", **SMALL, good="ok", tune=False)
    assert sum(model.predict(part(seed)).verdict == "pass" for seed in range(100, 140)) >= 34


def test_a_few_defects_leave_the_anomaly_threshold_where_it_was(tmp_path):
    good = write(tmp_path / "parts" / "ok", map(part, range(30)))
    write(tmp_path / "parts" / "spot", (part(seed, spot=True) for seed in range(40, 45)))
    alone = linelens.train(good, tmp_path / "alone.onnx", **SMALL, all_good=True)
    beside = linelens.train(tmp_path / "parts", tmp_path / "beside.onnx", **SMALL, good="ok", tune=False)
    scratched = cv2.line(part(100), (5, 5), (25, 12), 220, 1)
    assert beside.predict(scratched).anomaly == pytest.approx(alone.predict(scratched).anomaly, rel=0.02)


def test_a_rule_allows_its_own_class_and_not_a_stranger(tmp_path):
    def plate(seed, pit=False):
        image = np.random.default_rng(seed).normal(130, 5, (128, 128)).astype(np.uint8)
        return cv2.circle(image, (20 + seed * 7 % 30, 20 + seed * 11 % 30), 4, 40, -1) if pit else image

    write(tmp_path / "parts" / "ok", map(plate, range(24)))
    write(tmp_path / "parts" / "pit", (plate(seed, pit=True) for seed in range(30, 45)))
    options = SMALL | {"good": "ok", "tune": False, "allow": "pit:count=3"}
    model = linelens.train(tmp_path / "parts", tmp_path / "part.onnx", **options)
    pitted = [plate(seed, pit=True) for seed in range(100, 120)]
    assert sum(model.predict(image).verdict == "pass" for image in pitted) >= 17
    scratched = [cv2.line(image.copy(), (70, 100), (115, 90), 230, 2) for image in pitted]
    covered = [cv2.rectangle(plate(seed), (40, 40), (70, 70), 20, -1) for seed in range(10)]
    assert not any(model.predict(image).verdict == "pass" for image in scratched + covered)


def write_videos(folder, levels, frames):
    folder.mkdir()
    for number, level in enumerate(levels):
        video = cv2.VideoWriter(str(folder / f"{number}.avi"), cv2.VideoWriter.fourcc(*"Y800"), 25, (64, 64), False)
        for frame in range(frames):
            video.write(cv2.convertScaleAbs(part([number, frame], 12 + 2 * number), alpha=level))
        video.release()
    return folder


def test_three_unlike_good_videos_do_not_switch_the_anomaly_check_off(tmp_path):
    videos = write_videos(tmp_path / "good", (1, 1, 0.8), 30)
    model = linelens.train(videos, tmp_path / "part.onnx", **SMALL, all_good=True)
    assert model.predict(part(100, 14)).verdict == "pass"
    assert model.predict(cv2.line(part(100, 14), (5, 50), (55, 58), 250, 3)).anomaly > 1


def test_long_good_videos_are_thinned_to_stretches_from_all_through_them(tmp_path):
    plan = plan_run(write_videos(tmp_path / "good", (1, 1, 1), 1400), resolve_settings(all_good=True))
    assert 1200 < len(plan.dataset) < 1600 and plan.dataset.frames.max() > 1350
    assert np.median(np.diff(plan.dataset.frames)) == 1


def test_good_parts_with_a_measurement_still_get_the_memory(folder, tmp_path):
    rows = [f"{file},ok,{20 + int(file.stem) % 5}" for file in sorted((folder / "good").iterdir())]
    (tmp_path / "labels.csv").write_text("\n".join(["file,state,temperature", *rows]))
    model = linelens.train(tmp_path / "labels.csv", tmp_path / "part.onnx", good="ok", body="small", report=False)
    assert (model.card.network, model.card.results["candidates"]) == ("patches", [])


def test_a_later_run_with_another_crop_chooses_its_size_anew(model):
    assert "size" in inherited_settings(model.card, None, None)
    assert "size" not in inherited_settings(model.card, None, (0, 0, 96, 40))


@pytest.mark.parametrize("grain", [0, 70])
def test_findings_are_traced_only_where_marks_stand_out(tmp_path, monkeypatch, grain):
    def plate(seed, pit):
        image = np.random.default_rng(seed).normal(130, 2 + grain, (160, 160)).clip(0, 255).astype(np.uint8)
        return cv2.circle(image, (20 + seed * 7 % 120, 20 + seed * 11 % 120), 5, 60, -1) if pit else image

    monkeypatch.setattr(shipping, "TRACED_IMAGES", 5)
    for name, seeds in (("ok", range(50)), ("pit", range(50, 100))):
        write(tmp_path / "parts" / name, (plate(seed, name == "pit") for seed in seeds))
    model = linelens.train(tmp_path / "parts", tmp_path / "part.onnx", **QUICK, steps=200, full_size=True)
    assert model.card.outline_findings == (not grain)


def test_earlier_rules_are_merged_and_keep_their_size():
    targets = (Target("state", ("ok", "pit"), ("ok",)), Target("a", high=3), Target("b", low=1))
    card = Card(network="", targets=targets, view=View(size_hw=None), allow={"pit": {"length": 10}})
    settings = with_earlier_rules(resolve_settings(limit="b=:5", mm_per_pixel=0.1), card)
    assert (settings.good, settings.limit, settings.allow) == (("state=ok",), ("a=:3", "b=:5"), ("pit:length=1.0",))
