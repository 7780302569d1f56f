import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnx.parser
import pytest
from handmade import GRAPH, picture, write_model
from parts import part

import linelens
from linelens.core.errors import ModelFileError, SettingsError
from linelens.frames.frame import Frame
from linelens.frames.view import View
from linelens.runtime.model_file import seal


def test_any_changed_byte_or_cut_is_refused(model_path):
    data = model_path.read_bytes()
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(ModelFileError):
                linelens.Model(damaged)


def test_foreign_newer_and_missing_files_are_refused(tmp_path):
    onnx.save(onnx.parser.parse_model(GRAPH), tmp_path / "foreign.onnx")
    write_model(tmp_path / "newer.onnx", format=3)
    for name, words in (("foreign", "not made by"), ("newer", "Upgrade linelens"), ("missing", "Cannot read")):
        with pytest.raises(ModelFileError, match=words):
            linelens.load(tmp_path / f"{name}.onnx")


@pytest.mark.parametrize("absolute", [False, True])
def test_loading_never_reads_another_file(model_path, tmp_path, monkeypatch, absolute):
    monkeypatch.chdir(tmp_path)
    np.array([-0.2, 0.2], np.float32).tofile("weights.bin")
    graph = onnx.parser.parse_model(GRAPH)
    slope = graph.graph.initializer[0]
    slope.ClearField("float_data")
    slope.data_location = onnx.TensorProto.EXTERNAL
    slope.external_data.add(key="location", value=str(tmp_path / "weights.bin") if absolute else "weights.bin")
    with pytest.raises(ModelFileError):
        linelens.Model(seal(graph.SerializeToString(), linelens.load(model_path).card))


def test_a_format_1_model_gives_its_answers():
    model = linelens.load(Path(__file__).parents[1] / "fixtures" / "model-1.onnx")
    good, bad = (model.predict(part(77, 15, spot)) for spot in (False, True))
    assert (good.verdict, bad.verdict, bad.reason) == ("pass", "reject", "state is spot")
    assert good.outputs["radius_px"] == pytest.approx(14.826, abs=1e-3)
    assert model.card.results["evaluation"]["images"] == 120
    assert model.explain(part(77, 15, spot=True)).heat["state"].max() > 0


def test_a_format_1_model_gives_the_verdicts_that_release_0_3_0_gave():
    model = linelens.load(Path(__file__).parents[1] / "fixtures" / "model-1.onnx")

    def verdict(number):
        """As a spot fades in, over 20 images, and then again in less light."""
        good, bad = (part(number, 10 + number % 12, spot) for spot in (False, True))
        share, light = number % 20 / 19, 1 - number // 20 * 0.15
        result = model.predict(cv2.addWeighted(good, (1 - share) * light, bad, share * light, 0))
        return {"pass": "p", "reject": "x", "review": "?"}[result.verdict]

    released = ["ppppppppppp????xxxxx", "pppppppppppx?x?xxxxx", "pppppppp???????xxxxx", "?" * 20]
    assert "".join(map(verdict, range(80))) == "".join(released)


def test_bad_images_are_faults_not_exceptions(model_path, tmp_path):
    model = linelens.load(model_path)
    for image in (tmp_path / "missing.png", b"", b"text", np.zeros((0, 0), np.uint8), np.zeros((48, 32), np.uint8)):
        assert model.predict(image).verdict == "fault"


def test_a_file_that_states_another_depth_is_a_fault(tmp_path):
    view = View(size_hw=(32, 48), dtype="uint16", bit_depth=14, white=16383)
    path, frame = write_model(tmp_path / "deep.onnx", view=view), Frame(picture(160).astype(np.uint16), bit_depth=12)
    assert "12-bit, but the model was trained on 14-bit" in linelens.load(path).judge([frame])[0].reason
    assert linelens.load(path, bit_depth=12).prepare(frame).shape == (32, 48, 1)


def test_an_absent_device_is_an_error(model_path):
    with pytest.raises(SettingsError, match="not present"):
        linelens.load(model_path, device="cuda:9")


def test_predicting_imports_no_training_library(model_path):
    script = (
        "import sys, numpy, linelens;"
        f"print(linelens.load({str(model_path)!r}).predict(numpy.full((64, 96), 160, 'uint8')).verdict,"
        "*{'torch', 'onnx', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["pass"]
