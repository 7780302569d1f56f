"""Hot folders and replays."""

import errno
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from handmade import picture
from line.rig import BAD, GOOD, REJECT, image, until

from linelens.line.sources.base import without_secrets
from linelens.line.sources.folder import contents
from linelens.line.sources.folder.listing import Listing
from linelens.line.sources.folder.notices import Notices


def judged(line, count):
    """Waits for `count` results; a test's last file shows that nothing before it was judged twice."""
    return [(Path(record["file"]).name, record["verdict"]) for record in line.web.at_least(count)]


def test_each_file_is_judged_once_across_restarts_even_if_its_name_is_reused(start, folder):
    part = folder / "part.bmp"
    part.write_bytes(image(GOOD, ".bmp"))
    (folder / "kept.png").write_bytes(image(GOOD))
    for litter in ("Thumbs.db", "._part.png", "next.png.tmp"):
        (folder / litter).write_bytes(b"litter")
    line = start(folder, source={"settle_ms": 50})
    assert sorted(judged(line, 2)) == [("kept.png", "pass"), ("part.bmp", "pass")]
    line.stop()
    before = part.stat()
    part.write_bytes(image(BAD, ".bmp"))
    if os.name != "nt":  # where a file has no other time that would show the change
        os.utime(part, ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "kept.png").chmod(0o600)
    line = start(folder, source={"settle_ms": 50})
    assert judged(line, 3)[2:] == [("part.bmp", "reject")]
    (folder / "día 1").mkdir()
    (folder / "día 1" / "last.png").write_bytes(image(GOOD))
    assert judged(line, 4)[3:] == [("last.png", "pass")]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp"])
