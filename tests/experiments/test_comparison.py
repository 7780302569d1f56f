from handmade import write_spot_model
from spots import spot_folders

import linelens
from linelens.experiments.comparison import ComparedRow, Comparison
from linelens.experiments.rows import Outcome
from linelens.experiments.tables import Row


def test_a_comparison_shows_escapes_false_rejects_and_the_model_file(tmp_path):
    model = linelens.load(write_spot_model(tmp_path / "m.onnx"))
    scores = linelens.evaluate(model, spot_folders(tmp_path / "d", ok=[160, 40, 150], pit=[40, 160])).scores
    row = ComparedRow(Row("small"), Outcome(scores, scores, {}, 1.0, {"model": "compact"}), "models/small.onnx")
    comparison = Comparison("d", model.card.targets, [row], {}, [])
    comparison.write_page(tmp_path / "c.html")
    for text in (comparison.summary(), (tmp_path / "c.html").read_text("utf-8")):
        assert text.index("1 of 2 (50.0%)") < text.index("1 of 3 (33.3%)") < text.index("models/small.onnx")
    [record] = comparison.records()
    assert [record[key] for key in ("escapes", "bad_parts", "false_rejects", "good_parts")] == [1, 2, 1, 3]
