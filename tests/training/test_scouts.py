import csv

import cv2
import numpy as np
import pytest

import linelens


def strip(seed, width=320, marks=2, pit=False):
    """A line-scan strip with dark specks. A pit is a chequered one, which shrinks to a plain one. Also its place."""
    random = np.random.default_rng(seed)
    image = random.normal(120, 4, (96, width)).astype(np.uint8)
    for number, x in enumerate(random.permutation(np.arange(16, width - 15, 48))[:marks]):
        place = int(x), 2 * int(random.integers(8, 40))
        cv2.circle(image, place, 6, 50, -1)
        if pit and number == marks - 1:
            image[place[1] - 4 : place[1] + 4, x - 4 : x + 4] = np.indices((8, 8)).sum(0) % 2 * 100
    return image, place


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strips")
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "surface", "mask"])
        for number in range(80):
            image, place = strip(number, 300 + 7 * (number % 9), pit=number % 2)
            cv2.imwrite(str(folder / f"{number}.png"), image)
            if number % 2:
                cv2.imwrite(str(folder / f"m{number}.png"), cv2.circle(0 * image, place, 5, 255, -1))
            table.writerow([f"{number}.png", *(("pit", f"m{number}.png") if number % 2 else ("ok", ""))])
    options = {"model": "scouts", "good": "ok", "agents": 6, "window": 32, "steps": 300, "folds": 1, "threads": 1}
    return linelens.train(folder, folder / "strips.onnx", report=False, **options)


@pytest.mark.parametrize("seed", range(100, 104))
def test_a_pit_is_found_and_boxed_on_a_longer_strip(model, seed):
    image, (x, y) = strip(seed, 451, 3, pit=True)
    found = model.explain(image)
    assert found.result.outputs["surface"] == "pit"
    assert any(left <= x < right and top <= y < bottom for left, top, right, bottom in found.boxes_xyxy)
    assert found.seen_share < 0.5
    assert model.predict(strip(seed, 451, 3)[0]).outputs["surface"] == "ok"


def test_more_suspicious_places_than_scouts_never_pass(model):
    assert model.predict(strip(7)[0]).scores[3] == 0
    result = model.predict(strip(7, 6000, 36)[0])
    assert result.scores[3] > 0
    assert result.verdict != "pass"
