import json

import numpy as np
import pytest
from handmade import write_spot_model
from spots import spot_folders

import linelens
from linelens.core.errors import DataError
from linelens.evaluation.against import difference
from linelens.runtime.card import Band, Thresholds

LENIENT = Thresholds({"state": Band(0.99, 0.999)}, class_weights={"state": (1.0, 0.001)})


def test_changed_verdicts_are_listed_with_new_escapes_first_and_pictured(cli, tmp_path):
    spot_folders(tmp_path / "d", ok=[160, 100], pit=[20, *range(90, 98)])
    write_spot_model(tmp_path / "old.onnx")
    write_spot_model(tmp_path / "new.onnx", thresholds=LENIENT)
    done = cli("evaluate", "new.onnx", "d", "--against", "old.onnx", "--json", "--report", "r.html")
    against = json.loads(done.stdout)["against"]
    assert [(one["part"], one["new"]) for one in against["changed"]] == [("bad", "pass")] * 8 + [("good", "pass")]
    assert (against["no_worse"], against["escapes"]["outcome"], against["escapes"]["only_new"]) == (False, "worse", 8)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "The new model is worse, in escapes, than old.onnx" in page
    assert page.count("From reject to pass: labelled pit") == 8
    assert "pit/8.png" in cli("evaluate", "new.onnx", "d", "--against", "old.onnx").stdout


@pytest.mark.parametrize(("count", "no_worse"), [(58, False), (59, True)])
def test_equal_verdicts_show_no_worse_only_on_enough_parts(tmp_path, count, no_worse):
    data = spot_folders(tmp_path / "d", ok=[160] * 59, pit=[130] * count)
    path = write_spot_model(tmp_path / "m.onnx")
    against = linelens.evaluate(path, data, against=path).against
    assert (against.no_worse, against.changed) == (no_worse, [])


def test_images_that_either_was_trained_on_are_left_out(tmp_path):
    data = spot_folders(tmp_path / "d", ok=[160] * 3, pit=[40] * 3)
    prints = linelens.check(data).fingerprints
    new = write_spot_model(tmp_path / "new.onnx", fingerprints=prints[:1].tobytes())
    evaluation = linelens.evaluate(
        new, data, against=write_spot_model(tmp_path / "a.onnx", fingerprints=prints[4:].tobytes())
    )
    assert evaluation.scores.images == evaluation.against.parts == 3
    assert "Left out 3 images" in evaluation.summary()
    with pytest.raises(DataError, match="new images"):
        linelens.evaluate(new, data, against=write_spot_model(tmp_path / "b.onnx", fingerprints=prints[1:].tobytes()))


@pytest.mark.parametrize(("count", "mended", "broken"), [(60, 0.0, 0.05), (150, 0.02, 0.07), (400, 0.1, 0.15)])
def test_a_model_that_is_five_points_worse_is_seldom_called_no_worse(count, mended, broken):
    draws = np.random.default_rng(0).random((600, count))
    outcomes = [difference(one < mended, one > 1 - broken, np.arange(count)).outcome for one in draws]
    assert outcomes.count("no worse") <= 0.07 * len(draws)
