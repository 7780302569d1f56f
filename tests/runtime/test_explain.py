import numpy as np
import pytest
from handmade import SIZE_HW, picture, write_model, write_spot_model
from spots import spotted, write_good_only_model

import linelens
from linelens.core.errors import FrameError, SettingsError
from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.runtime.card import Band, Thresholds


def blemished(size_hw=SIZE_HW, top=8, left=32):
    image = picture(160, size_hw)
    image[top : top + 8, left : left + 8] = 40
    return image


def coloured(overlay):
    return np.ptp(overlay.astype(int), axis=2) > 20


def test_heat_marks_the_defect_and_a_good_part_does_not_glow(model_path):
    model = linelens.load(model_path)
    found = model.explain(blemished())
    assert found.result == model.predict(blemished())
    assert found.peak_xy() == (36, 12)
    assert coloured(found.overlay())[12, 36]
    assert not coloured(found.overlay())[:, :20].any()
    clean = model.explain(picture(160))
    assert clean.peak_xy() is None
    assert (clean.overlay() == picture(160)[..., None]).all()


def test_heat_is_mapped_back_through_the_crop(tmp_path):
    view = View(size_hw=SIZE_HW, source_hw=(100, 200), roi_xywh=(90, 20, 96, 64))
    model = linelens.load(write_model(tmp_path / "m.onnx", view=view))
    image = picture(160, (100, 200))
    image[36:52, 154:170] = image[80:, :40] = 40
    found = model.explain(image)
    assert found.peak_xy("state") == (162, 44)
    rows, columns = np.nonzero(coloured(found.overlay("state")))
    assert found.overlay().shape == (100, 200, 3)
    assert (rows.mean(), columns.mean()) == pytest.approx((43.5, 161.5), abs=1)


@pytest.mark.parametrize("signed", [True, False])
def test_value_maps_keep_their_sign_unless_the_card_says_otherwise(tmp_path, signed):
    found = linelens.load(write_model(tmp_path / "m.onnx", signed_heat=signed)).explain(blemished())
    assert found.heat["level"].min() == (pytest.approx(-88) if signed else 0)
    red, _, blue = found.overlay("level")[12, 36].astype(int)
    assert (blue > red + 50) == signed


def test_windows_become_paths_in_source_pixels(model_path, monkeypatch):
    model = linelens.load(model_path)
    windows = [[[0, 0, 8, 8, 0.1], [4, 0, 8, 8, 0.2]], [[24, 16, 8, 8, 0.7], [28, 20, 8, 8, 0.9]]]
    monkeypatch.setattr(model.graph, "details", lambda _: {"windows": np.array(windows, np.float32)})
    found = model.explain(picture(80, (64, 96)))
    assert found.paths[1, 1].tolist() == pytest.approx([56, 40, 16, 16, 0.9])
    assert found.seen_share == pytest.approx((96 + 112) / (32 * 48))
    assert found.peak_xy() == (64, 48)
    overlay = found.overlay().astype(int)
    assert overlay[15, 2, 2] > overlay[15, 2, 0] + 100  # a plain window is blue
    assert overlay[47, 50, 0] > overlay[47, 50, 2] + 100  # one that saw a defect is red


def test_a_fault_has_no_evidence_and_a_wrong_target_is_named(model_path):
    model = linelens.load(model_path)
    broken = model.explain(b"not an image")
    assert (broken.result.verdict, broken.heat, broken.peak_xy(), len(broken.boxes_xyxy)) == ("fault", {}, None, 0)
    with pytest.raises(FrameError):
        broken.overlay()
    with pytest.raises(SettingsError, match="Did you mean 'level'"):
        model.explain(picture(160)).overlay("levle")


@pytest.mark.parametrize("band", [Band(0.001, 0.002), Band(0.1, 0.9), Band(0.4999, 0.9)])
@pytest.mark.parametrize("allow", [{}, {"pit": {"length": 20}}])
def test_no_passing_part_glows_as_much_as_a_stopped_one(tmp_path, band, allow):
    thresholds = Thresholds({"state": band})
    model = linelens.load(write_spot_model(tmp_path / "m.onnx", thresholds=thresholds, allow=allow))
    boxes = [(40, 32, 48, 40)], [(40, 32, 88, 40)]
    found = [model.explain(spotted(level, 0, box)) for level in range(0, 256, 5) for box in boxes]
    passed, stopped = (
        [one.heat["state"].max() for one in found if (one.result.verdict == "pass") == passes]
        for passes in (True, False)
    )
    assert 2 * max(passed) < min(stopped)


def test_a_model_of_good_parts_shows_and_frames_the_anomaly(tmp_path):
    found = linelens.load(write_good_only_model(tmp_path / "m.onnx")).explain(spotted(212))
    assert found.peak_xy() == found.peak_xy("label") == (44, 36)
    assert found.boxes_xyxy.tolist() == [list(finding.box_xyxy) for finding in found.result.findings] != []
    left, top, _, _ = found.boxes_xyxy[0]
    assert found.overlay()[top, left - 2].tolist() == [255, 215, 0]
    assert coloured(found.overlay())[36, 44]


def test_the_map_is_that_of_the_check_that_decided(tmp_path):
    targets = (Target("level is", ("bad", "ok"), good=("ok",)), Target("level", high=150))
    found = linelens.load(write_model(tmp_path / "m.onnx", targets=targets)).explain(picture(170))
    assert (found.overlay() == found.overlay("level")).all()
    assert (found.overlay() != found.overlay("level is")).any()


def test_a_notebook_shows_the_picture_and_keeps_text_as_text(tmp_path):
    targets = (Target("state", ("ok", "<pit>"), good=("ok",)),)
    model = linelens.load(write_spot_model(tmp_path / "m.onnx", targets=targets, mm_per_pixel=0.1))
    page = model.explain(spotted(40))._repr_html_()
    assert '<img src="data:image/jpeg' in page
    assert "Rejected: risk of a defect over 99% (parts pass below 10%). Found: &lt;pit&gt; 1.09 mm." in page
    assert model.explain(b"no image")._repr_html_().startswith("<p>Could not be judged")
