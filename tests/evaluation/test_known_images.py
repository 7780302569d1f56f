import cv2
import numpy as np
from handmade import SIZE_HW, write_model

import linelens
from linelens.data.audit import audit
from linelens.data.read import read_dataset
from linelens.evaluation.evaluate import evaluate_model


def test_a_grey_model_recognises_the_colour_jpegs_that_it_was_trained_on(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(6):
        # Saturated colours are clipped in RGB, which then no longer gives the stored brightness.
        cv2.imwrite(str(tmp_path / f"{number}.jpg"), 255 * rng.integers(0, 2, (*SIZE_HW, 3), np.uint8))
    rows = "".join(f"{number}.jpg,{('ok', 'bad')[number % 2]}\n" for number in range(6))
    (tmp_path / "labels.csv").write_text("file,state\n" + rows)
    dataset = read_dataset(tmp_path)
    model = linelens.load(write_model(tmp_path / "m.onnx", fingerprints=audit(dataset).fingerprints[:4].tobytes()))
    assert evaluate_model(model, dataset).as_dict()["images"] == 2
