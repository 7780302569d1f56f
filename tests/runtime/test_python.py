"""The model as a notebook uses it."""

import io
import re
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from handmade import SIZE_HW, picture, write_model, write_spot_model
from PIL import Image, ImageSequence
from samples import write_still, write_video

import linelens
from linelens.frames.view import View
from linelens.runtime import graph

LEVELS = [60 + 7 * number % 120 for number in range(150)]
STACK = np.stack([picture(level, seed=level) for level in LEVELS])
COLOUR = np.dstack([picture(200), picture(150), picture(40)])


@pytest.fixture
def model(model_path):
    return linelens.load(model_path, threads=3)


def scores(results):
    return [result.scores for result in results]


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "LA", "1"])
def test_a_pil_image_gives_the_result_of_its_file(model, tmp_path, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOUR)).convert(mode).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as image:
        assert model.predict(image) == model.predict(tmp_path / "a.png")
        assert model.explain(image).result.outputs


def test_opencv_arrays_with_bgr(model, tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.png")
    read, right = cv2.imread(str(tmp_path / "a.png")), model.predict(tmp_path / "a.png").scores
    assert model.predict(read).scores != right
    forms = [read, cv2.cvtColor(read, cv2.COLOR_BGR2BGRA), tmp_path / "a.png", Image.fromarray(COLOUR)]
    assert scores(model.predict(forms, bgr=True)) == [right] * 4
    assert model.predict(read, bgr=True).scores == model.explain(read, bgr=True).result.scores == right


def test_what_is_no_image_is_a_fault_in_its_place(model, tmp_path):
    png = write_still(tmp_path / "a.png", 160).read_bytes()
    odd = [None, 7, {"a": 1}, (True, STACK[0]), Image.open(io.BytesIO(png[:200])), tmp_path, "gone.png", STACK]
    results = model.predict([png, *odd, io.BytesIO(png)])
    assert [result.verdict for result in results] == ["pass", *["fault"] * len(odd), "pass"]
    assert "None" in model.predict(None).reason
    assert model.explain(None).result.verdict == "fault"
    assert model.predict([]) == []


def test_collections_are_judged_in_order(model):
    def one_buffer():
        buffer = np.empty(SIZE_HW, np.uint8)
        for image in STACK:
            buffer[:] = image
            yield buffer

    pages = io.BytesIO()
    Image.fromarray(STACK[0]).save(pages, "tiff", save_all=True, append_images=list(map(Image.fromarray, STACK[1:])))
    forms = [
        lambda: STACK,
        lambda: STACK[..., None].repeat(3, axis=3),
        lambda: list(STACK),
        one_buffer,
        lambda: ImageSequence.Iterator(Image.open(pages)),
        lambda: (cv2.imencode(".png", image)[1].tobytes() for image in STACK),
    ]
    alone = [model.predict(image).outputs for image in STACK]
    for form in forms:
        for results in (model.predict(form()), list(model.stream(form()))):
            assert [result.outputs for result in results] == alone
            assert [result.frame for result in results] == list(range(len(STACK)))


def test_channels_first_is_not_three_images_to_a_colour_model(tmp_path):
    model = linelens.load(write_model(tmp_path / "m.onnx", view=View(size_hw=SIZE_HW, channels=3)))
    assert "channels come first" in model.predict(COLOUR.transpose(2, 0, 1)).reason


def test_pandas_takes_the_rows_of_the_command(cli, model, model_path, tmp_path):
    write_still(tmp_path / "in/a.png", 80)
    write_video(tmp_path / "in/b.avi", [160] * 5)
    (tmp_path / "in/c.png").write_text("no image")
    for per in ("frame", "file"):
        printed = pd.read_csv(io.StringIO(cli("predict", model_path, tmp_path / "in", "--per", per).stdout))
        table = pd.DataFrame(model.records(tmp_path / "in", per=per))
        assert list(table) == list(printed)
        for column in ("file", "verdict", "level", "state_risk", "findings"):
            pd.testing.assert_series_equal(table[column], printed[column])
    assert [result.verdict for result in model.predict(table["file"])] == ["reject", "fault", "fault"]


def test_a_notebook_shows_results_as_text_in_a_table(model, tmp_path):
    results = model.predict([write_still(tmp_path / "a&b.png", 80), "<b>.png", *STACK])
    page = results._repr_html_()
    assert "a&amp;b.png" in page
    assert "<b>" not in page
    assert page.count("<tr>") == 21
    assert "<td>reject</td>" in results[0]._repr_html_()
    assert "state (bad, ok)" in repr(model)
    assert {"load", "train", "evaluate", "check", "compare"} <= set(dir(linelens))


def test_the_guide_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_model("part.onnx")
    write_still(tmp_path / "new/part1.png", 80)
    write_still(tmp_path / "new/part2.png", 160)
    write_video(tmp_path / "welds/a.avi", [80] * 10 + [160] * 20)
    guide, names = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)
    assert capsys.readouterr().out.startswith("reject state is bad\nbad (")
    assert list(names["table"].verdict) == [result.verdict for result in names["results"]] == ["reject", "pass"]
    assert list(names["welds"].verdict) == ["pass"]


def test_a_slow_network_spreads_one_image_over_threads_with_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "_WORTH_THREADS_S", 0)
    path, image = write_spot_model(tmp_path / "m.onnx"), picture(160, (96, 128))
    image[40:50, 40:50] = 20
    expected = linelens.load(path, threads=1).predict(image)
    warmed, cold = linelens.load(path, threads=2), linelens.load(path, threads=2)
    warmed.warm_up()
    assert warmed.graph._threaded
    assert not cold.graph._threaded
    assert all(model.predict(image) == expected for model in [warmed, cold] * 5)
    assert cold.graph._threaded
