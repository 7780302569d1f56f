import numpy as np
import pytest
from handmade import SIZE_HW, picture, write_model

import linelens
from linelens.core.errors import FrameError, SettingsError
from linelens.frames.view import View
from linelens.runtime.explain import explain


def blemished(size_hw=SIZE_HW, top=8, left=32):
    image = picture(160, size_hw)
    image[top : top + 8, left : left + 8] = 40
    return image


def coloured(overlay):
    return np.ptp(overlay.astype(int), axis=2) > 20


def test_heat_marks_the_defect_and_a_good_part_does_not_glow(model_path):
    model = linelens.load(model_path)
    found = explain(model, blemished())
    assert found.result == model.predict(blemished())
    assert found.peak_xy() == (36, 12)
    assert coloured(found.overlay())[12, 36]
    assert not coloured(found.overlay())[:, :20].any()
    clean = explain(model, picture(160))
    assert clean.peak_xy() is None
    assert (clean.overlay() == picture(160)[..., None]).all()


def test_heat_is_mapped_back_through_the_crop(tmp_path):
    view = View(size_hw=SIZE_HW, source_hw=(100, 200), roi_xywh=(90, 20, 96, 64))
    model = linelens.load(write_model(tmp_path / "m.onnx", view=view))
    image = picture(160, (100, 200))
    image[36:52, 154:170] = image[80:, :40] = 40
    found = explain(model, image)
    assert found.peak_xy("state") == (162, 44)
    rows, columns = np.nonzero(coloured(found.overlay("state")))
    assert found.overlay().shape == (100, 200, 3)
    assert (rows.mean(), columns.mean()) == pytest.approx((43.5, 161.5), abs=1)


@pytest.mark.parametrize("signed", [True, False])
def test_value_maps_keep_their_sign_unless_the_card_says_otherwise(tmp_path, signed):
    found = explain(linelens.load(write_model(tmp_path / "m.onnx", signed_heat=signed)), blemished())
    assert found.heat["level"].min() == (pytest.approx(-88) if signed else 0)
    red, _, blue = found.overlay("level")[12, 36].astype(int)
    assert (blue > red + 50) == signed


def test_windows_become_paths_and_boxes_in_source_pixels(model_path, monkeypatch):
    model = linelens.load(model_path)
    windows = [[[0, 0, 8, 8, 0.1], [4, 0, 8, 8, 0.2]], [[24, 16, 8, 8, 0.7], [28, 20, 8, 8, 0.9]]]
    monkeypatch.setattr(model.graph, "details", lambda _: {"windows": np.array(windows, np.float32)})
    found = explain(model, picture(80, (64, 96)))
    assert found.paths[1, 1].tolist() == pytest.approx([56, 40, 16, 16, 0.9])
    assert found.boxes_xyxy.tolist() == [[48, 32, 72, 56]]
    assert found.seen_share == pytest.approx((96 + 112) / (32 * 48))
    assert found.peak_xy() == (64, 48)
    overlay = found.overlay().astype(int)
    assert overlay[15, 2, 2] > overlay[15, 2, 0] + 100  # a plain window is blue
    assert overlay[47, 50, 0] > overlay[47, 50, 2] + 100  # one that saw a defect is red


def test_a_fault_has_no_evidence_and_a_wrong_target_is_named(model_path):
    model = linelens.load(model_path)
    broken = explain(model, b"not an image")
    assert (broken.result.verdict, broken.heat, broken.peak_xy(), len(broken.boxes_xyxy)) == ("fault", {}, None, 0)
    with pytest.raises(FrameError):
        broken.overlay()
    with pytest.raises(SettingsError, match="Did you mean 'level'"):
        explain(model, picture(160)).overlay("levle")
