import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from linelens.core.errors import SettingsError
from linelens.frames.frame import BATCH_BYTES, BATCH_FRAMES
from linelens.frames.sources import find_files, frame_batches


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_files_come_in_natural_order_without_litter(tmp_path):
    wanted = ["a b/2/x.PNG", "a b/10/x.png", "f9.jpg", "F10.JPEG", "photo.heic", "零件.tif"]
    touch(tmp_path, *wanted, "Thumbs.db", ".DS_Store", "._f9.jpg", "__MACOSX/f9.jpg", ".git/x.png", "notes.txt")
    assert [path.relative_to(tmp_path).as_posix() for path in find_files([tmp_path])] == wanted
    assert list(find_files([tmp_path / "._f9.jpg"])) == [tmp_path / "._f9.jpg"]


def test_bad_paths_stop_before_any_work(tmp_path):
    touch(tmp_path, "a.png", "empty/notes.txt")
    with pytest.raises(SettingsError, match="missing"):
        frame_batches([tmp_path / "a.png", tmp_path / "missing"], grey=True)
    with pytest.raises(SettingsError, match="no images"):
        find_files([tmp_path / "a.png", tmp_path / "empty"])


def test_a_link_back_to_a_parent_is_not_followed(tmp_path):
    touch(tmp_path, "a/x.png")
    try:
        (tmp_path / "a/loop").symlink_to(tmp_path, target_is_directory=True)
    except OSError:
        pytest.skip("This account cannot make links.")
    assert list(find_files([tmp_path])) == [tmp_path / "a/x.png"]


def faults_in(folder):
    return {Path(frame.file).name: frame.fault for load in frame_batches([folder], grey=True) for frame in load()}


def test_only_what_is_known_to_be_no_picture_is_skipped(tmp_path):
    picture = cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes()
    for name in ("IM0001", "a.png.bak", "b.0042"):
        (tmp_path / name).write_bytes(picture)
    for name in ("c.raw", "d.cr2", "e.zip", "f"):
        (tmp_path / name).write_bytes(bytes(range(200)))
    touch(tmp_path, "a.png.tmp", "a.JSON", "labels.xlsx", "~$labels.xlsx", "README", "DICOMDIR", "a.png~", "part.onnx")
    judged = {name: not fault for name, fault in faults_in(tmp_path).items()}
    assert judged == dict.fromkeys(("IM0001", "a.png.bak", "b.0042"), True) | dict.fromkeys(
        ("c.raw", "d.cr2", "e.zip", "f"), False
    )


@pytest.mark.skipif(os.name == "nt", reason="Windows has no FIFOs, and limits links and the length of paths.")
def test_pipes_looping_links_and_deep_folders_are_faults_that_hide_nothing(tmp_path):
    cv2.imwrite(str(tmp_path / "good.png"), np.zeros((8, 8), np.uint8))
    (tmp_path / "self.png").symlink_to("self.png")
    for name in ("pipe.jpg", "pipe.png", "pipe.avi", "pipe.mraw"):
        os.mkfifo(tmp_path / name)
    touch(tmp_path, "d/" * 200 + "x.png")
    faults = faults_in(tmp_path)
    assert faults.pop("good.png") == ""
    assert "symbolic links" in faults.pop("self.png")
    assert "64 folders deep" in faults.pop("d")
    assert list(faults.values()) == ["the path is a pipe or a device, not a file"] * 4


def test_batches_keep_the_order_and_are_bounded(tmp_path):
    for number in range(100):
        cv2.imwrite(str(tmp_path / f"a{number}.bmp"), np.full((4, 4), number, np.uint8))
    np.save(tmp_path / "b.npy", np.arange(100, 200, dtype=np.uint8)[:, None, None].repeat(8, 2))
    for number in range(200, 206):
        cv2.imwrite(str(tmp_path / f"c{number}.png"), np.full((2000, 2000), number, np.uint8))
    batches = [load() for load in frame_batches([tmp_path], grey=True)]
    assert [frame.pixels[0, 0] for batch in batches for frame in batch] == list(range(206))
    assert max(map(len, batches)) <= BATCH_FRAMES
    assert max(sum(frame.pixels.nbytes for frame in batch) for batch in batches) <= 2 * BATCH_BYTES


def test_frames_are_named_as_their_paths_are(tmp_path, monkeypatch):
    touch(tmp_path, "a.png", "b/c.png", "d.png")
    monkeypatch.chdir(tmp_path)
    names = [frame.file for load in frame_batches([".", "./b/"], grey=True) for frame in load()]
    assert names == [str(Path(name)) for name in ("a.png", "b/c.png", "d.png", "b/c.png")]


@pytest.mark.parametrize("sides", [(8, 200), (200, 8)])
def test_a_file_replaced_after_it_was_listed_is_read_whole(tmp_path, sides):
    file = str(tmp_path / "a.bmp")
    cv2.imwrite(file, np.zeros((sides[0], 8), np.uint8))
    [load] = frame_batches([tmp_path], grey=True)
    cv2.imwrite(file, np.zeros((sides[1], 8), np.uint8))
    assert load()[0].pixels.shape == (sides[1], 8)
