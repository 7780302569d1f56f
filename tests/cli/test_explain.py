import csv

import av
import cv2
from handmade import picture
from samples import write_still, write_video

import linelens
from linelens.runtime.sheets import panel


def test_stills_a_video_and_a_fault(cli, model_path, tmp_path):
    write_still(tmp_path / "in/a/x.png", 80)
    write_still(tmp_path / "in/b/x.png", 160)
    (tmp_path / "in/b/y.png").write_text("not an image")
    write_video(tmp_path / "in/c.avi", [160] * 6 + [80] * 3)
    done = cli("explain", model_path, "in", "-o", "out")
    assert done.returncode == 1
    with (tmp_path / "out/findings.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert [row["picture"] for row in rows] == ["x.explained.png", "x-2.explained.png", "", *["c.explained.mp4"] * 9]
    assert [bool(row["state_peak_x"]) for row in rows[:3]] == [True, False, False]
    blue, _, red = cv2.imread(str(tmp_path / "out/x.explained.png")).mean(axis=(0, 1))
    assert red > blue + 50
    assert cv2.imread(str(tmp_path / "out/sheet.png")).std() > 10
    with av.open(tmp_path / "out/c.explained.mp4") as video:
        assert sum(1 for _ in video.decode()) == 9


def test_an_input_is_never_overwritten(cli, model_path, tmp_path):
    before = write_still(tmp_path / "sheet.png", 80).read_bytes()
    assert cli("explain", model_path, "sheet.png", "-o", ".").returncode == 0
    assert (tmp_path / "sheet.png").read_bytes() == before
    assert (tmp_path / "sheet-2.png").exists()


def test_a_large_image_gets_a_close_up_of_its_defect(model_path):
    image = picture(160, (1280, 1920))
    image[320:640, 1280:1600] = 40
    tiles = panel(linelens.load(model_path).explain(image))
    assert tiles[60:-20, -300:-20].mean() == 40
