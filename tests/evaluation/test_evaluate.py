import base64
import json
import re
from html.parser import HTMLParser

import pytest
from handmade import TARGETS, picture, write_model
from samples import write_still, write_video

import linelens
from linelens.core.targets import Target
from linelens.evaluation.bounds import upper_bound
from linelens.evaluation.evaluate import evaluate_path
from linelens.evaluation.report import write_report
from linelens.frames.measures import fingerprint

HOSTILE = "<script>alert(1)</script> $x^ 缺陷"


def table(folder, rows, header="file,state,level"):
    """Rows of the pixels' brightness, then the cells after `file`."""
    lines = [header]
    for seed, (level, *cells) in enumerate(rows):
        write_still(folder / f"{seed}.png", level, seed)
        lines.append(",".join([f"{seed}.png", *map(str, cells)]))
    (folder / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder


def figures(model_path, data, **options):
    return json.loads(json.dumps(evaluate_path(linelens.load(model_path), data, **options).as_dict(), allow_nan=False))


def test_figures_for_stills(tmp_path, model_path):
    good = [(160, "ok", 160), (150, "OK", 160), (117, "ok", 117), (80, "ok", "")]
    data = table(tmp_path / "d", [*good, (80, "bad", 80), (160, "bad", 160), (90, "", 90)])
    (data / "gone.png").write_bytes(b"")
    with (data / "labels.csv").open("a") as labels:
        labels.write("\ngone.png,bad,70")
    found = figures(model_path, data)
    state, level, parts = found["targets"]["state"], found["targets"]["level"], found["parts"]
    assert (found["images"], found["faults"]) == (8, 1)
    assert state["confusion"] == {"bad": {"bad": 1, "ok": 1}, "ok": {"bad": 2, "ok": 2}}  # review hides no error
    assert (state["errors"], state["balanced_accuracy"]) == (3, 0.5)
    assert (level["count"], level["interval_coverage"]) == (6, pytest.approx(5 / 6))
    assert parts["good"] == {"pass": 2, "reject": 1, "review": 1, "unjudged": 0, "fault": 0}
    assert (parts["bad"]["fault"], parts["unlabelled"]["reject"]) == (1, 1)
    assert parts["escapes"] == {"count": 1, "out_of": 2, "groups": 2, "rate": 0.5, "upper_bound_95": upper_bound(1, 2)}


@pytest.mark.parametrize(
    ("levels", "warning"),
    [
        ([120] * 10, "10 of 10 good images (100%) did not pass"),
        ([160] * 8 + [120, 80], "2 of 10 good images (20%) did not pass"),
        ([160] * 9 + [120], None),
        ([], None),
    ],
)
def test_the_conclusion_warns_when_over_a_tenth_of_the_good_parts_do_not_pass(tmp_path, model_path, levels, warning):
    data = table(tmp_path / "d", [(80, "bad", 80), *((level, "ok", level) for level in levels)])
    _, _, *rest = figures(model_path, data)["conclusion"]
    assert [line.split(".")[0] for line in rest] == ([f"Warning: {warning}"] if warning else [])


def test_classes_bind_by_name(tmp_path, model_path):
    found = figures(model_path, table(tmp_path / "d", [(160, "ok"), (160, "crack")], "file,state"))
    state = found["targets"]["state"]
    assert (state["errors"], state["untested_classes"], state["new_classes"]) == (1, ["bad"], ["crack"])
    assert found["parts"]["escapes"]["count"] == 1
    assert any("level could not be tested" in warning for warning in found["warnings"])


def test_the_headline_leaves_out_training_images(tmp_path):
    data = table(tmp_path / "d", [(160, "ok", 160), (80, "bad", 80), (160, "bad", 160)])
    prints = [fingerprint(picture(level, seed=seed)) for seed, level in enumerate((160, 80, 160))]
    found = figures(write_model(tmp_path / "m.onnx", fingerprints=b"".join(prints[:2])), data)
    assert (found["images"], found["images_trained_on"], found["targets"]["state"]["accuracy"]) == (1, 2, 0)
    assert found["all_images"]["targets"]["state"]["accuracy"] == pytest.approx(2 / 3)
    found = figures(write_model(tmp_path / "m.onnx", fingerprints=b"".join(prints)), data)
    assert "say nothing about new parts" in found["warnings"][0]


def test_bounds_allow_for_the_groups_that_the_model_was_trained_with(tmp_path):
    data = table(tmp_path / "d", [(80, "bad", 80, f"item{n % 2}") for n in range(8)], "file,state,level,item")
    model_path = write_model(tmp_path / "m.onnx", settings={"group": "item"})
    assert figures(model_path, data)["parts"]["escapes"]["upper_bound_95"] == pytest.approx(upper_bound(0, 2))
    assert figures(model_path, table(tmp_path / "e", [(80, "bad", 80)] * 3))["parts"]["escapes"]["groups"] == 3


def test_repeated_copies_of_an_image_are_one_group(tmp_path, model_path):
    data = table(tmp_path / "d", [(80, "bad", 80)] * 3)
    (data / "1.png").write_bytes((data / "0.png").read_bytes())
    assert figures(model_path, data)["parts"]["escapes"]["groups"] == 2


@pytest.fixture
def videos(tmp_path):
    write_video(tmp_path / "v/stray.avi", [160] * 29 + [80])
    write_video(tmp_path / "v/late.avi", [150] * 24 + [80] * 6)
    write_video(tmp_path / "v/hot.avi", [200] * 30)
    rows = ["file,start,end,state,level", "stray.avi,,,ok,160", "late.avi,0,23,ok,150", "late.avi,24,29,bad,80"]
    (tmp_path / "v/labels.csv").write_text("\n".join([*rows, "hot.avi,,,ok,200"]))
    return tmp_path / "v"


def test_videos_are_counted_as_parts_and_limits_make_them_bad(tmp_path, videos):
    found = figures(write_model(tmp_path / "m.onnx", targets=(TARGETS[0], Target("level", high=180))), videos)
    parts = found["parts"]
    assert (found["images"], found["videos"], found["targets"]["state"]["errors"]) == (90, 3, 1)
    assert (parts["unit"], parts["good"]["pass"], parts["bad"]["reject"]) == ("video", 1, 2)
    assert parts["escapes"]["out_of"] == 2
    assert found["targets_per_video"]["level"]["mae"] < 1


def test_a_model_without_a_rule_claims_no_escape_rate(tmp_path, videos):
    found = figures(write_model(tmp_path / "m.onnx", targets=(Target("state", ("bad", "ok")), TARGETS[1])), videos)
    assert found["parts"] is None
    assert found["conclusion"][0] == "state was right for 89 of 90 images."
    assert "passes nothing" in found["conclusion"][-1]


def test_a_set_of_nothing_but_faults_proves_nothing(tmp_path, model_path):
    data = table(tmp_path / "d", [(160, "ok", 160), (80, "bad", 80)])
    for image in data.glob("*.png"):
        image.write_bytes(image.read_bytes()[:100])
    model = linelens.load(model_path)
    evaluation = evaluate_path(model, data)
    assert (evaluation.scores.faults, evaluation.scores.parts.escapes.upper_bound_95) == (2, 1)
    assert "The escape rate is not known" in evaluation.summary()
    write_report(tmp_path / "r.html", model, evaluation)
    assert "1.png" in Page(tmp_path / "r.html").text


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_text_stays_text(tmp_path):
    targets = (Target("state", (HOSTILE, "ok"), good=("ok",)), Target("$level^"))
    data = table(tmp_path / "d", [(160, "ok", 160), (80, HOSTILE, 80), (170, HOSTILE, 150)], "file,state,$level^")
    model = linelens.load(write_model(tmp_path / "m.onnx", targets=targets))
    curves = [{"step": n, "epoch": n, "loss": 1 / n, "class_loss": 0.5 / n, "value_loss": 0.5 / n} for n in (1, 2)]
    search = [
        {"iteration": 1, "positions": [-1, 1], "fitnesses": [1.7, None], "best_position": -1, "best_fitness": 1.7}
    ]
    candidates = [{"network": HOSTILE, "latency_ms": 0.25}]
    write_report(
        tmp_path / "r.html", model, evaluate_path(model, data), curves=curves, candidates=candidates, search=search
    )
    page = Page(tmp_path / "r.html")
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert all(link.startswith("data:") for link in page.links)
    charts = [base64.b64decode(link.split(",")[1]).decode() for link in page.links if "svg" in link[:20]]
    assert len(charts) == 5
    assert any("true $level^" in chart for chart in charts)
    assert page.text.index("Of 2 bad images: 1 passed, 1 rejected") < page.text.index("What the network sees")
    assert re.search(
        r"Worst mistakes.*?Escape: labelled <script>.*?Passed: risk of a defect.*?2\.png", page.text, re.DOTALL
    )
