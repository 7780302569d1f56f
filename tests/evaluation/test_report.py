"""The report and the summary, as a quality manager reads them."""

import html
import re
from dataclasses import replace
from datetime import date

import cv2
import pytest
from handmade import TARGETS, picture, write_model, write_spot_model
from samples import write_still
from spots import spot_folders, spotted

import linelens
from linelens.core.errors import LinelensError
from linelens.core.targets import Target
from linelens.evaluation.report import write_report
from linelens.runtime.captions import measured
from linelens.runtime.card import Band, Thresholds


def report(tmp_path, model_path, evaluation, **training):
    write_report(tmp_path / "r.html", linelens.load(model_path), evaluation, **training)
    return (tmp_path / "r.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def shots(folder, rows):
    """Rows of a mark's brightness, the label and the group. Every file is called shot.png."""
    for number, (level, _, _) in enumerate(rows):
        (folder / str(number) / "top").mkdir(parents=True)
        cv2.imwrite(str(folder / f"{number}/top/shot.png"), spotted(level, number))
    lines = [f"{number}/top/shot.png,{label},{group}" for number, (_, label, group) in enumerate(rows)]
    (folder / "labels.csv").write_text("\n".join(["file,state,group", *lines]))
    return folder


def test_escapes_come_first_one_picture_a_part_and_all_the_rest_are_listed(tmp_path):
    rows = [(40, "ok", "a"), (110, "ok", "b"), *[(160, "pit", "tile")] * 3, *((160, "pit", n) for n in range(60))]
    path = write_spot_model(tmp_path / "m.onnx")
    page = report(tmp_path, path, linelens.evaluate(path, shots(tmp_path / "d", rows)))
    worst = page[page.index("Worst mistakes") : page.index("What the network sees")]
    kinds = re.findall(r">([A-Z][a-z ]+): labelled", worst)
    assert kinds == ["Escape"] * 12 + ["False reject", "Good part sent to review"]
    assert sum(f">{number}/top/shot.png" in worst for number in (2, 3, 4)) <= 1
    rest = page[page.index("All other mistakes") :]
    assert all((f">{number}/top/shot.png" in worst) != (f">{number}/top/shot.png" in rest) for number in range(65))
    assert "False reject: labelled ok Rejected: risk of a defect over 99% (parts pass below 10%)." in words(worst)
    assert date.today().isoformat()[:4] in page[: page.index("Of 63 bad images")]


def test_a_twins_mistake_is_not_drawn_with_the_files_map(tmp_path):
    data = spot_folders(tmp_path / "d", ok=[160], pit=[80])
    twin = write_spot_model(
        tmp_path / "twin.onnx", thresholds=Thresholds({"state": Band(1, 1)}, class_weights={"state": (1, 0)})
    )
    page = report(tmp_path, write_spot_model(tmp_path / "m.onnx"), linelens.evaluate(twin, data))
    worst = page[page.index("Worst mistakes") : page.index("What the network sees")]

    assert (worst.count("<img"), "held-out twins" in worst) == (1, True)


def test_repeated_shots_are_compared_and_copies_are_not(tmp_path):
    levels = {"a": ("ok", 160, 150), "b": ("ok", 160, 40), "c": ("pit", 40, 50, 60), "d": ("pit", 160, 150)}
    rows = [(level, label, group) for group, (label, *own) in levels.items() for level in own]
    data = shots(
        tmp_path / "d", [*rows, (160, "ok", "mixed"), (40, "pit", "mixed"), (160, "ok", "e"), (160, "ok", "e")]
    )
    (data / "12/top/shot.png").write_bytes((data / "11/top/shot.png").read_bytes())
    repeats = linelens.evaluate(write_spot_model(tmp_path / "m.onnx"), data).scores.repeats
    assert (repeats.parts, repeats.shots, repeats.agreed, repeats.agreed_and_right) == (4, 9, 3, 2)
    by_chance = (5 / 8) ** 2 + (3 / 8) ** 2
    assert repeats.kappa == pytest.approx((3 / 4 - by_chance) / (1 - by_chance))


def test_test_images_that_share_an_item_with_training_are_announced_before_any_table(tmp_path):
    rows = [f"{n}.png,ok,item{n % 3},{'train' if n < 2 else 'test'}" for n in range(6)]
    for number in range(6):
        write_still(tmp_path / f"d/{number}.png", 160, number)
    (tmp_path / "d/labels.csv").write_text("\n".join(["file,state,group,split", *rows]))
    prints = linelens.check(tmp_path / "d", good="ok").fingerprints
    path = write_model(tmp_path / "m.onnx", fingerprints=prints[:2].tobytes())
    evaluation, warning = linelens.evaluate(path, tmp_path / "d"), "2 of these 4 images share an item"
    page = report(tmp_path, path, evaluation)
    assert warning in evaluation.summary()
    assert page.index(warning) < page.index("<table")

    (tmp_path / "d/labels.csv").write_text("\n".join(["file,state,group,split", *rows[2:]]))
    results = {"evaluation": evaluation.as_dict()}
    write_model(path, fingerprints=prints[:2].tobytes(), test_fingerprints=prints[2:].tobytes(), results=results)
    assert warning in linelens.evaluate(path, tmp_path / "d").summary()


def test_a_good_class_of_another_name_is_asked_about(cli, tmp_path):
    path, data = write_spot_model(tmp_path / "m.onnx"), spot_folders(tmp_path / "d", gut=[160, 40], pit=[40])
    refused = cli("evaluate", path, data)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert all(word in refused.stderr for word in ("gut", "--good NAME", "--good ok"))
    assert "Of 2 good images: 1 passed, 1 rejected" in cli("evaluate", path, data, "--good", "gut").stdout
    assert linelens.evaluate(path, data, good="ok").scores.parts.escapes.out_of == 3
    assert linelens.evaluate(path, data / "gut", all_good=True).scores.parts.false_rejects.out_of == 2
    with pytest.raises(LinelensError, match="as a defect"):
        linelens.evaluate(path, data, good="pit")


def test_a_second_folder_of_good_parts_is_asked_about(tmp_path):
    path, data = write_spot_model(tmp_path / "m.onnx"), spot_folders(tmp_path / "d", ok=[160], Good=[150], pit=[40])
    with pytest.raises(LinelensError, match="say --good Good"):
        linelens.evaluate(path, data)
    assert linelens.evaluate(path, data, good="Good").scores.parts.false_rejects.out_of == 2
    assert linelens.evaluate(path, data, good="ok").scores.parts.escapes.out_of == 2


@pytest.mark.parametrize(
    ("target", "value", "shown"),
    [
        (Target("level", low=119.95, high=120.05), 119.9812, "119.981"),
        (Target("level", low=1800, high=2200), 2012.3, "2012"),
        (Target("level", high=130), 119.9812, "120.0"),
        (Target("pits", high=3, count=True), 3.0, "3"),
        (Target("other"), 0.0, "0"),
    ],
)
def test_digits_follow_the_tolerance(model_path, target, value, shown):
    assert measured(linelens.load(model_path).card, target, value) == shown


def test_a_value_is_judged_against_each_limit_and_poor_coverage_is_a_warning(tmp_path):
    pairs = [(160, 140), (140, 140), (140, 160), (160, 180), (160, 190), (172, 160), (180, 160), (160, 160)]
    for seed, (level, _) in enumerate(pairs):
        (tmp_path / "d").mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / f"d/{seed}.png"), picture(level, seed=seed))
    lines = [f"{seed}.png,ok,{truth}" for seed, (_, truth) in enumerate(pairs)]
    (tmp_path / "d/labels.csv").write_text("\n".join(["file,state,level", *lines]))
    path = write_model(tmp_path / "m.onnx", targets=(TARGETS[0], Target("level", low=150, high=175)))
    evaluation = linelens.evaluate(path, tmp_path / "d")
    for text in (
        words(report(tmp_path, path, evaluation)),
        words(evaluation._repr_html_()),
        words(evaluation.summary()),
    ):
        assert "lower, 150 1 of 2 (50.0%) 1 of 4 (25.0%) 0 of 4 (0.0%)" in text
        assert "upper, 175 2 of 2 (100.0%) 1 of 4 (25.0%) 1 of 4 (25.0%)" in text
        assert "10 wide: 40% of the tolerance, 25." in text
        assert "Only 25% of the true values" in text


def test_a_notebook_keeps_text_as_text(tmp_path):
    evaluation = linelens.evaluate(write_spot_model(tmp_path / "m.onnx"), spot_folders(tmp_path / "d", ok=[160]))
    assert "&lt;script&gt;" in replace(evaluation, basis="<script>")._repr_html_()
    assert repr(evaluation).startswith("<Evaluation: Of 1 good image: 1 passed.")
