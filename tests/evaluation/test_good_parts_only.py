from dataclasses import replace

import msgspec
import pytest
from spots import spot_folders, write_good_only_model

import linelens
from linelens.evaluation.report import write_report


def test_without_bad_parts_it_bounds_false_rejects_and_claims_nothing_about_escapes(tmp_path):
    model = linelens.load(write_good_only_model(tmp_path / "m.onnx"))
    evaluation = linelens.evaluate(model, spot_folders(tmp_path / "d", ok=[160] * 29))
    first, second = evaluation.as_dict()["conclusion"]
    assert first == "Of 29 good images: 29 passed. The false-reject rate is at most 9.9% (95% confidence)."
    assert second.startswith("Escapes are unmeasured")
    assert (evaluation.scores.anomaly_auroc, evaluation.as_dict()["warnings"]) == (None, [])
    write_report(tmp_path / "r.html", model, evaluation)
    assert second in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_defects_that_were_never_learned_are_counted_by_kind_and_not_as_class_errors(tmp_path):
    model = linelens.load(write_good_only_model(tmp_path / "m.onnx"))
    data = spot_folders(tmp_path / "d", ok=[180, 190], glare=[250, 240], haze=[230, 185])
    evaluation = linelens.evaluate(model, data)
    scores = evaluation.scores
    assert {name: (row["pass"], row["reject"]) for name, row in scores.kinds.items()} == {
        "glare": (0, 2),
        "haze": (1, 1),
    }
    assert (scores.anomaly_auroc, scores.targets) == (pytest.approx(7 / 8), {})
    write_report(tmp_path / "r.html", model, evaluation)
    for text in (evaluation.summary(), (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "AUROC of 0.8750" in text
        assert "50%" in text
        assert "precision" not in text


def test_an_unfit_model_says_so_first(tmp_path):
    unfit = "This model is not fit for a line. Add good images."
    model = linelens.load(write_good_only_model(tmp_path / "m.onnx", unfit=unfit, results={"agreement": "It agreed."}))
    evaluation = linelens.evaluate(model, spot_folders(tmp_path / "d", ok=[160]))
    assert evaluation.as_dict()["conclusion"][0] == evaluation.summary().splitlines()[0] == unfit
    write_report(tmp_path / "r.html", model, replace(evaluation, card=msgspec.structs.replace(model.card, unfit="")))
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.index(unfit) < page.index("Of 1 good image") < page.index("It agreed.")
