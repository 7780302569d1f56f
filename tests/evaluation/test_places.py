import json

import cv2
import numpy as np
import pytest
from handmade import write_spot_model
from spots import SIZE_HW, spotted, write_good_only_model

import linelens

HERE, THERE = (40, 32, 48, 40), (96, 64, 104, 72)


def labelme(folder, number, drawn, shapes):
    cv2.imwrite(str(folder / f"{number}.png"), spotted(40, number, drawn))
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [box[:2], box[2:]]}
        if label != "polygon"
        else {"label": "pit", "shape_type": "polygon", "points": [box[:2], [box[2], box[1]], box[2:]]}
        for label, box in shapes
    ]
    sizes = {"imageHeight": SIZE_HW[0], "imageWidth": SIZE_HW[1]}
    (folder / f"{number}.json").write_text(json.dumps({"imagePath": f"{number}.png", "shapes": shapes} | sizes))


def test_findings_are_matched_to_boxes_and_polygons_by_class_and_overlap(tmp_path):
    (data := tmp_path / "d").mkdir()
    labelme(data, 0, [HERE, THERE], [("pit", HERE), ("polygon", THERE)])
    labelme(data, 1, [HERE], [("crack", HERE)])  # another class
    labelme(data, 2, [HERE], [("pit", (30, 22, 58, 50))])  # on the defect, but the box is too loose
    labelme(data, 3, [HERE], [("pit", THERE)])
    labelme(data, 4, [HERE], [])  # a finding on a good part
    labelme(data, 5, [], [])
    evaluation = linelens.evaluate(write_spot_model(tmp_path / "m.onnx"), data)
    found = evaluation.scores.findings
    both = found.class_and_box
    assert (found.images, both.marked, both.found, both.matched, found.box.matched) == (6, 5, 6, 2, 3)
    assert (both.f1, found.classes["crack"].recall) == (pytest.approx(4 / 11), 0)
    assert (found.rejected, found.on_defect) == (4, 3)
    assert "F1 of 0.364 for class and box" in evaluation.summary()


def test_masks_locate_the_findings_of_a_model_of_good_parts_and_a_broken_one_is_named(tmp_path):
    for folder in ("d/ok", "d/glare", "d/masks/glare"):
        (tmp_path / folder).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "d/ok/a.png"), spotted(160, 9))
    for number, (left, top, right, bottom) in enumerate((HERE, THERE, HERE, HERE)):
        cv2.imwrite(str(tmp_path / f"d/glare/{number}.png"), spotted(255, number, [HERE]))
        mask = np.zeros(SIZE_HW, np.uint8)
        mask[top:bottom, left:right] = 255
        cv2.imwrite(str(tmp_path / f"d/masks/glare/{number}.png"), mask[::2, ::2])
    (tmp_path / "d/masks/glare/2.png").write_bytes(b"\x89PNG")
    cv2.imwrite(str(tmp_path / "d/masks/glare/3.png"), mask[:20])
    evaluation = linelens.evaluate(write_good_only_model(tmp_path / "m.onnx"), tmp_path / "d")
    found = evaluation.scores.findings
    assert (found.class_and_box, found.box.f1, found.rejected, found.on_defect) == (None, 0.5, 2, 1)
    assert "2 masks that cannot be read" in evaluation.summary()
    assert found.unmarked == 2