def test_a_half_written_file_is_waited_for(start, folder, suffix):
    line, data = start(folder, source={"settle_ms": 0}), image(BAD, suffix)
    with (folder / f"slow{suffix}").open("wb", buffering=0) as file:
        file.write(data[: len(data) * 2 // 3])
        (folder / "quick.png").write_bytes(image(GOOD))
        assert judged(line, 1) == [("quick.png", "pass")]
        file.write(data[len(data) * 2 // 3 :])
    assert judged(line, 2)[1:] == [(f"slow{suffix}", "reject")]


def test_a_preallocated_file_is_left_to_settle(start, folder):
    data = image(GOOD, ".bmp")
    (folder / "a.bmp").write_bytes(data[:-100] + bytes(100))
    (folder / "b.png").write_bytes(image(GOOD))
    line = start(folder, source={"settle_ms": 600_000})
    assert judged(line, 1) == [("b.png", "pass")]


@pytest.mark.parametrize(("allowed", "verdict"), [(False, "fault"), (True, "pass")])
def test_a_preallocated_file_that_stalls_is_a_fault(start, folder, allowed, verdict):
    (folder / "a.bmp").write_bytes(image(GOOD, ".bmp")[:-100] + bytes(100))
    line = start(folder, source={"settle_ms": 0, "timeout_s": 0.5, "allow_black_edge": allowed})
    assert [record["verdict"] for record in line.web.at_least(1, "frame")] == [verdict]


def test_a_file_that_is_completed_after_its_fault_serves_no_trigger(start, folder):
    (folder / "a.png").write_bytes(image(GOOD)[:-80])
    line = start(folder, source={"timeout_s": 2}, modbus={})
    line.web.at_least(1, "frame")
    line.plc.wait("ready")
    line.plc.trigger(2)
    (folder / "a.png").write_bytes(image(GOOD))
    judged(line, 2)
    (folder / "b.png").write_bytes(image(BAD))
    assert line.plc.collect().verdict == REJECT


def test_a_file_that_is_archived_is_not_judged_again_for_the_next_part(start, folder):
    (folder / "done").mkdir()
    (folder / "a.png").write_bytes(image(GOOD))
    line = start(folder, modbus={})
    judged(line, 1)
    line.plc.wait("ready")
    line.plc.trigger(2)
    (folder / "a.png").rename(folder / "done" / "a.png")
    (folder / "b.png").write_bytes(image(BAD))
    assert line.plc.collect().verdict == REJECT
    line.stop()
    (folder / "c.png").write_bytes(image(GOOD))
    assert judged(start(folder), 3) == [("a.png", "pass"), ("b.png", "reject"), ("c.png", "pass")]


@pytest.mark.parametrize(("settle_ms", "times_judged"), [(600_000, 1), (0, 2)])
def test_the_same_picture_with_a_new_time_serves_no_trigger(start, folder, settle_ms, times_judged):
    (folder / "a.png").write_bytes(image(GOOD))
    line = start(folder, source={"settle_ms": settle_ms}, modbus={})
    judged(line, 1)
    line.plc.wait("ready")
    line.plc.trigger(2)
    os.utime(folder / "a.png", (time.time() + 1,) * 2)
    judged(line, times_judged)
    (folder / "b.png").write_bytes(image(BAD))
    assert line.plc.collect().verdict == REJECT
    assert len(line.web.results("frame")) == times_judged


def test_a_file_that_stays_half_written_is_a_fault(start, folder):
    (folder / "cut.jpg").write_bytes(image(GOOD, ".jpg")[:-80])
    line = start(folder, source={"timeout_s": 0.5})
    assert [record["verdict"] for record in line.web.at_least(1, "frame")] == ["fault"]


def test_a_lost_share_is_one_fault_and_nothing_is_judged_again_when_it_returns(start, folder):
    (folder / "a.png").write_bytes(image(GOOD))
    line = start(folder)
    judged(line, 1)
    away = folder.rename(folder.with_name("away"))
    until(lambda: line.web.get("/health").status_code == 503)
    (away / "b.png").write_bytes(image(BAD))
    away.rename(folder)
    assert judged(line, 3) == [("a.png", "pass"), ("", "fault"), ("b.png", "reject")]
    until(lambda: line.web.health()["ready"])


@pytest.mark.parametrize("name", ["history", ""])
def test_the_history_may_lie_inside_the_hot_folder(start, folder, name):
    line = start(folder, history={"folder": str(folder / name)})
    (folder / "a.png").write_bytes(image(BAD))
    until(lambda: line.monitor.images.saved)
    (folder / "b.png").write_bytes(image(GOOD))
    assert judged(line, 2) == [("a.png", "reject"), ("b.png", "pass")]


@pytest.mark.skipif(os.name == "nt", reason="makes links and a pipe")
def test_odd_entries_are_one_fault_each_and_hide_nothing(start, folder):
    (folder / "day").mkdir()
    (folder / "day" / "a.png").write_bytes(image(GOOD))
    for name, target in {"self.png": "self.png", "up": "..", "today": "day", "latest.png": "day/a.png"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.jpg")
    line = start(folder)
    assert sorted(judged(line, 3)) == [("a.png", "pass"), ("pipe.jpg", "fault"), ("self.png", "fault")]
    (folder / "day" / "b.png").write_bytes(image(BAD))
    assert judged(line, 4)[3:] == [("b.png", "reject")]


def test_every_file_is_judged_or_a_fault_unless_it_is_known_to_be_no_picture(start, folder):
    for name, data in {"no suffix": image(GOOD), "scan.xyz": b"unknown", "a.json": b"{}", "a.csv": b"1,2"}.items():
        (folder / name).write_bytes(data)
    line = start(folder, source={"timeout_s": 0.5, "settle_ms": 0})
    frames = line.web.at_least(2, "frame")
    assert {Path(each["file"]).name: each["verdict"] for each in frames} == {"no suffix": "pass", "scan.xyz": "fault"}


def test_errors_of_a_share_crash_nothing_and_judge_nothing_twice(start, folder, monkeypatch):
    (folder / "a.png").write_bytes(image(GOOD))
    line, lstat, failures = start(folder), os.lstat, []
    judged(line, 1)

    def failing(path, **options):
        if str(path).endswith(".png") and len(failures) < 20:
            failures.append(path)
            raise OSError(errno.EIO, "Input/output error")
        return lstat(path, **options)

    monkeypatch.setattr(os, "lstat", failing)
    (folder / "b.png").write_bytes(image(BAD))
    until(lambda: len(failures) == 20)
    judged(line, 2)
    (folder / "c.png").write_bytes(image(GOOD))
    assert judged(line, 3) == [("a.png", "pass"), ("b.png", "reject"), ("c.png", "pass")]


def test_a_file_that_the_camera_holds_exclusively_is_waited_for(start, folder, monkeypatch):
    open_shared, refusals = contents._open_shared, []

    def held(path):
        if len(refusals) < 3:
            refusals.append(path)
            raise PermissionError(errno.EACCES, "The process cannot access the file")
        return open_shared(path)

    monkeypatch.setattr(contents, "_open_shared", held)
    (folder / "a.png").write_bytes(image(GOOD))
    assert judged(start(folder, source={"timeout_s": 600}), 1) == [("a.png", "pass")]


def test_the_camera_can_rename_and_delete_a_file_that_is_being_read(folder):
    (folder / "a.png").write_bytes(b"picture")
    with contents._open_shared(str(folder / "a.png")) as file:
        (folder / "a.png").rename(folder / "b.png").unlink()
        assert file.read() == b"picture"


@pytest.mark.skipif(os.name != "nt", reason="only there does a look at a file's times open it")
def test_an_unchanged_file_is_not_opened_again(folder, monkeypatch):
    (folder / "a.png").write_bytes(b"picture")
    listing = Listing(str(folder), (), Notices(lambda: None))
    assert listing.look([], thorough=True).seen
    monkeypatch.setattr(os, "lstat", lambda path: pytest.fail(f"{path} was opened"))
    assert not listing.look([], thorough=True).seen


def test_a_look_checks_few_of_the_old_files_yet_finds_every_change(folder, monkeypatch):
    for index in range(2000):
        (folder / f"{index}.png").touch()
    listing, lstat, checked = Listing(str(folder), (), Notices(lambda: None)), os.lstat, []
    assert len(listing.look([], thorough=False).seen) == 2000
    monkeypatch.setattr(os, "lstat", lambda path: checked.append(path) or lstat(path))
    (folder / "new.png").touch()
    assert [Path(each.path).name for each in listing.look([], thorough=True).seen] == ["new.png"]
    assert len(checked) < 200
    (folder / "1000.png").write_bytes(b"again")
    assert Path(until(lambda: listing.look([], thorough=False).seen)[0].path).name == "1000.png"


def test_a_hot_folder_waits_for_a_full_queue_and_reads_videos(start, folder, tmp_path):
    np.save(tmp_path / "weld.npy", np.stack([picture(GOOD, seed=seed) for seed in range(100)]))
    shutil.move(tmp_path / "weld.npy", folder)
    line = start(folder, source={"queue_mb": 0.004, "settle_ms": 0})
    assert [record["frame"] for record in line.web.at_least(100)] == list(range(100))


def test_every_frame_of_too_fast_a_replay_is_judged_or_reported(start, tmp_path):
    np.save(tmp_path / "weld.npy", np.stack([picture(GOOD)] * 3000))
    line = start(tmp_path / "weld.npy", source={"rate": 1e6, "queue_mb": 0.004})
    frames = until(
        lambda: (counts := line.web.health()["frames"])["received"] == 3000 and not counts["waiting"] and counts
    )
    assert frames["judged"] == len(line.web.results("frame")) == 3000 - frames["dropped"] < 3000
    until(lambda: sum(int(record["reason"].split()[0]) for record in line.web.results("event")) == frames["dropped"])
    assert "dropped" in line.web.health()["alarms"]


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:secret@cam:554/live", "rtsp://cam:554"),
        ("rtsp://admin:se@cret@[::1]:554/live", "rtsp://[::1]:554"),
        ("rtsp://admin:se/cret@cam/live", "rtsp://camera"),
        ("rtsp://cam/user=admin&password=se@cret", "rtsp://camera"),
        ("rtsp://cam?password=secret", "rtsp://cam"),
        ("usb:0", "usb:0"),
        ("admin:secret@cam/live", "cam/live"),
        ("rtsp:/admin:secret@cam", "cam"),
        (r"D:\shots@line1", r"D:\shots@line1"),
    ],
)
def test_addresses_are_shown_without_passwords(address, shown):
    assert without_secrets(address) == shown
