import getpass
import json
import shlex
from datetime import datetime
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from handmade import picture, write_model, write_spot_model
from parts import write_parts
from samples import write_still
from spots import spot_folders, spotted, write_good_only_model

import linelens
from linelens import adjust
from linelens.core.errors import LinelensError
from linelens.evaluation.held_out import held_out_scores
from linelens.evaluation.operating_points import operating_points

FORMAT_1 = Path(__file__).parents[1] / "fixtures/model-1.onnx"
PITS = [(8 + 24 * place, 32, 16 + 24 * place, 40) for place in range(4)]


@pytest.fixture
def data(tmp_path):
    """Under the model of good parts, a fifth of the good ones and two thirds of the bad ones are stopped."""
    return spot_folders(tmp_path / "data", ok=range(171, 221), glare=[*range(196, 241)])


@pytest.fixture
def model_path(tmp_path, data):
    plain = linelens.load(write_good_only_model(tmp_path / "m.onnx"))
    evaluation = linelens.evaluate(plain, data)
    results = {"evaluation": evaluation.as_dict(), "seconds": 1.5}
    return write_good_only_model(tmp_path / "m.onnx", held_out=held_out_scores(plain.card, evaluation), results=results)


def test_the_command_needs_no_extra_prints_the_cost_and_records_the_change(cli, model_path, data, tmp_path):
    for package in ("torch", "onnx", "sklearn", "scipy", "matplotlib", "jinja2"):
        (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError(name={package!r})")
    done = cli("adjust", model_path, "-o", "new.onnx", "--max-false-reject", 0.1, "--note", "für <Linie> 2")
    new = linelens.load(tmp_path / "new.onnx")
    parts = linelens.evaluate(new, data).as_dict()["parts"]
    assert 3 <= parts["false_rejects"]["count"] <= 5
    assert new.card.results["evaluation"]["parts"] == parts
    row = next(line for line in done.stdout.splitlines() if "escapes" in line)
    assert row.index("15 of 45") < row.index(f"{parts['escapes']['count']} of 45")
    [change] = new.card.changes
    assert (change.note, change.user) == ("für <Linie> 2", getpass.getuser())
    assert (change.parent, change.settings) == (linelens.load(model_path).checksum, {"max_false_reject": 0.1})
    assert datetime.fromisoformat(change.time).tzinfo
    assert json.loads(cli("info", "new.onnx", "--json").stdout)["results"]["seconds"] == 1.5
    assert cli("info", "new.onnx").returncode == 0


def test_a_tighter_model_stops_parts_for_a_program_that_reads_only_scores(model_path, data, tmp_path):
    once = adjust(model_path, tmp_path / "a.onnx", note="looser", max_false_reject=0.01)
    twice = adjust(once, tmp_path / "b.onnx", note="tighter", max_escape=0.1)
    assert linelens.evaluate(twice, data).scores.parts.escapes.upper_bound_95 <= 0.1
    assert [change.parent for change in twice.card.changes][1] == once.checksum
    assert twice.card.results["as_trained"]["evaluation"]["parts"]["escapes"]["count"] == 15
    [scores] = onnxruntime.InferenceSession(twice.name).run(["scores"], {"image": spotted(200)[None, :, :, None]})
    assert scores[0, -1] > 1


def test_each_operating_point_is_what_its_command_gives(cli, model_path, tmp_path):
    other = spot_folders(tmp_path / "other", ok=range(180, 230, 2), glare=range(200, 250, 2))
    _, _, *rows = operating_points("m.onnx", linelens.evaluate(model_path, other))
    for command, escapes, false_rejects, _ in (rows[0], rows[-1]):
        assert cli(*shlex.split(command)[1:]).returncode == 0
        parts = linelens.evaluate(tmp_path / "m-adjusted.onnx", other).scores.parts
        assert [int(cell.split()[0]) for cell in (escapes, false_rejects)] == [
            parts.escapes.count,
            parts.false_rejects.count,
        ]
    assert "--max-escape" in rows[-1][0]


def test_rules_for_findings_add_up_and_keep_their_size_when_the_scale_is_given(tmp_path, capsys):
    first = adjust(write_spot_model(tmp_path / "m.onnx"), tmp_path / "a.onnx", note="spec", allow="pit:length=20")
    assert "The cost is not measured" in capsys.readouterr().err
    model = adjust(first, tmp_path / "b.onnx", note="spec", allow=["pit:count=3"], mm_per_pixel=0.1)
    assert model.card.allow == {"pit": {"length": 2.0, "count": 3}}
    marks = PITS[:3], PITS, [(8, 32, 80, 36)]
    assert [model.predict(spotted(40, 0, boxes)).verdict for boxes in marks] == ["pass", "reject", "reject"]


def test_the_cost_of_a_rule_is_measured_on_data(tmp_path, capsys):
    data = spot_folders(tmp_path / "d", gut=[160, 150], pit=[40, 50, 60])
    path = write_spot_model(tmp_path / "m.onnx")
    adjust(path, tmp_path / "a.onnx", note="spec", allow="pit:count=1", data=data, good="gut")
    printed = " ".join(capsys.readouterr().err.split())
    assert "escapes 0 of 3 (0.0%) 3 of 3 (100.0%)" in printed
    assert "3 had only findings that an --allow rule accepts" in printed
    assert tmp_path.name.encode() not in (tmp_path / "a.onnx").read_bytes()


def test_other_defects_that_a_rule_lets_pass_are_a_warning(tmp_path, capsys):
    data = spot_folders(tmp_path / "d", ok=[160, 150], pit=[40, 50], crack=[60])
    plain = linelens.load(write_spot_model(tmp_path / "m.onnx"))
    path = write_spot_model(tmp_path / "m.onnx", held_out=held_out_scores(plain.card, linelens.evaluate(plain, data)))
    new = adjust(path, tmp_path / "a.onnx", note="spec", allow="pit:count=1")
    assert "let through 1 labelled with another kind" in " ".join(capsys.readouterr().err.split())
    parts = linelens.evaluate(new, data).as_dict()["parts"]
    assert (parts["allowed"], parts["allowed_by_mistake"]) == (3, 1)
    assert new.card.results["evaluation"]["parts"] == parts


def test_the_cost_of_a_rule_leaves_a_doubtful_finding_stopped_as_the_file_does(tmp_path):
    data = spot_folders(tmp_path / "d", ok=[160], pit=[40, 115])
    plain = linelens.load(write_spot_model(tmp_path / "m.onnx"))
    path = write_spot_model(tmp_path / "m.onnx", held_out=held_out_scores(plain.card, linelens.evaluate(plain, data)))
    new = adjust(path, tmp_path / "a.onnx", note="spec", allow="pit:count=1")
    parts = linelens.evaluate(new, data).as_dict()["parts"]
    assert (parts["bad"]["pass"], parts["bad"]["review"]) == (1, 1)
    assert new.card.results["evaluation"]["parts"] == parts


def test_a_limit_on_a_value_that_had_none_is_checked(tmp_path):
    model = adjust(write_model(tmp_path / "m.onnx"), tmp_path / "a.onnx", note="drawing", limit="level=150:170")
    assert [model.predict(picture(level)).verdict for level in (160, 168, 180)] == ["pass", "review", "reject"]


def test_a_file_of_format_1_takes_new_limits_and_says_what_it_cannot_take(tmp_path):
    data = write_parts(tmp_path / "d", 40)
    with pytest.raises(LinelensError, match="--data"):
        adjust(FORMAT_1, tmp_path / "a.onnx", note="n", max_false_reject=0.3)
    with pytest.raises(LinelensError, match="too rough"):
        adjust(FORMAT_1, tmp_path / "a.onnx", note="n", allow="spot:count=1")
    new = adjust(FORMAT_1, tmp_path / "a.onnx", note="n", limit="radius_px=:1")
    assert (new.card.format, {result.verdict for result in new.stream(data)} <= {"reject", "review"}) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Nothing to change"),
        ({"max_false_reject": 2}, "write 0.02"),
        ({"max_false_reject": np.nan}, "between 0 and 1"),
        ({"max_escape": 0.001}, "2,995 independent"),
        ({"max_escape": 0.1, "max_false_reject": 0.01}, "cannot meet both"),
        ({"mm_per_pixel": 0}, "above 0"),
        ({"allow": "anomaly:count=1"}, "no defect class"),
        ({"limit": "width=1:2"}, "no target"),
        ({"max_escape": 0.1, "note": " "}, "--note is empty"),
        ({"max_escape": 0.1, "good": "ok"}, "--data"),
        ({"max_escape": 0.1, "out": "m.onnx"}, "also an input"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(model_path, tmp_path, options, message):
    before, options = model_path.read_bytes(), {"note": "why", "out": "new.onnx"} | options
    with pytest.raises(LinelensError, match=message):
        adjust(model_path, **options | {"out": tmp_path / options["out"]})
    assert (model_path.read_bytes(), list(tmp_path.glob("*.onnx"))) == (before, [model_path])


def test_training_images_cannot_set_thresholds(tmp_path):
    write_still(tmp_path / "d/ok/a.png", 160)
    prints = linelens.check(tmp_path / "d", good="ok").fingerprints.tobytes()
    with pytest.raises(LinelensError, match="trained on every image"):
        path = write_model(tmp_path / "m.onnx", fingerprints=prints)
        adjust(path, tmp_path / "a.onnx", note="n", max_false_reject=0.1, data=tmp_path / "d")
