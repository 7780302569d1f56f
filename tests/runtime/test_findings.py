import pickle
from dataclasses import asdict

import cv2
import numpy as np
import pytest
from handmade import SPOT_TARGETS, picture, write_spot_model
from msgspec.structs import replace

import linelens
from linelens.core.errors import ModelFileError, SettingsError
from linelens.runtime.allowance import parse_allow
from linelens.runtime.model_file import graph_of, seal, with_anomaly_threshold
from linelens.runtime.regions import one_region, regions_of_peaks

PITS = [(20, 20), (60, 24), (100, 60), (30, 70)]


def marked(pits=0, scratch=0, glare=False):
    image = picture(160, (96, 128))
    for place in PITS[:pits]:
        cv2.circle(image, place, 3, 40, -1)
    if scratch:
        cv2.line(image, (40, 48), (40 + scratch - 1, 48), 40, 1)
    if glare:
        cv2.circle(image, (100, 16), 4, 255, -1)
    return image


def load(tmp_path, *rules, **changes):
    return linelens.load(write_spot_model(tmp_path / "spots.onnx", allow=parse_allow(rules, SPOT_TARGETS), **changes))


def test_each_mark_is_a_finding_with_its_place_and_size(tmp_path):
    model = load(tmp_path, mm_per_pixel=0.5)
    assert model.predict(marked()).findings == []
    result = model.predict(marked(pits=2))
    assert (result.verdict, result.check, result.check_target) == ("reject", "class", "state")
    assert sorted(finding.box_xyxy for finding in result.findings) == [(17, 17, 24, 24), (57, 21, 64, 28)]
    (scratch,) = model.predict(marked(scratch=50)).findings
    assert (scratch.label, scratch.length) == ("pit", pytest.approx(25, abs=1))
    assert model.rows.record(result)["findings"][0].keys() == {"label", "score", "box_xyxy", "area", "length"}
    assert model.rows.csv(result).endswith(",2\n")


@pytest.mark.parametrize("traced", [False, True])
def test_findings_read_late_are_those_of_the_image_as_it_was(tmp_path, traced):
    model, buffer = load(tmp_path, outline_findings=traced), marked(pits=2)
    (expected,), results = model.predict([buffer]), [model.predict(buffer) for _ in range(3)]
    buffer[:] = marked(scratch=50)
    assert len(expected.findings) == 2 and isinstance(results[0].findings, list)
    assert results[0] == pickle.loads(pickle.dumps(results[1])) == expected
    assert asdict(results[2]) == asdict(expected)


def test_a_scratch_is_measured_whole_where_its_depth_varies(tmp_path):
    image = cv2.line(marked(), (30, 48), (89, 48), 105, 2)
    (scratch,) = load(tmp_path).predict(cv2.line(image, (50, 48), (60, 48), 0, 2)).findings
    assert scratch.length == pytest.approx(62, abs=3)


def test_faint_pits_beside_a_deep_one_are_counted(tmp_path):
    image = marked()
    for x, level in ((36, 0), (48, 100), (60, 100), (72, 100)):
        cv2.circle(image, (x, 44), 3, level, -1)
    assert load(tmp_path, "pit:count=3").predict(image).reason.startswith("4 of pit")


def regions(heat):
    return sorted((kind, one.box_xyxy) for kind, one in regions_of_peaks(heat.astype(np.float32), (0, 0, 160, 160)))


def test_defects_of_two_classes_that_touch_stay_apart():
    heat = np.full((2, 20, 20), -6.0)
    heat[0, 4:8, 2:6], heat[1, 4:8, 6:10] = 6, 6
    assert regions(heat) == [(0, (16, 32, 48, 64)), (1, (48, 32, 80, 64))]


def test_a_scratch_that_fades_in_its_middle_stays_whole():
    heat = np.full((1, 20, 20), -6.0)
    heat[0, 9:12, 2:18], heat[0, 9:12, 9:11] = 12, 0.5
    ((_, (left, _, right, _)),) = regions(heat)
    assert left <= 16 and right >= 144


def test_a_faint_defect_is_measured_beyond_its_tip():
    heat = np.full((1, 20, 20), -6.0)
    heat[0, 8:11, 8:11], heat[0, 9, 9] = -1, 0.2
    ((_, (left, _, right, _)),) = regions(heat)
    assert 18 <= right - left <= 28


@pytest.mark.parametrize("seed", range(5))
def test_every_place_above_zero_lies_in_a_finding_and_a_stopped_part_has_one(seed):
    heat = np.random.default_rng(seed).normal(-3, 2, (1, 20, 20))
    boxes = [box for _, box in regions(heat)]
    for y, x in 8 * np.argwhere(heat[0] > 0) + 4:
        assert any(left <= x <= right and top <= y <= bottom for left, top, right, bottom in boxes)
    assert len(regions(heat - 50)) == len(regions(0 * heat - 1)) == 1


def test_a_coarse_map_gives_one_region_around_all_that_it_shows():
    heat = np.full((2, 4, 2), -1, np.float32)
    heat[0, 1, 0], heat[1, 2, 0] = 0.5, 3
    kind, region = one_region(heat, (10, 20, 100, 200))
    assert (kind, region.peak, region.box_xyxy, region.area) == (1, 3, (10, 70, 60, 170), 5000)
    assert one_region(heat - 5, (10, 20, 100, 200))[1].box_xyxy == (10, 120, 60, 170)


def test_an_anomaly_is_a_reject_that_says_where(tmp_path):
    result = load(tmp_path).predict(marked(glare=True))
    assert (result.verdict, result.reason) == ("reject", "unlike the good parts at x 100, y 16")
    assert [finding.label for finding in result.findings] == ["anomaly"]
    assert result.anomaly > 1 and result.novelty > 1


@pytest.mark.parametrize(
    ("rule", "image", "verdict", "check"),
    [
        ("pit:count=3", marked(pits=3), "pass", "allow"),
        ("pit:count=3", marked(pits=4), "reject", "allow"),
        ("pit:count=3", marked(pits=1, glare=True), "reject", "anomaly"),
        ("pit:length=40", marked(scratch=20), "pass", "allow"),
        ("pit:length=40", marked(scratch=39), "review", "allow"),
        ("pit:length=40", marked(scratch=60), "reject", "allow"),
        ("pit:count=9,area=10", marked(pits=1), "reject", "allow"),
    ],
)
def test_a_rule_lets_small_or_few_findings_pass(tmp_path, rule, image, verdict, check):
    result = load(tmp_path, rule).predict(image)
    assert (result.verdict, result.check) == (verdict, check)
    assert result.findings


@pytest.mark.parametrize("rule", ["pit", "pits:count=1", "ok:count=1", "anomaly:count=1", "pit:size=2", "pit:count=x"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(SettingsError, match="--allow"):
        parse_allow([rule], SPOT_TARGETS)


def test_an_unknown_check_is_refused(tmp_path):
    checks = load(tmp_path).card.checks
    with pytest.raises(ModelFileError, match="'sheen'"):
        load(tmp_path, checks=(*checks, replace(checks[-1], name="sheen")))


def test_the_anomaly_threshold_moves_within_the_graph(tmp_path):
    model = load(tmp_path)
    graph = with_anomaly_threshold(graph_of((tmp_path / "spots.onnx").read_bytes()), 4)
    before, after = (one.predict(marked(glare=True)) for one in (model, linelens.Model(seal(graph, model.card))))
    assert (after.verdict, after.anomaly) == ("pass", pytest.approx(before.anomaly / 4))
